"""One table's part in a fit: its blocks, and a decoder that gives its rows back from the vector."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from seqpress.embedding.block import Batch, Block
from seqpress.embedding.embedder import Embedder
from seqpress.inputs.named_tables import qualified
from seqpress.nn.config import SequenceConfig
from seqpress.nn.decoder import Target
from seqpress.nn.sequence import SequenceNetwork
from seqpress.nn.stored import StoredSequenceNetwork
from seqpress.nn.weights import restore, to_arrays
from seqpress.ragged import Ragged
from seqpress.training import noise
from seqpress.training.fit import Fitted, TrainingData
from seqpress.training.loop import Callback, Loss, TrainConfig, train_on_split
from seqpress.training.pca import Group
from seqpress.training.solvers import least_squares, principal_axes, whitening

DECODED_STEPS = 48  # of a sequence in one training step, so that its cost is bounded
LEADING = 32  # the directions of the vectors from which an anomaly score decodes
USUAL = 256  # sequences that tell the usual anomaly score
LEAST_UNIT = 0.1


def assign(layer: nn.Module, weight: Tensor, bias: Tensor) -> None:
    layer.load_state_dict({"weight": weight, "bias": bias})


def _length_map(vectors: Tensor, logarithms: Tensor) -> tuple[Tensor, Tensor]:
    """From the count's own column, if there is one: all columns would overfit few entities."""
    changes = normalize(torch.cat([vectors, logarithms], 1).diff(dim=0), dim=0)
    is_count = changes[:, -1] @ changes[:, :-1] > 0.99999
    return least_squares(vectors * is_count if is_count.any() else vectors, logarithms, 1e-7)


class TableFit(ABC):
    """Create one under `seeded`, which initialises its networks."""

    BREADTH = 0.6  # these two shape the PCA, if this is the largest table
    WHITENING = 0.0
    VALIDATED_CODES: float = 4096  # the largest vocabulary that validates on the full softmax

    def __init__(
        self,
        name: str,
        data: TrainingData,
        config: SequenceConfig,
        rng: np.random.Generator,
        earlier: Fitted | None,
    ) -> None:
        self.name = name
        self.data = data
        self.layout = data.layout
        self.config = config
        self.rng = rng
        self.earlier = earlier
        self.network = SequenceNetwork(data.layout, config)
        self.decoder = self.network.decoder
        self.blocks: list[Block] = []
        if earlier:
            restore(self.network.stored(), earlier.networks[name].weights)
            self.blocks = [block for block in earlier.embedder.blocks if block.table == name]

    @abstractmethod
    def new_blocks(self) -> list[Block]:
        """Those of a fit that continues no model."""

    @abstractmethod
    def groups_of(self, block: Block) -> list[Group]:
        """How the PCA weights a block's columns. Those that it leaves out must be its last."""

    @abstractmethod
    def train_encoder(self, config: TrainConfig, callback: Callback) -> TrainConfig:
        """The first stage. Returns the budget that is left for the decoder."""

    def prepare(self, device: torch.device) -> None:
        if not self.earlier:
            self.blocks = [type(x)(self.name, **x.parameters) for x in self.new_blocks()]
        self.decoder.heads.prepare(self.decoder.full_target(self.data.fitted).events)
        self.place(device)

    def place(self, device: torch.device) -> None:
        self.network.place(device)

    def current_blocks(self, blocks: list[Block]) -> list[Block]:
        """With the weights as they are now. Other tables' blocks stay as they are."""
        return blocks

    def blocks_to_solve(self, rng: np.random.Generator) -> list[Block]:
        return self.current_blocks(self.blocks)

    def forecast_directions(self) -> Tensor:
        """(its leading columns, count): what the projection must keep."""
        return torch.zeros(0, 0).float()

    def contexts_of(self, blocks: list[Block], batch: Batch) -> Tensor:
        """What the decoder has been reading for each sequence. `blocks` are this table's."""
        return torch.zeros(len(batch.events), self.config.context_size).float()

    def export(self) -> StoredSequenceNetwork:
        return StoredSequenceNetwork(self.layout, self.config, to_arrays(self.network.stored()))

    def _train(
        self, stage: str, networks: list[Any], loss: Loss, config: TrainConfig, callback: Callback
    ) -> None:
        train_on_split(
            stage=qualified(self.name, stage, " "),
            module=nn.ModuleList(networks),
            loss=loss,
            split=self.data.split,
            examples=len(self.data.sequences),
            config=config,
            rng=self.rng,
            callback=callback,
        )

    def target(self, data: Ragged, rows: np.ndarray, most: int, rng: np.random.Generator) -> Target:
        """What to decode: at most so many steps of each row."""
        return self.decoder.target(data, rows, *noise.stretches(data.lengths[rows], most, rng))

    def reconstruction_loss(
        self,
        context: Tensor,
        target: Target,
        with_numbers: bool,
        rng: np.random.Generator,
        training: bool,
    ) -> Tensor:
        hidden = noise.hide(target.events, self.config.decoder_dropout, rng)
        states = self.decoder.states(
            context, target, hidden, with_numbers, rng if training else None
        )
        is_exact = not training and max(self.layout.categories, default=0) <= self.VALIDATED_CODES
        losses = self.decoder.heads.loss(states, target.events, None if is_exact else rng)
        return losses.sum(1).mean()

    def solve_maps(
        self, vectors: Tensor, contexts: Tensor, lengths: np.ndarray, rng: np.random.Generator
    ) -> None:
        """The maps from a vector. The first two are of the first entities, and `lengths` of all."""
        network = self.network
        all_lengths = torch.from_numpy(lengths)
        solved_lengths = all_lengths[: len(vectors)]
        present = solved_lengths > 0
        assign(network.whitening, *whitening(vectors, 0.1))
        if present.any():
            whitened = network.whiten(vectors[present])
            assign(network.bridge, *least_squares(whitened, contexts[present], 1e-2))
        logarithms = solved_lengths[:, None].float().log1p()
        assign(network.to_length, *_length_map(vectors, logarithms))
        network.length_range[:] = torch.stack(all_lengths.aminmax())
        self.solve_leading(vectors, rng)

    def solve_leading(self, vectors: Tensor, rng: np.random.Generator) -> None:
        mean = vectors.mean(0)
        count = min(LEADING, self.config.dim // 2, len(vectors) // 8)
        axes, _ = principal_axes(vectors - mean, max(count, 1), rng)
        assign(self.network.to_leading, axes @ axes.T, mean - axes @ (axes.T @ mean))

    def train_decoder(
        self, embedder: Embedder, vectors: Tensor, config: TrainConfig, callback: Callback
    ) -> None:
        """The second stage, from the vector alone. There is a vector for each sequence."""
        networks = [self.decoder, self.network.bridge]
        self._train(
            "decoder", networks, self.decoder_objective(embedder, vectors), config, callback
        )

    def note_usual_score(self, vectors: Tensor) -> None:
        first = self.data.sequences.take(slice(USUAL))
        first = first.crop(np.arange(len(first)), 0 * first.lengths, first.lengths.clip(max=1024))
        self.network.usual_score[:] = torch.arange(2)
        scores = self.network.anomaly_score(first, vectors[:USUAL].numpy())
        low, middle, high = np.percentile(scores, [10, 50, 90])
        unit = max((high - low) / 2.56, LEAST_UNIT)  # the deviation, if they were normal
        self.network.usual_score[:] = torch.tensor([middle, unit])

    def decoder_objective(self, embedder: Embedder, vectors: Tensor) -> Loss:
        residuals = self.network.residuals(self.data.sequences, vectors)
        if self.config.grid:
            self.decoder.heads.silence_values()

        def loss(rows: np.ndarray, rng: np.random.Generator, training: bool) -> Tensor:
            return self.vector_loss(residuals, rows, vectors[rows], rng, training)

        return loss

    def vector_loss(
        self,
        data: Ragged,
        rows: np.ndarray,
        vectors: Tensor,
        rng: np.random.Generator,
        training: bool,
    ) -> Tensor:
        context = self.network.context(vectors)
        target = self.target(data, rows, DECODED_STEPS, rng)
        return self.reconstruction_loss(context, target, self.decoder.reads_numbers, rng, training)

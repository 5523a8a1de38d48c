"""Fit a sequence model: train the autoencoder, solve the projection, then finish the decoder.

Each kind of model is a subclass with its own blocks and its own training objective.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from seqpress.embedding.block import Batch, Block
from seqpress.embedding.embedder import Embedder
from seqpress.embedding.filters import FilterBank, FilterStatistics
from seqpress.embedding.lstm_blocks import LstmStates
from seqpress.nn.config import SequenceConfig
from seqpress.nn.decoder import Target
from seqpress.nn.encoder import Encoder
from seqpress.nn.sequence import SequenceNetwork
from seqpress.nn.stored import StoredSequenceNetwork
from seqpress.nn.weights import restore, to_arrays
from seqpress.ragged import Ragged, ranges
from seqpress.training import noise
from seqpress.training.filter_bank import fit_bank
from seqpress.training.fit import Fitted, TrainingData
from seqpress.training.loop import Callback, Loss, TrainConfig, train_on_split
from seqpress.training.solvers import least_squares, principal_axes, whitening

SOLVED_SEQUENCES = 16_384  # the most that the projection is solved for
DECODED_STEPS = 48  # of a sequence in one training step, so that its cost is bounded
LEADING = 32  # the directions of the vectors from which an anomaly score decodes


class Solved(NamedTuple):
    embedder: Embedder
    vectors: Tensor  # of the first sequences
    contexts: Tensor  # what the decoder has been reading for each of them


class Crops(NamedTuple):
    clean: Ragged
    noisy: Ragged
    rows: np.ndarray  # each noisy event's row in the data


def assign(layer: nn.Module, weight: Tensor, bias: Tensor) -> None:
    layer.load_state_dict({"weight": weight, "bias": bias})


class SequenceFit(ABC):
    """Create one under `seeded`, which initialises its networks."""

    ENCODER_SHARE = 0.7  # of the budget; the rest finishes the decoder
    CROPPED = 4  # the most that a crop loses, in multiples of the noise
    VALIDATED_CODES: float = 4096  # the largest vocabulary that validates on the full softmax

    def __init__(
        self,
        data: TrainingData,
        config: SequenceConfig,
        rng: np.random.Generator,
        earlier: Fitted | None,
    ) -> None:
        self.data = data
        self.layout = data.layout
        self.config = config
        self.rng = rng
        self.earlier = earlier
        self.encoder = Encoder(data.layout, config)
        self.network = SequenceNetwork(data.layout, config)
        self.decoder = self.network.decoder
        self.training_heads = nn.ModuleList()  # trained with the encoder, and not stored
        self.bank: FilterBank | None = None
        self.blocks: list[Block] = []
        self.solved: Solved | None = None
        if earlier:
            lstm = earlier.embedder.block(LstmStates).parameters
            restore(self.encoder.stored(), lstm["weights"])
            restore(self.network.stored(), earlier.network.weights)
            self.bank = lstm["bank"]
            self.blocks = earlier.embedder.blocks

    @abstractmethod
    def new_blocks(self) -> list[Block]:
        """Those of a fit that continues no model. The LSTM's block comes first."""

    @abstractmethod
    def encoder_loss(self, rows: np.ndarray, rng: np.random.Generator, training: bool) -> Tensor:
        """The objective of the first stage."""

    @abstractmethod
    def context_of(self, pooled: Tensor, rng: np.random.Generator | None = None) -> Tensor:
        """What the decoder reads in the first stage, from the encoder's pooled states."""

    @abstractmethod
    def solve_embedder(self, blocks: list[Block], rng: np.random.Generator) -> Solved: ...

    @property
    @abstractmethod
    def longest_crop(self) -> int:
        """The most events of a sequence that a training step reads."""

    def run(self, config: TrainConfig, device: torch.device, callback: Callback) -> None:
        fitted = self.data.fitted
        if not self.earlier:
            if self.config.filters:
                self.bank = fit_bank(fitted, self.layout, self.config.filters, self.rng)
            self.blocks = self.new_blocks()
        self.decoder.heads.prepare(self.decoder.full_target(fitted).events)
        self.place(device)
        first, second = config.split(self.ENCODER_SHARE, self.data.split)
        networks = [self.encoder, self.decoder, self.training_heads]
        self._train("autoencoder", networks, self.encoder_loss, first, callback)
        self.solved = self.solve(self.rng)
        networks = [self.decoder, self.network.bridge]
        self._train("decoder", networks, self.decoder_objective(self.solved), second, callback)

    def place(self, device: torch.device) -> None:
        self.encoder.to(device)
        self.network.place(device)
        self.training_heads.to(device)

    def export(self) -> Fitted:
        # In the first stage, nothing trains on the maps that solving sets.
        solved = self.solved or self.solve(np.random.default_rng(0))
        encoder, weights = to_arrays([self.encoder.stored(), self.network.stored()])
        blocks = [self.with_encoder(block, encoder) for block in solved.embedder.blocks]
        network = StoredSequenceNetwork(self.layout, self.config, weights)
        return Fitted(replace(solved.embedder, blocks=blocks), network)

    def lstm_block(self, kind: type[LstmStates] = LstmStates) -> LstmStates:
        return kind(
            weights=to_arrays(self.encoder.stored()),
            optional=self.layout.decoded,
            segments=self.config.segments,
            bank=self.bank,
        )

    def with_encoder(self, block: Block, weights: dict[str, Any]) -> Block:
        """The block with these weights in place of the ones that it holds, if it holds any."""
        if isinstance(block, LstmStates):
            return type(block)(**block.parameters | {"weights": weights})
        if isinstance(block, FilterStatistics):
            return FilterStatistics(bank=self.bank, filter_mix=weights["filter_mix"])
        return block

    def current_blocks(self, blocks: list[Block]) -> list[Block]:
        weights = to_arrays(self.encoder.stored())
        return [self.with_encoder(block, weights) for block in blocks]

    def contexts_of(self, lstm: Block, batch: Batch) -> Tensor:
        assert isinstance(lstm, LstmStates)
        device = self.network.bridge.weight.device
        return self.context_of(torch.from_numpy(lstm.pooled(batch)).to(device)).cpu()

    def _train(
        self, stage: str, networks: list[Any], loss: Loss, config: TrainConfig, callback: Callback
    ) -> None:
        train_on_split(
            stage=stage,
            module=nn.ModuleList(networks),
            loss=loss,
            split=self.data.split,
            examples=len(self.data.sequences),
            config=config,
            rng=self.rng,
            callback=callback,
        )

    def crops(self, sequences: np.ndarray, rng: np.random.Generator) -> Crops:
        """A random stretch of each sequence, and the same with events deleted and masked."""
        data = self.data.sequences
        least = max(1 - self.CROPPED * self.config.noise, 0.1)
        starts, kept = noise.stretches(data.lengths[sequences], self.longest_crop, rng, least)
        clean = data.crop(sequences, starts, kept)
        noisy, left = noise.corrupt(clean, self.layout, self.config.noise, rng)
        return Crops(clean, noisy, ranges(data.offsets[sequences] + starts, kept)[left])

    def target(self, data: Ragged, rows: np.ndarray, most: int, rng: np.random.Generator) -> Target:
        """What to decode. A decoder that is told no position must start at the start."""
        lengths = data.lengths[rows]
        kept = np.minimum(lengths, self.longest_crop)
        return self.decoder.target(data, rows, np.zeros_like(lengths), kept)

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

    @torch.no_grad()
    def solve(self, rng: np.random.Generator) -> Solved:
        """Solve all that has a closed form: the projection, and the maps from a vector."""
        solved = self.solve_embedder(self.current_blocks(self.blocks), rng)
        vectors = solved.vectors
        network = self.network
        assign(network.whitening, *whitening(vectors, 0.1))
        assign(network.bridge, *least_squares(network.whiten(vectors), solved.contexts, 1e-2))
        lengths = torch.from_numpy(self.data.fitted.lengths)
        logarithms = lengths[: len(vectors), None].float().log1p()
        assign(network.to_length, *least_squares(vectors, logarithms, 1e-7))
        network.length_range[:] = torch.stack(lengths.aminmax())
        self.solve_leading(vectors, rng)
        return solved

    def solve_leading(self, vectors: Tensor, rng: np.random.Generator) -> None:
        mean = vectors.mean(0)
        count = min(LEADING, self.config.dim // 2, len(vectors) // 8)
        axes, _ = principal_axes(vectors - mean, max(count, 1), rng)
        assign(self.network.to_leading, axes @ axes.T, mean - axes @ (axes.T @ mean))

    def decoder_objective(self, solved: Solved) -> Loss:
        """That of the second stage, in which the decoder works from the vector alone."""
        rest = self.data.sequences.take(slice(len(solved.vectors), None))
        later = solved.embedder.embed_all(rest.batches(), len(rest))
        vectors = torch.cat([solved.vectors, torch.from_numpy(later)])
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

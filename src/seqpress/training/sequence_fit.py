"""A table that an LSTM encodes. Each kind is a subclass with its own blocks and objective."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from seqpress.embedding.block import Batch, Block
from seqpress.embedding.filters import FilterBank, FilterStatistics
from seqpress.embedding.lstm import top_features
from seqpress.embedding.lstm_blocks import LstmStates
from seqpress.nn.config import SequenceConfig
from seqpress.nn.decoder import Target
from seqpress.nn.encoder import Encoder
from seqpress.nn.layers import dropout
from seqpress.nn.weights import restore, to_arrays
from seqpress.ragged import Ragged, ranges
from seqpress.training import noise
from seqpress.training.filter_bank import fit_bank
from seqpress.training.fit import Fitted, TrainingData
from seqpress.training.loop import Callback, TrainConfig
from seqpress.training.table_fit import TableFit

ENCODED_STEPS = 96


class Crops(NamedTuple):
    clean: Ragged
    noisy: Ragged
    rows: np.ndarray  # each noisy event's row in the data


class SequenceFit(TableFit):
    """The LSTM's block is the first of its blocks."""

    ENCODER_SHARE = 0.7  # of the budget; the rest finishes the decoder
    CROPPED = 4  # the most that a crop loses, in multiples of the noise

    to_code: nn.Linear  # stands in for the projection while the encoder trains

    def __init__(
        self,
        name: str,
        data: TrainingData,
        config: SequenceConfig,
        rng: np.random.Generator,
        earlier: Fitted | None,
    ) -> None:
        self.encoder = Encoder(data.layout, config)
        super().__init__(name, data, config, rng, earlier)
        self.training_heads = nn.ModuleList()  # trained with the encoder, and not stored
        self.bank: FilterBank | None = None
        if earlier:
            lstm = self.blocks[0].parameters
            restore(self.encoder.stored(), lstm["weights"])
            self.bank = lstm["bank"]

    @abstractmethod
    def encoder_loss(self, rows: np.ndarray, rng: np.random.Generator, training: bool) -> Tensor:
        """The objective of the first stage."""

    def add_code_layer(self) -> None:
        self.to_code = nn.Linear(self.encoder.width, self.config.context_size)
        self.training_heads.append(self.to_code)

    def context_of(self, pooled: Tensor, rng: np.random.Generator | None = None) -> Tensor:
        """What the decoder reads in the first stage, from the encoder's pooled states."""
        return self.to_code(dropout(top_features(pooled), self.config.dropout, rng))

    @property
    def longest_crop(self) -> int:
        """The most events of a sequence that a training step reads."""
        return ENCODED_STEPS * (self.bank["stride"] if self.bank else 1)

    def prepare(self, device: torch.device) -> None:
        if self.config.filters and not self.earlier:
            self.bank = fit_bank(self.data.fitted, self.layout, self.config.filters, self.rng)
        super().prepare(device)

    def place(self, device: torch.device) -> None:
        super().place(device)
        self.encoder.to(device)
        self.training_heads.to(device)

    def train_encoder(self, config: TrainConfig, callback: Callback) -> TrainConfig:
        first, second = config.split(self.ENCODER_SHARE, self.data.split)
        networks = [self.encoder, self.decoder, self.training_heads]
        self._train("autoencoder", networks, self.encoder_loss, first, callback)
        return second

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
            return block.replaced(weights=weights)
        if isinstance(block, FilterStatistics):
            return block.replaced(filter_mix=weights["filter_mix"])
        return block

    def current_blocks(self, blocks: list[Block]) -> list[Block]:
        weights = to_arrays(self.encoder.stored())
        return [self.with_encoder(x, weights) if x.table == self.name else x for x in blocks]

    def contexts_of(self, blocks: list[Block], batch: Batch) -> Tensor:
        lstm = blocks[0]
        assert isinstance(lstm, LstmStates)
        device = self.network.bridge.weight.device
        return self.context_of(torch.from_numpy(lstm.pooled(batch)).to(device)).cpu()

    def crops(self, sequences: np.ndarray, rng: np.random.Generator) -> Crops:
        """A random stretch of each sequence, and the same with events deleted and masked."""
        data = self.data.sequences
        least = max(1 - self.CROPPED * self.config.noise, 0.1)
        starts, kept = noise.stretches(data.lengths[sequences], self.longest_crop, rng, least)
        clean = data.crop(sequences, starts, kept)
        noisy, left = noise.corrupt(clean, self.layout, self.config.noise, rng)
        return Crops(clean, noisy, ranges(data.offsets[sequences] + starts, kept)[left])

    def target(self, data: Ragged, rows: np.ndarray, most: int, rng: np.random.Generator) -> Target:
        """A decoder that is told no position must start at the start."""
        if self.config.decoder == "positional":
            return super().target(data, rows, most, rng)
        lengths = data.lengths[rows]
        kept = np.minimum(lengths, self.longest_crop)
        return self.decoder.target(data, rows, np.zeros_like(lengths), kept)

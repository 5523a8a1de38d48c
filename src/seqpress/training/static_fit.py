"""A table with nothing for an LSTM to read: a static one, or one of texts or vectors alone."""

import numpy as np
import torch
from torch import Tensor

from seqpress.embedding.block import Block
from seqpress.nn.config import SequenceConfig
from seqpress.training.default_blocks import static_blocks
from seqpress.training.fit import Fitted, TrainingData
from seqpress.training.loop import Callback, TrainConfig
from seqpress.training.pca import Group
from seqpress.training.table_fit import TableFit, assign

WEIGHT = 1.2  # of all its fields together


class StaticFit(TableFit):
    def __init__(
        self,
        name: str,
        data: TrainingData,
        config: SequenceConfig,
        rng: np.random.Generator,
        earlier: Fitted | None,
        numbers: list[str],
    ) -> None:
        super().__init__(name, data, config, rng, earlier)
        self.numbers = numbers

    def new_blocks(self) -> list[Block]:
        return static_blocks(self.layout, self.numbers)

    def groups_of(self, block: Block) -> list[Group]:
        fields = 1 if "field" in block.parameters else max(self.layout.values, 1)
        share = fields / max(len(self.layout.categories) + self.layout.values, 1)
        return [
            Group(block.width, WEIGHT * share**0.5, 0.5 if "field" in block.parameters else 1.0)
        ]

    def train_encoder(self, config: TrainConfig, callback: Callback) -> TrainConfig:
        return config

    def solve_leading(self, vectors: Tensor, rng: np.random.Generator) -> None:
        """A row is odd by itself. The vector either holds a value, or makes a wild guess at it."""
        assign(self.network.to_leading, torch.zeros(2 * [self.config.dim]), vectors.mean(0))

"""The textbook seq2seq model: the final cell state is the vector, and nothing is projected."""

import numpy as np
from torch import Tensor

from seqpress.embedding.block import Block
from seqpress.embedding.embedder import Embedder
from seqpress.embedding.lstm import final_states
from seqpress.embedding.lstm_blocks import LstmCell
from seqpress.training.joint_fit import Features, JointFit, Solved
from seqpress.training.pca import Group
from seqpress.training.sequence_fit import SequenceFit

ENCODED_STEPS = 256


class PlainFit(SequenceFit):
    @property
    def longest_crop(self) -> int:
        return ENCODED_STEPS

    def new_blocks(self) -> list[Block]:
        return [self.lstm_block(LstmCell)]

    def context_of(self, pooled: Tensor, rng: np.random.Generator | None = None) -> Tensor:
        return final_states(pooled).mean(2).flatten(1)

    def encoder_loss(self, rows: np.ndarray, rng: np.random.Generator, training: bool) -> Tensor:
        crops = self.crops(rows, rng)
        pooled = self.encoder(crops.noisy, self.bank, rng if training else None).pooled
        target = self.target(crops.clean, np.arange(len(rows)), ENCODED_STEPS, rng)
        return self.reconstruction_loss(self.context_of(pooled), target, True, rng, training)

    def groups_of(self, block: Block) -> list[Group]:
        return []


class UnprojectedFit(JointFit):
    def project(self, features: Features, rng: np.random.Generator) -> Solved:
        columns = [str(i) for i in range(self.dim)]
        return Solved(Embedder(features.blocks, None, columns), features.table)

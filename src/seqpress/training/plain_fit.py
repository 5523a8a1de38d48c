"""The textbook seq2seq model: the final cell state is the vector, and nothing is projected."""

import numpy as np
import torch
from torch import Tensor

from seqpress.embedding.block import Batch, Block
from seqpress.embedding.embedder import Embedder
from seqpress.embedding.lstm import final_states
from seqpress.embedding.lstm_blocks import LstmCell
from seqpress.training.sequence_fit import SOLVED_SEQUENCES, SequenceFit, Solved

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

    def solve_embedder(self, blocks: list[Block], rng: np.random.Generator) -> Solved:
        (cell,) = blocks
        vectors = []
        contexts = []
        for events in self.data.fitted.take(slice(SOLVED_SEQUENCES)).batches():
            batch = Batch(events)
            vectors.append(torch.from_numpy(cell.compute(batch)))
            contexts.append(self.contexts_of(cell, batch))
        embedder = Embedder(blocks, None, [str(i) for i in range(cell.width)])
        return Solved(embedder, torch.cat(vectors), torch.cat(contexts))

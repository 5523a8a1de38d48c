"""A model whose vector is a projection of pooled states and of further blocks."""

from abc import abstractmethod
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from seqpress.embedding.block import Batch, Block
from seqpress.embedding.embedder import Embedder, compute_features
from seqpress.embedding.filters import SeriesShape
from seqpress.embedding.lstm import top_features
from seqpress.embedding.projection import BlockProjection, Projection
from seqpress.embedding.statistics import Summary
from seqpress.kernels.runtime import aligned
from seqpress.nn.layers import dropout
from seqpress.ragged import Ragged, batch_slices, offsets_of
from seqpress.training import pca
from seqpress.training.pca import Group, PCAConfig
from seqpress.training.sequence_fit import SOLVED_SEQUENCES, SequenceFit, Solved, assign

ENCODED_STEPS = 96
SOLVED_VALUES = 2**27  # the most features that are held for solving


def _columns_of(kind: type[Block], blocks: list[Block], spans: list[slice]) -> slice:
    own = (span for block, span in zip(blocks, spans, strict=True) if isinstance(block, kind))
    return next(own, slice(0, 0))


class PooledFit(SequenceFit):
    BREADTH = 0.6

    to_code: nn.Linear  # stands in for the projection while the encoder trains

    def add_code_layer(self) -> None:
        self.to_code = nn.Linear(self.encoder.width, self.config.context_size)
        self.training_heads.append(self.to_code)

    @abstractmethod
    def groups_of(self, block: Block) -> list[Group]:
        """How the PCA weights a block's columns. Blocks that it leaves out must come last."""

    def forecast_directions(self) -> Tensor:
        """(leading columns, count): what the projection must keep."""
        return torch.zeros(0, 0).float()

    @property
    def longest_crop(self) -> int:
        return ENCODED_STEPS * (self.bank["stride"] if self.bank else 1)

    def context_of(self, pooled: Tensor, rng: np.random.Generator | None = None) -> Tensor:
        return self.to_code(dropout(top_features(pooled), self.config.dropout, rng))

    def _feature_table(
        self, blocks: list[Block], spans: list[slice], sample: Ragged
    ) -> tuple[Tensor, Tensor]:
        """The features side by side, and each sequence's context."""
        table = aligned(len(sample), spans[-1].stop)
        contexts = []
        for rows in batch_slices(sample.lengths):
            batch = Batch(sample.take(rows))
            for span, features in zip(spans, compute_features(blocks, batch), strict=True):
                table[rows, span] = (
                    features if isinstance(features, np.ndarray) else features.toarray()
                )
            contexts.append(self.contexts_of(blocks[0], batch))
        return torch.from_numpy(table), torch.cat(contexts)

    def solve_embedder(self, blocks: list[Block], rng: np.random.Generator) -> Solved:
        edges = offsets_of(np.array([block.width for block in blocks])).tolist()
        spans = [slice(start, stop) for start, stop in pairwise(edges)]
        count = min(self.data.size, SOLVED_SEQUENCES, SOLVED_VALUES // edges[-1])
        sample = self.data.sequences.take(slice(count))
        table, contexts = self._feature_table(blocks, spans, sample)

        summaries = [x.parameters["columns"] for x in blocks if isinstance(x, Summary)]
        names = [column["name"] for columns in summaries for column in columns]
        chosen = None
        earlier = None
        if self.earlier:
            embedder = self.earlier.embedder
            chosen = [names.index(name) for name in embedder.columns if name in names]
            earlier = torch.from_numpy(embedder.embed_all(sample.batches(), count))
        labels = self.data.labels
        config = PCAConfig(
            dim=self.config.dim,
            groups=[group for block in blocks for group in self.groups_of(block)],
            summary=_columns_of(Summary, blocks, spans),
            chosen=chosen,
            shape=_columns_of(SeriesShape, blocks, spans),
            breadth=self.BREADTH,
            forecasts=self.forecast_directions(),
            labels=None if labels is None else torch.from_numpy(labels[:count]),
            label_weight=self.data.label_weight,
            earlier=earlier,
        )
        solution = pca.solve(table, config, rng)

        assign(self.network.to_shape, *solution.to_shape)
        parts = [BlockProjection(*(x[span] for x in solution.projection)) for span in spans]
        columns = [names[i] for i in solution.chosen]
        columns += [str(i) for i in range(self.config.dim - len(columns))]
        return Solved(Embedder(blocks, Projection(parts), columns), solution.vectors, contexts)

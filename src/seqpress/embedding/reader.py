"""Apply a solved bottleneck to the parts of a table, without ever joining them into one."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from seqpress.embedding.features import Sparse
from seqpress.embedding.projection import Projection
from seqpress.nn.layers import joined
from seqpress.ragged import offsets_of

WIDE = 256  # columns that are worth a pass of their own over the vectors


class Reader:
    """Centres, clips and projects. It serves parts of the same kinds and widths as `like`."""

    def __init__(
        self, like: list[Tensor | Sparse], mean: Tensor, limit: Tensor, weights: Tensor
    ) -> None:
        widths = np.array([part.shape[1] for part in like])
        starts = offsets_of(widths)
        sparse = np.array([isinstance(x, Sparse) for x in like])
        self.mean = mean.numpy()
        self.limit = limit.numpy()
        self.weights = weights
        self.sparse = [(i, slice(*starts[i : i + 2])) for i in np.flatnonzero(sparse)]

        def projection(parts: np.ndarray) -> Projection:
            own = torch.from_numpy(np.isin(np.arange(len(like)), parts).repeat(widths))
            return Projection(mean[own], limit[own], weights[own])

        groups = [np.flatnonzero(~sparse & (widths > 0) & (widths < WIDE))]
        groups += list(np.flatnonzero(~sparse & (widths >= WIDE))[:, None])
        self.dense = [(group.tolist(), projection(group)) for group in groups if len(group)]
        self.of_zeros = np.zeros(weights.shape[1], np.float32)  # what empty sparse rows come to
        for _, own in self.sparse:
            self.of_zeros += ((-mean[own]).clamp(-limit[own], limit[own]) @ weights[own]).numpy()

    def __call__(self, parts: list[Any]) -> Tensor:
        """-> (rows, dim)"""
        out = self.dense[0][1].start(parts[0].shape[0], self.of_zeros)
        for group, projection in self.dense:
            projection.add(joined([parts[i] for i in group], 1), out)
        vectors = torch.from_numpy(out[:, : len(self.of_zeros)])
        for i, own in self.sparse:
            vectors += self._from_zeros(parts[i], own)
        return vectors

    def _from_zeros(self, part: Sparse, own: slice) -> Tensor:
        """How far each row's vector lies from that of a row of zeros."""
        mean = self.mean[own][part.columns]
        limit = self.limit[own][part.columns]
        change = (part.values - mean).clip(-limit, limit) - (-mean).clip(-limit, limit)
        columns, starts, change = map(torch.from_numpy, (part.columns, part.offsets[:-1], change))
        return embedding_bag(
            columns, self.weights[own], starts, mode="sum", per_sample_weights=change
        )

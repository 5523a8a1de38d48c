"""The linear map from all blocks' features to the vector. It never joins them into one table."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from seqpress.embedding.array_ops import NUMPY
from seqpress.embedding.block import Features
from seqpress.embedding.linear import LinearMap, add_rows

WIDE = 256  # columns that are worth a pass of their own over the vectors


class BlockProjection(NamedTuple):
    """A block adds clip(features - mean, -limit, limit) @ weights to the vector."""

    mean: np.ndarray  # (width,)
    limit: np.ndarray  # (width,)
    weights: np.ndarray  # (width, dim)


class _Packed(NamedTuple):
    dense: list[tuple[list[int], LinearMap]]  # narrow blocks share one map
    sparse: list[int]
    of_zeros: np.ndarray  # what empty rows of the sparse blocks come to


class Projection:
    def __init__(self, blocks: list[BlockProjection]) -> None:
        self.blocks = blocks
        self._packed: _Packed | None = None

    def __getstate__(self) -> dict[str, Any]:
        """The packed weights suit one processor."""
        return {"blocks": self.blocks, "_packed": None}

    def _pack(self, features: list[Features]) -> _Packed:
        sparse = [i for i, x in enumerate(features) if issparse(x)]
        dense = [i for i, x in enumerate(features) if not issparse(x)]
        groups = [[i for i in dense if features[i].shape[1] < WIDE]]
        groups += [[i] for i in dense if features[i].shape[1] >= WIDE]
        maps = []
        for group in filter(None, groups):
            parts = zip(*(self.blocks[i] for i in group), strict=True)
            mean, limit, weights = (NUMPY.concat(part, 0) for part in parts)
            maps.append((group, LinearMap(weights, mean, limit)))
        of_zeros = np.zeros(self.blocks[0].weights.shape[1], np.float32)
        for mean, limit, weights in (self.blocks[i] for i in sparse):
            of_zeros += np.einsum("i,ij->j", (-mean).clip(-limit, limit), weights)
        return _Packed(maps, sparse, of_zeros)

    def __call__(self, features: list[Features]) -> np.ndarray:
        """-> (sequences, dim)"""
        packed = self._packed = self._packed or self._pack(features)
        out = packed.dense[0][1].start(features[0].shape[0], packed.of_zeros)
        for group, linear in packed.dense:
            linear.add(NUMPY.concat([features[i] for i in group], 1), out)
        for i in packed.sparse:
            _add_sparse(features[i], self.blocks[i], out)
        return out[:, : len(packed.of_zeros)]


def _add_sparse(rows: Any, block: BlockProjection, out: np.ndarray) -> None:
    """How far each row's vector lies from that of a row of zeros."""
    mean = block.mean[rows.indices]
    limit = block.limit[rows.indices]
    change = (rows.data - mean).clip(-limit, limit) - (-mean).clip(-limit, limit)
    add_rows(block.weights, rows.indices, change, rows.indptr, out)

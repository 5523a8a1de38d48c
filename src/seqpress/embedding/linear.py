"""Matrix products on our own kernels. NumPy's would start a second pool of threads beside them."""

import numpy as np
from numpy.typing import ArrayLike

from seqpress.kernels import projection, rows, threads
from seqpress.kernels.runtime import aligned
from seqpress.kernels.simd import PANEL


class LinearMap:
    """x -> clip(x - mean, -limit, limit) @ weights, where NaN in x counts as the mean."""

    def __init__(
        self, weights: np.ndarray, mean: np.ndarray | None = None, limit: np.ndarray | None = None
    ) -> None:
        """weights: (inputs, outputs)"""
        self.inputs, self.outputs = weights.shape
        self.padded = self.outputs + -self.outputs % PANEL
        packed = aligned(self.padded // PANEL, self.inputs, PANEL)
        for panel, start in zip(packed, range(0, self.outputs, PANEL), strict=True):
            width = min(PANEL, self.outputs - start)
            panel[:, :width] = weights[:, start : start + PANEL]
            panel[:, width:] = 0
        self._map = projection.Map(
            mean=np.zeros(self.inputs, np.float32) if mean is None else mean,
            limit=np.full(self.inputs, np.inf, np.float32) if limit is None else limit,
            weights=packed.reshape(-1),
        )

    def start(self, count: int, bias: ArrayLike | None = None) -> np.ndarray:
        """An array to `add` to, which may have spare columns."""
        out = aligned(count, self.padded)
        out[:, : self.outputs] = 0 if bias is None else bias
        out[:, self.outputs :] = 0
        return out

    def add(self, x: np.ndarray, out: np.ndarray) -> None:
        if x.shape != (len(out), self.inputs):  # the kernel checks nothing
            raise ValueError(f"expected shape {(len(out), self.inputs)}, and got {x.shape}")
        if x.size == 0:
            return
        flat = np.require(x, np.float32, ["C", "W"]).reshape(-1)
        workers = threads.workers(len(x) // 8)
        scratch = aligned(workers, min(len(x), projection.TILE) * projection.PITCH)
        threads.run(projection.project, workers, flat, self.inputs, self._map, out, scratch)

    def __call__(self, x: np.ndarray, bias: ArrayLike | None = None) -> np.ndarray:
        out = self.start(len(x), bias)
        self.add(x, out)
        return out[:, : self.outputs]


def add_rows(
    table: np.ndarray, chosen: np.ndarray, weights: np.ndarray, offsets: np.ndarray, out: np.ndarray
) -> None:
    """Add to each row of `out` its stretch of the `chosen` rows of a table, each times a weight."""
    threads.run(
        rows.add_rows,
        threads.workers(len(chosen) // 256),
        table,
        chosen.astype(np.int32, copy=False),
        weights.astype(np.float32, copy=False),
        offsets.astype(np.int64, copy=False),
        out,
    )


def narrow_product(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """x @ weights, without the spare columns of a `LinearMap`."""
    if x.shape[1] != len(weights):  # the kernel checks nothing
        raise ValueError(f"expected {len(weights)} columns, and got {x.shape[1]}")
    out = aligned(len(x), weights.shape[1])
    operands = (np.require(array, np.float32, ["C", "W"]) for array in (weights, x))
    threads.run(rows.mix_rows, threads.workers(len(x) // 256), *operands, out)
    return out

"""Transpose matrices in registers, several times as fast as NumPy, PyTorch or Polars do."""

import numpy as np
from numba import prange

from seqpress.kernels.runtime import parallel
from seqpress.kernels.simd import LANES, helper, transpose

BAND = 8 * LANES  # rows of the source that stay in the cache


@helper
def transpose_block(
    target: np.ndarray,
    to: int,
    target_step: int,
    source: np.ndarray,
    at: int,
    source_step: int,
    rows: int,
    columns: int,
) -> None:
    """Transpose a (rows, columns) block of flat arrays."""
    for left in range(0, columns, LANES):
        for top in range(0, rows, LANES):
            there = to + left * target_step + top
            here = at + top * source_step + left
            if top + LANES <= rows and left + LANES <= columns:
                transpose(target, there, target_step, source, here, source_step)
                continue
            for i in range(min(LANES, rows - top)):
                for j in range(min(LANES, columns - left)):
                    target[there + j * target_step + i] = source[here + i * source_step + j]


@parallel
def transpose_matrix(workers: int, source: np.ndarray, target: np.ndarray) -> None:
    (rows, columns) = source.shape
    into = target.reshape(-1)
    flat = source.reshape(-1)
    for worker in prange(workers):
        for top in range(np.int64(worker) * BAND, rows, workers * BAND):
            transpose_block(
                into, top, rows, flat, top * columns, columns, min(BAND, rows - top), columns
            )

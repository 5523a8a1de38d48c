"""Add up weighted rows of a table, and apply GELU."""

import numpy as np
from numba import prange

from seqpress.kernels.runtime import parallel
from seqpress.kernels.simd import helper

# erf(x) is x * ODD(x * x) / EVEN(x * x) on [-4, 4], to float32 precision. Highest powers first.
ODD = tuple(
    map(
        np.float32,
        (
            -2.72614225801306e-10,
            2.77068142495902e-08,
            -2.10102402082508e-06,
            -5.69250639462346e-05,
            -7.34990630326855e-04,
            -2.95459980854025e-03,
            -1.60960333262415e-02,
        ),
    )
)
EVEN = tuple(
    map(
        np.float32,
        (
            -1.45660718464996e-05,
            -2.13374055278905e-04,
            -1.68282697438203e-03,
            -7.37332916720468e-03,
            -1.42647390514189e-02,
        ),
    )
)


@helper
def _add_row(target: np.ndarray, row: np.ndarray, weight: float) -> None:
    for column in range(len(row)):
        target[column] += weight * row[column]


@parallel
def add_rows(
    workers: int,
    table: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[i] += weights[j] * table[rows[j]], for each j from offsets[i] to offsets[i + 1]."""
    for worker in prange(workers):
        start = len(out) * np.int64(worker) // workers
        end = len(out) * (np.int64(worker) + 1) // workers
        for i in range(start, end):
            for j in range(offsets[i], offsets[i + 1]):
                _add_row(out[i], table[rows[j]], weights[j])


@parallel
def mix_rows(workers: int, table: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """out = weights @ table, for a table that is too narrow to fill a panel."""
    for worker in prange(workers):
        start = len(out) * np.int64(worker) // workers
        end = len(out) * (np.int64(worker) + 1) // workers
        for i in range(start, end):
            for column in range(table.shape[1]):
                out[i, column] = 0
            for j in range(len(table)):
                weight = weights[i, j]
                for column in range(table.shape[1]):
                    out[i, column] += weight * table[j, column]


@helper
def _gelu(values: np.ndarray) -> None:
    half = np.float32(0.5)
    for i in range(len(values)):
        x = min(max(values[i] * np.float32(0.5**0.5), np.float32(-4)), np.float32(4))
        square = x * x
        odd = np.float32(0)
        for k in range(len(ODD)):
            odd = odd * square + ODD[k]
        even = np.float32(0)
        for k in range(len(EVEN)):
            even = even * square + EVEN[k]
        values[i] *= half + half * x * odd / even


@parallel
def gelu(workers: int, values: np.ndarray) -> None:
    """In place, on a flat array."""
    for worker in prange(workers):
        start = len(values) * np.int64(worker) // workers
        end = len(values) * (np.int64(worker) + 1) // workers
        _gelu(values[start:end])

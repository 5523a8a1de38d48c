"""Order the rows that share a time, which a general sort does five times as slowly."""

import numpy as np

from seqpress.kernels.runtime import serial
from seqpress.kernels.simd import inline


@inline
def _precedes(codes: np.ndarray, values: np.ndarray, left: int, right: int) -> bool:
    for column in range(codes.shape[1]):
        if codes[left, column] != codes[right, column]:
            return codes[left, column] < codes[right, column]
    for column in range(values.shape[1]):
        a = values[left, column]
        b = values[right, column]
        if a != b and not (np.isnan(a) and np.isnan(b)):
            return a < b or np.isnan(b)
    return False


@serial
def order_ties(tied: np.ndarray, codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Rows that are `tied` with the one before go by their codes, then their values; NaN last."""
    order = np.arange(len(tied))
    spare = np.empty(len(tied), np.int64)
    start = 0
    for end in range(1, len(tied) + 1):
        if end < len(tied) and tied[end]:
            continue
        run = 1  # merge sort, from the bottom up
        while run < end - start:
            for left in range(start, end - run, 2 * run):
                for at in range(run):
                    spare[at] = order[left + at]
                taken = 0
                right = left + run
                stop = min(left + 2 * run, end)
                while taken < run:
                    to = right - run + taken
                    if right < stop and _precedes(codes, values, order[right], spare[taken]):
                        order[to] = order[right]
                        right = right + 1
                    else:
                        order[to] = spare[taken]
                        taken = taken + 1
            run *= 2
        start = end
    return order

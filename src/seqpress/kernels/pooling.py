"""Statistics of each sequence of a ragged array."""

import numpy as np

from seqpress.kernels.runtime import serial

MEAN, SPREAD, LOW, HIGH, FIRST, LAST, PRESENT = range(7)


@serial
def describe(values: np.ndarray, groups: np.ndarray, size: int, offsets: np.ndarray) -> np.ndarray:
    """(events, columns) -> (sequences, 7, size, columns), per group below `size`.

    NaNs are skipped, and a statistic of nothing is NaN. PRESENT is the number of values.
    """
    columns = values.shape[1]
    out = np.full((len(offsets) - 1, 7, size, columns), np.nan, np.float32)
    sums = np.zeros((size, columns, 3))
    for i in range(len(offsets) - 1):
        own = out[i]
        sums[:] = 0
        for event in range(offsets[i], offsets[i + 1]):
            group = groups[event]
            if group >= size:
                continue
            for column in range(columns):
                value = values[event, column]
                if np.isnan(value):
                    continue
                if sums[group, column, 0] == 0:
                    own[LOW, group, column] = own[HIGH, group, column] = value
                    own[FIRST, group, column] = value
                own[LOW, group, column] = min(own[LOW, group, column], value)
                own[HIGH, group, column] = max(own[HIGH, group, column], value)
                own[LAST, group, column] = value
                sums[group, column, 0] += 1
                sums[group, column, 1] += value
                sums[group, column, 2] += np.float64(value) * value
        for group in range(size):
            for column in range(columns):
                count = own[PRESENT, group, column] = sums[group, column, 0]
                if count:
                    mean = own[MEAN, group, column] = sums[group, column, 1] / count
                    variance = sums[group, column, 2] / count - mean * mean
                    own[SPREAD, group, column] = np.sqrt(max(variance, 0.0))
    return out


@serial
def root_shares(
    codes: np.ndarray, vocabulary: int, order: int, size: int, offsets: np.ndarray
) -> np.ndarray:
    """The square-rooted share of each code (order 1) or transition (order 2): (sequences, size).

    What does not fit in `size` columns is folded or hashed into them.
    """
    out = np.zeros((len(offsets) - 1, size), np.float32)
    for i in range(len(offsets) - 1):
        first = offsets[i] + order - 1
        for event in range(first, offsets[i + 1]):
            key = np.int64(codes[event])
            if order == 2:
                key += np.int64(codes[event - 1]) * vocabulary
                if vocabulary * vocabulary > size:
                    key = np.int64(np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(33))
            out[i, key % size] += 1
        scale = np.float32(1 / max(offsets[i + 1] - first, 1))
        for column in range(size):
            out[i, column] = np.sqrt(out[i, column] * scale)
    return out

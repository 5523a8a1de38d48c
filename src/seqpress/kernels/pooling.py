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
def centre(table: np.ndarray) -> np.ndarray:
    """Take each column's mean off it in place, with 0 for NaN, and return the means."""
    totals = np.zeros(table.shape[1])
    counts = np.zeros(table.shape[1])
    for row in table:
        for column in range(len(row)):
            known = not np.isnan(row[column])
            totals[column] += row[column] if known else 0
            counts[column] += known
    means = (totals / np.maximum(counts, 1)).astype(np.float32)
    for row in table:
        for column in range(len(row)):
            row[column] = 0 if np.isnan(row[column]) else row[column] - means[column]
    return means


@serial
def share_columns(codes: np.ndarray, vocabulary: int, order: int, size: int) -> np.ndarray:
    """Each event's column among `size`: that of its code (order 1), or of its transition (order 2).

    What does not fit is folded or hashed.
    """
    out = np.zeros(len(codes), np.int32)
    for event in range(order - 1, len(codes)):
        key = np.uint64(codes[event])
        if order == 2:
            key += np.uint64(codes[event - 1]) * np.uint64(vocabulary)
            if vocabulary * vocabulary > size:
                key = key * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(33)
        out[event] = np.uint32(key) % np.uint32(size)
    return out


@serial
def root_shares(
    columns: np.ndarray, skip: int, size: int, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's square-rooted share of the events after the first `skip`.

    Returns the columns that occur in each sequence, their values, and the offsets of both.
    """
    found = np.empty(len(columns), np.int64)
    values = np.empty(len(columns), np.float32)
    ends = np.zeros(len(offsets), np.int64)
    counts = np.zeros(size, np.int32)
    end = 0
    for i in range(len(offsets) - 1):
        first = offsets[i] + skip
        for event in range(first, offsets[i + 1]):
            found[end] = columns[event]
            end += counts[columns[event]] == 0
            counts[columns[event]] += 1
        scale = np.float32(1 / max(offsets[i + 1] - first, 1))
        for at in range(ends[i], end):
            values[at] = np.sqrt(np.float32(counts[found[at]]) * scale)
            counts[found[at]] = 0
        ends[i + 1] = end
    return found[:end], values[:end], ends


@serial
def commonest(
    codes: np.ndarray, sizes: np.ndarray, offsets: np.ndarray, skip: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each field's commonest known code and its share, before a sequence's `skip` last events."""
    found = np.zeros((len(offsets) - 1, codes.shape[1]), np.int32)
    shares = np.zeros(found.shape, np.float32)
    counts = np.zeros(sizes.sum(), np.int32)
    for i in range(len(offsets) - 1):
        own = codes[offsets[i] : max(offsets[i + 1] - skip, offsets[i])]
        for field in range(codes.shape[1]):
            most = 0
            for event in range(len(own)):
                code = own[event, field]
                counts[code] += 1
                if counts[code] > most and code != sizes[field] - 2:
                    most = counts[code]
                    found[i, field] = code
            for event in range(len(own)):
                counts[own[event, field]] = 0
            shares[i, field] = most / max(len(own), 1)
    return found, shares


@serial
def recent_means(
    values: np.ndarray, groups: np.ndarray, size: int, offsets: np.ndarray, fades: np.ndarray
) -> np.ndarray:
    """(events, columns) -> (sequences, size, columns): means per group, which favour late events.

    An event weighs its sequence's `fades` times the next one. Little weight shrinks a mean to 0.
    """
    columns = values.shape[1]
    out = np.empty((len(offsets) - 1, size, columns), np.float32)
    sums = np.empty((size, columns, 2))
    for i in range(len(offsets) - 1):
        sums[:] = 0
        weight = 1.0
        event = offsets[i + 1] - 1
        while event >= offsets[i] and weight > 1e-7:
            for column in range(columns * (groups[event] < size)):
                if not np.isnan(values[event, column]):
                    sums[groups[event], column, 0] += weight * values[event, column]
                    sums[groups[event], column, 1] += weight
            weight = weight * fades[i]
            event = event - 1
        for group in range(size):
            for column in range(columns):
                out[i, group, column] = sums[group, column, 0] / (sums[group, column, 1] + 0.2)
    return out


@serial
def recent_counts(ages: np.ndarray, fresh: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Logarithmic counts of events and of distinct times, fading with age: (sequences, 3, 2).

    Ages are normal scores. The half-lives are the youngest 1/2, 1/6 and 1/18 of all fitted events.
    """
    out = np.empty((len(offsets) - 1, 3, 2), np.float32)
    sums = np.empty((3, 2))
    for i in range(len(offsets) - 1):
        sums[:] = 0
        weight = 0.0
        for event in range(offsets[i], offsets[i + 1]):
            if fresh[event]:
                weight = np.exp2(-2 / (1 + np.exp(-1.7 * ages[event])))
            faded = weight
            for rate in range(3):
                sums[rate, 0] += faded
                sums[rate, 1] += faded * fresh[event]
                faded = faded * faded * faded
        for rate in range(3):
            out[i, rate, 0] = np.log1p(sums[rate, 0])
            out[i, rate, 1] = np.log1p(sums[rate, 1])
    return out

"""Plain features of each sequence, one column at a time, such as the sum over the last 30 days."""

from typing import NamedTuple

import numpy as np
from numba import prange

from seqpress.kernels.runtime import parallel, serial
from seqpress.kernels.simd import helper

STATISTICS = "count times days share distinct sum mean spread lowest highest first last"
COUNT, TIMES, DAYS, SHARE, DISTINCT, SUM, MEAN, SPREAD, LOWEST, HIGHEST, FIRST, LAST = range(12)


class Columns(NamedTuple):
    """A slot is a category that some column is restricted to."""

    statistics: np.ndarray
    numbers: np.ndarray
    fields: np.ndarray
    slots: np.ndarray  # -1 for all events
    windows: np.ndarray  # the greatest age
    firsts: np.ndarray  # per field: where its codes start in `slot_of`
    slot_of: np.ndarray  # per code of each field, or -1


@helper
def _count(numbers: np.ndarray, links: np.ndarray, event: int, window: float, times: bool) -> int:
    count = 0
    while event >= 0 and numbers[event, -2] <= window:
        count += not times or event == 0 or not np.isnan(numbers[event, -1])
        event = links[event]
    return count


@helper
def _days(numbers: np.ndarray, links: np.ndarray, event: int, window: float) -> int:
    """Stretches of 24 hours with an event, counted back from the cut-off."""
    count = 0
    oldest = -1.0
    while event >= 0 and numbers[event, -2] <= window:
        if numbers[event, -2] > oldest:
            count += 1
            oldest = max(np.ceil(numbers[event, -2]), 1.0)
        event = links[event]
    return count


@helper
def _measure(
    numbers: np.ndarray, links: np.ndarray, event: int, window: float, number: int, statistic: int
) -> float:
    count = 0
    total = 0.0
    squares = 0.0
    found = np.nan
    while event >= 0 and numbers[event, -2] <= window:
        value = np.float64(numbers[event, number])
        event = links[event]
        if np.isnan(value):
            continue
        if statistic == LAST:
            return value
        if statistic == SPREAD:  # about a value of its own, which keeps the squares small
            found = value if count == 0 else found
            value -= found
        elif statistic == FIRST or count == 0:
            found = value
        elif statistic >= LOWEST:
            found = min(found, value) if statistic == LOWEST else max(found, value)
        count += 1
        total += value
        squares += value * value
    if statistic == SUM:
        return total
    if statistic > SPREAD or count == 0:
        return found
    mean = total / count
    return mean if statistic == MEAN else np.sqrt(max(squares / count - mean * mean, 0.0))


@parallel
def named_features(
    workers: int,
    codes: np.ndarray,
    numbers: np.ndarray,
    offsets: np.ndarray,
    columns: Columns,
    out: np.ndarray,
) -> None:
    """The last two numbers are each event's age, and its gap, which is NaN at an equal time."""
    for worker in prange(workers):
        _share(worker, workers, codes, numbers, offsets, columns, out)


@serial
def _share(
    worker: int,
    workers: int,
    codes: np.ndarray,
    numbers: np.ndarray,
    offsets: np.ndarray,
    columns: Columns,
    out: np.ndarray,
) -> None:
    fields = codes.shape[1]
    longest = 1
    for i in range(len(out)):
        longest = max(longest, offsets[i + 1] - offsets[i])
    # Each event's predecessor in its slot of each field, and in the last row among all events.
    links = np.empty((fields + 1, longest), np.int32)
    for event in range(longest):
        links[fields, event] = event - 1
    latest = np.empty(len(columns.slots), np.int64)
    seen_in = np.full(len(columns.slot_of), -1)
    distinct = np.empty(fields, np.int64)
    for i in range(len(out) * worker // workers, len(out) * (worker + 1) // workers):
        own = numbers[offsets[i] : offsets[i + 1]]
        latest[:] = -1
        distinct[:] = 0
        for event in range(len(own)):
            for field in range(fields):
                code = columns.firsts[field] + codes[offsets[i] + event, field]
                distinct[field] += seen_in[code] != i
                seen_in[code] = i
                slot = columns.slot_of[code]
                if slot >= 0:
                    links[field, event] = latest[slot]
                    latest[slot] = event
        for column in range(out.shape[1]):
            statistic = columns.statistics[column]
            slot = columns.slots[column]
            chain = links[fields if slot < 0 else columns.fields[column]]
            last = len(own) - 1 if slot < 0 else latest[slot]
            window = columns.windows[column]
            if statistic == DISTINCT:
                out[i, column] = distinct[columns.fields[column]]
            elif statistic == DAYS:
                out[i, column] = _days(own, chain, last, window)
            elif statistic < DISTINCT:
                count = _count(own, chain, last, window, statistic == TIMES)
                out[i, column] = count / max(len(own), 1) if statistic == SHARE else count
            else:
                out[i, column] = _measure(
                    own, chain, last, window, columns.numbers[column], statistic
                )


@serial
def tf_idf(
    codes: np.ndarray, offsets: np.ndarray, kept: np.ndarray, rarity: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values, columns and offsets of sparse rows. Each field has `kept` columns."""
    room = min(len(codes) * int(np.count_nonzero(kept)), (len(offsets) - 1) * len(rarity)) + 1
    columns = np.empty(room, np.int64)
    values = np.empty(room, np.float32)
    ends = np.zeros(len(offsets), np.int64)
    counts = np.zeros(len(rarity), np.int32)
    end = 0
    for i in range(len(offsets) - 1):
        first = 0
        for field in range(len(kept)):
            for event in range(offsets[i], offsets[i + 1] if kept[field] else 0):
                if codes[event, field] < kept[field]:
                    column = first + codes[event, field]
                    columns[end] = column
                    end += counts[column] == 0
                    counts[column] += 1
            first += kept[field]
        squares = 0.0
        for at in range(ends[i], end):
            values[at] = np.sqrt(np.sqrt(np.float32(counts[columns[at]]))) * rarity[columns[at]]
            squares += values[at] * values[at]
            counts[columns[at]] = 0
        for at in range(ends[i], end):
            values[at] /= np.sqrt(squares)
        ends[i + 1] = end
    return values[:end], columns[:end], ends


@serial
def fill_ages(
    times: np.ndarray, offsets: np.ndarray, ends: np.ndarray, unit: float, out: np.ndarray
) -> None:
    """Write ages and gaps to the last two columns. Without `ends`, a last event has age 0."""
    for i in range(len(offsets) - 1):
        for event in range(offsets[i], offsets[i + 1]):
            end = ends[i] if len(ends) else times[offsets[i + 1] - 1]
            gap = times[event] - times[event - 1] if event > offsets[i] else 0.0
            out[event, -2] = max(end - times[event], 0.0) / unit
            out[event, -1] = gap / unit if gap > 0 else np.nan

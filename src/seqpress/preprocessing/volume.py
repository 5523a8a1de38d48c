"""How many events a table has in each day, hour or step."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from seqpress.io.times import DAY
from seqpress.persistence.records import stored_as
from seqpress.preprocessing.plain_table import Clock, PlainTable

LONGEST = 4000  # the last periods that are counted
HOUR = DAY // 24
FEWEST_DAYS = 7  # a shorter log is counted by the hour
EVENTS = 0  # the rows of `counts`
SQUARES = 1  # of each entity's events
ENTITIES = 2


def period_for(table: PlainTable) -> float | None:
    clock = table.clock
    if clock is None or not len(clock.times):
        return None
    if clock.reading.calendar:
        return float(DAY if np.ptp(clock.times) >= FEWEST_DAYS * DAY else HOUR)
    return None if (clock.times % 1).any() else 1.0


def _periods(clock: Clock, times: np.ndarray, period: float) -> np.ndarray:
    if clock.reading.calendar:
        return clock.reading.local(times) // int(period)
    return (times // period).clip(-(2**62), 2**62).astype(np.int64)


@stored_as("period start stop first counts")
@dataclass(frozen=True)
class Volume:
    """Periods are numbered from time zero. From `start` to `stop`, no cut-off hides any event."""

    period: float
    start: int | None  # None without a lookback
    stop: int
    first: int
    counts: np.ndarray  # (3, periods), from `first` on

    @classmethod
    def of(cls, table: PlainTable, cutoff_times: np.ndarray, period: float) -> Self:
        """`table` has one history for each entity. `cutoff_times` holds each entity's last."""
        clock = table.clock
        assert clock
        start = None
        if clock.lookback is not None:
            start = int(_periods(clock, cutoff_times - clock.lookback, period).max()) + 1
        stop = int(_periods(clock, cutoff_times, period).min())
        periods = _periods(clock, clock.times, period)
        first = int(max(periods.min(initial=stop), stop - LONGEST))
        changes = np.diff(periods, prepend=0) != 0
        changes[table.events.offsets[:-1]] = True
        starts = np.flatnonzero(changes)
        sizes = np.diff(starts, append=len(periods)).astype(float)
        places = periods[starts] - first
        used = (places >= 0) & (places < stop - first)
        counts = [np.bincount(places[used], sizes[used] ** x, stop - first) for x in (1, 2, 0)]
        return cls(period, start, stop, first, np.array(counts, float))

    def between(self, first: int, stop: int) -> np.ndarray:
        """The counts, with zeros where there are none."""
        places = np.arange(first, stop) - self.first
        inside = (places >= 0) & (places < self.counts.shape[1])
        return np.pad(self.counts, ((0, 0), (0, 1)))[:, np.where(inside, places, -1)]

    def __add__(self, other: Self) -> Self:
        stop = min(self.stop, other.stop)
        first = min(self.first, other.first)
        start = max((x for x in (self.start, other.start) if x is not None), default=None)
        counts = self.between(first, stop) + other.between(first, stop)
        return type(self)(self.period, start, stop, first, counts)

"""What time contributes to an event. Calendar time never enters as an absolute date."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError
from seqpress.inputs.later_events import FittedEnd
from seqpress.io.times import SECOND, TimeReading
from seqpress.preprocessing.scaling import Scaler

DAY = 86_400 * SECOND
CYCLES = {"day": DAY, "week": 7 * DAY}
REGULAR = 0.7  # of the gaps must be near their median: weekday-only data has four in five


def measure(
    times: np.ndarray, offsets: np.ndarray, cutoff_times: np.ndarray, calendar: bool
) -> dict[str, np.ndarray]:
    """Per event: the gap before it, the time since the first, and its age or its plain time."""
    lengths = np.diff(offsets)
    firsts = offsets[:-1][lengths > 0]
    gap = np.diff(times, prepend=0.0)
    gap[firsts] = np.nan
    measures = {"gap": gap, "elapsed": times - np.repeat(times[firsts], lengths[lengths > 0])}
    if calendar:
        return measures | {"age": np.maximum(np.repeat(cutoff_times, lengths) - times, 0)}
    return measures | {"time": times}


def is_regular(gaps: np.ndarray) -> bool:
    """Allows for months of unequal length, summer time and missing days."""
    gaps = gaps[~np.isnan(gaps)]
    typical = np.median(gaps) if len(gaps) else 0
    return bool(typical > 0 and np.mean(abs(gaps - typical) <= 0.15 * typical) >= REGULAR)


@dataclass(frozen=True)
class Clock:
    reading: TimeReading
    start: float
    end: float  # ages count from here when no `as_of` is given
    lookback: float | None
    scalers: dict[str, Scaler]
    ending: FittedEnd

    @property
    def columns(self) -> list[str]:
        """ "fresh" marks the first event of each distinct time."""
        cycles = [f"{cycle}_{wave}" for cycle in CYCLES for wave in ("sin", "cos")]
        return [*self.scalers, "fresh", *(cycles if self.reading.calendar else [])]

    def stated_lookback(self, claimed: Any) -> Any:
        """The lookback as a parameter: as it was `claimed`, if that is what it is."""
        if self.lookback is None:
            return None
        with suppress(SeqpressError):
            if isinstance(claimed, str) and self.reading.duration(claimed) == self.lookback:
                return claimed
        if not self.reading.calendar:
            return self.lookback
        days, rest = divmod(self.lookback, DAY)
        return f"{self.lookback / SECOND:f}s" if rest else f"{days:.0f}d"

    def encode(
        self, times: np.ndarray, offsets: np.ndarray, cutoff_times: np.ndarray
    ) -> list[np.ndarray]:
        measures = measure(times, offsets, cutoff_times, self.reading.calendar)
        columns = [scaler.scale(measures[name]) for name, scaler in self.scalers.items()]
        columns.append(measures["gap"] != 0)
        if self.reading.calendar:
            local = times.astype(np.int64)
            if self.reading.zone not in (None, "UTC"):
                local = (
                    self.reading.datetimes(times)
                    .dt.replace_time_zone(None)
                    .dt.epoch("us")
                    .to_numpy()
                )
            for period in CYCLES.values():
                angle = (local % period * (2 * np.pi / period)).astype(np.float32)
                columns += [np.sin(angle), np.cos(angle)]
        return columns

    def gaps(self, scaled: np.ndarray, steps: np.ndarray) -> pl.Series:
        """Decoded gaps; a sequence's first event has none."""
        return self.durations(np.where(steps == 0, np.nan, self.scalers["gap"].restore(scaled)))

    def durations(self, gaps: np.ndarray) -> pl.Series:
        column = pl.Series("gap", gaps).fill_nan(None)
        return column.round().cast(pl.Duration("us")) if self.reading.calendar else column

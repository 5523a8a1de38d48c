"""What time contributes to an event. Calendar time never enters as an absolute date."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from seqpress.inputs.fitted_time import FittedTime
from seqpress.io.times import DAY, TimeReading
from seqpress.persistence.records import stored_as
from seqpress.preprocessing.scaling import Scaler

CYCLES = {"day": DAY, "week": 7 * DAY}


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


@stored_as("fitted scalers cycles step")
@dataclass(frozen=True)
class TimeEncoder:
    fitted: FittedTime
    scalers: dict[str, Scaler]
    cycles: dict[str, int]  # their periods, in microseconds; none unless the time is calendar time
    step: float | None = None  # of a regular series

    @property
    def reading(self) -> TimeReading:
        return self.fitted.reading

    @property
    def columns(self) -> list[str]:
        """The column "fresh" marks the first event of each distinct time."""
        cycles = [f"{cycle}_{wave}" for cycle in self.cycles for wave in ("sin", "cos")]
        return [*self.scalers, "fresh", *cycles]

    def encode(
        self, times: np.ndarray, offsets: np.ndarray, cutoff_times: np.ndarray
    ) -> list[np.ndarray]:
        measures = measure(times, offsets, cutoff_times, self.reading.calendar)
        columns = [scaler.scale(measures[name]) for name, scaler in self.scalers.items()]
        columns.append(measures["gap"] != 0)
        if self.cycles:
            local = self.reading.local(times)
            for period in self.cycles.values():
                angle = (local % period * (2 * np.pi / period)).astype(np.float32)
                columns += [np.sin(angle), np.cos(angle)]
        return columns

    def gaps(self, scaled: np.ndarray, steps: np.ndarray) -> pl.Series:
        """Decoded gaps; a sequence's first event has none."""
        return self.durations(np.where(steps == 0, np.nan, self.scalers["gap"].restore(scaled)))

    def durations(self, gaps: np.ndarray) -> pl.Series:
        column = pl.Series("gap", gaps).fill_nan(None)
        return column.round().cast(pl.Duration("us")) if self.reading.calendar else column

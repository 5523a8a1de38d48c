"""Read time columns, moments and durations. Calendar time becomes microseconds since 1970."""

import datetime as dt
import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError
from seqpress.io.table import Table
from seqpress.io.time_columns import typed_times
from seqpress.io.time_units import PER_SECOND, guess_unit, unpack_dates
from seqpress.io.zones import in_zone
from seqpress.persistence.records import stored_as

SECOND = 1_000_000
DAY = 86_400 * SECOND
REGULAR = 0.7  # of the gaps must be near their median: weekday-only data has four in five
AS_DATES = (
    "For day counts, pass --time-unit D and --time-origin, such as 1899-12-30 for Excel or "
    '1960-01-01 for SAS and Stata. For packed digits, pass --time-format, such as "%y%m%d".'
)
DURATIONS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}


def is_regular(gaps: np.ndarray) -> bool:
    """Allows for months of unequal length, summer time and missing days."""
    gaps = gaps[~np.isnan(gaps)]
    typical = np.median(gaps) if len(gaps) else 0
    return bool(typical > 0 and np.mean(abs(gaps - typical) <= 0.15 * typical) >= REGULAR)


@stored_as("calendar zone unit unit_is_given")
@dataclass(frozen=True)
class TimeReading:
    """How a model understands time; fixed at fit, and applied to any later spelling."""

    calendar: bool
    zone: str | None
    unit: str | None  # how the fitted column's numbers were read; None if it held dates
    unit_is_given: bool = False  # by the user, against what the numbers suggest

    @classmethod
    def fit(cls, column: pl.Series, unit: str | None) -> Self:
        if isinstance(column.dtype, pl.Datetime):
            if unit is not None:
                raise SeqpressError(f'time_unit is for numbers, and "{column.name}" holds dates.')
            return cls(True, column.dtype.time_zone, None)
        guess = guess_unit(column)
        unit = unit or guess
        return cls(calendar=unit != "step", zone=None, unit=unit, unit_is_given=unit != guess)

    def read(self, column: pl.Series) -> np.ndarray:
        """Float64, which holds every microsecond until the year 2255."""
        if not isinstance(column.dtype, pl.Datetime):
            if not self.calendar or column.is_empty():
                return column.cast(pl.Float64).to_numpy()
            column = self._from_numbers(column)
        elif not self.calendar:
            raise SeqpressError(
                f'"{column.name}" holds dates, but the model\'s time is a plain number. '
                "Give a number that counts as the time column does, or fit with the column read as "
                f"dates. For Unix time, pass time_unit (--time-unit). {AS_DATES}"
            )
        if self.zone and getattr(column.dtype, "time_zone", None) is None:
            column = in_zone(column, self.zone)
            if column.has_nulls():
                raise SeqpressError(
                    f'"{column.name}" has a time that does not exist in {self.zone}.'
                )
        return column.dt.epoch("us").cast(pl.Float64).to_numpy()

    def _from_numbers(self, column: pl.Series) -> pl.Series:
        unit = guess_unit(column)
        could_be_seconds = unit == "date" and self.unit == "s" and 10**9 < column[0] < 10**10
        if self.unit and (unit == "step" or self.unit_is_given or could_be_seconds):
            unit = self.unit
        if unit == "date" and not (dates := unpack_dates(column)).has_nulls():
            return dates
        if unit not in PER_SECOND:
            raise SeqpressError(
                f'"{column.name}" holds plain numbers, but the model needs dates. {AS_DATES}'
            )
        if unit == "ns":
            column = column.cast(pl.Int64) // 1000
        else:
            column = (column.cast(pl.Float64) * (SECOND // PER_SECOND[unit])).round()
        return column.cast(pl.Int64).cast(pl.Datetime("us", "UTC"))

    def typed_moment(self, value: Any, like: Table | None = None) -> pl.Series:
        """An `as_of`, as a column of one time. It may be spelled `like` a table's times."""
        table = Table(dialect=like.dialect, spelling=like.spelling) if like else Table()
        if isinstance(value, np.datetime64):
            value = value.astype("datetime64[us]").item()
        elif isinstance(value, np.generic):
            value = value.item()
        elif isinstance(value, dt.datetime) and value.tzinfo:
            value = value.astimezone(dt.UTC)
        try:
            return typed_times(pl.Series("as_of", [value]), pl.Series([1]), table)
        except (SeqpressError, TypeError) as error:
            if "--day-first" in str(error):
                raise SeqpressError(
                    f"as_of {value} reads as two different dates. Pass --day-first or "
                    "--month-first, or write it as 2024-06-01."
                ) from error
            expected = "a date such as 2024-06-01" if self.calendar else "a number"
            raise SeqpressError(
                f'as_of must be {expected}, "now", "latest", a list, or a table of ids and '
                f"moments; got {value!r}."
            ) from error

    def duration(self, value: Any, parameter: str = "lookback") -> float:
        if isinstance(value, dt.timedelta | np.timedelta64):
            value = f"{np.timedelta64(value) / np.timedelta64(1, 's'):f}s"
        pattern = r"(\d+\.?\d*) ?([smhdw])" if self.calendar else r"(\d+\.?\d*)()"
        if not (match := re.fullmatch(pattern, str(value))) or float(match[1]) == 0:
            expected = 'a duration such as "90d", "12h" or "4w"' if self.calendar else "a number"
            raise SeqpressError(f"{parameter} must be {expected}, above zero; got {value!r}.")
        return float(match[1]) * (DURATIONS[match[2]] * SECOND if self.calendar else 1)

    def datetimes(self, times: np.ndarray) -> pl.Series:
        instants = pl.Series(times).cast(pl.Int64).cast(pl.Datetime("us"))
        return instants.dt.convert_time_zone(self.zone) if self.zone else instants

    def local(self, times: np.ndarray) -> np.ndarray:
        """Calendar times as a clock in the zone shows them, in whole microseconds."""
        if self.zone in (None, "UTC"):
            return times.astype(np.int64)
        return self.datetimes(times).dt.replace_time_zone(None).dt.epoch("us").to_numpy()

    def show(self, moment: float) -> str:
        return str(self.datetimes(np.array([moment]))[0]) if self.calendar else f"{moment:.15g}"

    def __str__(self) -> str:
        if not self.calendar:
            return "a step number or an offset"
        if self.unit is None:
            return f"calendar time in {self.zone}" if self.zone else "calendar time"
        spelling = "packed digits" if self.unit == "date" else f"Unix {self.unit}"
        return f"calendar time, as {spelling}"

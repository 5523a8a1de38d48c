"""Read time columns, moments and durations. Calendar time becomes microseconds since 1970."""

import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError
from seqpress.io.numbers import as_numbers
from seqpress.io.table import Table
from seqpress.io.time_units import PER_SECOND, guess_unit, unpack_dates
from seqpress.io.zones import in_written_zone
from seqpress.persistence.records import stored_as

SECOND = 1_000_000
DAY = 86_400 * SECOND
REGULAR = 0.7  # of the gaps must be near their median: weekday-only data has four in five
DURATIONS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
ZONED = r":\d\d(\.\d+)? ?(Z|[-+]\d\d(:?\d\d)?)$"
FOUR_DIGIT_YEAR = r"^\d{4}-|^(\d\d?|[A-Za-z]+)[- ](\d\d?|[A-Za-z]+),?[- ]\d{4}"
UNAMBIGUOUS = "%Y-%m-%d", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y"
CLOCKS = " %H:%M:%S%.f", "", " %H:%M", " %I:%M:%S %p", " %I:%M %p"


def _parse(spellings: pl.Series, dates: Sequence[str], zoned: bool) -> pl.Series:
    """Null where no pattern fits. Each is tried on what the ones before have left."""
    zone = "%#z" if zoned else ""
    parsed = pl.Series([None], dtype=pl.Datetime("us", "UTC" if zoned else None)).new_from_index(
        0, len(spellings)
    )
    for clock, date in product(CLOCKS, dates):
        if parsed.has_nulls() and (clock or not zoned):
            left = spellings.set(parsed.is_not_null(), None)
            parsed = parsed.fill_null(
                left.str.to_datetime(date + clock + zone, time_unit="us", strict=False)
            )
    return parsed


def _from_text(text: pl.Series, rows: pl.Series, table: Table) -> pl.Series:
    text = text.str.strip_chars()
    if text.head(1).str.contains(r"^[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?$").all():
        integers = text.cast(pl.Int64, strict=False)
        if not integers.has_nulls():
            return integers
        return pl.Series(text.name, as_numbers(text, rows, table))

    if iso := re.fullmatch(r"\d{4}-\d\d-\d\d([T ])[\d:.]{8,}", str(text.first())):  # the usual case
        times = text.str.to_datetime(f"%Y-%m-%d{iso[1]}%H:%M:%S%.f", time_unit="us", strict=False)
        if (times.dt.year() >= 1000).all(ignore_nulls=False):
            return times

    # Logs repeat their times, so each spelling is parsed once.
    spellings = text.unique()
    plain = spellings.str.replace(r"^(\d{1,4})[/.年](\d\d?)[/.月](\d+)日?", "${1}-${2}-${3}")
    plain = plain.str.replace(" ?UTC$", "Z").str.replace(r"(\d)T(\d)", "${1} ${2}")
    plain = plain.set(~plain.str.contains(FOUR_DIGIT_YEAR), None)
    zoned = plain.str.contains(ZONED).fill_null(False)

    def rows_with(mask: pl.Series) -> pl.Series:
        return text.is_in(spellings.filter(mask).implode())

    if zoned.any() and not zoned.all():
        lacking = rows_with(~zoned & plain.is_not_null())
        table.refuse(lacking, text, rows, "has no time zone", "Give every time a zone, or none.")
    year_last = plain.str.contains(r"^\d\d?-\d").fill_null(False)
    parsed = _parse(plain.set(year_last, None), UNAMBIGUOUS, zoned.any())
    if year_last.any():
        stated = table.dialect.day_first
        orders = [
            x for first, x in ((True, "%d-%m-%Y"), (False, "%m-%d-%Y")) if stated in (None, first)
        ]
        readings = sorted(
            (_parse(plain.set(~year_last, None), [x], zoned.any()) for x in orders),
            key=pl.Series.null_count,
        )
        if readings[0].null_count() == readings[-1].null_count():
            differing = rows_with((readings[0] != readings[-1]).fill_null(False))
            table.refuse(
                differing,
                text,
                rows,
                "reads as two different dates",
                "Pass --day-first or --month-first.",
            )
        parsed = parsed.fill_null(readings[0])
    if zoned.any():
        parsed = in_written_zone(parsed, plain)
    times = text.replace_strict(spellings, parsed, return_dtype=parsed.dtype)
    advice = "Write times as 2024-01-31, as 2024-01-31 18:30:00, or as numbers."
    table.refuse(times.is_null(), text, rows, "is not a time", advice)
    return times


def typed_times(column: pl.Series, rows: pl.Series, table: Table) -> pl.Series:
    """A Datetime or a numeric column, which sorts as the times do."""
    column = column.fill_nan(None) if column.dtype.is_float() else column
    table.refuse(
        column.is_null(), column, rows, "is empty", "Give those rows a time, or remove them."
    )
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        column = _from_text(column.cast(pl.String), rows, table)
    if column.dtype == pl.Date:
        return column.cast(pl.Datetime("us"))
    if column.dtype in (pl.Duration, pl.Time):
        return column.cast(pl.Duration("ns")).dt.total_seconds(fractional=True)
    if column.dtype.is_float():
        table.refuse(~column.is_finite(), column, rows, "is not finite", "Correct those rows.")
    elif not (column.dtype.is_numeric() or column.dtype in (pl.Datetime, pl.Null)):
        raise SeqpressError(f'Column "{column.name}" holds {column.dtype}, not times or numbers.')
    return column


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
                "Give a number that counts as the time column does, or convert that column to "
                "dates. For Unix time, fit with time_unit (--time-unit)."
            )
        if self.zone and getattr(column.dtype, "time_zone", None) is None:
            column = column.dt.replace_time_zone(
                self.zone, ambiguous="earliest", non_existent="null"
            )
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
            raise SeqpressError(f'"{column.name}" holds plain numbers, but the model needs dates.')
        if unit == "ns":
            column = column.cast(pl.Int64) // 1000
        else:
            column = (column.cast(pl.Float64) * (SECOND // PER_SECOND[unit])).round()
        return column.cast(pl.Int64).cast(pl.Datetime("us", "UTC"))

    def typed_moment(self, value: Any) -> pl.Series:
        """An `as_of`, as a column of one time."""
        if isinstance(value, np.datetime64):
            value = value.astype("datetime64[us]").item()
        elif isinstance(value, np.generic):
            value = value.item()
        elif isinstance(value, dt.datetime) and value.tzinfo:
            value = value.astimezone(dt.UTC)
        try:
            return typed_times(pl.Series("as_of", [value]), pl.Series([1]), Table())
        except (SeqpressError, TypeError) as error:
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

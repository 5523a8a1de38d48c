"""Read time columns, moments and durations. Calendar time becomes microseconds since 1970."""

import datetime as dt
import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from seqpress.data.readers import refuse
from seqpress.errors import SeqpressError

SECOND = 1_000_000
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
UNITS = (*PER_SECOND, "date", "step")
PLAUSIBLE = 631_152_000, 4_102_444_800  # Unix seconds from 1990 to 2100
DURATIONS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
ZONED = r":\d\d(\.\d+)? ?(Z|[-+]\d\d(:?\d\d)?)$"


def _from_text(text: pl.Series, rows: pl.Series) -> pl.Series:
    text = text.str.strip_chars()
    for dtype in (pl.Int64, pl.Float64):
        if text.head(1).cast(dtype, strict=False).is_not_null().all():
            numbers = text.cast(dtype, strict=False)
            if not numbers.has_nulls():
                return numbers
    advice = "Write times as 2024-01-31, as 2024-01-31 18:30:00 (year first), or as numbers."
    if text.head(1).cast(pl.Float64, strict=False).is_not_null().all():
        refuse(numbers.is_null(), text, rows, "is not a number", advice)

    # Logs repeat their times, so each spelling is parsed once.
    spellings = text.unique()
    plain = spellings.str.replace(r"^(\d{4})[/.](\d\d?)[/.]", "${1}-${2}-")
    plain = plain.str.replace(" ?UTC$", "Z").str.replace("T", " ", literal=True)
    zoned = plain.str.contains(ZONED)
    zone = "%#z" if zoned.any() else ""
    patterns = [f"%Y-%m-%d %H:%M:%S%.f{zone}", f"%Y-%m-%d %H:%M{zone}", *["%Y-%m-%d"] * (not zone)]
    year_first = pl.when(pl.first().str.contains(r"^\d{4}-")).then(pl.first())
    tries = [year_first.str.to_datetime(p, time_unit="us", strict=False) for p in patterns]
    parsed = plain.to_frame().select(pl.coalesce(tries)).to_series()
    if zone and not zoned.all():
        lacking = text.is_in(spellings.filter(~zoned).implode())
        refuse(lacking, text, rows, "has no time zone", "Give every time a zone, or none.")
    times = text.replace_strict(spellings, parsed, return_dtype=parsed.dtype)
    refuse(times.is_null(), text, rows, "is not a time", advice)
    return times


def typed_times(column: pl.Series, rows: pl.Series) -> pl.Series:
    """A Datetime or a numeric column, which sorts as the times do."""
    column = column.fill_nan(None) if column.dtype.is_float() else column
    refuse(column.is_null(), column, rows, "is empty", "Give those rows a time, or remove them.")
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        column = _from_text(column.cast(pl.String), rows)
    if column.dtype == pl.Date:
        return column.cast(pl.Datetime("us"))
    if column.dtype in (pl.Duration, pl.Time):
        return column.cast(pl.Duration("ns")).dt.total_seconds(fractional=True)
    if column.dtype.is_float():
        refuse(~column.is_finite(), column, rows, "is not finite", "Correct those rows.")
    elif not (column.dtype.is_numeric() or column.dtype in (pl.Datetime, pl.Null)):
        raise SeqpressError(f'Column "{column.name}" holds {column.dtype}, not times or numbers.')
    return column


def _as_dates(column: pl.Series) -> pl.Series:
    return column.cast(pl.Int64).cast(pl.String).str.to_datetime("%Y%m%d", strict=False)


def _guess_unit(column: pl.Series) -> str:
    values = column.cast(pl.Float64).to_numpy()
    low, high = values.min(initial=np.inf), values.max(initial=-np.inf)
    for unit, per_second in PER_SECOND.items():
        if PLAUSIBLE[0] <= low / per_second <= high / per_second < PLAUSIBLE[1]:
            return unit
    if 1900_01_01 <= low <= high < 2100_01_01 and not _as_dates(column).has_nulls():
        return "date"
    return "step"


@dataclass(frozen=True)
class TimeReading:
    """How a model understands time; fixed at fit, and applied to any later spelling."""

    calendar: bool
    zone: str | None
    unit: str | None  # how the fitted column's numbers were read; None if it held dates

    @classmethod
    def fit(cls, column: pl.Series, unit: str | None) -> Self:
        if isinstance(column.dtype, pl.Datetime):
            if unit is not None:
                raise SeqpressError(f'time_unit is for numbers, and "{column.name}" holds dates.')
            return cls(True, column.dtype.time_zone, None)
        unit = unit or _guess_unit(column)
        return cls(unit != "step", None, unit)

    def read(self, column: pl.Series) -> np.ndarray:
        """Float64, which holds every microsecond until the year 2255."""
        if not isinstance(column.dtype, pl.Datetime):
            if not self.calendar or column.is_empty():
                return column.cast(pl.Float64).to_numpy()
            column = self._from_numbers(column)
        elif not self.calendar:
            raise SeqpressError(
                f'"{column.name}" holds dates, but the model\'s time is a plain number. '
                "Give numbers, or fit with time_unit (--time-unit) if its time counts from 1970."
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
        unit = _guess_unit(column)
        if unit == "step" and self.unit:
            unit = self.unit
        if unit == "date" and not (dates := _as_dates(column)).has_nulls():
            return dates
        if unit not in PER_SECOND:
            raise SeqpressError(f'"{column.name}" holds plain numbers, but the model needs dates.')
        if unit == "ns":
            column = column.cast(pl.Int64) // 1000
        else:
            column = (column.cast(pl.Float64) * (SECOND // PER_SECOND[unit])).round()
        return column.cast(pl.Int64).cast(pl.Datetime("us", "UTC"))

    def moment(self, value: Any) -> float:
        """Read an `as_of`."""
        if isinstance(value, np.datetime64):
            value = value.astype("datetime64[us]").item()
        elif isinstance(value, dt.datetime) and value.tzinfo:
            value = value.astimezone(dt.UTC)
        try:
            column = typed_times(pl.Series("as_of", [value]), pl.Series([1]))
        except (SeqpressError, TypeError) as error:
            expected = "a date such as 2024-06-01" if self.calendar else "a number"
            raise SeqpressError(
                f'as_of must be {expected}, "latest" or a table of ids and moments; got {value!r}.'
            ) from error
        return float(self.read(column)[0])

    def duration(self, value: Any) -> float:
        """Read a `lookback`."""
        if isinstance(value, dt.timedelta | np.timedelta64):
            value = f"{np.timedelta64(value) / np.timedelta64(1, 's'):f}s"
        pattern = r"(\d+\.?\d*) ?([smhdw])" if self.calendar else r"(\d+\.?\d*)()"
        if not (match := re.fullmatch(pattern, str(value))) or float(match[1]) == 0:
            expected = 'a duration such as "90d", "12h" or "4w"' if self.calendar else "a number"
            raise SeqpressError(f"lookback must be {expected}, above zero; got {value!r}.")
        return float(match[1]) * (DURATIONS[match[2]] * SECOND if self.calendar else 1)

    def datetimes(self, times: np.ndarray) -> pl.Series:
        instants = pl.Series(times).cast(pl.Int64).cast(pl.Datetime("us"))
        return instants.dt.convert_time_zone(self.zone) if self.zone else instants

    def show(self, moment: float) -> str:
        return str(self.datetimes(np.array([moment]))[0]) if self.calendar else f"{moment:g}"

    def __str__(self) -> str:
        if not self.calendar:
            return "a step number or an offset"
        if self.unit is None:
            return f"calendar time in {self.zone}" if self.zone else "calendar time"
        return "calendar time, as " + ("YYYYMMDD" if self.unit == "date" else f"Unix {self.unit}")

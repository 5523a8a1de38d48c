"""Turn a column of times, however it is written, into datetimes or numbers."""

import datetime as dt
import re
from dataclasses import replace

import polars as pl

from seqpress.errors import SeqpressError
from seqpress.io.cells import as_text
from seqpress.io.numbers import as_numbers
from seqpress.io.table import Spelling, Table
from seqpress.io.time_text import from_text
from seqpress.io.time_units import MICROSECONDS, guess_unit, unpack_dates
from seqpress.io.zones import UTC, in_written_zone, in_zone

NUMBER = r"^[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?$"
TEXTS = (pl.String, pl.Categorical, pl.Enum)
FARTHEST = 10_000 * 366 * MICROSECONDS["D"]  # from an origin
SKIP = "leave them out: --skip-incomplete does that for INPUT"


def with_format(column: pl.Series, format: str) -> pl.Series:
    """Null where it does not fit. Without a day or a month, a time is at its period's start."""
    text = as_text(column).str.strip_chars()
    sample = dt.datetime(2024, 12, 24).strftime(format)
    if sample.isdigit():  # a number has lost its leading zeros
        text = text.str.zfill(len(sample))
    format = format.replace(".%f", "%.f")
    for directives, added, value in (
        ("mbBhjFDsxc", "%m", "01"),
        ("dejFDsxc", "%d", "01"),
        ("HIkTRsXc", "%H", "00"),
        ("MTRsXc", "%M", "00"),
    ):
        if not re.search(f"%-?[{directives}]", format):
            format += f"|{added}"
            text += f"|{value}"
    try:
        times = text.str.to_datetime(format, time_unit="us", strict=False)
    except pl.exceptions.PolarsError as error:
        raise SeqpressError(f"Cannot use the time_format: {error}") from error
    is_zoned = getattr(times.dtype, "time_zone", None)
    return in_written_zone(times, as_text(column)) if is_zoned else times


def _from_counts(column: pl.Series, rows: pl.Series, table: Table) -> pl.Series:
    """Of a unit, from an origin. From 1970 they are instants, unless they count whole days."""
    unit, origin = table.spelling.time_unit, table.spelling.time_origin
    assert unit
    size = MICROSECONDS[unit]
    offsets = column.cast(pl.Float64) * size
    advice = "Check --time-unit."
    table.refuse(offsets.abs() > FARTHEST, column, rows, f"is no time in {unit}", advice)
    if column.dtype.is_integer():
        offsets = column.cast(pl.Int64) * int(size) if size >= 1 else column // round(1 / size)
    else:  # a fraction of a day is not exact to the microsecond
        offsets = offsets.round(0) if unit != "D" else (offsets / 1000).round(0) * 1000
    start = pl.Series([dt.datetime.fromisoformat(origin or "1970-01-01")]).dt.epoch("us")[0]
    zone = UTC if origin is None and unit != "D" else None
    return (offsets.cast(pl.Int64) + start).cast(pl.Datetime("us", zone))


def _parsed(column: pl.Series, rows: pl.Series, table: Table) -> pl.Series:
    """A stated format that fits no time at all is for another table, or was for an earlier one."""
    format = table.spelling.time_format
    if format and len(column) and (column.dtype in TEXTS or column.dtype.is_numeric()):
        times = with_format(column, format)
        if times.null_count() < len(times):
            advice = "Correct those rows, or --time-format."
            table.refuse(times.is_null(), column, rows, f'does not fit "{format}"', advice)
            return times
    if column.dtype not in TEXTS:
        return column
    text = column.cast(pl.String).str.strip_chars()
    if not text.head(1).str.contains(NUMBER).all():
        return from_text(text, rows, table)
    integers = text.cast(pl.Int64, strict=False)
    return pl.Series(text.name, as_numbers(text, rows, table)) if integers.has_nulls() else integers


def _from_numbers(column: pl.Series, rows: pl.Series, table: Table) -> pl.Series:
    """They stay numbers unless the table's spelling or zone says more."""
    spelling = table.spelling
    if column.is_empty() or (spelling == Spelling() and not table.time_zone):
        return column
    guess = guess_unit(column)
    if spelling.time_unit and not (guess == "date" and spelling.time_unit == "D"):
        return _from_counts(column, rows, table)
    if guess == "step" and spelling.time_format:
        problem = f'does not fit "{spelling.time_format}"'
        table.refuse(column.is_not_null(), column, rows, problem, "Pass its --time-format.")
    if guess == "step" or not table.time_zone:
        return column
    if guess == "date":
        return unpack_dates(column)
    return _from_counts(column, rows, table.with_spelling(replace(spelling, time_unit=guess)))


def typed_times(column: pl.Series, rows: pl.Series, table: Table) -> pl.Series:
    """A Datetime or a numeric column, which sorts as the times do."""
    column = column.fill_nan(None) if column.dtype.is_float() else column
    table.refuse(column.is_null(), column, rows, "is empty", f"Give those rows a time, or {SKIP}.")
    times = _parsed(column, rows, table)
    if times.dtype in (pl.Duration, pl.Time):
        return times.cast(pl.Duration("ns")).dt.total_seconds(fractional=True)
    if times.dtype.is_float():
        table.refuse(~times.is_finite(), times, rows, "is not finite", "Correct those rows.")
    if times.dtype.is_numeric():
        times = _from_numbers(times, rows, table)
    elif times.dtype == pl.Date:
        times = times.cast(pl.Datetime("us"))
    elif times.dtype not in (pl.Datetime, pl.Null):
        raise SeqpressError(f'Column "{times.name}" holds {times.dtype}, not times or numbers.')
    if not (table.time_zone and isinstance(times.dtype, pl.Datetime)):
        return times
    if times.dtype.time_zone:
        return times.dt.convert_time_zone(table.time_zone)
    times = in_zone(times, table.time_zone)
    problem = f"is a time that the clocks of {table.time_zone} skipped"
    table.refuse(times.is_null(), column, rows, problem, "Correct those rows, or --time-zone.")
    return times

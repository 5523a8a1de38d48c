"""Recognise a date beside the time column.

A date such as last_login was written after the event, so as a field it would pass any cut-off.
"""

import datetime as dt

import numpy as np
import polars as pl

from seqpress.inputs.cutoff_scale import LARGE
from seqpress.inputs.fitted_time import TimeSpan
from seqpress.inputs.name_hints import TIME, hint
from seqpress.io.table import Table
from seqpress.io.time_columns import TEXTS, with_format
from seqpress.io.time_units import MICROSECONDS, guess_unit, unpack_dates
from seqpress.io.times import DAY, TimeReading

DAY_COUNTS = 10_000, 60_000  # Excel's, SAS's and R's, for the years that logs are from
YEAR = 365 * DAY
SAMPLE = 1000


def _are_short_dates(values: pl.Series) -> bool:
    """YYYYMM, YYMMDD or a count of days, which only a column's name can tell from quantities."""
    low, high = np.percentile(values, [0, 100])
    if DAY_COUNTS[0] <= low <= high < DAY_COUNTS[1]:
        return True
    spellings = (values * 100 + 1, values + 20_000_000)
    return 10**5 <= low <= high < 10**6 and any(not unpack_dates(x).has_nulls() for x in spellings)


def counts_time(numbers: np.ndarray, name: str, is_named_so: bool, span: TimeSpan | None) -> bool:
    """Whether numbers are moments. Where the name does not say so, they must lie near the log's."""
    values = pl.Series(name, numbers[numbers > 0])  # 0 and -1 stand for "never"
    if values.is_empty():
        return False
    unit = guess_unit(values)
    if unit != "step" and (is_named_so or (unit == "date" and values.n_unique() >= 5)):
        return True
    if span is None:
        return False
    if unit != "step" and span.reading.calendar:
        last = TimeReading.fit(values, None).read(values).max()
        return _is_near(last, span)
    if not span.reading.calendar and span.start >= LARGE:
        reach = 3 * (span.end - span.start)
        low, high = np.percentile(values, [5, 100])
        if span.start - reach <= low and span.start <= high <= span.end + reach:
            return True
    is_called_a_date = is_named_so and "time" not in name.lower()  # which may be a duration
    return is_called_a_date and _are_short_dates(values)


def _fits_format(column: pl.Series, format: str, span: TimeSpan) -> bool:
    """Digits may fit by chance, so they must lie near the log's times."""
    text = column.drop_nulls().gather_every(1 + len(column) // SAMPLE)
    numbers = text.cast(pl.String).cast(pl.Float64, strict=False)
    text = text.filter((numbers > 0).fill_null(True))
    times = with_format(text, format).drop_nulls()
    if times.is_empty() or len(times) < len(text) / 2:
        return False
    return numbers.null_count() == len(numbers) or _is_near(
        times.dt.epoch("us").to_numpy().max(), span
    )


def _is_near(last: float, span: TimeSpan) -> bool:
    return bool(span.start - YEAR <= last <= span.end + 5 * YEAR)


def is_spelled_like_times(column: pl.Series, table: Table, span: TimeSpan | None) -> bool:
    """Whether a column holds dates in the format, or the unit, that the user stated."""
    spelling = table.spelling
    if span is None or not (column.dtype in TEXTS or column.dtype.is_numeric()):
        return False
    named = hint(column.name)
    if spelling.time_format and named in (None, TIME):
        return _fits_format(column, spelling.time_format, span)
    if not spelling.time_unit or named not in (None, TIME):
        return False
    counts = column.cast(pl.String).cast(pl.Float64, strict=False).to_numpy()
    counts = counts[np.isfinite(counts) & (counts > 0)]
    if not len(counts):
        return False
    low, high = np.percentile(counts, [5, 100])
    origin = dt.datetime.fromisoformat(spelling.time_origin or "1970-01-01")
    last = pl.Series([origin]).dt.epoch("us")[0] + high * MICROSECONDS[spelling.time_unit]
    # Counted from an origin close to the log, any small quantity would be a day of it.
    stands_out = low >= max(LARGE, high / 2)
    is_called_a_date = named == TIME and "time" not in column.name.lower()
    return _is_near(last, span) and bool(stands_out or is_called_a_date)

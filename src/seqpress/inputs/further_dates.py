"""Recognise a date beside the time column.

A date such as last_login was written after the event, so as a field it would pass any cut-off.
"""

import numpy as np
import polars as pl

from seqpress.inputs.cutoff_scale import LARGE
from seqpress.inputs.fitted_time import TimeSpan
from seqpress.io.time_units import guess_unit, unpack_dates
from seqpress.io.times import DAY, TimeReading

DAY_COUNTS = 10_000, 60_000  # Excel's, SAS's and R's, for the years that logs are from
YEAR = 365 * DAY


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
        return bool(span.start - YEAR <= last <= span.end + 5 * YEAR)
    if not span.reading.calendar and span.start >= LARGE:
        reach = 3 * (span.end - span.start)
        low, high = np.percentile(values, [5, 100])
        if span.start - reach <= low and span.start <= high <= span.end + reach:
            return True
    is_called_a_date = is_named_so and "time" not in name.lower()  # which may be a duration
    return is_called_a_date and _are_short_dates(values)

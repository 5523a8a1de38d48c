"""Recognise a date beside the time column.

A date such as last_login was written after the event, so as a field it would pass any cut-off.
"""

import numpy as np
import polars as pl

from seqpress.inputs.cutoff_scale import LARGE
from seqpress.io.time_units import guess_unit, unpack_dates
from seqpress.io.times import TimeReading
from seqpress.preprocessing.time_encoder import DAY, Clock

MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = (
    r"(?i)^([a-z]{3,9},? )?("
    r"\d{4}[-/.年]\d\d?[-/.月]\d\d?日?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[- /]?{MONTH}[- /,]*\d\d(\d\d)?|{MONTH} \d\d?,? \d{{4}}"
    r"|(19|20)\d\d-(0\d|1[0-2])|(19|20)\d{6}T\d+Z?"
    r")([T :]\d|,? at \d|$)"
)
DAY_COUNTS = 10_000, 60_000  # Excel's, SAS's and R's, for the years that logs are from
YEAR = 365 * DAY
NO_DATE = ["", "na", "n/a", "nan", "nat", "null", "none", "never", "-"]


def spells_dates(text: pl.Series) -> bool:
    for cells in (text.drop_nulls().head(100), text.drop_nulls()):
        given = cells.filter(~cells.str.to_lowercase().is_in(NO_DATE))
        if len(given) and given.str.contains(DATE).sum() < 0.95 * len(given):
            return False
    return len(given) > 0


def _are_short_dates(values: pl.Series) -> bool:
    """YYYYMM, YYMMDD or a count of days, which only a column's name can tell from quantities."""
    low, high = np.percentile(values, [0, 100])
    if DAY_COUNTS[0] <= low <= high < DAY_COUNTS[1]:
        return True
    spellings = (values * 100 + 1, values + 20_000_000)
    return 10**5 <= low <= high < 10**6 and any(not unpack_dates(x).has_nulls() for x in spellings)


def counts_time(numbers: np.ndarray, name: str, is_named_so: bool, clock: Clock | None) -> bool:
    """Whether numbers are moments. Where the name does not say so, they must lie near the log's."""
    values = pl.Series(name, numbers[numbers > 0])  # 0 and -1 stand for "never"
    if values.is_empty():
        return False
    unit = guess_unit(values)
    if unit != "step" and (is_named_so or (unit == "date" and values.n_unique() >= 5)):
        return True
    if clock is None:
        return False
    if unit != "step" and clock.reading.calendar:
        last = TimeReading.fit(values, None).read(values).max()
        return bool(clock.start - YEAR <= last <= clock.end + 5 * YEAR)
    if not clock.reading.calendar and clock.start >= LARGE:
        reach = 3 * (clock.end - clock.start)
        low, high = np.percentile(values, [5, 100])
        if clock.start - reach <= low and clock.start <= high <= clock.end + reach:
            return True
    is_called_a_date = is_named_so and "time" not in name.lower()  # which may be a duration
    return is_called_a_date and _are_short_dates(values)

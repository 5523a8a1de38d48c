"""Refuse an `as_of` that counts time in another way than the time column does.

Such a cut-off removes nothing or everything: 20240501 lies far above any Excel day count.
"""

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError
from seqpress.inputs.fitted_time import FittedTime
from seqpress.io.time_units import guess_unit
from seqpress.io.times import AS_DATES, DAY, TimeReading

CALENDAR_REACH = 5 * 365.25 * DAY  # the epochs in common use lie ten years apart or more
STEP_REACH = 10  # in multiples of the column's range
LARGE = 10_000  # day counts and packed dates lie above this, and most step numbers start below

Range = tuple[float, float]


def _distance(first: Range, second: Range) -> float:
    return max(first[0] - second[1], second[0] - first[1], 0.0)


def _is_far(cutoffs: Range, events: Range, calendar: bool, fitted_time: FittedTime | None) -> bool:
    """A small batch may end long before its cut-off, so the fitted range counts too."""
    ranges = [events] if fitted_time is None else [events, (fitted_time.start, fitted_time.end)]
    reach = CALENDAR_REACH
    if not calendar:
        reach = max(max(STEP_REACH * (high - low), high / 50) for low, high in ranges)
    if _distance(ranges[0], ranges[-1]) <= reach:
        return all(_distance(cutoffs, known) > reach for known in ranges)
    return _distance(cutoffs, events) > reach


def check_scale(
    as_of: pl.Series,
    cutoff_times: np.ndarray,
    column: pl.Series,
    events: Range,
    reading: TimeReading,
    fitted_time: FittedTime | None,
) -> None:
    """`cutoff_times` is `as_of` as it was read, and `events` is the range of the time `column`."""
    if as_of.is_empty() or not (as_of.dtype.is_numeric() or column.dtype.is_numeric()):
        return
    cutoffs = (float(cutoff_times.min()), float(cutoff_times.max()))
    differs = _is_far(cutoffs, events, reading.calendar, fitted_time)
    if not reading.calendar:
        unit = guess_unit(as_of)
        differs &= unit != "step" or events[0] >= LARGE
        differs |= unit == "date" and len(f"{cutoffs[1]:.0f}") != len(f"{events[1]:.0f}")
    if not differs:
        return
    read_as = f", read as {reading.show(cutoff_times[0])}," if reading.calendar else ""
    given = f"{as_of[0]}{read_as}" if as_of.dtype.is_numeric() else as_of[0]
    raise SeqpressError(
        f'as_of {given} does not count time as "{column.name}" does, which runs from '
        f"{reading.show(events[0])} to {reading.show(events[1])} ({reading}).\n"
        "Write as_of (--as-of) in that column's own units, or say what it holds. "
        f"{AS_DATES} For seconds from another year than 1970, pass --time-unit s and "
        '--time-origin. To keep every event, pass "latest".'
    )

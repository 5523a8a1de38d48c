"""A table of one row per entity and no time column. Its dates enter as ages at the cut-off."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError, listing
from seqpress.inputs.fitted_time import TimeSpan
from seqpress.inputs.further_dates import counts_time, is_spelled_like_times
from seqpress.inputs.histories import Histories
from seqpress.inputs.ids import places_among
from seqpress.inputs.name_hints import TIME, hint
from seqpress.inputs.reader import Events
from seqpress.io.cells import as_text
from seqpress.io.date_text import spells_dates
from seqpress.io.numbers import MISSING
from seqpress.io.table import ROW, Table
from seqpress.io.time_columns import typed_times
from seqpress.io.times import DAY, TimeReading
from seqpress.ragged import offsets_of

STATIC = "static"  # the form of its `Events`
REACH = 100  # spans of the events, within which a date on their clock lies
CENTURY = 36_525 * DAY


def _as_times(column: pl.Series, rows: pl.Series, table: Table, reading: TimeReading) -> np.ndarray:
    """NaN where there is no date. As numbers, 0 and -1 stand for "never"."""
    given = column.is_not_null()
    if column.dtype == pl.String:
        given &= ~column.str.to_lowercase().is_in(["", "nat", "0", "-1", *MISSING])
    elif column.dtype.is_numeric():
        given &= column.cast(pl.Float64).fill_nan(0) > 0
    times = np.full(len(column), np.nan)
    if given.any():
        typed = typed_times(column.filter(given), rows.filter(given), table)
        times[given.to_numpy()] = replace(reading, unit_is_given=False).read(typed)
    return times


def _holds_dates(column: pl.Series, table: Table, span: TimeSpan) -> bool:
    if is_spelled_like_times(column, table, span):
        return True
    is_text = column.dtype == pl.String
    if column.dtype in (pl.Date, pl.Datetime) or (is_text and spells_dates(column)):
        return True
    if not (is_text or column.dtype.is_numeric()) or hint(column.name) not in (None, TIME):
        return False
    numbers = column.cast(pl.Float64, strict=False).drop_nulls().to_numpy()
    return counts_time(numbers[np.isfinite(numbers)], column.name, hint(column.name) == TIME, span)


def _is_on_the_clock(column: pl.Series, rows: pl.Series, table: Table, span: TimeSpan) -> bool:
    """Whether dates can be compared with the events' times, as day counts beside dates cannot."""
    if column.dtype.is_temporal() or (column.dtype == pl.String and spells_dates(column)):
        return span.reading.calendar
    with suppress(SeqpressError):
        last = np.nanmax(_as_times(column, rows, table, span.reading))
        reach = max(REACH * (span.end - span.start), CENTURY * span.reading.calendar)
        return bool(span.start - reach <= last <= span.end + reach)
    return False


def _with_dates(whole: Events, span: TimeSpan) -> Events:
    """At fit: find the dates. Those that cannot become ages are left out, lest they leak."""
    rows = whole.histories.rows
    roles = whole.roles
    named = {*roles.categorical, *roles.numeric, *roles.text, *roles.vectors}
    found = [x for x in whole.fields if x not in named and _holds_dates(rows[x], whole.table, span)]
    dates = [x for x in found if _is_on_the_clock(rows[x], rows[ROW], whole.table, span)]
    if others := [name for name in found if name not in dates]:
        whole.table.log(f"Left out {listing(others)}: its dates are not on the events' clock.")
    return whole._replace(
        fields=[name for name in whole.fields if name not in others],
        roles=replace(roles, dates=dates, ignore=roles.ignore + others),
    )


@dataclass(frozen=True)
class StaticRows:
    whole: Events  # one history of one row per id
    dates: np.ndarray  # (rows, date columns), on the events' clock
    reading: TimeReading

    @classmethod
    def of(cls, whole: Events, span: TimeSpan, fitting: bool) -> Self:
        histories = whole.histories
        rows = histories.rows
        if histories.lengths.max(initial=1) > 1:
            advice = (
                "It lacks the time column, so it is static, and needs one row per id. If it holds "
                'events, add its own time column to time= (--time), as "TABLE.COLUMN".'
            )
            ids = histories.keys.to_series().gather(histories.owners())
            whole.table.refuse(~ids.is_first_distinct(), ids, rows[ROW], "repeats", advice)
        if fitting:
            whole = _with_dates(whole, span)
        names = [name for name in whole.roles.dates if name in whole.fields]
        dates = [_as_times(rows[name], rows[ROW], whole.table, span.reading) for name in names]
        return cls(whole, np.array(dates).reshape(len(names), len(rows)).T, span.reading)

    @property
    def ids(self) -> pl.Series:
        return self.whole.histories.keys.to_series()

    def dated_before(self, moment: float) -> np.ndarray:
        """Per row: whether a date shows that the entity was there by then."""
        return np.count_nonzero(self.dates < moment, axis=1) > 0

    def at(
        self, keys: pl.DataFrame, cutoff_times: np.ndarray, has_events: np.ndarray, is_cut: bool
    ) -> Events:
        """One history per row of `keys`. An entity whose dates all lie ahead has an empty one."""
        places = places_among(self.ids, keys.to_series())
        present = places >= 0
        ages = cutoff_times[present, None] - self.dates[places[present]]
        # Without a cut-off, the log may count whole days where a date has its hour.
        slack = DAY if self.reading.calendar and not is_cut else 0
        is_later = ages <= 0 if is_cut else ages < -slack
        if (leaks := is_later & has_events[present, None]).any():
            self._refuse_later(leaks, places[present], cutoff_times[present])
        ages = np.where(is_later & is_cut, np.nan, np.maximum(ages, 0))
        is_known = ~is_later.any(1) | ~np.isnan(ages).all(1)
        present[present] = is_known
        ages = ages[is_known] / (DAY if self.reading.calendar else 1)
        columns = zip(self.whole.roles.dates, ages.T, strict=False)
        rows = self.whole.histories.rows[places[present]]
        rows = rows.with_columns(pl.Series(name, x, nan_to_null=True) for name, x in columns)
        histories = Histories(keys, rows, offsets_of(present)[:-1], present.astype(np.int64))
        return self.whole._replace(histories=histories, form=STATIC)

    def _refuse_later(self, leaks: np.ndarray, places: np.ndarray, cutoffs: np.ndarray) -> None:
        first, column = np.argwhere(leaks)[0]
        name = self.whole.roles.dates[column]
        row = int(places[first])
        raise SeqpressError(
            f'"{name}" lies after the cut-off for {leaks[:, column].sum():,} entities with earlier '
            f"events, first for {listing(as_text(self.ids[row : row + 1]))} "
            f"({self.reading.show(self.dates[row, column])}, where the cut-off is "
            f"{self.reading.show(cutoffs[first])}). It would leak the future.\n"
            f"Leave it out with --ignore {name}, or pass such dates as a table of events."
        )

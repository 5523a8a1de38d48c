"""Resolve `as_of` and `lookback` into the rows to keep and the moment that ages count from."""

import datetime as dt
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError, listing
from seqpress.inputs.cutoff_scale import check_scale
from seqpress.inputs.fitted_time import FittedTime
from seqpress.inputs.histories import Histories, sort_order
from seqpress.inputs.ids import ids_like
from seqpress.io.paths import FORMATS, suffix
from seqpress.io.readers import open_table
from seqpress.io.table import ROW, Table
from seqpress.io.time_units import PER_SECOND, guess_unit
from seqpress.io.times import TimeReading, typed_times
from seqpress.io.zones import UTC, is_region, written_offsets

EARLY = 0.05  # of the fitted span: how long before the fitted end an input may end unremarked
AS_OF = "as_of"


class Cutoff(NamedTuple):
    keep: np.ndarray  # per row
    cutoff_times: np.ndarray  # one for all, or one per row of an as_of table
    table: Table | None = None
    rows: pl.DataFrame | None = None  # the table's row numbers, ids and moments

    def keyed(self, known: pl.Series) -> tuple[pl.DataFrame, np.ndarray]:
        """An as_of table's keys and moments, sorted by both. `known` holds the events' ids."""
        assert self.table
        assert self.rows is not None
        numbers, ids, times = self.rows
        ids = ids_like(known, ids, numbers, self.table)
        order = sort_order(ids, self.cutoff_times)
        return pl.DataFrame([ids, times])[order], self.cutoff_times[order]


@dataclass(frozen=True)
class Now:
    instant: dt.datetime


def pinned(as_of: Any) -> Any:
    """With "now" read from the clock, so that all parts of an input share one moment."""
    is_now = isinstance(as_of, str) and as_of == "now"
    return Now(dt.datetime.now(dt.UTC)) if is_now else as_of


def is_latest(as_of: Any) -> bool:
    return isinstance(as_of, str) and as_of == "latest"


def cuts(as_of: Any) -> bool:
    return as_of is not None and not is_latest(as_of)


def as_of_table(as_of: Any, events: Table, id: str | None) -> Table | None:
    """None if `as_of` is one moment."""
    if isinstance(as_of, str) and suffix(as_of) not in FORMATS:
        return None
    table = open_table(as_of, replace(events.dialect, header=None), events.log)
    return table and table.aligned(filter(None, [id, "as_of"]))


@dataclass(frozen=True)
class Timeline:
    """An input's times, and what a cut-off means among them."""

    table: Table
    written: pl.Series  # the time column as it was given
    typed: pl.Series
    reading: TimeReading
    fitted_time: FittedTime | None  # the fitted model's; there is none while fitting

    @cached_property
    def times(self) -> np.ndarray:
        return self.reading.read(self.typed)

    @cached_property
    def _range(self) -> tuple[float, float] | None:
        """The first and the last time of the whole input."""
        extent = self.table.extent
        times = self.times if extent is None else self.reading.read(extent)
        return (float(times.min()), float(times.max())) if len(times) else None

    def resolve(self, as_of: Any, lookback: float | None, id: str | None) -> Cutoff:
        times = self.times
        if isinstance(as_of, Now):
            as_of = self._present(as_of.instant)
        if table := as_of_table(as_of, self.table, id):
            rows, cutoff_times = self._read_table(table, id)
            return Cutoff(times < cutoff_times.max(initial=-np.inf), cutoff_times, table, rows)
        if cuts(as_of):
            moment = self._moments(self.reading.typed_moment(as_of))[0]
            keep = times < moment
        else:
            moment = self._latest() if is_latest(as_of) else self._usual_moment(lookback)
            keep = np.ones(len(times), bool)
        if lookback is not None:
            keep &= times >= moment - lookback
        return Cutoff(keep, np.array([moment]))

    def check_entities(self, histories: Histories, lookback: float | None) -> None:
        """Without `as_of`: the part of the check for later events that needs whole entities."""
        fitted_time = self.fitted_time
        if fitted_time is None or not self._end_matters(lookback):
            return
        if not fitted_time.ending.could_share_the_log(histories, fitted_time.end):
            raise self._later_events(fitted_time)

    def _end_matters(self, lookback: float | None) -> bool:
        return self.reading.calendar or lookback is not None

    def _present(self, instant: dt.datetime) -> dt.datetime:
        """Times without a zone are taken to be on this machine's clock."""
        if not self.reading.calendar:
            raise SeqpressError(
                f'as_of "now" needs dates, and "{self.typed.name}" holds plain numbers. '
                'Pass a number or "latest".'
            )
        has_zone = self.reading.zone or getattr(self.typed.dtype, "time_zone", None)
        if has_zone or self.reading.unit in PER_SECOND:
            return instant
        return instant.astimezone().replace(tzinfo=None)

    def _latest(self) -> float:
        if self._range is None:
            return 0.0
        self.table.log(f'as_of "latest" is {self.reading.show(self._range[1])}.')
        return self._range[1]

    def _usual_moment(self, lookback: float | None) -> float:
        """Without `as_of`: the end of the fitted data."""
        fitted_time = self.fitted_time
        end = self._range[1] if self._range else -np.inf
        if fitted_time is None:
            return end
        cutoff = fitted_time.ending.cutoff
        if cutoff is not None and end >= cutoff:
            raise SeqpressError(
                f"The model was fitted on the events before {self.reading.show(cutoff)}, and the "
                f"input goes on to {self.reading.show(end)}.\n"
                'Pass as_of (--as-of): the same cut-off, a newer one, or "latest".'
            )
        if self._end_matters(lookback) and end > fitted_time.end + fitted_time.ending.limit:
            raise self._later_events(fitted_time)
        is_early = -np.inf < end < fitted_time.end - EARLY * (fitted_time.end - fitted_time.start)
        if self.reading.calendar and is_early:
            self.table.log(
                f"{self._ends(fitted_time)} Ages count from the latter; pass as_of to change that."
            )
        return fitted_time.end

    def _ends(self, fitted_time: FittedTime) -> str:
        assert self._range
        return (
            f"The input ends at {self.reading.show(self._range[1])}, "
            f"and the fitted data ended at {self.reading.show(fitted_time.end)}."
        )

    def _later_events(self, fitted_time: FittedTime) -> SeqpressError:
        advice = 'Pass as_of (--as-of): the moment that ages count from, or "latest".'
        return SeqpressError(f"{self._ends(fitted_time)}\n{advice}")

    def _moments(self, as_of: pl.Series) -> np.ndarray:
        reading = replace(self.reading, zone=self._zone_of(as_of), unit_is_given=False)
        cutoff_times = reading.read(as_of)
        if self._range:
            check_scale(
                as_of, cutoff_times, self.typed, self._range, self.reading, self.fitted_time
            )
        return cutoff_times

    def _zone_of(self, as_of: pl.Series) -> str | None:
        """The zone of a cut-off that states none: the model's region, or else the input's zone."""
        fitted = self.reading.zone
        own = getattr(self.typed.dtype, "time_zone", None)
        if is_region(fitted) or own is None or not lacks_zone(as_of):
            return fitted
        if own != UTC:
            return own
        if not self.written.dtype.is_temporal() and written_offsets(self.written).n_unique() > 1:
            raise SeqpressError(
                f'The times in "{self.typed.name}" have the offsets of several zones, so as_of '
                f"{as_of[0]} could mean any of them.\n"
                'Write as_of (--as-of) with its zone, such as "2024-06-01T00:00+08:00".'
            )
        return fitted

    def _read_table(self, table: Table, id: str | None) -> tuple[pl.DataFrame, np.ndarray]:
        others = [x for x in table.schema if x not in (id, ROW, *table.incidental)]
        if id is None or (AS_OF not in others and len(others) != 1):
            raise SeqpressError(
                f'An as_of table needs the id column and "as_of"; it has {listing(table.schema)}.'
            )
        name = AS_OF if AS_OF in others else others[0]
        rows = table.collect([id, name])
        times = typed_times(rows[name], rows[ROW], table)
        return rows.with_columns(times) if table.separator else rows, self._moments(times)


def lacks_zone(times: pl.Series) -> bool:
    if times.dtype.is_numeric():
        return guess_unit(times) == "date"
    return len(times) > 0 and getattr(times.dtype, "time_zone", None) is None

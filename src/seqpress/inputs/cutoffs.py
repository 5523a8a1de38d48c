"""Resolve `as_of` and `lookback` into the rows to keep and the moment that ages count from."""

import datetime as dt
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError, listing
from seqpress.inputs.cutoff_scale import Range, check_scale
from seqpress.inputs.fitted_time import FittedTime
from seqpress.inputs.histories import Histories, sort_order
from seqpress.inputs.ids import ids_like
from seqpress.io.frames import keyed
from seqpress.io.paths import FORMATS, suffix
from seqpress.io.readers import is_pandas, is_path, is_records, open_table
from seqpress.io.table import ROW, Table
from seqpress.io.time_columns import typed_times
from seqpress.io.time_units import PER_SECOND, guess_unit
from seqpress.io.times import TimeReading
from seqpress.io.zones import UTC, is_region, written_offsets

EARLY = 0.05  # of the fitted span: how long before the fitted end an input may end unremarked
AS_OF = "as_of"


class Cutoff(NamedTuple):
    cutoff_times: np.ndarray  # one for all, one per listed moment, or one per row of a table
    lookback: float | None
    cuts: bool  # else every event is kept, however late
    table: Table | None = None
    rows: pl.DataFrame | None = None  # the table's row numbers, ids and moments
    moments: pl.Series | None = None  # of a list

    def keeps(self, times: np.ndarray) -> np.ndarray:
        """Which events some history may hold."""
        keep = times < (self.cutoff_times.max(initial=-np.inf) if self.cuts else np.inf)
        if self.lookback is not None:
            keep &= times >= self.cutoff_times.min(initial=np.inf) - self.lookback
        return keep

    @property
    def is_one_moment(self) -> bool:
        return self.table is None and self.moments is None

    def keyed(self, known: pl.Series) -> tuple[pl.DataFrame, np.ndarray]:
        """A table's or a list's keys and moments, sorted by both. `known` holds the events' ids."""
        if self.moments is not None:
            ids, moments = np.divmod(np.arange(len(known) * len(self.moments)), len(self.moments))
            keys = keyed(known.gather(ids).to_frame(), self.moments.gather(moments).to_frame())
            return keys, self.cutoff_times[moments]
        assert self.table
        assert self.rows is not None
        numbers, named, times = self.rows
        named = ids_like(known, named, numbers, self.table)
        order = sort_order(named, self.cutoff_times)
        return pl.DataFrame([named, times])[order], self.cutoff_times[order]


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


def listed_moments(as_of: Any) -> list[Any] | None:
    """None unless `as_of` is a list, an array or a series of moments."""
    if isinstance(as_of, str) or is_records(as_of) or _is_keyed_series(as_of):
        return None
    is_column = (
        isinstance(as_of, list | tuple | range | pl.Series) or getattr(as_of, "ndim", 0) == 1
    )
    if not is_column or any(is_path(x) and suffix(x) in FORMATS for x in islice(as_of, 1)):
        return None
    return list(as_of)


def _is_keyed_series(as_of: Any) -> bool:
    """Whether this is a pandas Series of moments by id."""
    is_series = hasattr(as_of, "iloc") and not is_pandas(as_of)
    if not is_series or all(as_of.index.names):
        return is_series
    if as_of.index.tolist() != list(range(len(as_of))):
        raise SeqpressError(
            "as_of is a Series whose index may or may not hold ids. Name the index as the id "
            "column, with rename_axis, or pass a list of moments, with tolist."
        )
    return False


def as_of_table(as_of: Any, events: Table, id: str | None) -> Table | None:
    """None if `as_of` is one moment, or a list of them."""
    if isinstance(as_of, str) and suffix(as_of) not in FORMATS:
        return None
    if _is_keyed_series(as_of):
        as_of = as_of.to_frame(AS_OF)
    table = open_table(as_of, replace(events.dialect, header=None), events.log)
    if table is None:
        return None
    spelling = table.spelling.or_else(replace(events.spelling, missing=None))
    return replace(table, spelling=spelling).aligned(filter(None, [id, "as_of"]))


@dataclass(frozen=True)
class Timeline:
    """A table's times, and what a cut-off means among them."""

    table: Table
    written: pl.Series  # the time column as it was given
    typed: pl.Series
    reading: TimeReading
    fitted_time: FittedTime | None  # the fitted model's; there is none while fitting
    times: np.ndarray
    span: Range | None  # the first and the last time of the whole input

    @classmethod
    def of(
        cls,
        table: Table,
        written: pl.Series,
        typed: pl.Series,
        reading: TimeReading,
        fitted_time: FittedTime | None,
    ) -> Self:
        times = reading.read(typed)
        extent = times if table.extent is None else reading.read(table.extent)
        span = (float(extent.min()), float(extent.max())) if len(extent) else None
        return cls(table, written, typed, reading, fitted_time, times, span)

    def resolve(self, as_of: Any, lookback: float | None, id: str | None) -> Cutoff:
        if isinstance(as_of, Now):
            as_of = self._present(as_of.instant)
        if (listed := listed_moments(as_of)) is not None:
            moments, cutoff_times = self._read_list(listed, id)
            return Cutoff(cutoff_times, lookback, cuts=True, moments=moments)
        if table := as_of_table(as_of, self.table, id):
            rows, cutoff_times = self._read_table(table, id)
            return Cutoff(cutoff_times, lookback, cuts=True, table=table, rows=rows)
        if cuts(as_of):
            moment = self._moments(self.reading.typed_moment(as_of, self.table))[0]
        else:
            moment = self._latest() if is_latest(as_of) else self._usual_moment(lookback)
        return Cutoff(np.array([moment]), lookback, cuts(as_of))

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
        if self.span is None:
            return self.fitted_time.end if self.fitted_time else 0.0
        self.table.log(f'as_of "latest" is {self.reading.show(self.span[1])}.')
        return self.span[1]

    def _usual_moment(self, lookback: float | None) -> float:
        """Without `as_of`: the end of the fitted data."""
        fitted_time = self.fitted_time
        end = self.span[1] if self.span else -np.inf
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
        assert self.span
        return (
            f"The input ends at {self.reading.show(self.span[1])}, "
            f"and the fitted data ended at {self.reading.show(fitted_time.end)}."
        )

    def _later_events(self, fitted_time: FittedTime) -> SeqpressError:
        advice = 'Pass as_of (--as-of): the moment that ages count from, or "latest".'
        return SeqpressError(f"{self._ends(fitted_time)}\n{advice}")

    def _moments(self, as_of: pl.Series) -> np.ndarray:
        reading = replace(self.reading, zone=self._zone_of(as_of), unit_is_given=False)
        cutoff_times = reading.read(as_of)
        if self.span:
            check_scale(as_of, cutoff_times, self.typed, self.span, self.reading, self.fitted_time)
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

    def _read_list(self, listed: list[Any], id: str | None) -> tuple[pl.Series, np.ndarray]:
        """The distinct moments in order, for the keys and as numbers."""
        if id is None or not listed:
            raise SeqpressError("A list for as_of needs at least one moment, and an id column.")
        typed = [self.reading.typed_moment(moment, self.table) for moment in listed]
        times = np.concatenate([self._moments(moment) for moment in typed])
        times, firsts = np.unique(times, return_index=True)
        if len({moment.dtype for moment in typed}) == 1:
            return pl.concat(typed).gather(firsts), times
        moments = self.reading.datetimes(times) if self.reading.calendar else pl.Series(times)
        return moments.alias(AS_OF), times

    def _read_table(self, table: Table, id: str | None) -> tuple[pl.DataFrame, np.ndarray]:
        others = [x for x in table.schema if x not in (id, ROW, *table.incidental)]
        if id is None or (AS_OF not in others and len(others) != 1):
            raise SeqpressError(
                f'An as_of table needs the id column and "as_of"; it has {listing(table.schema)}.'
            )
        name = AS_OF if AS_OF in others else others[0]
        rows = table.collect([id, name])
        times = typed_times(rows[name], rows[ROW], table)
        is_spelled = table.separator or table.spelling.time_format or table.spelling.time_unit
        return rows.with_columns(times) if is_spelled else rows, self._moments(times)


def lacks_zone(times: pl.Series) -> bool:
    if times.dtype.is_numeric():
        return guess_unit(times) == "date"
    return len(times) > 0 and getattr(times.dtype, "time_zone", None) is None

"""One cut-off for all tables, and the entities that get a vector at it."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError, listing
from seqpress.inputs.cutoffs import Cutoff, Timeline
from seqpress.inputs.fitted_time import TimeSpan
from seqpress.inputs.histories import Histories, at_moments, including
from seqpress.inputs.ids import NO_ID, id_type_of, ids_like, in_common_type
from seqpress.inputs.named_tables import naming
from seqpress.inputs.reader import Events, SequenceReader, TimedRows
from seqpress.inputs.roles import Request
from seqpress.inputs.static import StaticRows
from seqpress.io.cells import as_text
from seqpress.io.table import ROW, Log, Table
from seqpress.io.time_units import PER_SECOND
from seqpress.io.times import TimeReading
from seqpress.io.zones import UTC, is_region


def chosen_ids(known: pl.Series, table: Table) -> pl.Series:
    """The distinct ids of a request's own table of ids, in order."""
    rows = table.aligned([known.name]).collect([known.name])
    return ids_like(known, rows[known.name], rows[ROW], table).unique().sort()


def of_ids(events: Events, table: Table) -> Events:
    ids = chosen_ids(events.histories.keys.to_series(), table)
    return events._replace(histories=including(events.histories, ids).take(np.arange(len(ids))))


def _clarity(zone: str | None, unit: str | None) -> tuple[bool, ...]:
    """How much a table's times say about the zone. The clearest table speaks for all."""
    return is_region(zone), zone not in (None, UTC), zone is not None, unit in PER_SECOND


def _fit_readings(timed: dict[str, TimedRows]) -> dict[str, TimeReading]:
    """All in one zone, so that a time without one means the same in every table."""
    has_numbers = any(rows.typed.dtype.is_numeric() for rows in timed.values())
    readings = {}
    for name, rows in timed.items():
        takes_unit = rows.typed.dtype.is_numeric() or not has_numbers
        with naming(name):
            unit = rows.roles.time_unit if takes_unit else None
            readings[name] = TimeReading.fit(rows.typed, unit)
    dated = [name for name, reading in readings.items() if reading.calendar]
    if dated and (others := [x for x in timed if x not in dated and len(timed[x].rows)]):
        raise SeqpressError(
            f"The times of {listing(dated)} are dates, and those of {listing(others)} are plain "
            "numbers, so no cut-off fits both. Convert them to dates, or pass time_unit."
        )
    zone = max(readings.values(), key=lambda x: _clarity(x.zone, x.unit)).zone
    return {name: replace(reading, zone=zone) for name, reading in readings.items()}


def _joint_timeline(timelines: list[Timeline]) -> Timeline:
    """The one that reads the cut-off, with the first and the last time of all."""
    spans = [x.span for x in timelines if x.span]
    span = (min(x[0] for x in spans), max(x[1] for x in spans)) if spans else None

    def rank(timeline: Timeline) -> tuple[bool, ...]:
        zone = getattr(timeline.typed.dtype, "time_zone", None)
        return *_clarity(zone, timeline.reading.unit), timeline.span is not None

    return replace(max(timelines, key=rank), span=span)


def _refuse_strangers(ids: dict[str, pl.Series]) -> None:
    """Ids of another type that match none are most likely spelled in another way."""
    largest = max(ids, key=lambda name: len(ids[name]))
    known = ids[largest]
    for name, own in ids.items():
        is_alike = id_type_of(own) == id_type_of(known) or own.is_empty()
        if not is_alike and not as_text(own).is_in(as_text(known).implode()).any():
            raise SeqpressError(
                f'No id of the table "{name}" ({listing(as_text(own.head(4)), 3)}) is among those '
                f'of "{largest}" ({listing(as_text(known.head(4)), 3)}). Write them alike.'
            )


@dataclass(frozen=True)
class Selector:
    readers: dict[str, SequenceReader]
    id: str | None
    request: Request
    log: Log

    def select(self, timed: dict[str, TimedRows], static: dict[str, Events]) -> dict[str, Events]:
        """Each table's histories, with the same keys in the same order."""
        timelines = self._timelines(timed)
        joint = _joint_timeline(list(timelines.values()))
        cutoff = joint.resolve(self.request.as_of, self._lookback(joint), self.id)
        wholes = {}
        for name, rows in timed.items():
            with naming(name):
                wholes[name] = rows.grouped(timelines[name], cutoff)
            if self.request.as_of is None:
                timeline = replace(timelines[name], span=joint.span)
                timeline.check_entities(wholes[name].histories, cutoff.lookback)
        start = joint.span[0] if joint.span else 0.0
        span = TimeSpan(joint.reading, start, cutoff.cutoff_times.max(initial=start))
        statics = {}
        for name, events in static.items():
            with naming(name):
                statics[name] = StaticRows.of(events, span, self.readers[name].fields is None)

        known = self._known_ids(timed, wholes, statics, cutoff)
        histories = self._histories([x.histories for x in wholes.values()], known, cutoff)
        has_events = np.any([x.lengths > 0 for x in histories], axis=0)
        self._tell(timed, statics, cutoff, has_events)
        pairs = zip(wholes.items(), histories, strict=True)
        tables = {name: events._replace(histories=own) for (name, events), own in pairs}
        keys = histories[0].keys
        cutoff_times = histories[0].cutoff_times
        assert cutoff_times is not None
        for name, rows_by_id in statics.items():
            with naming(name):
                tables[name] = rows_by_id.at(keys, cutoff_times, has_events, cutoff.cuts)
        return tables

    def _timelines(self, timed: dict[str, TimedRows]) -> dict[str, Timeline]:
        fitted = {name: self.readers[name].fitted_time for name in timed}
        readings = {name: x.reading for name, x in fitted.items() if x} or _fit_readings(timed)
        timelines = {}
        for name, rows in timed.items():
            with naming(name):
                timelines[name] = rows.timeline(readings[name], fitted[name])
        return timelines

    def _lookback(self, timeline: Timeline) -> float | None:
        if self.request.lookback is not None:
            return timeline.reading.duration(self.request.lookback)
        return timeline.fitted_time.lookback if timeline.fitted_time else None

    def _known_ids(
        self,
        timed: dict[str, TimedRows],
        wholes: dict[str, Events],
        statics: dict[str, StaticRows],
        cutoff: Cutoff,
    ) -> pl.Series:
        """In order. A static table may list who came later, so under as_of it needs a date."""
        ids = {name: events.histories.keys.to_series() for name, events in wholes.items()}
        if self.id is None or (self.request.as_of is None and cutoff.lookback is None):
            ids |= {name: x.all_ids for name, x in timed.items() if x.all_ids is not None}
        if len(self.readers) > 1 and all(x.fields is None for x in self.readers.values()):
            _refuse_strangers(ids | {name: rows.ids for name, rows in statics.items()})
        for name, rows in statics.items():
            is_known = rows.dated_before(cutoff.cutoff_times.max(initial=-np.inf))
            ids[name] = rows.ids.filter(is_known) if cutoff.cuts else rows.ids
        columns = in_common_type(list(ids.values()), self.id or NO_ID)
        return columns[0] if len(columns) == 1 else pl.concat(columns).unique().sort()

    def _histories(
        self, wholes: list[Histories], known: pl.Series, cutoff: Cutoff
    ) -> list[Histories]:
        if self.request.ids:
            known = chosen_ids(known, self.request.ids)
        if cutoff.is_one_moment:
            cutoff_times = cutoff.cutoff_times.repeat(len(known))
            own = [replace(including(x, known), cutoff_times=cutoff_times) for x in wholes]
            return [x.take(np.arange(len(known))) for x in own] if self.request.ids else own
        keys, cutoff_times = cutoff.keyed(known)
        histories = [at_moments(x, keys, cutoff_times, cutoff.lookback) for x in wholes]
        if cutoff.table:
            return histories
        with_events = np.flatnonzero(np.any([x.lengths > 0 for x in histories], axis=0))
        return [x.take(with_events) for x in histories]

    def _tell(
        self,
        timed: dict[str, TimedRows],
        statics: dict[str, StaticRows],
        cutoff: Cutoff,
        has_events: np.ndarray,
    ) -> None:
        """Who has no history, or no vector."""
        count = len(has_events)
        if cutoff.table and (empty := np.count_nonzero(~has_events)):
            self.log(f"{empty:,} of {count:,} rows of as_of have no earlier event.")
        leaves_out = cutoff.is_one_moment and (cutoff.cuts or cutoff.lookback is not None)
        if not leaves_out or self.request.ids:
            return
        columns = [x.ids.unique() for x in timed.values()] + [x.ids for x in statics.values()]
        total = (
            len(columns[0]) if len(columns) == 1 else pl.concat(map(as_text, columns)).n_unique()
        )
        if total > count:
            when = "before as_of" if cutoff.lookback is None else "within the lookback"
            self.log(f"Left out {total - count:,} of {total:,} entities: no event {when}.")

"""What a model has learned about its input, and the encoding of histories as ragged batches."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError, listing
from seqpress.inputs.histories import Histories
from seqpress.inputs.ids import NO_ID
from seqpress.inputs.later_events import FittedEnd
from seqpress.inputs.reader import Events
from seqpress.inputs.roles import Roles
from seqpress.io.cells import stable_hash
from seqpress.io.table import Log
from seqpress.io.times import TimeReading
from seqpress.kernels.hashing import hash_bytes
from seqpress.kernels.ties import order_ties
from seqpress.preprocessing import time_encoder as clocks
from seqpress.preprocessing.columns import (
    FURTHER_DATE,
    ColumnTypes,
    Sample,
    describe_columns,
    incidental_notes,
    infer_column_types,
)
from seqpress.preprocessing.fields import Category, Fields, Number
from seqpress.preprocessing.scaling import Scaler
from seqpress.preprocessing.time_encoder import Clock
from seqpress.ragged import Layout, Ragged, offsets_of, ranges


@dataclass(frozen=True)
class Encoded:
    """Histories whose rows are encoded, and in their final order."""

    histories: Histories
    codes: np.ndarray
    values: np.ndarray
    order: np.ndarray | None  # each encoded row's place in `histories.rows`, if ties moved
    clock: Clock | None

    def batch(self, part: slice) -> Ragged:
        histories = self.histories
        starts = histories.starts[part]
        lengths = histories.lengths[part]
        offsets = offsets_of(lengths)
        if len(starts) and (starts - starts[0] == offsets[:-1]).all():
            rows: slice | np.ndarray = slice(starts[0], starts[0] + offsets[-1])
            codes = self.codes[rows]
            numbers = self.values[rows]
        else:
            rows = ranges(starts, lengths)
            codes = self.codes.take(rows, axis=0)
            numbers = self.values.take(rows, axis=0)
        if self.clock and histories.times is not None and histories.cutoff_times is not None:
            columns = self.clock.encode(
                histories.times[rows], offsets, histories.cutoff_times[part]
            )
            numbers = np.concatenate([numbers, np.array(columns, np.float32).T], 1)
        return Ragged(codes, np.ascontiguousarray(numbers), offsets)

    def identities(self) -> np.ndarray:
        """A hash per history: of its id, or of its events where it has no id."""
        histories = self.histories
        if histories.keys.columns[0] not in (NO_ID, "window_end"):
            return stable_hash(histories.keys.to_series())
        rows = ranges(histories.starts, histories.lengths)
        values = np.nan_to_num(self.values[rows], nan=np.inf)  # NaN has many bit patterns
        events = np.c_[self.codes[rows], values.view(np.int32)].copy().view(np.uint8)
        return hash_bytes(events.reshape(-1), offsets_of(histories.lengths) * events.shape[1])

    def gaps(self) -> pl.Series:
        """The time before each event, history after history."""
        histories = self.histories
        assert self.clock is not None
        assert histories.times is not None
        gaps = np.diff(histories.times[ranges(histories.starts, histories.lengths)], prepend=0.0)
        gaps[offsets_of(histories.lengths)[:-1][histories.lengths > 0]] = np.nan
        return self.clock.durations(gaps)

    def originals(self) -> pl.DataFrame:
        """The input's rows, history after history."""
        rows = ranges(self.histories.starts, self.histories.lengths)
        return self.histories.rows[rows if self.order is None else self.order[rows]]


def _constant_within_entities(histories: Histories, names: list[str]) -> list[str]:
    follows = np.ones(len(histories.rows), bool)
    follows[histories.starts[histories.lengths > 0]] = False
    if not follows.any():
        return []
    columns = histories.rows.get_columns()
    return [
        x.name for x in columns if x.name in names and x.eq_missing(x.shift()).filter(follows).all()
    ]


def _column_types(events: Events, clock: Clock | None) -> ColumnTypes:
    histories = events.histories
    roles = events.roles
    if events.form.startswith("array") or roles.wide:  # their values were put there on purpose
        sample = Sample(histories.rows, events.table, from_text=False, values_decide=False)
        types = infer_column_types(sample, events.fields, replace(roles, fields=events.fields))
    else:
        sample = Sample(
            rows=histories.rows,
            table=events.table,
            from_text=bool(events.table.separator),
            owners=histories.owners(),
            times=histories.times,
            clock=clock,
        )
        types = infer_column_types(sample, events.fields, roles)
    if clock is None:
        dates = [name for name, note in types.notes.items() if note == FURTHER_DATE]
        constant = _constant_within_entities(histories, dates)
        changing = [name for name in dates if name not in constant]
        if changing and histories.lengths.max() > 1:
            raise SeqpressError(
                f"There is no time column, and {listing(changing)} holds dates. "
                f"Pass --time {changing[0]} to order the events by it, or --ignore {changing[0]} "
                "to take the rows in their own order."
            )
    types.notes.update(incidental_notes(events.table, roles))
    return types


@dataclass(frozen=True)
class EventPreprocessor:
    roles: Roles
    fields: Fields
    clock: Clock | None
    series: bool
    length: int  # the median
    form: str
    notes: dict[str, str]  # remarks on columns, for the user

    @classmethod
    def fit(cls, events: Events, kind: str) -> Self:
        """`found` has no empty history."""
        histories = events.histories
        rows = events.histories.rows
        roles = events.roles
        clock = None
        regular = True
        if events.reading and histories.times is not None and histories.cutoff_times is not None:
            times = histories.times[ranges(histories.starts, histories.lengths)]
            offsets = offsets_of(histories.lengths)
            calendar = events.reading.calendar
            measures = clocks.measure(times, offsets, histories.cutoff_times, calendar)
            regular = clocks.is_regular(measures["gap"])
            clock = Clock(
                reading=events.reading,
                start=times.min(),
                end=histories.cutoff_times.max(),
                lookback=events.lookback,
                scalers={name: Scaler.fit(x, linear=False) for name, x in measures.items()},
                ending=FittedEnd.fit(histories, events.is_cut),
            )
        categories, numbers, notes = _column_types(events, clock)
        if not (categories or numbers or clock):
            raise SeqpressError("There is nothing to learn from: no field, and no time column.")
        if kind == "series" and not numbers:
            raise SeqpressError('kind="series" needs a number field.')
        series = kind == "series" or (
            kind == "auto" and regular and bool(numbers) and not categories
        )
        fields = Fields.fit(rows, categories, numbers, events.table, linear=series)
        for name in _constant_within_entities(histories, fields.order):
            notes[name] = "constant within every entity: if it is a label, pass it as label"
        length = int(np.median(histories.lengths))
        return cls(roles, fields, clock, series, length, events.form, notes)

    def moved_to(self, events: Events) -> Self:
        """For newer data: the same codes and scales, with ages counting from that data's end."""
        cutoff_times = events.histories.cutoff_times
        clock = self.clock
        if clock is None or cutoff_times is None:
            return self
        ending = FittedEnd.fit(events.histories, events.is_cut)
        clock = replace(clock, end=cutoff_times.max(), lookback=events.lookback, ending=ending)
        return replace(self, clock=clock)

    @property
    def layout(self) -> Layout:
        sizes = [field.size for field in self.fields.categories]
        clock = self.clock
        return Layout(
            sizes,
            len(self.fields.numbers),
            clock.columns if clock else [],
            self.series,
            self.length,
        )

    def encode(self, events: Events, log: Log) -> Encoded:
        histories = events.histories
        order = None
        codes, values = self.fields.encode(histories.rows, events.table, log)
        if histories.tied is not None and histories.tied.any():
            order = order_ties(histories.tied, codes, values)
            codes = codes.take(order, axis=0)
            values = values.take(order, axis=0)
        return Encoded(histories, codes, values, order, self.clock)

    def decode(self, batch: Ragged) -> tuple[list[pl.Series], list[pl.Series]]:
        """The fields in the input's units, and the gaps if there is a time column."""
        gap = len(self.fields.numbers)
        gaps = [self.clock.gaps(batch.numbers[:, gap], batch.steps)] if self.clock else []
        return self.fields.decode(batch.codes, batch.numbers), gaps

    def describe(self) -> str:
        """Which column was taken as what."""
        roles = self.roles
        fields = self.fields
        lines = [(roles.id, "id")] if roles.id else []
        if self.clock:
            lines.append((roles.time[0], f"time: {self.clock.reading}"))
            lines += [(name, "order within a time") for name in roles.time[1:]]
        taken = {x.name: f"category of {len(x.vocabulary):,} values" for x in fields.categories}
        for number in fields.numbers:
            within = "" if number.within is None else fields.categories[number.within].name
            taken[number.name] = f"number, scaled within {within}" if within else "number"
        lines += [(name, taken[name]) for name in fields.order]
        lines += [(roles.label, "label: not a field")] if roles.label else []
        lines += [(roles.length, "each row's length")] if roles.length else []
        lines += [(name, "ignored") for name in roles.ignore]
        kind = "regular series" if self.series else "event sequences"
        heading = f"Columns, read as {kind} of median length {self.length:,}:"
        return describe_columns(heading, lines, self.notes)

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        fields = state["fields"]
        clock = state["clock"]
        categories = [Category(**field) for field in fields["categories"]]
        numbers = [
            Number(**field | {"scaler": Scaler(**field["scaler"])}) for field in fields["numbers"]
        ]
        if clock:
            scalers = {name: Scaler(**scaler) for name, scaler in clock["scalers"].items()}
            parts = {
                "reading": TimeReading(**clock["reading"]),
                "scalers": scalers,
                "ending": FittedEnd(**clock["ending"]),
            }
            clock = Clock(**clock | parts)
        fields = Fields(fields["order"], categories, numbers)
        state = state | {"roles": Roles(**state["roles"]), "fields": fields, "clock": clock}
        return cls(**state)

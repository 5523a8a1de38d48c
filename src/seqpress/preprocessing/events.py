"""What a model has learned about one table, and the encoding of its histories."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError, listing
from seqpress.inputs import items
from seqpress.inputs.fitted_time import FittedTime
from seqpress.inputs.histories import Histories
from seqpress.inputs.later_events import FittedEnd
from seqpress.inputs.matching import POSITION
from seqpress.inputs.reader import Events
from seqpress.inputs.roles import Roles
from seqpress.inputs.static import STATIC
from seqpress.io.frames import dedupe_names
from seqpress.io.joined_ids import part_names
from seqpress.io.table import ROW, Log
from seqpress.io.times import is_regular
from seqpress.persistence.records import stored_as
from seqpress.preprocessing.columns import (
    FURTHER_DATE,
    ColumnTypes,
    Sample,
    describe_columns,
    incidental_notes,
    infer_column_types,
)
from seqpress.preprocessing.event_dataset import EventDataset, decode_events
from seqpress.preprocessing.fields import MANY, Fields
from seqpress.preprocessing.rich_fields import Text, Vector
from seqpress.preprocessing.scaling import Scaler
from seqpress.preprocessing.steps import find_steps
from seqpress.preprocessing.time_encoder import CYCLES, TimeEncoder, measure
from seqpress.preprocessing.word_vectors import WordVectors
from seqpress.ragged import ONLY_TABLE, Layout, Ragged, offsets_of, ranges


class Options(NamedTuple):
    kind: str  # may also be "auto"
    profile: bool
    finds_text: bool
    word_vectors: WordVectors | None


def _constant_within_entities(histories: Histories, names: list[str]) -> list[str]:
    follows = np.ones(len(histories.rows), bool)
    follows[histories.starts[histories.lengths > 0]] = False
    if not follows.any():
        return []
    columns = histories.rows.get_columns()
    return [
        x.name for x in columns if x.name in names and x.eq_missing(x.shift()).filter(follows).all()
    ]


def _column_types(events: Events, fitted_time: FittedTime | None, finds_text: bool) -> ColumnTypes:
    histories = events.histories
    roles = events.roles
    if events.form == STATIC:  # an entity's row recurs at each of its cut-offs
        rows = histories.rows.unique(ROW, keep="first", maintain_order=True)
        sample = Sample(rows, events.table, bool(events.table.separator), takes_text=True)
        types = infer_column_types(sample, events.fields, roles)
    elif events.form.startswith("array") or roles.wide:  # their values were put there on purpose
        sample = Sample(histories.rows, events.table, from_text=False, values_decide=False)
        types = infer_column_types(sample, events.fields, replace(roles, fields=events.fields))
    else:
        sample = Sample(
            rows=histories.rows,
            table=events.table,
            from_text=bool(events.table.separator),
            owners=histories.owners(),
            times=histories.times,
            fitted_time=fitted_time,
            takes_text=finds_text and events.form != "tokens",
        )
        types = infer_column_types(sample, events.fields, roles)
    if fitted_time is None:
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


def _fitted_time(events: Events) -> FittedTime | None:
    histories = events.histories
    if not events.reading or histories.times is None or histories.cutoff_times is None:
        return None
    return FittedTime(
        reading=events.reading,
        start=histories.times[histories.starts].min(),
        end=histories.cutoff_times.max(),
        lookback=events.lookback,
        ending=FittedEnd.fit(histories, events.is_cut),
    )


def _fit_time(events: Events) -> TimeEncoder | None:
    """The encoder of the time column, if there is one. It has a step if the times are regular."""
    histories = events.histories
    if not (fitted := _fitted_time(events)):
        return None
    assert histories.times is not None
    assert histories.cutoff_times is not None
    times = histories.times[ranges(histories.starts, histories.lengths)]
    calendar = fitted.reading.calendar
    measures = measure(times, offsets_of(histories.lengths), histories.cutoff_times, calendar)
    scalers = {name: Scaler.fit(values, linear=False) for name, values in measures.items()}
    step = float(np.nanmedian(measures["gap"])) if is_regular(measures["gap"]) else None
    return TimeEncoder(fitted, scalers, CYCLES if calendar else {}, step)


def _typical_length(events: Events, step: float | None) -> int:
    """In steps, for a regular series."""
    histories = events.histories
    offsets = offsets_of(histories.lengths)
    if step and histories.times is not None:
        times = histories.times[ranges(histories.starts, histories.lengths)]
        steps = find_steps(times, offsets, step, events.roles.window)
        offsets = steps.offsets if steps else offsets
    return int(np.median(np.diff(offsets)))


@stored_as("roles fields time kind length form notes texts vectors keeps_unscaled")
@dataclass(frozen=True)
class EventPreprocessor:
    roles: Roles
    fields: Fields
    time_encoder: TimeEncoder | None
    kind: str  # "events", "series" or "static"
    length: int  # the median
    form: str
    notes: dict[str, str]  # remarks on columns, for the user
    texts: list[Text]
    vectors: list[Vector]
    keeps_unscaled: bool  # for named features

    @classmethod
    def fit(cls, events: Events, options: Options) -> Self:
        """`events` has no empty history."""
        kind = options.kind
        histories = events.histories
        rows = histories.rows
        time_encoder = _fit_time(events)
        regular = time_encoder is None or time_encoder.step
        fitted_time = time_encoder.fitted if time_encoder else None
        categories, numbers, notes, texts = _column_types(events, fitted_time, options.finds_text)
        vectors = events.roles.vectors
        if not (categories or numbers or time_encoder or texts or vectors):
            raise SeqpressError("There is nothing to learn from: no field, and no time column.")
        if kind == "series" and not numbers:
            raise SeqpressError('kind="series" needs a number field.')
        if events.form == STATIC:
            kind = STATIC
        elif kind == "auto":
            kind = "series" if regular and numbers and not (categories or texts) else "events"
        if time_encoder and kind != "series":
            time_encoder = replace(time_encoder, step=None)
        owners = histories.owners() if kind == "events" else None
        fields = Fields.fit(rows, categories, numbers, events.table, kind == "series", owners)
        for name in _constant_within_entities(histories, fields.order):
            notes[name] = "constant within every entity: if it is a label, pass it as label"
        for field in fields.categories:
            if rows[field.name].n_unique() > max(2 * len(field.vocabulary), MANY):
                notes[field.name] = "most of its values are rare, and count as unknown"
        return cls(
            roles=events.roles,
            fields=fields,
            time_encoder=time_encoder,
            kind=kind,
            length=_typical_length(events, time_encoder.step if time_encoder else None),
            form=events.form,
            notes=notes,
            texts=[Text.fit(rows[name], options.word_vectors) for name in texts],
            vectors=[Vector.fit(rows[name]) for name in vectors],
            keeps_unscaled=options.profile and kind != "series",
        )

    @property
    def fitted_time(self) -> FittedTime | None:
        return self.time_encoder.fitted if self.time_encoder else None

    @property
    def has_shared_clock(self) -> bool:
        """Whether one moment means the same for all its entities, so that it can be forecast."""
        is_dated = bool(self.fitted_time and self.fitted_time.reading.calendar)
        return is_dated and self.kind == "events" and not self.roles.window

    def with_fitted_time(self, fitted: FittedTime) -> Self:
        assert self.time_encoder
        return replace(self, time_encoder=replace(self.time_encoder, fitted=fitted))

    def moved_to(self, events: Events) -> Self:
        """For newer data: the same codes and scales, with ages counting from that data's end."""
        if not (self.fitted_time and (newer := _fitted_time(events))):
            return self
        return self.with_fitted_time(replace(newer, start=self.fitted_time.start))

    def extended(self, events: Events, pinned: list[set[int]]) -> Self:
        """With the new categories of newer data. `pinned` holds each field's codes to keep."""
        histories = events.histories
        owners = histories.owners() if self.kind == "events" else None
        is_series = self.kind == "series"
        fields = self.fields.extended(histories.rows, events.table, is_series, owners, pinned)
        return replace(self, fields=fields)

    @property
    def rich_fields(self) -> list[Text | Vector]:
        return [*self.texts, *self.vectors]

    @property
    def field_names(self) -> list[str]:
        return list(dict.fromkeys(self.fields.order + [x.name for x in self.rich_fields]))

    @property
    def layout(self) -> Layout:
        return Layout(
            categories=[field.size for field in self.fields.categories],
            values=len(self.fields.numbers),
            clock=self.time_encoder.columns if self.time_encoder else [],
            length=self.length,
        )

    def encode(self, events: Events, log: Log) -> EventDataset:
        return EventDataset.encode(
            events, self.fields, self.time_encoder, self.rich_fields, self.keeps_unscaled, log
        )

    def decode(self, decoded: Ragged, keys: pl.DataFrame | None) -> Any:
        """Decoded sequences, in the form that the fitted input had."""
        fields, gaps = decode_events(self.fields, self.time_encoder, decoded)
        if self.form not in ("table", STATIC) and keys is None:
            return items.restore(gaps + fields, decoded.lengths, self.form)
        if keys is None:
            keys = pl.DataFrame({POSITION: np.arange(len(decoded))})
        owners = dedupe_names(fields, keys[decoded.owners].get_columns())
        places = [] if self.form == STATIC else [pl.Series("step", decoded.steps), *gaps]
        return pl.DataFrame(owners + dedupe_names(owners + fields, places) + fields)

    def _field_roles(self) -> dict[str, str]:
        fields = self.fields
        taken = {x.name: f"category of {len(x.vocabulary):,} values" for x in fields.categories}
        for number in fields.numbers:
            within = "" if number.within is None else fields.categories[number.within].name
            taken[number.name] = f"number, scaled within {within}" if within else "number"
        taken |= dict.fromkeys(self.roles.dates, "date, as its age at the cut-off")
        for field in self.rich_fields:
            also = f", and {taken[field.name]}" if field.name in taken else ""
            taken[field.name] = f"{field}{also}"
        return taken

    def describe(self, table: str) -> str:
        """Which column was taken as what."""
        roles = self.roles
        lines = [(name, "id") for name in part_names(roles.id)]
        if self.time_encoder:
            lines.append((roles.time[0], f"time: {self.time_encoder.reading}"))
            lines += [(name, "order within a time") for name in roles.time[1:]]
        taken = self._field_roles()
        lines += [(name, taken[name]) for name in self.field_names]
        lines += [(roles.label, "label: not a field")] if roles.label else []
        lines += [(roles.length, "each row's length")] if roles.length else []
        lines += [(name, "ignored") for name in roles.ignore]
        reading = {
            "events": f"event sequences of median length {self.length:,}",
            "series": f"regular series of median length {self.length:,}",
            STATIC: "a static table, which as_of cannot protect from later knowledge",
        }
        subject = "Columns" if table == ONLY_TABLE else f'Columns of "{table}"'
        return describe_columns(f"{subject}, read as {reading[self.kind]}:", lines, self.notes)

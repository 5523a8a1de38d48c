"""What a model has learned about its input, and the encoding of histories as ragged batches."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError, listing
from seqpress.inputs import items
from seqpress.inputs.fitted_time import FittedTime
from seqpress.inputs.histories import Histories
from seqpress.inputs.later_events import FittedEnd
from seqpress.inputs.matching import POSITION
from seqpress.inputs.reader import Events, SequenceReader
from seqpress.inputs.roles import Roles
from seqpress.io.frames import dedupe_names
from seqpress.io.table import Dialect, Log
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
from seqpress.preprocessing.fields import Fields
from seqpress.preprocessing.scaling import Scaler
from seqpress.preprocessing.time_encoder import CYCLES, TimeEncoder, measure
from seqpress.ragged import BATCH_SEQUENCES, Layout, Ragged, offsets_of, ranges

SERIES_BATCH = 384  # a series has many features, and a large array of them would be fresh memory


def _constant_within_entities(histories: Histories, names: list[str]) -> list[str]:
    follows = np.ones(len(histories.rows), bool)
    follows[histories.starts[histories.lengths > 0]] = False
    if not follows.any():
        return []
    columns = histories.rows.get_columns()
    return [
        x.name for x in columns if x.name in names and x.eq_missing(x.shift()).filter(follows).all()
    ]


def _column_types(events: Events, fitted_time: FittedTime | None) -> ColumnTypes:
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
            fitted_time=fitted_time,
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


def _fit_time(events: Events) -> tuple[TimeEncoder | None, bool]:
    """The encoder of the time column, if there is one, and whether its steps are regular."""
    histories = events.histories
    if not events.reading or histories.times is None or histories.cutoff_times is None:
        return None, True
    times = histories.times[ranges(histories.starts, histories.lengths)]
    calendar = events.reading.calendar
    measures = measure(times, offsets_of(histories.lengths), histories.cutoff_times, calendar)
    fitted = FittedTime(
        reading=events.reading,
        start=times.min(),
        end=histories.cutoff_times.max(),
        lookback=events.lookback,
        ending=FittedEnd.fit(histories, events.is_cut),
    )
    scalers = {name: Scaler.fit(values, linear=False) for name, values in measures.items()}
    return TimeEncoder(fitted, scalers, CYCLES if calendar else {}), is_regular(measures["gap"])


@stored_as("roles fields time kind length form notes")
@dataclass(frozen=True)
class EventPreprocessor:
    roles: Roles
    fields: Fields
    time_encoder: TimeEncoder | None
    kind: str  # "events" or "series"
    length: int  # the median
    form: str
    notes: dict[str, str]  # remarks on columns, for the user

    @classmethod
    def fit(cls, events: Events, kind: str) -> Self:
        """`events` has no empty history. `kind` may also be "auto"."""
        histories = events.histories
        time_encoder, regular = _fit_time(events)
        fitted_time = time_encoder.fitted if time_encoder else None
        categories, numbers, notes = _column_types(events, fitted_time)
        if not (categories or numbers or time_encoder):
            raise SeqpressError("There is nothing to learn from: no field, and no time column.")
        if kind == "series" and not numbers:
            raise SeqpressError('kind="series" needs a number field.')
        if kind == "auto":
            kind = "series" if regular and numbers and not categories else "events"
        linear = kind == "series"
        fields = Fields.fit(histories.rows, categories, numbers, events.table, linear)
        for name in _constant_within_entities(histories, fields.order):
            notes[name] = "constant within every entity: if it is a label, pass it as label"
        return cls(
            roles=events.roles,
            fields=fields,
            time_encoder=time_encoder,
            kind=kind,
            length=int(np.median(histories.lengths)),
            form=events.form,
            notes=notes,
        )

    @property
    def fitted_time(self) -> FittedTime | None:
        return self.time_encoder.fitted if self.time_encoder else None

    def moved_to(self, events: Events) -> Self:
        """For newer data: the same codes and scales, with ages counting from that data's end."""
        cutoff_times = events.histories.cutoff_times
        if self.time_encoder is None or cutoff_times is None:
            return self
        fitted = replace(
            self.time_encoder.fitted,
            end=cutoff_times.max(),
            lookback=events.lookback,
            ending=FittedEnd.fit(events.histories, events.is_cut),
        )
        return replace(self, time_encoder=replace(self.time_encoder, fitted=fitted))

    @property
    def layout(self) -> Layout:
        return Layout(
            categories=[field.size for field in self.fields.categories],
            values=len(self.fields.numbers),
            clock=self.time_encoder.columns if self.time_encoder else [],
            length=self.length,
        )

    def reader(self, dialect: Dialect, log: Log) -> SequenceReader:
        """One that reads later inputs as the fitted one was read."""
        return SequenceReader(self.roles, dialect, log, self.fields.order, self.fitted_time)

    def encode(self, events: Events, log: Log) -> EventDataset:
        batch_size = SERIES_BATCH if self.kind == "series" else BATCH_SEQUENCES
        return EventDataset.encode(events, self.fields, self.time_encoder, batch_size, log)

    def decode(self, decoded: Ragged, keys: pl.DataFrame | None) -> Any:
        """Decoded sequences, in the form that the fitted input had."""
        fields, gaps = decode_events(self.fields, self.time_encoder, decoded)
        if self.form != "table" and keys is None:
            return items.restore(gaps + fields, decoded.lengths, self.form)
        if keys is None:
            keys = pl.DataFrame({POSITION: np.arange(len(decoded))})
        owners = dedupe_names(fields, keys[decoded.owners].get_columns())
        steps = dedupe_names(owners + fields, [pl.Series("step", decoded.steps), *gaps])
        return pl.DataFrame(owners + steps + fields)

    def describe(self) -> str:
        """Which column was taken as what."""
        roles = self.roles
        fields = self.fields
        lines = [(roles.id, "id")] if roles.id else []
        if self.time_encoder:
            lines.append((roles.time[0], f"time: {self.time_encoder.reading}"))
            lines += [(name, "order within a time") for name in roles.time[1:]]
        taken = {x.name: f"category of {len(x.vocabulary):,} values" for x in fields.categories}
        for number in fields.numbers:
            within = "" if number.within is None else fields.categories[number.within].name
            taken[number.name] = f"number, scaled within {within}" if within else "number"
        lines += [(name, taken[name]) for name in fields.order]
        lines += [(roles.label, "label: not a field")] if roles.label else []
        lines += [(roles.length, "each row's length")] if roles.length else []
        lines += [(name, "ignored") for name in roles.ignore]
        kind = "regular series" if self.kind == "series" else "event sequences"
        heading = f"Columns, read as {kind} of median length {self.length:,}:"
        return describe_columns(heading, lines, self.notes)

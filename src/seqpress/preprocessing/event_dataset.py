"""One table of events or of series after preprocessing."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from seqpress.inputs import items
from seqpress.inputs.histories import Histories
from seqpress.inputs.ids import NO_ID
from seqpress.inputs.reader import Events
from seqpress.inputs.static import STATIC
from seqpress.io.cells import stable_hash
from seqpress.io.frames import dedupe_names
from seqpress.io.table import Log
from seqpress.io.times import DAY
from seqpress.kernels.hashing import hash_bytes
from seqpress.kernels.named import fill_ages
from seqpress.kernels.ties import order_ties
from seqpress.preprocessing.aggregates import (
    Aggregates,
    event_aggregates,
    joined_texts,
    text_aggregates,
    vector_aggregates,
    word_traits,
)
from seqpress.preprocessing.dataset import Cells
from seqpress.preprocessing.fields import LARGEST, Fields, encode_categories
from seqpress.preprocessing.plain_table import Clock, PlainTable
from seqpress.preprocessing.rich_fields import Text, Vector
from seqpress.preprocessing.steps import Steps, find_steps
from seqpress.preprocessing.time_encoder import TimeEncoder
from seqpress.ragged import AGE, Ragged, TextEvents, offsets_of, ranges


def decode_events(
    fields: Fields, time_encoder: TimeEncoder | None, decoded: Ragged
) -> tuple[list[pl.Series], list[pl.Series]]:
    """The fields in the input's units, and the gaps if there is a time column."""
    columns = fields.decode(decoded.codes, decoded.numbers)
    if time_encoder is None:
        return columns, []
    gaps = time_encoder.gaps(decoded.numbers[:, len(fields.numbers)], decoded.steps)
    return columns, dedupe_names(columns, [gaps])


@dataclass(frozen=True)
class EventDataset:
    """Histories whose rows are encoded, and in their final order."""

    events: Events
    fields: Fields
    time_encoder: TimeEncoder | None
    rows: Ragged  # all as one sequence
    unscaled: np.ndarray  # the same rows' numbers as they were given, if the model needs them
    rich_rows: dict[str, Ragged]  # the same, for each text or vector field
    order: np.ndarray | None  # each encoded row's place in `histories.rows`, if ties moved

    @classmethod
    def encode(
        cls,
        events: Events,
        fields: Fields,
        time_encoder: TimeEncoder | None,
        rich_fields: list[Text | Vector],
        keeps_unscaled: bool,
        log: Log,
    ) -> Self:
        histories = events.histories
        codes = encode_categories(fields.categories, histories.rows, log)
        given = fields.given_numbers(histories.rows, events.table)
        values, unscaled = fields.scale(codes, given, keeps_unscaled)
        rows = Ragged(codes, values, np.array([0, len(codes)]))
        rich = {field.name: field.encode(histories.rows, events.table) for field in rich_fields}
        return cls(events, fields, time_encoder, rows, unscaled, rich, None)._with_ordered_ties()

    def _with_ordered_ties(self) -> Self:
        tied = self.histories.tied
        if tied is None or not tied.any():
            return self
        codes = self.rows.codes
        values = self.rows.numbers
        if self.rich_rows:
            codes = np.hstack([codes, *(x.codes for x in self.rich_rows.values())])
            values = np.hstack([values, *(x.numbers for x in self.rich_rows.values())])
        order = order_ties(tied, codes, values)
        return replace(
            self,
            rows=self.rows.gather(order, self.rows.lengths),
            unscaled=self.unscaled.take(order, axis=0),
            rich_rows={name: x.gather(order, x.lengths) for name, x in self.rich_rows.items()},
            order=order,
        )

    @property
    def histories(self) -> Histories:
        return self.events.histories

    @property
    def is_static(self) -> bool:
        return self.events.form == STATIC

    def _rows_of(self, part: slice) -> slice | np.ndarray:
        starts = self.histories.starts[part]
        lengths = self.histories.lengths[part]
        starts = starts[lengths > 0]
        lengths = lengths[lengths > 0]
        offsets = offsets_of(lengths)
        if len(starts) and (starts - starts[0] == offsets[:-1]).all():
            return slice(starts[0], starts[0] + offsets[-1])
        return ranges(starts, lengths)

    def _steps(self, part: slice) -> Steps | None:
        histories = self.histories
        step = self.time_encoder.step if self.time_encoder else None
        if step is None or histories.times is None:
            return None
        times = histories.times[self._rows_of(part)]
        offsets = offsets_of(histories.lengths[part])
        return find_steps(times, offsets, step, self.events.roles.window)

    @cached_property
    def _all_steps(self) -> Steps | None:
        return self._steps(slice(None))

    def batch(self, part: slice) -> Ragged:
        """A regular series has an event at each step, also where it has no row."""
        histories = self.histories
        rows = self._rows_of(part)
        batch = self.rows.gather(rows, histories.lengths[part])
        numbers = batch.numbers
        if self.time_encoder and histories.times is not None and histories.cutoff_times is not None:
            times = histories.times[rows]
            if steps := self._steps(part):
                batch = steps.filled(batch, [field.size - 1 for field in self.fields.categories])
                times = steps.times(times)
            columns = self.time_encoder.encode(times, batch.offsets, histories.cutoff_times[part])
            numbers = np.concatenate([batch.numbers, np.array(columns, np.float32).T], 1)
        return Ragged(batch.codes, np.ascontiguousarray(numbers), batch.offsets)

    def unscaled_batch(self, part: slice, batch: Ragged) -> Ragged:
        """`batch` is of the same part. Unless times are dates, ages count from the last event."""
        histories = self.histories
        rows = self._rows_of(part)
        times = batch.steps.astype(float) if histories.times is None else histories.times[rows]
        numbers = np.empty((len(times), self.unscaled.shape[1] + 2), np.float32)
        numbers[:, :AGE] = self.unscaled[rows]
        if self.time_encoder and self.time_encoder.reading.calendar:
            assert histories.cutoff_times is not None
            fill_ages(times, batch.offsets, histories.cutoff_times[part], float(DAY), numbers)
        else:
            fill_ages(times, batch.offsets, np.zeros(0), 1.0, numbers)
        return Ragged(batch.codes, numbers, batch.offsets)

    def rich_batch(self, name: str, part: slice) -> Ragged:
        return self.rich_rows[name].gather(self._rows_of(part), self.histories.lengths[part])

    def identities(self) -> np.ndarray:
        """A hash per history: of its id, or of its events where it has no id."""
        histories = self.histories
        if histories.keys.columns[0] not in (NO_ID, "window_end"):
            return stable_hash(histories.keys.to_series())
        rows = ranges(histories.starts, histories.lengths)
        values = np.nan_to_num(self.rows.numbers[rows], nan=np.inf)  # NaN has many bit patterns
        events = np.c_[self.rows.codes[rows], values.view(np.int32)].copy().view(np.uint8)
        return hash_bytes(events.reshape(-1), offsets_of(histories.lengths) * events.shape[1])

    def gaps(self) -> pl.Series:
        """The time before each event, history after history."""
        histories = self.histories
        assert self.time_encoder is not None
        assert histories.times is not None
        gaps = np.diff(histories.times[ranges(histories.starts, histories.lengths)], prepend=0.0)
        gaps[offsets_of(histories.lengths)[:-1][histories.lengths > 0]] = np.nan
        return self.time_encoder.durations(gaps)

    def originals(self) -> pl.DataFrame:
        """The input's rows, history after history."""
        rows = ranges(self.histories.starts, self.histories.lengths)
        return self.histories.rows[rows if self.order is None else self.order[rows]]

    def plain(self, kind: str, texts: list[Text]) -> PlainTable:
        histories = self.histories
        roles = self.events.roles
        rows = ranges(histories.starts, histories.lengths)
        given = rows if self.order is None else self.order[rows]
        numbers = np.empty((len(rows), len(self.fields.numbers)))
        for i, column in enumerate(self.fields.given_numbers(histories.rows, self.events.table)):
            numbers[:, i] = column[given].clip(-LARGEST, LARGEST)
        clock = None
        if self.time_encoder and histories.times is not None and histories.cutoff_times is not None:
            clock = Clock(
                name=roles.time[0],
                reading=self.time_encoder.reading,
                times=histories.times[rows],
                cutoff_times=histories.cutoff_times,
                lookback=self.events.lookback,
            )
        return PlainTable(
            kind=kind,
            events=Ragged(self.rows.codes.take(rows, 0), numbers, offsets_of(histories.lengths)),
            rows=rows,
            entities=histories.entities(),
            categories=self.fields.categories,
            numbers=[number.name for number in self.fields.numbers],
            within={i: x.within for i, x in enumerate(self.fields.numbers) if x.within is not None},
            dates=roles.dates,
            rich={name: x.gather(rows, histories.lengths) for name, x in self.rich_rows.items()},
            tokens={text.name: text.tokens for text in texts},
            clock=clock,
        )

    def _with_histories(self, **changes: Any) -> Self:
        """The result serves for batches alone: its keys and its frame of rows are stale."""
        histories = replace(self.histories, **changes)
        return replace(self, events=self.events._replace(histories=histories))

    def repeated(self, chosen: np.ndarray) -> Self:
        """For batches of these histories."""
        histories = self.histories
        cutoff_times = histories.cutoff_times
        return self._with_histories(
            starts=histories.starts[chosen],
            lengths=histories.lengths[chosen],
            cutoff_times=None if cutoff_times is None else cutoff_times[chosen],
        )

    def edited(self, table: PlainTable, keeps_unscaled: bool) -> Self:
        """For batches of a plain table's histories."""
        events = table.events
        changes = {"starts": events.offsets[:-1], "lengths": events.lengths, "tied": None}
        if clock := table.clock:
            changes |= {"times": clock.times, "cutoff_times": clock.cutoff_times}
            if len(self.events.roles.time) == 1:
                changes["tied"] = (np.diff(clock.times, prepend=np.nan) == 0) & (events.steps > 0)
        columns = np.ascontiguousarray(events.numbers.T)
        values, unscaled = self.fields.scale(events.codes, columns, keeps_unscaled)
        whole = np.array([len(values)])
        return replace(
            self._with_histories(**changes),
            rows=Ragged(events.codes, values, offsets_of(whole)),
            unscaled=unscaled,
            rich_rows={name: x.gather(slice(None), whole) for name, x in table.rich.items()},
        )._with_ordered_ties()

    def aggregates(self, readable: bool) -> Aggregates:
        of_texts = word_traits if readable else text_aggregates
        codes = self.rows.codes[self._rows_of(slice(None))]
        rows = self.originals()
        parts = [event_aggregates(self.events, self.fields, codes, rows, readable)]
        for name in self.rich_rows:
            own = self.rich_batch(name, slice(None))
            if isinstance(own, TextEvents):
                parts.append(of_texts(joined_texts(rows[name], own)).renamed(f"{name}: "))
            else:
                parts.append(vector_aggregates(name, own))
        return Aggregates.joined(parts)

    @property
    def _decoded_rows(self) -> slice | np.ndarray:
        """Of the `originals`."""
        return self._all_steps.rows if self._all_steps else slice(None)

    def cell_rows(self) -> np.ndarray:
        """For each event of `cells`, its row. Overlapping windows share theirs."""
        return ranges(self.histories.starts, self.histories.lengths)[self._decoded_rows]

    def _at_rows(self, decoded: Ragged) -> Ragged:
        return self._all_steps.with_rows(decoded) if self._all_steps else decoded

    def cells(self, decoded: Ragged) -> Cells:
        rows = self.originals()[self._decoded_rows]
        decoded = self._at_rows(decoded)
        fields, gaps = decode_events(self.fields, self.time_encoder, decoded)
        values = [self.fields.typed(rows, field.name, self.events.table) for field in fields]
        places = [] if self.is_static else [pl.Series("step", decoded.steps)]
        if self.time_encoder:
            places.append(rows[self.events.roles.time[0]].alias("time"))
            values += dedupe_names(values, [self.gaps()[self._decoded_rows]])
        return Cells(decoded.owners, pl.DataFrame(places), values, fields + gaps)

    def reconstruction(self, decoded: Ragged) -> Any:
        """For a table: its own time columns, and no gaps. Otherwise the decoded items."""
        cells = self.cells(decoded)
        count = len(self.fields.order)
        if self.events.keys is None:
            return items.restore(
                cells.expected[:count], self._at_rows(decoded).lengths, self.events.form
            )
        times = self.events.roles.time
        places = self.originals()[times][self._decoded_rows] if times else cells.places
        own = Cells(cells.owners, places, cells.values[:count], cells.expected[:count])
        return own.table(self.events.keys)

    def loss_cells(self, expected: Ragged, losses: np.ndarray) -> tuple[Cells, np.ndarray]:
        if self._all_steps:
            losses = losses[self._all_steps.places]
        # The network's order is numbers, the gap, then categories.
        gap = [None] * bool(self.time_encoder)
        numbers = [field.name for field in self.fields.numbers]
        categories = [field.name for field in self.fields.categories]
        place = {name: i for i, name in enumerate([*numbers, *gap, *categories])}
        return self.cells(expected), losses[:, [place[name] for name in (*self.fields.order, *gap)]]

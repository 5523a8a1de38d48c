"""Event logs and series after preprocessing."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from seqpress.inputs import items
from seqpress.inputs.histories import Histories
from seqpress.inputs.ids import NO_ID
from seqpress.inputs.matching import POSITION
from seqpress.inputs.reader import Events
from seqpress.io.cells import stable_hash
from seqpress.io.frames import dedupe_names
from seqpress.io.table import Log, silent
from seqpress.kernels.hashing import hash_bytes
from seqpress.kernels.ties import order_ties
from seqpress.preprocessing.aggregates import Aggregates, event_aggregates
from seqpress.preprocessing.dataset import Cells, ColumnState, EncodedDataset, column_states
from seqpress.preprocessing.fields import Fields
from seqpress.preprocessing.time_encoder import TimeEncoder
from seqpress.ragged import Ragged, batch_slices, offsets_of, ranges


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
class EventDataset(EncodedDataset):
    """Histories whose rows are encoded, and in their final order."""

    events: Events
    fields: Fields
    time_encoder: TimeEncoder | None
    batch_size: int  # the most sequences
    codes: np.ndarray
    values: np.ndarray
    order: np.ndarray | None  # each encoded row's place in `histories.rows`, if ties moved

    @classmethod
    def encode(
        cls,
        events: Events,
        fields: Fields,
        time_encoder: TimeEncoder | None,
        batch_size: int,
        log: Log,
    ) -> Self:
        histories = events.histories
        codes, values = fields.encode(histories.rows, events.table, log)
        order = None
        if histories.tied is not None and histories.tied.any():
            order = order_ties(histories.tied, codes, values)
            codes = codes.take(order, axis=0)
            values = values.take(order, axis=0)
        return cls(events, fields, time_encoder, batch_size, codes, values, order)

    @property
    def histories(self) -> Histories:
        return self.events.histories

    def __len__(self) -> int:
        return len(self.histories)

    @property
    def keys(self) -> pl.DataFrame | None:
        return self.events.keys

    @property
    def named_keys(self) -> pl.DataFrame:
        return self.histories.keys.rename({NO_ID: POSITION}, strict=False)

    @property
    def field_names(self) -> list[str]:
        return self.fields.order

    def take(self, rows: np.ndarray) -> Self:
        events = self.events._replace(histories=self.histories.take(rows))
        return self.encode(events, self.fields, self.time_encoder, self.batch_size, silent)

    def batches(self) -> Iterator[Ragged]:
        return map(self.batch, batch_slices(self.histories.lengths, self.batch_size))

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
        if self.time_encoder and histories.times is not None and histories.cutoff_times is not None:
            columns = self.time_encoder.encode(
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
        assert self.time_encoder is not None
        assert histories.times is not None
        gaps = np.diff(histories.times[ranges(histories.starts, histories.lengths)], prepend=0.0)
        gaps[offsets_of(histories.lengths)[:-1][histories.lengths > 0]] = np.nan
        return self.time_encoder.durations(gaps)

    def originals(self) -> pl.DataFrame:
        """The input's rows, history after history."""
        rows = ranges(self.histories.starts, self.histories.lengths)
        return self.histories.rows[rows if self.order is None else self.order[rows]]

    def aggregates(self) -> Aggregates:
        rows = ranges(self.histories.starts, self.histories.lengths)
        codes = self.codes[rows]
        return event_aggregates(self.events, self.fields, codes, self.originals())

    def cells(self, decoded: Ragged) -> Cells:
        rows = self.originals()
        fields, gaps = decode_events(self.fields, self.time_encoder, decoded)
        values = [self.fields.typed(rows, field.name, self.events.table) for field in fields]
        places = [pl.Series("step", decoded.steps)]
        if self.time_encoder:
            places.append(rows[self.events.roles.time[0]].alias("time"))
            values += dedupe_names(values, [self.gaps()])
        return Cells(decoded.owners, pl.DataFrame(places), values, fields + gaps)

    def reconstruction(self, decoded: Ragged) -> Any:
        """For a table: its own time columns, and no gaps. Otherwise the decoded items."""
        cells = self.cells(decoded)
        count = len(self.fields.order)
        if self.keys is None:
            return items.restore(cells.expected[:count], decoded.lengths, self.events.form)
        times = self.events.roles.time
        places = self.originals()[times] if times else cells.places
        own = Cells(cells.owners, places, cells.values[:count], cells.expected[:count])
        return own.table(self.keys)

    def loss_cells(self, expected: Ragged, losses: np.ndarray) -> tuple[Cells, np.ndarray]:
        # The network's order is numbers, the gap, then categories.
        gap = [None] * bool(self.time_encoder)
        numbers = [field.name for field in self.fields.numbers]
        categories = [field.name for field in self.fields.categories]
        place = {name: i for i, name in enumerate([*numbers, *gap, *categories])}
        return self.cells(expected), losses[:, [place[name] for name in (*self.fields.order, *gap)]]

    def column_states(self) -> list[ColumnState]:
        numbers = [field.name for field in self.fields.numbers]
        return column_states(self.fields.categories, self.codes, numbers, self.values)

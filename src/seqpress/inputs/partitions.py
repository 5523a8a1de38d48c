"""Cut tables that are too large for memory into parts of whole entities, in their ids' order."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from polars.selectors import by_name

from seqpress.inputs import cutoffs, sampling
from seqpress.inputs.entities import EntityReader, Opened
from seqpress.inputs.ids import (
    INTEGER,
    id_type_of,
    ids_like,
    in_common_type,
    places_among,
    typed_ids,
)
from seqpress.inputs.named_tables import naming
from seqpress.inputs.reader import SequenceReader
from seqpress.inputs.roles import Request
from seqpress.inputs.spill import ID, PART, Spill
from seqpress.io.table import ROW, Table, unreadable
from seqpress.ragged import chunks, offsets_of, ranges

EVENTS = 2_000_000  # the most in a part, unless one entity has more
VECTORS = 50_000
LARGE = 2 * EVENTS  # rows; a smaller input is read whole


@contextmanager
def _reading(name: str, table: Table) -> Iterator[None]:
    with naming(name):
        try:
            yield
        except pl.exceptions.PolarsError as error:
            raise unreadable(table.name, error) from error


class Counted(NamedTuple):
    """A table, and how many rows each of its ids has."""

    table: Table  # with the type of its ids settled
    written: pl.Series
    rows: np.ndarray

    @classmethod
    def of(cls, table: Table, id: str) -> Self:
        counts = table.stream([id]).group_by(by_name(id).alias(ID)).len()
        written, rows = counts.collect(engine="streaming")
        if not (table.id_type or table.is_typed):
            table = replace(table, id_type=id_type_of(typed_ids(written, table)))
        return cls(table, written, rows.to_numpy())


def _used_columns(table: Table, reader: SequenceReader) -> list[str]:
    fields = reader.fields or reader.roles.choose(table.schema.names(), table.incidental)
    return [*reader.roles.keys, *fields, *reader.carried_in(table)]


class Partitions:
    """Each part is a request of its own. The files live as long as this object."""

    def __init__(self, counted: dict[str, Counted], reader: EntityReader, request: Request) -> None:
        assert reader.id
        self.id = reader.id
        self.request = request
        typed = in_common_type([typed_ids(x.written, x.table) for x in counted.values()], self.id)
        rows = np.concatenate([x.rows for x in counted.values()])
        first = next(iter(counted.values())).table
        self._named = request.ids or cutoffs.as_of_table(request.as_of, first, self.id)
        wanted = self._count_vectors(pl.concat(typed), rows, reader)
        self.ids = wanted[ID]
        vectors = wanted["len"].to_numpy()
        self._firsts = offsets_of(vectors)
        places = [places_among(self.ids, ids) for ids in typed]
        events = np.bincount(np.concatenate(places) + 1, rows, len(wanted) + 1)[1:]
        load = np.maximum(events, vectors * (EVENTS / VECTORS))
        self.slices = chunks(load.astype(np.int64), EVENTS, VECTORS)

        reader.log(
            f"Dividing {rows.sum():,} rows into {len(self)} parts, in {tempfile.gettempdir()}."
        )
        self._spills = {}
        for (name, own), at in zip(counted.items(), places, strict=True):
            parts = np.searchsorted([x.stop for x in self.slices], at, "right")
            index = pl.DataFrame({ID: own.written, PART: parts}).filter(at >= 0)
            roles = reader.tables[name].roles
            with _reading(name, own.table):
                columns = _used_columns(own.table, reader.tables[name])
                self._spills[name] = Spill(own.table, str(roles.id), columns, index)
                if roles.time and not roles.window and own.table.extent is None:
                    self._spills[name].note_extent(roles.time[0], len(self))

    def _count_vectors(
        self, ids: pl.Series, rows: np.ndarray, reader: EntityReader
    ) -> pl.DataFrame:
        """By id: one for each moment or window, or as many as a table names it."""
        if self._named:
            self._named = replace(self._named.aligned([self.id]), id_type=id_type_of(ids))
            table = self._named.collect([self.id, *self._named.schema])
            named = ids_like(ids, table[self.id], table[ROW], self._named)
            self._named_rows = table.with_columns(named)[named.arg_sort()]
            return named.alias(ID).value_counts(name="len").sort(ID)
        roles = reader.timed_roles
        counts = pl.DataFrame({ID: ids, "len": rows}).group_by(ID).agg(pl.sum("len")).sort(ID)
        if roles.window:
            return counts.with_columns(pl.col("len") // (roles.stride or 1) + 1)
        return counts.with_columns(len=len(cutoffs.listed_moments(self.request.as_of) or [0]))

    @classmethod
    def of(cls, request: Request, reader: EntityReader) -> Self | None:
        """None for an input that is small, or that has no events to divide by their id."""
        tables = request.data
        roles = reader.timed_roles
        is_lazy = any(isinstance(x, Table) and x.is_lazy for x in tables.values())
        if not (is_lazy and roles.id) or roles.wide or roles.sequence:
            return None
        rows = 0
        for name, table in tables.items():
            with _reading(name, table):
                rows += table.frame.select(pl.len()).collect().item()
        if rows <= LARGE:
            return None
        counted = {}
        for name, own in reader.tables.items():
            with _reading(name, tables[name]):
                counted[name] = Counted.of(own.aligned(tables[name]), str(own.roles.id))
        if len(counted) > 1:
            return cls(counted, reader, request)
        ((name, only),) = counted.items()
        if only.rows.max() == 1:
            return None
        parts = cls(counted, reader, request)
        if tables[name].id_type or tables[name].is_typed or not parts._leaves_integers(reader):
            return parts
        table = replace(parts._spills[name].table, id_type=INTEGER)
        return cls({name: only._replace(table=table)}, reader, request)

    def _leaves_integers(self, reader: EntityReader) -> bool:
        """Whether the cut-off leaves integers alone among the ids of a lone text file."""
        (table,) = (spill.table for spill in self._spills.values())
        if table.id_type == INTEGER or table.extent is None or self._named:
            return False
        unsettled = replace(table, id_type=None)
        left = (sampling.count_events(request, reader)[self.id] for request in self)
        return all(typed_ids(ids, unsettled).dtype.is_integer() for ids in left)

    def __len__(self) -> int:
        return len(self.slices)

    def _request(self, rows: dict[str, pl.LazyFrame], entities: np.ndarray) -> Request:
        tables = Opened({name: self._spills[name].as_table(own) for name, own in rows.items()})
        request = self.request._replace(data=tables)
        if not self._named:
            return request
        starts = self._firsts[entities]
        own = self._named_rows[ranges(starts, self._firsts[entities + 1] - starts)]
        table = replace(self._named, frame=own.lazy())
        return request._replace(ids=table) if request.ids else request._replace(as_of=table)

    def __iter__(self) -> Iterator[Request]:
        for part, own in enumerate(self.slices):
            rows = {name: spill.scan(part) for name, spill in self._spills.items()}
            yield self._request(rows, np.arange(own.start, own.stop))

    def _rows_of(self, spill: Spill, ids: pl.Series) -> pl.LazyFrame:
        parts = (spill.scan(part).collect() for part in range(len(self)))
        own = (x.filter(places_among(ids, typed_ids(x[spill.id], spill.table)) >= 0) for x in parts)
        return pl.concat(own).sort(ROW).lazy()

    def sample(self, reader: EntityReader, labelled: sampling.Labelled | None) -> Request:
        """The rows of just those entities that a fit on the whole input would choose."""
        counted = pl.concat(sampling.count_events(request, reader) for request in self)
        ids = sampling.pick_entities(counted, labelled)
        reader.log(f"Chose {len(ids):,} of {len(self.ids):,} entities to fit on.")
        rows = {name: self._rows_of(spill, ids) for name, spill in self._spills.items()}
        return self._request(rows, places_among(self.ids, ids))

"""Cut a table that is too large for memory into files of whole entities, in their ids' order."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from polars.selectors import by_name

from seqpress.inputs import cutoffs, sampling
from seqpress.inputs.ids import INTEGER, id_type_of, ids_like, places_among, typed_ids
from seqpress.inputs.reader import SequenceReader
from seqpress.inputs.roles import Request, Roles
from seqpress.io.table import ROW, Table, unreadable
from seqpress.io.times import typed_times
from seqpress.ragged import chunks, offsets_of, ranges
from seqpress.scratch import WorkingFolder, writing_to

EVENTS = 2_000_000  # the most in a part, unless one entity has more
VECTORS = 50_000
LARGE = 2 * EVENTS  # rows; a smaller table is read whole
ID = "\0id"
PART = "\0part"


def _count_by_id(table: Table, id: str) -> pl.DataFrame:
    return table.stream([id]).group_by(by_name(id).alias("id")).len().collect(engine="streaming")


def _first_and_last(times: pl.Series) -> pl.Series:
    return pl.concat([times.bottom_k(1), times.top_k(1)])


class Partitions:
    """Each part is a request of its own. The files live as long as this object."""

    def __init__(
        self, table: Table, counts: pl.DataFrame, columns: list[str], roles: Roles, request: Request
    ) -> None:
        assert roles.id
        self.table = table
        self.id = roles.id
        self.request = request
        ids = typed_ids(counts["id"], table)
        # What gets vectors: each id once, or once a window, or as often as an as_of table names it.
        vectors = pl.col("len") // (roles.stride or 1) + 1 if roles.window else 1
        wanted = counts.with_columns(ids).group_by("id").agg(pl.sum("len"))
        wanted = wanted.with_columns(len=vectors)
        self.cutoffs = cutoffs.as_of_table(request.as_of, table, self.id)
        if self.cutoffs:
            self.cutoffs = replace(self.cutoffs, id_type=id_type_of(ids))
            rows = self.cutoffs.collect([self.id, *self.cutoffs.schema])
            named = ids_like(ids, rows[self.id], rows[ROW], self.cutoffs)
            self._cutoff_rows = rows.with_columns(named)[named.arg_sort()]
            wanted = named.alias("id").value_counts(name="len")
        wanted = wanted.sort("id")
        self.ids = wanted["id"]
        self._firsts = offsets_of(wanted["len"].to_numpy())
        places = places_among(self.ids, ids)
        events = np.bincount(places + 1, counts["len"].to_numpy(), len(wanted) + 1)[1:]
        load = np.maximum(events, wanted["len"].to_numpy() * (EVENTS / VECTORS))
        self.slices = chunks(load.astype(np.int64), EVENTS, VECTORS)
        parts = np.searchsorted([x.stop for x in self.slices], places, "right")
        index = pl.DataFrame({ID: counts["id"], PART: parts}).filter(places >= 0)

        self._folder = WorkingFolder()
        table.log(
            f"Dividing {counts['len'].sum():,} rows into {len(self)} parts, in {self._folder.path}."
        )
        self._rows = table.stream(columns)
        keyed = self._rows.with_columns(by_name(self.id).alias(ID))
        keyed = keyed.join(index.lazy(), ID, nulls_equal=True, maintain_order="left").drop(ID)
        files = pl.PartitionBy(
            self._folder.path,
            key={"part": pl.col(PART)},
            include_key=False,
            approximate_bytes_per_file=None,
        )
        with writing_to(self._folder.path):
            keyed.sink_ipc(files, compression="lz4", record_batch_size=2**14)
        if roles.time and not roles.window and table.extent is None:
            self.table = replace(table, extent=self._extent(roles.time[0]))

    @classmethod
    def of(cls, request: Request, reader: SequenceReader) -> Self | None:
        """None for an input that is small, or that has no events to divide by their id."""
        table = request.data
        roles = reader.roles
        if not (isinstance(table, Table) and table.is_lazy and roles.id):
            return None
        table = table.aligned(roles.named + (reader.fields or []))
        try:
            if table.frame.select(pl.len()).collect().item() <= LARGE:
                return None
            counts = _count_by_id(table, roles.id)
            if counts["len"].max() == 1 or roles.wide or roles.sequence:
                return None
            fields = reader.fields or roles.choose(table.schema.names(), table.incidental)
            columns = [*roles.keys, *fields, *reader.carried]
            if table.id_type or table.is_typed:
                return cls(table, counts, columns, roles, request)
            table = replace(table, id_type=id_type_of(typed_ids(counts["id"], table)))
            parts = cls(table, counts, columns, roles, request)
            if table.id_type == INTEGER or not parts._leaves_integers(reader):
                return parts
            return cls(replace(parts.table, id_type=INTEGER), counts, columns, roles, request)
        except pl.exceptions.PolarsError as error:
            raise unreadable(table.name, error) from error

    def _leaves_integers(self, reader: SequenceReader) -> bool:
        """Whether the cut-off leaves integers alone among a text file's ids."""
        if self.table.extent is None or self.cutoffs:
            return False
        unsettled = replace(self.table, id_type=None)
        left = (sampling.count_events(request, reader)[self.id] for request in self)
        return all(typed_ids(ids, unsettled).dtype.is_integer() for ids in left)

    def __len__(self) -> int:
        return len(self.slices)

    def _scan(self, part: int) -> pl.LazyFrame:
        files = sorted(Path(self._folder.path, f"part={part}").glob("*"))
        if not files:
            return pl.LazyFrame(schema=self._rows.collect_schema())
        return pl.scan_ipc(files, glob=False, hive_partitioning=False).drop(PART, strict=False)

    def _extent(self, time: str) -> pl.Series:
        """The first and the last time. Each part of a text file may come in a zone of its own."""
        zoned = pl.selectors.datetime(time_zone="*")
        extremes = []
        for part in range(len(self)):
            rows = self._scan(part).select(by_name(time, ROW)).collect()
            if len(rows):
                own = _first_and_last(typed_times(rows[time], rows[ROW], self.table))
                extremes.append(own.to_frame().with_columns(zoned.dt.convert_time_zone("UTC")))
        if not extremes:
            return pl.Series(time, [])
        return _first_and_last(pl.concat(extremes, how="vertical_relaxed").to_series())

    def _request(self, rows: pl.LazyFrame, entities: np.ndarray) -> Request:
        """Columns that were not kept come back empty, since the roles may name them."""
        kept = rows.collect_schema()
        as_of = self.request.as_of
        whole = [
            by_name(x) if x in kept else pl.lit(None, dtype).alias(x)
            for x, dtype in self.table.schema.items()
        ]
        if self.cutoffs:
            own = ranges(
                self._firsts[entities], self._firsts[entities + 1] - self._firsts[entities]
            )
            as_of = replace(self.cutoffs, frame=self._cutoff_rows[own].lazy())
        return self.request._replace(
            data=replace(self.table, frame=rows.select(ROW, *whole)), as_of=as_of
        )

    def __iter__(self) -> Iterator[Request]:
        for part, own in enumerate(self.slices):
            yield self._request(self._scan(part), np.arange(own.start, own.stop))

    def _ids_of(self, rows: pl.DataFrame) -> pl.Series:
        return typed_ids(rows[self.id], self.table)

    def sample(self, reader: SequenceReader, labelled: sampling.Labelled | None) -> Request:
        """The rows of just those entities that a fit on the whole table would choose."""
        counted = pl.concat(sampling.count_events(request, reader) for request in self)
        ids = sampling.pick_entities(counted, labelled)
        self.table.log(f"Chose {len(ids):,} of {len(self.ids):,} entities to fit on.")
        parts = (self._scan(part).collect() for part in range(len(self)))
        rows = pl.concat(x.filter(places_among(ids, self._ids_of(x)) >= 0) for x in parts)
        return self._request(rows.sort(ROW).lazy(), places_among(self.ids, ids))

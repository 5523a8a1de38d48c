"""One table, written to a temporary file for each part."""

from dataclasses import replace
from pathlib import Path

import polars as pl
from polars.selectors import by_name

from seqpress.io.table import ROW, Table
from seqpress.io.time_columns import typed_times
from seqpress.scratch import WorkingFolder, writing_to

ID = "\0id"
PART = "\0part"


def _first_and_last(times: pl.Series) -> pl.Series:
    return pl.concat([times.bottom_k(1), times.top_k(1)])


class Spill:
    """The files live as long as this object."""

    def __init__(self, table: Table, id: str, columns: list[str], index: pl.DataFrame) -> None:
        """`index` gives the PART for each ID as it is written. Other ids' rows are dropped."""
        self.table = table
        self.id = id
        self._folder = WorkingFolder()
        self._rows = table.stream(columns)
        keyed = self._rows.with_columns(by_name(id).alias(ID))
        keyed = keyed.join(index.lazy(), ID, nulls_equal=True, maintain_order="left").drop(ID)
        files = pl.PartitionBy(
            self._folder.path,
            key={"part": pl.col(PART)},
            include_key=False,
            approximate_bytes_per_file=None,
        )
        with writing_to(self._folder.path):
            keyed.sink_ipc(files, compression="lz4", record_batch_size=2**14)

    def scan(self, part: int) -> pl.LazyFrame:
        files = sorted(Path(self._folder.path, f"part={part}").glob("*"))
        if not files:
            return pl.LazyFrame(schema=self._rows.collect_schema())
        return pl.scan_ipc(files, glob=False, hive_partitioning=False).drop(PART, strict=False)

    def note_extent(self, time: str, parts: int) -> None:
        """The first and the last time. Each part of a text file may come in a zone of its own."""
        zoned = pl.selectors.datetime(time_zone="*")
        extremes = []
        for part in range(parts):
            rows = self.scan(part).select(by_name(time, ROW)).collect()
            if len(rows):
                own = _first_and_last(typed_times(rows[time], rows[ROW], self.table))
                extremes.append(own.to_frame().with_columns(zoned.dt.convert_time_zone("UTC")))
        extent = pl.Series(time, [])
        if extremes:
            extent = _first_and_last(pl.concat(extremes, how="vertical_relaxed").to_series())
        self.table = replace(self.table, extent=extent)

    def as_table(self, rows: pl.LazyFrame) -> Table:
        """Columns that were not kept come back empty, since the roles may name them."""
        kept = rows.collect_schema()
        whole = [
            by_name(x) if x in kept else pl.lit(None, dtype).alias(x)
            for x, dtype in self.table.schema.items()
            if x != ROW
        ]
        return replace(self.table, frame=rows.select(ROW, *whole))

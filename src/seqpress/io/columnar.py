"""Open Parquet and Arrow files, with their times in the zones that they mean."""

import base64
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from seqpress.errors import require
from seqpress.io.zones import PART_HOUR, UTC, with_named_zones


def _arrow_source(source: Path | bytes) -> Any:
    import pyarrow as pa

    return pa.BufferReader(source) if isinstance(source, bytes) else pa.memory_map(str(source))


def dictionary_columns(table: Any) -> list[str]:
    import pyarrow as pa

    if not isinstance(getattr(table, "schema", None), pa.Schema):
        return []
    return [field.name for field in table.schema if pa.types.is_dictionary(field.type)]


def from_arrow(table: Any) -> pl.DataFrame:
    import pyarrow as pa

    table = pa.table(table)
    return pl.DataFrame(table.cast(with_named_zones(table.schema)))


def _needs_arrow(source: Path | bytes) -> bool:
    """Whether a Parquet file may hold times that Polars would refuse or misread."""
    if stored := pl.read_parquet_metadata(source).get("ARROW:schema"):
        return re.search(PART_HOUR.encode(), base64.b64decode(stored)) is not None
    schema = pl.scan_parquet(source, glob=False, hive_partitioning=False).collect_schema()
    return pl.Datetime("ns") in schema.dtypes()  # as Polars reads INT96


def scan_parquet(source: Path | bytes) -> pl.LazyFrame:
    int96 = []
    if _needs_arrow(source):
        pa = require("pyarrow", "A Parquet file with such timestamps")
        from pyarrow.parquet import ParquetFile

        # Polars has types that Arrow lacks, and it reports a damaged file itself.
        with suppress(pa.ArrowException, OSError), _arrow_source(source) as opened:
            file = ParquetFile(opened)
            if with_named_zones(file.schema_arrow) != file.schema_arrow:
                return from_arrow(file.read()).lazy()
            int96 = [column.path for column in file.schema if column.physical_type == "INT96"]
    frame = pl.scan_parquet(source, glob=False, hive_partitioning=False)
    # Spark's INT96 timestamps are instants, though the file does not say so.
    instants = pl.selectors.by_name(int96, require_all=False) & pl.selectors.datetime(
        time_zone=None
    )
    return frame.with_columns(instants.dt.replace_time_zone(UTC)) if int96 else frame


def scan_arrow(source: Path | bytes) -> pl.LazyFrame:
    pa = require("pyarrow", "An Arrow file")
    with suppress(pa.ArrowException, OSError), _arrow_source(source) as opened:
        file = pa.ipc.open_file(opened)
        if with_named_zones(file.schema) != file.schema:
            return from_arrow(file.read_all()).lazy()
    return pl.scan_ipc(source, glob=False, hive_partitioning=False)


def scan_delta(folder: Path) -> pl.LazyFrame:
    """Its latest version."""
    try:
        import deltalake
    except ImportError as error:
        raise ValueError(
            'a Delta Lake table needs the extra "delta": pip install deltalake'
        ) from error
    try:
        frame = pl.scan_delta(deltalake.DeltaTable(folder))
        frame.collect_schema()
    except deltalake.exceptions.DeltaError as error:
        raise ValueError(str(error)) from error
    return frame

"""Open files as one lazy table."""

import os
import sys
import zlib
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

import polars as pl

from seqpress.errors import SeqpressError, listing
from seqpress.io import delimited
from seqpress.io.columnar import scan_arrow, scan_parquet
from seqpress.io.paths import FORMATS, STANDARD_INPUT, find_all, find_files, suffix
from seqpress.io.table import Dialect, Log, Table, unreadable
from seqpress.scratch import remove_abandoned_folders

SIGNATURES = {b"PAR1": "parquet", b"ARROW1": "arrow", b"{": "json", b"PK\x03\x04": "excel"}
FAILURES = (pl.exceptions.PolarsError, ValueError, EOFError, zlib.error, OSError)


@lru_cache(maxsize=1)
def _whole(stream: BinaryIO) -> bytes:
    """Kept, since a stream can be read only once, and a label is read apart from the fields."""
    return stream.read()


def _source(file: Path) -> Path | bytes:
    return _whole(sys.stdin.buffer) if str(file) == STANDARD_INPUT else file


def read_text(path: str | os.PathLike[str], encoding: str | None = None) -> str:
    parts = []
    for file in find_files(path):
        try:
            with delimited.open_text(_source(file), encoding) as stream:
                parts.append(stream.read().removeprefix("\ufeff"))
            delimited.check_decoded(parts[-1])
        except FAILURES as error:
            raise unreadable(file, error) from error
    return "".join(part.removesuffix("\n") + "\n" for part in parts if part)


def _sheet_as_text(source: Path | bytes) -> bytes:
    try:
        import fastexcel
    except ImportError as error:
        raise SeqpressError(
            'reading xlsx needs the extra "excel": pip install fastexcel'
        ) from error
    try:
        book = fastexcel.read_excel(source)
        text, numbers = (
            book.load_sheet(0, header_row=None, dtypes=kind).to_polars()
            for kind in ("string", "float")
        )
    except fastexcel.FastExcelError as error:
        raise ValueError(str(error)) from error
    cells = pl.DataFrame(map(_unrounded, text, numbers))
    return cells.write_csv(include_header=False).encode()


def _unrounded(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """As text, a sheet's numbers have nine decimals at most."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, text)


def _json_lines(source: Path | bytes, encoding: str | None) -> pl.LazyFrame:
    with delimited.open_text(source, encoding) as stream:
        text = stream.read()
    try:
        return pl.read_ndjson(text.encode(), infer_schema_length=None).lazy()
    except pl.exceptions.PolarsError as error:
        lines = pl.Series(text.split("\n")).str.strip_chars()
        bad = (lines != "") & (
            lines.str.json_path_match("$").is_null() | ~lines.str.starts_with("{")
        )
        if not bad.any():
            raise
        line = int(bad.arg_true()[0])
        raise ValueError(
            f"line {line + 1:,} is not a JSON object: {listing([lines[line]])}"
        ) from error


def _scan(file: Path, dialect: Dialect, log: Log) -> Table:
    source = _source(file)
    kind = FORMATS.get(suffix(file))
    if kind is None:
        with delimited.open_text(source, None) as stream:
            start = bytes(stream.buffer.read(8))
        kind = next((name for sign, name in SIGNATURES.items() if start.startswith(sign)), "text")
    if kind == "excel":
        return delimited.scan(_sheet_as_text(source), Dialect(header=dialect.header), log)
    if kind == "text":
        return delimited.scan(source, dialect, log)
    if kind == "json":  # one stray word makes strings of a column, so they are examined as text
        return Table(_json_lines(source, dialect.encoding), separator=",", is_json=True)
    frame = scan_parquet(source) if kind == "parquet" else scan_arrow(source)
    frame.collect_schema()
    return Table(frame)


def _partitions(file: Path, source: Path) -> dict[str, str | None]:
    folders = file.parent.relative_to(source) if source.is_dir() else file.parent
    pairs = (
        unquote(part).split("=", 1) for part in folders.parts if "=" in part and file != source
    )
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def _whole_floats_as_integers(frames: list[pl.LazyFrame]) -> list[pl.LazyFrame]:
    """Where files disagree on a type. A common float type would round the others' large ids."""
    types: dict[str, set[bool]] = {}
    for frame in frames:
        for name, dtype in frame.collect_schema().items():
            types.setdefault(name, set()).add(dtype.is_float())
    mixed = [name for name, are_floats in types.items() if len(are_floats) > 1]
    if not mixed:
        return frames
    floats = pl.selectors.by_name(mixed, require_all=False) & pl.selectors.float()
    values = floats.fill_nan(None)
    are_exact = ((values % 1 == 0) & (values.abs() < 2.0**53)).all()
    verdicts = pl.concat(pl.collect_all(x.select(are_exact) for x in frames), how="diagonal")
    exact = floats & pl.selectors.by_name([x.name for x in verdicts if x.all()], require_all=False)
    return [frame.with_columns(exact.fill_nan(None).cast(pl.Int64)) for frame in frames]


def _open_file(file: Path, source: Path, dialect: Dialect, log: Log) -> Table:
    """With the `key=value` folders on the way from `source` as further columns."""
    name = "the standard input" if str(file) == STANDARD_INPUT else str(file)
    try:
        table = _scan(file, dialect, log)
    except FAILURES as error:
        raise unreadable(file, error) from error
    folders = {key: x for key, x in _partitions(file, source).items() if key not in table.schema}
    columns = [pl.lit(value, pl.String).alias(key) for key, value in folders.items()]
    frame = table.frame.with_columns(columns)
    return replace(table, frame=frame, name=name, partitions=list(folders))


def open_files(sources: list[Any], dialect: Dialect, log: Log) -> Table:
    remove_abandoned_folders()
    found = find_all(sources)
    tables = [_open_file(file, source, dialect, log) for file, source in found.items()]
    first = tables[0]
    for table in tables[1:]:
        pair = f"{first.name} and {table.name}"
        if (table.separator, table.headless) != (first.separator, first.headless):
            raise SeqpressError(f"{pair} differ in format, separator or header.")
        if not first.headless and (differing := set(first.schema) ^ set(table.schema)):
            raise SeqpressError(f"Only one of {pair} has {listing(sorted(differing))}.")
    name = first.name if len(tables) == 1 else ", ".join(map(str, sources))
    try:
        frames = _whole_floats_as_integers([table.frame for table in tables])
        whole = pl.concat(frames, how="diagonal_relaxed")
        whole.collect_schema()
    except pl.exceptions.PolarsError as error:
        raise unreadable(name, error) from error
    files = {table.name: table.frame for table in tables}
    return replace(first, frame=whole, name=name, dialect=dialect, files=files, log=log)

"""Open files as one lazy table."""

import os
import re
import sys
from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import unquote

import polars as pl

from seqpress.errors import SeqpressError, listing
from seqpress.io import archives, delimited
from seqpress.io.columnar import scan_arrow, scan_delta, scan_parquet
from seqpress.io.json_files import scan_json
from seqpress.io.nesting import flattened
from seqpress.io.paths import (
    COMPRESSED,
    FORMATS,
    STANDARD_INPUT,
    find_all,
    find_files,
    is_delta_table,
    suffix,
)
from seqpress.io.series_files import read_arff, read_ts
from seqpress.io.table import Dialect, Log, Table, unreadable
from seqpress.io.text import as_utf8, check_decoded, line_blocks, open_text
from seqpress.remote import shown
from seqpress.scratch import Workspace, remove_abandoned_folders

SIGNATURES = {
    rb"PAR1": "parquet",
    rb"ARROW1": "arrow",
    rb"PK\x03\x04": "excel",
    rb"(\xef\xbb\xbf)?\s*(\[\s*)?\{": "json",
}
FOREIGN = {
    rb"(\xef\xbb\xbf)?\s*(<\?xml.*)?<log\b": "XES",
    rb"(\xef\xbb\xbf)?\s*<(\?xml|!DOCTYPE|html)": "XML or HTML",
    rb"SQLite format 3": "an SQLite database",
    rb"\xd0\xcf\x11\xe0": "the old .xls format",
    rb"Obj\x01": "Avro",
    rb"ORC[\x00-\x08\x11]": "ORC",
    rb"\x89HDF": "HDF5",
    rb"\x80[\x02-\x05]": "a pickle",
    rb"<stata_dta>": "Stata's format",
    rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar": "a tar, 7z or rar archive",
}
READABLE = "delimited text, Parquet, Arrow, JSON, .xlsx, .ts and .arff, also compressed or in a zip"
FAILURES = (pl.exceptions.PolarsError, ValueError, LookupError, OSError, *archives.FAILURES)
FILE_IDS = "file"


class FileOptions(NamedTuple):
    """What `read` says about files, beyond their `Dialect`."""

    separator: str | None = None
    missing: Collection[str] = ()
    id_from_file: bool = False


AS_FOUND = FileOptions()


@lru_cache(maxsize=1)
def _whole(stream: BinaryIO) -> bytes:
    """Kept, since a stream can be read only once, and a label is read apart from the fields."""
    return stream.read()


def _source(file: Path) -> Path | bytes:
    return _whole(sys.stdin.buffer) if str(file) == STANDARD_INPUT else file


def _contents(file: Path, workspace: Workspace) -> dict[Path, Path | bytes]:
    """Unpacked. A member of a zip archive is named as if that were a folder."""
    source = archives.decompressed(_source(file), workspace)
    if (members := archives.zip_members(source, workspace)) is None:
        return {file: source}
    return {Path(f"{file}/{x}"): archives.decompressed(y, workspace) for x, y in members.items()}


def read_text(path: str | os.PathLike[str], encoding: str | None = None) -> str:
    parts = []
    workspace = Workspace()
    with workspace.naming_origins():
        for file in find_files(workspace.local(path)):
            try:
                for source in _contents(file, workspace).values():
                    with open_text(source, encoding) as stream:
                        parts.append(stream.read().removeprefix("\ufeff"))
                    check_decoded(parts[-1])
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


def _format_of(file: Path, start: bytes) -> str:
    for sign, name in FOREIGN.items():
        if re.match(sign, start, re.DOTALL):
            raise ValueError(f"it is {name}, and seqpress reads {READABLE}")
    signed = (name for sign, name in SIGNATURES.items() if re.match(sign, start))
    return FORMATS.get(suffix(file)) or next(signed, "text")


def _scan(
    file: Path,
    source: Path | bytes,
    dialect: Dialect,
    options: FileOptions,
    log: Log,
    workspace: Workspace,
) -> Table:
    kind = _format_of(file, archives.first_bytes(source))
    if kind in ("parquet", "arrow"):
        return Table(scan_parquet(source) if kind == "parquet" else scan_arrow(source))
    if kind == "excel":
        source = _sheet_as_text(source)
        return delimited.scan(source, dialect, log, workspace, ",", options.missing)
    source = as_utf8(source, dialect.encoding, workspace)
    if kind == "text":
        return delimited.scan(source, dialect, log, workspace, options.separator, options.missing)
    if kind == "json":  # one stray word makes strings of a column, so they are examined as text
        return Table(scan_json(source, workspace), separator=",", is_json=True)
    return (read_ts if kind == "ts" else read_arff)("".join(line_blocks(source)))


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


def _with_columns(table: Table, file: Path, folders: dict[str, str | None]) -> Table:
    """Nested objects are taken apart, and `key=value` folders become columns."""
    frame, nested = flattened(table.frame)
    folders = {key: x for key, x in folders.items() if key not in frame.collect_schema()}
    frame = frame.with_columns(pl.lit(x, pl.String).alias(key) for key, x in folders.items())
    name = "the standard input" if str(file) == STANDARD_INPUT else str(file)
    return replace(table, frame=frame, name=name, partitions=list(folders), nested=nested)


def _open_each(
    sources: list[Any], dialect: Dialect, options: FileOptions, log: Log, workspace: Workspace
) -> list[Table]:
    """Without the empty parts that a job leaves."""
    tables = []
    file = Path(sources[0]).expanduser()
    is_delta = len(sources) == 1 and is_delta_table(file)
    found = {} if is_delta else find_all(sources)
    try:
        if is_delta:
            return [_with_columns(Table(scan_delta(file)), file, {})]
        for packed, origin in found.items():
            file = packed
            for file, source in _contents(packed, workspace).items():
                if archives.first_bytes(source, 2**16).strip():
                    table = _scan(file, source, dialect, options, log, workspace)
                    tables.append(_with_columns(table, file, _partitions(file, origin)))
        if not tables:
            raise ValueError("it is empty")
    except FAILURES as error:
        raise unreadable(file, error) from error
    return [replace(table, name=workspace.as_given(table.name)) for table in tables]


def _with_file_ids(tables: list[Table]) -> list[Table]:
    """Each file's name without its endings; where those repeat, after its folders' names."""
    paths = [Path(COMPRESSED.sub("", table.name)).with_suffix("") for table in tables]
    ids = [path.name for path in paths]
    if len(set(ids)) < len(ids):
        shared = os.path.commonpath([path.absolute() for path in paths])
        ids = [path.absolute().relative_to(shared).as_posix() for path in paths]
    if len(set(ids)) < len(ids) or any(FILE_IDS in table.schema for table in tables):
        raise SeqpressError(
            f'--id-from-file needs files whose names differ, and no column "{FILE_IDS}" in them.'
        )
    return [
        replace(x, frame=x.frame.select(pl.lit(own).alias(FILE_IDS), pl.all()), file_ids=FILE_IDS)
        for x, own in zip(tables, ids, strict=True)
    ]


def _check_alike(tables: list[Table]) -> None:
    """JSON leaves out a key that has no value, and so does a nested column."""
    nested = tuple(f"{name}." for table in tables for name in table.nested)
    first = tables[0]
    for table in tables[1:]:
        pair = f"{first.name} and {table.name}"
        if (table.separator, table.headless) != (first.separator, first.headless):
            raise SeqpressError(f"{pair} differ in format, separator or header.")
        differing = sorted(
            x for x in set(first.schema) ^ set(table.schema) if not x.startswith(nested)
        )
        if differing and not (first.headless or (first.is_json and table.is_json)):
            raise SeqpressError(f"Only one of {pair} has {listing(differing)}.")


def open_files(
    sources: list[Any], dialect: Dialect, log: Log, options: FileOptions = AS_FOUND
) -> Table:
    remove_abandoned_folders()
    workspace = Workspace()
    with workspace.naming_origins():
        local = [workspace.local(source) for source in sources]
        tables = _open_each(local, dialect, options, log, workspace)
    tables = _with_file_ids(tables) if options.id_from_file else tables
    _check_alike(tables)
    name = tables[0].name if len(tables) == 1 else ", ".join(map(shown, sources))
    nested = list(dict.fromkeys(name for table in tables for name in table.nested))
    try:
        frames = _whole_floats_as_integers([table.frame for table in tables])
        whole = pl.concat(frames, how="diagonal_relaxed")
        empty = [
            x for x, dtype in whole.collect_schema().items() if x in nested and dtype == pl.Null
        ]
    except pl.exceptions.PolarsError as error:
        raise unreadable(name, error) from error
    return replace(
        tables[0],
        frame=whole.drop(pl.selectors.by_name(empty)),  # where a file's objects are all null
        name=name,
        dialect=dialect,
        files={table.name: table.frame for table in tables},
        log=log,
        nested=nested,
        workspace=workspace,
    )

"""Write vectors and tables to Parquet, CSV or NumPy files."""

import os
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatch
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError, listing, require
from seqpress.io.fingerprints import KEY, fingerprint_of, marked
from seqpress.io.paths import find_files
from seqpress.remote import exists, remote_url, shown
from seqpress.scratch import check_replaceable, replacing

FORMATS = (".parquet", ".csv", ".npy")
FORMULA = r"^('*[=+\-@\t\r])"
ESCAPED = r"^'('*[=+\-@\t\r])"
SAW_LABEL = "saw_label"  # marks the rows whose labels a supervised model trained on


def ids_beside(path: Path) -> Path:
    return path.with_suffix(".ids.csv")


def _files_for(path: Path, formats: tuple[str, ...] = FORMATS) -> list[Path]:
    """What writing to `path` creates."""
    name = shown(path)
    if path.suffix.lower() not in formats:
        raise SeqpressError(f"Cannot write {name}: expected a name ending in {listing(formats)}.")
    return [path, ids_beside(path)] if path.suffix.lower() == ".npy" else [path]


def _inert(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run. Durations become seconds."""
    texts = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)
    seconds = pl.selectors.duration().dt.total_seconds(fractional=True)
    frame = frame.with_columns(texts.str.replace(FORMULA, "'$1"), seconds)
    names = pl.Series(frame.columns).str.replace(FORMULA, "'$1")
    return frame.rename(dict(zip(frame.columns, names, strict=True)))


def _is_read_from(file: Path, source: Path) -> bool:
    """Whether a folder or a glob stands for this file too."""
    return file.is_relative_to(source) or fnmatch(str(file), str(source))


def check_outputs(
    inputs: Iterable[str | os.PathLike[str] | None],
    vectors: Path | None = None,
    other: Path | None = None,
    table: Path | None = None,
) -> None:
    """Before any work is done: refuse an output that cannot be written, or that is an input.

    `inputs` are the paths that will be read. `vectors` is the file for `write_vectors`, `table`
    that for `write_table`, and `other` any further one, such as a model or a picture.
    """
    outputs = (_files_for(vectors) if vectors else []) + ([other] if other else [])
    outputs += _files_for(table, FORMATS[:2]) if table else []
    taken = []
    for source in filter(None, inputs):
        if remote_url(source):
            taken.append(Path(source))
            continue
        with suppress(SeqpressError):  # its reader will say what is wrong with it
            taken += [file.resolve() for file in find_files(source)]
    for output in outputs:
        is_remote = remote_url(output)
        target = Path(output) if is_remote else output.expanduser().resolve()
        is_linked = target.exists() and any(x.exists() and target.samefile(x) for x in taken)
        is_within = is_remote and any(map(partial(_is_read_from, target), taken))
        if target in taken or is_linked or (is_within and exists(output)):
            raise SeqpressError(
                f"Cannot write {shown(output)}: this command also reads or writes it."
            )
        if not (is_remote or target.parent.is_dir()):
            raise SeqpressError(f"Cannot write {output}: there is no folder {output.parent}.")
        check_replaceable(output)
        taken.append(target)


def _write_csv(parts: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    for index, part in enumerate(parts):
        _inert(part).write_csv(file, include_header=index == 0)


def _write_parquet(parts: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    parts = iter(parts)
    first = next(parts)
    second = next(parts, None)
    metadata = {KEY: fingerprint} if (fingerprint := fingerprint_of(first)) else {}
    if second is None:
        return first.write_parquet(file, metadata=metadata)
    parquet = require("pyarrow.parquet", "Writing Parquet in parts")  # Polars cannot append
    schema = first.to_arrow().schema.with_metadata(metadata)
    with parquet.ParquetWriter(file, schema, use_dictionary=False) as writer:
        for part in chain([first, second], parts):
            writer.write_table(part.to_arrow())


def write_table(table: pl.DataFrame | Iterable[pl.DataFrame], path: str | os.PathLike[str]) -> None:
    """Write a frame, or its parts one after another, as Parquet or CSV.

    `table` is a Polars frame or an iterable of them, and the ending of `path` names the format.
    """
    is_csv = _files_for(Path(path), FORMATS[:2])[0].suffix.lower() == ".csv"
    with replacing(path) as file:
        (_write_csv if is_csv else _write_parquet)(
            [table] if isinstance(table, pl.DataFrame) else table, file
        )


def _check_width(vectors: pl.DataFrame, dim: int) -> None:
    """With too small a `dim`, numbers would be taken for keys."""
    first = vectors.width - dim
    if first < 0 or not all(dtype.is_numeric() for dtype in vectors.dtypes[first:]):
        columns = listing(vectors.columns)
        raise SeqpressError(f"Expected keys and then {dim} numbers; got {columns}.")
    if first > 1 and vectors.dtypes[first - 1] == pl.Float32:
        prefix = vectors.columns[-1].rstrip("0123456789")
        if prefix and vectors.columns[first - 1].startswith(prefix):
            raise SeqpressError(f'The vectors have more than {dim} columns named "{prefix}...".')


def _write_npy(parts: Iterable[pl.DataFrame], path: Path, dim: int) -> None:
    with replacing(path) as file, replacing(ids_beside(path)) as ids:

        def write_header(count: int) -> None:  # it is as long whatever the count
            file.seek(0)
            header = {"descr": "<f4", "fortran_order": False, "shape": (count, dim)}
            np.lib.format.write_array_header_1_0(file, header)

        write_header(count := 0)
        for index, part in enumerate(parts):
            _check_width(part, dim)
            file.write(part[:, -dim:].to_numpy(order="c").astype("<f4", copy=False).data)
            _inert(part[:, :-dim]).write_csv(ids, include_header=index == 0)
            count += len(part)
        write_header(count)
        file.flush()
        os.fsync(file.fileno())  # a full disk must show before either file is replaced


def _with_keys(vectors: pl.DataFrame, dim: int) -> pl.DataFrame:
    if vectors.drop(SAW_LABEL, strict=False).width != dim:
        return vectors
    return marked(vectors.with_row_index("item"), fingerprint_of(vectors))


def write_vectors(
    vectors: pl.DataFrame | Iterable[pl.DataFrame], path: str | os.PathLike[str], dim: int
) -> list[Path]:
    """Write a frame of keys and then `dim` columns, or its parts one after another.

    `vectors` is what `transform` or `transform_parts` gave, and the ending of `path` names the
    format. A .npy file's keys go to NAME.ids.csv.
    Vectors without keys are numbered in a column "item".
    """
    files = _files_for(Path(path))
    parts = (
        _with_keys(part, dim)
        for part in ([vectors] if isinstance(vectors, pl.DataFrame) else vectors)
    )
    if len(files) == 1:
        write_table(parts, path)
    else:
        _write_npy(parts, files[0], dim)
    return files

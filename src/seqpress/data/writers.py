"""Write vectors to Parquet, CSV or NumPy files."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from seqpress.data.files import find_files
from seqpress.errors import SeqpressError, listing
from seqpress.storage import check_replaceable, replacing

FORMATS = (".parquet", ".csv", ".npy")
FORMULA = r"^('*[=+\-@\t\r])"


def _files_for(path: Path) -> list[Path]:
    """What writing vectors to `path` creates."""
    if path.suffix.lower() not in FORMATS:
        raise SeqpressError(f"Cannot write {path}: expected a name ending in {listing(FORMATS)}.")
    return [path, path.with_suffix(".ids.csv")] if path.suffix.lower() == ".npy" else [path]


def _inert(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run."""
    frame = frame.with_columns(pl.col(pl.String).str.replace(FORMULA, "'$1"))
    names = pl.Series(frame.columns).str.replace(FORMULA, "'$1")
    return frame.rename(dict(zip(frame.columns, names, strict=True)))


def check_outputs(
    inputs: Iterable[str | os.PathLike[str] | None],
    vectors: Path | None = None,
    other: Path | None = None,
) -> None:
    """Before any work is done: refuse an output that cannot be written, or that is an input."""
    outputs = (_files_for(vectors) if vectors else []) + ([other] if other else [])
    taken = []
    for source in filter(None, inputs):
        with suppress(SeqpressError):  # its reader will say what is wrong with it
            taken += [file.resolve() for file in find_files(source)]
    for output in outputs:
        target = output.expanduser().resolve()
        if target in taken or (
            target.exists() and any(x.exists() and target.samefile(x) for x in taken)
        ):
            raise SeqpressError(f"Cannot write {output}: this command also reads or writes it.")
        if not target.parent.is_dir():
            raise SeqpressError(f"Cannot write {output}: there is no folder {output.parent}.")
        check_replaceable(output)
        taken.append(target)


def write_vectors(vectors: pl.DataFrame, path: str | os.PathLike[str], dim: int) -> list[Path]:
    """Write a frame of keys, then `dim` columns. A .npy file's keys go to NAME.ids.csv.

    Vectors that have no keys are numbered from 0 in a column "item".
    """
    files = _files_for(Path(path))
    if vectors.width == dim:
        vectors = vectors.with_row_index("item")
    with replacing(path) as file:
        if files[0].suffix.lower() == ".parquet":
            vectors.write_parquet(file)
        elif files[0].suffix.lower() == ".csv":
            _inert(vectors).write_csv(file)
        else:
            np.save(file, vectors[:, -dim:].to_numpy(order="c"))
            file.flush()
            os.fsync(file.fileno())  # a full disk must show before either file is replaced
            with replacing(files[1]) as ids:
                _inert(vectors[:, :-dim]).write_csv(ids)
    return files

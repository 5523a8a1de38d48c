"""Write vectors to Parquet, CSV or NumPy files."""

import os
from pathlib import Path

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError, listing
from seqpress.storage import replacing

FORMATS = (".parquet", ".csv", ".npy")
FORMULA = r"^('*[=+\-@\t\r])"


def files_for(path: Path) -> list[Path]:
    """What writing vectors to `path` creates."""
    if path.suffix.lower() not in FORMATS:
        raise SeqpressError(f"Cannot write {path}: expected a name ending in {listing(FORMATS)}.")
    return [path, path.with_suffix(".ids.csv")] if path.suffix.lower() == ".npy" else [path]


def _inert(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run."""
    frame = frame.with_columns(pl.col(pl.String).str.replace(FORMULA, "'$1"))
    names = pl.Series(frame.columns).str.replace(FORMULA, "'$1")
    return frame.rename(dict(zip(frame.columns, names, strict=True)))


def write_vectors(vectors: pl.DataFrame, dim: int, path: str | os.PathLike[str]) -> list[Path]:
    """Write a frame of keys, then `dim` columns. A .npy file's keys go to NAME.ids.csv."""
    files = files_for(Path(path))
    with replacing(path) as file:
        if files[0].suffix.lower() == ".parquet":
            vectors.write_parquet(file)
        elif files[0].suffix.lower() == ".csv":
            _inert(vectors).write_csv(file)
        else:
            np.save(file, vectors[:, -dim:].to_numpy(order="c"))
            file.flush()
            with replacing(files[1]) as ids:
                _inert(vectors[:, :-dim]).write_csv(ids)
    return files

"""Open a file, folder, glob or frame as one lazy table."""

import glob
import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError, listing

PARQUET, TEXT = (".parquet", ".pq"), (".csv", ".tsv", ".csv.gz", ".tsv.gz")
ROW = "\0row"  # a column of row numbers for messages, named so that no user's column clashes


@dataclass(frozen=True)
class Table:
    frame: pl.LazyFrame
    name: str = "the input"
    separator: str | None = None  # of a text file, whose columns are all strings until examined
    files: int = 0

    @property
    def schema(self) -> pl.Schema:
        return self.frame.collect_schema()

    def require(self, columns: Iterable[str]) -> None:
        names = self.schema.names()
        if absent := [column for column in columns if column not in names]:
            raise SeqpressError(
                f"There is no column {listing(absent)} in {self.name}. "
                f"Its columns are {listing(names, 30)}."
            )

    def collect(self, columns: Iterable[str]) -> pl.DataFrame:
        """Read these columns alone, and number the rows from 1."""
        columns = list(dict.fromkeys(columns))
        self.require(columns)
        try:
            rows = self.frame.select(pl.selectors.by_name(columns)).collect()
        except pl.exceptions.PolarsError as error:
            raise _unreadable(self.name, error) from error
        if self.separator:
            cleaned = pl.all().str.strip_chars()
            rows = rows.select(pl.when(~cleaned.is_in(["", r"\N"])).then(cleaned).name.keep())
        return rows.with_row_index(ROW, 1)


def _unreadable(name: object, error: Exception) -> SeqpressError:
    cause = str(error).strip().partition("\n")[0][:200]
    if "utf-8" in cause.lower().replace("utf8", "utf-8"):
        cause = "it is not UTF-8 text. Save it as UTF-8"
    return SeqpressError(f"Cannot read {name}: {cause}.")


def read_text(path: str | os.PathLike[str]) -> str:
    try:
        return Path(path).expanduser().read_text("utf-8-sig")
    except UnicodeError as error:
        raise _unreadable(path, error) from error
    except FileNotFoundError as error:
        raise SeqpressError(f"There is no file {path}.") from error


def is_pandas(data: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.DataFrame)


def find_files(source: str | os.PathLike[str]) -> list[Path]:
    path = Path(source).expanduser()
    if path.is_file():
        return [path]
    if path.is_dir():
        # Spark and Hadoop mark what is not data with a leading underscore or dot.
        files = [
            file for file in path.rglob("*")
            if file.is_file() and file.name.lower().endswith(PARQUET + TEXT)
            and not any(part[0] in "._" for part in file.relative_to(path).parts)
        ]  # fmt: skip
        if not files:
            raise SeqpressError(f"The folder {source} holds no CSV or Parquet files.")
        return sorted(files)
    matches = sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    if files := [file for file in matches if file.is_file()]:
        return files
    raise SeqpressError(f"There is no file {source}.")


def _scan_text(file: Path) -> tuple[pl.LazyFrame, str]:
    options: dict[str, Any] = {"infer_schema": False, "glob": False}
    header = (
        pl.scan_csv(file, separator="\0", quote_char=None, **options).collect_schema().names()[0]
    )
    if "\ufffd" in header:
        raise pl.exceptions.ComputeError("invalid UTF-8")
    separator = max(",;\t|", key=header.count)
    frame = pl.scan_csv(file, separator=separator, **options)
    names = frame.collect_schema().names()
    if twice := [name.partition("_duplicated_")[0] for name in names if "_duplicated_" in name]:
        raise SeqpressError(f"The header of {file} has {listing(twice)} more than once.")
    return frame.rename(str.strip), separator


def _scan(file: Path) -> tuple[pl.LazyFrame, str | None]:
    try:
        if file.name.lower().endswith(TEXT):
            return _scan_text(file)
        if file.name.lower().endswith(PARQUET):
            frame = pl.scan_parquet(file, glob=False, hive_partitioning=False)
            frame.collect_schema()
            return frame, None
    except pl.exceptions.PolarsError as error:
        raise _unreadable(file, error) from error
    raise SeqpressError(f"Cannot read {file}: expected a name ending in {listing(PARQUET + TEXT)}.")


def _open_files(sources: list[Any]) -> Table:
    files = list(dict.fromkeys(file for source in sources for file in find_files(source)))
    frames, separators = zip(*map(_scan, files), strict=True)
    names = frames[0].collect_schema().names()
    for file, frame, separator in zip(files, frames, separators, strict=True):
        if separator != separators[0]:
            raise SeqpressError(f"{files[0]} and {file} differ in format or separator.")
        if differing := set(names) ^ set(frame.collect_schema().names()):
            raise SeqpressError(
                f"Only one of {files[0]} and {file} has {listing(sorted(differing))}."
            )
    frame = pl.concat(
        [f.select(pl.selectors.by_name(names)) for f in frames], how="vertical_relaxed"
    )
    return Table(frame, ", ".join(map(str, sources)), separators[0], len(files))


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def open_array(data: Any) -> Any:
    """The array in a .npy file; anything else as it is."""
    if isinstance(data, list) and len(data) == 1 and isinstance(data[0], Path):
        data = data[0]
    if not (is_path(data) and str(data).lower().endswith(".npy")):
        return data
    try:
        return np.load(find_files(data)[0], mmap_mode="r")
    except (ValueError, EOFError) as error:
        raise _unreadable(data, error) from error


def open_table(data: Any) -> Table | None:
    """None if `data` is not a table at all."""
    if is_path(data):
        return _open_files([data])
    if isinstance(data, list | tuple) and data and all(map(is_path, data)):
        if all(isinstance(item, str) for item in data) and not data[0].endswith(PARQUET + TEXT):
            return None
        return _open_files(list(data))
    try:
        if is_pandas(data):
            named = [name for name in data.index.names if name and name not in data.columns]
            data = pl.from_pandas((data.reset_index(named) if named else data).rename(columns=str))
        elif type(data) is dict:
            data = pl.DataFrame(data)
        elif hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
            data = data if isinstance(data, pl.DataFrame) else pl.DataFrame(data)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise _unreadable("the table", error) from error
    return Table(data.lazy()) if isinstance(data, pl.DataFrame | pl.LazyFrame) else None


def refuse(bad: pl.Series, column: pl.Series, rows: pl.Series, problem: str, advice: str) -> None:
    """Raise if any row is `bad`, naming how many are, and the first."""
    if count := bad.sum():
        first = rows.filter(bad).arg_min() or 0
        value = column.filter(bad)[first]
        shown = "" if value is None else f" ({listing([value])})"
        raise SeqpressError(
            f'Column "{column.name}" {problem} in {count:,} of {len(column):,} rows, '
            f"first in row {rows.filter(bad)[first]:,}{shown}.\n{advice}"
        )

"""The one reader: a path, a list of paths or a frame, as a `Table`."""

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError
from seqpress.io.columnar import dictionary_columns, from_arrow
from seqpress.io.files import open_files
from seqpress.io.nesting import flattened
from seqpress.io.pandas_frames import from_pandas
from seqpress.io.paths import FORMATS, find_all, suffix
from seqpress.io.table import Dialect, Log, Table, silent, unreadable
from seqpress.io.tensors import without_tensors
from seqpress.scratch import Workspace

AS_FOUND = Dialect()


def is_pandas(data: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.DataFrame)


def _is_arrow(data: Any) -> bool:
    """A single column has the stream interface too, and has a type in place of a schema."""
    if isinstance(data, pl.DataFrame | pl.LazyFrame) or not hasattr(
        type(data), "__arrow_c_stream__"
    ):
        return False
    return hasattr(type(data), "columns") or not any(
        hasattr(type(data), x) for x in ("dtype", "type")
    )


def is_long_series(data: Any) -> bool:
    """Whether this is a pandas Series with a MultiIndex, such as of id and time."""
    return hasattr(data, "to_frame") and getattr(getattr(data, "index", None), "nlevels", 1) > 1


def is_frame(data: Any) -> bool:
    is_ours = isinstance(data, Table | pl.DataFrame | pl.LazyFrame)
    return is_ours or is_pandas(data) or _is_arrow(data)


def is_records(data: Any) -> bool:
    """Whether this is a list of dicts, as parsed JSON is."""
    return isinstance(data, list) and bool(data) and all(isinstance(x, dict) for x in data)


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def _load_array(file: Path) -> np.ndarray:
    try:
        return np.load(file, mmap_mode="r")
    except Exception as error:  # NumPy evaluates the header as a literal, which fails in many ways
        raise unreadable(file, ValueError("it is not a whole NumPy array of numbers")) from error


def open_array(data: Any) -> Any:
    """The items in .npy files, or a masked array with NaN for its mask; anything else as it is."""
    data = without_tensors(data)
    if isinstance(data, np.ma.MaskedArray):
        return np.ma.filled(data.astype(float), np.nan)
    sources = list(data) if isinstance(data, list | tuple) and data else [data]
    if not all(is_path(source) and suffix(source) == ".npy" for source in sources):
        return data
    workspace = Workspace()
    with workspace.naming_origins():
        files = find_all([workspace.local(source) for source in sources])
        arrays = {workspace.as_given(file): _load_array(file) for file in files}
    first, *others = arrays
    for file in others:
        if arrays[file].shape[1:] != arrays[first].shape[1:] or arrays[file].ndim < 2:
            raise SeqpressError(
                f"{first} has shape {arrays[first].shape} and {file} has {arrays[file].shape}. "
                "Each .npy file must hold (n, steps[, channels]), and they may differ in n alone."
            )
    return np.concatenate(list(arrays.values())) if others else arrays[first]


def open_table(data: Any, dialect: Dialect = AS_FOUND, log: Log = silent) -> Table | None:
    """None if `data` is not a table at all."""
    if isinstance(data, Table):
        return data.with_defaults(dialect, log)
    if is_path(data):
        return open_files([data], dialect, log)
    if isinstance(data, list | tuple) and data and all(map(is_path, data)):
        if isinstance(data[0], str) and suffix(data[0]) not in FORMATS:
            return None
        return open_files(list(data), dialect, log)
    categorical = []
    if not is_pandas(data) and is_long_series(data):
        data = data.to_frame(data.name if data.name is not None else "value")
    try:
        if is_pandas(data):
            categorical = [str(name) for name, dtype in data.dtypes.items() if dtype == "category"]
            data = from_pandas(data)
        elif type(data) is dict:
            data = pl.DataFrame(data)
        elif is_records(data):
            data = pl.from_dicts(data, infer_schema_length=None, strict=False)
        elif _is_arrow(data):
            categorical = dictionary_columns(data)
            data = from_arrow(data)
        if not isinstance(data, pl.DataFrame | pl.LazyFrame):
            return None
        frame, nested = flattened(data.lazy())
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise unreadable("the table", error) from error
    is_lazy = isinstance(data, pl.LazyFrame)
    return Table(
        frame, dialect=dialect, log=log, categorical=categorical, is_lazy=is_lazy, nested=nested
    )

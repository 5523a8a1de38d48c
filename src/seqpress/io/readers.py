"""The one reader: a path, a list of paths or a frame, as a `Table`."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError
from seqpress.io.columnar import dictionary_columns, from_arrow
from seqpress.io.files import open_files
from seqpress.io.paths import FORMATS, find_all, suffix
from seqpress.io.table import Dialect, Log, Table, silent, unreadable
from seqpress.io.tensors import without_tensors
from seqpress.io.zones import require_fixed_zone

AS_FOUND = Dialect()
MIXED = "mixed", "mixed-integer"  # as pandas calls a column of both numbers and strings


def is_pandas(data: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.DataFrame)


def _is_arrow(data: Any) -> bool:
    has_stream = hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema")
    return has_stream and not isinstance(data, pl.DataFrame | pl.LazyFrame)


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
    arrays = {file: _load_array(file) for file in find_all(sources)}
    first, *others = arrays
    for file in others:
        if arrays[file].shape[1:] != arrays[first].shape[1:] or arrays[file].ndim < 2:
            raise SeqpressError(
                f"{first} has shape {arrays[first].shape} and {file} has {arrays[file].shape}. "
                "Each .npy file must hold (n, steps[, channels]), and they may differ in n alone."
            )
    return np.concatenate(list(arrays.values())) if others else arrays[first]


def _readable_type(column: Any) -> Any:
    """The type to give a pandas column that Polars would refuse or misread; else None."""
    pandas = sys.modules["pandas"]
    zone = getattr(column.dtype, "tz", None)
    offset = zone and zone.utcoffset(None)  # None unless the zone is a fixed offset
    if offset is not None and "/" not in str(zone):
        return pandas.DatetimeTZDtype(column.dtype.unit, require_fixed_zone(offset, column.name))
    values = getattr(column.dtype, "categories", column)
    if isinstance(values.dtype, pandas.IntervalDtype):  # as `cut` and `qcut` give
        return "string"
    if values.dtype == object and pandas.api.types.infer_dtype(values) in MIXED:
        return "string" if np.isscalar(column.dropna().iloc[0]) else None
    return None


def _from_pandas(frame: Any) -> pl.DataFrame:
    named = [name for name in frame.index.names if name and name not in frame.columns]
    frame = (frame.reset_index(named) if named else frame).rename(columns=str)
    types = {name: _readable_type(column) for name, column in frame.items()}
    types = {name: dtype for name, dtype in types.items() if dtype is not None}
    return pl.from_pandas(frame.astype(types) if types else frame)


def open_table(data: Any, dialect: Dialect = AS_FOUND, log: Log = silent) -> Table | None:
    """None if `data` is not a table at all."""
    if isinstance(data, Table):
        return data
    if is_path(data):
        return open_files([data], dialect, log)
    if isinstance(data, list | tuple) and data and all(map(is_path, data)):
        if isinstance(data[0], str) and suffix(data[0]) not in FORMATS:
            return None
        return open_files(list(data), dialect, log)
    categorical = []
    try:
        if is_pandas(data):
            categorical = [str(name) for name, dtype in data.dtypes.items() if dtype == "category"]
            data = _from_pandas(data)
        elif type(data) is dict:
            data = pl.DataFrame(data)
        elif is_records(data):
            data = pl.from_dicts(data, infer_schema_length=None, strict=False)
        elif _is_arrow(data):
            categorical = dictionary_columns(data)
            data = from_arrow(data)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise unreadable("the table", error) from error
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        table = Table(data.lazy(), dialect=dialect, log=log, categorical=categorical)
        return replace(table, is_lazy=isinstance(data, pl.LazyFrame))
    return None

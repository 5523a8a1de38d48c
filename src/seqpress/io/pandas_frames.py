"""From pandas to Polars, with the types that Polars would refuse or misread."""

import sys
from typing import Any

import numpy as np
import polars as pl

from seqpress.io.zones import require_fixed_zone

MIXED = "mixed", "mixed-integer"  # as pandas calls a column of both numbers and strings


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


def _converted(column: Any) -> Any:
    """Periods as their first moments, and sktime's cells of Series as lists; else None."""
    pandas = sys.modules["pandas"]
    if isinstance(column.dtype, pandas.PeriodDtype):
        return column.dt.to_timestamp()
    if column.dtype == object and len(column) and isinstance(column.iloc[0], pandas.Series):
        return column.map(lambda cell: np.asarray(cell).tolist())
    return None


def from_pandas(frame: Any) -> pl.DataFrame:
    named = [name for name in frame.index.names if name and name not in frame.columns]
    frame = (frame.reset_index(named) if named else frame).rename(columns=str)
    converted = {name: _converted(column) for name, column in frame.items()}
    frame = frame.assign(**{name: x for name, x in converted.items() if x is not None})
    types = {name: _readable_type(column) for name, column in frame.items()}
    types = {name: dtype for name, dtype in types.items() if dtype is not None}
    return pl.from_pandas(frame.astype(types) if types else frame)

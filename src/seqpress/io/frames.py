"""Put results beside the user's own columns."""

from typing import Any

import polars as pl

from seqpress.io.cells import as_text
from seqpress.io.joined_ids import id_parts, is_joined
from seqpress.io.readers import is_long_series, is_pandas
from seqpress.io.words import duration_words


def to_input_type(result: Any, data: Any) -> Any:
    """A result as the user gets it: pandas for pandas, and with the id's own columns."""
    if not isinstance(result, pl.DataFrame):
        return result
    result = with_id_columns(result)
    tables = data.values() if isinstance(data, dict) else [data]
    return result.to_pandas() if any(is_pandas(x) or is_long_series(x) for x in tables) else result


def with_id_columns(result: pl.DataFrame) -> pl.DataFrame:
    if not result.width or not is_joined(result.to_series()):
        return result
    return keyed(pl.DataFrame(id_parts(result.to_series())), result[:, 1:])


def dedupe_names(users: list[pl.Series], ours: list[pl.Series]) -> list[pl.Series]:
    """Our columns, with an underscore after any name that the user's columns have taken."""
    taken = {column.name for column in users}
    renamed = []
    for column in ours:
        name = column.name
        while name in taken:
            name += "_"
        taken.add(name)
        renamed.append(column if name == column.name else column.alias(name))
    return renamed


def keyed(keys: pl.DataFrame, columns: pl.DataFrame) -> pl.DataFrame:
    return keys.hstack(dedupe_names(keys.get_columns(), columns.get_columns()))


def as_words(column: pl.Series) -> pl.Series:
    """Values of any type as people read them."""
    if is_joined(column):
        return as_text(column)
    if column.dtype == pl.Duration:
        days = column.dt.total_seconds(fractional=True) / 86_400
        return pl.Series(
            column.name, [x if x is None else duration_words(x) for x in days], pl.String
        )
    if column.dtype.is_float():
        return column.cast(pl.Float64).round_sig_figs(5).cast(pl.String).str.strip_suffix(".0")
    if column.dtype == pl.Datetime:
        return column.cast(pl.String).str.replace(r"\.0+\b", "")
    return column.cast(pl.String)

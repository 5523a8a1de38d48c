"""A fixed-length list of numbers in each cell, such as an embedding from another model."""

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError
from seqpress.io.table import Table

WIDTH_LIMIT = 8192
BRACKETED = r"(?s)^[\[{].*[\]}]$"  # as JSON, NumPy and PostgreSQL write a list
NUMBER = r"[^\s,\[\]{}]+"
MISSING = ["nan", "null", "none"]


def _lists(column: pl.Series) -> pl.Series:
    """Null where a cell is no list of numbers."""
    if column.dtype == pl.Array:
        column = column.arr.to_list()
    if column.dtype == pl.String:
        pieces = column.str.extract_all(NUMBER)
        piece = pl.element()
        known = pieces.list.eval(pl.when(~piece.str.to_lowercase().is_in(MISSING)).then(piece))
        numbers = known.cast(pl.List(pl.Float32), strict=False)
        is_whole = numbers.list.drop_nulls().list.len() == known.list.drop_nulls().list.len()
        is_list = is_whole & column.str.contains(BRACKETED)
        return pl.select(pl.when(is_list).then(numbers).alias(column.name)).to_series()
    if isinstance(column.dtype, pl.List) and column.dtype.inner.is_numeric():
        return column.cast(pl.List(pl.Float32))
    return pl.Series(column.name, dtype=pl.List(pl.Float32)).clear(len(column))


def vector_width(column: pl.Series) -> int | None:
    """The length of the lists, if nearly all of these cells are lists of numbers of one length."""
    cells = column.drop_nulls()
    if cells.dtype == pl.String and not cells.head(10).str.contains(BRACKETED).any():
        return None
    lengths = _lists(cells).list.len().fill_null(-1)
    lengths = lengths.filter(lengths != 0)
    width = int(lengths.mode().max() or 0)  # type: ignore[arg-type]
    return width if width > 1 and (lengths == width).sum() >= 0.99 * len(lengths) else None


def as_vectors(column: pl.Series, rows: pl.Series, table: Table, width: int) -> np.ndarray:
    """(rows, width) float32, with NaN for a missing cell or an empty list."""
    if width > WIDTH_LIMIT:
        raise SeqpressError(
            f'"{column.name}" has lists of {width:,} numbers, and the limit is {WIDTH_LIMIT:,}.'
        )
    lists = _lists(column)
    lengths = lists.list.len()
    bad = column.is_not_null() & ~lengths.is_in([0, width]).fill_null(False)
    problem = f"is not a list of {width:,} numbers"
    table.refuse(bad, column, rows, problem, "Correct those rows, or leave their cells empty.")
    given = (lengths == width).fill_null(False)
    values = lists.filter(given).explode(empty_as_null=False).to_numpy().reshape(-1, width)
    if not np.isfinite(values).all():
        values = np.where(np.isfinite(values), values, np.float32(np.nan))
    if given.all():
        return values
    vectors = np.full((len(column), width), np.nan, np.float32)
    vectors[given.to_numpy()] = values
    return vectors

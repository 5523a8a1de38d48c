"""What a column's cells mean: as ids, or as the names of categories."""

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError
from seqpress.kernels.hashing import hash_bytes
from seqpress.ragged import offsets_of


def as_text(column: pl.Series) -> pl.Series:
    """One spelling per value, so that 7, 7.0 and "7" are the same category."""
    if column.dtype.is_nested() or column.dtype == pl.Object:
        raise SeqpressError(f'Column "{column.name}" holds {column.dtype}, not single values.')
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if column.dtype.is_decimal():
        return column.cast(pl.String).str.replace(r"\.0*$|(\.\d*[1-9])0+$", "${1}")
    return column.cast(pl.String)


def as_ids(column: pl.Series) -> pl.Series:
    """Integers if every id round-trips as one; otherwise the ids as they are spelled."""
    if column.dtype.is_integer() or column.dtype.is_temporal():
        return column
    text = as_text(column)
    integers = text.cast(pl.Int64, strict=False)
    return integers if integers.cast(pl.String).eq_missing(text).all() else text


def stable_hash(ids: pl.Series) -> np.ndarray:
    """A number in [0, 1) that depends on an id's spelling alone."""
    text = as_text(ids)
    data = np.frombuffer(text.str.join("").item().encode(), np.uint8)
    return hash_bytes(data, offsets_of(text.str.len_bytes().to_numpy()))

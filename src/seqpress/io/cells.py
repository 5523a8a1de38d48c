"""One spelling for each value of a column, whatever its type."""

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError
from seqpress.io.joined_ids import id_parts, is_joined
from seqpress.kernels.hashing import hash_bytes
from seqpress.ragged import offsets_of


def as_text(column: pl.Series) -> pl.Series:
    """One spelling per value, so that 7, 7.0 and "7" are the same category."""
    if is_joined(column):
        parts = (as_text(x).str.replace_all(r"[/\\]", r"\$0") for x in id_parts(column))
        return pl.select(pl.concat_str(parts, separator="/")).to_series().alias(column.name)
    if column.dtype.is_nested() or isinstance(column.dtype, pl.Object | pl.BaseExtension):
        raise SeqpressError(f'Column "{column.name}" holds {column.dtype}, not single values.')
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if column.dtype.is_decimal():
        return column.cast(pl.String).str.replace(r"\.0*$|(\.\d*[1-9])0+$", "${1}")
    return column.cast(pl.String)


def stable_hash(ids: pl.Series) -> np.ndarray:
    """A number in [0, 1) that depends on an id's spelling alone."""
    text = as_text(ids)
    data = np.frombuffer(text.str.join("").item().encode(), np.uint8)
    return hash_bytes(data, offsets_of(text.str.len_bytes().to_numpy()))

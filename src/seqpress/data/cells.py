"""What a column's cells mean: as ids, as numbers, or as the names of categories."""

import numpy as np
import polars as pl

from seqpress.data.readers import refuse
from seqpress.errors import SeqpressError
from seqpress.kernels.hashing import hash_bytes
from seqpress.ragged import offsets_of

MISSING_NUMBER = ["", "na", "n/a", "#n/a", "nan", "null", "none"]
# Digits as a person or a spreadsheet dresses them: 1,234.5 or $12 or 15%.
DRESSED_NUMBER = r"^[-+(−]?\p{Sc}?\s?-?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?[%)\p{Sc}]?$"  # noqa: RUF001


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


def _parse(text: pl.Series, decimal_comma: bool) -> tuple[pl.Series, pl.Series]:
    """The numbers in a column of text, and which cells hold something else."""
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers, pl.repeat(False, len(text), eager=True)
    text = text.str.strip_chars()
    if decimal_comma and not text.str.contains(".", literal=True).any():
        text = text.str.replace(",", ".", literal=True)
    numbers = text.cast(pl.Float64, strict=False)
    stray = numbers.is_null() & ~text.str.to_lowercase().is_in(MISSING_NUMBER).fill_null(True)
    return numbers, stray


def holds_numbers(text: pl.Series) -> bool:
    """Whether a text file's column is meant as numbers, even if a few cells are not."""
    if text.str.contains(r"^0\d+$").any():
        return False
    if text.cast(pl.Float64, strict=False).null_count() == text.null_count():
        return True
    given = text.filter(~text.str.to_lowercase().is_in(MISSING_NUMBER))
    words = given.filter(~given.str.contains(DRESSED_NUMBER))
    few = len(words) <= 0.05 * len(given) or words.n_unique() <= 3
    return few and len(words) < len(given) / 2


def as_numbers(column: pl.Series, rows: pl.Series, separator: str | None = None) -> np.ndarray:
    """Float64, with NaN where missing."""
    if column.dtype == pl.Duration:
        column = column.dt.total_seconds(fractional=True)
    elif not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)):
        text = as_text(column)
        column, stray = _parse(text, decimal_comma=separator == ";")
        advice = f"Correct those rows, or pass --categorical {text.name} if it is a category."
        refuse(stray, text, rows, "holds text or formatted numbers", advice)
    column = column.cast(pl.Float64)
    advice = "Correct those rows, or leave those cells empty to mark them as missing."
    refuse(column.is_infinite().fill_null(False), column, rows, "is infinite", advice)
    return np.require(column.to_numpy(), requirements=["C", "W"])

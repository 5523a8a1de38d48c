"""Numbers as people and spreadsheets write them."""

import numpy as np
import polars as pl

from seqpress.io.cells import as_text
from seqpress.io.table import Table

MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none"]
CURRENCY = (
    r"(?:[A-Z]{0,3}\p{Sc}|USD|EUR|GBP|JPY|CNY|RMB|INR|CHF|CAD|AUD|NZD|BRL|MXN|RUB|SEK|NOK|DKK|PLN"
    r"|CZK|HUF|TRY|ZAR|KRW|HKD|SGD|IDR|AED|Rs\.?|Rp|kr\.?|zł|Kč|\u0440\u0443\u0431\.?|元|円|원)"
)
# Digits however they are dressed: 1,234.5 or + $12 or 12 EUR or 15%.
DRESSED = (
    rf"^[-+(\u2212]?\s?{CURRENCY}?\s?[-+(\u2212]?[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?"
    rf"[-%)]?\s?{CURRENCY}?\)?$"
)
GROUPED = r"^[-+]?[1-9]\d{0,2}(?:MARK\d{3})+"  # MARK stands for a thousands separator


def has_leading_zeros(text: pl.Series) -> bool:
    """Whether digits are padded, as postal codes are. One odd cell among amounts is no padding."""
    padded = text.filter(text.str.contains(r"^0\d+$"))
    if padded.is_empty():
        return False
    is_one_width = text.drop_nulls().str.len_bytes().n_unique() == 1
    is_common = padded.n_unique() >= 3 or len(padded) > 0.1 * text.count()
    return (is_one_width or is_common) and not padded.str.contains(r"^0+$").all()


def holds_numbers(text: pl.Series) -> bool:
    """Whether a column of text is meant as numbers, even if a few cells are not."""
    return not has_leading_zeros(text) and spells_numbers(text)


def spells_numbers(text: pl.Series) -> bool:
    if text.cast(pl.Float64, strict=False).null_count() == text.null_count():
        return True
    given = text.filter(~text.str.to_lowercase().is_in(MISSING))
    words = given.filter(~given.str.contains(DRESSED))
    few = len(words) <= 0.05 * len(given) or words.n_unique() <= 3
    return few and len(words) < len(given) / 2


def read_with_mark(text: pl.Series, decimal: str) -> pl.Series:
    """Null where a cell is not a number with this decimal mark."""
    thousands = ",."[decimal == ","]
    grouped = text.str.contains(
        GROUPED.replace("MARK", f"[{thousands}'\u2019\\s]") + f"([{decimal}]\\d*)?$"
    )
    ungrouped = text.str.replace_all(f"[{thousands}'\u2019\\s]", "").zip_with(
        grouped.fill_null(False), text
    )
    usable = ~ungrouped.str.contains(thousands, literal=True)
    numbers = ungrouped.str.replace(decimal, ".", literal=True).cast(pl.Float64, strict=False)
    return pl.select(pl.when(usable).then(numbers)).to_series().alias(text.name)


def _without_currency(text: pl.Series, rows: pl.Series, table: Table) -> pl.Series:
    """Amounts in one currency, as plain numbers. As in accounting, ($5) is negative."""
    is_amount = text.str.contains(DRESSED).fill_null(False)
    marks = text.str.extract(f"({CURRENCY})").set(~is_amount, None)
    if marks.null_count() == len(marks):
        return text
    advice = f"Convert the amounts to one currency, or pass --categorical {text.name}."
    is_other = (marks != marks.drop_nulls()[0]).fill_null(False)
    table.refuse(is_other, text, rows, "has another currency than its first amount", advice)
    bare = text.str.replace(rf"\s*{CURRENCY}\s*", "").str.replace(r"^\((.*)\)$", "-$1")
    bare = bare.str.replace(r"^([\d.,]+)-$", "-$1").str.replace(r"^([-+])\s+", "$1")
    return bare.zip_with(is_amount, text)


def _parse(text: pl.Series, rows: pl.Series, table: Table) -> pl.Series:
    """The whole column settles the decimal mark, unless the user has."""
    numbers = text.cast(pl.Float64, strict=False)
    stated = table.dialect.decimal
    if numbers.null_count() == text.null_count() and stated != "," and table.separator != ";":
        return numbers
    text = text.str.strip_chars()
    plain = _without_currency(text.str.replace("\u2212", "-", literal=True), rows, table)
    given = ~plain.str.to_lowercase().is_in(MISSING).fill_null(True)
    readings = [read_with_mark(plain, decimal) for decimal in stated or ".,"]
    strays = [given & reading.is_null() for reading in readings]
    best = int(np.argmin([int(stray.sum()) for stray in strays]))
    words = text.filter(strays[best]).unique(maintain_order=True)
    is_mark = 0 < len(words) <= 3 and not words.str.contains(r"\d").any()
    marks = " ".join(f'--missing "{word[:20]}"' for word in words.head(3))
    mend = f"Pass {marks} if that marks a missing value" if is_mark else "Correct those rows"
    advice = f"{mend}, or pass --categorical {text.name} if it is a category.{table.layout_hint}"
    table.refuse(strays[best], text, rows, "holds text or formatted numbers", advice)
    # Files with commas between their cells have decimal points.
    if not stated and not any(stray.any() for stray in strays) and table.separator != ",":
        differing = (readings[0].fill_nan(None) != readings[1]).fill_null(False)
        advice = 'Pass --decimal "." or --decimal "," to say which is the decimal mark.'
        table.refuse(differing, text, rows, "reads as two different numbers", advice)
    return readings[best]


def as_numbers(column: pl.Series, rows: pl.Series, table: Table) -> np.ndarray:
    """Float64, with NaN where missing."""
    if column.dtype == pl.Duration:
        column = column.dt.total_seconds(fractional=True)
    elif not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)):
        column = _parse(as_text(column), rows, table)
    column = column if column.dtype == pl.Float64 else column.cast(pl.Float64)
    values = np.require(column.to_numpy(), requirements=["C", "W"])
    if (infinite := np.isinf(values)).any():
        advice = "Correct those rows, or leave those cells empty to mark them as missing."
        table.refuse(pl.Series(infinite), column, rows, "is infinite", advice)
    return values

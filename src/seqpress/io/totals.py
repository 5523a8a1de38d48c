"""Notice the row of totals that a spreadsheet puts under a table."""

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError, listing
from seqpress.io.numbers import read_with_mark
from seqpress.io.table import ROW, Table

SHEET_ROWS = 2**20  # a longer table is no spreadsheet's
CAPTION = r"(?i)^(grand )?(totals?|sum|summe|gesamt(summe)?|all|overall|Σ|合计|总计|合計):?$"
# the columns that are added up, and the rows that are tried first
EXAMINED = 8
GLANCE = 200
ADDENDS = 10  # without a caption, so many values of one sign rule out chance
VARIED = 5  # distinct values, which a row without a caption or a gap needs above it too


def _split(text: pl.Series, mark: str) -> tuple[np.ndarray, float]:
    """The values above the last, and the last, all scaled so that no sum overflows."""
    values = np.nan_to_num(read_with_mark(text, mark).to_numpy(), posinf=0, neginf=0) / SHEET_ROWS
    return values[:-1], values[-1]


def _is_total(text: pl.Series, mark: str, captioned: bool) -> bool:
    above, last = _split(text.tail(GLANCE), mark)
    if not last or (not captioned and above.sum() > 1.01 * last):  # as most columns soon show
        return False
    above, last = _split(text, mark)
    if captioned:  # the cells may be saved as they were shown, rounded
        return bool(np.count_nonzero(above) > 1 and np.isclose(above.sum(), last, 1e-2, 0))
    enough = np.count_nonzero(above) >= ADDENDS and above.min() >= 0
    return bool(enough and np.isclose(above.sum(), last, 1e-4, 0))


def _has_valid_keys(rows: pl.DataFrame, id: str | None, time: str | None) -> bool:
    """Whether the last row has an id and a time of the kind that the rows above have."""
    keys = [rows[name] for name in (id, time) if name]
    if not keys or any(column[-1] is None for column in keys):
        return False
    last = keys[-1].tail(GLANCE).cast(pl.String)  # a valid time makes any id valid
    is_number = last.str.contains(r"^[-+]?\d")
    if last.tail(1).str.contains(CAPTION).item() or (is_number[:-1].all() and not is_number[-1]):
        return False
    # A sheet's own sum takes in numbered ids as well.
    return not all(_is_total(column.cast(pl.String), ".", captioned=False) for column in keys)


def refuse_totals(
    rows: pl.DataFrame, table: Table, id: str | None, time: str | None = None
) -> None:
    if not table.separator or not 2 < len(rows) <= SHEET_ROWS:
        return
    singles = [name if name and not rows[name].dtype.is_nested() else None for name in (id, time)]
    if _has_valid_keys(rows, *singles):
        return
    texts = rows.select(pl.selectors.string())
    last = pl.Series(texts.row(-1) if texts.width else [], dtype=pl.String)
    captioned = last.str.contains(CAPTION).any()
    numbers = last.str.contains(r"^[-+]?[0.,]*[1-9][\d.,'\u2019\s]*$").arg_true()
    columns = [texts.to_series(i) for i in numbers.head(EXAMINED)]
    sums = [x for x in columns if any(_is_total(x, mark, captioned) for mark in ".,")]
    # Ten purchases of 10 add up to one of 100 by no great chance.
    is_telling = last.has_nulls() or any(column.n_unique() > VARIED for column in sums)
    if sums and (captioned or (is_telling and 2 * len(sums) > len(columns))):
        raise SeqpressError(
            f"The last row of {table.name} (row {rows[ROW][-1]:,}) holds the totals of "
            f"{listing((column.name for column in sums), 3)}. Remove that row."
        )

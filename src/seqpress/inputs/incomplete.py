"""Leave out the rows that lack an id or a time, where the user has asked for that."""

from dataclasses import replace

import polars as pl
from polars.selectors import by_name

from seqpress.errors import listing
from seqpress.inputs.ids import MISSING_MARKS, NUMBERED
from seqpress.io.joined_ids import part_names
from seqpress.io.table import ROW, Table, unreadable

GLANCE = 10_000  # rows


def _is_missing(table: Table, name: str, is_id: bool) -> pl.Expr:
    """A word such as NA is missing as a time, or among numbered ids."""
    column = by_name(name).as_expr()
    if table.schema[name].is_float():
        return column.fill_nan(None).is_null()
    if table.schema[name] != pl.String:
        return column.is_null()
    text = column.str.strip_chars()
    first = table.frame.select(text).drop_nulls().head(GLANCE).collect().to_series()
    first = first.filter(~first.str.to_lowercase().is_in([*MISSING_MARKS, r"\n"]))
    is_numbered = first.str.contains(NUMBERED).all()
    marks = [*MISSING_MARKS, "nat"] if is_numbered or not is_id else [""]
    return text.str.to_lowercase().is_in([*marks, r"\n"]).fill_null(True)


def complete_rows(table: Table, id: str | None, time: str | None = None) -> Table:
    """The rows keep their numbers, so that later messages point to the right ones."""
    if not table.skips_incomplete:
        return table
    ids = part_names(id)
    names = [*ids, *filter(None, [time])]
    table = replace(table.aligned(names), skips_incomplete=False)
    table.require(names)
    if not names:
        return table
    try:
        is_incomplete = pl.any_horizontal(_is_missing(table, x, x in ids) for x in names)
        counts = table.frame.select(is_incomplete.sum(), pl.len().alias(ROW))
        skipped, total = counts.collect(engine="streaming").row(0)
    except pl.exceptions.PolarsError as error:
        raise unreadable(table.name, error) from error
    table.log(f"Left out {skipped:,} of {total:,} rows, in which {listing(names)} is empty.")
    return replace(table, frame=table.frame.with_row_index(ROW, 1).filter(~is_incomplete))

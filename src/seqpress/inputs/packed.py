"""Whole sequences in one cell: "3 17 42", "0.1:5 0.3:6" for two channels, or a JSON list."""

from dataclasses import replace

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError, listing
from seqpress.io.date_text import spells_dates
from seqpress.io.numbers import holds_numbers
from seqpress.io.table import ROW, SEPARATORS, Table

NUMBER = r"(?i:[-+]?[\d.]+(e[-+]?\d+)?|nan?)"
STEP = rf"{NUMBER}(:{NUMBER})*"
PACKED = rf"(?s)^\[.*\]$|^{STEP}(\s+{STEP})*$"
GROUPED_DIGITS = r"^\d{1,3}(\s\d{3})*([.,]\d+)?$"


def find(table: Table, names: list[str], id: str | None) -> list[str]:
    """The columns that hold sequences, in a table of one row per entity."""
    strings = [name for name in names if table.schema[name] == pl.String]
    head = replace(table, frame=table.frame.head(200), separator=None).collect(strings)
    found = [name for name in strings if _looks_packed(head[name])]
    return [] if found and id and table.collect([id])[id].is_duplicated().any() else found


def _looks_packed(column: pl.Series) -> bool:
    cells = column.str.strip_chars().replace("", None).drop_nulls()
    return (
        cells.str.contains(PACKED).sum() > len(cells) / 2
        and cells.str.contains(r"[\s\[]").any()
        and not cells.str.contains(GROUPED_DIGITS).all()
        and not spells_dates(cells)
    )


def refuse_packed(column: pl.Series, table: Table) -> None:
    """Of a column that would be a category: each cell may hold a series, or a whole row."""
    cells = column.drop_nulls().head(200).str.strip_chars()
    if cells.n_unique() <= len(cells) / 2:
        return
    pieces = cells.str.extract_all(r"[^\s:\x01]+")
    has_numbers = pieces.list.eval(pl.element().str.contains(f"^{NUMBER}$")).list.any().all()
    counts = pieces.list.len().to_numpy()
    is_alone = table.separator and len(table.schema) - (ROW in table.schema) == 1
    if is_alone and has_numbers and counts.min() == counts.max() > 1:
        raise SeqpressError(
            f"{table.name} reads as one column ({listing(cells.head(1))}). {SEPARATORS} "
            f"If each line is one series, pass --sequence {column.name}."
        )
    numeric = cells.filter(~cells.str.contains("[\"']"))
    is_long = np.median(counts) >= 4 or numeric.str.contains(r"\d\.\d").any()  # no phone number
    if len(numeric) > len(cells) / 2 and is_long and _looks_packed(numeric):
        raise SeqpressError(
            f'Column "{column.name}" holds a series in each cell ({listing(cells.head(1))}), '
            "which needs one row per id.\nGive each row an id of its own, or leave the series out "
            f"with --ignore {column.name}."
        )


def _steps(cells: pl.Series, rows: pl.Series, table: Table) -> pl.Series:
    """-> each cell as a list of steps, each a list of channels"""
    cells = cells.cast(pl.String).str.strip_chars()
    if not cells.str.starts_with("[").any():
        return cells.str.extract_all(r"\S+").list.eval(pl.element().str.split(":"))
    nested = cells.str.contains(r"^\[\s*\[").any()
    cells = (
        cells.str.replace_all(r"(?i)\bnan\b", "null")
        if not cells.str.contains('"').any()
        else cells
    )
    malformed = cells.is_not_null() & (
        cells.str.json_path_match("$").is_null() | ~cells.str.starts_with("[")
    )
    advice = 'Write every cell as a list such as [3, 17, 42] or ["a", "b"].'
    table.refuse(malformed.fill_null(False), cells, rows, "is not a JSON list", advice)
    try:
        if nested:
            return cells.str.json_decode(pl.List(pl.List(pl.String)))
        return cells.str.json_decode(pl.List(pl.String)).list.eval(pl.concat_list(pl.element()))
    except pl.exceptions.PolarsError:
        table.refuse(cells.is_not_null(), cells, rows, "mixes lists of different depth", advice)
        raise


def unpack(table: Table, names: list[str]) -> Table:
    """With list columns in place of these; channels become NAME_0, NAME_1 and so on."""
    whole = replace(table, separator=None).collect(table.schema.names())
    columns = []
    for column in whole.drop(ROW):
        if column.name not in names or column.dtype == pl.List:
            columns.append(column)
            continue
        steps = _steps(column, whole[ROW], table)
        widths = steps.list.eval(pl.element().list.len())
        count = int(widths.list.first().drop_nulls().mode().sort().head(1).sum()) or 1
        uneven = ((widths.list.min() != count) | (widths.list.max() != count)).fill_null(False)
        table.refuse(
            uneven,
            column,
            whole[ROW],
            f"has a step without {count} channels",
            "Correct those rows.",
        )
        for channel in range(count):
            values = steps.list.eval(pl.element().list.get(channel))
            flat = values.explode()
            if (
                not table.separator
                and holds_numbers(flat)
                and flat.cast(pl.Float64, strict=False).null_count() == flat.null_count()
            ):
                values = values.cast(pl.List(pl.Float64))
            columns.append(values.alias(column.name if count == 1 else f"{column.name}_{channel}"))
    return replace(table, frame=pl.DataFrame(columns).lazy())

"""Tables of one row per entity: wide ones, and those with a whole sequence in a cell."""

from dataclasses import replace

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError
from seqpress.inputs import packed
from seqpress.inputs.items import list_columns
from seqpress.inputs.roles import Roles
from seqpress.io.numbers import as_numbers
from seqpress.io.table import ROW, Table
from seqpress.io.totals import refuse_totals
from seqpress.io.vector_cells import vector_width

GLANCE = 1000  # cells


def _starts_with_label(table: Table) -> bool:
    """As the UCR archive's files do: whole numbers first, and then a series that is not."""
    first, *rest = (
        table.frame.drop(ROW, strict=False)
        .head(1000)
        .collect()
        .select(pl.all().cast(pl.Float64, strict=False))
    )
    if not rest or (first % 1 != 0).any():
        return False
    if not any((column.fill_nan(None) % 1 != 0).any() for column in rest):
        raise SeqpressError(
            f"{table.name} has no header, and its first column may be a label or the first step. "
            "Pass --label 1 if it is a label, or --no-header if it is a step."
        )
    return True


def vector_columns(table: Table, roles: Roles, is_named: bool) -> list[str]:
    """The columns whose lists belong to single events, or to the rows of a static table.

    In a lone table of one row per id, a list is that entity's whole sequence.
    """
    lists = list_columns(table)
    if not roles.id or roles.wide or set(lists) & set(roles.time):
        return []
    named = {*roles.categorical, *roles.numeric, *roles.sequence, *roles.text}
    fields = set(roles.choose(table.schema.names(), table.incidental)) - named
    names = [x for x, dtype in table.schema.items() if x in lists or dtype == pl.String]
    found = [name for name in names if name in fields and vector_width(_first_cells(table, name))]
    if found and (is_named or table.collect([roles.id])[roles.id].is_duplicated().any()):
        return found
    return []


def _first_cells(table: Table, name: str) -> pl.Series:
    first = table.frame.select(pl.selectors.by_name(name)).drop_nulls().head(GLANCE)
    return replace(table, frame=first, separator=None).collect([name])[name]


def infer_layout(table: Table, roles: Roles, fitting: bool) -> tuple[Table, Roles]:
    """At fit, find what the user has left unsaid; then make lists of sequence cells."""
    if fitting and roles.wide:
        unsaid = table.headless and table.dialect.header is None and "1" not in roles.named
        return table, replace(roles, label="1") if unsaid and _starts_with_label(table) else roles
    if fitting and not roles.sequence and not roles.window:
        candidates = roles.choose(table.schema.names(), table.incidental) + roles.time
        found = packed.find(table, [name for name in candidates if name in table.schema], roles.id)
        roles = replace(roles, sequence=found if set(found) - set(roles.time) else [])
    if fitting:
        table.require(roles.sequence)
    cells = [name for name in roles.sequence if name in table.schema]
    return packed.unpack(table, cells) if cells else table, roles


def collect(
    table: Table, roles: Roles, fields: list[str], carried: list[str]
) -> tuple[pl.DataFrame, np.ndarray | None]:
    """The rows, and the real steps in each if a column gives them."""
    rows = table.collect([*roles.keys, *fields, *carried, *filter(None, [roles.length])])
    refuse_totals(rows, table, roles.id, *roles.time[:1])
    if roles.length is None:
        return rows, None
    lengths = as_numbers(rows[roles.length], rows[ROW], table)
    room: np.ndarray | int = len(fields)
    if not roles.wide:
        lists = rows.select(pl.selectors.list() | pl.selectors.array()).to_series()
        room = lists.cast(pl.List(lists.dtype.inner)).list.len().fill_null(0).to_numpy()  # type: ignore[attr-defined]
    bad = pl.Series(~((lengths % 1 == 0) & (lengths >= 0) & (lengths <= room)))
    table.refuse(
        bad,
        rows[roles.length],
        rows[ROW],
        "is not a length that its row can hold",
        "Correct those rows.",
    )
    return rows.drop(pl.selectors.by_name(roles.length)), lengths.astype(np.int64)

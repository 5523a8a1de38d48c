"""Decide which columns are categories, which are numbers, and which are set aside."""

import re
from typing import NamedTuple

import polars as pl

from seqpress.data.cells import as_text
from seqpress.data.numbers import holds_numbers
from seqpress.data.roles import Roles, check_names
from seqpress.data.table import Table
from seqpress.errors import SeqpressError, listing

DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([T ]\d|$)"
CODE = re.compile(
    r"(?i:(^|[\W_])(id|code|key|no|sku|zip|type|category)s?)$"  # hero_id
    r"|[a-z](Id|ID|Code|Type)s?$"  # heroId
    r"|(?i:[^\x00-\x7f]id)$|编号|编码|代码|类型"
)
FEWEST_UNIQUE = 20  # rows; in a smaller table, distinct values prove nothing


class Sorting(NamedTuple):
    categories: list[str]
    numbers: list[str]
    notes: dict[str, str]  # why a column is no field, or why integers are a category


def _integers(column: pl.Series) -> pl.Series | None:
    if not column.dtype.is_integer():
        column = column.fill_nan(None) if column.dtype.is_float() else column
        if not as_text(column.drop_nulls().head(100)).str.contains(r"^-?\d+(\.0)?$").all():
            return None
        text = as_text(column).str.strip_suffix(".0")
        column = text.cast(pl.Int128, strict=False)
        if column.null_count() > text.null_count():
            return None
    return column.drop_nulls() if column.null_count() < len(column) else None


def _is_serial(name: str, integers: pl.Series) -> bool:
    """Whether these label rows, if all differ. Amounts so close together would repeat."""
    values = integers.cast(pl.Float64).to_numpy()
    extent, count = values.max() - values.min(), len(values)
    return bool(
        CODE.search(name)
        or re.search(r"(?i)num(ber)?$|号$", name)
        or extent < max(2 * count, count**2 / 20)
    )


def _is_unique(column: pl.Series) -> bool:
    return (
        len(column) >= FEWEST_UNIQUE
        and column.head(1000).is_unique().all()
        and column.is_unique().all()
    )


def _judge(column: pl.Series, from_text: bool) -> tuple[str, str | None, str | None]:
    """Its kind, a remark on that, and a reason to set it aside."""
    dtype, name = column.dtype, column.name
    written = from_text and dtype == pl.String
    numeric = (
        dtype.is_numeric() or dtype in (pl.Duration, pl.Null) or (written and holds_numbers(column))
    )
    dated = dtype == pl.String and column.count() and column.str.contains(DATE).all()
    if not numeric and (dtype.is_temporal() or dated):
        return "date", None, "a further date"
    integers = _integers(column) if numeric and dtype != pl.Duration else None
    kind, remark = "number" if numeric else "category", None
    if integers is not None and CODE.search(name):
        kind, remark = "category", f"named like a code; --numeric {name} takes it as a number"
    if len(column) > 1 and column.eq_missing(column.head(1)).all():
        return kind, remark, "constant"
    labels = not numeric or (integers is not None and _is_serial(name, integers))
    return kind, remark, "different in every row" if labels and _is_unique(column) else None


def sort_columns(rows: pl.DataFrame, names: list[str], roles: Roles, from_text: bool) -> Sorting:
    """A column that the user names is always a field, and so is the only one."""
    check_names(roles.categorical, names, "categorical")
    check_names(roles.numeric, names, "numeric")
    sorting, named = Sorting([], [], {}), set(roles.fields or [])
    for name in names:
        if name in roles.categorical or name in roles.numeric:
            (sorting.categories if name in roles.categorical else sorting.numbers).append(name)
            continue
        kind, remark, reason = _judge(rows[name], from_text)
        if kind == "date" and name in named:
            raise SeqpressError(
                f"{listing([name])} holds dates, which can be time= but not a field."
            )
        if kind == "date" or (reason and name not in named and len(names) > 1):
            sorting.notes[name] = f"{reason}: not a field"
            continue
        (sorting.categories if kind == "category" else sorting.numbers).append(name)
        if remark:
            sorting.notes[name] = remark
    return sorting


def incidental_notes(table: Table, roles: Roles) -> dict[str, str]:
    unnamed = {name: why for name, why in table.incidental.items() if name not in roles.named}
    return {name: f"{why}: not a field" for name, why in unnamed.items()}


def describe_columns(heading: str, lines: list[tuple[str, str]], notes: dict[str, str]) -> str:
    described = {name: f"{role}; {notes[name]}" if name in notes else role for name, role in lines}
    described |= {name: note for name, note in notes.items() if name not in described}
    width = max(map(len, described), default=0)
    return "\n".join([heading, *(f"  {name:{width}}  {role}" for name, role in described.items())])

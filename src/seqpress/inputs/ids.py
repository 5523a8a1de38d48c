"""The ids of entities. A typed column keeps its type, and a text file's is inferred once."""

from dataclasses import replace
from itertools import cycle

import numpy as np
import polars as pl

from seqpress.io.cells import as_text
from seqpress.io.joined_ids import JOINT, id_parts, is_joined, join_parts, part_names, with_parts
from seqpress.io.numbers import MISSING
from seqpress.io.table import Table
from seqpress.io.time_columns import SKIP

NO_ID = "\0item"  # the key of entities that are known by their position alone
INTEGER = "integer"
FLOAT = "float"
TEXT = "text"
MISSING_MARKS = [*MISSING, "<na>", "(null)", "nil", "?", ".", "-", "--"]
WHOLE_FLOAT = r"^(-?\d+)\.0+$"  # pandas writes 7 as 7.0 once a column has had gaps
NUMBERED = r"^-?\d+(\.0+)?$"
SCIENTIFIC = r"^\d\.\d+[eE]\+\d\d$"
EXACT_BITS: dict[type, int] = {pl.Float16: 11, pl.Float32: 24, pl.Float64: 53}


def id_type_of(ids: pl.Series) -> str:
    if is_joined(ids):
        return JOINT.join(map(id_type_of, id_parts(ids)))
    if ids.dtype.is_integer():
        return INTEGER
    return FLOAT if ids.dtype.is_float() else TEXT


def _as_integers(text: pl.Series) -> pl.Series:
    """Null where an id would not come back as it is spelled: 007 is not 7."""
    integers = text.cast(pl.Int64, strict=False)
    if integers.null_count() > text.null_count():
        text = text.str.replace(WHOLE_FLOAT, "$1")
        integers = text.cast(pl.Int64, strict=False)
    return integers.set(integers.cast(pl.String).ne_missing(text), None)


def _marks_among_digits(text: pl.Series) -> pl.Series | None:
    """Where a word such as NA stands for a missing id, which only numbered ids make certain."""
    first = text.head(100)
    if not (first.str.contains(NUMBERED) | first.str.to_lowercase().is_in(MISSING_MARKS)).all():
        return None
    words = ~text.str.contains(NUMBERED).fill_null(True)
    if words.any() and not words.all():
        return words if text.filter(words).str.to_lowercase().is_in(MISSING_MARKS).all() else None
    return None


def _without_marks(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        return column.fill_nan(None)
    if column.dtype != pl.String:
        return column
    marks = _marks_among_digits(column)
    return column if marks is None else column.set(marks, None)


def _each_part(column: pl.Series, table: Table) -> list[tuple[pl.Series, Table]]:
    """The parts of a joined id, each with a table that has its type. One type holds for all."""
    types = cycle(part_names(table.id_type) or [None])
    return [(part, replace(table, id_type=next(types))) for part in id_parts(column)]


def typed_ids(column: pl.Series, table: Table) -> pl.Series:
    """Null where an id is missing, or is not of the type that `table` must keep to."""
    if is_joined(column):
        return with_parts(column, (typed_ids(*x) for x in _each_part(column, table)))
    if not (table.separator and table.id_type) or column.name == NO_ID:
        if column.dtype != pl.String or table.is_typed:
            return _without_marks(column)
        if not (integers := _as_integers(column)).has_nulls():
            return integers
        column = _without_marks(column)
        return integers if integers.null_count() == column.null_count() else column
    if table.id_type == TEXT:
        return _without_marks(as_text(column))
    if table.id_type == FLOAT:
        return column.cast(pl.Float64, strict=False).fill_nan(None)
    return column if column.dtype.is_integer() else _as_integers(as_text(column))


def _refuse_rounded(ids: pl.Series, rows: pl.Series, table: Table) -> None:
    """Rounding merges entities."""
    if ids.dtype.is_float():
        rounded = ids.abs() >= 2.0 ** EXACT_BITS[ids.dtype.base_type()]
    elif ids.dtype == pl.String and table.separator:
        rounded = ids.str.contains(SCIENTIFIC)
    else:
        return
    advice = "Save the ids as integers or as text, in every file."
    problem = "has lost digits as a floating-point number"
    table.refuse(rounded.fill_null(False), ids, rows, problem, advice)


def check_ids(column: pl.Series, rows: pl.Series, table: Table) -> pl.Series:
    if is_joined(column):
        parts = (check_ids(part, rows, own) for part, own in _each_part(column, table))
        return with_parts(column, parts)
    if column.dtype.is_nested() or column.dtype == pl.Object:
        as_text(column)  # which refuses it
    ids = typed_ids(column, table)
    if ids.has_nulls():
        text = as_text(column)
        missing = ids.is_null() & text.str.to_lowercase().is_in(MISSING_MARKS).fill_null(True)
        table.refuse(missing, column, rows, "is empty", f"Give those rows an id, or {SKIP}.")
        advice = (
            "Correct those rows. If ids may be any text, pass a frame or a Parquet file in which "
            "they are strings, or fit on such ids."
        )
        table.refuse(ids.is_null(), column, rows, "is no number like the other ids", advice)
    _refuse_rounded(column if column.dtype.is_float() else ids, rows, table)
    return ids


def _respelled(known: pl.Series, ids: pl.Series, rows: pl.Series, table: Table) -> pl.Series:
    """Undo what pandas does to ids, and refuse what a spreadsheet does."""
    spellings = as_text(known.unique() if id_type_of(known) == TEXT else known.clear())
    if ids.dtype == pl.String and not spellings.str.contains(WHOLE_FLOAT).any():
        ids = ids.str.replace(WHOLE_FLOAT, "$1")
    widths = spellings.str.len_bytes()
    if widths.n_unique() == 1 and spellings.str.contains(r"^0\d+$").any():
        text = as_text(ids)
        short = (text.str.len_bytes() < widths[0]) & text.str.contains(r"^\d+$")
        advice = f'Write them as the input does, such as "{spellings.min()!s}".'
        table.refuse(short.fill_null(False), ids, rows, "has lost its leading zeros", advice)
    return ids


def ids_like(known: pl.Series, ids: pl.Series, rows: pl.Series, table: Table) -> pl.Series:
    """The ids of a further table. In a text file, they take the type of the `known` ones."""
    if is_joined(ids):
        pairs = zip(id_parts(known), _each_part(ids, table), strict=True)
        return with_parts(ids, (ids_like(ours, x, rows, own) for ours, (x, own) in pairs))
    id_type = table.id_type or (id_type_of(known) if len(known) else None)
    return check_ids(_respelled(known, ids, rows, table), rows, replace(table, id_type=id_type))


def places_among(known: pl.Series, ids: pl.Series) -> np.ndarray:
    """Where each id is among the distinct `known` ones, or -1."""
    if known.dtype == ids.dtype and known.equals(ids):
        return np.arange(len(ids))
    if known.dtype != ids.dtype or not known.dtype.is_integer():
        known = as_text(known)
        ids = as_text(ids)
    places = np.arange(len(known))
    return ids.replace_strict(known, places, default=-1, return_dtype=pl.Int64).to_numpy()


def in_common_type(columns: list[pl.Series], name: str) -> list[pl.Series]:
    """The ids of several tables, under one name: integers if all are numbers, and else text."""
    by_part = zip(*map(id_parts, columns), strict=True)
    converted = zip(*(_in_one_type(list(parts)) for parts in by_part), strict=True)
    return [join_parts(parts, name) for parts in converted]


def _in_one_type(columns: list[pl.Series]) -> list[pl.Series]:
    dtypes = {column.dtype for column in columns} - {pl.Null()}
    if len(dtypes) <= 1:
        return [column.cast(next(iter(dtypes), pl.Null)) for column in columns]
    if all(dtype.is_numeric() for dtype in dtypes):
        integers = [column.cast(pl.Int64, strict=False) for column in columns]
        if all(x.eq_missing(y).all() for x, y in zip(integers, columns, strict=True)):
            return integers
    return list(map(as_text, columns))

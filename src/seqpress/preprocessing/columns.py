"""Decide which columns are categories, which are numbers, and which are set aside."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError, listing
from seqpress.inputs.fitted_time import FittedTime
from seqpress.inputs.further_dates import counts_time, is_spelled_like_times
from seqpress.inputs.name_hints import CODE, QUANTITY, TIME, hint, is_numbering
from seqpress.inputs.packed import refuse_packed
from seqpress.inputs.roles import Roles, check_names
from seqpress.io.cells import as_text
from seqpress.io.date_text import spells_dates
from seqpress.io.numbers import CURRENCY, MISSING, holds_numbers, spells_numbers
from seqpress.io.table import ROW, Table
from seqpress.preprocessing.codes import look_like_codes
from seqpress.preprocessing.rich_fields import looks_like_text, repeats_often

CATEGORY = "category"
NUMBER = "number"
DATE = "date"
TEXT = "text"
FURTHER_DATE = "a further date: not a field"
FEWEST_UNIQUE = 20  # rows; in a smaller table, distinct values prove nothing
PRICE_TIERS = 5  # so many strings such as "$5" may be the names of categories


class ColumnTypes(NamedTuple):
    categories: list[str]
    numbers: list[str]
    notes: dict[str, str]  # why a column is no field, or why integers are a category
    texts: Sequence[str] = ()  # one whose values recur is among the categories too


class Verdict(NamedTuple):
    kind: str
    remark: str | None = None
    set_aside: str | None = None  # why it is no field, unless the user names it


@dataclass(frozen=True)
class Sample:
    """The rows that a fit looks at, and what is known about them."""

    rows: pl.DataFrame
    table: Table
    from_text: bool
    owners: np.ndarray | None = None  # each row's entity, where rows are events
    times: np.ndarray | None = None
    fitted_time: FittedTime | None = None
    values_decide: bool = True  # whether integers may be taken as codes for their values alone
    takes_text: bool = False


def _integers(column: pl.Series) -> pl.Series | None:
    if not column.dtype.is_integer():
        column = column.fill_nan(None) if column.dtype.is_float() else column
        if column.dtype == pl.String:
            column = column.set(column.str.to_lowercase().is_in(MISSING).fill_null(False), None)
        if not as_text(column.drop_nulls().head(100)).str.contains(r"^-?\d+(\.0)?$").all():
            return None
        text = as_text(column).str.strip_suffix(".0")
        column = text.cast(pl.Int128, strict=False)
        if column.null_count() > text.null_count():
            return None
    return column if column.null_count() < len(column) else None


def _is_unique(column: pl.Series) -> bool:
    return (
        len(column) >= FEWEST_UNIQUE
        and column.head(1000).is_unique().all()
        and column.is_unique().all()
    )


def _is_serial(name: str, values: np.ndarray, sample: Sample) -> bool:
    """Whether integers that all differ count the rows. A meter's readings all differ too."""
    if hint(name) == QUANTITY:
        return False
    if is_numbering(name):
        return True
    extent = np.nanmax(values) - np.nanmin(values)
    if sample.owners is not None and not sample.owners.any():  # one entity
        return bool(extent < len(values))
    if extent < 2 * max(len(values), np.ptp(sample.rows[ROW].to_numpy())):
        return True
    if sample.times is None or sample.owners is None:
        return False
    # Order numbers rise through time whoever orders, and each entity's meter rises by itself.
    order = np.argsort(values)
    switches = np.mean(np.diff(sample.owners[order]) != 0)
    return bool(switches > 0.1 and np.all(np.diff(sample.times[order]) >= 0))


def _code_reason(name: str, values: np.ndarray, sample: Sample) -> str | None:
    if name in sample.table.categorical:
        return "a category in its table"
    if hint(name) == CODE:
        return "named like a code"
    if hint(name) is None and sample.values_decide and np.nanmax(np.abs(values)) < 2**53:
        integers = np.nan_to_num(values).astype(np.int64)
        return "its values look like codes" if look_like_codes(integers, sample.owners) else None
    return None


def _judge_numbers(column: pl.Series, sample: Sample) -> Verdict:
    name = column.name
    if column.dtype in (pl.Duration, pl.Null):
        return Verdict(NUMBER)
    values = column.cast(pl.Float64, strict=False).to_numpy()
    named = hint(name)
    if sample.owners is not None and named in (None, TIME):
        finite = values[np.isfinite(values)]
        if counts_time(finite, name, named == TIME, sample.fitted_time):
            return Verdict(DATE)
    if _integers(column) is None:
        return Verdict(CATEGORY if name in sample.table.categorical else NUMBER)
    verdict = Verdict(NUMBER)
    if reason := _code_reason(name, values, sample):
        verdict = Verdict(CATEGORY, f"{reason}; --numeric {name} takes it as a number")
    if _is_unique(column) and (reason or _is_serial(name, values, sample)):
        return verdict._replace(set_aside="different in every row")
    return verdict


def _means_numbers(text: pl.Series, from_text: bool) -> bool:
    if hint(text.name) == QUANTITY and from_text:
        return spells_numbers(text)
    if from_text:
        return holds_numbers(text)
    # Typed strings are categories, unless they are plainly money.
    has_marks = text.drop_nulls().head(100).str.contains(CURRENCY).any()
    return has_marks and spells_numbers(text) and text.n_unique() > PRICE_TIERS


def _judge(column: pl.Series, sample: Sample) -> Verdict:
    dtype = column.dtype
    is_text = dtype == pl.String
    if is_spelled_like_times(column, sample.table, sample.fitted_time):
        return Verdict(DATE)
    if dtype.is_numeric() or dtype in (pl.Duration, pl.Null):
        verdict = _judge_numbers(column, sample)
    elif dtype.is_temporal() or (is_text and spells_dates(column)):
        return Verdict(DATE)
    elif is_text and _means_numbers(column, sample.from_text):
        verdict = _judge_numbers(column, sample)
    else:
        if is_text:
            refuse_packed(column, sample.table)
        is_wordy = is_text or dtype in (pl.Categorical, pl.Enum)
        if sample.takes_text and is_wordy and looks_like_text(as_text(column)):
            return Verdict(TEXT, f"--categorical {column.name} takes it as a category alone")
        verdict = Verdict(CATEGORY, None, "different in every row" if _is_unique(column) else None)
    if len(column) > 1 and column.eq_missing(column.head(1)).all():
        return verdict._replace(set_aside="constant")
    return verdict


def infer_column_types(sample: Sample, names: list[str], roles: Roles) -> ColumnTypes:
    """A column that the user names is always a field, and so is the only one."""
    check_names(roles.categorical, names, "categorical")
    check_names(roles.numeric, names, "numeric")
    check_names(roles.text, names, "text")
    texts: list[str] = []
    types = ColumnTypes(categories=[], numbers=[], notes={}, texts=texts)
    named = set(roles.fields or [])
    for name in names:
        if name in roles.vectors:
            continue
        if name in (*roles.categorical, *roles.numeric, *roles.dates):
            (types.categories if name in roles.categorical else types.numbers).append(name)
            continue
        verdict = Verdict(TEXT) if name in roles.text else _judge(sample.rows[name], sample)
        if verdict.kind == DATE and name in named:
            raise SeqpressError(
                f"{listing([name])} holds dates, which can be time= but not a field. "
                "If they are no dates, name the column in numeric= or categorical=."
            )
        if verdict.kind == DATE:
            types.notes[name] = FURTHER_DATE
        elif verdict.set_aside and name not in named and len(names) > 1:
            types.notes[name] = f"{verdict.set_aside}: not a field"
        else:
            {CATEGORY: types.categories, NUMBER: types.numbers, TEXT: texts}[verdict.kind].append(
                name
            )
            if verdict.kind == TEXT and repeats_often(sample.rows[name]):
                types.categories.append(name)
            if verdict.remark:
                types.notes[name] = verdict.remark
    return types


def incidental_notes(table: Table, roles: Roles) -> dict[str, str]:
    unnamed = {name: why for name, why in table.incidental.items() if name not in roles.named}
    return {name: f"{why}: not a field" for name, why in unnamed.items()}


def describe_columns(heading: str, lines: list[tuple[str, str]], notes: dict[str, str]) -> str:
    described = {name: f"{role}; {notes[name]}" if name in notes else role for name, role in lines}
    described |= {name: note for name, note in notes.items() if name not in described}
    width = max(map(len, described), default=0)
    return "\n".join([heading, *(f"  {name:{width}}  {role}" for name, role in described.items())])

"""Flat rows, as a matrix or a table: their codes and scaled numbers, and the way back."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from seqpress.data.cells import as_numbers
from seqpress.data.fields import Category, Fields, Log, sort_columns
from seqpress.data.histories import check_ids
from seqpress.data.readers import ROW, Table
from seqpress.data.roles import Roles, check_names
from seqpress.data.scaling import HUGE
from seqpress.errors import SeqpressError

VOCABULARY = 1_000  # each category is an input of its own, so a field keeps fewer than in a log
MEASURED = 20_000  # rows that set the scales
TAIL = 10.0  # scaled values grow logarithmically beyond this
ALIKE_COLUMNS, ALIKE_SHARE = 16, 0.75


class Rows(NamedTuple):
    """A table's fields, with the numbers apart; a matrix has nothing else."""

    numbers: np.ndarray  # (rows, numbers), NaN where missing
    others: pl.DataFrame
    ids: pl.Series | None = None

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(self.numbers[rows], self.others[rows] if self.others.width else self.others)


def split_columns(
    table: Table, roles: Roles, categorical: Collection[str]
) -> tuple[pl.DataFrame, list[str], list[str]]:
    """At fit: the table's rows, and which of its columns are categories, and which numbers."""
    roles.check(table.schema.names())
    names = roles.choose(table.schema.names())
    check_names(categorical, names, "categorical")
    rows = table.collect(roles.keys + names)
    categories, numbers, _ = sort_columns(rows, names, categorical, bool(table.separator))
    if rows.is_empty() or not categories + numbers:
        raise SeqpressError(f"There is nothing to learn from: {table.name} has no row or no field.")
    return rows, categories, numbers


def to_rows(
    rows: pl.DataFrame,
    categories: list[str],
    numbers: list[str],
    id: str | None,
    separator: str | None,
) -> Rows:
    matrix = np.empty((len(numbers), len(rows)))
    for column, name in zip(matrix, numbers, strict=True):
        column[:] = as_numbers(rows[name], rows[ROW], separator)
    return Rows(
        matrix.T,
        rows.select(pl.selectors.by_name(categories)),
        check_ids(rows[id], rows[ROW]) if id else None,
    )


def _scales(numbers: np.ndarray, how: str) -> tuple[np.ndarray, np.ndarray, str]:
    """Each column's centre and unit. A few wild values set neither."""
    ordered = np.sort(np.array(numbers[:MEASURED].T, np.float64, order="C").clip(-HUGE, HUGE))
    counts = np.maximum((~np.isnan(ordered)).sum(1, keepdims=True), 1)
    ordered[np.isnan(ordered[:, 0]), 0] = 0
    low, high = (
        np.take_along_axis(ordered, at, 1) for at in (counts // 1000, counts - 1 - counts // 1000)
    )
    spread = np.where(high > low, high - low, np.inf)
    tame = ordered.clip(low - spread, high + spread)
    centre, deviation = np.nanmean(tame, 1), np.nanstd(tame, 1)
    extent = np.nanmax(tame, 1) - tame[:, 0]
    varies = extent > 0
    if how == "auto":  # many columns of one range, such as pixels, are measured in one unit already
        alike = np.count_nonzero(extent > extent.max(initial=0) / 2)
        how = "range" if alike >= max(ALIKE_COLUMNS, ALIKE_SHARE * varies.sum()) else "standard"
    unit = {"standard": deviation, "range": extent, "shared": varies * 1.0}[how]
    if varies.any():
        unit = unit * np.sqrt(np.mean((deviation[varies] / unit[varies]) ** 2))
    return centre, np.where(varies, unit, max(unit.max(initial=0), 1.0)), how


@dataclass(frozen=True)
class Columns:
    order: list[str]  # every field, as in the input
    categories: list[Category]
    numbers: list[str]
    centre: np.ndarray
    unit: np.ndarray
    scale: str
    is_table: bool

    @classmethod
    def fit(
        cls, rows: Rows, numbers: list[str], order: list[str], scale: str, is_table: bool
    ) -> Self:
        categories = [Category.fit(column, VOCABULARY) for column in rows.others]
        return cls(order, categories, numbers, *_scales(rows.numbers, scale), is_table)

    def encode(self, rows: Rows, log: Log) -> tuple[np.ndarray, np.ndarray]:
        codes = np.empty((len(rows.numbers), 0), np.int32)
        if self.categories:
            codes = Fields([], self.categories, []).encode(rows.others, None, log)[0]
        kind = rows.numbers.dtype
        with np.errstate(over="ignore"):
            scaled = (rows.numbers - self.centre.astype(kind)) / self.unit.astype(kind)
        if (far := np.abs(scaled) > TAIL).any():
            excess = np.log1p(np.abs(scaled[far]) - TAIL).clip(max=30)
            scaled[far] = np.copysign(TAIL + excess, scaled[far])
        return codes, np.ascontiguousarray(scaled, np.float32)

    def decode(self, codes: np.ndarray, scaled: np.ndarray) -> np.ndarray | pl.DataFrame:
        numbers = scaled * self.unit + self.centre
        if not self.is_table:
            return numbers
        columns = [field.decode(codes[:, i]) for i, field in enumerate(self.categories)]
        columns += [
            pl.Series(name, x, nan_to_null=True)
            for name, x in zip(self.numbers, numbers.T, strict=True)
        ]
        return pl.DataFrame(columns)[self.order]

    def describe(self) -> str:
        scale = {
            "standard": "standardised",
            "range": "scaled by its range",
            "shared": "on one scale",
        }
        taken = {x.name: f"category of {len(x.vocabulary):,} values" for x in self.categories}
        shown = [name for name in self.order if name in taken or len(self.numbers) <= 30]
        width = max(map(len, shown), default=0)
        lines = [f"  {name:{width}}  {taken.get(name, 'number')}" for name in shown]
        heading = (
            f"Flat rows of {len(self.categories):,} categories and {len(self.numbers):,} numbers"
        )
        return "\n".join([f"{heading}, each number {scale[self.scale]}.", *lines])

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> Self:
        state = state | {"categories": [Category(**field) for field in state["categories"]]}
        return cls(**state)

"""Flat rows, as a matrix or a table: their codes and scaled numbers, and the way back."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError
from seqpress.inputs.ids import check_ids, id_type_of
from seqpress.inputs.incomplete import complete_rows
from seqpress.inputs.roles import Roles
from seqpress.inputs.static import STATIC
from seqpress.io.numbers import as_numbers
from seqpress.io.table import ROW, Log, Table
from seqpress.io.totals import refuse_totals
from seqpress.persistence.records import stored_as
from seqpress.preprocessing.aggregates import Aggregates, flat_aggregates
from seqpress.preprocessing.columns import (
    ColumnTypes,
    Sample,
    describe_columns,
    incidental_notes,
    infer_column_types,
)
from seqpress.preprocessing.dataset import Cells, EncodedDataset
from seqpress.preprocessing.fields import LARGEST, Category, encode_categories
from seqpress.preprocessing.plain_table import PlainTable
from seqpress.preprocessing.scaling import HUGE, robust_bounds
from seqpress.ragged import ONLY_TABLE, Layout, Ragged, RaggedDict

VOCABULARY = 1_000  # each category is an input of its own, so a field keeps fewer than in a log
MEASURED = 20_000  # rows that set the scales
TAIL = 10.0  # scaled values grow logarithmically beyond this
JUDGED_COLUMNS = 50
BATCH_VALUES = 2**21
WIDEST_LAYER = 512  # by default
ALIKE_COLUMNS = 16
ALIKE_SHARE = 0.75


class Rows(NamedTuple):
    """A table's fields, with the numbers apart; a matrix has nothing else."""

    numbers: np.ndarray  # (rows, numbers), NaN where missing
    others: pl.DataFrame
    ids: pl.Series | None = None

    def take(self, rows: np.ndarray) -> "Rows":
        others = self.others[rows] if self.others.width else self.others
        return Rows(self.numbers[rows], others, None if self.ids is None else self.ids.gather(rows))


def infer_rows(table: Table, roles: Roles) -> tuple[Rows, ColumnTypes, list[str]]:
    """At fit: the table's rows, what its columns are, and the order of the fields."""
    table = complete_rows(table, roles.id).aligned(roles.named)
    roles.check(table.schema.names())
    names = roles.choose(table.schema.names(), table.incidental)
    rows = table.collect(roles.keys + names)
    # Among many columns, such as pixels or counts of words, some would look like codes by chance.
    sample = Sample(rows, table, bool(table.separator), values_decide=len(names) <= JUDGED_COLUMNS)
    types = infer_column_types(sample, names, roles)
    # A pixel that is always black is still part of the picture.
    constant = [name for name, note in types.notes.items() if note.startswith("constant")]
    if len(types.numbers) >= ALIKE_COLUMNS and constant:
        types = infer_column_types(sample, names, replace(roles, fields=constant))
    types.notes.update(incidental_notes(table, roles))
    fields = {*types.categories, *types.numbers}
    if rows.is_empty() or not fields:
        raise SeqpressError(f"There is nothing to learn from: {table.name} has no row or no field.")
    found = _to_rows(rows, types.categories, types.numbers, roles.id, table)
    return found, types, [name for name in names if name in fields]


def read_rows(table: Table, categories: list[str], numbers: list[str], id: str | None) -> Rows:
    names = [*filter(None, [id]), *categories, *numbers]
    return _to_rows(
        complete_rows(table, id).aligned(names).collect(names), categories, numbers, id, table
    )


def _to_rows(
    rows: pl.DataFrame, categories: list[str], numbers: list[str], id: str | None, table: Table
) -> Rows:
    refuse_totals(rows, table, id)
    matrix = np.empty((len(numbers), len(rows)))
    for column, name in zip(matrix, numbers, strict=True):
        column[:] = as_numbers(rows[name], rows[ROW], table)
    ids = check_ids(rows[id], rows[ROW], table) if id else None
    return Rows(matrix.T, rows.select(pl.selectors.by_name(categories)), ids)


def _scales(numbers: np.ndarray, how: str) -> tuple[np.ndarray, np.ndarray, str]:
    """Each column's centre and unit. A few wild values set neither."""
    ordered = np.sort(np.array(numbers[:MEASURED].T, np.float64, order="C").clip(-HUGE, HUGE))
    counts = np.maximum((~np.isnan(ordered)).sum(1), 1)
    ordered[np.isnan(ordered[:, 0]), 0] = 0
    low, high = robust_bounds(ordered, counts)
    tame = ordered.clip(low[:, None], high[:, None])
    centre = np.nanmean(tame, 1)
    deviation = np.nanstd(tame, 1)
    extent = np.nanmax(tame, 1) - tame[:, 0]
    varies = extent > 0
    if how == "auto":  # many columns of one range, such as pixels, are measured in one unit already
        alike = np.count_nonzero(extent > extent.max(initial=0) / 2)
        how = "range" if alike >= max(ALIKE_COLUMNS, ALIKE_SHARE * varies.sum()) else "standard"
    unit = {"standard": deviation, "range": extent, "shared": varies * 1.0}[how]
    if varies.any():
        unit = unit * np.sqrt(np.mean((deviation[varies] / unit[varies]) ** 2))
    return centre, np.where(varies, unit, max(unit.max(initial=0), 1.0)), how


@stored_as("order categories numbers centre unit scale is_table notes id_type tail")
@dataclass(frozen=True)
class RowPreprocessor:
    order: list[str]  # every field, as in the input
    categories: list[Category]
    numbers: list[str]
    centre: np.ndarray
    unit: np.ndarray
    scale: str
    is_table: bool
    notes: dict[str, str]
    id_type: str | None
    tail: float = TAIL

    @classmethod
    def fit(
        cls, rows: Rows, types: ColumnTypes, order: list[str], scale: str, is_table: bool
    ) -> Self:
        categories = [Category.fit(column, VOCABULARY) for column in rows.others]
        centre, unit, scale = _scales(rows.numbers, scale)
        return cls(
            order=order,
            categories=categories,
            numbers=types.numbers,
            centre=centre,
            unit=unit,
            scale=scale,
            is_table=is_table,
            notes=types.notes,
            id_type=None if rows.ids is None else id_type_of(rows.ids),
        )

    def extended(self, rows: Rows) -> Self:
        """With the new categories of newer rows."""
        categories = [x.extended(rows.others[x.name], [], VOCABULARY) for x in self.categories]
        return replace(self, categories=categories)

    @property
    def layout(self) -> Layout:
        sizes = [field.size for field in self.categories]
        return Layout(categories=sizes, values=len(self.numbers), clock=[], length=1)

    @property
    def layouts(self) -> dict[str, Layout]:
        return {ONLY_TABLE: self.layout}

    def encode(self, rows: Rows, log: Log) -> "RowDataset":
        codes = np.empty((len(rows.numbers), 0), np.int32)
        if self.categories:
            codes = encode_categories(self.categories, rows.others, log)
        return RowDataset(rows, self, self.scaled(codes, rows.numbers))

    def scaled(self, codes: np.ndarray, numbers: np.ndarray) -> Ragged:
        kind = numbers.dtype
        with np.errstate(over="ignore"):
            scaled = (numbers - self.centre.astype(kind)) / self.unit.astype(kind)
        if (far := np.abs(scaled) > self.tail).any():
            excess = np.log1p(np.abs(scaled[far]) - self.tail).clip(max=30)
            scaled[far] = np.copysign(self.tail + excess, scaled[far])
        return Ragged(codes, np.ascontiguousarray(scaled, np.float32), np.arange(len(codes) + 1))

    def decode(self, codes: np.ndarray, scaled: np.ndarray) -> Any:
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
        lines = [(name, taken.get(name, "number")) for name in shown]
        heading = (
            f"Flat rows of {len(self.categories):,} categories and {len(self.numbers):,} numbers"
        )
        return describe_columns(f"{heading}, each number {scale[self.scale]}.", lines, self.notes)


@dataclass(frozen=True)
class RowDataset(EncodedDataset):
    """Each row is a sequence of one event."""

    rows: Rows
    preprocessor: RowPreprocessor
    data: Ragged

    def __len__(self) -> int:
        return len(self.data)

    @property
    def keys(self) -> pl.DataFrame | None:
        return None if self.rows.ids is None else self.rows.ids.to_frame()

    @property
    def field_names(self) -> list[str]:
        return self.preprocessor.order

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, rows=self.rows.take(rows), data=self.data.take(rows))

    def batches(self) -> Iterator[RaggedDict]:
        size = batch_rows(self.preprocessor.layout)
        data = RaggedDict.of(self.data)
        return (data.take(slice(at, at + size)) for at in range(0, max(len(self), 1), size))

    def table(self, name: str) -> Self:
        return self

    def aggregates(self) -> Aggregates:
        fitted = self.preprocessor
        return flat_aggregates(
            fitted.categories, self.data.codes, fitted.numbers, self.rows.numbers
        )

    def plain_tables(self) -> dict[str, PlainTable]:
        table = PlainTable(
            kind=STATIC,
            events=replace(self.data, numbers=self.rows.numbers.clip(-LARGEST, LARGEST)),
            rows=np.arange(len(self)),
            entities=np.arange(len(self)),
            categories=self.preprocessor.categories,
            numbers=self.preprocessor.numbers,
        )
        return {ONLY_TABLE: table}

    def edited_batch(self, histories: np.ndarray, name: str, edited: PlainTable) -> RaggedDict:
        return RaggedDict.of(self.preprocessor.scaled(edited.events.codes, edited.events.numbers))

    def cells(self, decoded: Ragged) -> Cells:
        """Numbers, then categories, which is the order of the network's losses too."""
        fitted = self.preprocessor
        table = replace(fitted, is_table=True).decode(decoded.codes, decoded.numbers)
        numbers = zip(fitted.numbers, self.rows.numbers.T, strict=True)
        values = [*(pl.Series(name, x, nan_to_null=True) for name, x in numbers), *self.rows.others]
        expected = [table[column.name] for column in values]
        return Cells(np.arange(len(self)), pl.DataFrame(), values, expected)

    def loss_cells(self, expected: Ragged, losses: np.ndarray) -> tuple[Cells, np.ndarray]:
        return self.cells(expected), losses


def batch_rows(layout: Layout) -> int:
    """Rows that are worth one call, and bound its memory."""
    return max(BATCH_VALUES // max(layout.values + sum(layout.categories), WIDEST_LAYER), 1)

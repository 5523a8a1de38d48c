"""Category and number fields: which columns they are, and their codes and scales."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from seqpress.errors import listing
from seqpress.io.cells import as_text
from seqpress.io.numbers import as_numbers
from seqpress.io.table import ROW, Log, Table
from seqpress.persistence.records import stored_as
from seqpress.preprocessing.scaling import GROUP_ROWS, Scaler

VOCABULARY = 50_000  # a field keeps its commonest values; the rest count as unknown
MANY = 128  # values of a field, and entities, from which a value must be shared
FEWEST_HOLDERS = 3  # entities
LARGEST = 1e30  # of which a sum still fits into float32
SCALING_GROUPS = 1_000  # the most categories that a number is scaled within
SCALING_FIELDS = 32  # the most category fields that are tried for that
EXPLAINED = 0.5  # of a number's variance, above which it is scaled within a category


def _spelled(column: pl.Series, boolean: bool) -> pl.Series:
    text = as_text(column)
    if boolean and column.dtype != pl.Boolean:
        return text.str.to_lowercase().replace({"1": "true", "0": "false"})
    return text


def _shared_values(column: pl.Series, owners: np.ndarray | None) -> pl.Series:
    """Without values that name an entity, as a device's id does.

    They tell nothing of other entities, and would let the model memorise each fitted one's future.
    """
    if owners is None or column.n_unique() <= MANY or np.count_nonzero(np.diff(owners)) < MANY:
        return column
    pairs = pl.DataFrame({"value": column, "owner": owners})
    is_shared = pl.col("owner").n_unique().over("value") >= FEWEST_HOLDERS
    return pairs.filter(is_shared)["value"].alias(column.name)


@stored_as("name vocabulary type")
@dataclass(frozen=True)
class Category:
    """Codes run from the commonest value to the rarest; then come unknown, and missing."""

    name: str
    vocabulary: list[str]
    type: str  # "text", "integer", "float" or "boolean": what decoding gives back

    @classmethod
    def fit(cls, column: pl.Series, most: int = VOCABULARY) -> Self:
        counts = as_text(column).alias("value").drop_nulls().value_counts()
        kind = "float" if column.dtype.is_float() else "text"
        kind = "integer" if column.dtype.is_signed_integer() else kind
        if len(counts) and counts["value"].str.to_lowercase().is_in(["true", "false"]).all():
            kind = "boolean"
            counts = _spelled(column, True).alias("value").drop_nulls().value_counts()
        ranked = counts.sort("count", "value", descending=[True, False])["value"]
        return cls(column.name, ranked.head(most).to_list(), kind)

    @property
    def size(self) -> int:
        return len(self.vocabulary) + 2

    @cached_property
    def _codes(self) -> pl.Enum:
        return pl.Enum(self.vocabulary)

    def _look_up(self, text: pl.Series) -> pl.Series:
        return text.cast(self._codes, strict=False).to_physical().cast(pl.Int32)

    def encode(self, column: pl.Series) -> np.ndarray:
        text = _spelled(column, self.type == "boolean")
        unknown = len(self.vocabulary)
        codes = self._look_up(text)
        if codes.null_count() > text.null_count():  # pandas writes 7 as 7.0 beside missing cells
            rows = (codes.is_null() & text.is_not_null()).arg_true()
            other = text.gather(rows).str.replace(r"^(-?\d+)$", "${1}.0.0").str.strip_suffix(".0")
            codes.scatter(rows, self._look_up(other))
        codes = codes.fill_null(unknown) + text.is_null() if codes.has_nulls() else codes
        return codes.to_numpy()

    def extended(self, column: pl.Series, pinned: Collection[int], most: int = VOCABULARY) -> Self:
        """With the column's new values, ranked by the column. Of too many, `pinned` codes stay."""
        codes = self.encode(column)
        new = _spelled(column.filter(codes == len(self.vocabulary)), self.type == "boolean")
        if self.type == "boolean":
            new = new.filter(new.is_in(["true", "false"]))
        if new.is_empty():
            return self
        values, counts = new.alias("value").value_counts().sort("value")
        vocabulary = self.vocabulary + values.to_list()
        sizes = np.r_[np.bincount(codes, minlength=self.size)[:-2], counts.to_numpy()]
        order = np.argsort(-sizes, kind="stable")
        is_pinned = np.isin(order, list(pinned))
        kept = order[is_pinned | ((~is_pinned).cumsum() <= most - is_pinned.sum())]
        numbers = values.cast(pl.Int64 if self.type == "integer" else pl.Float64, strict=False)
        kind = "text" if self.type != "boolean" and numbers.has_nulls() else self.type
        return type(self)(self.name, [vocabulary[i] for i in kept], kind)

    def codes_in(self, other: Self) -> np.ndarray:
        """For each of its codes, the other's code for the same value."""
        known = other._look_up(pl.Series(self.vocabulary, dtype=pl.String))
        return np.r_[known.fill_null(other.size - 2).to_numpy(), other.size - 2, other.size - 1]

    def decode(self, codes: np.ndarray) -> pl.Series:
        values = pl.Series(self.name, [*self.vocabulary, None, None], pl.String)
        if self.type == "boolean":
            values = values == "true"
        elif self.type != "text":
            values = values.cast(pl.Int64 if self.type == "integer" else pl.Float64)
        return values.gather(codes)


@stored_as("name scaler within")
@dataclass(frozen=True)
class Number:
    name: str
    scaler: Scaler
    within: int | None  # the category field whose values each have a scale of their own

    @classmethod
    def fit(
        cls, name: str, values: np.ndarray, candidates: dict[int, np.ndarray], linear: bool
    ) -> Self:
        """`candidates` holds the codes of the category fields that it may be scaled within."""
        scaler = Scaler.fit(values, linear)
        known = ~np.isnan(values)
        scaled = scaler.scale(values)[known]
        explained = {field: _explained(scaled, codes[known]) for field, codes in candidates.items()}
        if max(explained.values(), default=0) <= EXPLAINED:
            return cls(name, scaler, None)
        within = max(explained, key=explained.__getitem__)
        return cls(name, Scaler.fit(values, linear, candidates[within]), within)

    def _groups(self, codes: np.ndarray) -> np.ndarray | None:
        return None if self.within is None else codes[:, self.within]

    def encode(self, values: np.ndarray, codes: np.ndarray) -> np.ndarray:
        return self.scaler.scale(values, self._groups(codes))

    def decode(self, scaled: np.ndarray, codes: np.ndarray) -> pl.Series:
        return pl.Series(self.name, self.scaler.restore(scaled, self._groups(codes))).fill_nan(None)


def _explained(values: np.ndarray, groups: np.ndarray) -> float:
    counts = np.bincount(groups)
    if not 0 < len(counts) <= min(SCALING_GROUPS, len(values) / GROUP_ROWS) or values.var() < 1e-9:
        return 0.0
    between = np.bincount(groups, values - values.mean()) ** 2 / np.maximum(counts, 1)
    return round(float(between.sum() / len(values) / values.var()), 6)


@stored_as("order categories numbers")
@dataclass(frozen=True)
class Fields:
    order: list[str]  # as in the input
    categories: list[Category]
    numbers: list[Number]

    @classmethod
    def fit(
        cls,
        rows: pl.DataFrame,
        categories: list[str],
        numbers: list[str],
        table: Table,
        linear: bool,
        owners: np.ndarray | None = None,
    ) -> Self:
        """`owners` tells whose event each row is."""
        fitted = [Category.fit(_shared_values(rows[name], owners)) for name in categories]
        small = [i for i, field in enumerate(fitted) if len(field.vocabulary) <= SCALING_GROUPS]
        candidates = {i: fitted[i].encode(rows[categories[i]]) for i in small[:SCALING_FIELDS]}
        scaled = [
            Number.fit(name, as_numbers(rows[name], rows[ROW], table), candidates, linear)
            for name in numbers
        ]
        names = {*categories, *numbers}
        return cls([name for name in rows.columns if name in names], fitted, scaled)

    def extended(
        self,
        rows: pl.DataFrame,
        table: Table,
        linear: bool,
        owners: np.ndarray | None,
        pinned: list[set[int]],
    ) -> Self:
        """With new categories. A number that is scaled within a field gets scales for those."""
        categories = [
            field.extended(_shared_values(rows[field.name], owners), own)
            for field, own in zip(self.categories, pinned, strict=True)
        ]
        numbers = list(self.numbers)
        for i, number in enumerate(numbers):
            if number.within is None or categories[number.within] is self.categories[number.within]:
                continue
            field = categories[number.within]
            values = as_numbers(rows[number.name], rows[ROW], table)
            newer = Scaler.fit(values, linear, field.encode(rows[field.name]))
            earlier = field.codes_in(self.categories[number.within])
            is_new = np.r_[earlier[:-2] == earlier[-2], False, False]
            numbers[i] = replace(number, scaler=number.scaler.regrouped(earlier, newer, is_new))
        return replace(self, categories=categories, numbers=numbers)

    def given_numbers(self, rows: pl.DataFrame, table: Table) -> Iterator[np.ndarray]:
        return (as_numbers(rows[number.name], rows[ROW], table) for number in self.numbers)

    def scale(
        self, codes: np.ndarray, columns: Iterable[np.ndarray], keeps_unscaled: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """-> the values (rows, numbers) scaled, and as given"""
        values = np.empty((len(codes), len(self.numbers)), np.float32)
        unscaled = np.empty((len(codes), len(self.numbers) * keeps_unscaled), np.float32)
        for i, (number, given) in enumerate(zip(self.numbers, columns, strict=True)):
            values[:, i] = number.encode(given, codes)
            if keeps_unscaled:
                unscaled[:, i] = given.clip(-LARGEST, LARGEST)
        return values, unscaled

    def typed(self, rows: pl.DataFrame, name: str, table: Table) -> pl.Series:
        """A field's column as it was given, but with a text file's numbers parsed."""
        if table.separator and any(number.name == name for number in self.numbers):
            return pl.Series(name, as_numbers(rows[name], rows[ROW], table), nan_to_null=True)
        return rows[name]

    def decode(self, codes: np.ndarray, values: np.ndarray) -> list[pl.Series]:
        columns = [field.decode(codes[:, i]) for i, field in enumerate(self.categories)]
        columns += [field.decode(values[:, i], codes) for i, field in enumerate(self.numbers)]
        return sorted(columns, key=lambda column: self.order.index(column.name))


def encode_categories(fields: list[Category], rows: pl.DataFrame, log: Log) -> np.ndarray:
    codes = np.empty((len(rows), len(fields)), np.int32)
    for i, field in enumerate(fields):
        codes[:, i] = column = field.encode(rows[field.name])
        if (unseen := column == len(field.vocabulary)).any():
            examples = rows[field.name].filter(unseen).unique(maintain_order=True)
            log(
                f'"{field.name}" has rare or unseen categories in {unseen.sum():,} of '
                f"{len(rows):,} events ({listing(examples.head(4), 3)}); they count as unknown."
            )
    return codes

"""Labels, one per entity: classes or a number."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError, listing
from seqpress.inputs.cutoffs import AS_OF
from seqpress.inputs.matching import Matched, keyed_by, match
from seqpress.io.cells import as_text
from seqpress.io.joined_ids import part_names
from seqpress.io.numbers import MISSING, as_numbers, holds_numbers
from seqpress.io.readers import is_pandas, open_array, open_table
from seqpress.io.table import Dialect, Log, Table, plain_name

# classes: that any integers may be, and at all
FEW = 10
MOST = 1000
UNNAMED = "(label)"


def _are_classes(numbers: np.ndarray) -> bool:
    """A few values, or integers that number groups: consecutive, and none of them rare."""
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if len(values) <= 2 or (len(values) <= FEW and not (values % 1).any()):
        return True
    return bool((np.diff(values) == 1).all() and counts.min() >= max(counts.max() / 10, 3))


def _flags(column: pl.Series) -> pl.Series:
    """Spreadsheets write TRUE and True alike, and NA for a gap between them."""
    lower = column.str.to_lowercase()
    if lower.drop_nulls().is_in(["true", "false", *MISSING]).all():
        return lower.replace_strict({"true": True, "false": False}, default=None)
    return column


class Labels(NamedTuple):
    name: str
    values: np.ndarray  # per entity: its number, or its place in `classes`; NaN if it has none
    classes: list[str] | None

    @classmethod
    def of(cls, matched: Matched, kind: str) -> Self:
        column = matched.columns.to_series()
        written = bool(matched.table.separator) and column.dtype == pl.String
        if column.dtype.is_numeric() or (written and holds_numbers(column)) or kind == "number":
            numbers = as_numbers(column, matched.rows, matched.table)
            if kind == "number" or (kind == "auto" and not _are_classes(numbers)):
                return cls(column.name, numbers, None).take(slice(None))
            column = pl.Series(column.name, numbers, nan_to_null=True)
        elif written:
            column = _flags(column)
        classes = as_text(column.drop_nulls().unique().sort()).to_list()
        if len(classes) > MOST:
            raise SeqpressError(
                f'"{column.name}" has {len(classes):,} classes, and the limit is {MOST:,}.'
            )
        codes = as_text(column).cast(pl.Enum(classes)).to_physical().cast(pl.Float64)
        return cls(column.name, codes.to_numpy(), classes).take(slice(None))

    def take(self, rows: np.ndarray | slice) -> Self:
        taken = self._replace(values=self.values[rows])
        if len(np.unique(taken.values[taken.known])) < 2:
            raise SeqpressError(
                f'The label "{self.name}" needs two different values among the entities in use, '
                f"of which {taken.known.sum():,} have one."
            )
        return taken

    @property
    def known(self) -> np.ndarray:
        return ~np.isnan(self.values)

    def __str__(self) -> str:
        kind = "a number" if self.classes is None else f"{len(self.classes):,} classes"
        return kind if self.name == UNNAMED else f'"{self.name}" ({kind})'

    def targets(self) -> np.ndarray:
        """A row per entity: its one-hot class, or its number's rank, which no outlier can sway."""
        known = self.known
        _, codes, counts = np.unique(self.values[known], return_inverse=True, return_counts=True)
        ranks = (counts.cumsum() - counts / 2)[:, None] / len(codes)
        rows = ranks if self.classes is None else np.eye(len(counts))
        targets = np.full((len(known), rows.shape[1]), np.nan, np.float32)
        targets[known] = rows.astype(np.float32)[codes]
        return targets


def _as_table(given: Any, id: str | None, dialect: Dialect, log: Log) -> Table:
    if hasattr(given, "to_frame") and is_pandas(given.to_frame()):
        given = given.to_frame(given.name or UNNAMED)
        if given.index.nlevels == len(part_names(id)) == 1:
            given = given.rename_axis(id)
        given = given.reset_index(drop=not id)
    elif isinstance(given, dict) and id and part_names(id)[0] not in given:
        names = part_names(id)
        parts = zip(*given, strict=True) if len(names) > 1 else [given]
        keys = dict(zip(names, map(list, parts), strict=False))
        given = pl.DataFrame(keys | {UNNAMED: list(given.values())}, strict=False)
    if table := open_table(given := open_array(given), dialect, log):
        return table
    if id:
        raise SeqpressError(
            f'Labels must be keyed by id: a table with the column "{id}", or a dict.'
        )
    values = np.asarray(given) if hasattr(given, "__array__") else np.array(given, object)
    if values.ndim == 0 or values.shape[1:] not in ((), (1,)):
        raise SeqpressError(f"Expected one label per item; got shape {values.shape}.")
    cells = [None if x != x else x for x in values.reshape(-1).tolist()]
    column = pl.Series(getattr(given, "name", "") or UNNAMED, cells, strict=False)
    return Table(column.to_frame().lazy(), "the labels")


def read_labels(
    given: Any,
    keys: pl.DataFrame | None,
    count: int,
    name: str | None,
    kind: str,
    dialect: Dialect,
    log: Log,
) -> Labels:
    """From a table, a dict or a pandas Series by id, or from an array in the input's order.

    A table's label is the column `name` or "label", or else its only one besides the keys.
    """
    id = None if keys is None else keys.columns[0]
    table, shared = keyed_by(_as_table(given, id, replace(dialect, header=None), log), keys)
    others = [x for x in table.schema if x not in (*shared, *table.incidental)]
    others = [x for x in others if plain_name(x) != AS_OF]
    named = [x for x in [*others, *table.set_aside] if plain_name(x) == plain_name(name or "label")]
    if len(named or others) != 1:
        raise SeqpressError(
            f"Say which column of {table.name} is the label with label= (--label): "
            f"besides the keys it has {listing(others) or 'none'}."
        )
    return Labels.of(match(table, shared, named or others, keys, count), kind)


def refuse_as_field(label: str, fields: list[str]) -> None:
    if plain_name(label) in map(plain_name, fields):
        raise SeqpressError(
            f'The label "{label}" is one of the model\'s fields, so the vectors hold the answer. '
            f'Fit a model with label="{label}" (--label), which keeps it out.'
        )

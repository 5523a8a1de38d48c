"""Line the rows of a user's table up with the entities of an input."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError, listing
from seqpress.inputs.histories import Histories, side_by_side
from seqpress.inputs.ids import TEXT, ids_like
from seqpress.io.cells import as_text
from seqpress.io.table import ROW, Table
from seqpress.io.time_columns import typed_times
from seqpress.io.times import TimeReading
from seqpress.ragged import ranges

POSITION = "item"  # the key that results give to entities without an id


class Matched(NamedTuple):
    columns: pl.DataFrame  # a row per entity, without the keys; null where the table has none
    rows: pl.Series  # the table's own row numbers
    table: Table


def comparable(
    ours: pl.Series, theirs: pl.Series, rows: pl.Series, table: Table, moment: bool
) -> list[pl.Series]:
    """Two columns of ids, or of moments, in one spelling."""
    if not moment:
        return [as_text(ours), as_text(ids_like(ours, theirs, rows, replace(table, id_type=TEXT)))]
    ours = typed_times(ours, ours, table)
    theirs = typed_times(theirs, rows, table)
    reading = TimeReading.fit(ours, None)
    return [pl.Series(reading.read(x)) for x in (ours, theirs)]


def _firsts(columns: list[pl.Series]) -> pl.Series:
    return side_by_side(columns).to_struct().is_first_distinct()


def _gathered(rows: pl.DataFrame, at: pl.Series, table: Table) -> Matched:
    rows = rows.select(pl.all().gather(at))
    return Matched(rows.drop(ROW), rows[ROW], table)


def _key_names(table: Table, keys: pl.DataFrame | None) -> list[str]:
    """The table's columns that say whose row it is."""
    if keys is not None:
        return [name for i, name in enumerate(keys.columns) if i == 0 or name in table.schema]
    if POSITION not in table.schema or len(table.schema) == 1:
        return []
    items = as_text(table.collect([POSITION])[POSITION]).cast(pl.UInt32, strict=False)
    return [POSITION] if not items.has_nulls() and items.is_unique().all() else []


def keyed_by(table: Table, keys: pl.DataFrame | None) -> tuple[Table, list[str]]:
    """The table with the keys' own spelling, and those of them that it has."""
    table = table.aligned([] if keys is None else keys.columns)
    table.require(shared := _key_names(table, keys))
    return table, shared


def match(
    table: Table, shared: list[str], names: list[str], keys: pl.DataFrame | None, count: int
) -> Matched:
    """These columns, by the `shared` keys; where there are none, by position."""
    rows = table.collect(shared + names)
    if not shared:
        if len(rows) != count:
            raise SeqpressError(
                f"There are {len(rows):,} rows in {table.name}, and {count:,} items in the input. "
                "Without an id, they are matched in order."
            )
        return Matched(rows.drop(ROW), rows[ROW], table)

    keys = pl.DataFrame({POSITION: np.arange(count)}) if keys is None else keys
    rows = rows.filter(pl.any_horizontal(pl.selectors.by_name(names).is_not_null()))
    pairs = [
        comparable(keys[name], rows[name], rows[ROW], table, i > 0 or name == "window_end")
        for i, name in enumerate(shared)
    ]
    ours, theirs = ([pair[side] for pair in pairs] for side in range(2))
    again = _firsts([*theirs, *rows[names]]) & ~_firsts(theirs)
    advice = f"Give one row for each {' and '.join(shared)}."
    table.refuse(again, rows[shared[0]], rows[ROW], "repeats with other values", advice)
    wanted = side_by_side(ours)
    index = side_by_side(theirs).with_row_index().filter(_firsts(theirs))
    at = wanted.join(index, wanted.columns, "left", maintain_order="left")["index"]
    if rows.is_empty():
        raise SeqpressError(f"There is no value of {listing(names)} in {table.name}.")
    if at.null_count() == count:
        raise SeqpressError(
            f"No {' and '.join(shared)} in {table.name} ({listing(rows[shared[0]].head(3))}) "
            f"matches the input's ({listing(keys[shared[0]].head(3))})."
        )
    if len(spare := index["index"].filter(~index["index"].is_in(at.implode()))):
        first = listing(rows[shared[0]].gather(spare.head(4)), 3)
        table.log(f"{len(spare):,} rows of {table.name} match no entity of the input ({first}).")
    return _gathered(rows.drop(pl.selectors.by_name(shared)), at, table)


def within(histories: Histories, name: str, table: Table) -> Matched:
    """From a column of the input itself, which may repeat an entity's value or give it once."""
    rows = histories.rows[ranges(histories.starts, histories.lengths), [name, ROW]]
    owners = pl.Series(np.repeat(np.arange(len(histories)), histories.lengths))
    given = as_text(rows[name]).is_not_null()
    rows = rows.filter(given)
    owners = owners.filter(given)
    starts = owners.is_first_distinct()
    changes = ~starts & rows[name].ne_missing(rows[name].shift())
    advice = "Give each id one value there."
    table.refuse(changes, rows[name], rows[ROW], "changes within an entity", advice)
    at = pl.Series(np.arange(len(histories))).replace_strict(
        owners.filter(starts), starts.arg_true(), default=None, return_dtype=pl.UInt32
    )
    return _gathered(rows, at, table)

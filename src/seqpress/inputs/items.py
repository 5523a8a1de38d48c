"""Inputs of one item per entity (arrays, token lists, list columns, wide rows), made long."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError, listing
from seqpress.io.numbers import as_numbers
from seqpress.io.options import StepsFirst
from seqpress.io.table import ROW, Table
from seqpress.io.tensors import without_tensors
from seqpress.ragged import offsets_of

FEW_STEPS = 8
EXPECTED = "a table, a path, a list of arrays or of token lists, or an (n, steps[, channels]) array"


class Items(NamedTuple):
    rows: pl.DataFrame  # one per event, item after item
    lengths: np.ndarray
    form: str  # "array", "arrays", "tokens" or "lists": how decoded sequences are given back


def _numbered(columns: dict[str, Any], lengths: np.ndarray, form: str) -> Items:
    rows = np.repeat(np.arange(1, len(lengths) + 1), lengths)
    return Items(pl.DataFrame({**columns, ROW: rows}), lengths, form)


def _channels(flat: np.ndarray, lengths: np.ndarray, form: str) -> Items:
    if flat.ndim not in (1, 2) or flat.dtype.kind not in "biufUO" or 0 in flat.shape[1:]:
        raise SeqpressError(
            f"Each sequence must be (steps,) or (steps, channels) of numbers or strings; "
            f"got {flat.dtype} with steps of shape {flat.shape[1:]}."
        )
    named = {"value": flat} if flat.ndim == 1 else {f"value_{i}": x for i, x in enumerate(flat.T)}
    for name, values in named.items():
        if values.dtype == object:
            named[name] = pl.Series(values.tolist(), strict=False)  # type: ignore[assignment]
    items = _numbered(named, lengths, form)
    return items._replace(form="tokens") if items.rows.dtypes[:-1] == [pl.String] else items


def check_lengths(given: Any, count: int, most: int = 2**31) -> np.ndarray:
    lengths = np.asarray(without_tensors(given))
    whole = lengths.dtype.kind in "iuf" and lengths.shape == (count,) and not (lengths % 1).any()
    if not whole or ((lengths < 0) | (lengths > most)).any():
        raise SeqpressError(f"lengths must be {count:,} whole numbers from 0 to {most:,}.")
    return lengths.astype(np.int64)


def from_array(array: np.ndarray, lengths: Any = None) -> Items:
    """Without `lengths`, trailing steps of nothing but NaN are padding."""
    if array.ndim not in (2, 3):
        raise SeqpressError(
            f"Expected an array of shape (n, steps) or (n, steps, channels); got {array.shape}. "
            "For one sequence, pass [sequence]."
        )
    count, steps = array.shape[:2]
    if lengths is None:
        lengths = np.full(count, steps)
        if array.dtype.kind == "f" and np.isnan(array[:, -1:]).any():
            real = ~np.isnan(array).all(tuple(range(2, array.ndim)))
            lengths = (real * np.arange(1, steps + 1)).max(1, initial=0)
    lengths = check_lengths(lengths, count, steps)
    form = "array" if (lengths == steps).all() else "arrays"
    if form == "array":
        return _channels(array.reshape(count * steps, *array.shape[2:]), lengths, form)
    return _channels(array[np.arange(steps) < lengths[:, None]], lengths, form)


def refuse_channels_first(data: Any) -> None:
    """At fit: an array whose steps are far fewer than its channels is most likely transposed."""
    shape = tuple(getattr(data, "shape", ()))
    if (
        len(shape) == 3
        and not isinstance(data, StepsFirst)
        and shape[1] <= min(FEW_STEPS, shape[2] / 8)
    ):
        raise SeqpressError(
            f"Does the array of shape {shape} have {shape[1]} steps of {shape[2]} channels? It "
            "looks like aeon's (n, channels, steps). If so, pass seqpress.read(X, "
            "channels_first=True) (--channels-first), and otherwise False (--steps-first)."
        )


def from_sequences(data: Any, lengths: Any = None) -> Items:
    if hasattr(data, "__array__"):
        data = np.asarray(data)
        if data.dtype != object or data.ndim != 1:
            return from_array(data, lengths)
    if not isinstance(data, Sequence | np.ndarray):
        raise SeqpressError(f"Expected {EXPECTED}; got {type(data).__name__}.")
    if lengths is not None:
        return from_array(np.asarray(data), lengths)
    if kinds := {kind for kind in map(type, data) if kind is str or not hasattr(kind, "__len__")}:
        raise SeqpressError(
            f"Expected one sequence per entity; got a list of {kinds.pop().__name__}. "
            "For one sequence, pass [sequence]; split texts into lists of tokens."
        )
    try:
        flat = np.concatenate(list(filter(len, data)) or [np.zeros(0)])
    except ValueError as error:
        raise SeqpressError("Every sequence must have the same number of channels.") from error
    if flat.dtype.kind == "U":  # NumPy has made strings of any numbers beside the strings
        flat = np.array(list(chain.from_iterable(data)), object)
    return _channels(flat, np.fromiter(map(len, data), np.int64, len(data)), "arrays")


def list_columns(table: Table) -> list[str]:
    return [name for name, dtype in table.schema.items() if dtype in (pl.List, pl.Array)]


def from_lists(rows: pl.DataFrame, lengths: np.ndarray | None) -> Items:
    """Explode the list columns; the others repeat for each of the row's events."""
    names = [name for name, dtype in rows.schema.items() if dtype in (pl.List, pl.Array)]
    lists = [
        rows[name].arr.to_list() if rows[name].dtype == pl.Array else rows[name] for name in names
    ]
    if lengths is not None:
        lists = [
            pl.select(pl.lit(x).list.head(pl.lit(pl.Series(lengths)))).to_series() for x in lists
        ]
    counts = [column.list.len().fill_null(0).cast(pl.Int64).to_numpy() for column in lists]
    if (uneven := np.ptp(counts, axis=0) > 0).any():
        raise SeqpressError(
            f"The lists in {listing(names)} differ in length, first in row {uneven.argmax() + 1:,}."
        )
    flat = [column.explode(empty_as_null=False, keep_nulls=False) for column in lists]
    repeated = rows.drop(pl.selectors.by_name(names))[np.repeat(np.arange(len(rows)), counts[0])]
    return Items(repeated.hstack(flat)[rows.columns], counts[0], "lists")


def from_wide(
    rows: pl.DataFrame, steps: list[str], lengths: np.ndarray | None, table: Table
) -> Items:
    """Each row is one series, read from left to right."""
    if not steps:
        raise SeqpressError("The wide table has no column of values.")
    return from_array(
        np.stack([as_numbers(rows[name], rows[ROW], table) for name in steps], 1), lengths
    )


def restore(columns: list[pl.Series], lengths: np.ndarray, form: str) -> Any:
    """Decoded events, one item per entity."""
    offsets = offsets_of(lengths)
    if form == "lists":
        import pyarrow as pa

        lists = {x.name: pa.LargeListArray.from_arrays(offsets, x.to_arrow()) for x in columns}
        return pl.DataFrame(lists)
    flat = columns[0].to_numpy() if columns[0].name == "value" else pl.DataFrame(columns).to_numpy()
    flat = np.require(flat, np.float32 if flat.dtype == float else None, "W")
    if form == "array" and len(set(lengths)) == 1:
        return flat.reshape(len(lengths), lengths[0], *flat.shape[1:])
    items = np.split(flat, offsets[1:-1])[: len(lengths)]
    return [item.tolist() for item in items] if form == "tokens" else items

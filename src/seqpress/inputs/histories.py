"""Which rows make each vector: an entity's events, cut by `as_of`, `lookback` or a window."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from seqpress.inputs.ids import places_among
from seqpress.ragged import offsets_of, ranges


@dataclass(frozen=True)
class Histories:
    """History i is rows starts[i]:starts[i] + lengths[i]. Histories may overlap, or be empty."""

    keys: pl.DataFrame  # one row per history: the id first, then its `as_of` or window end
    rows: pl.DataFrame  # by entity, then by time
    starts: np.ndarray
    lengths: np.ndarray
    times: np.ndarray | None = None  # per row
    tied: np.ndarray | None = None  # per row: has the entity and the time of the row before
    cutoff_times: np.ndarray | None = None  # per history: what ages count from

    def __len__(self) -> int:
        return len(self.keys)

    def entities(self) -> np.ndarray:
        """For each history, a number that its entity's other histories share."""
        if self.keys.columns[0] == "window_end":  # of one series without an id
            return np.zeros(len(self), np.int64)
        return self.keys.to_series().rank("dense").to_numpy().astype(np.int64) - 1

    def owners(self) -> np.ndarray:
        """For each row, a number that its entity's other rows share."""
        owners = np.zeros(len(self.rows), np.int64)
        owners[ranges(self.starts, self.lengths)] = np.repeat(self.entities(), self.lengths)
        return owners

    def take(self, chosen: np.ndarray) -> Self:
        """These histories, without the rows outside them. Tied rows, yet to be ordered, stay."""
        starts = self.starts[chosen]
        lengths = self.lengths[chosen]
        cutoff_times = None if self.cutoff_times is None else self.cutoff_times[chosen]
        taken = replace(
            self, keys=self.keys[chosen], starts=starts, lengths=lengths, cutoff_times=cutoff_times
        )
        size = len(self.rows) + 1
        edges = np.bincount(starts, minlength=size) - np.bincount(starts + lengths, minlength=size)
        used = edges.cumsum()[:-1] > 0
        if self.tied is not None and not used.all():
            moment = (~self.tied).cumsum()
            used = np.bincount(moment, used)[moment] > 0
        if used.all():
            return taken
        times, tied = (None if x is None else x[used] for x in (self.times, self.tied))
        starts = offsets_of(used)[starts]
        return replace(taken, rows=self.rows.filter(used), starts=starts, times=times, tied=tied)

    def without_windows(self) -> Self:
        """Of all the windows of an input: one history per entity, keyed as its first window."""
        firsts = np.flatnonzero(np.diff(self.entities(), prepend=-1))
        starts = self.starts[firsts]
        return replace(
            self,
            keys=self.keys[firsts],
            starts=starts,
            lengths=np.diff(starts, append=len(self.rows)),
            cutoff_times=None if self.cutoff_times is None else self.cutoff_times[firsts],
        )

    def between(self, entities: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Self:
        """Of whole entities: the events of each of `entities` with lower <= time < upper."""
        assert self.times is not None
        marks = np.unique(np.r_[lower, upper])
        # An entity and the rank of a time among the marks make one number that ascends.
        owners = np.repeat(np.arange(len(self)), self.lengths)
        ranked = owners * (len(marks) + 1) + marks.searchsorted(self.times, "right")
        starts, stops = (
            ranked.searchsorted(entities * (len(marks) + 1) + marks.searchsorted(bound), "right")
            for bound in (lower, upper)
        )
        return replace(self, starts=starts, lengths=stops - starts)


def side_by_side(columns: Iterable[pl.Series | np.ndarray]) -> pl.DataFrame:
    return pl.DataFrame({str(i): column for i, column in enumerate(columns)})


def sort_order(*columns: pl.Series | np.ndarray, stable: bool = False) -> np.ndarray:
    """The rows in the order of the first column, then of the next; NaN and null come last."""
    keys = side_by_side(columns)
    order = pl.arg_sort_by(keys.columns, nulls_last=True, maintain_order=stable)
    return keys.select(order).to_series().to_numpy()


def group(
    rows: pl.DataFrame, ids: pl.Series, order: list[pl.Series], times: np.ndarray | None
) -> Histories:
    """One history per id, in the order of the ids, and within each of the `order` columns."""
    keys = side_by_side([ids, *order])
    if not keys.is_sorted(keys.columns, nulls_last=True):
        moved = sort_order(ids, *order, stable=not order)
        keys = keys[moved]
        rows = rows[moved]
        times = None if times is None else times[moved]
    same = keys.select(pl.all().eq_missing(pl.all().shift()))
    starts = np.flatnonzero(~same["0"].to_numpy())
    tied = same.select(pl.all_horizontal(pl.all())).to_series().to_numpy() if order else None
    lengths = np.diff(starts, append=len(rows))
    return Histories(
        keys["0"].alias(ids.name).to_frame()[starts], rows, starts, lengths, times, tied
    )


def including(whole: Histories, ids: pl.Series) -> Histories:
    """One history for each of `ids`, empty where there is none."""
    at = places_among(whole.keys.to_series(), ids)
    starts = np.r_[whole.starts, 0][at]
    lengths = np.r_[whole.lengths, 0][at]
    return replace(whole, keys=ids.to_frame(), starts=starts, lengths=lengths)


def at_moments(
    whole: Histories, keys: pl.DataFrame, cutoff_times: np.ndarray, lookback: float | None
) -> Histories:
    """One history per row of `keys`: what its entity did before its moment."""
    cut = whole.between(
        places_among(whole.keys.to_series(), keys.to_series()),
        cutoff_times - (lookback or np.inf),
        cutoff_times,
    )
    return replace(cut, keys=keys, cutoff_times=cutoff_times).take(np.arange(len(keys)))


def windows(whole: Histories, size: int, stride: int, ends: pl.Series | None) -> Histories:
    """Windows of `size` rows, keyed by their last; an entity with fewer rows has one."""
    counts = np.maximum(whole.lengths - size, 0) // stride + 1
    entities = np.repeat(np.arange(len(whole)), counts)
    within = ranges(np.zeros_like(counts), counts) * stride
    lengths = np.minimum(whole.lengths, size)[entities]
    lasts = whole.starts[entities] + within + lengths - 1
    end = pl.Series(within + lengths - 1) if ends is None else ends.gather(lasts)
    keys = whole.keys[entities].with_columns(end.alias("window_end"))
    cutoff_times = None if whole.times is None else whole.times[lasts]
    return replace(
        whole, keys=keys, starts=lasts + 1 - lengths, lengths=lengths, cutoff_times=cutoff_times
    )

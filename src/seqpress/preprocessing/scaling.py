"""Monotone, invertible scaling of numbers."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from seqpress.kernels.interpolation import remap
from seqpress.persistence.records import stored_as

KNOTS = 64
GROUP_ROWS = 20  # a group with fewer values takes the scale of all groups together
HUGE = 1e150  # whose square is still finite

Row = tuple[np.ndarray, np.ndarray, float]  # knots, their levels, the unit of the tails


def _by_quantile(values: np.ndarray) -> Row:
    """Normal scores. Half the knots follow the distinct values, which ties would crowd out."""
    distinct = values[np.r_[True, values[1:] != values[:-1]]]
    shares = np.linspace(0, 1, KNOTS // 2)
    shares = shares * shares * (3 - 2 * shares)  # closer together towards the ends
    knots = np.unique([x[(shares * (len(x) - 1)).round().astype(int)] for x in (values, distinct)])
    ranks = (values.searchsorted(knots) + values.searchsorted(knots, "right")) / 2 / len(values)
    levels = np.array([NormalDist().inv_cdf(rank) for rank in 0.0005 + 0.999 * ranks])
    padding = 0, KNOTS - len(knots)
    unit = values.std() or abs(values[0]) or 1.0
    return np.pad(knots, padding, "edge"), np.pad(levels, padding, "edge"), float(unit)


def robust_bounds(ordered: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each sorted row of `counts` values: bounds that only a few wild values lie beyond.

    They are the range of all but a thousandth at either end, and as much again on each side.
    """
    rows = np.arange(len(ordered))
    low = ordered[rows, counts // 1000]
    high = ordered[rows, counts - 1 - counts // 1000]
    varies = high > low
    lowest = np.where(varies, 2 * low - high, ordered[:, 0])
    return lowest, np.where(varies, 2 * high - low, ordered[rows, counts - 1])


def _linear(values: np.ndarray) -> Row:
    """Standard scores, which keep a curve's shape."""
    (low,), (high,) = robust_bounds(values[None], np.array([len(values)]))
    tame = values.clip(low, high)
    unit = tame.std() if high > low else abs(low) or 1.0
    knots = np.array([low, high])
    return knots, (knots - tame.mean()) / unit, float(unit)


@stored_as("knots levels tails")
@dataclass(frozen=True)
class Scaler:
    """A piecewise-linear map per group, with logarithmic tails. The last group is the default."""

    knots: np.ndarray  # (groups, knots)
    levels: np.ndarray
    tails: np.ndarray  # (groups,)

    def __post_init__(self) -> None:
        # The kernel indexes these without checks, and they may come from a file.
        groups, knots = self.knots.shape
        if (
            knots not in (2, KNOTS)
            or (self.levels.shape, self.tails.shape) != ((groups, knots), (groups,))
            or not groups
        ):
            raise ValueError("a scaler's tables do not fit together")

    @classmethod
    def fit(cls, values: np.ndarray, linear: bool, groups: np.ndarray | None = None) -> Self:
        known = ~np.isnan(values)
        method = _linear if linear else _by_quantile
        values = values[known].clip(-HUGE, HUGE)
        rows = [method(np.sort(values) if len(values) else np.zeros(1))]
        if groups is not None:
            groups = groups[known]
            parts = np.split(values[np.argsort(groups)], np.bincount(groups).cumsum()[:-1])
            rows = [method(np.sort(x)) if len(x) >= GROUP_ROWS else rows[0] for x in parts] + rows
        return cls(*map(np.array, zip(*rows, strict=True)))

    def _groups(self, groups: np.ndarray | None, count: int) -> np.ndarray:
        if groups is None:
            return np.zeros(count, np.int32)
        return np.minimum(groups, len(self.tails) - 1, dtype=np.int32)

    def regrouped(self, groups: np.ndarray, other: Self, is_other: np.ndarray) -> Self:
        """Group i is this one's `groups[i]`, or where `is_other`, the other's group i."""
        theirs = len(self.tails) + other._groups(np.arange(len(groups)), len(groups))
        rows = np.where(is_other, theirs, self._groups(groups, len(groups)))
        pairs = (self.knots, other.knots), (self.levels, other.levels), (self.tails, other.tails)
        return type(self)(*(np.concatenate(x)[np.r_[rows, len(self.tails) - 1]] for x in pairs))

    def scale(self, values: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
        groups = self._groups(groups, len(values))
        return remap(values, groups, self.knots, self.levels, self.tails)

    def restore(self, scaled: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
        """The inverse, kept within the range of the knots."""
        groups = self._groups(groups, len(scaled))
        flat = np.full_like(self.tails, np.inf)
        return remap(scaled.astype(np.float64), groups, self.levels, self.knots, flat)

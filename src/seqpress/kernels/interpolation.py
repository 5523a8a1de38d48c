"""Piecewise-linear maps: of values through a table, and of series onto other lengths."""

import numpy as np

from seqpress.kernels.runtime import serial
from seqpress.kernels.simd import copy, inline

FARTHEST = 30.0  # scaled values end here, so that no input can overflow what follows
SEARCHED = 256


@inline
def _between(
    value: float,
    knot: int,
    group: int,
    size: int,
    knots: np.ndarray,
    levels: np.ndarray,
    tails: np.ndarray,
) -> float:
    """`knot` is the last of its group's that is less than the value, or else the first."""
    last = (group + 1) * size - 1
    inside = min(max(value, knots[last + 1 - size]), knots[last])
    knot = min(knot, last - 1)
    mapped = levels[knot]
    width = knots[knot + 1] - knots[knot]
    if width > 0:
        mapped += (inside - knots[knot]) / width * (levels[knot + 1] - mapped)
    if np.isnan(value):
        return np.nan
    if value == inside:
        return mapped
    excess = min(np.log1p(abs(value - inside) / tails[group]), FARTHEST)
    return mapped + np.copysign(excess, value - inside)


@serial
def remap(
    values: np.ndarray,
    groups: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    tails: np.ndarray,
) -> np.ndarray:
    """Map each value from its group's row of `source` knots to that of `target`.

    Rows ascend, and their length is a power of two. Beyond the knots the map is logarithmic in
    units of the group's `tails`, and so flat where those are infinite.
    """
    out = np.empty(len(values))
    size = source.shape[1]
    knots = source.reshape(-1)
    levels = target.reshape(-1)
    found = np.empty(SEARCHED, np.uint64)
    for first in range(0, len(values), SEARCHED):
        own = values[first : first + SEARCHED]
        own_groups = groups[first : first + SEARCHED]
        for i in range(len(own)):
            found[i] = own_groups[i] * size
        half = np.uint64(size // 2)
        while half:  # many searches in step, since each one alone waits for its last comparison
            for i in range(len(own)):
                found[i] += half * np.uint64(knots[found[i] + half] < own[i])
            half >>= np.uint64(1)
        for i in range(len(own)):
            out[first + i] = _between(
                own[i], int(np.int64(found[i])), own_groups[i], size, knots, levels, tails
            )
    return out


@serial
def resample(values: np.ndarray, offsets: np.ndarray, new_offsets: np.ndarray) -> np.ndarray:
    """Stretch or shrink each (steps, columns) sequence under a triangular window, skipping NaNs."""
    out = np.full((new_offsets[-1], values.shape[1]), np.nan, np.float32)
    into = out.reshape(-1)
    flat = values.reshape(-1)
    width = values.shape[1]
    for i in range(len(offsets) - 1):
        old = offsets[i + 1] - offsets[i]
        new = new_offsets[i + 1] - new_offsets[i]
        if old == new:
            copy(into, new_offsets[i] * width, flat, offsets[i] * width, new * width)
            continue
        ratio = old / max(new, 1)
        radius = max(ratio, 1.0)
        for step in range(new):
            centre = (step + 0.5) * ratio - 0.5
            first = max(int(centre - radius), 0)
            end = min(int(centre + radius) + 1, old)
            for column in range(values.shape[1]):
                total = weights = 0.0
                for t in range(first, end):
                    value = values[offsets[i] + t, column]
                    weight = radius - abs(t - centre)
                    if weight > 0 and not np.isnan(value):
                        total += weight * value
                        weights += weight
                if weights:
                    out[new_offsets[i] + step, column] = total / weights
    return out


@serial
def fill_gaps(values: np.ndarray, offsets: np.ndarray) -> None:
    """Bridge each sequence's NaNs with straight lines, in place; a column of none but NaN is 0."""
    for i in range(len(offsets) - 1):
        start = offsets[i]
        end = offsets[i + 1]
        for column in range(values.shape[1]):
            known = start - 1
            for t in range(start, end + 1):
                if t < end and np.isnan(values[t, column]):
                    continue
                if t > known + 1:
                    right = values[t, column] if t < end else 0.0
                    left = values[known, column] if known >= start else right
                    right = right if t < end else left
                    for gap in range(known + 1, t):
                        values[gap, column] = left + (right - left) * (gap - known) / (t - known)
                known = t

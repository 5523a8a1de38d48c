"""A bank of dilated filters over ragged series, pooled and strided as it runs.

A filter mixes the channels into one signal, then slides TAPS weights over it. LANES filters run
side by side, so neighbours in groups of GROUP share a dilation.
"""

from typing import NamedTuple

import numpy as np
from numba import prange

from seqpress.kernels.runtime import parallel
from seqpress.kernels.simd import (
    LANES,
    Vector,
    add_to,
    clamp,
    fma,
    helper,
    inline,
    larger,
    load,
    smaller,
    spread,
    store,
)

TAPS, THRESHOLDS = 9, 4
GROUP = 16  # the widest register, so that a bank means the same on every host
SHARPNESS = 16.0  # a ramp in place of a step keeps the features continuous in their input
SLOTS = 2 * THRESHOLDS + 2  # shares above each threshold in either half, the maximum, the minimum


class Bank(NamedTuple):
    mix: np.ndarray  # (channels, filters), flat
    taps: np.ndarray  # (TAPS, filters), flat
    thresholds: np.ndarray  # (THRESHOLDS, filters), flat
    dilations: np.ndarray  # (filters / GROUP,)


@inline
def _three(
    x: np.ndarray, at: int, gap: int, a: Vector, b: Vector, c: Vector, total: Vector
) -> Vector:
    return fma(load(x, at + 2 * gap), c, fma(load(x, at + gap), b, fma(load(x, at), a, total)))


@inline
def _slide(
    mixed: np.ndarray, at: int, gap: int, bank: Bank, first: int, responses: np.ndarray, length: int
) -> None:
    """`at` is the first tap's place in `mixed` at step 0; `gap` leads to the next tap."""
    taps, row = bank.taps[first:], len(bank.dilations) * GROUP
    w0, w1, w2 = load(taps, 0), load(taps, row), load(taps, 2 * row)
    w3, w4, w5 = load(taps, 3 * row), load(taps, 4 * row), load(taps, 5 * row)
    w6, w7, w8 = load(taps, 6 * row), load(taps, 7 * row), load(taps, 8 * row)
    for t in range(0, length * LANES, LANES):
        total = _three(mixed, at + t, gap, w0, w1, w2, spread(0.0))
        total = _three(mixed, at + t + 3 * gap, gap, w3, w4, w5, total)
        store(responses, t, _three(mixed, at + t + 6 * gap, gap, w6, w7, w8, total))


@inline
def _above(response: Vector, threshold: Vector) -> Vector:
    return clamp(response - threshold, -0.5 / SHARPNESS, 0.5 / SHARPNESS)


@inline
def _pool(
    responses: np.ndarray, start: int, end: int, weight: float, bank: Bank, first: int,
    pooled: np.ndarray, to: int,
) -> None:  # fmt: skip
    """Add how many of these responses lie above each of the four thresholds."""
    filters, levels = len(bank.dilations) * GROUP, bank.thresholds
    t0, t1 = load(levels, first), load(levels, first + filters)
    t2, t3 = load(levels, first + 2 * filters), load(levels, first + 3 * filters)
    a = b = c = d = spread(0.0)
    for t in range(start, end):
        x = load(responses, t * LANES)
        a, b, c, d = a + _above(x, t0), b + _above(x, t1), c + _above(x, t2), d + _above(x, t3)
    for level, total in enumerate((a, b, c, d)):
        add_to(pooled, to + level * filters + first, total * spread(weight * SHARPNESS))


@helper
def _respond(
    series: np.ndarray, bank: Bank, stride: int, strided: np.ndarray, pooled: np.ndarray,
    mixed: np.ndarray, margin: int,
) -> None:  # fmt: skip
    """`mixed` gets the signal between margins of zeros, and after those the responses."""
    (length, channels), filters = series.shape, len(bank.dilations) * GROUP
    responses, half = mixed[(length + 2 * margin) * LANES :], length // 2
    for t in range(margin):
        store(mixed, t * LANES, spread(0.0))
        store(mixed, (margin + length + t) * LANES, spread(0.0))
    for first in range(0, filters, LANES):
        weight = load(bank.mix, first)
        for t in range(length):
            store(mixed, (margin + t) * LANES, spread(series[t, 0]) * weight)
        for channel in range(1, channels):
            weight = load(bank.mix, channel * filters + first)
            for t in range(length):
                add_to(mixed, (margin + t) * LANES, spread(series[t, channel]) * weight)

        gap = bank.dilations[first // GROUP] * LANES
        _slide(mixed, margin * LANES - TAPS // 2 * gap, gap, bank, first, responses, length)
        highest, lowest = spread(-np.inf), spread(np.inf)
        for step in range(-(-length // stride)):
            peak = spread(-np.inf)
            for t in range(step * stride, min((step + 1) * stride, length)):
                response = load(responses, t * LANES)
                peak, lowest = larger(peak, response), smaller(lowest, response)
            store(strided, step * filters + first, peak)
            highest = larger(highest, peak)
        if len(pooled) and length:
            # A middle step counts in both halves.
            for to, start in ((0, 0), (THRESHOLDS * filters, length - half)):
                _pool(responses, start, start + half, 2 / length, bank, first, pooled, to)
                _pool(responses, half, length - half, 1 / length, bank, first, pooled, to)
            store(pooled, (SLOTS - 2) * filters + first, highest)
            store(pooled, (SLOTS - 1) * filters + first, lowest)


def scratch_size(longest: int, dilations: np.ndarray) -> int:
    return (2 * longest + (TAPS - 1) * int(dilations.max())) * LANES


@parallel
def respond(
    workers: int, series: np.ndarray, offsets: np.ndarray, bank: Bank, stride: int,
    strided: np.ndarray, strided_offsets: np.ndarray, pooled: np.ndarray, mixed: np.ndarray,
) -> None:  # fmt: skip
    """Write the largest response of every `stride` steps to `strided` (steps, filters), flat.

    pooled: (sequences, SLOTS * filters) zeros, or no columns. mixed: (workers, scratch_size).
    """
    filters, margin = len(bank.dilations) * GROUP, TAPS // 2 * max(bank.dilations)
    for worker in prange(workers):
        for i in range(worker, len(offsets) - 1, workers):
            own = strided[strided_offsets[i] * filters : strided_offsets[i + 1] * filters]
            _respond(
                series[offsets[i] : offsets[i + 1]],
                bank,
                stride,
                own,
                pooled[i],
                mixed[worker],
                margin,
            )

"""A bank of dilated filters over ragged series, pooled and strided as it runs.

A filter mixes the channels into one signal, then slides TAPS weights over it. LANES filters run
side by side, so neighbours in groups of GROUP share a dilation.
"""

from typing import NamedTuple

import numpy as np
from numba import prange

from seqpress.kernels.matmul import NARROW, multiply_lanes, multiply_narrow
from seqpress.kernels.runtime import parallel
from seqpress.kernels.simd import (
    LANES,
    LINE,
    Vector,
    clamp,
    fill,
    fma,
    helper,
    inline,
    larger,
    load,
    prefetch,
    smaller,
    spread,
    store,
)

TAPS = 9
THRESHOLDS = 4
GROUP = 16  # the widest register, so that a bank means the same on every host
SHARPNESS = 16.0  # a ramp in place of a step keeps the features continuous in their input
HELD = 2**15  # strided responses that await narrowing; a longer series goes a GROUP at a time
SLOTS = 2 * THRESHOLDS + 2  # shares above each threshold in either half, the maximum, the minimum


class Bank(NamedTuple):
    mix: np.ndarray  # (channels, filters), flat
    taps: np.ndarray  # (TAPS, filters), flat
    thresholds: np.ndarray  # (THRESHOLDS, filters), flat
    dilations: np.ndarray  # (filters / GROUP,)
    stride: int
    limit: float  # of a strided response
    narrowing: np.ndarray  # (filters, a multiple of NARROW), flat; empty to keep all responses


@inline
def _three(
    x: np.ndarray, at: int, gap: int, a: Vector, b: Vector, c: Vector, total: Vector
) -> Vector:
    return fma(load(x, at + 2 * gap), c, fma(load(x, at + gap), b, fma(load(x, at), a, total)))


@inline
def _mix(series: np.ndarray, bank: Bank, first: int, mixed: np.ndarray, margin: int) -> None:
    filters = len(bank.dilations) * GROUP
    weight = load(bank.mix, first)
    for t in range(len(series)):
        store(mixed, (margin + t) * LANES, spread(series[t, 0]) * weight)
    channels = series.shape[1]
    if channels > 1:
        signal = (mixed, margin * LANES, LANES, 1)
        others = (series.reshape(-1), 1, channels, 1)
        weights = (bank.mix, filters + first, filters, 1)
        multiply_lanes(signal, others, weights, len(series), channels - 1)


@inline
def _above(response: Vector, threshold: Vector) -> Vector:
    return clamp(response - threshold, -0.5 / SHARPNESS, 0.5 / SHARPNESS)


@inline
def _slide(
    mixed: np.ndarray,
    margin: int,
    length: int,
    bank: Bank,
    first: int,
    strided: np.ndarray,
    pitch: int,
    pooled: np.ndarray,
) -> None:
    """One loop strides and pools as well, which fills the waits in its chain of products.

    A row of `strided` has `pitch` filters.
    """
    taps = bank.taps[first:]
    levels = bank.thresholds[first:]
    row = len(bank.dilations) * GROUP
    w0 = load(taps, 0)
    w1 = load(taps, row)
    w2 = load(taps, 2 * row)
    w3 = load(taps, 3 * row)
    w4 = load(taps, 4 * row)
    w5 = load(taps, 5 * row)
    w6 = load(taps, 6 * row)
    w7 = load(taps, 7 * row)
    w8 = load(taps, 8 * row)
    t0 = load(levels, 0)
    t1 = load(levels, row)
    t2 = load(levels, 2 * row)
    t3 = load(levels, 3 * row)
    gap = bank.dilations[first // GROUP] * LANES
    due = min(bank.stride, length) - 1
    to = first % pitch
    highest = spread(-np.inf)
    peak = spread(-np.inf)
    lowest = spread(np.inf)
    x = centre = spread(0.0)
    middle = (length + 1) // 2
    share = spread(2 / length * SHARPNESS)
    for half in range(2):
        a = b = c = d = spread(0.0)
        for t in range(half * middle, length if half else middle):
            at = (margin + t) * LANES - TAPS // 2 * gap
            x = _three(mixed, at, gap, w0, w1, w2, spread(0.0))
            x = _three(mixed, at + 3 * gap, gap, w3, w4, w5, x)
            x = _three(mixed, at + 6 * gap, gap, w6, w7, w8, x)
            peak = larger(peak, x)
            lowest = smaller(lowest, x)
            if len(pooled):
                a = a + _above(x, t0)
                b = b + _above(x, t1)
                c = c + _above(x, t2)
                d = d + _above(x, t3)
            if t == due:
                store(strided, to, clamp(peak, -bank.limit, bank.limit))
                highest = larger(highest, peak)
                peak = spread(-np.inf)
                due = min(due + bank.stride, length - 1)
                to = to + pitch
        if not half:
            centre = x
        if len(pooled):
            moved = spread(length % 2 * (half - 0.5))  # a middle step counts half in each half
            for level, total in enumerate((a, b, c, d)):
                total = fma(_above(centre, load(levels, level * row)), moved, total)
                store(pooled, (half * THRESHOLDS + level) * row + first, total * share)
    if len(pooled):
        store(pooled, (SLOTS - 2) * row + first, highest)
        store(pooled, (SLOTS - 1) * row + first, lowest)


@helper
def _respond(
    series: np.ndarray,
    bank: Bank,
    out: np.ndarray,
    pooled: np.ndarray,
    mixed: np.ndarray,
    margin: int,
) -> None:
    """`mixed` gets the signal between margins of zeros, and then the strided responses."""
    length = len(series)
    filters = len(bank.dilations) * GROUP
    if length == 0:
        fill(pooled, 0, len(pooled), 0.0)
        return
    width = len(bank.narrowing) // filters
    steps = -(-length // bank.stride)
    strided = mixed[(length + 2 * margin) * LANES :] if width else out
    pitch = GROUP if width and steps * filters > HELD else filters
    fill(mixed, 0, margin * LANES, 0.0)
    fill(mixed, (margin + length) * LANES, margin * LANES, 0.0)
    fill(out, 0, steps * width, 0.0)
    for start in range(0, filters, pitch):
        for first in range(start, start + pitch, LANES):
            for at in range(SLOTS * first, SLOTS * (first + LANES) * (len(pooled) > 0), LINE):
                prefetch(pooled, len(pooled) + at)  # the next series' row
            _mix(series, bank, first, mixed, margin)
            _slide(mixed, margin, length, bank, first, strided, pitch, pooled)
        for column in range(0, width, NARROW):
            weights = (bank.narrowing, start * width + column, width, 1)
            multiply_narrow((out, column, width, 1), (strided, 0, pitch, 1), weights, steps, pitch)


def scratch_size(longest: int, bank: Bank) -> int:
    peaks = max(HELD, -(-longest // bank.stride) * GROUP) if len(bank.narrowing) else 0
    return (longest + (TAPS - 1) * int(bank.dilations.max())) * LANES + peaks


@helper
def _first(offsets: np.ndarray, worker: int, workers: int) -> int:
    """The series at which a worker's share of the steps starts."""
    i = 0
    count = len(offsets) - 1
    while i < count and (offsets[i] + i) * workers < (offsets[count] + count) * np.int64(worker):
        i += 1
    return i


@parallel
def respond(
    workers: int,
    series: np.ndarray,
    offsets: np.ndarray,
    bank: Bank,
    out: np.ndarray,
    out_offsets: np.ndarray,
    pooled: np.ndarray,
    mixed: np.ndarray,
) -> None:
    """Write the largest response of every `stride` steps, narrowed or not, to the flat `out`.

    pooled: (sequences, SLOTS * filters), or no columns. mixed: (workers, scratch_size).
    """
    margin = TAPS // 2 * max(bank.dilations)
    for worker in prange(workers):
        # Neighbours go to one worker, whose cache then holds them for the next kernel.
        for i in range(_first(offsets, worker, workers), _first(offsets, worker + 1, workers)):
            own = out[out_offsets[i] : out_offsets[i + 1]]
            steps = series[offsets[i] : offsets[i + 1]]
            _respond(steps, bank, own, pooled[i], mixed[worker], margin)

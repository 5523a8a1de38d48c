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
    add_to,
    clamp,
    fma,
    helper,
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


@helper
def _respond(
    series: np.ndarray, bank: Bank, stride: int, strided: np.ndarray, pooled: np.ndarray,
    mixed: np.ndarray,
) -> None:  # fmt: skip
    (length, channels), filters = series.shape, len(bank.dilations) * GROUP
    for first in range(0, filters, LANES):
        dilation = bank.dilations[first // GROUP]
        for t in range(length):
            signal = spread(0.0)
            for channel in range(channels):
                weight = load(bank.mix, channel * filters + first)
                signal = fma(spread(series[t, channel]), weight, signal)
            store(mixed, t * LANES, signal)

        highest, lowest = spread(-np.inf), spread(np.inf)
        for step in range(-(-length // stride)):
            peak = spread(-np.inf)
            for t in range(step * stride, min((step + 1) * stride, length)):
                response = spread(0.0)
                for tap in range(TAPS):
                    source = t + (tap - TAPS // 2) * dilation
                    if 0 <= source < length:
                        weight = load(bank.taps, tap * filters + first)
                        response = fma(load(mixed, source * LANES), weight, response)
                peak, lowest = larger(peak, response), smaller(lowest, response)
                if len(pooled):
                    early = min(max(length / 2 - t, 0.0), 1.0)  # a middle step counts in both
                    shares = spread(2 * early / length), spread(2 * (1 - early) / length)
                    for level in range(THRESHOLDS):
                        excess = response - load(bank.thresholds, level * filters + first)
                        above = clamp(excess * spread(SHARPNESS), -0.5, 0.5)
                        at = level * filters + first
                        add_to(pooled, at, above * shares[0])
                        add_to(pooled, at + THRESHOLDS * filters, above * shares[1])
            store(strided, step * filters + first, peak)
            highest = larger(highest, peak)
        if len(pooled) and length:
            store(pooled, (SLOTS - 2) * filters + first, highest)
            store(pooled, (SLOTS - 1) * filters + first, lowest)


@parallel
def respond(
    workers: int, series: np.ndarray, offsets: np.ndarray, bank: Bank, stride: int,
    strided: np.ndarray, strided_offsets: np.ndarray, pooled: np.ndarray, mixed: np.ndarray,
) -> None:  # fmt: skip
    """Write the largest response of every `stride` steps to `strided` (steps, filters), flat.

    pooled: (sequences, SLOTS * filters) zeros, or no columns. mixed: (workers, longest * LANES).
    """
    filters = len(bank.dilations) * GROUP
    for worker in prange(workers):
        for i in range(worker, len(offsets) - 1, workers):
            own = strided[strided_offsets[i] * filters : strided_offsets[i + 1] * filters]
            _respond(
                series[offsets[i] : offsets[i + 1]], bank, stride, own, pooled[i], mixed[worker]
            )

"""What decoding needs of a softmax over many categories, without ever holding its logits.

A lane is an event, so the categories' weights are read as they are, a block of rows at a time.
"""

from typing import NamedTuple

import numpy as np
from numba import prange

from seqpress.kernels.matmul import multiply
from seqpress.kernels.runtime import parallel
from seqpress.kernels.simd import (
    LANES,
    PANEL,
    exp,
    fill,
    fma,
    helper,
    keep_if_above,
    larger,
    load,
    spread,
    store,
)
from seqpress.kernels.transpose import transpose_block

BLOCK = 48
LOGITS, HIGHEST, CODE, TOTAL, STATES = (
    x * PANEL for x in (0, BLOCK, BLOCK + 1, BLOCK + 2, BLOCK + 3)
)


class Head(NamedTuple):
    weights: np.ndarray  # (categories, width), flat
    prior: np.ndarray  # (categories,)


class Choices(NamedTuple):
    codes: np.ndarray  # (events,) the first of the likeliest
    totals: np.ndarray  # the sum of exp(logit - the highest logit)
    given: np.ndarray  # a code for each event, or none at all
    lags: np.ndarray  # how far its logit lies below the highest


@helper
def _absorb(scratch: np.ndarray, lane: int, first: int, count: int) -> None:
    """Take a block of logits into the running maximum, its code and the total."""
    highest = before = load(scratch, HIGHEST + lane)
    code = load(scratch, CODE + lane)
    for row in range(count):
        logit = load(scratch, LOGITS + row * PANEL + lane)
        code = larger(code, keep_if_above(spread(first + row), logit, highest))
        highest = larger(highest, logit)
    total = spread(0.0)
    for row in range(count):
        total = total + exp(load(scratch, LOGITS + row * PANEL + lane) - highest)
    store(scratch, TOTAL + lane, fma(load(scratch, TOTAL + lane), exp(before - highest), total))
    store(scratch, HIGHEST + lane, highest)
    store(scratch, CODE + lane, code)


@helper
def _choose_panel(
    states: np.ndarray, at: int, head: Head, out: Choices, scratch: np.ndarray
) -> None:
    events = min(PANEL, len(states) - at)
    width = states.shape[1]
    size = len(head.prior)
    fill(scratch, HIGHEST, PANEL, -np.inf)
    fill(scratch, CODE, STATES - CODE + width * PANEL * (events < PANEL), 0.0)
    transpose_block(scratch, STATES, PANEL, states.reshape(-1), at * width, width, events, width)
    for first in range(0, size, BLOCK):
        count = min(BLOCK, size - first)
        weights = (head.weights, first * width, width, 1)
        for row in range(count):
            fill(scratch, LOGITS + row * PANEL, PANEL, head.prior[first + row])
        multiply((scratch, LOGITS, PANEL, 1), weights, (scratch, STATES, PANEL, 1), count, width)
        for lane in range(0, events, LANES):
            _absorb(scratch, lane, first, count)
        for i in range(events * (len(out.given) > 0)):
            if 0 <= out.given[at + i] - first < count:
                out.lags[at + i] = scratch[LOGITS + (out.given[at + i] - first) * PANEL + i]
    for i in range(events):
        out.codes[at + i] = scratch[CODE + i]
        out.totals[at + i] = scratch[TOTAL + i]
        out.lags[at + i] = scratch[HIGHEST + i] - out.lags[at + i]


@parallel
def choose(workers: int, states: np.ndarray, head: Head, out: Choices, scratch: np.ndarray) -> None:
    """scratch: (workers, STATES + width * PANEL)"""
    for worker in prange(workers):
        for at in range(np.int64(worker) * PANEL, len(states), workers * PANEL):
            _choose_panel(states, at, head, out, scratch[worker])

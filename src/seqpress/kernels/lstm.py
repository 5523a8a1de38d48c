"""What both passes of an LSTM layer share: one direction over ragged sequences, with pooling.

Each worker takes its own sequences, longest first, and steps a tile of them through time together;
a sequence drops out of the tile when it ends. The gates of an event are

    the sum of its rows of `table` + [previous state, its dense inputs] @ weights,

so that embeddings, biases and per-sequence inputs cost a lookup and no product. `hidden` is a
multiple of LANES, and gates are interleaved: a PANEL holds i, f, g and o of LANES hidden units.
All float arrays are flat.
"""

from typing import NamedTuple

import numpy as np

from seqpress.kernels.simd import (
    LANES,
    LINE,
    PANEL,
    Vector,
    add_to,
    inline,
    load,
    prefetch,
    spread,
    store,
)

TILE = 96  # sequences that step together: one panel of weights serves them all from the L1 cache
# Phases that all workers go through together, in one parallel loop: each takes seconds to compile.
PACK, RUN, UNPACK = range(3)
CELL, LAST, MEAN, MAX, SEGMENTS = range(5)  # the slots of `pooled`; the segments' means come last


class Job(NamedTuple):
    offsets: np.ndarray  # (sequences + 1,)
    order: np.ndarray  # the sequences that have events: each worker's share, longest first
    shares: np.ndarray  # (workers + 1,) positions in `order`
    lookups: np.ndarray  # (events, lookups) rows of the table
    hidden: int
    width: int  # dense inputs per event
    slots: int  # pooled vectors per sequence
    reverse: bool


class Values(NamedTuple):
    """The arrays on either side of the layer, or their gradients. Empty ones are skipped."""

    table: np.ndarray  # (rows, 4, hidden)
    dense: np.ndarray  # (events, width)
    initial: np.ndarray  # (sequences, 2, hidden): state and cell
    states: np.ndarray  # (events, hidden)
    pooled: np.ndarray  # (sequences, slots, hidden); an empty sequence is left as it is


class Weights(NamedTuple):
    """As packing.py describes them, or their gradients."""

    recurrent: np.ndarray
    incoming: np.ndarray
    panels: np.ndarray  # uninitialised room


class Tape(NamedTuple):
    """What the backward pass needs: one row per event, in the order of computation."""

    rows: np.ndarray  # previous cell | previous state | dense inputs | gates
    starts: np.ndarray  # (workers,) each worker's first row
    peaks: np.ndarray  # (sequences, hidden) the step of the maximum; empty when not training
    stride: int
    gates_at: int


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def tape_layout(hidden: int, width: int, training: bool) -> tuple[int, int]:
    """A row's length and where its gates start. An odd register count avoids cache aliasing."""
    gates_at = 2 * hidden + round_up(width, LANES)
    return ((gates_at + 4 * hidden * training) // LANES | 1) * LANES, gates_at


def scratch_size(hidden: int, width: int) -> int:
    return TILE * (PANEL + 2 * hidden + round_up(hidden + width, PANEL))


@inline
def length_of(job: Job, sequence: int) -> int:
    return job.offsets[sequence + 1] - job.offsets[sequence]


@inline
def event_at(job: Job, sequence: int, step: int) -> int:
    return job.offsets[sequence + 1] - 1 - step if job.reverse else job.offsets[sequence] + step


@inline
def segment_at(job: Job, length: int, step: int) -> tuple[int, int, int]:
    """The segment that a step lies in: its slot, its first step and the step after its last."""
    count = max(job.slots - SEGMENTS, 1)
    index = step * count // length
    return SEGMENTS + index, -(-index * length // count), -(-(index + 1) * length // count)


@inline
def load_panel(
    array: np.ndarray, at: int, gap: int = LANES
) -> tuple[Vector, Vector, Vector, Vector]:
    first = load(array, at)
    second = load(array, at + gap)
    return first, second, load(array, at + 2 * gap), load(array, at + 3 * gap)


@inline
def sweep(size: int, stride: int, turn: int) -> range:
    """Up to `size` and down again by turns: what was read last is what the cache still holds."""
    down = turn & 1
    last = (size - 1) // stride * stride
    return range(last * down, -1 if down else size, -stride if down else stride)


@inline
def store_panel(array: np.ndarray, at: int, i: Vector, f: Vector, g: Vector, o: Vector) -> None:
    store(array, at, i)
    store(array, at + LANES, f)
    store(array, at + 2 * LANES, g)
    store(array, at + 3 * LANES, o)


@inline
def fetch(array: np.ndarray, at: int, size: int) -> None:
    for j in range(0, size, LINE):
        prefetch(array, at + j)


@inline
def add_scaled(
    target: np.ndarray, to: int, source: np.ndarray, at: int, size: int, scale: float
) -> None:
    for j in range(0, size, LANES):
        add_to(target, to + j, load(source, at + j) * spread(scale))


@inline
def own_units(job: Job, worker: int) -> range:
    return range(worker * LANES, job.hidden, (len(job.shares) - 1) * LANES)

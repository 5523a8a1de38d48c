"""One LSTM layer in one direction over ragged sequences, forward and backward, with pooling.

Each worker takes its own sequences, longest first, and steps a tile of them through time together;
a sequence drops out of the tile when it ends. The gates of an event are

    the sum of its rows of `table` + [previous state, its dense inputs] @ weights,

so that embeddings, biases and per-sequence inputs cost a lookup and no product. `hidden` is a
multiple of LANES, and gates are interleaved: a PANEL holds i, f, g and o of LANES hidden units.
All float arrays are flat.
"""

from typing import NamedTuple

import numpy as np
from numba import prange

from seqpress.kernels.matmul import multiply
from seqpress.kernels.packing import pack_gates, pack_inputs, unpack_gates
from seqpress.kernels.runtime import parallel
from seqpress.kernels.simd import (
    LANES,
    LINE,
    PANEL,
    Vector,
    add_to,
    copy,
    fill,
    fma,
    helper,
    inline,
    keep_if_above,
    keep_if_equal,
    larger,
    load,
    prefetch,
    sigmoid,
    spread,
    store,
    tanh,
)

TILE = 96  # sequences that step together: one panel of weights serves them all from the L1 cache
DEPTH = 128  # rows of a product's right side that stay in the L1 cache
CACHED = 2**16  # floats of a table that need no fetching ahead
FLUSH = 1024  # steps between flushes of a running sum, which float32 would otherwise round away
PACK, RUN, UNPACK = range(3)  # phases, which all workers go through together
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
def _length(job: Job, sequence: int) -> int:
    return job.offsets[sequence + 1] - job.offsets[sequence]


@inline
def _event(job: Job, sequence: int, step: int) -> int:
    return job.offsets[sequence + 1] - 1 - step if job.reverse else job.offsets[sequence] + step


@inline
def _segment(job: Job, length: int, step: int) -> tuple[int, int, int]:
    """The segment that a step lies in: its slot, its first step and the step after its last."""
    count = max(job.slots - SEGMENTS, 1)
    index = step * count // length
    return SEGMENTS + index, -(-index * length // count), -(-(index + 1) * length // count)


@inline
def _panel(array: np.ndarray, at: int, gap: int = LANES) -> tuple[Vector, Vector, Vector, Vector]:
    first, second = load(array, at), load(array, at + gap)
    return first, second, load(array, at + 2 * gap), load(array, at + 3 * gap)


@inline
def _sweep(size: int, stride: int, turn: int) -> range:
    """Up to `size` and down again by turns: what was read last is what the cache still holds."""
    down, last = turn & 1, (size - 1) // stride * stride
    return range(last * down, -1 if down else size, -stride if down else stride)


@inline
def _store_panel(array: np.ndarray, at: int, i: Vector, f: Vector, g: Vector, o: Vector) -> None:
    store(array, at, i)
    store(array, at + LANES, f)
    store(array, at + 2 * LANES, g)
    store(array, at + 3 * LANES, o)


@inline
def _fetch(array: np.ndarray, at: int, size: int) -> None:
    for j in range(0, size, LINE):
        prefetch(array, at + j)


@inline
def _add(target: np.ndarray, to: int, source: np.ndarray, at: int, size: int, scale: float) -> None:
    for j in range(0, size, LANES):
        add_to(target, to + j, load(source, at + j) * spread(scale))


@helper
def _forward_tile(
    job: Job, io: Values, weights: np.ndarray, tape: Tape, here: int, ids: np.ndarray,
    scratch: np.ndarray, events: np.ndarray,
) -> int:  # fmt: skip
    """Run sequences `ids` from tape position `here`, and return the next free position."""
    hidden, depth, stride, rows = job.hidden, job.hidden + job.width, tape.stride, tape.rows
    training, active, home = len(tape.peaks) > 0, len(ids), here
    sums, maxima = TILE * PANEL, TILE * (PANEL + hidden)
    fill(scratch, sums, active * hidden, 0.0)
    fill(scratch, maxima, active * hidden, -2.0)
    for row in range(active):
        at = here + row * stride
        if len(io.initial):
            copy(rows, at + hidden, io.initial, ids[row] * 2 * hidden, hidden)
            copy(rows, at, io.initial, (ids[row] * 2 + 1) * hidden, hidden)
        else:
            fill(rows, at, 2 * hidden, 0.0)
        fill(io.pooled, ids[row] * job.slots * hidden, job.slots * hidden, 0.0)
        events[TILE + row] = 0  # the step at which this row next needs attention

    step = 0
    while active:
        # Inference needs no history, so it alternates between two places.
        after = here + active * stride if training else 2 * home + TILE * stride - here
        skip = 0 if step or len(io.initial) else hidden  # a zero state needs no product
        for row in range(active):
            events[row] = _event(job, ids[row], step)
            to = here + row * stride + 2 * hidden
            copy(rows, to, io.dense, events[row] * job.width, job.width)

        for unit in _sweep(hidden, LANES, step):
            for row in range(active):
                i = f = g = o = spread(0.0)
                for lookup in range(job.lookups.shape[1]):
                    at = 4 * hidden * job.lookups[events[row], lookup] + unit
                    entry = _panel(io.table, at, hidden)
                    if len(io.table) > CACHED:
                        for gate in range(4):
                            prefetch(io.table, at + gate * hidden + (-LINE if step & 1 else LINE))
                    i, f, g, o = i + entry[0], f + entry[1], g + entry[2], o + entry[3]
                _store_panel(scratch, row * PANEL, i, f, g, o)
                if training:  # the tape is too long for the cache
                    _fetch(rows, here + row * stride + tape.gates_at + 4 * unit, PANEL)
                    prefetch(rows, after + row * stride + unit)
                    prefetch(rows, after + row * stride + hidden + unit)
            inputs = (rows, here + hidden + skip, stride, 1)
            panel = (weights, 4 * unit * depth + skip * PANEL, PANEL, 1)
            multiply((scratch, 0, PANEL, 1), inputs, panel, active, depth - skip)
            for row in range(active):
                i, f, g, o = _panel(scratch, row * PANEL)
                i, f, g, o = sigmoid(i), sigmoid(f), tanh(g), sigmoid(o)
                at, to = here + row * stride, after + row * stride
                if training:
                    _store_panel(rows, at + tape.gates_at + 4 * unit, i, f, g, o)
                store(rows, to + unit, fma(f, load(rows, at + unit), i * g))
                store(scratch, row * PANEL, o)
            # A loop of its own: the short chains of two loops overlap better than one long one.
            for row in range(active):
                to, own = after + row * stride + unit, row * hidden + unit
                state = load(scratch, row * PANEL) * tanh(load(rows, to))
                store(rows, to + hidden, state)
                add_to(scratch, sums + own, state)
                peak = load(scratch, maxima + own)
                store(scratch, maxima + own, larger(peak, state))
                if training:
                    to = ids[row] * hidden + unit
                    now = keep_if_above(spread(step), state, peak)
                    store(tape.peaks, to, larger(load(tape.peaks, to), now))

        remaining = active
        for row in range(active):
            at = after + row * stride
            if len(io.states):
                copy(io.states, events[row] * hidden, rows, at + hidden, hidden)
            if step < events[TILE + row]:
                continue
            length, pooled = _length(job, ids[row]), ids[row] * job.slots * hidden
            slot, first, end = _segment(job, length, step)
            own = sums + row * hidden
            _add(io.pooled, pooled + MEAN * hidden, scratch, own, hidden, 1 / length)
            if slot < job.slots:
                _add(io.pooled, pooled + slot * hidden, scratch, own, hidden, 1 / (end - first))
            fill(scratch, own, hidden, 0.0)
            events[TILE + row] = min(step + FLUSH, _segment(job, length, step + 1)[2] - 1)
            if step == length - 1:
                copy(io.pooled, pooled + LAST * hidden, rows, at + hidden, hidden)
                copy(io.pooled, pooled + CELL * hidden, rows, at, hidden)
                copy(io.pooled, pooled + MAX * hidden, scratch, maxima + row * hidden, hidden)
                remaining -= 1
        here, active, step = after, remaining, step + 1
    return here if training else home


@inline
def _drop_tiny(x: Vector) -> Vector:
    """Round a vanishing gradient to zero before it turns subnormal, which many CPUs crawl on."""
    return (x + spread(1e-15)) - spread(1e-15)


@helper
def _backward_tile(
    job: Job, grad: Values, weights: np.ndarray, d_weights: np.ndarray, tape: Tape, here: int,
    ids: np.ndarray, scratch: np.ndarray,
) -> int:  # fmt: skip
    """Walk sequences `ids` back from tape position `here`, and return where their tape starts."""
    hidden, stride, rows, gates = job.hidden, tape.stride, tape.rows, 4 * job.hidden
    # Scratch holds, per row, the gradient of [state, dense inputs], and after those, of the cell.
    span = len(weights) // gates
    cells, pending, active = TILE * span, here, 0
    one = spread(1.0)
    for step in range(_length(job, ids[0]) - 1, -1, -1):
        while active < len(ids) and _length(job, ids[active]) > step:
            pooled = ids[active] * job.slots * hidden
            copy(scratch, active * span, grad.pooled, pooled + LAST * hidden, hidden)
            copy(scratch, cells + active * hidden, grad.pooled, pooled + CELL * hidden, hidden)
            active += 1
        here -= active * stride

        for row in range(active):
            length, event = _length(job, ids[row]), _event(job, ids[row], step)
            at, pooled = here + row * stride, ids[row] * job.slots * hidden
            own, share = row * span, spread(1 / length)
            if len(grad.states):
                _add(scratch, own, grad.states, event * hidden, hidden, 1.0)
            if job.slots > SEGMENTS:
                slot, first, end = _segment(job, length, step)
                _add(scratch, own, grad.pooled, pooled + slot * hidden, hidden, 1 / (end - first))
            for unit in range(0, hidden, LANES):
                d_max = load(grad.pooled, pooled + MAX * hidden + unit)
                peak = load(tape.peaks, ids[row] * hidden + unit)
                d_state = load(scratch, own + unit) + keep_if_equal(d_max, peak, spread(step))
                d_state = fma(load(grad.pooled, pooled + MEAN * hidden + unit), share, d_state)
                d_state = _drop_tiny(d_state)
                to, carry = at + tape.gates_at + 4 * unit, cells + row * hidden + unit
                i, f, g, o = _panel(rows, to)
                before = load(rows, at + unit)
                squashed = tanh(fma(f, before, i * g))
                d_cell = fma(d_state * o, one - squashed * squashed, load(scratch, carry))
                store(scratch, carry, _drop_tiny(d_cell * f))
                d_i, d_f = d_cell * g * i * (one - i), d_cell * before * f * (one - f)
                d_g, d_o = d_cell * i * (one - g * g), d_state * squashed * o * (one - o)
                _store_panel(rows, to, d_i, d_f, d_g, d_o)
            for lookup in range(job.lookups.shape[1]):
                entry = job.lookups[event, lookup] * gates
                for unit in range(0, hidden, LANES):
                    for gate, value in enumerate(_panel(rows, at + tape.gates_at + 4 * unit)):
                        add_to(grad.table, entry + gate * hidden + unit, value)

        fill(scratch, 0, active * span, 0.0)
        ahead, portion = here, (active * stride * PANEL * DEPTH // len(weights) // LINE + 1) * LINE
        for column in _sweep(span, PANEL, step):
            for k in _sweep(gates, DEPTH, step):
                ahead -= portion
                _fetch(rows, ahead, portion)  # the next step's rows, a few at a time
                d_gates = (rows, here + tape.gates_at + k, stride, 1)
                panel = (weights, column * gates + k * PANEL, PANEL, 1)
                multiply((scratch, column, span, 1), d_gates, panel, active, min(DEPTH, gates - k))
        if len(grad.dense):
            for row in range(active):
                to = _event(job, ids[row], step) * job.width
                copy(grad.dense, to, scratch, row * span + hidden, job.width)

        # The weights' gradient is summed every few steps, while those rows are still in cache.
        count = (pending - here) // stride
        if count + active > DEPTH or step == 0:
            depth, inputs = hidden + job.width, (rows, here + hidden, 1, stride)
            for column in range(0, gates, PANEL):
                d_gates = (rows, here + tape.gates_at + column, stride, 1)
                multiply((d_weights, column * depth, PANEL, 1), inputs, d_gates, depth, count)
            pending = here

    if len(grad.initial):
        for row in range(active):
            copy(grad.initial, ids[row] * 2 * hidden, scratch, row * span, hidden)
            copy(grad.initial, (ids[row] * 2 + 1) * hidden, scratch, cells + row * hidden, hidden)
    return here


@inline
def _own_units(job: Job, worker: int) -> range:
    return range(worker * LANES, job.hidden, (len(job.shares) - 1) * LANES)


@helper
def _forward_share(
    phase: int, worker: int, job: Job, io: Values, weights: Weights, tape: Tape,
    scratch: np.ndarray, events: np.ndarray,
) -> None:  # fmt: skip
    if phase == PACK:
        for unit in _own_units(job, worker):
            pack_gates(weights.recurrent, weights.incoming, unit, weights.panels)
        return
    ids = job.order[job.shares[worker] : job.shares[worker + 1]]
    here = tape.starts[worker] * tape.stride
    for first in range(0, len(ids), TILE):
        tile = ids[first : first + TILE]
        here = _forward_tile(job, io, weights.panels, tape, here, tile, scratch, events)


@helper
def _backward_share(
    phase: int, worker: int, job: Job, grad: Values, weights: Weights, d_weights: Weights,
    tape: Tape, scratch: np.ndarray,
) -> None:  # fmt: skip
    gates, sums = 4 * job.hidden, d_weights.panels
    size, own = gates * (job.hidden + job.width), sums[worker]
    if phase == PACK:
        for unit in _own_units(job, worker):
            pack_inputs(weights.recurrent, weights.incoming, unit, weights.panels, scratch)
    elif phase == RUN:
        fill(own, 0, len(own), 0.0)
        grad = Values(own[size:], grad.dense, grad.initial, grad.states, grad.pooled)
        ids = job.order[job.shares[worker] : job.shares[worker + 1]]
        here = (tape.starts[worker + 1] - TILE) * tape.stride
        for first in range((len(ids) - 1) // TILE * TILE, -1, -TILE):
            tile = ids[first : first + TILE]
            here = _backward_tile(job, grad, weights.panels, own, tape, here, tile, scratch)
    else:
        for unit in _own_units(job, worker):
            unpack_gates(d_weights.recurrent, d_weights.incoming, unit, sums)
        for at in range(worker * gates, len(grad.table), len(sums) * gates):
            copy(grad.table, at, sums[0], size + at, gates)
            for other in range(1, len(sums)):
                _add(grad.table, at, sums[other], size + at, gates, 1.0)


# The phases share one parallel loop, since each further one takes seconds to compile.


@parallel
def forward(
    workers: int, job: Job, io: Values, weights: Weights, tape: Tape, scratch: np.ndarray
) -> None:
    """scratch: (workers, scratch_size)"""
    events = np.empty((workers, 2 * TILE), np.int64)
    for phase in range(RUN + 1):
        for i in prange(workers):
            _forward_share(phase, np.int64(i), job, io, weights, tape, scratch[i], events[i])


@parallel
def backward(
    workers: int, job: Job, grad: Values, weights: Weights, d_weights: Weights, tape: Tape,
    scratch: np.ndarray,
) -> None:  # fmt: skip
    """Overwrites the gates on the tape.

    Each worker sums the weights' gradient, and then the table's, in a row of `d_weights.panels`.
    """
    for phase in range(UNPACK + 1):
        for i in prange(workers):
            _backward_share(phase, np.int64(i), job, grad, weights, d_weights, tape, scratch[i])

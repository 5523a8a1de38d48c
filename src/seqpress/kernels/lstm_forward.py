"""The forward pass of an LSTM layer, as lstm.py lays it out."""

import numpy as np
from numba import prange

from seqpress.kernels.lstm import (
    CELL,
    LAST,
    MAX,
    MEAN,
    PACK,
    RUN,
    TILE,
    Job,
    Tape,
    Values,
    Weights,
    add_scaled,
    event_at,
    fetch,
    length_of,
    load_panel,
    own_units,
    segment_at,
    store_panel,
    sweep,
)
from seqpress.kernels.matmul import multiply
from seqpress.kernels.packing import pack_gates
from seqpress.kernels.runtime import parallel
from seqpress.kernels.simd import (
    LANES,
    LINE,
    PANEL,
    add_to,
    copy,
    fill,
    fma,
    helper,
    keep_if_above,
    larger,
    load,
    prefetch,
    sigmoid,
    spread,
    store,
    tanh,
)

CACHED = 2**17  # floats of a table that need no fetching ahead
FLUSH = 1024  # steps between flushes of a running sum, which float32 would otherwise round away


@helper
def _forward_tile(
    job: Job,
    io: Values,
    weights: np.ndarray,
    tape: Tape,
    here: int,
    ids: np.ndarray,
    scratch: np.ndarray,
    events: np.ndarray,
) -> int:
    """Run sequences `ids` from tape position `here`, and return the next free position."""
    hidden = job.hidden
    depth = job.hidden + job.width
    stride = tape.stride
    rows = tape.rows
    training = len(tape.peaks) > 0
    active = len(ids)
    home = here
    sums = TILE * PANEL
    maxima = TILE * (PANEL + hidden)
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
            events[row] = event_at(job, ids[row], step)
            to = here + row * stride + 2 * hidden
            copy(rows, to, io.dense, events[row] * job.width, job.width)

        for unit in sweep(hidden, LANES, step):
            for row in range(active):
                i = f = g = o = spread(0.0)
                for lookup in range(job.lookups.shape[1]):
                    at = 4 * hidden * job.lookups[events[row], lookup] + unit
                    entry = load_panel(io.table, at, hidden)
                    if len(io.table) > CACHED:
                        for gate in range(4):
                            prefetch(io.table, at + gate * hidden + (-LINE if step & 1 else LINE))
                    i = i + entry[0]
                    f = f + entry[1]
                    g = g + entry[2]
                    o = o + entry[3]
                store_panel(scratch, row * PANEL, i, f, g, o)
                if training:  # the tape is too long for the cache
                    fetch(rows, here + row * stride + tape.gates_at + 4 * unit, PANEL)
                    prefetch(rows, after + row * stride + unit)
                    prefetch(rows, after + row * stride + hidden + unit)
            inputs = (rows, here + hidden + skip, stride, 1)
            panel = (weights, 4 * unit * depth + skip * PANEL, PANEL, 1)
            multiply((scratch, 0, PANEL, 1), inputs, panel, active, depth - skip)
            for row in range(active):
                i, f, g, o = load_panel(scratch, row * PANEL)
                i = sigmoid(i)
                f = sigmoid(f)
                g = tanh(g)
                o = sigmoid(o)
                at = here + row * stride
                to = after + row * stride
                if training:
                    store_panel(rows, at + tape.gates_at + 4 * unit, i, f, g, o)
                store(rows, to + unit, fma(f, load(rows, at + unit), i * g))
                store(scratch, row * PANEL, o)
            # A loop of its own: the short chains of two loops overlap better than one long one.
            for row in range(active):
                to = after + row * stride + unit
                own = row * hidden + unit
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
            length = length_of(job, ids[row])
            pooled = ids[row] * job.slots * hidden
            slot, first, end = segment_at(job, length, step)
            own = sums + row * hidden
            add_scaled(io.pooled, pooled + MEAN * hidden, scratch, own, hidden, 1 / length)
            if slot < job.slots:
                add_scaled(
                    io.pooled, pooled + slot * hidden, scratch, own, hidden, 1 / (end - first)
                )
            fill(scratch, own, hidden, 0.0)
            events[TILE + row] = min(step + FLUSH, segment_at(job, length, step + 1)[2] - 1)
            if step == length - 1:
                copy(io.pooled, pooled + LAST * hidden, rows, at + hidden, hidden)
                copy(io.pooled, pooled + CELL * hidden, rows, at, hidden)
                copy(io.pooled, pooled + MAX * hidden, scratch, maxima + row * hidden, hidden)
                remaining -= 1
        here = after
        active = remaining
        step = step + 1
    return here if training else home


@helper
def _forward_share(
    phase: int,
    worker: int,
    job: Job,
    io: Values,
    weights: Weights,
    tape: Tape,
    scratch: np.ndarray,
    events: np.ndarray,
) -> None:
    if phase == PACK:
        for unit in own_units(job, worker):
            pack_gates(weights.recurrent, weights.incoming, unit, weights.panels)
        return
    ids = job.order[job.shares[worker] : job.shares[worker + 1]]
    here = tape.starts[worker] * tape.stride
    for first in range(0, len(ids), TILE):
        tile = ids[first : first + TILE]
        here = _forward_tile(job, io, weights.panels, tape, here, tile, scratch, events)


@parallel
def forward(
    workers: int, job: Job, io: Values, weights: Weights, tape: Tape, scratch: np.ndarray
) -> None:
    """scratch: (workers, scratch_size)"""
    events = np.empty((workers, 2 * TILE), np.int64)
    for phase in range(RUN + 1):
        for i in prange(workers):
            _forward_share(phase, np.int64(i), job, io, weights, tape, scratch[i], events[i])

"""The backward pass of an LSTM layer, as lstm.py lays it out."""

import numpy as np
from numba import prange

from seqpress.kernels.lstm import (
    CELL,
    LAST,
    MAX,
    MEAN,
    PACK,
    RUN,
    SEGMENTS,
    TILE,
    UNPACK,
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
from seqpress.kernels.packing import pack_inputs, unpack_gates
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
    keep_if_equal,
    load,
    spread,
    store,
    tanh,
)

DEPTH = 128  # rows of a product's right side that stay in the L1 cache


@inline
def _drop_tiny(x: Vector) -> Vector:
    """Round a vanishing gradient to zero before it turns subnormal, which many CPUs crawl on."""
    return (x + spread(1e-15)) - spread(1e-15)


@helper
def _backward_tile(
    job: Job,
    grad: Values,
    weights: np.ndarray,
    d_weights: np.ndarray,
    tape: Tape,
    here: int,
    ids: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Walk sequences `ids` back from tape position `here`, and return where their tape starts."""
    hidden = job.hidden
    stride = tape.stride
    rows = tape.rows
    gates = 4 * job.hidden
    # Scratch holds, per row, the gradient of [state, dense inputs], and after those, of the cell.
    span = len(weights) // gates
    cells = TILE * span
    pending = here
    active = 0
    one = spread(1.0)
    for step in range(length_of(job, ids[0]) - 1, -1, -1):
        while active < len(ids) and length_of(job, ids[active]) > step:
            pooled = ids[active] * job.slots * hidden
            copy(scratch, active * span, grad.pooled, pooled + LAST * hidden, hidden)
            copy(scratch, cells + active * hidden, grad.pooled, pooled + CELL * hidden, hidden)
            active += 1
        here -= active * stride

        for row in range(active):
            length = length_of(job, ids[row])
            event = event_at(job, ids[row], step)
            at = here + row * stride
            pooled = ids[row] * job.slots * hidden
            own = row * span
            share = spread(1 / length)
            if len(grad.states):
                add_scaled(scratch, own, grad.states, event * hidden, hidden, 1.0)
            if job.slots > SEGMENTS:
                slot, first, end = segment_at(job, length, step)
                add_scaled(
                    scratch, own, grad.pooled, pooled + slot * hidden, hidden, 1 / (end - first)
                )
            for unit in range(0, hidden, LANES):
                d_max = load(grad.pooled, pooled + MAX * hidden + unit)
                peak = load(tape.peaks, ids[row] * hidden + unit)
                d_state = load(scratch, own + unit) + keep_if_equal(d_max, peak, spread(step))
                d_state = fma(load(grad.pooled, pooled + MEAN * hidden + unit), share, d_state)
                d_state = _drop_tiny(d_state)
                to = at + tape.gates_at + 4 * unit
                carry = cells + row * hidden + unit
                i, f, g, o = load_panel(rows, to)
                before = load(rows, at + unit)
                squashed = tanh(fma(f, before, i * g))
                d_cell = fma(d_state * o, one - squashed * squashed, load(scratch, carry))
                store(scratch, carry, _drop_tiny(d_cell * f))
                d_i = d_cell * g * i * (one - i)
                d_f = d_cell * before * f * (one - f)
                d_g = d_cell * i * (one - g * g)
                d_o = d_state * squashed * o * (one - o)
                store_panel(rows, to, d_i, d_f, d_g, d_o)
            for lookup in range(job.lookups.shape[1]):
                entry = job.lookups[event, lookup] * gates
                for unit in range(0, hidden, LANES):
                    for gate, value in enumerate(load_panel(rows, at + tape.gates_at + 4 * unit)):
                        add_to(grad.table, entry + gate * hidden + unit, value)

        fill(scratch, 0, active * span, 0.0)
        ahead = here
        portion = (active * stride * PANEL * DEPTH // len(weights) // LINE + 1) * LINE
        for column in sweep(span, PANEL, step):
            for k in sweep(gates, DEPTH, step):
                ahead -= portion
                fetch(rows, ahead, portion)  # the next step's rows, a few at a time
                d_gates = (rows, here + tape.gates_at + k, stride, 1)
                panel = (weights, column * gates + k * PANEL, PANEL, 1)
                multiply((scratch, column, span, 1), d_gates, panel, active, min(DEPTH, gates - k))
        if len(grad.dense):
            for row in range(active):
                to = event_at(job, ids[row], step) * job.width
                copy(grad.dense, to, scratch, row * span + hidden, job.width)

        # The weights' gradient is summed every few steps, while those rows are still in cache.
        count = (pending - here) // stride
        if count + active > DEPTH or step == 0:
            depth = hidden + job.width
            inputs = (rows, here + hidden, 1, stride)
            for column in range(0, gates, PANEL):
                d_gates = (rows, here + tape.gates_at + column, stride, 1)
                multiply((d_weights, column * depth, PANEL, 1), inputs, d_gates, depth, count)
            pending = here

    if len(grad.initial):
        for row in range(active):
            copy(grad.initial, ids[row] * 2 * hidden, scratch, row * span, hidden)
            copy(grad.initial, (ids[row] * 2 + 1) * hidden, scratch, cells + row * hidden, hidden)
    return here


@helper
def _backward_share(
    phase: int,
    worker: int,
    job: Job,
    grad: Values,
    weights: Weights,
    d_weights: Weights,
    tape: Tape,
    scratch: np.ndarray,
) -> None:
    gates = 4 * job.hidden
    sums = d_weights.panels
    size = gates * (job.hidden + job.width)
    own = sums[worker]
    if phase == PACK:
        for unit in own_units(job, worker):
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
        for unit in own_units(job, worker):
            unpack_gates(d_weights.recurrent, d_weights.incoming, unit, sums)
        for at in range(worker * gates, len(grad.table), len(sums) * gates):
            copy(grad.table, at, sums[0], size + at, gates)
            for other in range(1, len(sums)):
                add_scaled(grad.table, at, sums[other], size + at, gates, 1.0)


@parallel
def backward(
    workers: int,
    job: Job,
    grad: Values,
    weights: Weights,
    d_weights: Weights,
    tape: Tape,
    scratch: np.ndarray,
) -> None:
    """Overwrites the gates on the tape.

    Each worker sums the weights' gradient, and then the table's, in a row of `d_weights.panels`.
    """
    for phase in range(UNPACK + 1):
        for i in prange(workers):
            _backward_share(phase, np.int64(i), job, grad, weights, d_weights, tape, scratch[i])

"""A stacked LSTM over ragged sequences on the CPU kernel. Training adds the gradients to this."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from seqpress.embedding.array_ops import NUMPY, Array, ArrayOps
from seqpress.embedding.event_inputs import Inputs, Lookup, Stepwise
from seqpress.kernels import lstm, threads
from seqpress.kernels.lstm import TILE
from seqpress.kernels.lstm_forward import forward
from seqpress.kernels.runtime import aligned
from seqpress.kernels.sharing import assign_workers
from seqpress.kernels.simd import LANES
from seqpress.ragged import offsets_of

# One direction of one layer, as `nn.LSTM` lays it out: "input", "recurrent" and their biases.
Cell = dict[str, Array]


class Output(NamedTuple):
    states: Array  # (events, directions * hidden), of the top layer; no rows unless asked for
    pooled: Array  # (sequences, layers, directions, slots, hidden); zero for an empty sequence


class Pass(NamedTuple):
    """What one direction of one layer is to do."""

    offsets: np.ndarray
    segments: int
    reverse: bool
    keep_states: bool


class Folded(NamedTuple):
    """A cell's input weights, with those of some lookups multiplied into their tables."""

    table: Array  # (rows, 4 * padded hidden): gates, with the bias
    firsts: dict[int, int]  # for each of those lookups, its first row
    incoming: Array  # for the other lookups, then the dense inputs


class Operands(NamedTuple):
    recurrent: Array
    incoming: Array
    table: Array
    dense: Array
    initial: Array  # (sequences, 2, padded hidden), or empty


# From a job, whether to keep the states, and its operands: the states and the pooled states.
Forward = Callable[[lstm.Job, bool, Operands], tuple[Array, Array]]


def _used_rows(ops: ArrayOps, lookup: Lookup) -> Lookup:
    """Without the rows that no event looks up, if that makes the table worth folding."""
    if 4 * len(lookup.table) > len(lookup.rows):
        used, positions = np.unique(lookup.rows, return_inverse=True)
        if 2 * len(used) <= min(len(lookup.rows), len(lookup.table)):
            return Lookup(ops.gather(lookup.table, used), positions)
    return lookup


def _fold(ops: ArrayOps, cell: Cell, tables: list[Array], events: int) -> Folded:
    """Projecting a table pays when its rows are looked up more than once or twice each."""
    hidden = cell["recurrent"].shape[1]
    widths = [table.shape[1] for table in tables]
    weights = ops.split(cell["input"], [*widths, cell["input"].shape[1] - sum(widths)])
    bias = cell["input_bias"] + cell["recurrent_bias"]
    firsts = {}
    gates: list[Array] = []
    rows = 0
    for i, table in enumerate(tables):
        if 2 * len(table) <= events:
            firsts[i] = rows
            rows += len(table)
            gates.append(ops.linear(table, weights[i], None if gates else bias))
    table = ops.concat(gates or [bias[None]], 0)
    if spare := -hidden % LANES:
        table = ops.pad(table.reshape(len(table), 4, hidden), spare)
    incoming = ops.concat([x for i, x in enumerate(weights) if i not in firsts], 1)
    return Folded(table, firsts, incoming)


def scratch_for(job: lstm.Job) -> np.ndarray:
    return aligned(len(job.shares) - 1, lstm.scratch_size(job.hidden, job.width))


def run_kernel(
    job: lstm.Job, keep_states: bool, operands: Operands, training: bool
) -> tuple[np.ndarray, np.ndarray, lstm.Tape]:
    """The states, the pooled states, and what a backward pass would need."""
    recurrent, incoming, table, dense, initial = map(np.ascontiguousarray, operands)
    count = len(job.offsets) - 1
    workers = len(job.shares) - 1
    states = aligned(len(dense) * keep_states, job.hidden)
    pooled = aligned(count, job.slots, job.hidden)
    if len(job.order) < count:
        pooled[np.diff(job.offsets) == 0] = 0
    stride, gates_at = lstm.tape_layout(job.hidden, job.width, training)
    starts = np.arange(workers + 1) * (TILE if training else 2 * TILE)
    if training:
        starts += offsets_of(np.diff(job.offsets)[job.order])[job.shares]
    tape = lstm.Tape(
        rows=aligned(starts[-1] * stride),
        starts=starts,
        peaks=np.zeros(count * job.hidden * training, np.float32),
        stride=stride,
        gates_at=gates_at,
    )
    values = lstm.Values(*(x.ravel() for x in (table, dense, initial, states, pooled)))
    panels = aligned(4 * job.hidden * (job.hidden + job.width))
    weights = lstm.Weights(recurrent, incoming, panels)
    threads.run(forward, workers, job, values, weights, tape, scratch_for(job))
    return states, pooled, tape


def _infer(job: lstm.Job, keep_states: bool, operands: Operands) -> tuple[np.ndarray, np.ndarray]:
    return run_kernel(job, keep_states, operands, training=False)[:2]


def run_cell(
    cell: Cell,
    inputs: Inputs,
    task: Pass,
    initial: Array | None = None,
    ops: ArrayOps = NUMPY,
    run: Forward = _infer,
) -> tuple[Array, Array]:
    """Return the states (events, hidden), if asked for, and (sequences, slots, hidden)."""
    hidden = cell["recurrent"].shape[1]
    spare = -hidden % LANES  # padded units have no weights, so their states stay zero
    events = int(task.offsets[-1])
    given = inputs.lookups if inputs.stepwise else [_used_rows(ops, x) for x in inputs.lookups]
    calls = inputs.stepwise or Stepwise(events)
    calls.folded = calls.folded or _fold(ops, cell, [x.table for x in given], calls.events)
    table, firsts, incoming = calls.folded
    lookups = np.zeros((events, max(len(firsts), 1)), np.int32)
    for column, (i, first) in enumerate(firsts.items()):
        lookups[:, column] = given[i].rows + first
    unfolded = [ops.gather(*lookup) for i, lookup in enumerate(given) if i not in firsts]
    dense = ops.concat([*unfolded, inputs.dense], 1)

    lengths = np.diff(task.offsets)
    longest_first = (-lengths).argsort(kind="stable")[: np.count_nonzero(lengths)]
    workers = threads.workers(len(longest_first))
    order, shares = assign_workers(lengths, longest_first, workers, TILE)
    job = lstm.Job(
        offsets=task.offsets,
        order=order,
        shares=shares,
        lookups=lookups,
        hidden=hidden + spare,
        width=dense.shape[1],
        slots=lstm.SEGMENTS + task.segments,
        reverse=task.reverse,
    )
    if initial is None:
        initial = dense[:0, :0]
    elif spare:
        initial = ops.pad(initial, spare)
    operands = Operands(cell["recurrent"], incoming, table, dense, initial)
    states, pooled = run(job, task.keep_states, operands)
    return (states[:, :hidden], pooled[:, :, :hidden]) if spare else (states, pooled)


def run_stack(
    ops: ArrayOps,
    run: Callable[[int, int, Inputs, Pass], tuple[Array, Array]],
    layers: int,
    directions: int,
    inputs: Inputs,
    task: Pass,
    between: Callable[[Array], Array] = lambda states: states,
) -> Output:
    """`run` is called with a layer and a direction. `between` acts on each lower layer's states."""
    pooled = []
    states = inputs.dense
    for layer in range(layers):
        if layer:
            inputs = Inputs([], between(states))
        own = task._replace(keep_states=task.keep_states or layer < layers - 1)
        results = [
            run(layer, direction, inputs, own._replace(reverse=direction == 1))
            for direction in range(directions)
        ]
        states = ops.concat([result[0] for result in results], 1)
        pooled += [result[1][:, None] for result in results]
    joined = ops.concat(pooled, 1)
    return Output(states, joined.reshape(len(joined), layers, directions, *joined.shape[2:]))


def top_features(pooled: Array) -> Array:
    """The top layer's last, mean and maximum states, and segment means: (sequences, width)."""
    top = pooled[:, -1, :, lstm.LAST :]
    return top.reshape(len(top), int(np.prod(top.shape[1:])))


def final_states(pooled: Array) -> Array:
    """The last states and cells: (sequences, layers, directions, 2, hidden)."""
    return pooled[:, :, :, [lstm.LAST, lstm.CELL]]

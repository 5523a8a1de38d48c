"""One LSTM layer on the CPU kernel, as an autograd function."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from seqpress.embedding.folding import fold, used_rows
from seqpress.kernels import lstm, threads
from seqpress.kernels.lstm import TILE, round_up
from seqpress.kernels.lstm_backward import backward
from seqpress.kernels.lstm_forward import forward
from seqpress.kernels.runtime import aligned
from seqpress.kernels.sharing import assign_workers
from seqpress.kernels.simd import LANES, PANEL
from seqpress.nn.layers import Inputs, Stepwise, joined
from seqpress.ragged import offsets_of


def run(
    cell: nn.LSTM,
    inputs: Inputs,
    offsets: np.ndarray,
    initial: Tensor | None,
    segments: int,
    reverse: bool,
    states: bool,
) -> tuple[Tensor, Tensor]:
    """Return the states (events, hidden), if asked for, and (sequences, slots, hidden)."""
    hidden = cell.hidden_size
    events = int(offsets[-1])
    spare = -hidden % LANES  # padded units have no weights, so their states stay zero
    given = inputs.lookups if inputs.stepwise else [used_rows(lookup) for lookup in inputs.lookups]
    calls = inputs.stepwise or Stepwise(events)
    calls.kept = calls.kept or fold(cell, [lookup.table for lookup in given], calls.events)
    table, firsts, incoming = calls.kept
    lookups = np.zeros((events, max(len(firsts), 1)), np.int32)
    for column, (i, first) in enumerate(firsts.items()):
        lookups[:, column] = given[i].rows + first
    x = joined([*(x.gather() for i, x in enumerate(given) if i not in firsts), inputs.dense], 1)

    job = lstm.Job(
        offsets,
        *_assign_workers(np.diff(offsets)),
        lookups,
        hidden + spare,
        x.shape[1],
        lstm.SEGMENTS + segments,
        reverse,
    )
    start = x.new_empty(0) if initial is None else initial
    start = pad(start, (0, spare)) if spare and initial is not None else start
    tensors = cell.all_weights[0][1], incoming, table, x, start
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        outputs, pooled = _Layer.apply(job, states, *tensors)
    else:
        outputs, pooled, _ = _forward(job, states, False, *tensors)
    return (outputs[:, :hidden], pooled[:, :, :hidden]) if spare else (outputs, pooled)


def _assign_workers(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = (-lengths).argsort(kind="stable")[: np.count_nonzero(lengths)]
    return assign_workers(lengths, order, threads.workers(len(order)), TILE)


def _array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True))


def _flat(tensor: Tensor) -> np.ndarray:
    return _array(tensor).reshape(-1)


def _scratch(job: lstm.Job) -> np.ndarray:
    return aligned(len(job.shares) - 1, lstm.scratch_size(job.hidden, job.width))


def _forward(
    job: lstm.Job,
    keep_states: bool,
    training: bool,
    recurrent: Tensor,
    incoming: Tensor,
    table: Tensor,
    dense: Tensor,
    initial: Tensor,
) -> tuple[Tensor, Tensor, lstm.Tape]:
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
    rows = aligned(starts[-1] * stride)
    peaks = np.zeros(count * job.hidden * training, np.float32)
    tape = lstm.Tape(rows, starts, peaks, stride, gates_at)
    values = lstm.Values(_flat(table), _flat(dense), _flat(initial), states.ravel(), pooled.ravel())
    panels = aligned(4 * job.hidden * (job.hidden + job.width))
    weights = lstm.Weights(_array(recurrent), _array(incoming), panels)
    threads.run(forward, workers, job, values, weights, tape, _scratch(job))
    return torch.from_numpy(states), torch.from_numpy(pooled), tape


class _Layer(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, job: lstm.Job, keep_states: bool, *tensors: Tensor
    ) -> tuple[Tensor, Tensor]:
        states, pooled, context.tape = _forward(job, keep_states, True, *tensors)
        context.job = job
        context.shapes = [x.shape for x in (*tensors[2:], pooled)]
        context.save_for_backward(*tensors[:2])
        context.set_materialize_grads(False)
        return states, pooled

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, d_states: Tensor | None, d_pooled: Tensor | None) -> tuple[Any, ...]:
        job = context.job
        (recurrent, incoming) = map(_array, context.saved_tensors)
        tape = context.__dict__.pop("tape")  # the pass overwrites it, so it can run only once
        table, dense, initial, pooled = context.shapes
        workers = len(job.shares) - 1
        wants_dense = context.needs_input_grad[5]
        like = context.saved_tensors[0]
        d_recurrent = like.new_empty(recurrent.shape)
        d_incoming = like.new_empty(incoming.shape)
        incoming = incoming if wants_dense else incoming[:, :0].copy()
        panels = aligned(4 * job.hidden * round_up(job.hidden + incoming.shape[1], PANEL))
        sums = aligned(workers, 4 * job.hidden * (job.hidden + job.width) + table.numel())

        d_table = like.new_empty(table)
        d_initial = like.new_zeros(initial)
        d_dense = like.new_empty(dense if wants_dense else 0)
        d_states = like.new_empty(0) if d_states is None else d_states
        d_pooled = like.new_zeros(pooled) if d_pooled is None else d_pooled
        grad = lstm.Values(*map(_flat, (d_table, d_dense, d_initial, d_states, d_pooled)))
        weights = lstm.Weights(recurrent, incoming, panels)
        d_weights = lstm.Weights(d_recurrent.numpy(), d_incoming.numpy(), sums)
        threads.run(backward, workers, job, grad, weights, d_weights, tape, _scratch(job))
        d_inputs = d_table, d_dense if wants_dense else None, d_initial
        return None, None, d_recurrent, d_incoming, *d_inputs

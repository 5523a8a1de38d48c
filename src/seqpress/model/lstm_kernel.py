"""One LSTM layer on the CPU kernel, as an autograd function."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from seqpress.kernels import lstm
from seqpress.kernels.lstm import TILE, round_up
from seqpress.kernels.runtime import Buffers, aligned
from seqpress.kernels.simd import LANES, PANEL
from seqpress.model import threads
from seqpress.model.layers import Inputs, Lookup
from seqpress.ragged import offsets_of

tapes = Buffers()


def run(
    cell: nn.LSTM, inputs: Inputs, offsets: np.ndarray, initial: Tensor | None, segments: int,
    reverse: bool, states: bool,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """Return the states (events, hidden), if asked for, and (sequences, slots, hidden)."""
    hidden, events = cell.hidden_size, int(offsets[-1])
    spare = -hidden % LANES  # padded units have no weights, so their states stay zero

    def interleave(gates: Tensor) -> Tensor:
        gates = gates.view(4, hidden, -1)
        gates = pad(gates, (0, 0, 0, spare)) if spare else gates
        return gates.unflatten(1, (-1, LANES)).transpose(0, 1).flatten(0, 2)

    weight_ih, weight_hh, bias_ih, bias_hh = cell.all_weights[0]
    widths = [lookup.table.shape[1] for lookup in inputs.lookups] + [inputs.dense.shape[1]]
    *per_lookup, for_dense = interleave(weight_ih).split(widths, 1)
    recurrent = interleave(weight_hh)
    weights, dense = [pad(recurrent, (0, spare)) if spare else recurrent], []
    tables: list[Tensor] = []
    rows = []
    for lookup, weight in zip(inputs.lookups, per_lookup, strict=True):
        if 4 * len(lookup.table) > events:
            used, positions = np.unique(lookup.rows, return_inverse=True)
            if 2 * len(used) <= min(events, len(lookup.table)):
                lookup = Lookup(Lookup(lookup.table, used).gather(), positions)
        # Projecting a table pays when its rows are looked up more than once or twice each.
        if 2 * len(lookup.table) <= events:
            rows.append(lookup.rows + sum(len(table) for table in tables))
            tables.append(lookup.table @ weight.T)
        else:
            dense.append(lookup.gather())
            weights.append(weight)
    bias = interleave(bias_ih + bias_hh).T
    table = torch.cat([tables[0] + bias, *tables[1:]]) if tables else bias
    lookups = np.stack(rows, 1, dtype=np.int32) if rows else np.zeros((events, 1), np.int32)
    x = torch.cat([*dense, inputs.dense], 1) if dense else inputs.dense

    job = lstm.Job(
        offsets, *_share_out(np.diff(offsets)), lookups, hidden + spare, x.shape[1],
        lstm.SEGMENTS + segments, reverse,
    )  # fmt: skip
    start = torch.empty(0) if initial is None else pad(initial, (0, spare))
    tensors = torch.cat([*weights, for_dense], 1), table, x, start
    training = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    outputs, pooled = _Layer.apply(job, states, training, *tensors)
    return (outputs[:, :hidden], pooled[:, :, :hidden]) if spare else (outputs, pooled)


def _share_out(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Deal the sequences to the workers, longest first, back and forth so that the loads match."""
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    workers = threads.workers(len(order))
    turn = np.arange(len(order)) % (2 * workers)
    worker = np.minimum(turn, 2 * workers - 1 - turn)
    counts = np.bincount(worker, minlength=workers)
    return order[np.argsort(worker, kind="stable")], offsets_of(counts)


def _flat(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy().reshape(-1)


def _scratch(job: lstm.Job) -> np.ndarray:
    workers = len(job.shares) - 1
    return aligned(workers * lstm.scratch_size(job.hidden, job.width)).reshape(workers, -1)


class _Layer(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, job: lstm.Job, keep_states: bool, training: bool, weights: Tensor,
        table: Tensor, dense: Tensor, initial: Tensor,
    ) -> tuple[Tensor, Tensor]:  # fmt: skip
        count, workers = len(job.offsets) - 1, len(job.shares) - 1
        states = weights.new_empty(len(dense) * keep_states, job.hidden)
        pooled = weights.new_zeros(count, job.slots, job.hidden)
        stride, gates_at = lstm.tape_layout(job.hidden, job.width, training)
        starts = np.arange(workers + 1) * TILE * (1 if training else 2)
        if training:
            starts += offsets_of(np.diff(job.offsets)[job.order])[job.shares]
        rows = (tapes.take if training else aligned)(int(starts[-1]) * stride)
        peaks = np.zeros(count * job.hidden * training, np.float32)
        tape = lstm.Tape(rows, starts, peaks, stride, gates_at)
        values = lstm.Values(*map(_flat, (table, dense, initial, states, pooled)))
        panels = _flat(weights.unflatten(0, (-1, PANEL)).transpose(1, 2))
        threads.run(lstm.forward, workers, job, values, panels, tape, _scratch(job))
        context.job, context.tape = job, tape
        context.shapes = table.shape, dense.shape, initial.shape, pooled.shape
        context.save_for_backward(weights)
        context.set_materialize_grads(False)
        return states, pooled

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, d_states: Tensor | None, d_pooled: Tensor | None) -> tuple[Any, ...]:
        job, (weights,) = context.job, context.saved_tensors
        tape = context.__dict__.pop("tape")  # the pass overwrites it, so it can run only once
        table, dense, initial, pooled = context.shapes
        workers, wants_dense = len(job.shares) - 1, context.needs_input_grad[5]
        columns = weights if wants_dense else weights[:, : job.hidden]
        columns = pad(columns, (0, round_up(columns.shape[1], PANEL) - columns.shape[1]))
        panels = _flat(columns.unflatten(1, (-1, PANEL)).transpose(0, 1))

        d_weights = weights.new_zeros(workers, weights.numel())
        d_table = weights.new_zeros(workers, table.numel())
        d_dense = weights.new_empty(dense if wants_dense else 0)
        d_initial = weights.new_zeros(initial)
        d_states = weights.new_empty(0) if d_states is None else d_states
        d_pooled = weights.new_zeros(pooled) if d_pooled is None else d_pooled
        grad = lstm.Values(*map(_flat, (d_table, d_dense, d_initial, d_states, d_pooled)))
        threads.run(
            lstm.backward, workers, job, grad, panels, d_weights.numpy(), d_table.numpy(), tape,
            _scratch(job),
        )  # fmt: skip
        tapes.give(tape.rows)
        d_weights = d_weights.sum(0).view(-1, weights.shape[1], PANEL).transpose(1, 2).flatten(0, 1)
        d_inputs = d_table.sum(0).view(table), d_dense if wants_dense else None, d_initial
        return None, None, None, d_weights, *d_inputs

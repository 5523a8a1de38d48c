"""One LSTM layer on the CPU kernel, as an autograd function."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from seqpress.embedding.event_inputs import Inputs
from seqpress.embedding.lstm import Cell, Operands, Pass, run_cell, run_kernel, scratch_for
from seqpress.kernels import lstm, threads
from seqpress.kernels.lstm import round_up
from seqpress.kernels.lstm_backward import backward
from seqpress.kernels.runtime import aligned
from seqpress.kernels.simd import PANEL
from seqpress.nn.layers import TORCH


def stored_cell(cell: nn.LSTM) -> Cell:
    names = ("input", "recurrent", "input_bias", "recurrent_bias")
    return dict(zip(names, cell.all_weights[0], strict=True))


def run(cell: nn.LSTM, inputs: Inputs, task: Pass, initial: Tensor | None) -> tuple[Tensor, Tensor]:
    """Return the states (events, hidden), if asked for, and (sequences, slots, hidden)."""
    return run_cell(stored_cell(cell), inputs, task, initial, TORCH, _run_job)


def _run_job(job: lstm.Job, keep_states: bool, operands: Operands) -> tuple[Tensor, Tensor]:
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in operands):
        return _Layer.apply(job, keep_states, *operands)
    return _forward(job, keep_states, operands, training=False)[:2]


def _array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True))


def _flat(tensor: Tensor) -> np.ndarray:
    return _array(tensor).reshape(-1)


def _forward(
    job: lstm.Job, keep_states: bool, tensors: tuple[Tensor, ...], training: bool
) -> tuple[Tensor, Tensor, lstm.Tape]:
    states, pooled, tape = run_kernel(job, keep_states, Operands(*map(_array, tensors)), training)
    return torch.from_numpy(states), torch.from_numpy(pooled), tape


class _Layer(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, job: lstm.Job, keep_states: bool, *tensors: Tensor
    ) -> tuple[Tensor, Tensor]:
        states, pooled, context.tape = _forward(job, keep_states, tensors, training=True)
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
        threads.run(backward, workers, job, grad, weights, d_weights, tape, scratch_for(job))
        d_inputs = d_table, d_dense if wants_dense else None, d_initial
        return None, None, d_recurrent, d_incoming, *d_inputs

"""One LSTM layer on `nn.LSTM` and packed sequences: cuDNN on a GPU, and the kernel's reference."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from seqpress.embedding.event_inputs import Inputs
from seqpress.embedding.lstm import Pass
from seqpress.nn.layers import TORCH, to_device
from seqpress.ragged import ranges

CUDNN_STEPS = 65_535  # the longest sequence that cuDNN takes

State = tuple[Tensor, Tensor]  # the hidden and the cell state, each (1, sequences, hidden)

_precision = threading.Lock()


@contextmanager
def _exact_inference() -> Iterator[None]:
    """TF32 would move a vector by more than 1e-4. Training keeps the user's own setting."""
    if torch.is_grad_enabled():
        yield
        return
    settings: Any = torch.backends.cudnn.rnn
    with _precision:
        before = settings.fp32_precision
        settings.fp32_precision = "ieee"
        try:
            yield
        finally:
            settings.fp32_precision = before


def _run_packed(
    cell: nn.LSTM, packed: Tensor, batch_sizes: np.ndarray, state: State | None
) -> tuple[Tensor, State]:
    """Run `CUDNN_STEPS` steps at a time. The sequences that go on are always the first ones."""
    outputs = []
    stretches = np.split(batch_sizes, range(CUDNN_STEPS, len(batch_sizes), CUDNN_STEPS))
    parts = packed.split([int(sizes.sum()) for sizes in stretches])
    for sizes, part in zip(stretches, parts, strict=True):
        going = int(sizes[0])
        start = None if state is None else tuple(x[:, :going].contiguous() for x in state)
        output, (hidden, memory) = cell(PackedSequence(part, torch.from_numpy(sizes)), start)
        if state is not None:
            hidden = torch.cat([hidden, state[0][:, going:]], dim=1)
            memory = torch.cat([memory, state[1][:, going:]], dim=1)
        state = (hidden, memory)
        outputs.append(output.data)
    assert state is not None
    return TORCH.concat(outputs, 0), state


def run(cell: nn.LSTM, inputs: Inputs, task: Pass, initial: Tensor | None) -> tuple[Tensor, Tensor]:
    """Return the states (events, hidden), if asked for, and (sequences, slots, hidden)."""
    offsets, segments, reverse, states = task
    x = torch.cat([*(TORCH.gather(*lookup) for lookup in inputs.lookups), inputs.dense], 1)
    lengths = np.diff(offsets)
    hidden = cell.hidden_size
    count = len(lengths)
    if len(x) == 0:
        return x.new_zeros(0, hidden), x.new_zeros(count, 4 + segments, hidden)

    def tensor(array: np.ndarray) -> Tensor:
        return to_device(array, x.device)

    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    active = len(order) - np.bincount(lengths[order]).cumsum()[:-1]
    steps = np.repeat(np.arange(len(active)), active)
    owners = order[ranges(np.zeros_like(active), active)]
    events = tensor(offsets[owners + 1] - 1 - steps if reverse else offsets[owners] + steps)
    start = None
    if initial is not None:
        ordered = initial[tensor(order)]
        start = (ordered[None, :, 0], ordered[None, :, 1])
    with _exact_inference():
        out, finals = _run_packed(cell, x[events], active, start)

    def reduce(groups: np.ndarray, size: int, how: str) -> Tensor:
        index = tensor(groups)[:, None].expand_as(out)
        return out.new_zeros(size, hidden).scatter_reduce(0, index, out, how, include_self=False)

    slots = [
        x.new_zeros(count, hidden).index_copy(0, tensor(order), end[0]) for end in finals[::-1]
    ]
    slots += [reduce(owners, count, "mean"), reduce(owners, count, "amax")]
    pooled = torch.stack(slots, 1)
    if segments:
        groups = owners * segments + steps * segments // lengths[owners]
        means = reduce(groups, count * segments, "mean")
        pooled = torch.cat([pooled, means.view(count, segments, hidden)], 1)
    return torch.empty_like(out).index_copy(0, events, out) if states else out[:0], pooled

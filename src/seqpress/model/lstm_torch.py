"""One LSTM layer on `nn.LSTM` and packed sequences: cuDNN on a GPU, and the kernel's reference."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from seqpress.model.layers import Inputs, send
from seqpress.ragged import ranges


def run(
    cell: nn.LSTM, inputs: Inputs, offsets: np.ndarray, initial: Tensor | None, segments: int,
    reverse: bool, states: bool,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """Return the states (events, hidden), if asked for, and (sequences, slots, hidden)."""
    x = torch.cat([*(lookup.gather() for lookup in inputs.lookups), inputs.dense], 1)
    lengths, hidden = np.diff(offsets), cell.hidden_size
    count = len(lengths)
    if len(x) == 0:
        return x.new_zeros(0, hidden), x.new_zeros(count, 4 + segments, hidden)

    def tensor(array: np.ndarray) -> Tensor:
        return send(array, x.device)

    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    active = len(order) - np.bincount(lengths[order]).cumsum()[:-1]
    steps = np.repeat(np.arange(len(active)), active)
    owners = order[ranges(np.zeros_like(active), active)]
    events = tensor(offsets[owners + 1] - 1 - steps if reverse else offsets[owners] + steps)
    start = None
    if initial is not None:
        start = tuple(initial[tensor(order), part][None].contiguous() for part in range(2))
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=torch.is_grad_enabled()):
        packed, finals = cell(PackedSequence(x[events], torch.from_numpy(active)), start)
    out = packed.data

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

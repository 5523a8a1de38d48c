"""A stacked LSTM over ragged sequences, with pooling: the one operation with two back ends."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from seqpress.kernels.lstm import CELL, LAST, MAX, MEAN, SEGMENTS
from seqpress.nn import lstm_kernel, lstm_torch
from seqpress.nn.layers import Inputs, dropout, joined

__all__ = ["CELL", "LAST", "MAX", "MEAN", "SEGMENTS", "Output", "RaggedLSTM", "final"]


class Output(NamedTuple):
    states: Tensor  # (events, directions * hidden), of the top layer; no rows unless asked for
    pooled: Tensor  # (sequences, layers, directions, slots, hidden); zero for an empty sequence


def final(pooled: Tensor) -> Tensor:
    """The last states and cells: (sequences, layers, directions, 2, hidden)."""
    return torch.stack([pooled[:, :, :, LAST], pooled[:, :, :, CELL]], 3)


class RaggedLSTM(nn.Module):
    """Each layer and direction is an `nn.LSTM`, which the CPU kernel only reads weights from."""

    def __init__(
        self,
        inputs: int,
        hidden: int,
        layers: int = 1,
        bidirectional: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.hidden = hidden
        self.directions = 1 + bidirectional
        self.dropout = dropout
        widths = [inputs] + [hidden * self.directions] * (layers - 1)
        self.cells = nn.ModuleList(
            nn.LSTM(width, hidden) for width in widths for _ in range(self.directions)
        )

    def forward(
        self,
        inputs: Inputs,
        offsets: np.ndarray,
        *,
        segments: int = 0,
        states: bool = False,
        initial: Tensor | None = None,
        rng: np.random.Generator | None = None,
    ) -> Output:
        """`initial` is (sequences, layers, 2, hidden). Dropout applies where `rng` is given."""
        cells: Sequence[nn.LSTM] = list(self.cells)  # type: ignore[arg-type]
        backend = lstm_kernel if cells[0].weight_hh_l0.device.type == "cpu" else lstm_torch
        layers = len(cells) // self.directions
        pooled = []
        outputs = inputs.dense
        for layer in range(layers):
            if layer:
                inputs = Inputs([], dropout(outputs, self.dropout, rng))
            wanted = states or layer < layers - 1
            start = None if initial is None else initial[:, layer]
            results = [
                backend.run(cell, inputs, offsets, start, segments, bool(reverse), wanted)
                for reverse, cell in enumerate(cells[layer * self.directions :][: self.directions])
            ]
            pooled += [result[1] for result in results]
            outputs = joined([result[0] for result in results], 1)
        return Output(outputs, joined([x[:, None] for x in pooled], 1).unflatten(1, (layers, -1)))

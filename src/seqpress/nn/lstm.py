"""A stacked LSTM over ragged sequences, with pooling: the one operation with two back ends."""

from functools import partial

import numpy as np
from torch import Tensor, nn

from seqpress.embedding.event_inputs import Inputs
from seqpress.embedding.lstm import Cell, Output, Pass, run_stack
from seqpress.nn import lstm_kernel, lstm_torch
from seqpress.nn.layers import TORCH, dropout
from seqpress.nn.lstm_kernel import stored_cell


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
        self.layers = [[nn.LSTM(x, hidden) for _ in range(self.directions)] for x in widths]
        self.cells = nn.ModuleList(cell for cells in self.layers for cell in cells)

    def stored(self) -> list[list[Cell]]:
        return [[stored_cell(cell) for cell in cells] for cells in self.layers]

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
        backend = lstm_kernel if self.layers[0][0].weight_hh_l0.is_cpu else lstm_torch

        def run(layer: int, direction: int, inputs: Inputs, task: Pass) -> tuple[Tensor, Tensor]:
            start = None if initial is None else initial[:, layer]
            return backend.run(self.layers[layer][direction], inputs, task, start)

        task = Pass(offsets, segments, reverse=False, keep_states=states)
        between = partial(dropout, rate=self.dropout, rng=rng)
        return run_stack(TORCH, run, len(self.layers), self.directions, inputs, task, between)

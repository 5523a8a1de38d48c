"""The blocks that hold a trained LSTM encoder."""

from typing import Any

import numpy as np

from seqpress.embedding.array_ops import NUMPY, Array, ArrayOps
from seqpress.embedding.block import Batch, Block
from seqpress.embedding.event_inputs import Inputs, event_inputs
from seqpress.embedding.filters import Responses, check_bank, shared_responses, stride_down
from seqpress.embedding.lstm import Pass, final_states, run_cell, run_stack, top_features
from seqpress.kernels.lstm import LAST, SEGMENTS
from seqpress.ragged import Layout, Ragged


def encoder_inputs(
    ops: ArrayOps,
    weights: dict[str, Any],
    optional: int,
    events: Ragged,
    responses: Responses | None,
) -> tuple[Inputs, np.ndarray]:
    """The LSTM's inputs and their offsets: the events, or a series' strided filter responses."""
    if responses is not None:
        events = stride_down(events, responses.offsets)
    numbers = ops.convert(events.numbers, like=weights["layers"][0][0]["input"])
    inputs = event_inputs(ops, weights["events"], optional, events.codes, numbers)
    if responses is not None:
        inputs = inputs._replace(dense=ops.concat([inputs.dense, responses.strided], 1))
    return inputs, events.offsets


class LstmStates(Block):
    """The top layer's last, mean and maximum state, and its means over `segments` parts.

    `weights` holds those of the `events`, the `layers` (a cell per direction) and any `filter_mix`
    for the `bank`. The first `optional` numbers have a flag for being missing.
    """

    name = "lstm_states"

    @property
    def _layers(self) -> list[list[dict[str, np.ndarray]]]:
        return self.parameters["weights"]["layers"]

    @property
    def hidden_size(self) -> int:
        return self._layers[0][0]["recurrent"].shape[1]

    @property
    def width(self) -> int:
        slots = SEGMENTS - LAST + self.parameters["segments"]
        return slots * len(self._layers[0]) * self.hidden_size

    def pooled(self, batch: Batch) -> np.ndarray:
        """(sequences, layers, directions, slots, hidden)"""
        return batch.shared("pooled states", lambda: self._run(batch))

    def _run(self, batch: Batch) -> np.ndarray:
        weights = self.parameters["weights"]
        layers = self._layers
        responses = None
        if bank := self.parameters["bank"]:
            responses = shared_responses(batch, bank, weights["filter_mix"])
        optional = self.parameters["optional"]
        inputs, offsets = encoder_inputs(NUMPY, weights, optional, batch.events, responses)
        task = Pass(offsets, self.parameters["segments"], reverse=False, keep_states=False)

        def run(layer: int, direction: int, inputs: Inputs, task: Pass) -> tuple[Array, Array]:
            return run_cell(layers[layer][direction], inputs, task)

        return run_stack(NUMPY, run, len(layers), len(layers[0]), inputs, task).pooled

    def compute(self, batch: Batch) -> np.ndarray:
        return top_features(self.pooled(batch))

    def _input_width(self, layout: Layout) -> int:
        weights = self.parameters["weights"]
        events = weights["events"]
        self.require(self.parameters["optional"] in range(layout.numbers + 1), "optional")
        width = layout.numbers + self.parameters["optional"]
        for table, size in zip(events["embeddings"], layout.categories, strict=True):
            self.require_array(table, (size, table.shape[1]), "embeddings")
            width += table.shape[1]
        if events["factors"]:
            products = len(events["number_mix"])
            self.require_array(events["number_mix"], (products, layout.values), "number_mix")
            for table, size in zip(events["factors"], layout.categories, strict=True):
                self.require_array(table, (size, products), "factors")
            width += products
        if self.parameters["bank"]:
            check_bank(self, self.parameters["bank"], weights["filter_mix"], layout)
            width += len(weights["filter_mix"])
        return width

    def check(self, layout: Layout) -> None:
        hidden = self.hidden_size
        width = self._input_width(layout)
        self.require(self.parameters["segments"] in range(1025), "segments")
        for cells in self._layers:
            self.require(len(cells) == len(self._layers[0]) <= 2, "layers")
            for cell in cells:
                self.require_array(cell["input"], (4 * hidden, width), "input")
                self.require_array(cell["recurrent"], (4 * hidden, hidden), "recurrent")
                self.require_array(cell["input_bias"], (4 * hidden,), "input_bias")
                self.require_array(cell["recurrent_bias"], (4 * hidden,), "recurrent_bias")
            width = hidden * len(cells)


class LstmCell(LstmStates):
    """The top layer's final cell state, averaged over directions: the textbook model's vector."""

    name = "lstm_cell"

    @property
    def width(self) -> int:
        return self.hidden_size

    def compute(self, batch: Batch) -> np.ndarray:
        return final_states(self.pooled(batch))[:, -1, :, 1].mean(1)

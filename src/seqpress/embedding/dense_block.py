"""The block that holds a trained dense encoder."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from seqpress.embedding.block import Batch, Block
from seqpress.embedding.linear import LinearMap
from seqpress.kernels import rows, threads
from seqpress.ragged import Layout


def _gelu(x: np.ndarray) -> np.ndarray:
    x = np.ascontiguousarray(x)
    threads.run(rows.gelu, threads.workers(x.size // 4096), x.reshape(-1))
    return x


ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "sigmoid": lambda x: 0.5 + 0.5 * np.tanh(0.5 * x),
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0, out=x),
    "gelu": _gelu,
    "linear": lambda x: x,
}


def dense_inputs(
    codes: np.ndarray, numbers: np.ndarray, categories: list[int], optional: list[int]
) -> np.ndarray:
    """Numbers with zero for NaN, a flag for each `optional` one, then an indicator per code."""
    count = numbers.shape[1]
    missing = np.isnan(numbers)
    if not (categories or optional or missing.any()):
        return numbers
    inputs = np.zeros((len(numbers), count + len(optional) + sum(categories)), np.float32)
    np.copyto(inputs[:, :count], numbers, where=~missing)
    inputs[:, count : count + len(optional)] = missing[:, optional]
    firsts = count + len(optional) + np.cumsum([0, *categories])[:-1]
    np.put_along_axis(inputs, codes + firsts, 1, axis=1)
    return inputs


class DenseCode(Block):
    """The code of each flat row, less `mean` and over `unit`.

    Each of `layers` has a `weight` (outputs, inputs), a `bias` and an `activation`.
    """

    name = "dense_code"

    @property
    def width(self) -> int:
        return len(self.parameters["mean"])

    @cached_property
    def _maps(self) -> list[LinearMap]:
        return [LinearMap(layer["weight"].T) for layer in self.parameters["layers"]]

    def compute(self, batch: Batch) -> np.ndarray:
        x = dense_inputs(
            batch.events.codes,
            batch.events.numbers,
            self.parameters["categories"],
            self.parameters["optional"],
        )
        for layer, linear in zip(self.parameters["layers"], self._maps, strict=True):
            x = ACTIVATIONS[layer["activation"]](linear(x, layer["bias"]))
        return (x - self.parameters["mean"]) / self.parameters["unit"]

    def check(self, layout: Layout) -> None:
        self.require(self.parameters["categories"] == layout.categories, "categories")
        width = layout.values + len(self.parameters["optional"]) + sum(layout.categories)
        for layer in self.parameters["layers"]:
            self.require_array(layer["weight"], (len(layer["bias"]), width), "weight")
            self.require(layer["activation"] in ACTIVATIONS, "activation")
            width = len(layer["bias"])
        self.require_array(self.parameters["mean"], (width,), "mean")
        self.require_array(self.parameters["unit"], (width,), "unit")

"""The few operations that the encoders need, so that their code serves NumPy and PyTorch alike."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from seqpress.embedding.linear import LinearMap, narrow_product
from seqpress.kernels.runtime import aligned

NARROW = 16  # outputs

Array = Any  # a NumPy array here, and a tensor in training


class ArrayOps(Protocol):
    def convert(self, values: np.ndarray, like: Array) -> Array:
        """To the kind and the device of `like`."""

    def concat(self, parts: Sequence[Array], axis: int) -> Array:
        """A single part is not copied."""

    def split(self, x: Array, widths: list[int]) -> Sequence[Array]:
        """Into groups of columns."""

    def gather(self, table: Array, rows: np.ndarray) -> Array: ...

    def linear(self, x: Array, weight: Array, bias: Array | None = None) -> Array:
        """weight: (outputs, inputs)"""

    def pad(self, x: Array, count: int) -> Array:
        """With zeros after the last axis."""

    def fill_missing(self, x: Array) -> Array:
        """With zero for NaN."""

    def flag_missing(self, x: Array) -> Array:
        """One for NaN, and else zero."""


class NumpyOps:
    def convert(self, values: np.ndarray, like: np.ndarray) -> np.ndarray:
        return values

    def concat(self, parts: Sequence[np.ndarray], axis: int) -> np.ndarray:
        if len(parts) == 1:
            return parts[0]
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        return np.concatenate(parts, axis, out=aligned(*shape))

    def split(self, x: np.ndarray, widths: list[int]) -> list[np.ndarray]:
        return np.split(x, np.cumsum(widths[:-1], dtype=int), axis=1)

    def gather(self, table: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return table.take(rows, axis=0, out=aligned(len(rows), table.shape[1]), mode="clip")

    def linear(
        self, x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None = None
    ) -> np.ndarray:
        if bias is None and len(weight) <= NARROW:
            return narrow_product(x, weight.T)
        return LinearMap(weight.T)(x, bias)

    def pad(self, x: np.ndarray, count: int) -> np.ndarray:
        return np.concatenate([x, np.zeros((*x.shape[:-1], count), x.dtype)], axis=-1)

    def fill_missing(self, x: np.ndarray) -> np.ndarray:
        missing = np.isnan(x)
        return np.where(missing, np.float32(0), x) if missing.any() else x

    def flag_missing(self, x: np.ndarray) -> np.ndarray:
        return np.isnan(x).astype(np.float32)


NUMPY = NumpyOps()

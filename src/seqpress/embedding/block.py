"""A block: one named group of features, made from nothing but its own stored parameters."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

import numpy as np
from scipy.sparse import csr_array

from seqpress.ragged import ONLY_TABLE, Layout, Ragged, RaggedDict

T = TypeVar("T")
Features: TypeAlias = np.ndarray | csr_array  # (sequences, width); NaN counts as the column's mean


class Batch:
    """The sequences that one table's blocks read, and the results that several of them need."""

    def __init__(self, events: Ragged, inputs: RaggedDict | None = None) -> None:
        self.events = events
        self.inputs = inputs  # all tables, for a block with `parts`
        self.outputs: dict[str, Features] = {}  # of the blocks so far, by name
        self._shared: dict[Hashable, Any] = {}

    def shared(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._shared:
            self._shared[key] = compute()
        return self._shared[key]


class Block(ABC):
    """Stored models must keep their vectors, so changing `compute` needs a new `version`."""

    name: ClassVar[str]
    version: ClassVar[int] = 1

    def __init__(self, table: str = ONLY_TABLE, /, **parameters: Any) -> None:
        self.table = table  # what it reads of a `RaggedDict`
        self.parameters = parameters  # JSON values and arrays

    def __getstate__(self) -> dict[str, Any]:
        """Without what a block has cached, which may suit one processor alone."""
        return {"table": self.table, "parameters": self.parameters}

    def replaced(self, **changes: Any) -> Self:
        """A copy with other parameters."""
        return type(self)(self.table, **self.parameters | changes)

    @property
    @abstractmethod
    def width(self) -> int: ...

    @property
    def parts(self) -> Sequence["Block"]:
        """Blocks within it, which may read other tables."""
        return []

    @abstractmethod
    def compute(self, batch: Batch) -> Features: ...

    @abstractmethod
    def check(self, layout: Layout) -> None:
        """Raise a ValueError unless the parameters fit. The kernels trust them."""

    def require(self, condition: Any, subject: str) -> None:
        if not condition:
            raise ValueError(f'"{subject}" of the block "{self.name}" does not fit')

    def require_array(self, array: Any, shape: tuple[int, ...], subject: str) -> None:
        fits = isinstance(array, np.ndarray) and array.shape == shape
        self.require(fits and array.dtype == np.float32, subject)


def as_rows(values: np.ndarray) -> np.ndarray:
    """(sequences, ...) -> (sequences, columns), also where there is no sequence."""
    return values.reshape(len(values), int(np.prod(values.shape[1:])))

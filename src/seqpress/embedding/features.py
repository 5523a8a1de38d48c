"""What the bottleneck reads: weighted blocks of columns, summary columns, and a series' shape."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Sparse(NamedTuple):
    """Rows that are mostly zero: row i has `values` at columns[offsets[i]:offsets[i + 1]]."""

    columns: np.ndarray
    values: np.ndarray
    offsets: np.ndarray
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.offsets) - 1, self.width

    @property
    def rows(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def write_to(self, out: Tensor) -> Tensor:
        out.zero_().numpy()[self.rows, self.columns] = self.values
        return out

    def to_dense(self) -> Tensor:
        return self.write_to(torch.empty(self.shape, dtype=torch.float32))


class Block(NamedTuple):
    values: Tensor | Sparse  # (sequences, columns); NaN counts as the column's mean
    weight: float  # the block's deviation, beside the other blocks'
    evenness: float = 1.0  # 1 standardises the columns, and 0 leaves their relative sizes


class Features(NamedTuple):
    blocks: list[Block]
    summary: dict[str, np.ndarray]  # name: (sequences,)
    shape: Tensor  # (sequences, columns): a series on a fixed grid; no columns for events

    def parts(self) -> list[Tensor | Sparse]:
        """All the columns, from left to right."""
        summary = np.array(list(self.summary.values()), np.float32)
        summary = summary.reshape(len(self.summary), len(self.shape)).T
        return [*(block.values for block in self.blocks), torch.from_numpy(summary), self.shape]

    @property
    def widths(self) -> list[int]:
        return [part.shape[1] for part in self.parts()]

    def write_to(self, table: Tensor) -> None:
        for part, out in zip(self.parts(), table.split_with_sizes(self.widths, 1), strict=True):
            if isinstance(part, Sparse):
                part.write_to(out)
            else:
                out.copy_(part)

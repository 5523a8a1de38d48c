"""Blocks that describe one category field each."""

import numpy as np
from scipy.sparse import csr_array

from seqpress.embedding.block import Batch, Block, as_rows
from seqpress.embedding.statistics import leading_numbers, phase_fades
from seqpress.kernels import pooling
from seqpress.kernels.pooling import LAST, MEAN, PRESENT, describe
from seqpress.ragged import Layout


def _codes(batch: Batch, field: int) -> np.ndarray:
    codes = batch.events.codes
    return batch.shared(("codes", field), lambda: np.ascontiguousarray(codes[:, field]))


class CategoryShares(Block):
    """Square-rooted shares of a `field`'s codes (`order` 1), or of its transitions (`order` 2).

    The field has `codes` codes. What does not fit into `columns` is folded or hashed.
    """

    name = "category_shares"

    @property
    def width(self) -> int:
        return self.parameters["columns"]

    def columns_of(self, codes: np.ndarray) -> np.ndarray:
        """Each event's column."""
        size = self.parameters["codes"]
        order = self.parameters["order"]
        return pooling.share_columns(np.ascontiguousarray(codes), size, order, self.width)

    def shares_of(self, codes: np.ndarray, offsets: np.ndarray) -> csr_array:
        skipped = self.parameters["order"] - 1
        columns = self.columns_of(codes)
        present, shares, starts = pooling.root_shares(columns, skipped, self.width, offsets)
        return csr_array((shares, present, starts), shape=(len(offsets) - 1, self.width))

    def compute(self, batch: Batch) -> csr_array:
        return self.shares_of(_codes(batch, self.parameters["field"]), batch.events.offsets)

    def check(self, layout: Layout) -> None:
        self.require(self.parameters["field"] in range(len(layout.categories)), "field")
        self.require(self.parameters["order"] in (1, 2), "order")
        self.require(self.width > 0, "columns")


class CategoryStatistics(Block):
    """Six statistics of the first `numbers`, within each of a `field`'s first `groups` codes."""

    name = "category_statistics"

    @property
    def width(self) -> int:
        return PRESENT * self.parameters["groups"] * self.parameters["numbers"]

    def _grouped(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, int, np.ndarray]:
        numbers = leading_numbers(batch, self.parameters["numbers"])
        codes = _codes(batch, self.parameters["field"])
        return numbers, codes, self.parameters["groups"], batch.events.offsets

    def _statistics(self, batch: Batch) -> np.ndarray:
        """(sequences, statistics, groups, numbers)"""
        key = ("statistics", *(self.parameters[x] for x in ("field", "groups", "numbers")))
        return batch.shared(key, lambda: describe(*self._grouped(batch)))

    def compute(self, batch: Batch) -> np.ndarray:
        return as_rows(self._statistics(batch)[:, :PRESENT])

    def check(self, layout: Layout) -> None:
        self.require(self.parameters["field"] in range(len(layout.categories)), "field")
        self.require(self.parameters["numbers"] in range(1, layout.numbers + 1), "numbers")
        self.require(self.parameters["groups"] > 0, "groups")


class CategoryDeviations(CategoryStatistics):
    """Within each group: a mean that fades over one of `phases`, and three distances from zero.

    A value far from the usual matters on either side, which no linear map can say.
    """

    name = "category_deviations"

    @property
    def width(self) -> int:
        return 4 * self.parameters["groups"] * self.parameters["numbers"]

    def compute(self, batch: Batch) -> np.ndarray:
        fades = phase_fades(batch.events, self.parameters["phases"])
        recent = pooling.recent_means(*self._grouped(batch), fades)[:, None]
        usual = self._statistics(batch)[:, [MEAN, LAST]]
        return as_rows(np.concatenate([recent, np.abs(recent), np.abs(usual)], axis=1))

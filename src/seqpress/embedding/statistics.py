"""Blocks of statistics of the numbers: what a recurrent state forgets."""

from typing import Any

import numpy as np

from seqpress.embedding.block import Batch, Block, as_rows
from seqpress.kernels import pooling
from seqpress.kernels.pooling import FIRST, LAST, MEAN, PRESENT, SPREAD, describe
from seqpress.ragged import Layout, Ragged

STATISTICS = {"mean": MEAN, "spread": SPREAD, "first": FIRST, "last": LAST, "present": PRESENT}


def _one_group(events: Ragged) -> np.ndarray:
    return np.zeros(len(events.codes), np.int32)


def _overall(batch: Batch) -> np.ndarray:
    """(sequences, statistics, numbers)"""
    events = batch.events

    def compute() -> np.ndarray:
        return describe(events.numbers, _one_group(events), 1, events.offsets)[:, :, 0]

    return batch.shared("overall statistics", compute)


def leading_numbers(batch: Batch, count: int) -> np.ndarray:
    numbers = batch.events.numbers
    return batch.shared(("numbers", count), lambda: np.ascontiguousarray(numbers[:, :count]))


def phase_fades(events: Ragged, phases: int) -> np.ndarray:
    """Per sequence, the factor that halves a weight over one of so many parts of its length."""
    return 0.5 ** (phases / np.maximum(events.lengths, 1))


class NumberStatistics(Block):
    """Mean, spread, lowest, highest, first, last and share present, of each of `numbers`."""

    name = "number_statistics"

    @property
    def width(self) -> int:
        return (PRESENT + 1) * self.parameters["numbers"]

    def compute(self, batch: Batch) -> np.ndarray:
        statistics = _overall(batch).copy()
        statistics[:, PRESENT] /= np.maximum(batch.events.lengths, 1).astype(np.float32)[:, None]
        return as_rows(statistics)

    def check(self, layout: Layout) -> None:
        self.require(self.parameters["numbers"] == layout.numbers, "numbers")


class Summary(Block):
    """Plain features that may become columns of their own.

    Each of `columns` has a `name`, a `statistic`, and the `number` that it is taken of.
    """

    name = "summary"

    @property
    def width(self) -> int:
        return len(self.parameters["columns"])

    def _column(self, batch: Batch, column: dict[str, Any]) -> np.ndarray:
        lengths = batch.events.lengths.astype(np.float32)
        if column["statistic"] == "log_count":
            return np.log1p(lengths)
        statistics = _overall(batch)[:, :, column["number"]]
        if column["statistic"] == "log_sum":
            return np.log1p(np.fmax(statistics[:, MEAN] * lengths, 0))
        if column["statistic"] == "log_spread":
            return np.log(statistics[:, SPREAD] + np.float32(1e-4))
        values = statistics[:, STATISTICS[column["statistic"]]]
        if "if_empty" in column:
            return np.where(lengths > 0, values, np.float32(column["if_empty"]))
        return values

    def compute(self, batch: Batch) -> np.ndarray:
        return np.stack([self._column(batch, x) for x in self.parameters["columns"]], axis=1)

    def check(self, layout: Layout) -> None:
        for column in self.parameters["columns"]:
            if column["statistic"] != "log_count":
                self.require(
                    column["statistic"] in (*STATISTICS, "log_sum", "log_spread"), "statistic"
                )
                self.require(column["number"] in range(layout.numbers), "number")


class CycleMeans(Block):
    """How far the first `numbers` lie from their means in each of `parts` of a week or a day.

    `sine` is the column of that cycle's sine, which its cosine follows.
    """

    name = "cycle_means"

    @property
    def width(self) -> int:
        return self.parameters["parts"] * self.parameters["numbers"]

    def compute(self, batch: Batch) -> np.ndarray:
        events = batch.events
        parts = self.parameters["parts"]
        sine = self.parameters["sine"]
        turns = np.arctan2(events.numbers[:, sine], events.numbers[:, sine + 1]) / (2 * np.pi)
        groups = np.floor(turns * parts + 1e-3).astype(np.int32) % parts  # midnight starts a day
        numbers = leading_numbers(batch, self.parameters["numbers"])
        means = describe(numbers, groups, parts, events.offsets)[:, MEAN]
        return as_rows(means - _overall(batch)[:, [MEAN], : self.parameters["numbers"]])

    def check(self, layout: Layout) -> None:
        self.require(self.parameters["numbers"] in range(1, layout.values + 1), "numbers")
        self.require(self.parameters["sine"] in range(layout.numbers - 1), "sine")
        self.require(self.parameters["parts"] > 0, "parts")


class RecentActivity(Block):
    """Means of the first `numbers` that fade over `half_lives` events, and over one of `phases`.

    With an `age` column and a `fresh` one, also counts of events and times that fade with age.
    """

    name = "recent_activity"

    @property
    def width(self) -> int:
        counts = 0 if self.parameters["age"] is None else 2
        return (len(self.parameters["half_lives"]) + 1) * (self.parameters["numbers"] + counts)

    def compute(self, batch: Batch) -> np.ndarray:
        events = batch.events
        numbers = leading_numbers(batch, self.parameters["numbers"])
        group = _one_group(events)
        fades = [np.full(len(events), 0.5 ** (1 / x)) for x in self.parameters["half_lives"]]
        fades.append(phase_fades(events, self.parameters["phases"]))
        means = [pooling.recent_means(numbers, group, 1, events.offsets, x) for x in fades]
        recent = np.concatenate(means, axis=1)
        if self.parameters["age"] is None:
            return as_rows(recent)
        ages = np.ascontiguousarray(events.numbers[:, self.parameters["age"]])
        fresh = np.ascontiguousarray(events.numbers[:, self.parameters["fresh"]])
        counts = pooling.recent_counts(ages, fresh, events.offsets)
        return as_rows(np.concatenate([recent, counts], axis=2))

    def check(self, layout: Layout) -> None:
        self.require(self.parameters["numbers"] in range(layout.numbers + 1), "numbers")
        for name in ("age", "fresh"):
            self.require(self.parameters[name] in (None, *range(layout.numbers)), name)

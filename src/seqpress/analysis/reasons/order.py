"""In what order the values of a category field come."""

from abc import abstractmethod

import numpy as np

from seqpress.analysis.reasons.aspect import Aspect
from seqpress.analysis.reasons.categories import FieldAspect
from seqpress.inputs.static import STATIC
from seqpress.io.words import times_words
from seqpress.preprocessing.plain_table import PlainTable
from seqpress.preprocessing.typical import Typical

ORDERED = 20  # the values that most entities have, whose order is compared at any distance


class Order(FieldAspect):
    @abstractmethod
    def distances(self, chosen: np.ndarray) -> np.ndarray:
        """By how many events each candidate's edit moves a value."""

    def swap(self, table: PlainTable, first: np.ndarray, second: np.ndarray) -> PlainTable:
        events = np.r_[first, second]
        others = np.r_[second, first]
        table.events.codes[events, self.index] = table.events.codes[others, self.index]
        for number in self.scaled:
            table.events.numbers[events, number] = table.events.numbers[others, number]
        return table


class Succession(Order):
    """One value comes straight after another. Undone by swapping them wherever it does."""

    def __init__(self, table: PlainTable, typical: Typical, index: int) -> None:
        super().__init__(table, typical, index)
        seconds, pairs = self._pairs(table)
        keys = table.events.owners[seconds] * self.size**2 + pairs
        keys, self.counts = np.unique(keys, return_counts=True)
        self.owners, self.slots = np.divmod(keys, self.size**2)

    def _pairs(self, table: PlainTable) -> tuple[np.ndarray, np.ndarray]:
        codes = table.events.codes[:, self.index].astype(np.int64)
        seconds = np.flatnonzero((table.events.steps > 0) & (np.diff(codes, prepend=0) != 0))
        if table.clock:  # events at one time have no order
            seconds = seconds[table.clock.times[seconds - 1] < table.clock.times[seconds]]
        return seconds, codes[seconds - 1] * self.size + codes[seconds]

    def undone(self, chosen: np.ndarray) -> PlainTable:
        table = self.copies(chosen)
        seconds, pairs = self._pairs(table)
        seconds = seconds[pairs == self.slots[chosen][table.events.owners[seconds]]]
        return self.swap(table, seconds - 1, seconds)

    def distances(self, chosen: np.ndarray) -> np.ndarray:
        return np.ones(len(chosen), int)

    def words(self, candidate: int) -> str:
        first, second = divmod(self.slots[candidate], self.size)
        times = times_words(self.counts[candidate])
        return f"{self.condition(first)} straight before {self.value(second)}, {times}"


class Precedence(Order):
    """One value's last event comes before another's. Undone by swapping those two."""

    def __init__(self, table: PlainTable, typical: Typical, index: int) -> None:
        super().__init__(table, typical, index)
        events = table.events
        held = np.unique(events.owners * self.size + self.codes) % self.size
        self.common = np.argsort(-np.bincount(held), kind="stable")[:ORDERED]
        columns = np.full(self.size, len(self.common))
        columns[self.common] = np.arange(len(self.common))
        lasts = np.full((len(table), len(self.common) + 1), -1)
        lasts[events.owners, columns[self.codes]] = np.arange(len(self.codes))
        self.lasts = lasts[:, :-1]
        moments = np.arange(len(self.codes)) if table.clock is None else table.clock.times
        times = np.r_[moments, np.nan][self.lasts]
        self.find((times[:, :, None] < times[:, None]).reshape(len(table), -1))

    def _events(self, chosen: np.ndarray) -> list[np.ndarray]:
        columns = np.divmod(self.slots[chosen], len(self.common))
        return [self.lasts[self.owners[chosen], own] for own in columns]

    def distances(self, chosen: np.ndarray) -> np.ndarray:
        first, second = self._events(chosen)
        return second - first

    def undone(self, chosen: np.ndarray) -> PlainTable:
        table = self.copies(chosen)
        moved = table.events.offsets[:-1] - self.table.events.offsets[self.owners[chosen]]
        first, second = self._events(chosen)
        return self.swap(table, first + moved, second + moved)

    def words(self, candidate: int) -> str:
        first, second = self.common[list(divmod(self.slots[candidate], len(self.common)))]
        return f"the last {self.condition(first)} came before the last {self.value(second)}"


def order_aspects(table: PlainTable, typical: Typical) -> list[Aspect]:
    fields = range(len(table.categories) * (table.kind != STATIC))
    return [kind(table, typical, i) for i in fields for kind in (Succession, Precedence)]

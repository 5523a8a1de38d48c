"""An aspect is one way in which a history can differ from the typical one."""

from abc import ABC, abstractmethod

import numpy as np

from seqpress.preprocessing.plain_table import PlainTable
from seqpress.preprocessing.typical import Typical
from seqpress.ragged import offsets_of

NOTABLE = 1.25  # the least ratio to the typical count or age


class Aspect(ABC):
    """Its candidates are the differences that it finds. Methods take their places as `chosen`."""

    owners: np.ndarray  # each candidate's history
    slots: np.ndarray  # a number that like candidates share, such as a category's code

    def __init__(self, table: PlainTable, typical: Typical, field: str) -> None:
        self.table = table
        self.typical = typical
        self.field = field

    @abstractmethod
    def undone(self, chosen: np.ndarray) -> PlainTable:
        """For each candidate, its history without that difference."""

    @abstractmethod
    def words(self, candidate: int) -> str: ...

    def rare_events(self, chosen: np.ndarray) -> np.ndarray:
        """The events on which alone these candidates, each of another history, depend."""
        return np.zeros(0, np.int64)

    def find(self, is_candidate: np.ndarray) -> None:
        """From a mask of (histories,) or (histories, slots)."""
        self.owners, self.slots = np.nonzero(np.column_stack([is_candidate]))

    def copies(self, chosen: np.ndarray) -> PlainTable:
        """The candidates' histories, to be edited in place."""
        return self.table.take(self.owners[chosen])


def slot_per_event(aspect: Aspect, chosen: np.ndarray) -> np.ndarray:
    """That of its history's chosen candidate, or -1."""
    slots = np.full(len(aspect.table), -1)
    slots[aspect.owners[chosen]] = aspect.slots[chosen]
    return slots[aspect.table.events.owners]


def differs(own: np.ndarray, typical: np.ndarray | float) -> np.ndarray:
    return (own > NOTABLE * typical) | (NOTABLE * own < typical)


def evenly(table: PlainTable, among: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Of each history's events in a mask, so many, evenly spaced and ending with the last."""
    events = np.flatnonzero(among)
    owners = table.events.owners[events]
    counts = np.bincount(owners, minlength=len(table))
    ranks = np.arange(len(events)) - offsets_of(counts)[owners]
    steps = wanted[owners] / counts[owners]
    return events[np.floor((ranks + 1) * steps + 1e-9) > np.floor(ranks * steps + 1e-9)]

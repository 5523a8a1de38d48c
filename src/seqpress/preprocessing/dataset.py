"""An input after preprocessing: batches for the model, and the way back to the user's values."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple, Protocol, Self

import numpy as np
import polars as pl

from seqpress.inputs.matching import POSITION
from seqpress.inputs.named_tables import qualified
from seqpress.io.cells import stable_hash
from seqpress.io.frames import as_words, dedupe_names
from seqpress.preprocessing.aggregates import Aggregates
from seqpress.preprocessing.plain_table import PlainTable
from seqpress.ragged import ONLY_TABLE, Ragged, RaggedDict


class Cells(NamedTuple):
    """Every field of every event (or row), beside what the decoder made of it."""

    owners: np.ndarray  # each event's entity, ascending
    places: pl.DataFrame  # each event's step and time; no columns for flat rows
    values: list[pl.Series]
    expected: list[pl.Series]

    def take(self, events: np.ndarray) -> "Cells":
        return Cells(
            owners=self.owners[events],
            places=self.places[events],
            values=[column.gather(events) for column in self.values],
            expected=[column.gather(events) for column in self.expected],
        )

    def table(self, keys: pl.DataFrame) -> pl.DataFrame:
        """The entities' `keys`, the places, then each field beside FIELD_reconstructed."""
        leading = dedupe_names(self.values, [*keys[self.owners], *self.places])
        decoded = [x.alias(f"{x.name}_reconstructed") for x in self.expected]
        pairs = zip(self.values, dedupe_names(leading + self.values, decoded), strict=True)
        return pl.DataFrame(leading + [column for pair in pairs for column in pair])


def merge_cells(by_table: dict[str, Cells]) -> tuple[Cells, np.ndarray]:
    """All tables' events in one, by entity, and where each was among the tables' events in turn."""
    owners = np.concatenate([cells.owners for cells in by_table.values()])
    if ONLY_TABLE in by_table:
        return by_table[ONLY_TABLE], np.arange(len(owners))
    order = np.argsort(owners, kind="stable")
    places = []
    values: list[pl.Series] = []
    expected: list[pl.Series] = []
    start = 0
    for table, cells in by_table.items():
        count = len(cells.owners)
        places.append(
            pl.DataFrame([pl.repeat(table, count, eager=True).alias("table"), *cells.places])
        )
        own = pl.Series(order - start).set(
            pl.Series((order < start) | (order >= start + count)), None
        )
        values += [x.gather(own).alias(qualified(table, x.name)) for x in cells.values]
        expected += [x.gather(own).alias(qualified(table, x.name)) for x in cells.expected]
        start += count
    return Cells(owners[order], _stacked(places)[order], values, expected), order


def _stacked(places: list[pl.DataFrame]) -> pl.DataFrame:
    """Times that the tables spell in different ways become words."""
    if len({frame["time"].dtype for frame in places if "time" in frame and len(frame)}) > 1:
        places = [x.with_columns(as_words(x["time"])) if "time" in x else x for x in places]
    return pl.concat([x for x in places if len(x)] or places[:1], how="diagonal")


class Decodable(Protocol):
    """One table's way back from the decoder."""

    def cells(self, decoded: Ragged) -> Cells:
        """The input beside its reconstruction."""

    def loss_cells(self, expected: Ragged, losses: np.ndarray) -> tuple[Cells, np.ndarray]:
        """The input beside what the decoder expected, and each cell's loss: (events, fields)."""


class EncodedDataset(ABC):
    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def keys(self) -> pl.DataFrame | None:
        """None where entities are known by their position."""

    @property
    @abstractmethod
    def field_names(self) -> list[str]: ...

    @abstractmethod
    def take(self, rows: np.ndarray) -> Self: ...

    @abstractmethod
    def batches(self) -> Iterator[RaggedDict]: ...

    @abstractmethod
    def aggregates(self) -> Aggregates:
        """The features that one would make by hand."""

    @abstractmethod
    def table(self, name: str) -> Decodable: ...

    @abstractmethod
    def plain_tables(self) -> dict[str, PlainTable]: ...

    @abstractmethod
    def edited_batch(self, histories: np.ndarray, name: str, edited: PlainTable) -> RaggedDict:
        """These histories, which may repeat, with one of their tables replaced."""

    def readable_features(self) -> Aggregates:
        """Features whose names tell a reader something."""
        return self.aggregates()

    def identities(self) -> np.ndarray:
        """A hash per entity, by which a supervised model knows whose label it saw."""
        return stable_hash(self.named_keys.to_series())

    @property
    def named_keys(self) -> pl.DataFrame:
        return pl.DataFrame({POSITION: np.arange(len(self))}) if self.keys is None else self.keys

    @property
    def captions(self) -> pl.Series:
        """What a reader knows each entity by."""
        words = map(as_words, self.named_keys)
        return pl.select(pl.concat_str(words, separator=" at ")).to_series()

    def sample_rows(self, most: int, among: np.ndarray | None = None) -> np.ndarray:
        """Up to `most` of the rows in a mask, by a stable hash, in their order."""
        rows = np.arange(len(self)) if among is None else np.flatnonzero(among)
        if len(rows) <= most:
            return rows
        order = np.argsort(stable_hash(self.captions.gather(rows)), kind="stable")
        return np.sort(rows[order[:most]])

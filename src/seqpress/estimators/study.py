"""One reading of an input as a fitted model sees it: what every analysis starts from."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
import torch
from sklearn.base import clone

from seqpress.inputs.matching import POSITION
from seqpress.io.cells import stable_hash
from seqpress.preprocessing import results
from seqpress.preprocessing.aggregates import Aggregates
from seqpress.ragged import Ragged, concatenate, offsets_of


class Cells(NamedTuple):
    """Every field of every event (or row), beside what the decoder made of it."""

    owners: np.ndarray  # each event's entity, ascending
    places: pl.DataFrame  # each event's step and time; no columns for flat rows
    values: list[pl.Series]
    expected: list[pl.Series]


class ColumnState(NamedTuple):
    name: str
    missing: float  # shares of the input's rows
    unseen: float | None


def column_states(
    categories: list[Any], codes: np.ndarray, numbers: list[str], values: np.ndarray
) -> list[ColumnState]:
    rows = max(len(values), 1)
    counted = [
        np.bincount(x, minlength=field.size) / rows
        for field, x in zip(categories, codes.T, strict=True)
    ]
    states = [
        ColumnState(field.name, x[-1], x[-2]) for field, x in zip(categories, counted, strict=True)
    ]
    missing = np.isnan(values).sum(0) / rows
    return states + [ColumnState(name, x, None) for name, x in zip(numbers, missing, strict=True)]


def as_words(column: pl.Series) -> pl.Series:
    """Values of any type as people read them."""
    if column.dtype == pl.Duration:
        return (column.dt.total_seconds(fractional=True) / 86_400).round_sig_figs(4).cast(
            pl.String
        ) + " days"
    if column.dtype.is_float():
        return column.cast(pl.Float64).round_sig_figs(5).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String)


class Study(ABC):
    model: Any

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def keys(self) -> pl.DataFrame | None:
        """None where entities are known by their position."""

    @property
    @abstractmethod
    def fields(self) -> list[str]: ...

    @abstractmethod
    def take(self, rows: np.ndarray) -> Self: ...

    @abstractmethod
    def vectors(self) -> np.ndarray: ...

    @abstractmethod
    def untrained(self) -> np.ndarray:
        """The vectors of a model like this one that has had no training step, and no label."""

    @abstractmethod
    def aggregates(self) -> Aggregates:
        """The features that one would make by hand."""

    @abstractmethod
    def scores(self) -> np.ndarray: ...

    @abstractmethod
    def mean_loss(self, vectors: torch.Tensor) -> float:
        """Of decoding each entity from the given vector."""

    @abstractmethod
    def surprises(self) -> tuple[Cells, np.ndarray]:
        """What lies behind the scores, and each cell's excess loss: (events, fields)."""

    @abstractmethod
    def reconstructions(self) -> Cells:
        """As decoded from each entity's own vector."""

    @abstractmethod
    def columns(self) -> list[ColumnState]: ...

    @property
    def label(self) -> str | None:
        """The column that the model knows as a label."""
        return getattr(self.model, "label", None)

    def traits(self) -> Aggregates:
        """Features whose names tell a reader something."""
        return self.aggregates()

    def saw_label(self) -> np.ndarray:
        return np.zeros(len(self), bool)

    @property
    def named_keys(self) -> pl.DataFrame:
        return pl.DataFrame({POSITION: np.arange(len(self))}) if self.keys is None else self.keys

    @property
    def captions(self) -> pl.Series:
        """What a reader knows each entity by."""
        return pl.select(
            pl.concat_str(map(as_words, self.named_keys), separator=" at ")
        ).to_series()

    def sample_rows(self, most: int, among: np.ndarray | None = None) -> np.ndarray:
        """Up to `most` of the rows in a mask, by a stable hash, in their order."""
        rows = np.arange(len(self)) if among is None else np.flatnonzero(among)
        if len(rows) <= most:
            return rows
        return np.sort(
            rows[np.argsort(stable_hash(self.captions.gather(rows)), kind="stable")[:most]]
        )

    def _blank_twin(self) -> Any:
        quiet = {"verbose": False, "checkpoint": None, "resume": False, "log_dir": None}
        return clone(self.model).set_params(max_steps=0, warm_start=False, **quiet)

    def explained(self, keys: pl.DataFrame, scores: np.ndarray, most: int) -> pl.DataFrame:
        """For each entity its score, once for each of the cells that add most to it."""
        cells, excess = self.surprises()
        events, fields = np.nonzero(excess > 0)
        owners = cells.owners[events]
        added = excess[events, fields]
        order = np.lexsort((-added, owners))
        firsts = offsets_of(np.bincount(owners, minlength=len(self)))
        top = order[np.arange(len(order)) - firsts[owners[order]] < most]
        events = events[top]
        fields = fields[top]

        def picked(columns: list[pl.Series]) -> pl.Series:
            words = pl.concat(
                as_words(x.gather(events[fields == i])) for i, x in enumerate(columns)
            )
            return words.gather(np.argsort(fields, kind="stable").argsort())

        share = added[top] / np.bincount(owners, added, len(self))[owners[top]]
        causes = pl.DataFrame(
            [
                *(column.gather(events) for column in cells.places),
                pl.Series("field", [column.name for column in cells.values]).gather(fields),
                picked(cells.values).alias("value"),
                picked(cells.expected).alias("expected"),
                pl.Series("share", share, pl.Float32),
            ]
        )
        # An entity with nothing amiss keeps one row.
        found = pl.DataFrame({"owner": owners[top]}).with_row_index()
        rows = pl.DataFrame({"owner": np.arange(len(self))})
        rows = rows.join(found, "owner", "left", maintain_order="left_right")
        scored = results.keyed(keys, pl.DataFrame({"score": scores}))[rows["owner"]]
        return results.keyed(scored, causes.select(pl.all().gather(rows["index"])))


class RaggedStudy(Study):
    """Of sequences or texts, which one kind of network reads in batches."""

    @abstractmethod
    def batches(self) -> Iterator[Ragged]: ...

    def vectors(self) -> np.ndarray:
        return self.model.network_.encode_all(self.batches(), len(self)).numpy()

    def scores(self) -> np.ndarray:
        return np.concatenate([self.model.network_.anomaly_score(x) for x in self.batches()])

    def _surprises(self) -> tuple[Ragged, np.ndarray]:
        """What the network expected, and each loss's excess, in the network's order of fields."""
        expected, excess = zip(*map(self.model.network_.surprises, self.batches()), strict=True)
        return concatenate(list(expected)), np.concatenate(excess)

"""What a model's decoder says about an input: reconstructions, anomaly scores and their causes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import polars as pl

from seqpress.embedding.embedder import Embedder
from seqpress.io.frames import as_words, keyed
from seqpress.nn.stored import DecodingNetwork
from seqpress.preprocessing.dataset import Cells, EncodedDataset
from seqpress.ragged import Ragged, concatenate, offsets_of

T = TypeVar("T")


@dataclass(frozen=True)
class Reconstructor:
    embedder: Embedder
    network: DecodingNetwork

    def _each_batch(
        self, method: Callable[[Ragged, np.ndarray], T], dataset: EncodedDataset
    ) -> list[T]:
        return [method(batch, self.embedder.embed(batch)) for batch in dataset.batches()]

    def decoded(self, dataset: EncodedDataset) -> Ragged:
        """Each entity as it is decoded from its own vector."""
        return concatenate(self._each_batch(self.network.reconstruct, dataset))

    def cells(self, dataset: EncodedDataset) -> Cells:
        return dataset.cells(self.decoded(dataset))

    def anomaly_scores(self, dataset: EncodedDataset) -> np.ndarray:
        return np.concatenate(self._each_batch(self.network.anomaly_score, dataset))

    def mean_loss(self, dataset: EncodedDataset, vectors: np.ndarray) -> float:
        """Of decoding each entity from the given vector."""
        losses = []
        start = 0
        for batch in dataset.batches():
            losses.append(self.network.event_losses(batch, vectors[start : start + len(batch)]))
            start += len(batch)
        return float(np.concatenate(losses).mean())

    def causes(
        self, dataset: EncodedDataset, keys: pl.DataFrame, scores: np.ndarray, most: int
    ) -> pl.DataFrame:
        """For each entity its score, once for each of the cells that add most to it."""
        expected, losses = zip(*self._each_batch(self.network.field_losses, dataset), strict=True)
        cells, excess = dataset.loss_cells(concatenate(list(expected)), np.concatenate(losses))
        events, fields = np.nonzero(excess > 0)
        owners = cells.owners[events]
        added = excess[events, fields]
        order = np.lexsort((-added, owners))
        firsts = offsets_of(np.bincount(owners, minlength=len(dataset)))
        top = order[np.arange(len(order)) - firsts[owners[order]] < most]
        events = events[top]
        fields = fields[top]

        def picked(columns: list[pl.Series]) -> pl.Series:
            by_field = (as_words(x.gather(events[fields == i])) for i, x in enumerate(columns))
            return pl.concat(by_field).gather(np.argsort(fields, kind="stable").argsort())

        share = added[top] / np.bincount(owners, added, len(dataset))[owners[top]]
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
        with_cause = pl.DataFrame({"owner": owners[top]}).with_row_index()
        rows = pl.DataFrame({"owner": np.arange(len(dataset))})
        rows = rows.join(with_cause, "owner", "left", maintain_order="left_right")
        scored = keyed(keys, pl.DataFrame({"score": scores}))[rows["owner"]]
        return keyed(scored, causes.select(pl.all().gather(rows["index"])))

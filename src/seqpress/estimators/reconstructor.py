"""What a model's decoder says about an input: reconstructions, anomaly scores and their causes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import polars as pl
from scipy.linalg import block_diag

from seqpress.embedding.embedder import Embedder
from seqpress.io.frames import as_words, keyed
from seqpress.nn.stored import DecodingNetwork
from seqpress.preprocessing.dataset import Cells, EncodedDataset, merge_cells
from seqpress.ragged import Ragged, concatenate, offsets_of

T = TypeVar("T")


@dataclass(frozen=True)
class Reconstructor:
    embedder: Embedder
    networks: dict[str, DecodingNetwork]  # by table

    def _each_batch(
        self, method: Callable[[DecodingNetwork, Ragged, np.ndarray], T], dataset: EncodedDataset
    ) -> dict[str, list[T]]:
        results: dict[str, list[T]] = {name: [] for name in self.networks}
        for batch in dataset.batches():
            vectors = self.embedder.embed(batch)
            for name, network in self.networks.items():
                results[name].append(method(network, batch[name], vectors))
        return results

    def decoded(self, dataset: EncodedDataset) -> dict[str, Ragged]:
        """Each entity as it is decoded from its own vector."""
        parts = self._each_batch(lambda network, *x: network.reconstruct(*x), dataset)
        return {name: concatenate(own) for name, own in parts.items()}

    def cells(self, dataset: EncodedDataset) -> dict[str, Cells]:
        return {name: dataset.table(name).cells(x) for name, x in self.decoded(dataset).items()}

    def anomaly_scores(self, dataset: EncodedDataset) -> np.ndarray:
        """Summed over the tables, so that a small one counts as much as a large one."""
        parts = self._each_batch(lambda network, *x: network.anomaly_score(*x), dataset)
        return np.sum([np.concatenate(own) for own in parts.values()], axis=0)

    def mean_loss(self, dataset: EncodedDataset, vectors: np.ndarray) -> float:
        """Of decoding each event from the given vector of its entity."""
        losses = []
        start = 0
        for batch in dataset.batches():
            own = vectors[start : start + len(batch)]
            losses += [x.event_losses(batch[name], own) for name, x in self.networks.items()]
            start += len(batch)
        return float(np.concatenate(losses).mean())

    def excess(self, dataset: EncodedDataset, per_event: bool) -> tuple[Cells, np.ndarray]:
        """All cells, and what each adds to its event's or its entity's score: (events, fields)."""
        parts = self._each_batch(lambda network, *x: network.field_losses(*x), dataset)
        by_table = {}
        excess = []
        for name, own in parts.items():
            expected = concatenate([events for events, _ in own])
            losses = np.concatenate([losses for _, losses in own])
            by_table[name], losses = dataset.table(name).loss_cells(expected, losses)
            lengths = expected.lengths[by_table[name].owners, None]
            excess.append(losses if per_event else losses / lengths)
        cells, order = merge_cells(by_table)
        return cells, block_diag(*excess)[order]

    def causes(
        self, dataset: EncodedDataset, keys: pl.DataFrame, scores: np.ndarray, most: int
    ) -> pl.DataFrame:
        return causes_table(*self.excess(dataset, per_event=False), keys, scores, most)


def causes_table(
    cells: Cells, excess: np.ndarray, keys: pl.DataFrame, scores: np.ndarray, most: int
) -> pl.DataFrame:
    """For each owner its score, once for each of the cells that add most to it."""
    events, fields = np.nonzero(excess > 0)
    owners = cells.owners[events]
    added = excess[events, fields]
    order = np.lexsort((-added, owners))
    firsts = offsets_of(np.bincount(owners, minlength=len(scores)))
    top = order[np.arange(len(order)) - firsts[owners[order]] < most]
    events = events[top]
    fields = fields[top]

    def picked(columns: list[pl.Series]) -> pl.Series:
        by_field = (as_words(x.gather(events[fields == i])) for i, x in enumerate(columns))
        return pl.concat(by_field).gather(np.argsort(fields, kind="stable").argsort())

    share = added[top] / np.bincount(owners, added, len(scores))[owners[top]]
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
    rows = pl.DataFrame({"owner": np.arange(len(scores))})
    rows = rows.join(with_cause, "owner", "left", maintain_order="left_right")
    scored = keyed(keys, pl.DataFrame({"score": scores}))[rows["owner"]]
    return keyed(scored, causes.select(pl.all().gather(rows["index"])))

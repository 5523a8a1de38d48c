"""A study of event logs or series."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
import torch

from seqpress.estimators.study import Cells, ColumnState, RaggedStudy, column_states
from seqpress.inputs import sampling
from seqpress.inputs.ids import NO_ID
from seqpress.inputs.matching import POSITION
from seqpress.inputs.reader import Events
from seqpress.io.table import silent
from seqpress.nn.sequence import batch_slices
from seqpress.preprocessing import results
from seqpress.preprocessing.aggregates import Aggregates, event_aggregates
from seqpress.preprocessing.events import Encoded
from seqpress.ragged import Ragged, concatenate


@dataclass(frozen=True)
class SequenceStudy(RaggedStudy):
    model: Any
    found: Events
    encoded: Encoded

    def __len__(self) -> int:
        return len(self.found.histories)

    @property
    def keys(self) -> pl.DataFrame | None:
        return self.found.keys

    @property
    def named_keys(self) -> pl.DataFrame:
        return self.found.histories.keys.rename({NO_ID: POSITION}, strict=False)

    @property
    def fields(self) -> list[str]:
        return self.model.schema_.fields.order

    @property
    def label(self) -> str | None:
        return self.model.label or self.found.roles.label

    def take(self, rows: np.ndarray) -> Self:
        found = self.found._replace(histories=self.found.histories.take(rows))
        return replace(self, found=found, encoded=self.model.schema_.encode(found, silent))

    def batches(self) -> Iterator[Ragged]:
        parts = batch_slices(self.found.histories.lengths, self.model.schema_.series)
        return map(self.encoded.batch, parts)

    def untrained(self) -> np.ndarray:
        twin = self._blank_twin()
        twin._learn(
            self.model.schema_, sampling.sample(self.found)[0], shape=self.model.network_.shape
        )
        return replace(self, model=twin).vectors()

    def aggregates(self) -> Aggregates:
        return event_aggregates(self.model.schema_, self.encoded, self.found.table)

    def saw_label(self) -> np.ndarray:
        seen = self.model.labelled_
        return np.isin(self.encoded.identities(), seen) if len(seen) else super().saw_label()

    def mean_loss(self, vectors: torch.Tensor) -> float:
        return self.model.network_.mean_loss(self.encoded.batch(slice(None)), vectors)

    def decoded(self) -> Ragged:
        network = self.model.network_
        return concatenate([network.decode(network.encode(x), x.lengths) for x in self.batches()])

    def reconstructions(self) -> Cells:
        return self._cells(self.decoded())

    def surprises(self) -> tuple[Cells, np.ndarray]:
        expected, excess = self._surprises()
        cells = self._cells(expected)
        fields = self.model.schema_.fields
        # The network's order is numbers, the gap, then categories.
        numbers, categories = (
            [x.name for x in kind] for kind in (fields.numbers, fields.categories)
        )
        gap = [None] * (len(cells.values) - len(fields.order))
        place = {name: i for i, name in enumerate([*numbers, *gap, *categories])}
        return cells, excess[:, [place[name] for name in fields.order + gap]]

    def _cells(self, decoded: Ragged) -> Cells:
        schema = self.model.schema_
        rows = self.encoded.originals()
        fields, gaps = schema.decode(decoded)
        values = [schema.fields.typed(rows, field.name, self.found.table) for field in fields]
        places = [pl.Series("step", decoded.steps)]
        if schema.clock:
            places.append(rows[schema.roles.time[0]].alias("time"))
            values += results.dedupe_names(values, [self.encoded.gaps()])
            gaps = results.dedupe_names(fields, gaps)
        return Cells(decoded.owners, pl.DataFrame(places), values, fields + gaps)

    def columns(self) -> list[ColumnState]:
        fields = self.model.schema_.fields
        encoded = self.encoded
        numbers = [field.name for field in fields.numbers]
        return column_states(fields.categories, encoded.codes, numbers, encoded.values)

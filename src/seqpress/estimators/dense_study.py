"""A study of flat rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
import torch
from torch import Tensor

from seqpress.estimators.base import seeded
from seqpress.estimators.study import Cells, ColumnState, Study, column_states
from seqpress.nn.dense import DenseModel
from seqpress.preprocessing.aggregates import Aggregates, flat_aggregates
from seqpress.preprocessing.flat import Rows


@dataclass(frozen=True)
class DenseStudy(Study):
    model: Any
    rows: Rows
    codes: np.ndarray
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def keys(self) -> pl.DataFrame | None:
        return None if self.rows.ids is None else self.rows.ids.to_frame()

    @property
    def fields(self) -> list[str]:
        return self.model.columns_.order

    def take(self, rows: np.ndarray) -> Self:
        return replace(
            self, rows=self.rows.take(rows), codes=self.codes[rows], values=self.values[rows]
        )

    def _parts(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        size = self.model.network_.chunk
        for at in range(0, max(len(self), 1), size):
            yield self.codes[at : at + size], self.values[at : at + size]

    def apply(self, method: Callable[..., Tensor]) -> np.ndarray:
        return torch.cat([method(self.model.network_, *part) for part in self._parts()]).numpy()

    def vectors(self) -> np.ndarray:
        return self.apply(DenseModel.vectors)

    def untrained(self) -> np.ndarray:
        twin = self._blank_twin()
        with seeded(0):
            network = DenseModel(self.model.network_.shape)
        twin._learn(
            self.model.columns_,
            network,
            self.codes,
            self.values,
            len(self),
            np.random.default_rng(0),
        )
        return replace(self, model=twin).vectors()

    def aggregates(self) -> Aggregates:
        columns = self.model.columns_
        return flat_aggregates(columns.categories, self.codes, columns.numbers, self.rows.numbers)

    def scores(self) -> np.ndarray:
        return self.apply(DenseModel.anomaly_score)

    def mean_loss(self, vectors: Tensor) -> float:
        network = self.model.network_
        return (
            network.loss(network.output(vectors), *network.tensors(self.codes, self.values))
            .mean()
            .item()
        )

    def surprises(self) -> tuple[Cells, np.ndarray]:
        return self.reconstructions(), self.apply(DenseModel.surprises)

    def reconstructions(self) -> Cells:
        columns = self.model.columns_
        names = [*columns.numbers, *(field.name for field in columns.categories)]
        decoded = pl.DataFrame(
            self.model.inverse_transform(self.vectors()), columns.order, orient="row"
        )
        numbers = zip(columns.numbers, self.rows.numbers.T, strict=True)
        values = [*(pl.Series(name, x, nan_to_null=True) for name, x in numbers), *self.rows.others]
        return Cells(np.arange(len(self)), pl.DataFrame(), values, decoded[names].get_columns())

    def columns(self) -> list[ColumnState]:
        columns = self.model.columns_
        return column_states(columns.categories, self.codes, columns.numbers, self.values)

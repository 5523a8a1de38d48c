"""A study of texts."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
import torch

from seqpress.estimators.base import seeded
from seqpress.estimators.study import Cells, ColumnState, RaggedStudy
from seqpress.inputs.texts import Texts
from seqpress.nn.sequence import batch_slices
from seqpress.nn.text import TextModel
from seqpress.preprocessing.aggregates import Aggregates, text_aggregates, word_traits
from seqpress.preprocessing.tokens import UNKNOWN, Tokens
from seqpress.ragged import Ragged

CAPTION = 200  # characters


@dataclass(frozen=True)
class TextStudy(RaggedStudy):
    model: Any
    found: Texts
    data: Ragged

    def __len__(self) -> int:
        return len(self.data)

    @property
    def keys(self) -> pl.DataFrame | None:
        return self.found.keys

    @property
    def fields(self) -> list[str]:
        return [self.model.text or "text"]

    @property
    def texts(self) -> pl.Series:
        return Tokens.joined(self.found.texts)

    @property
    def captions(self) -> pl.Series:
        return super().captions + ": " + self.texts.str.head(CAPTION)

    def take(self, rows: np.ndarray) -> Self:
        found = Texts(self.found.texts.gather(rows), None if self.keys is None else self.keys[rows])
        return replace(self, found=found, data=self.data.take(rows))

    def batches(self) -> Iterator[Ragged]:
        return map(self.data.take, batch_slices(self.data.lengths))

    def untrained(self) -> np.ndarray:
        twin = self._blank_twin()
        fitted = self.model.network_
        with seeded(0):
            network = TextModel(fitted.layout, fitted.shape)
        network.bag = copy.deepcopy(fitted.bag)
        if fitted.shape.pretrained:
            network.start_from(fitted.table.detach().cpu().numpy())
        data = self.data.take(np.flatnonzero(self.data.lengths))
        twin._learn(
            self.model.tokens_, network, data, len(data), len(data), np.random.default_rng(0)
        )
        return replace(self, model=twin).vectors()

    def aggregates(self) -> Aggregates:
        return text_aggregates(self.texts)

    def traits(self) -> Aggregates:
        return word_traits(self.texts)

    def mean_loss(self, vectors: torch.Tensor) -> float:
        return self.model.network_.mean_loss(self.data, vectors)

    def surprises(self) -> tuple[Cells, np.ndarray]:
        guess, excess = self._surprises()
        truth = self.model.network_.decoder.whole(self.data).events
        tokens = pl.Series(self.fields[0], [*self.model.tokens_.vocabulary, UNKNOWN, "[end]"])
        given, guessed = ([tokens.str.strip_chars().gather(x.codes[:, 0])] for x in (truth, guess))
        places = pl.DataFrame({"step": truth.steps})
        return Cells(truth.owners, places, given, guessed), excess

    def reconstructions(self) -> Cells:
        decoded = pl.Series(self.fields[0], self.model.inverse_transform(self.vectors()), pl.String)
        given = self.texts.alias(decoded.name)
        return Cells(np.arange(len(self)), pl.DataFrame(), [given], [decoded])

    def columns(self) -> list[ColumnState]:
        unseen = np.count_nonzero(self.data.codes == len(self.model.tokens_.vocabulary))
        empty = np.count_nonzero(self.data.lengths == 0) / max(len(self), 1)
        return [ColumnState(self.fields[0], empty, unseen / max(len(self.data.codes), 1))]

"""Texts after preprocessing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from seqpress.inputs.static import STATIC
from seqpress.inputs.texts import Texts
from seqpress.io.table import Log
from seqpress.persistence.records import stored_as
from seqpress.preprocessing.aggregates import Aggregates, text_aggregates, word_traits
from seqpress.preprocessing.dataset import Cells, EncodedDataset
from seqpress.preprocessing.plain_table import PlainTable
from seqpress.preprocessing.tokens import UNKNOWN, Tokens
from seqpress.ragged import ONLY_TABLE, Layout, Ragged, RaggedDict, TextEvents

CAPTION = 200  # characters


@dataclass(frozen=True)
class TextDataset(EncodedDataset):
    given: Texts
    tokens: Tokens
    data: Ragged

    def __len__(self) -> int:
        return len(self.data)

    @property
    def keys(self) -> pl.DataFrame | None:
        return self.given.keys

    @property
    def field_names(self) -> list[str]:
        return [self.given.column or "text"]

    @property
    def texts(self) -> pl.Series:
        return Tokens.joined(self.given.texts).alias(self.field_names[0])

    @property
    def captions(self) -> pl.Series:
        return super().captions + ": " + self.texts.str.head(CAPTION)

    @property
    def unseen(self) -> int:
        return int(np.count_nonzero(self.data.codes == len(self.tokens.vocabulary)))

    def take(self, rows: np.ndarray) -> Self:
        keys = None if self.keys is None else self.keys[rows]
        given = self.given._replace(texts=self.given.texts.gather(rows), keys=keys)
        return replace(self, given=given, data=self.data.take(rows))

    def batches(self) -> Iterator[RaggedDict]:
        return RaggedDict.of(self.data).batches()

    def table(self, name: str) -> Self:
        return self

    def aggregates(self) -> Aggregates:
        return text_aggregates(self.texts)

    def readable_features(self) -> Aggregates:
        return word_traits(self.texts)

    def plain_tables(self) -> dict[str, PlainTable]:
        (name,) = self.field_names
        rows = np.arange(len(self), dtype=np.int32)
        offsets = np.arange(len(self) + 1)
        no_numbers = np.empty((len(self), 0), np.float32)
        table = PlainTable(
            kind=STATIC,
            events=Ragged(no_numbers.astype(np.int32), no_numbers, offsets),
            rows=rows,
            entities=rows,
            rich={name: TextEvents(rows[:, None], no_numbers, offsets, self.data)},
            tokens={name: self.tokens},
        )
        return {ONLY_TABLE: table}

    def edited_batch(self, histories: np.ndarray, name: str, edited: PlainTable) -> RaggedDict:
        events = edited.texts(self.field_names[0])
        return RaggedDict.of(events.texts.take(events.codes[:, 0]))

    def cells(self, decoded: Ragged) -> Cells:
        texts = pl.Series(self.field_names[0], self.tokens.decode(decoded), pl.String)
        return Cells(np.arange(len(self)), pl.DataFrame(), [self.texts], [texts])

    def loss_cells(self, expected: Ragged, losses: np.ndarray) -> tuple[Cells, np.ndarray]:
        """A cell for each token, and one for each text's end."""
        words = pl.Series(self.field_names[0], [*self.tokens.vocabulary, UNKNOWN, "[end]"])
        words = words.str.strip_chars()
        codes = np.insert(self.data.codes[:, 0], self.data.offsets[1:], len(words) - 1)
        cells = Cells(
            owners=expected.owners,
            places=pl.DataFrame({"step": expected.steps}),
            values=[words.gather(codes)],
            expected=[words.gather(expected.codes[:, 0])],
        )
        return cells, losses


@stored_as("tokens id_type")
@dataclass(frozen=True)
class TextPreprocessor:
    tokens: Tokens
    id_type: str | None

    @property
    def layout(self) -> Layout:
        return self.tokens.layout

    @property
    def layouts(self) -> dict[str, Layout]:
        return {ONLY_TABLE: self.layout}

    def encode(self, texts: Texts, log: Log) -> TextDataset:
        dataset = TextDataset(texts, self.tokens, self.tokens.encode(texts.texts))
        if unseen := dataset.unseen:
            tokens = len(dataset.data.codes)
            log(f"{unseen:,} of {tokens:,} tokens are unseen; they count as unknown.")
        return dataset

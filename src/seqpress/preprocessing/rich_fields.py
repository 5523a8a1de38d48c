"""Text fields and vector fields, which are pooled over the events and do not enter the LSTM."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError
from seqpress.inputs.name_hints import words_of
from seqpress.io.cells import as_text, stable_hash
from seqpress.io.table import ROW, Table
from seqpress.io.vector_cells import as_vectors, vector_width
from seqpress.persistence.records import stored_as
from seqpress.preprocessing.tokens import UNSPACED, Tokens
from seqpress.preprocessing.word_vectors import WordVectors
from seqpress.ragged import Layout, Ragged, TextEvents

VOCABULARY = 30_000
FITTED_TEXTS = 50_000
JUDGED = 2000  # distinct values
FEW_VALUES = 20  # so few are the names of categories, however long
MANY_VALUES = 100
SENTENCE = 3.0  # words
PHRASE = 1.8
REPEATS = 10  # rows per distinct value, from which a text is a category too
# Two characters count as a word where a script has no spaces.
WORD = rf"[{UNSPACED}]{{1,2}}|\S*\p{{L}}\S*"


def looks_like_text(column: pl.Series) -> bool:
    """Whether strings are sentences, or phrases of which there are many. Names are neither."""
    first = column.drop_nulls().head(10 * JUDGED)
    if not first.str.contains(rf"\S\s+\S|[{UNSPACED}]").any():
        return False
    distinct = column.drop_nulls().unique(maintain_order=True)
    if len(distinct) < FEW_VALUES:
        return False
    words = distinct.head(JUDGED).str.count_matches(WORD).to_numpy().mean()
    is_name = "name" in words_of(column.name)
    return words >= SENTENCE or (words >= PHRASE and len(distinct) >= MANY_VALUES and not is_name)


def repeats_often(column: pl.Series) -> bool:
    return column.count() >= REPEATS * column.drop_nulls().n_unique()


@stored_as("name tokens")
@dataclass(frozen=True)
class Text:
    name: str
    tokens: Tokens

    @classmethod
    def fit(cls, column: pl.Series, pretrained: WordVectors | None) -> Self:
        texts = as_text(column).drop_nulls().unique().sort()
        texts = texts.gather(np.argsort(stable_hash(texts), kind="stable")[:FITTED_TEXTS])
        if not texts.str.contains(r"\S").any():
            raise SeqpressError(f'The text field "{column.name}" is empty in every fitted row.')
        if pretrained and pretrained.tokens:
            return cls(column.name, pretrained.tokens)
        known = pretrained.words if pretrained else []
        return cls(column.name, Tokens.fit(texts, VOCABULARY, least=2, known=known))

    @property
    def layout(self) -> Layout:
        return self.tokens.layout

    def encode(self, rows: pl.DataFrame, table: Table) -> Ragged:
        """All rows as one sequence. Each distinct text is tokenized once."""
        column = as_text(rows[self.name]).fill_null("")
        distinct = column.unique().sort()  # so that the codes order equal times as the texts do
        codes = column.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).to_numpy()
        return TextEvents(
            codes=codes[:, None],
            numbers=np.empty((len(rows), 0), np.float32),
            offsets=np.array([0, len(rows)]),
            texts=self.tokens.encode(distinct),
        )

    def __str__(self) -> str:
        return f"text, with a vocabulary of {len(self.tokens.vocabulary):,} tokens"


@stored_as("name width")
@dataclass(frozen=True)
class Vector:
    name: str
    width: int

    @classmethod
    def fit(cls, column: pl.Series) -> Self:
        width = vector_width(column.drop_nulls().head(JUDGED))
        if width is None:
            raise SeqpressError(
                f'"{column.name}" has no lists of one length in the fitted rows. '
                f"Correct them, or pass --ignore {column.name}."
            )
        return cls(column.name, width)

    @property
    def layout(self) -> Layout:
        return Layout(categories=[], values=self.width, clock=[], length=1)

    def encode(self, rows: pl.DataFrame, table: Table) -> Ragged:
        """All rows as one sequence."""
        vectors = as_vectors(rows[self.name], rows[ROW], table, self.width)
        return Ragged(np.empty((len(rows), 0), np.int32), vectors, np.array([0, len(rows)]))

    def __str__(self) -> str:
        return f"vector of {self.width:,} numbers"

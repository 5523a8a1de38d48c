"""What a practitioner computes by hand, in the input's own columns: the floor for the vectors."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from seqpress.inputs.reader import Events
from seqpress.inputs.static import STATIC
from seqpress.io.cells import as_text
from seqpress.io.numbers import as_numbers
from seqpress.io.table import ROW
from seqpress.io.times import DAY
from seqpress.kernels.pooling import HIGH, LAST, LOW, MEAN, PRESENT, SPREAD, describe
from seqpress.preprocessing.fields import Category, Fields
from seqpress.preprocessing.time_encoder import measure
from seqpress.ragged import Ragged, offsets_of, ranges

# categories that get a share; the most of a field with means by category
COMMON = 200
GROUPED = 50
TOPICS = 256
WORDS = 500
PARTS = 8  # of a series
HAN = r"\u3040-\u30ff\u3400-\u9fff"  # with kana
TOKEN = rf"[{HAN}]|[^\W{HAN}]{{2,}}"

Column = tuple[str, np.ndarray, bool]  # its name, its values, and whether they are logarithms


def signed_log(values: np.ndarray) -> np.ndarray:
    return np.sign(values) * np.log1p(np.abs(values))


class Aggregates(NamedTuple):
    names: list[str]
    values: np.ndarray  # (entities, names), NaN where undefined
    logged: list[bool]  # which columns went through `signed_log`

    @classmethod
    def of(cls, columns: Iterator[Column]) -> Self:
        names, values, logged = zip(*columns, strict=True)
        return cls(list(names), np.array(values, np.float32).T, list(logged))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        names = [name for part in parts for name in part.names]
        logged = [is_logged for part in parts for is_logged in part.logged]
        return cls(names, np.hstack([part.values for part in parts]), logged)

    def named(self, names: list[str]) -> Self:
        """These columns. One that it lacks, such as a word's, is zero."""
        places = {name: i for i, name in enumerate(self.names)}
        columns = [places.get(name, -1) for name in names]
        values = np.where(np.array(columns) >= 0, self.values[:, columns], 0)
        return type(self)(names, values, [i >= 0 and self.logged[i] for i in columns])

    def renamed(self, prefix: str) -> Self:
        return self._replace(names=[prefix + name for name in self.names])

    def in_units(self, column: int) -> np.ndarray:
        """A column's values without their logarithm."""
        values = self.values[:, column].astype(np.float64)
        return np.sign(values) * np.expm1(np.abs(values)) if self.logged[column] else values


def _statistics(values: np.ndarray, batch: Ragged) -> np.ndarray:
    """(events,) -> (statistics, sequences)"""
    column = np.ascontiguousarray(values[:, None], np.float32)
    return describe(column, np.zeros(len(column), np.int32), 1, batch.offsets)[:, :, 0, 0].T


def _of_time(events: Events, batch: Ragged) -> Iterator[Column]:
    histories = events.histories
    if events.reading is None or histories.times is None or histories.cutoff_times is None:
        return
    times = histories.times[ranges(histories.starts, batch.lengths)]
    calendar = events.reading.calendar
    measures = measure(times, batch.offsets, histories.cutoff_times, calendar)
    distinct = np.bincount(batch.owners, measures["gap"] != 0, len(batch))
    yield from (("distinct times", distinct, False), ("distinct times", np.log1p(distinct), True))
    gap, elapsed, place = (
        _statistics(x / (DAY if calendar else 1), batch) for x in measures.values()
    )
    unit = ", days" if calendar else ""
    yield "days since the last event" if calendar else "first time", place[LOW], False
    yield "days since the first event" if calendar else "last time", place[HIGH], False
    yield f"time from first to last{unit}", elapsed[HIGH], False
    yield f"mean gap{unit}", np.log1p(gap[MEAN]), True
    yield f"longest gap{unit}", np.log1p(gap[HIGH]), True


def _of_number(name: str, values: np.ndarray, batch: Ragged, readable: bool) -> Iterator[Column]:
    statistics = _statistics(signed_log(values), batch)
    if readable:
        yield f"mean {name}", signed_log(_statistics(values, batch)[MEAN]), True
    else:
        yield f"typical {name}", statistics[MEAN], True
    for word, which in (("lowest", LOW), ("highest", HIGH), ("last", LAST)):
        yield f"{word} {name}", statistics[which], True
    if not readable:
        spread = np.where(statistics[PRESENT] > 1, statistics[SPREAD], np.nan)
        yield f"relative spread of {name}", spread, False
    totals = np.bincount(batch.owners, np.nan_to_num(values), len(batch))
    yield f"total {name}", signed_log(totals), True


def _of_category(fields: Fields, index: int, batch: Ragged, readable: bool) -> Iterator[Column]:
    field = fields.categories[index]
    numbers = fields.numbers
    codes = np.ascontiguousarray(batch.codes[:, index])
    common = field.vocabulary[:COMMON]
    pairs, counts = np.unique(batch.owners * field.size + codes, return_counts=True)
    owners, kinds = np.divmod(pairs, field.size)
    yield f"distinct {field.name}", np.log1p(np.bincount(owners, minlength=len(batch))), True
    shares = np.zeros((len(common) + 1, len(batch)), np.float32)
    shares[np.minimum(kinds, len(common)), owners] = counts / batch.lengths[owners]
    shares[:, batch.lengths == 0] = np.nan if readable else 0
    for value, share in zip(common, shares, strict=False):
        yield f"share of {field.name} = {value}", share, False
    if numbers and len(common) <= GROUPED:
        first = np.ascontiguousarray(batch.numbers[:, :1], np.float32)
        within = describe(first, codes, len(common), batch.offsets)[..., 0]
        for code, value in enumerate(common):
            where = f"{numbers[0].name} where {field.name} = {value}"
            yield from (
                (f"{x} {where}", within[:, i, code], False)
                for x, i in (("mean", MEAN), ("last", LAST))
            )


def _static_aggregates(fields: Fields, batch: Ragged, ages: list[str]) -> Aggregates:
    """The numbers in `ages` are named as the ages of dates."""
    names = ["rows", *(f"age of {x.name}" if x.name in ages else x.name for x in fields.numbers)]
    codes = np.full((len(batch), len(fields.categories)), -1)
    numbers = np.full((len(batch), len(names)), np.nan)
    codes[batch.owners] = batch.codes
    numbers[batch.owners, 1:] = batch.numbers
    numbers[:, 0] = batch.lengths
    return flat_aggregates(fields.categories, codes, names, numbers)


def vector_aggregates(name: str, batch: Ragged) -> Aggregates:
    means = (_statistics(column, batch)[MEAN] for column in batch.numbers.T)
    return Aggregates.of((f"mean {name} {i}", x, False) for i, x in enumerate(means))


def series_traits(names: list[str], batch: Ragged) -> Aggregates:
    """Where each series is high or low, and how rough it is, in standard deviations."""
    parts = (PARTS * batch.steps // batch.lengths[batch.owners]).astype(np.int32)

    def columns() -> Iterator[Column]:
        for name, values in zip(names, batch.numbers.T, strict=False):
            column = np.ascontiguousarray(values[:, None])
            means = describe(column, parts, PARTS, batch.offsets)[:, MEAN, :, 0]
            for i, mean in enumerate(means.T, 1):
                yield f"standardised {name} in part {i} of {PARTS}", mean, False
            changes = np.where(batch.steps > 0, np.abs(np.diff(values, prepend=0)), np.nan)
            yield (
                f"standardised change of {name} per step",
                _statistics(changes, batch)[MEAN],
                False,
            )

    return Aggregates.of(columns())


def joined_texts(texts: pl.Series, batch: Ragged) -> pl.Series:
    """Each sequence's texts as one."""
    rows = pl.DataFrame({"owner": batch.owners, "text": as_text(texts)})
    joined = rows.group_by("owner", maintain_order=True).agg(pl.col("text").str.join(" "))
    return pl.Series(np.arange(len(batch))).replace_strict(
        *joined, default="", return_dtype=pl.String
    )


def event_aggregates(
    events: Events, fields: Fields, codes: np.ndarray, rows: pl.DataFrame, readable: bool
) -> Aggregates:
    """Recency, frequency, gaps, numeric statistics, category shares and means by category.

    `codes` and `rows` hold the events, history after history. `readable` features are those that
    a reader can check by hand.
    """
    given = [as_numbers(rows[field.name], rows[ROW], events.table) for field in fields.numbers]
    numbers = np.array(given).reshape(len(given), len(rows)).T.clip(-1e30, 1e30)
    batch = Ragged(codes, numbers, offsets_of(events.histories.lengths))

    if events.form == STATIC:
        return _static_aggregates(fields, batch, events.roles.dates if readable else [])

    def columns() -> Iterator[Column]:
        yield from (("events", batch.lengths, False), ("events", np.log1p(batch.lengths), True))
        yield from _of_time(events, batch)
        for field, values in zip(fields.numbers, batch.numbers.T, strict=True):
            yield from _of_number(field.name, values, batch, readable)
        for index in range(len(fields.categories)):
            yield from _of_category(fields, index, batch, readable)

    return Aggregates.of(columns())


def flat_aggregates(
    categories: list[Category], codes: np.ndarray, names: list[str], numbers: np.ndarray
) -> Aggregates:
    """The rows as they are, with a column for each common category."""

    def columns() -> Iterator[Column]:
        for name, values in zip(names, numbers.T, strict=True):
            yield name, values.clip(-1e30, 1e30), False
        for field, column in zip(categories, codes.T, strict=True):
            for code, value in enumerate(field.vocabulary[:COMMON]):
                yield f"share of {field.name} = {value}", column == code, False

    return Aggregates.of(columns())


def text_topics(texts: pl.Series) -> Any:
    """TF-IDF of words (for Chinese, of characters) and their pairs, then an SVD; fitted."""
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline

    analyzer = "char" if 2 * texts.str.contains(f"[{HAN}]").sum() > len(texts) else "word"
    tfidf = TfidfVectorizer(analyzer=analyzer, ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    counts = tfidf.fit_transform(texts)
    return make_pipeline(
        tfidf, TruncatedSVD(min(TOPICS, *counts.shape), random_state=0).fit(counts)
    )


def _words(texts: pl.Series) -> pl.DataFrame:
    """Each text's distinct words, for the words that occur in several texts."""
    words = texts.str.to_lowercase().str.extract_all(TOKEN).list.unique().alias("word")
    pairs = words.to_frame().with_row_index("text").explode("word", empty_as_null=False)
    return pairs.filter(pl.len().over("word") > 1)


def _of_length(texts: pl.Series) -> Iterator[Column]:
    yield "characters", np.log1p(texts.str.len_chars().to_numpy()), True


def text_aggregates(texts: pl.Series) -> Aggregates:
    def columns() -> Iterator[Column]:
        yield from _of_length(texts)
        with suppress(ValueError):  # too few words occur twice
            topics = text_topics(texts).transform(texts)
            yield from ((f"topic {i}", x, False) for i, x in enumerate(topics.T))

    return Aggregates.of(columns())


def word_traits(texts: pl.Series) -> Aggregates:
    def columns() -> Iterator[Column]:
        yield from _of_length(texts)
        holders = _words(texts).group_by("word").agg("text", count=pl.len())
        for word, rows, _ in holders.top_k(WORDS, by=["count", "word"]).sort("word").rows():
            yield f'share with "{word}"', np.bincount(rows, minlength=len(texts)), False

    return Aggregates.of(columns())

"""Count a column's values in bins, in a way that adds up over the parts of an input."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from seqpress.persistence.records import stored_as
from seqpress.preprocessing.plain_table import PlainTable

CATEGORY = "category"
NUMBER = "number"
DATE = "date"  # as an age, which grows by itself
LEVELS = np.r_[0, 0.01, np.linspace(0.05, 0.95, 19), 0.99, 1]  # the quantiles that bound the bins
MISSING = 0  # the first two bins
SPECIAL = 1  # for a category's unknown values, or a number's zeros
KEPT = 4096  # values of each part, for a median


class Observed(NamedTuple):
    """A column as one number per event: NaN where it is missing, and zero where it is special."""

    name: str
    kind: str
    values: np.ndarray  # of a category: its code plus one


def _of_codes(name: str, codes: np.ndarray, known: int) -> Observed:
    return Observed(name, CATEGORY, np.r_[1 : known + 1, 0, np.nan][codes])


def observe(table: PlainTable) -> Iterator[Observed]:
    """A text stands for one of its tokens, and a vector for its length."""
    for field, codes in zip(table.categories, table.events.codes.T, strict=True):
        yield _of_codes(field.name, codes, len(field.vocabulary))
    for name, values in zip(table.numbers, table.events.numbers.T, strict=True):
        yield Observed(name, DATE if name in table.dates else NUMBER, values)
    for name, events in table.rich.items():
        if name not in table.tokens:
            yield Observed(name, NUMBER, np.linalg.norm(events.numbers.astype(float), axis=1))
        elif all(field.name != name for field in table.categories):
            texts = table.texts(name).texts
            known = len(table.tokens[name].vocabulary)
            middles = np.where(texts.lengths > 0, texts.offsets[:-1] + texts.lengths // 2, -1)
            tokens = np.r_[texts.codes[:, 0], known + 1][middles]
            yield _of_codes(name, tokens[events.codes[:, 0]], known)


def bin_edges(values: np.ndarray) -> np.ndarray:
    """The first and the last bin are empty: they are for values beyond these."""
    ordinary = np.sort(values[(values != 0) & ~np.isnan(values)]).astype(float)
    if not len(ordinary):
        return np.zeros(0)
    quantiles = ordinary[(LEVELS * (len(ordinary) - 1)).astype(int)]
    slack = 1e-6 * np.abs(quantiles)  # so that a float32 and its decimal spelling share a bin
    return np.unique(np.r_[quantiles[0] - slack[0], (quantiles + slack)[1:]])


@stored_as("counts squares values")
@dataclass(frozen=True)
class Histogram:
    counts: np.ndarray  # missing, special, then the bins of the ordinary values
    squares: np.ndarray  # the sums of each cluster's count squared: of all values, and of ordinary
    values: np.ndarray  # some of the ordinary ones

    @classmethod
    def of(cls, values: np.ndarray, clusters: np.ndarray, edges: np.ndarray) -> Self:
        """The values in one of `clusters`, such as an entity's, are not independent."""
        is_missing = np.isnan(values)
        is_ordinary = ~is_missing & (values != 0)
        ordinary = values[is_ordinary].astype(float)
        bins = np.bincount(edges.searchsorted(ordinary), minlength=len(edges) + 1)
        sizes = (np.bincount(clusters), np.bincount(clusters[is_ordinary]))
        return cls(
            counts=np.r_[is_missing.sum(), np.count_nonzero(values == 0), bins].astype(float),
            squares=np.array([np.square(x, dtype=float).sum() for x in sizes]),
            values=ordinary[:: len(ordinary) // KEPT + 1].copy(),
        )

    def __add__(self, other: Self) -> Self:
        values = np.r_[self.values, other.values]
        return type(self)(self.counts + other.counts, self.squares + other.squares, values)

    def rate(self, which: int) -> float:
        return float(self.counts[which] / max(self.counts.sum(), 1))

    @property
    def bins(self) -> np.ndarray:
        return self.counts[SPECIAL + 1 :]

    @property
    def effective_sizes(self) -> np.ndarray:
        """Kish's, of all values and of the ordinary ones: as if a cluster's were all alike."""
        return np.array([self.counts.sum(), self.bins.sum()]) ** 2 / np.maximum(self.squares, 1)

    @property
    def median(self) -> float:
        return float(np.median(self.values)) if len(self.values) else np.nan

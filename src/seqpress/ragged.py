"""Sequences of any lengths, as flat arrays and offsets."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

BATCH_EVENTS = 2**18
BATCH_SEQUENCES = 2048
SMALL_BATCH = 2**14  # events; fewer are not worth a thread
ONLY_TABLE = ""  # the name of an input that is no dict of tables
AGE = -2  # the last numbers of a table's unscaled values; days, if its times are dates
GAP = -1


def field_input_name(table: str, field: str) -> str:
    """In a `RaggedDict`: a table's text or vector field."""
    return f"{table}.{field}"


def unscaled_name(table: str) -> str:
    """In a `RaggedDict`: the table with its numbers as they were given, then age and gap."""
    return f"{table}."


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Concatenate arange(start, start + length) over all pairs."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)


def chunks(lengths: np.ndarray, events: int, sequences: int) -> list[slice]:
    """Cut a run of sequences into slices of about so many events, and at most so many sequences."""
    offsets = offsets_of(lengths)
    slices = []
    start = 0
    while start < len(lengths):
        stop = int(np.searchsorted(offsets, offsets[start] + events, side="right")) - 1
        stop = min(max(stop, start + 1), start + sequences)
        slices.append(slice(start, stop))
        start = stop
    return slices or [slice(0, 0)]


def batch_slices(lengths: np.ndarray, sequences: int = BATCH_SEQUENCES) -> list[slice]:
    """Runs of sequences that are worth one call each, and bound its memory."""
    return chunks(lengths, BATCH_EVENTS, sequences)


def even_slices(lengths: np.ndarray, sequences: int, threads: int) -> list[slice]:
    """As `batch_slices`, but of like sizes, and as many for each thread."""
    total = int(lengths.sum())
    count = max(math.ceil(total / BATCH_EVENTS), math.ceil(len(lengths) / sequences), 1)
    if total >= threads * SMALL_BATCH:
        count += -count % threads
    return chunks(lengths, min(math.ceil(1.02 * total / count), BATCH_EVENTS), sequences)


@dataclass(frozen=True)
class Ragged:
    """Encoded events; sequence i is rows offsets[i]:offsets[i + 1], and may be empty."""

    codes: np.ndarray  # (events, category fields) int32
    numbers: np.ndarray  # (events, numbers) float32, scaled; NaN where missing
    offsets: np.ndarray  # (sequences + 1,) int64

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @cached_property
    def owners(self) -> np.ndarray:
        """Each event's sequence."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @cached_property
    def steps(self) -> np.ndarray:
        """Each event's position in its sequence."""
        return ranges(np.zeros(len(self), np.int64), self.lengths)

    def gather(self, rows: np.ndarray | slice, lengths: np.ndarray) -> Self:
        """These events, as sequences of these lengths. A slice shares this one's memory."""
        if isinstance(rows, slice):
            offsets = offsets_of(lengths)
            return replace(
                self, codes=self.codes[rows], numbers=self.numbers[rows], offsets=offsets
            )
        codes = self.codes.take(rows, axis=0)
        numbers = self.numbers.take(rows, axis=0)
        return replace(self, codes=codes, numbers=numbers, offsets=offsets_of(lengths))

    def take(self, sequences: np.ndarray | slice) -> Self:
        """A slice of neighbours shares this one's memory."""
        lengths = self.lengths[sequences]
        if isinstance(sequences, slice) and sequences.step is None:
            start = self.offsets[sequences.indices(len(self))[0]]
            return self.gather(slice(start, start + lengths.sum()), lengths)
        return self.gather(ranges(self.offsets[:-1][sequences], lengths), lengths)

    def crop(self, sequences: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> Self:
        """One stretch of each of `sequences`; `starts` count from the sequence's first event."""
        return self.gather(ranges(self.offsets[sequences] + starts, lengths), lengths)

    def keep(self, events: np.ndarray) -> Self:
        """The events at which a mask is true."""
        lengths = np.bincount(self.owners[events], minlength=len(self))
        return self.gather(np.flatnonzero(events), lengths)


@dataclass(frozen=True)
class TextEvents(Ragged):
    """Each event's only code is the place of its text among `texts`."""

    texts: Ragged  # of tokens


def concatenate(parts: list[Ragged]) -> Ragged:
    codes = np.concatenate([part.codes for part in parts])
    numbers = np.concatenate([part.numbers for part in parts])
    offsets = offsets_of(np.concatenate([part.lengths for part in parts]))
    if not (texts := [part.texts for part in parts if isinstance(part, TextEvents)]):
        return Ragged(codes, numbers, offsets)
    firsts = offsets_of(np.array([len(own) for own in texts]))[:-1]
    codes[:, 0] += np.repeat(firsts, [len(part.codes) for part in parts])
    return TextEvents(codes, numbers, offsets, concatenate(texts))


@dataclass(frozen=True)
class RaggedDict:
    """The same entities in each table, and in each text or vector field, which is "table.field"."""

    by_name: dict[str, Ragged]

    @classmethod
    def of(cls, only: Ragged) -> Self:
        return cls({ONLY_TABLE: only})

    def __len__(self) -> int:
        return len(next(iter(self.by_name.values())))

    def __getitem__(self, name: str) -> Ragged:
        return self.by_name[name]

    def take(self, entities: np.ndarray | slice) -> Self:
        return type(self)({name: x.take(entities) for name, x in self.by_name.items()})

    def batch_slices(self) -> list[slice]:
        tables = [x.lengths for name, x in self.by_name.items() if "." not in name]
        return batch_slices(np.sum(tables, axis=0))

    def batches(self) -> Iterator[Self]:
        return map(self.take, self.batch_slices())

    def followed_by(self, other: Self) -> Self:
        return type(self)({name: concatenate([x, other[name]]) for name, x in self.by_name.items()})


@dataclass(frozen=True)
class Layout:
    """What the columns of a `Ragged` hold."""

    categories: list[int]  # codes per category field; the last two mean unknown and missing
    values: int  # number fields, the first columns of `numbers`
    clock: list[str]  # the columns derived from time, which follow; "gap" is the first
    length: int  # of a typical sequence

    @property
    def numbers(self) -> int:
        return self.values + len(self.clock)

    @property
    def decoded(self) -> int:
        """The numbers that a decoder gives back: the fields and the gap."""
        return self.values + bool(self.clock)

    @property
    def unknown(self) -> np.ndarray:
        return np.array(self.categories, np.int32) - 2

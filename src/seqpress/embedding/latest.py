"""What an event log's vector keeps for its decoder: the latest events, and the commonest before.

A category's code is written as digits. These survive rounding errors, and in a mean of vectors
they are no longer whole, which tells the decoder to rely on its LSTM alone.
"""

from typing import NamedTuple

import numpy as np

from seqpress.embedding.block import Batch, Block, as_rows
from seqpress.kernels.pooling import commonest
from seqpress.ragged import Layout, Ragged

BASE = 256
DIGIT = np.float32(4 / BASE)  # so that digits and scaled numbers have like sizes
SLACK = 0.15  # of a digit
LARGEST = 3.5  # beyond the scaled numbers of any fitted data
MISSING = 4.0


class Commonest(NamedTuple):
    """Each is (sequences, fields), of the events before the latest."""

    codes: np.ndarray
    shares: np.ndarray  # zero where nothing is known


class Latest(NamedTuple):
    counts: np.ndarray  # (sequences,): how many events are known
    codes: np.ndarray  # (sequences, events, fields); the last event comes first
    numbers: np.ndarray
    commonest: Commonest

    def written_into(self, decoded: Ragged) -> Ragged:
        """In place, over the end of each sequence."""
        distance = decoded.lengths[decoded.owners] - 1 - decoded.steps
        rows = np.flatnonzero(distance < self.counts[decoded.owners])
        places = decoded.owners[rows], distance[rows]
        decoded.codes[rows] = self.codes[places]
        decoded.numbers[rows] = self.numbers[places]
        return decoded


class LatestEvents(Block):
    """The last `events` events of `categories` and `numbers`, and each field's commonest before.

    The columns are the count of events, the digits of the commonest codes and of each event's
    codes, the commonest codes' shares, and each event's numbers.
    """

    name = "latest_events"

    @classmethod
    def of(cls, layout: Layout, events: int) -> "LatestEvents":
        return cls(events=events, categories=layout.categories, numbers=layout.decoded)

    @property
    def _large_fields(self) -> list[int]:
        """Those that need a second digit."""
        return [i for i, size in enumerate(self.parameters["categories"]) if size > BASE]

    @property
    def _digits(self) -> int:
        return len(self.parameters["categories"]) + len(self._large_fields)

    @property
    def width(self) -> int:
        per_event = self._digits + self.parameters["numbers"]
        fields = len(self.parameters["categories"])
        return 1 + self._digits + fields + self.parameters["events"] * per_event

    def compute(self, batch: Batch) -> np.ndarray:
        events = batch.events
        most = self.parameters["events"]
        width = self.parameters["numbers"]
        is_known = np.arange(most) < events.lengths[:, None]
        rows = (events.offsets[1:, None] - 1 - np.arange(most))[is_known]
        codes = np.zeros((len(events), 1 + most, events.codes.shape[1]), np.int32)
        numbers = np.zeros((len(events), most, width), np.float32)
        sizes = np.array(self.parameters["categories"], np.int64)
        given = np.require(events.codes, requirements=["C", "W"])
        codes[:, 0], shares = commonest(given, sizes, events.offsets, most)
        codes[:, 1:][is_known] = events.codes[rows]
        numbers[is_known] = events.numbers[rows, :width].clip(-LARGEST, LARGEST)
        np.copyto(numbers, MISSING, where=np.isnan(numbers))
        digits = np.concatenate([codes % BASE, codes[:, :, self._large_fields] // BASE], axis=2)
        whole = np.column_stack([is_known.sum(1), as_rows(digits)]).astype(np.float32)
        return np.concatenate([whole * DIGIT, shares, as_rows(numbers)], axis=1)

    def read(self, features: np.ndarray) -> Latest:
        """The inverse of `compute`, for features that may be inexact or made up."""
        most = self.parameters["events"]
        sizes = np.array(self.parameters["categories"], np.int32)
        count = len(features)
        edge = 1 + (1 + most) * self._digits
        scaled, shares, numbers = np.split(features, [edge, edge + len(sizes)], axis=1)
        scaled = scaled / DIGIT
        whole = np.nan_to_num(scaled).clip(0, BASE - 1).round().astype(np.int32)
        is_exact = (np.abs(scaled - whole) < SLACK).all(1)
        digits = whole[:, 1:].reshape(count, 1 + most, self._digits)
        codes = digits[:, :, : len(sizes)]
        codes[:, :, self._large_fields] += BASE * digits[:, :, len(sizes) :]
        codes = np.minimum(codes, sizes - 1)
        numbers = np.where(numbers > (LARGEST + MISSING) / 2, np.nan, numbers)
        return Latest(
            counts=np.minimum(whole[:, 0], most) * is_exact,
            codes=codes[:, 1:],
            numbers=numbers.reshape(count, most, self.parameters["numbers"]),
            commonest=Commonest(codes[:, 0], np.where(is_exact[:, None], shares, 0)),
        )

    def check(self, layout: Layout) -> None:
        self.require(self.parameters["categories"] == layout.categories, "categories")
        self.require(self.parameters["numbers"] == layout.decoded, "numbers")
        self.require(self.parameters["events"] in range(BASE), "events")

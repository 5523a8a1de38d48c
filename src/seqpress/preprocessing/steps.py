"""Put a regular series' rows on its steps, so that a missing day does not shift the later ones."""

from typing import NamedTuple

import numpy as np

from seqpress.ragged import Ragged, offsets_of

SPARSEST = 4  # steps per row, beyond which a series' gaps are not filled


class Steps(NamedTuple):
    """Where a batch's rows lie among the steps of its series."""

    rows: np.ndarray  # all, but those that are older than their window
    places: np.ndarray
    offsets: np.ndarray  # of the steps
    size: float  # the time from one step to the next

    def filled(self, batch: Ragged, missing_codes: list[int]) -> Ragged:
        """With missing values at the steps that have no row."""
        codes = np.tile(np.array(missing_codes, np.int32), (self.offsets[-1], 1))
        numbers = np.full((self.offsets[-1], batch.numbers.shape[1]), np.nan, np.float32)
        codes[self.places] = batch.codes[self.rows]
        numbers[self.places] = batch.numbers[self.rows]
        return Ragged(codes, numbers, self.offsets)

    def times(self, given: np.ndarray) -> np.ndarray:
        """Of all steps. One without a row counts back from the next row."""
        steps = np.arange(self.offsets[-1])
        following = self.places.searchsorted(steps)
        return given[self.rows[following]] - (self.places[following] - steps) * self.size

    def with_rows(self, filled: Ragged) -> Ragged:
        """The inverse of `filled`."""
        return filled.gather(self.places, np.diff(self.places.searchsorted(self.offsets)))


def find_steps(
    times: np.ndarray, offsets: np.ndarray, step: float, window: int | None
) -> Steps | None:
    """None if no step is missing."""
    counts = np.diff(offsets)
    gaps = np.diff(times, prepend=0.0)
    gaps[offsets[:-1][counts > 0]] = step
    if gaps.max(initial=0) < 1.5 * step:
        return None
    owners = np.repeat(np.arange(len(counts)), counts)
    strides = (gaps / step).clip(1, 2**31).round().astype(np.int64)
    lengths = np.bincount(owners, strides, len(counts)).astype(np.int64)
    if window:
        lengths = np.minimum(lengths, window)
    else:
        is_sparse = lengths > SPARSEST * counts
        lengths[is_sparse] = counts[is_sparse]
        strides[is_sparse[owners]] = 1
    reached = strides.cumsum()
    before_end = reached[offsets[owners + 1] - 1] - reached
    rows = np.flatnonzero(before_end < lengths[owners])
    ends = offsets_of(lengths)
    return Steps(rows, ends[owners[rows] + 1] - 1 - before_end[rows], ends, step)

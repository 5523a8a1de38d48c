"""A fixed bank of zero-mean dilated filters: what lets an LSTM read a long series in few steps.

A bank is a dict of `mix` (channels, filters), `taps`, `thresholds`, `dilations`, the `stride` of
its responses and the `limit` at which they are cut off. Its channels are the number fields in
each of its `views`.
"""

from typing import Any, NamedTuple

import numpy as np

from seqpress.embedding.array_ops import Array
from seqpress.embedding.block import Batch, Block
from seqpress.kernels import filters as kernel
from seqpress.kernels import threads
from seqpress.kernels.filters import GROUP, SLOTS, TAPS, THRESHOLDS
from seqpress.kernels.interpolation import fill_gaps, resample
from seqpress.kernels.matmul import NARROW
from seqpress.kernels.runtime import aligned
from seqpress.kernels.views import VIEWS, self_scaled_views
from seqpress.ragged import Layout, Ragged, offsets_of, ranges

FilterBank = dict[str, Any]


class Responses(NamedTuple):
    strided: Array  # (steps, mixtures or filters)
    offsets: np.ndarray  # of the strided steps
    pooled: np.ndarray  # (sequences, SLOTS * filters), if asked for


def interpolated(events: Ragged, channels: int) -> np.ndarray:
    """The number fields, without missing values."""
    values = np.ascontiguousarray(events.numbers[:, :channels])
    if np.isnan(values).any():
        values = values.copy()
        fill_gaps(values, events.offsets)
    return values


def viewed(events: Ragged, channels: int, views: int) -> np.ndarray:
    """The first `views` of: the values, each series standardised by itself, and its changes."""
    values = interpolated(events, channels)
    return values if views == 1 else self_scaled_views(values, events.offsets)


def respond(
    bank: FilterBank, events: Ragged, mixing: np.ndarray | None = None, pool: bool = False
) -> Responses:
    """mixing: (mixtures, filters). Without it, there is a strided column for each filter."""
    channels, count = bank["mix"].shape
    offsets = offsets_of(-(-events.lengths // bank["stride"]))
    width = count if mixing is None else len(mixing)
    narrowing = aligned(0 if mixing is None else mixing.size)
    if mixing is not None:
        narrowing.reshape(count, width)[:] = mixing.T
    longest = events.lengths.max(initial=1)  # a dilation beyond it would read only zeros
    flat = kernel.Bank(
        mix=bank["mix"].ravel(),
        taps=bank["taps"].ravel(),
        thresholds=bank["thresholds"].ravel(),
        dilations=bank["dilations"].clip(1, longest),
        stride=bank["stride"],
        limit=float(bank["limit"]),
        narrowing=narrowing,
    )
    strided = aligned(offsets[-1], width)
    pooled = aligned(len(events), SLOTS * count * pool)
    workers = threads.workers(len(events))
    threads.run(
        kernel.respond,
        workers,
        viewed(events, channels // bank["views"], bank["views"]),
        events.offsets,
        flat,
        strided.ravel(),
        offsets * width,
        pooled,
        aligned(workers, kernel.scratch_size(longest, flat)),
    )
    return Responses(strided, offsets, pooled)


def stride_down(events: Ragged, offsets: np.ndarray) -> Ragged:
    """Shorten to `offsets`: numbers are averaged, and categories are sampled."""
    lengths = np.diff(offsets)
    codes = np.empty((offsets[-1], 0), np.int32)
    if events.codes.shape[1]:
        steps = ranges(np.zeros_like(lengths), lengths)
        ratios = np.repeat(events.lengths / np.maximum(lengths, 1), lengths)
        firsts = np.repeat(events.offsets[:-1], lengths)
        codes = events.codes[firsts + ((steps + 0.5) * ratios).astype(np.int64)]
    return Ragged(codes, resample(events.numbers, events.offsets, offsets), offsets)


def shared_responses(batch: Batch, bank: FilterBank, mixing: np.ndarray) -> Responses:
    """One pass gives both the LSTM's inputs and the filters' own statistics."""
    return batch.shared("filter responses", lambda: respond(bank, batch.events, mixing, pool=True))


def check_bank(block: Block, bank: FilterBank, mixing: np.ndarray, layout: Layout) -> None:
    count = GROUP * len(bank["dilations"])
    block.require_array(bank["mix"], (bank["views"] * layout.values, count), "mix")
    block.require(bank["views"] in (1, VIEWS), "views")
    block.require_array(bank["taps"], (TAPS, count), "taps")
    block.require_array(bank["thresholds"], (THRESHOLDS, count), "thresholds")
    block.require_array(mixing, (len(mixing) - len(mixing) % NARROW, count), "filter_mix")
    block.require(count and isinstance(bank["stride"], int) and bank["stride"] > 0, "stride")


class FilterStatistics(Block):
    """Each filter's shares above its thresholds in either half of a series, and its extremes."""

    name = "filter_statistics"

    @property
    def filters(self) -> int:
        return self.parameters["bank"]["mix"].shape[1]

    @property
    def width(self) -> int:
        return SLOTS * self.filters

    def compute(self, batch: Batch) -> np.ndarray:
        bank = self.parameters["bank"]
        return shared_responses(batch, bank, self.parameters["filter_mix"]).pooled

    def check(self, layout: Layout) -> None:
        check_bank(self, self.parameters["bank"], self.parameters["filter_mix"], layout)


class SeriesShape(Block):
    """The series itself: its `channels`, resampled onto `grid` steps."""

    name = "series_shape"

    @property
    def width(self) -> int:
        return self.parameters["grid"] * self.parameters["channels"]

    def compute(self, batch: Batch) -> np.ndarray:
        events = batch.events
        values = interpolated(events, self.parameters["channels"])
        grid = np.arange(len(events) + 1) * self.parameters["grid"]
        return resample(values, events.offsets, grid).reshape(len(events), self.width)

    def check(self, layout: Layout) -> None:
        self.require(self.parameters["channels"] == layout.values, "channels")

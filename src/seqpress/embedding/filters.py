"""A fixed bank of zero-mean dilated filters: what lets an LSTM read a long series in few steps."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from seqpress.kernels import filters as kernel
from seqpress.kernels import threads
from seqpress.kernels.filters import GROUP, SLOTS, TAPS, THRESHOLDS
from seqpress.kernels.interpolation import fill_gaps
from seqpress.kernels.runtime import aligned
from seqpress.nn.layers import to_device
from seqpress.ragged import Layout, Ragged, offsets_of

STEPS = 24  # that a typical series is strided down to
DILATIONS = 8
CALIBRATION_SERIES = 48
CALIBRATION_STEPS = 1024
# the LSTM reads so many mixtures of responses, each cut off here
WIDTH = 48
STRONGEST = 4.0


class Responses(NamedTuple):
    strided: Tensor  # (steps, WIDTH)
    offsets: np.ndarray  # of the strided steps
    pooled: Tensor  # (sequences, SLOTS * filters), if asked for


def complete(batch: Ragged, channels: int) -> np.ndarray:
    """The number fields, with missing values interpolated."""
    values = np.ascontiguousarray(batch.numbers[:, :channels])
    if np.isnan(values).any():
        fill_gaps(values := values.copy(), batch.offsets)
    return values


class FilterBank(nn.Module):
    mix: Tensor
    taps: Tensor
    thresholds: Tensor
    dilations: Tensor

    def __init__(self, layout: Layout, count: int) -> None:
        super().__init__()
        self.count = -(-count // GROUP) * GROUP
        self.stride = -(-layout.length // STEPS)
        self.length = layout.length
        self.register_buffer("mix", torch.zeros(layout.values, self.count))
        self.register_buffer("taps", torch.zeros(TAPS, self.count))
        self.register_buffer("thresholds", torch.zeros(THRESHOLDS, self.count))
        self.register_buffer("dilations", torch.ones(self.count // GROUP, dtype=torch.int64))

    def fit(self, data: Ragged, rng: np.random.Generator) -> None:
        """Draw the filters, scale their responses alike, and set thresholds at their quantiles."""
        channels = len(self.mix)
        groups = len(self.dilations)
        ladder = np.geomspace(1, max(1, (self.length - 1) / (TAPS - 1)), min(DILATIONS, groups))
        self.dilations[:] = torch.from_numpy(np.resize(ladder, groups))
        taps = rng.normal(size=self.taps.shape)
        taps[:, ::2] = taps[:, ::2].cumsum(0)  # random walks respond to smooth shapes
        self.taps[:] = torch.from_numpy(taps - taps.mean(0))
        mixed = np.floor(2 ** rng.uniform(0, np.log2(min(channels, TAPS) + 1), self.count))
        chosen = rng.random(self.mix.shape).argsort(0) < mixed
        self.mix[:] = torch.from_numpy(chosen * rng.choice([-1, 1], self.mix.shape))

        sample = rng.permutation(np.flatnonzero(data.lengths))[:CALIBRATION_SERIES]
        lengths = np.minimum(data.lengths[sample], CALIBRATION_STEPS)
        batch = data.crop(sample, rng.integers(data.lengths[sample] - lengths + 1), lengths)
        responses = np.sort(self.respond(batch, 1).strided.numpy().T).T
        quartiles = responses[[len(responses) // 4, len(responses) * 3 // 4]]
        scale = quartiles[1] - quartiles[0] + 0.1 * responses.std(0) + 1e-2
        levels = (np.arange(THRESHOLDS)[:, None] + rng.random(self.thresholds.shape)) / THRESHOLDS
        thresholds = np.take_along_axis(responses, (levels * len(responses)).astype(int), 0)
        self.taps /= torch.from_numpy(scale)
        self.thresholds[:] = torch.from_numpy(thresholds / scale)

    def forward(self, batch: Ragged, weight: Tensor, pool: bool = False) -> Responses:
        """weight: (WIDTH, filters). The kernel applies it, unless it needs a gradient."""
        if not torch.is_grad_enabled():
            return self.respond(batch, self.stride, STRONGEST, pool, weight.numpy(force=True))
        responses = self.respond(batch, self.stride, STRONGEST, pool)
        return responses._replace(strided=to_device(responses.strided, weight.device) @ weight.T)

    def respond(
        self,
        batch: Ragged,
        stride: int,
        limit: float = np.inf,
        pool: bool = False,
        weight: np.ndarray | None = None,
    ) -> Responses:
        """Without `weight`, a strided column for each filter."""
        offsets = offsets_of(-(-batch.lengths // stride))
        workers = threads.workers(len(batch))
        width = self.count
        narrowing = aligned(0 if weight is None else weight.size)
        if weight is not None:
            width = WIDTH
            narrowing.reshape(self.count, WIDTH)[:] = weight.T
        mix, taps, thresholds, dilations = (x.numpy().ravel() for x in self.buffers())
        longest = batch.lengths.max(initial=1)  # a dilation beyond it would read only zeros
        bank = kernel.Bank(
            mix, taps, thresholds, dilations.clip(1, longest), stride, limit, narrowing
        )
        strided = aligned(offsets[-1], width)
        pooled = aligned(len(batch), SLOTS * self.count * pool)
        threads.run(
            kernel.respond,
            workers,
            complete(batch, len(self.mix)),
            batch.offsets,
            bank,
            strided.ravel(),
            offsets * width,
            pooled,
            aligned(workers, kernel.scratch_size(longest, bank)),
        )
        return Responses(torch.from_numpy(strided), offsets, torch.from_numpy(pooled))

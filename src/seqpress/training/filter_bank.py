"""Draw a series' filters at random, and fit their scales and thresholds."""

import numpy as np

from seqpress.embedding.filters import FilterBank, respond
from seqpress.kernels.filters import GROUP, TAPS, THRESHOLDS
from seqpress.kernels.views import VIEWS
from seqpress.ragged import Layout, Ragged

STEPS = 24  # that a typical series is strided down to
DILATIONS = 12
CALIBRATION_SERIES = 48
CALIBRATION_STEPS = 1024
VIEW_SHARES = (0.4, 0.4, 0.2)  # of the filters: on the values, the standardised ones, the changes
STRONGEST = 4.0  # where a response is cut off


def _draw(layout: Layout, count: int, rng: np.random.Generator) -> FilterBank:
    groups = count // GROUP
    widest = max(1, (layout.length - 1) / (TAPS - 1))
    dilations = np.resize(np.geomspace(1, widest, min(DILATIONS, groups)), groups)
    taps = rng.normal(size=(TAPS, count))
    taps[:, ::2] = taps[:, ::2].cumsum(0)  # random walks respond to smooth shapes
    channels = np.floor(2 ** rng.uniform(0, np.log2(min(layout.values, TAPS) + 1), count))
    chosen = rng.random((layout.values, count)).argsort(0) < channels
    mix = chosen * rng.choice([-1, 1], chosen.shape)
    views = rng.choice(VIEWS, count, p=VIEW_SHARES)
    return {
        "views": VIEWS,
        "mix": np.concatenate([mix * (views == x) for x in range(VIEWS)], dtype=np.float32),
        "taps": (taps - taps.mean(0)).astype(np.float32),
        "thresholds": np.zeros((THRESHOLDS, count), np.float32),
        "dilations": dilations.astype(np.int64),
        "stride": 1,
        "limit": np.inf,
    }


def fit_bank(data: Ragged, layout: Layout, count: int, rng: np.random.Generator) -> FilterBank:
    """Filters whose responses have like scales, with thresholds at their quantiles."""
    bank = _draw(layout, count, rng)
    sample = rng.permutation(np.flatnonzero(data.lengths))[:CALIBRATION_SERIES]
    lengths = np.minimum(data.lengths[sample], CALIBRATION_STEPS)
    batch = data.crop(sample, rng.integers(data.lengths[sample] - lengths + 1), lengths)
    responses = np.sort(respond(bank, batch).strided.T).T
    quartiles = responses[[len(responses) // 4, len(responses) * 3 // 4]]
    scale = quartiles[1] - quartiles[0] + 0.1 * responses.std(0) + 1e-2
    levels = (np.arange(THRESHOLDS)[:, None] + rng.random((THRESHOLDS, count))) / THRESHOLDS
    thresholds = np.take_along_axis(responses, (levels * len(responses)).astype(int), 0)
    return bank | {
        "taps": bank["taps"] / scale,
        "thresholds": np.ascontiguousarray(thresholds / scale),
        "stride": -(-layout.length // STEPS),
        "limit": STRONGEST,
    }

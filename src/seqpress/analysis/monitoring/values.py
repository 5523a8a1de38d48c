"""Compare a column's histogram with the fitted one. A change must be both large and certain."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from seqpress.io.words import number_words, share_words
from seqpress.preprocessing.histograms import CATEGORY, MISSING, NUMBER, SPECIAL, Histogram

RATE_CHANGE = 0.1  # in the share of missing or of unseen values
ZERO_CHANGE = 0.25
DISTANCE = 0.2  # the change in the share of some range of values
VANISHED = 0.25  # of the fitted share of given values
UNIT_CHANGE = 1.5  # a ratio of medians
MEND = "check the data"
REFIT = "refit"


class Finding(NamedTuple):
    reason: str
    action: str


class Strictness(NamedTuple):
    evidence: float  # minus the logarithm of the chance that one comparison may have by luck
    size: float  # a factor on the least changes


def _evidence(now: np.ndarray, fitted: np.ndarray, size: float, fitted_size: float) -> np.ndarray:
    """The exponent of Chernoff's bound on the chance of such shares."""
    floor = 0.5 / (fitted_size + 1)
    fitted = np.clip(fitted, floor, 1 - floor)
    now = np.clip(now, 0, 1)
    divergence = rel_entr(now, fitted) + rel_entr(1 - now, 1 - fitted)
    return divergence * size * fitted_size / max(size + fitted_size, 1)


def _range_shares(histogram: Histogram) -> np.ndarray:
    """Of each bin, and of all up to each."""
    shares = histogram.bins / max(histogram.bins.sum(), 1)
    return np.r_[shares, shares.cumsum()]


def distance(now: Histogram, fitted: Histogram) -> float | None:
    """The largest change in the share of a bin or of all up to one: much as Kolmogorov's."""
    if not (now.bins.any() and fitted.bins.any()):
        return None
    return float(np.abs(_range_shares(now) - _range_shares(fitted)).max())


def _rate_findings(
    kind: str, now: Histogram, fitted: Histogram, strictness: Strictness
) -> Iterator[Finding]:
    sizes = now.effective_sizes[0], fitted.effective_sizes[0]
    rates = np.array([[x.rate(MISSING), x.rate(SPECIAL)] for x in (now, fitted)])
    is_certain = _evidence(rates[0], rates[1], *sizes) > strictness.evidence
    changes = (rates[0] - rates[1]) / strictness.size

    def finding(which: int, state: str, action: str) -> Finding:
        share, before = map(share_words, rates[:, which])
        return Finding(f"{share} of its values are {state}, and {before} were in the fit", action)

    has_vanished = 1 - rates[0, MISSING] < VANISHED * (1 - rates[1, MISSING])
    if is_certain[MISSING] and (abs(changes[MISSING]) > RATE_CHANGE or has_vanished):
        yield finding(MISSING, "missing", MEND if changes[MISSING] > 0 else REFIT)
    if is_certain[SPECIAL] and kind == CATEGORY and changes[SPECIAL] > RATE_CHANGE:
        yield finding(SPECIAL, "unknown to the model", REFIT)
    if is_certain[SPECIAL] and kind == NUMBER and abs(changes[SPECIAL]) > ZERO_CHANGE:
        yield finding(SPECIAL, "zero", MEND)


def findings(
    kind: str, now: Histogram, fitted: Histogram, strictness: Strictness
) -> Iterator[Finding]:
    """The gravest first."""
    yield from _rate_findings(kind, now, fitted, strictness)
    if kind not in (CATEGORY, NUMBER) or distance(now, fitted) is None:
        return
    shares = _range_shares(now), _range_shares(fitted)
    evidence = _evidence(*shares, now.effective_sizes[1], fitted.effective_sizes[1])
    change = np.abs(shares[0] - shares[1])[evidence > strictness.evidence].max(initial=0)
    if change <= DISTANCE * strictness.size:
        return
    moved = f"{share_words(change)} of its values have moved"
    if kind == CATEGORY:
        yield Finding(f"{moved} to other categories", REFIT)
        return
    medians = f"from {number_words(fitted.median)} to {number_words(now.median)}"
    if 1 / UNIT_CHANGE < now.median / fitted.median < UNIT_CHANGE:
        yield Finding(f"{moved}, and its median went {medians}", REFIT)
    else:
        yield Finding(f"its median went {medians}, as after a change of unit", MEND)

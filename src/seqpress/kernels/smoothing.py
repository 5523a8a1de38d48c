"""Predict each step of a series from all its other steps: a level, and a seasonal pattern.

Weights fall exponentially with distance, so each pass is linear. Odd steps get no weight.
"""

import numpy as np

from seqpress.kernels.runtime import serial

LEVEL_HALF_LIVES = (8.0, 1.0, 3.0, 24.0)  # steps; the first is tried first
SEASON_HALF_LIVES = (40.0, 4.0)  # cycles
ROUNDS = 3
ODD = 4.0  # standard deviations
NORMAL = 1.4826  # a normal deviation, over the median absolute error


@serial
def _local_lines(
    values: np.ndarray, weights: np.ndarray, stride: int, half_life: float, slope: bool
) -> np.ndarray:
    """At each step, a weighted mean or line through the others that are whole strides away."""
    count = len(values)
    decay = 0.5 ** (1 / half_life)
    sums = np.zeros((count, 5))  # of weight times 1, distance, its square, value, both
    for sign in (1, -1):
        for phase in range(min(stride, count)):
            w = wd = wdd = wv = wdv = 0.0
            step = phase if sign == 1 else count - 1 - phase
            while 0 <= step < count:
                sums[step, 0] += w
                sums[step, 1] += sign * wd
                sums[step, 2] += wdd
                sums[step, 3] += wv
                sums[step, 4] += sign * wdv
                if weights[step] > 0:
                    w += weights[step]
                    wv += weights[step] * values[step]
                wdd = decay * (wdd + 2 * wd + w)
                wd = decay * (wd + w)
                wdv = decay * (wdv + wv)
                w *= decay
                wv *= decay
                step += sign * stride
    lines = np.empty(count)
    for step in range(count):
        w, wd, wdd, wv, wdv = sums[step]
        wdd = 1.05 * wdd + w  # a ridge, which damps the slope at the ends
        if w < 1e-100:
            lines[step] = np.nan if slope else 0.0
        else:
            lines[step] = (wdd * wv - wd * wdv) / (w * wdd - wd * wd) if slope else wv / w
    return lines


@serial
def _median(values: np.ndarray) -> float:
    """Of those that are not NaN; zero if there are none."""
    known = np.sort(values[values == values])
    return (known[(len(known) - 1) // 2] + known[len(known) // 2]) / 2 if len(known) else 0.0


@serial
def _deviation(errors: np.ndarray) -> float:
    """Robust. Where most errors are zero, as among rare counts, the mean stands in."""
    sizes = np.abs(errors[errors == errors])
    mean = sizes.sum() / max(len(sizes), 1)
    median = _median(sizes)
    return NORMAL * median if median > 1e-9 * mean else mean


@serial
def _rolling_medians(values: np.ndarray, period: int) -> np.ndarray:
    """Of each step and those up to two periods away."""
    medians = np.empty(len(values))
    for step in range(len(values)):
        first = step - period * min(step // period, 2)
        medians[step] = _median(values[first : step + 2 * period + 1 : period])
    return medians


@serial
def _first_weights(values: np.ndarray, period: int) -> np.ndarray:
    errors = values - _rolling_medians(values, period)
    return (np.abs(errors) <= 3 * ODD * _deviation(errors[errors != 0])) * 1.0


@serial
def _expected(
    values: np.ndarray, weights: np.ndarray, period: int, level_life: float, season_life: float
) -> np.ndarray:
    season = np.zeros(len(values))
    expected = season
    if period > 1:
        level = _local_lines(values, weights, 1, 2.0 * period, True)
        season = _local_lines(
            values - level, weights * (level == level), period, season_life, False
        )
    for _ in range(ROUNDS):
        level = _local_lines(values - season, weights, 1, level_life, True)
        if period > 1:
            season = _local_lines(
                values - level, weights * (level == level), period, season_life, False
            )
        expected = level + season
        errors = values - expected
        weights = (np.abs(errors) <= ODD * _deviation(errors)) * 1.0
    return expected


@serial
def _loss(errors: np.ndarray) -> float:
    """The mean size of all but the largest twentieth."""
    sizes = np.sort(np.abs(errors[errors == errors]))
    kept = len(sizes) - len(sizes) // 20
    return sizes[:kept].sum() / kept if kept else np.inf


@serial
def _smooth(values: np.ndarray, periods: np.ndarray) -> tuple[np.ndarray, float]:
    """With the period, and then the half-lives, that predict best. Also gives that loss."""
    best = np.full(len(values), np.nan)
    least = np.inf
    chosen = 1
    level_life = LEVEL_HALF_LIVES[0]
    for period in periods:
        if period == 1 or 2 * period <= len(values):
            own = _first_weights(values, period)
            expected = _expected(values, own, period, level_life, SEASON_HALF_LIVES[0])
            loss = _loss(values - expected)
            if loss < least:
                best = expected
                least = loss
                chosen = period
    weights = _first_weights(values, chosen)
    for life in LEVEL_HALF_LIVES[1:]:
        expected = _expected(values, weights, chosen, life, SEASON_HALF_LIVES[0])
        loss = _loss(values - expected)
        if loss < least:
            best = expected
            least = loss
            level_life = life
    expected = _expected(values, weights, chosen, level_life, SEASON_HALF_LIVES[1])
    loss = _loss(values - expected)
    return (expected, loss) if loss < least else (best, least)


@serial
def leave_one_out(
    values: np.ndarray, offsets: np.ndarray, periods: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each step's expected value, and its error in standard deviations of its series' errors.

    A series that is hardly ever zero, and never below, is also tried in logarithms.
    """
    expected = np.empty(len(values))
    scores = np.empty(len(values))
    for series in range(len(offsets) - 1):
        steps = slice(offsets[series], offsets[series + 1])
        own = values[steps].copy()
        smoothed, loss = _smooth(own, periods)
        errors = own - smoothed
        known = own[own == own]
        if len(known) and known.min() >= 0 and 20 * np.count_nonzero(known == 0) < len(known):
            logarithms = np.log(np.where(own == 0, known[known > 0].min() / 10, own))
            other, other_loss = _smooth(logarithms, periods)
            if other_loss * np.exp(logarithms[own == own].mean()) < loss:
                smoothed = np.exp(other)
                errors = logarithms - other
                known = np.ones(1)
        rounding = 1e-9 * _median(np.abs(known)) + 1e-300
        expected[steps] = smoothed
        scores[steps] = errors / max(_deviation(errors), rounding)
    return expected, scores

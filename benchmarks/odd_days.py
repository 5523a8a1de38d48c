"""How often three planted odd days rank first, beside rolling medians by weekday.

Usage: python benchmarks/odd_days.py
"""

import datetime as dt

import numpy as np
import polars as pl

from seqpress import SequenceAutoencoder

CURVES = 20
NOISE = 0.03
SIZES = (3, 4, 6, 10)  # of the odd days, in deviations of the noise


def make_curve(seed, size):
    """Two years with a trend, a slow wave, a weekly cycle, 1% of days missing, and the odd days."""
    rng = np.random.default_rng(seed)
    day = pl.date_range(dt.date(2023, 1, 1), dt.date(2024, 12, 31), eager=True)
    steps = np.linspace(0, 1, len(day))
    level = 10_000 * (1 + rng.uniform(-0.4, 1.5) * steps + rng.uniform(0, 0.1) * np.sin(12 * steps))
    users = level * rng.uniform(0.7, 1.3, 7)[day.dt.weekday() - 1] * rng.normal(1, NOISE, len(day))
    kept = np.flatnonzero(rng.random(len(day)) > 0.01)
    odd = rng.choice(kept, 3, replace=False)
    users[odd] *= 1 + rng.choice([-1, 1], 3) * size * NOISE
    return pl.DataFrame({"day": day, "users": users.round()})[kept], set(day.gather(odd))


def rolling_median(curve, weeks):
    median = pl.col("users").rolling_median(weeks, center=True, min_samples=1)
    error = pl.col("users") / median.over(pl.col("day").dt.weekday())
    return curve.select("day", score=error.log().abs())


def found(scores, odd):
    return len(set(scores.top_k(3, by="score")["day"].cast(pl.Date)) & odd)


if __name__ == "__main__":
    print("| Size | Method | Odd days among the first three | Curves with all three |")
    print("|---|---|---|---|")
    for size in SIZES:
        hits = {}
        for seed in range(CURVES):
            curve, odd = make_curve(seed, size)
            # The scores of a daily curve do not depend on the training.
            model = SequenceAutoencoder(time="day", window=14, max_steps=0, verbose=False).fit(
                curve
            )
            scores = {"seqpress": model.step_scores(curve)}
            scores |= {f"median of {x} weeks": rolling_median(curve, x) for x in (5, 9, 15)}
            for method, own in scores.items():
                hits.setdefault(method, []).append(found(own, odd))
        for method, own in hits.items():
            print(f"| {size} | {method} | {sum(own)} of {3 * CURVES} | {own.count(3)} |")

"""Made-up inputs of any size, which no default was chosen on."""

import numpy as np
import polars as pl

PER_USER = 50


def _names(prefix, codes):
    return prefix + pl.Series(codes).cast(pl.String)


def events(count, users=None, items=1000, seed=0):
    """A year of a shop's log, in no order."""
    rng = np.random.default_rng(seed)
    user = rng.integers(users or count // PER_USER, size=count)
    return pl.DataFrame(
        {
            "user": user,
            "at": np.datetime64("2024-01-01", "ms") + rng.integers(365 * 86_400_000, size=count),
            "action": _names("a", rng.binomial(7, 0.2 + user % 5 / 10)),
            "item": _names("i", (items * rng.random(count) ** 2).astype(int)),
            "amount": rng.lognormal(user % 3).round(2),
        }
    )


def series(count, steps=100):
    rng = np.random.default_rng(0)
    user, step = np.divmod(np.arange(count * steps), steps)
    wave = np.sin(step * rng.uniform(0.05, 0.3, count)[user] + user)
    return pl.DataFrame(
        {"user": user, "at": step, "value": wave + 0.2 * rng.standard_normal(len(user))}
    )


def texts(count):
    rng = np.random.default_rng(0)
    user = np.arange(count).repeat(rng.integers(4, 20, count))
    words = pl.DataFrame(
        {"user": user, "text": _names("w", rng.zipf(1.3, len(user)) % 3000 + user % 5)}
    )
    return words.group_by("user", maintain_order=True).agg(pl.col("text").str.join(" "))


def rows(count):
    rng = np.random.default_rng(0)
    numbers = rng.standard_normal((count, 8)) @ rng.standard_normal((8, 30))
    return pl.DataFrame(numbers).with_columns(
        user=np.arange(count), plan=_names("p", rng.integers(9, size=count))
    )

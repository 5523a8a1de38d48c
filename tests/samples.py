"""Seeded data, and a model small enough to fit in every test."""

import datetime as dt

import numpy as np
import polars as pl

from seqpress import SequenceAutoencoder

START = dt.datetime(2024, 1, 1)
QUICK = {"dim": 32, "hidden_size": 16, "max_steps": 10, "device": "cpu"}


def quick(*columns, **settings):
    return SequenceAutoencoder(*columns, **QUICK | {"verbose": False} | settings)


def make_events(users=40, seed=0):
    """Shop visits over 100 days, with many equal times and some missing cells."""
    rng = np.random.default_rng(seed)
    user = np.repeat(np.arange(users), rng.integers(1, 30, users))
    hours = rng.integers(0, 40, len(user)) * 61
    frame = pl.DataFrame(
        {
            "user": user,
            "at": np.datetime64(START, "us") + hours * np.timedelta64(1, "h"),
            "item": rng.choice(["tea", "milk", "面包", "NA", "jam"], len(user)),
            "member": rng.random(len(user)) < 0.3,
            "amount": rng.lognormal(2, 1, len(user)).round(2),
        }
    )
    return frame.with_columns(
        pl.when(pl.Series(rng.random(len(user)) > 0.05)).then(pl.col(name)).alias(name)
        for name in ("item", "amount")
    )


def make_customers(count=300, seed=0):
    """Events, and noisy labels that follow from them: tea drinkers stay, and spend more."""
    rng = np.random.default_rng(seed)
    taste = rng.random(count)
    user = np.repeat(np.arange(count), rng.integers(8, 30, count))
    events = pl.DataFrame(
        {
            "user": user,
            "at": np.datetime64(START, "us")
            + rng.integers(2400, size=len(user)) * np.timedelta64(1, "h"),
            "item": np.where(
                rng.random(len(user)) < taste[user], "tea", rng.choice(["milk", "面包"], len(user))
            ),
            "amount": rng.lognormal(2, 0.3, len(user)).round(2),
        }
    )
    felt = taste + 0.1 * rng.standard_normal(count)
    return events, pl.DataFrame(
        {"user": np.arange(count), "stays": felt > 0.5, "spend": 100 * felt}
    )


def make_tables(users=40, seed=0):
    """Visits of all users, orders of every second one and of user 100, and a static table.

    That lacks user 1, and also has users 101 and 102, who joined in 2023 and in March 2024.
    """
    rng = np.random.default_rng(seed)
    buyers = np.repeat(np.r_[0:users:2, 100], 3)
    days = rng.integers(90, size=len(buyers)) * np.timedelta64(1, "D")
    orders = pl.DataFrame(
        {
            "user": buyers,
            "at": np.datetime64(START, "us") + days,
            "payment": rng.choice(["card", "cash"], len(buyers)),
            "amount": rng.lognormal(3, 1, len(buyers)).round(2),
        }
    )
    known = np.r_[0, 2:users, 101, 102]
    joined = np.datetime64("2023-12-31") - rng.integers(300, size=len(known))
    joined[-1] = "2024-03-15"
    static = pl.DataFrame(
        {
            "user": known,
            "plan": rng.choice(["free", "paid", "family"], len(known)),
            "age": rng.normal(40, 9, len(known)).round(1),
            "joined": joined,
        }
    )
    return {"visits": make_events(users, seed), "orders": orders, "users": static}


def make_series(count=40, steps=50, seed=0):
    rng = np.random.default_rng(seed)
    phase = rng.uniform(0, 6, (count, 1))
    speed = rng.uniform(0.1, 0.3, (count, 1))
    return np.sin(phase + speed * np.arange(steps)) + 0.05 * rng.standard_normal((count, steps))


def long_table(series):
    count, steps = series.shape
    ids, times = np.divmod(np.arange(count * steps), steps)
    return pl.DataFrame({"id": ids, "t": times, "value": series.ravel()})


def assert_same(left, right):
    """Equal keys, and vectors equal to the promised 1e-4."""
    if isinstance(left, pl.DataFrame):
        floats = pl.selectors.float()
        assert left.columns == right.columns
        assert left.select(~floats).rows() == right.select(~floats).rows()
        left, right = (frame.select(floats).to_numpy() for frame in (left, right))
    assert left.shape == right.shape
    np.testing.assert_allclose(left, right, atol=1e-4, rtol=0)


def distance(left, right):
    left, right = (frame.select(pl.selectors.float()).to_numpy() for frame in (left, right))
    return np.abs(left - right).max()

"""A made-up log of app activity. Run it to write events.parquet and churn.csv."""

import datetime as dt

import numpy as np
import polars as pl

# Made-up users: each joins, visits at a pace of their own, meets more errors, and then leaves.
rng = np.random.default_rng(0)
joins = rng.uniform(0, 140, 800)
stays = rng.gamma(3, 35, 800)
user = np.repeat(np.arange(800), rng.poisson(stays * rng.uniform(0.1, 0.4, 800)))
progress = rng.random(len(user))
actions = rng.choice(["play", "chat", "shop"], len(user))
events = pl.DataFrame(
    {
        "user": user,
        "at": np.datetime64("2024-01-01", "ms")
        + ((joins[user] + progress * stays[user]) * 864e5).astype(int),
        "action": np.where(rng.random(len(user)) < 0.5 * progress**3, "error", actions),
        "minutes": rng.lognormal(3 - progress, 0.5),
    }
)


def churn_after(day):
    """For users seen in the 30 days before `day`: are they gone for the 30 days after it?"""
    month = dt.timedelta(days=30)
    recent, later = (
        pl.col("at").is_between(x, x + month, "left").any() for x in (day - month, day)
    )
    return (
        events.group_by("user").agg(recent=recent, churned=~later).filter("recent").drop("recent")
    )


if __name__ == "__main__":
    april = dt.datetime(2024, 4, 15)
    events.write_parquet("events.parquet")
    churn_after(april).sort("user").with_columns(as_of=april.date()).write_csv("churn.csv")

"""Made-up tables of an app's users. Run it to write them, and churn.csv."""

import datetime as dt

import numpy as np
import polars as pl

USERS = 2500
START = np.datetime64("2024-01-01", "ms")
MONTHS = [dt.date(2024, month, 1) for month in (4, 5, 6)]

# Each user joins, visits at a pace of their own, meets more errors, and then leaves.
rng = np.random.default_rng(0)
plan = rng.choice(["free", "paid"], USERS, p=[0.7, 0.3])
joins = rng.uniform(-200, 213, USERS)
stays = rng.gamma(3, np.where(plan == "paid", 55, 30))
user = np.repeat(np.arange(USERS), rng.poisson(stays * rng.uniform(0.1, 0.4, USERS)))
progress = rng.random(len(user))
actions = rng.choice(["play", "chat", "shop"], len(user))
events = pl.DataFrame(
    {
        "user": user,
        "at": START + ((joins[user] + progress * stays[user]) * 864e5).astype(int),
        "action": np.where(rng.random(len(user)) < 0.5 * progress**3, "error", actions),
        "minutes": rng.lognormal(3 - progress, 0.5),
    }
).filter(pl.col("at").is_between(dt.date(2024, 1, 1), dt.date(2024, 8, 1)))

orders = events.filter(action="shop").select("user", "at").sample(fraction=0.5, seed=0)
orders = orders.with_columns(amount=rng.lognormal(2, 0.7, len(orders)).round(2))
users = pl.DataFrame({"user": range(USERS), "plan": plan})
tables = {"events": events, "orders": orders, "users": users}


def churn_after(day):
    """For users seen in the 30 days before `day`: are they gone for the 30 days after it?"""
    month = dt.timedelta(days=30)
    is_recent = pl.col("at").is_between(day - month, day, "left").any()
    is_back = pl.col("at").is_between(day, day + month, "left").any()
    labels = events.group_by("user").agg(recent=is_recent, churned=~is_back).filter("recent")
    return labels.select("user", pl.lit(day).alias("as_of"), "churned").sort("user")


snapshots = pl.concat(map(churn_after, MONTHS))

if __name__ == "__main__":
    for name, table in tables.items():
        table.write_parquet(f"{name}.parquet")
    snapshots.write_csv("churn.csv")

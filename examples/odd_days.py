"""Odd days in one long curve of daily active users."""

import datetime as dt

import numpy as np
import polars as pl

from seqpress import SequenceAutoencoder, anomalies

# Two made-up years: growth, busy weekends, an outage, a campaign, and a Saturday like a weekday.
ODD = {dt.date(2023, 5, 17): 0.6, dt.date(2024, 2, 6): 1.35, dt.date(2024, 9, 14): 0.75}
day = pl.date_range(dt.date(2023, 1, 1), dt.date(2024, 12, 31), eager=True)
users = np.linspace(9000, 12000, len(day)) * np.where(day.dt.weekday() > 5, 1.3, 1.0)
users *= np.random.default_rng(0).normal(1, 0.015, len(day)) * [ODD.get(x, 1) for x in day]
curve = pl.DataFrame({"day": day, "users": users.round()})

model = SequenceAutoencoder(time="day", window=14, dim=16, max_steps=200).fit(curve)
days = anomalies(model, curve, top=3)
print(days.select("time", "value", "expected", "score"))

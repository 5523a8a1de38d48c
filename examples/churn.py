"""Churn from app activity: train in April, predict in June, and let no later event leak in."""

import datetime as dt

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from seqpress import SequenceAutoencoder, evaluate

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


def table(day):
    """The vectors see the time before `day` alone, and the labels the time after it."""
    rows = model.transform(events, as_of=day).join(churn_after(day), "user")
    return rows.drop("user", "churned").to_numpy(), rows["churned"].to_numpy()


april = dt.datetime(2024, 4, 15)
june = dt.datetime(2024, 6, 1)
model = SequenceAutoencoder(id="user", time="at", dim=64, max_steps=200).fit(events, as_of=april)
print(evaluate(model, events, churn_after(april), as_of=april))

classifier = LogisticRegression(C=0.01).fit(*table(april))
features, churned = table(june)
june_auc = roc_auc_score(churned, classifier.decision_function(features))
print(f"Trained in April, the classifier has an AUC of {june_auc:.3f} in June.")

"""Event logs beside an expert's features: from one table, from all, and the forecast.

Usage: python benchmarks/events.py DATA_FOLDER [tables|logs|forecast ...] [--seeds N]
"""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl
from expert import expert
from probe import DataSet, auc
from timing.clock import heading, row

from seqpress import SequenceAutoencoder

LOGS = (
    "lol_retained online_retail cdnow adfa_syscalls physionet2012 assistments oulad ga4_store "
    "codeforces"
)


def timed(work, *arguments):
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start


def ours(data, inputs, seeds):
    """The better probe's score and LightGBM's, then the seconds of a fit and of a transform."""
    runs = []
    for seed in range(seeds):
        model = SequenceAutoencoder("id", "time", random_state=seed, verbose=False)
        _, fit = timed(model.fit, inputs)
        vectors, transform = timed(model.transform, inputs)
        linear, trees = data.linear_and_trees(vectors.drop("id"))
        runs.append((max(linear, trees), trees, fit, transform))
    return np.mean(runs, axis=0)


def experts(data, every_table):
    features, seconds = timed(expert, data.folder, every_table)
    linear, trees = data.linear_and_trees(features)
    return max(linear, trees), trees, features.shape[1], seconds


def figures(*scores):
    return (f"{score:.4f}" for score in scores)


def tables(folder, seeds):
    heading("Data set", "Features", "Score", "LightGBM", "Columns", "Fit, s", "Making them, s")
    for name in ("oulad", "ga4_store"):
        data = DataSet(folder / name)
        score, trees, fit, transform = ours(data, data.tables(), seeds)
        row(name, "seqpress", *figures(score, trees), 256, fit, transform)
        score, trees, width, seconds = experts(data, every_table=True)
        row(name, "Expert", *figures(score, trees), width, "", seconds)
    data = DataSet(folder / "support_queries")
    score, trees, fit, transform = ours(data, data.inputs, seeds)
    row(data.name, "seqpress", *figures(score, trees), 256, fit, transform)


def logs(folder, seeds):
    heading("Event log", "seqpress", "Expert", "seqpress, LightGBM", "Expert, LightGBM", "Fit, s")
    scores = []
    for name in LOGS.split():
        data = DataSet(folder / name)
        score, trees, fit, _ = ours(data, folder / name / "events.parquet", seeds)
        peer, peer_trees, _, _ = experts(data, every_table=False)
        scores.append((score, peer, trees, peer_trees))
        row(name, *figures(*scores[-1]), fit)
    row("**Mean**", *figures(*np.mean(scores, axis=0)), "")


def forecast(folder, seeds):
    heading("Event log", "Horizon", "AUC of `active`", "Recency alone")
    for name, horizon in (("cdnow", "90d"), ("online_retail", "60d")):
        data = DataSet(folder / name)
        scores = []
        for seed in range(seeds):
            model = SequenceAutoencoder("id", "time", horizon=horizon, random_state=seed)
            model.set_params(verbose=False).fit(data.inputs)
            scores.append(auc(data.labels == 1, model.forecast(data.inputs)["active"]))
        last = data.inputs.group_by("id").agg(pl.max("time")).sort("id")["time"].to_physical()
        row(name, horizon, *figures(np.mean(scores), auc(data.labels == 1, last)))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tables, logs, forecast)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    warm_up = DataSet(arguments.folder / "online_retail").inputs.head(20_000)
    SequenceAutoencoder("id", "time", max_steps=2, verbose=False).fit_transform(warm_up)
    for part in arguments.parts:
        parts[part](arguments.folder, arguments.seeds)

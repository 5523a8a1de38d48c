"""Event logs beside an expert's features: from one table, from all, and the forecast.

Usage: python benchmarks/events.py DATA_FOLDER [tables|logs|forecast|hindsight ...] [--seeds N]
"""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl
from expert import expert
from probe import DataSet, auc, probes
from sklearn.model_selection import cross_val_score
from timing.clock import heading, row

from seqpress import SequenceAutoencoder

LOGS = (
    "lol_retained online_retail cdnow adfa_syscalls physionet2012 assistments oulad ga4_store "
    "codeforces"
)


def timed(work, *arguments):
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start


def probed(data, features):
    """The better probe's score, LightGBM's, and that with few labels."""
    linear, trees = data.linear_and_trees(features)
    return max(linear, trees), trees, data.score_few_labels(features) if data.is_auc else np.nan


def ours(data, inputs, seeds, **settings):
    """The three scores, then the seconds of a fit and of a transform."""
    runs = []
    for seed in range(seeds):
        model = SequenceAutoencoder("id", "time", random_state=seed, verbose=False, **settings)
        _, fit = timed(model.fit, inputs)
        vectors, transform = timed(model.transform, inputs)
        runs.append((*probed(data, vectors.drop("id")), fit, transform))
    return np.mean(runs, axis=0)


def experts(data, every_table):
    features, seconds = timed(expert, data.folder, every_table)
    return *probed(data, features), features.shape[1], seconds


def figures(*scores):
    return (f"{score:.4f}" for score in scores)


def tables(folder, seeds):
    heading("Data set", "Features", "Score", "LightGBM", "Columns", "Fit, s", "Making them, s")
    for name in ("oulad", "ga4_store"):
        data = DataSet(folder / name)
        score, trees, _, fit, transform = ours(data, data.tables(), seeds)
        row(name, "seqpress", *figures(score, trees), 256, fit, transform)
        score, trees, _, width, seconds = experts(data, every_table=True)
        row(name, "Expert", *figures(score, trees), width, "", seconds)
    data = DataSet(folder / "support_queries")
    score, trees, _, fit, transform = ours(data, data.inputs, seeds)
    row(data.name, "seqpress", *figures(score, trees), 256, fit, transform)


def logs(folder, seeds):
    """The untrained model has one seed."""
    pairs = ("seqpress", "Expert", "LightGBM", "Expert", "Few labels", "Expert")
    heading("Event log", *pairs, "Untrained")
    scores = []
    for name in LOGS.split():
        data = DataSet(folder / name)
        path = folder / name / "events.parquet"
        both = np.c_[ours(data, path, seeds)[:3], experts(data, every_table=False)[:3]]
        scores.append((*both.ravel(), ours(data, path, seeds=1, max_steps=0)[0]))
        row(name, *figures(*scores[-1]))
    row("**Mean**", *figures(*np.mean(scores, axis=0)))


def hindsight(_, seeds):
    """On a log of noise: who is active in the last 30 of 270 days, from the vectors before."""
    heading("The fit ends", "Logistic regression", "LightGBM")
    start = np.datetime64("2024-01-01", "ms")
    cutoff = start + np.timedelta64(240, "D")
    for name, as_of in (("At the cut-off", cutoff), ("30 days later", None)):
        scores = []
        for seed in range(seeds):
            rng = np.random.default_rng(seed)
            ids = rng.integers(3000, size=20_000)
            times = start + rng.integers(270 * 86_400, size=len(ids)).astype("timedelta64[s]")
            items = rng.integers(30, size=len(ids)).astype(str)
            log = pl.DataFrame(
                {"id": ids, "time": times, "item": items, "amount": rng.lognormal(size=len(ids))}
            ).with_columns(device=pl.format("device{}", "id"))
            model = SequenceAutoencoder("id", "time", random_state=seed, verbose=False)
            vectors = model.fit(log, as_of=as_of).transform(log, as_of=cutoff)
            active = np.isin(vectors["id"], ids[times >= cutoff])
            x = vectors.drop("id").to_numpy()
            models = probes(is_large=False)[-2:]
            scores.append([cross_val_score(m, x, active, scoring="roc_auc").mean() for m in models])
        row(name, *figures(*np.mean(scores, axis=0)))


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
    parts = {part.__name__: part for part in (tables, logs, forecast, hindsight)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    warm_up = DataSet(arguments.folder / "online_retail").inputs.head(20_000)
    SequenceAutoencoder("id", "time", max_steps=2, verbose=False).fit_transform(warm_up)
    for part in arguments.parts:
        parts[part](arguments.folder, arguments.seeds)

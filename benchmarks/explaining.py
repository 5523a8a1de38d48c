"""Whether reasons name a planted cause, how much they weigh, and what they cost.

Usage: python benchmarks/explaining.py DATA_FOLDER
"""

import sys
import timeit
from pathlib import Path

import numpy as np
import polars as pl
from lightgbm import LGBMClassifier
from planted import CAUSES, END, planted_log
from probe import DataSet
from sklearn.linear_model import LogisticRegression

from seqpress import SequenceAutoencoder, explain
from seqpress.analysis.reasons.predictors import predictor_for
from seqpress.analysis.reasons.search import Search

EXPLAINED = 1000
LOGS = ("online_retail", "cdnow", "oulad", "ga4_store")


def classifiers():
    yield "logistic", LogisticRegression(C=0.1, max_iter=1000)
    yield "LightGBM", LGBMClassifier(num_leaves=15, colsample_bytree=0.3, verbose=-1)


def random_effect(model, data, classifier, cutoffs):
    """The mean size for one candidate of each entity: of a random aspect, a random one."""
    typical = {name: x.typical for name, x in model.baselines_.items()}
    search = Search(model.encode(data, **cutoffs), typical, predictor_for(model, classifier))
    aspects = np.repeat(np.arange(len(search.aspects)), np.diff(search.starts))
    candidates = pl.DataFrame({"owner": search.owners, "aspect": aspects}).with_row_index()
    for key in (["owner", "aspect"], "owner"):
        candidates = candidates.sample(fraction=1, shuffle=True, seed=0)
        candidates = candidates.unique(key, keep="first", maintain_order=True)
    return np.abs(search.effects_of(candidates["index"].sort().to_numpy().astype(int))).mean()


def weight_and_cost(model, data, classifier, **cutoffs):
    top = explain(model, data, classifier, **cutoffs).filter(rank=1)
    ratio = top["effect"].abs().mean() / random_effect(model, data, classifier, cutoffs)
    calls = (
        lambda: explain(model, data, classifier, **cutoffs),
        lambda: model.transform(data, **cutoffs),
    )
    ours, plain = (min(timeit.repeat(call, number=1, repeat=3)) for call in calls)
    return top, f"{ratio:.1f} | {ours / plain:.0f}"


def planted():
    print("| Cause | Classifier | Names the field | Names the value | Weight | Cost |")
    print("|---|---|---|---|---|---|")
    for cause, (field, value) in CAUSES.items():
        events, labels = planted_log(cause)
        model = SequenceAutoencoder("user", "at", verbose=False).fit(events, as_of=END)
        vectors = model.transform(events, as_of=END).drop("user").to_numpy()
        held_out = events.filter(pl.col("user") < EXPLAINED)
        for name, classifier in classifiers():
            classifier.fit(vectors[EXPLAINED:], labels[EXPLAINED:])
            top, figures = weight_and_cost(model, held_out, classifier, as_of=END)
            top = top.filter(labels[:EXPLAINED])
            named = (top["field"] == field).mean(), top["reason"].str.contains(value).mean()
            print(f"| {cause} | {name} | {named[0]:.0%} | {named[1]:.0%} | {figures} |", flush=True)


def real(folder):
    print("\n| Data set | Classifier | Weight | Cost |\n|---|---|---|---|")
    for log in LOGS:
        data = DataSet(folder / log)
        tables = {name: pl.read_parquet(path) for name, path in data.tables().items()}
        model = SequenceAutoencoder("id", "time", verbose=False).fit(tables)
        rows = model.transform(tables).join(data.table["id", "label"], "id", maintain_order="left")
        rows = rows.sample(min(len(rows), 10_000), shuffle=True, seed=0)
        held_out = {name: x.join(rows[:EXPLAINED], "id", "semi") for name, x in tables.items()}
        train = rows[EXPLAINED:]
        for name, classifier in classifiers():
            classifier.fit(train.drop("id", "label").to_numpy(), train["label"])
            print(
                f"| {log} | {name} | {weight_and_cost(model, held_out, classifier)[1]} |",
                flush=True,
            )


if __name__ == "__main__":
    planted()
    real(Path(sys.argv[1]))

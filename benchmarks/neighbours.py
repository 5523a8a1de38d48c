"""Segments, neighbours and category vectors on lol_role, and neighbours among a million vectors.

Usage: python benchmarks/neighbours.py DATA_FOLDER
"""

import datetime as dt
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
from probe import DataSet
from scipy.optimize import linear_sum_assignment

from seqpress import SequenceAutoencoder, segment, similar

MANY = 1_000_000
CHECKED = 1000


def in_their_segment(model, data):
    """Each role is matched to one segment."""
    counts = np.zeros((5, 5))
    np.add.at(counts, (segment(model, data.inputs, k=5).membership["segment"] - 1, data.labels), 1)
    return counts[linear_sum_assignment(counts, maximize=True)].sum() / counts.sum()


def champions_with_their_role(model, data):
    picks = data.inputs.join(data.table, "id").group_by("champion")
    roles = picks.agg(pl.col("label").mode().min(), pl.len()).filter(pl.col("len") >= 20)
    table = model.category_vectors("champion").join(roles, "champion")
    vectors = table.select(pl.selectors.starts_with("dim_")).to_numpy()
    nearest = (vectors @ vectors.T - 2 * np.eye(len(vectors))).argmax(1)
    return (table["label"] == table["label"].gather(nearest)).mean()


def roles(folder):
    data = DataSet(folder / "lol_role")
    print("| Seed | In their segment | Neighbours | Champions |\n|---|---|---|---|")
    for seed in range(3):
        model = SequenceAutoencoder("id", "time", random_state=seed, verbose=False).fit(data.inputs)
        found = similar(model.transform(data.inputs).drop("id").to_numpy(), top=5)
        shared = np.mean(data.labels[found["seed"]] == data.labels[found["item"]])
        shares = in_their_segment(model, data), shared, champions_with_their_role(model, data)
        print(f"| {seed} | " + " | ".join(f"{x:.1%}" for x in shares) + " |", flush=True)


def many(folder):
    """Users of codeforces, at cut-offs two weeks apart."""
    events = pl.read_parquet(folder / "codeforces" / "events.parquet")
    model = SequenceAutoencoder("id", "time", verbose=False).fit(events)
    days = [events["time"].max() - dt.timedelta(days=14 * i) for i in range(18)]
    cutoffs = (
        events.group_by("id").agg(pl.min("time")).join(pl.DataFrame({"as_of": days}), how="cross")
    )
    cutoffs = cutoffs.filter(pl.col("time") < pl.col("as_of")).sort("as_of", "id").tail(MANY)
    vectors = model.transform(events, as_of=cutoffs.drop("time"))[:, 2:].to_numpy(order="c")
    start = time.perf_counter()
    found = similar(vectors)
    seconds = time.perf_counter() - start
    exact = similar(vectors, np.random.default_rng(0).choice(len(vectors), CHECKED, replace=False))
    least = exact.group_by("seed").agg(least=pl.min("similarity") - 1e-5)
    both = found.join(least, "seed")
    recall = (both["similarity"] >= both["least"]).mean()
    print(f"\n{len(vectors):,} vectors: {seconds:.0f} s, with a recall of {recall:.3f}.")


if __name__ == "__main__":
    roles(Path(sys.argv[1]))
    many(Path(sys.argv[1]))

"""Decoding unseen entities: series beside PCA, and event logs beside the commonest value.

Usage: python benchmarks/decoding.py DATA_FOLDER [series] [logs]
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from probe import DataSet
from sklearn.decomposition import PCA
from timing.clock import heading, row

from seqpress import SequenceAutoencoder

DIM = 32
LOGS = "lol_role online_retail adfa_syscalls physionet2012 assistments oulad ga4_store codeforces"
LENGTHS = (8, 32, 10**9)
TESTED = 1000  # entities


def series(folder):
    print("| Data set | seqpress | PCA | Ratio |\n" + "|---" * 4 + "|")
    for name in ("ECG5000", "FaceAll"):
        data = DataSet(folder / name)
        series = (
            data.inputs.sort("id", "time")
            .drop("id", "time")
            .to_numpy()
            .reshape(len(data.train), -1)
        )
        model = SequenceAutoencoder("id", "time", dim=DIM, verbose=False).fit(data.fitted)
        decoded = model.inverse_transform(model.transform(data.inputs)).drop("id", "step", "gap")
        pca = PCA(DIM, svd_solver="full").fit(series[data.train])
        ours, theirs = (
            np.mean((x.reshape(series.shape) - series)[~data.train] ** 2)
            for x in (decoded.to_numpy(), pca.inverse_transform(pca.transform(series)))
        )
        print(f"| {name} | {ours:.4f} | {theirs:.4f} | {ours / theirs:.2f} |", flush=True)


def shares_right(decoded, field):
    """By the model, and by repeating each entity's commonest value."""
    counts = decoded.group_by("id", field).len().group_by("id").agg(pl.max("len"))
    ours = decoded[field].eq_missing(decoded[f"{field}_reconstructed"]).mean()
    return f"{ours:.1%} / {counts['len'].sum() / len(decoded):.1%}"


def logs(folder):
    heading("Event log", "Field", "First 8 events", "First 32", "All")
    for name in LOGS.split():
        events = DataSet(folder / name).inputs.sort("id", "time", maintain_order=True)
        ids = events["id"].unique().sort().shuffle(seed=0)
        is_unseen = pl.col("id").is_in(ids.head(min(len(ids) // 5, TESTED)).implode())
        model = SequenceAutoencoder("id", "time", verbose=False).fit(events.filter(~is_unseen))
        histories = events.filter(is_unseen).group_by("id")
        decoded = [model.reconstruct(histories.head(x), as_of="latest") for x in LENGTHS]
        for field in events.drop("id").select(pl.col(pl.String)).columns:
            row(name, field, *(shares_right(x, field) for x in decoded))


if __name__ == "__main__":
    for part in (series, logs):
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part(Path(sys.argv[1]))

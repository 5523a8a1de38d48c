"""Every series set in a folder, trained and untrained, beside MiniRocket's quoted scores.

Usage: python benchmarks/series.py DATA_FOLDER PEER_SCORES.csv [--seeds N]
"""

import argparse
import json
from pathlib import Path

import numpy as np
import polars as pl
from probe import DataSet
from timing.clock import heading, row

from seqpress import SequenceAutoencoder

SPECIAL = ("three_curves", "hero_order")


def score(data, seeds, **settings):
    scores = []
    for seed in range(seeds):
        model = SequenceAutoencoder("id", "time", random_state=seed, verbose=False, **settings)
        scores.append(data.score(model.fit(data.fitted).transform(data.inputs).drop("id")))
    return np.mean(scores)


def series_sets(folder):
    for about in sorted(folder.glob("*/about.json")):
        is_series = json.loads(about.read_text(encoding="utf-8")).get("kind") == "series"
        if is_series and about.parent.name not in SPECIAL:
            yield DataSet(about.parent)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("peers", type=Path, help="with the columns dataset, method and score")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    rocket = dict(
        pl.read_csv(arguments.peers).filter(method="minirocket")["dataset", "score"].rows()
    )
    heading("Series set", "Default", "Untrained", "MiniRocket")
    rows = []
    for data in series_sets(arguments.folder):
        untrained = score(data, arguments.seeds, max_steps=0)
        rows.append((score(data, arguments.seeds), untrained, rocket[data.name]))
        row(data.name, *(f"{x:.3f}" for x in rows[-1]))
    row("**Mean**", *(f"{x:.3f}" for x in np.mean(rows, axis=0)))
    for name in SPECIAL:
        row(name, f"{score(DataSet(arguments.folder / name), arguments.seeds):.3f}", "", "")

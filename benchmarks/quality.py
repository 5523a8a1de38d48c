"""Score seqpress's vectors, with default settings, on a folder of data sets (see probe.py).

Usage: python benchmarks/quality.py DATA_FOLDER [NAME...] [--seeds N] [--plain] [--untrained]
"""

import argparse
import time
from pathlib import Path

import numpy as np
from probe import DataSet

from seqpress import SequenceAutoencoder

GROUPS = {
    "Event logs": "lol_retained online_retail cdnow adfa_syscalls physionet2012 assistments",
    "Series": "ECG200 ECG5000 Adiac CricketX FaceAll GesturePebbleZ1 JapaneseVowels "
    "RacketSports Libras Epilepsy PenDigits",
    "Special": "hero_order three_curves",
}


def measure(data, seed, options):
    build = SequenceAutoencoder.plain if options.plain else SequenceAutoencoder
    model = build("id", "time", random_state=seed, verbose=False)
    model.set_params(max_steps=0 if options.untrained else None)
    start = time.perf_counter()
    model.fit(data.fitted)
    seconds = time.perf_counter() - start
    return data.score(model.transform(data.inputs).drop("id")), seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=" ".join(GROUPS.values()).split())
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--plain", action="store_true")
    parser.add_argument("--untrained", action="store_true")
    options = parser.parse_args()

    print("| Data set | Mean score | Lowest | Highest | Seconds to fit |\n" + "|---" * 5 + "|")
    scores = {}
    for name in options.names:
        data = DataSet(options.folder / name)
        scores[name], seconds = np.transpose(
            [measure(data, seed, options) for seed in range(options.seeds)]
        )
        figures = " | ".join(f"{f(scores[name]):.4f}" for f in (np.mean, min, max))
        print(f"| {name} | {figures} | {np.median(seconds):.1f} |", flush=True)
    for group in ("Event logs", "Series"):
        if set(names := GROUPS[group].split()) <= set(scores):
            means = np.mean([scores[name] for name in names], 0)
            print(f"| {group}, mean | {means.mean():.4f} | {min(means):.4f} | {max(means):.4f} | |")

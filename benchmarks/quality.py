"""Score seqpress, its parts and its peers on a folder of data sets (see probe.py).

Usage: python benchmarks/quality.py DATA_FOLDER [NAME...] [--seeds N] [--quoted PEER_SCORES.csv]
"""

import argparse
import datetime as dt
from collections import defaultdict
from pathlib import Path

import methods
import numpy as np
import polars as pl
from joblib import Memory, Parallel, delayed
from probe import DataSet

from seqpress import SequenceAutoencoder

GROUPS = {
    "Event logs": "lol_retained online_retail cdnow adfa_syscalls physionet2012 assistments",
    "Series": "ECG200 ECG5000 Adiac CricketX FaceAll GesturePebbleZ1 JapaneseVowels "
    "RacketSports Libras Epilepsy PenDigits",
    "Special": "hero_order three_curves",
}
COLUMNS = [
    "Default",
    "Untrained",
    "Profile",
    "LSTM",
    "Untrained LSTM",
    "Plain",
    "Aggregates",
    "With transitions",
    "MiniRocket",
    "MiniRocket, 256",
]
QUOTED = {"coles": "CoLES", "ts2vec": "TS2Vec"}
RESAMPLES = 500
PLAIN_STEPS = 300  # which take the plain model about as long as the default's whole budget


def compared(data, seed):
    """Each column's vectors."""
    trained = methods.fit(data, seed)
    untrained = methods.fit(data, seed, max_steps=0)
    yield "Default", methods.vectors(trained, data)
    yield "Untrained", methods.vectors(untrained, data)
    yield "Profile", methods.profile_alone(data, seed)
    yield "LSTM", methods.pooled_states(trained, data, seed)
    yield "Untrained LSTM", methods.pooled_states(untrained, data, seed)
    plain = methods.fit(data, seed, SequenceAutoencoder.plain, max_steps=PLAIN_STEPS)
    yield "Plain", methods.vectors(plain, data)
    if data.has_split:
        yield "MiniRocket", (features := methods.rocket(data, seed))
        yield "MiniRocket, 256", methods.reduced(features, data, seed)
    if seed == 0:  # these have no randomness
        yield "Aggregates", (features := methods.hand_made(untrained, data))
        if not data.has_split:
            yield "With transitions", np.c_[features, methods.transition_shares(data)]
    if data.name == "three_curves":
        yield "fresh", methods.on_fresh_curves(trained, data, seed)


def trials(data, seed, found):
    """Further questions about the default model, as scores."""
    default = found["Default"]
    if data.name in GROUPS["Series"].split():
        yield "series, with the training labels", data.score(methods.supervised(data, seed))
        yield "series, without labels", data.score(default)
    if data.name not in GROUPS["Event logs"].split():
        return
    yield "as it is", data.score(default)
    yield "at dim=32", data.score(methods.vectors(methods.fit(data, seed, dim=32), data))
    yield "with five random columns", data.score(methods.with_dice(data, seed))
    yield "probed with 200 labels", data.score_few_labels(default)
    if seed == 0:
        yield (
            "aggregates probed with 200 labels",
            data.score_few_labels(found["Aggregates"]),
        )
    unseen = data.folds(np.flatnonzero(~data.train))
    for name, x in (("with", methods.supervised(data, seed)), ("without", default)):
        yield f"{name} labels, probed on unseen entities alone", data.score(x, unseen)
        yield f"{name} labels, probe trained on the seen entities", data.score(x, data.official)
    if data.name == "online_retail":
        end = data.inputs["time"].max()
        model = SequenceAutoencoder("id", "time", verbose=False)
        model.set_params(random_state=seed).fit(data.inputs, as_of=end - dt.timedelta(days=92))
        vectors = model.transform(data.inputs, as_of="latest").drop("id")
        yield "online_retail, fitted three months earlier", data.score(vectors)


def run(folder, seed, with_trials):
    data = DataSet(folder)
    found = dict(compared(data, seed))
    fresh = found.pop("fresh", None)
    scores = dict(trials(data, seed, found)) if with_trials else {}
    if fresh:
        scores["three_curves, on 20,000 fresh curves"] = fresh
    return {name: data.predictions(x) for name, x in found.items()}, scores


def resampled(data, runs):
    """The score over seeds, then its bootstrap; every method gets the same draws of entities."""
    draws = [None, *range(RESAMPLES)]
    return np.mean(
        [
            [
                data.measure(
                    x, resample=i if i is None else np.random.default_rng([i, len(data.labels)])
                )
                for i in draws
            ]
            for x in runs
        ],
        0,
    )


def row(name, scores, quoted):
    """`scores` are those of `resampled`."""
    cells = [f"{scores[x][0]:.3f}" if x in scores else "" for x in COLUMNS]
    cells += [f"{quoted[x]:.3f}" if x in quoted else "" for x in QUOTED]
    for other in ("MiniRocket" if "MiniRocket" in scores else "Aggregates", "Untrained"):
        lead = scores["Default"] - scores[other]
        cells.append(
            "{:+.3f} ({:+.3f} to {:+.3f})".format(lead[0], *np.percentile(lead[1:], [2.5, 97.5]))
        )
    print("| " + " | ".join([name, *cells]) + " |")


def shared_means(rows):
    return {
        x: np.mean([row[x] for row in rows], 0) for x in rows[0] if all(x in row for row in rows)
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=" ".join(GROUPS.values()).split())
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--trial-seeds", type=int, default=3, help="seeds for the further trials")
    parser.add_argument("--quoted", type=Path, help="a CSV of dataset, method and score")
    parser.add_argument("--cache", help="a folder that keeps finished runs")
    options = parser.parse_args()

    jobs = [(name, seed) for seed in range(options.seeds) for name in options.names]
    cached = delayed(Memory(options.cache, verbose=0).cache(run))
    results = Parallel(-1, verbose=10)(
        cached(options.folder / name, seed, seed < options.trial_seeds) for name, seed in jobs
    )
    predictions = defaultdict(lambda: defaultdict(list))
    further = defaultdict(list)
    for (name, _), (found, scores) in zip(jobs, results, strict=True):
        for method, x in found.items():
            predictions[name][method].append(x)
        for trial, score in scores.items():
            further[trial].append(score)
    quoted = defaultdict(dict)
    for name, method, score in pl.read_csv(options.quoted).rows() if options.quoted else []:
        quoted[name][method] = score

    header = ["Data set", *COLUMNS, *QUOTED.values(), "Lead over the peer", "Gain from training"]
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for group, names in GROUPS.items():
        names = [name for name in names.split() if name in options.names]
        rows = []
        for name in names:
            data = DataSet(options.folder / name)
            rows.append({method: resampled(data, x) for method, x in predictions[name].items()})
            row(name, rows[-1], quoted[name])
        if rows and group != "Special":
            row(f"**{group}, mean**", shared_means(rows), shared_means([quoted[x] for x in names]))
    print("\n| Trial | Mean score |\n|---|---|")
    for trial, scores in further.items():
        print(f"| {trial} | {np.mean(scores):.4f} |")

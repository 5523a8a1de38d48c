"""The two models that score a set of features, and the folds that they are scored on."""

import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn import clone, ensemble, linear_model, metrics
from threadpoolctl import ThreadpoolController

from seqpress.inputs.labels import Labels
from seqpress.io.cells import stable_hash
from seqpress.io.table import Table
from seqpress.io.time_columns import typed_times
from seqpress.kernels import threads

PENALTIES = np.logspace(-2, 6, 17)
BOOSTING = {
    "max_iter": 80,
    "learning_rate": 0.08,
    "max_leaf_nodes": 15,
    "max_bins": 63,
    "max_features": 0.3,
    "early_stopping": False,
}


class Task(NamedTuple):
    metric: str
    chance: float
    probes: dict[str, Any]
    score: Callable[[Any, np.ndarray, np.ndarray], float]


def _auc(probe: Any, x: np.ndarray, y: np.ndarray) -> float:
    return metrics.roc_auc_score(y, probe.decision_function(x))


def _own_score(probe: Any, x: np.ndarray, y: np.ndarray) -> float:
    return probe.score(x, y)


def task_for(labels: Labels, seed: int | None) -> Task:
    if labels.classes is None:
        trees = ensemble.HistGradientBoostingRegressor(**BOOSTING, random_state=seed)
        return Task(
            "R²", 0.0, {"linear": linear_model.RidgeCV(PENALTIES), "trees": trees}, _own_score
        )
    linear = linear_model.RidgeClassifierCV(PENALTIES)
    counts = np.unique(labels.values, return_counts=True)[1]
    if len(counts) == 2:
        trees = ensemble.HistGradientBoostingClassifier(**BOOSTING, random_state=seed)
        return Task("AUC", 0.5, {"linear": linear, "trees": trees}, _auc)
    # Boosting grows its trees anew for every class.
    trees = ensemble.ExtraTreesClassifier(min_samples_leaf=2, random_state=seed)
    return Task(
        "accuracy", counts.max() / counts.sum(), {"linear": linear, "trees": trees}, _own_score
    )


def assign_folds(keys: pl.DataFrame, labels: Labels, count: int, seed: int | None) -> np.ndarray:
    """Each row's fold. Classes are spread evenly, and no id is in two folds."""
    ids = keys.to_series()
    if ids.name == "window_end" or ids.n_unique() == 1:  # neighbouring windows share their rows
        return np.arange(len(ids)) * count // len(ids)
    _, firsts, owners = np.unique(stable_hash(ids), return_index=True, return_inverse=True)
    order = np.random.default_rng(seed).permutation(len(firsts))
    order = order[np.argsort(labels.values[firsts][order], kind="stable")]
    return (order.argsort() % count)[owners]


class Split(NamedTuple):
    train: np.ndarray  # masks
    test: np.ndarray


def later_rows(keys: pl.DataFrame) -> np.ndarray | None:
    """Of snapshots, in which ids recur: the last cut-offs, with a third of the rows or more."""
    if keys.width < 2 or keys.columns[1] == "window_end" or keys.to_series().is_unique().all():
        return None
    moments = keys.to_series(1)
    ranks = typed_times(moments, moments, Table()).rank("dense").to_numpy()
    return ranks >= max(np.sort(ranks)[-max(len(ranks) // 3, 1)], 2)


def make_splits(folds: np.ndarray, count: int, later: np.ndarray | None) -> list[Split]:
    """Snapshots train on the other folds' earlier rows, and test on a fold's later ones."""
    if later is None:
        return [Split(folds != fold, folds == fold) for fold in range(count)]
    return [Split((folds != fold) & ~later, (folds == fold) & later) for fold in range(count)]


def standardised(features: np.ndarray) -> np.ndarray:
    """With gaps at the mean, and wild values cut off. No label has a say in this."""
    x = np.ma.masked_invalid(features.astype(np.float64))
    x = ((x - x.mean(0)) / x.std(0)).filled(0.0)
    return x.clip(-6, 6).astype(np.float32)


def cross_validate(
    task: Task, sets: dict[str, np.ndarray], y: np.ndarray, splits: list[Split]
) -> dict[str, dict[str, np.ndarray]]:
    """For each set of features, each probe's score on each fold."""
    alone = partial(ThreadpoolController().select(user_api="openmp").limit, limits=1)

    def score(probe: str, x: np.ndarray, split: Split) -> float:
        train, test = split
        return task.score(clone(task.probes[probe]).fit(x[train], y[train]), x[test], y[test])

    def score_trees(x: np.ndarray, split: Split) -> float:
        with alone():
            return score("trees", x, split)

    # Each thread takes whole folds. Sharing out one fit is slower, and far slower if scikit-learn
    # was imported before torch: it then has two OpenMP pools, which wait for each other.
    # The outer contexts put back what the threads' own leave behind when they overlap.
    with ThreadPoolExecutor(threads.available()) as pool, alone(), warnings.catch_warnings():
        jobs = zip(*product(sets.values(), splits), strict=True)
        trees = np.reshape(list(pool.map(score_trees, *jobs)), (len(sets), -1))
    return {
        name: {"linear": np.array([score("linear", x, split) for split in splits]), "trees": own}
        for (name, x), own in zip(sets.items(), trees, strict=True)
    }

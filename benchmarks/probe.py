"""The scoring protocol behind every quality figure.

Event logs: the embedder sees every entity's events and no label. The score is the 5-fold
cross-validated AUC (or accuracy) of the better of two probes, logistic regression and LightGBM.
A log of over 15,000 entities is scored on 3 folds of at most 15,000 entities of each class.
Series and text: the embedder is fitted on the official training split alone. The score is the
test accuracy of a ridge classifier.

A data set is a folder of about.json (kind: "events", "series" or "text"; metric: "auc" or
"accuracy"), with events.parquet (id, time, fields) and labels.parquet (id, label, split), or with
texts.parquet (id, text, label, split). Further tables are events_NAME.parquet and static.parquet.
Vectors come as one row per entity, in ascending id order.
"""

import json
import warnings

import numpy as np
import polars as pl
from lightgbm import LGBMClassifier
from scipy.stats import rankdata
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler

FEW = 200
FEW_AMONG = 20_000
DRAWS = 20
LARGE = 15_000
SEED = 90417


def probes(is_large):
    trees = LGBMClassifier(
        n_estimators=150,
        learning_rate=0.07 if is_large else 0.04,
        num_leaves=15,
        max_bin=63,
        colsample_bytree=0.3,
        n_jobs=1,
        random_state=0,
        verbose=-1,
    )
    return [*(LogisticRegression(C=c) for c in (0.001, 0.01, 0.1)), trees]


def auc(positive, scores):
    ranks = rankdata(scores)[positive]
    return (ranks.mean() - (len(ranks) + 1) / 2) / (len(scores) - len(ranks))


class DataSet:
    def __init__(self, folder):
        about = json.loads((folder / "about.json").read_text(encoding="utf-8"))
        self.has_split = about["kind"] != "events"
        is_text = about["kind"] == "text"
        self.name = folder.name
        self.is_auc = about["metric"] == "auc" and not self.has_split
        self.table = pl.read_parquet(folder / ("texts.parquet" if is_text else "labels.parquet"))
        self.table = self.table.sort("id")
        self.labels = np.unique(self.table["label"], return_inverse=True)[1]
        self.train = (self.table["split"] == "train").to_numpy()
        self.inputs = self.fitted = (
            self.table["text"] if is_text else pl.read_parquet(folder / "events.parquet")
        )
        if is_text:
            self.fitted = self.inputs.filter(self.train)
        elif self.has_split:
            self.fitted = self.inputs.join(self.table.filter(self.train), on="id", how="semi")
        self.official = [(np.flatnonzero(self.train), np.flatnonzero(~self.train))]
        self.is_large = len(self.labels) > LARGE and not self.has_split
        self.splits = self.official if self.has_split else self.folds(self._scored_rows())
        self.folder = folder

    def _scored_rows(self):
        if not self.is_large:
            return np.arange(len(self.labels))
        order = np.random.default_rng(SEED).permutation(len(self.labels))
        classes = np.unique(self.labels)
        return np.concatenate([order[self.labels[order] == label][:LARGE] for label in classes])

    def tables(self):
        """The paths of all its tables, by name."""
        paths = sorted(set(self.folder.glob("*.parquet")) - {self.folder / "labels.parquet"})
        return {path.stem.removeprefix("events_"): path for path in paths}

    def folds(self, rows):
        splitter = StratifiedKFold(3 if self.is_large else 5, shuffle=True, random_state=0)
        folds = splitter.split(rows, self.labels[rows])
        return [(rows[train], rows[test]) for train, test in folds]

    def score_few_labels(self, vectors):
        """Logistic regression on 200 labels, or on 1,000 where a class is under a tenth."""
        rng = np.random.default_rng(SEED)
        rows = rng.permutation(len(self.labels))[:FEW_AMONG]
        x = StandardScaler().fit_transform(np.asarray(vectors)[rows]).clip(-6, 6)
        y = self.labels[rows]
        count = 5 * FEW if min(y.mean(), 1 - y.mean()) < 0.1 else FEW
        scores = []
        for _ in range(DRAWS):
            known, rest = np.split(rng.permutation(len(y)), [count])
            fitted = [probe.fit(x[known], y[known]) for probe in probes(is_large=False)[:-1]]
            scores.append([auc(y[rest] == 1, probe.decision_function(x[rest])) for probe in fitted])
        return np.mean(scores, axis=0).max()

    def predictions(self, vectors, splits=None, among=slice(None)):
        """The best probe's outputs, for each split's test rows. `among` selects the probes."""
        x = np.asarray(vectors, np.float64)
        y = self.labels
        splits = splits or self.splits
        if len(x) != len(y) or not np.isfinite(x).all():
            raise ValueError(f"expected {len(y)} finite vectors")
        if self.has_split:
            x = StandardScaler().fit(x[self.train]).transform(x)
            ridge = RidgeClassifierCV(alphas=np.logspace(-3, 4, 15))
            return [ridge.fit(x[train], y[train]).predict(x[test]) for train, test in splits]

        scored = np.concatenate(self.splits[0])
        x = StandardScaler().fit(x[scored]).transform(x).clip(-6, 6).astype(np.float32)

        def outputs(probe, train, test):
            probe.fit(x[train], y[train])
            return probe.predict_proba(x[test])[:, 1] if self.is_auc else probe.predict(x[test])

        with warnings.catch_warnings(action="ignore"):
            tried = [
                [outputs(probe, *split) for split in splits]
                for probe in probes(self.is_large)[among]
            ]
        return max(tried, key=lambda predictions: self.measure(predictions, splits))

    def measure(self, predictions, splits=None, resample=None):
        """The mean score over splits. The generator `resample` redraws their rows."""
        scores = []
        for (_, test), guess in zip(splits or self.splits, predictions, strict=True):
            rows = resample.integers(len(test), size=len(test)) if resample else slice(None)
            truth = self.labels[test][rows]
            guess = guess[rows]
            scores.append(auc(truth == 1, guess) if self.is_auc else np.mean(truth == guess))
        return np.mean(scores)

    def score(self, vectors, splits=None):
        return self.measure(self.predictions(vectors, splits), splits)

    def linear_and_trees(self, vectors):
        """The scores of logistic regression and of LightGBM."""
        families = slice(-1), slice(-1, None)
        return [self.measure(self.predictions(vectors, among=x)) for x in families]

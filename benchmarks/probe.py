"""The scoring protocol behind every quality figure.

Event logs: the embedder sees every entity's events and no label. The score is the 5-fold
cross-validated AUC (or accuracy) of the better of two probes, logistic regression and LightGBM.
Series and text: the embedder is fitted on the official training split alone. The score is the
test accuracy of a ridge classifier.

A data set is a folder of about.json (kind: "events", "series" or "text"; metric: "auc" or
"accuracy"), with events.parquet (id, time, fields) and labels.parquet (id, label, split), or with
texts.parquet (id, text, label, split).
"""

import json
import warnings

import numpy as np
import polars as pl
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.preprocessing import StandardScaler


class DataSet:
    def __init__(self, folder):
        about = json.loads((folder / "about.json").read_text(encoding="utf-8"))
        self.has_split, is_text = about["kind"] != "events", about["kind"] == "text"
        self.metric = "roc_auc" if about["metric"] == "auc" else "accuracy"
        labels = pl.read_parquet(folder / ("texts.parquet" if is_text else "labels.parquet")).sort(
            "id"
        )
        self.labels = labels["label"].to_numpy()
        self.train = (labels["split"] == "train").to_numpy()
        self.inputs = self.fitted = (
            labels["text"] if is_text else pl.read_parquet(folder / "events.parquet")
        )
        if is_text:
            self.fitted = self.inputs.filter(self.train)
        elif self.has_split:
            self.fitted = self.inputs.join(labels.filter(self.train), on="id", how="semi")

    def score(self, vectors):
        """Score one row per entity, in ascending id order."""
        vectors, y, train = np.asarray(vectors, np.float64), self.labels, self.train
        if len(vectors) != len(y) or not np.isfinite(vectors).all():
            raise ValueError(f"expected {len(y)} finite vectors")
        if self.has_split:
            x = StandardScaler().fit(vectors[train]).transform(vectors)
            ridge = RidgeClassifierCV(alphas=np.logspace(-3, 4, 15)).fit(x[train], y[train])
            return ridge.score(x[~train], y[~train])

        x = StandardScaler().fit_transform(vectors).clip(-6, 6)
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        trees = LGBMClassifier(
            n_estimators=150, learning_rate=0.04, num_leaves=15, max_bin=63,
            colsample_bytree=0.3, n_jobs=1, random_state=0, verbose=-1,
        )  # fmt: skip
        with warnings.catch_warnings(action="ignore"):
            return max(
                cross_val_score(probe, x, y, cv=folds, scoring=self.metric).mean()
                for probe in (*(LogisticRegression(C=c) for c in (0.001, 0.01, 0.1)), trees)
            )

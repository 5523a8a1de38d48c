"""How well anomaly scores work, beside simple methods.

Usage: python benchmarks/analyses.py DATA_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
from methods import hand_made
from peers import as_panel
from probe import DataSet, auc
from scipy.stats import spearmanr
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import NearestNeighbors

from seqpress import SequenceAutoencoder

NORMAL = {"ECG5000": "1", "adfa_syscalls": "0"}


def anomalies(data, normal):
    """Each method's scores, once it is fitted on the normal entities of the training split."""
    fitted = data.train & normal
    events = data.inputs.join(data.table.filter(fitted), "id", "semi")
    model = SequenceAutoencoder("id", "time", verbose=False).fit(events)
    yield "seqpress", model.anomaly_score(data.inputs)["score"].to_numpy()
    table = hand_made(model, data)
    forest = IsolationForest(random_state=0).fit(table[fitted])
    yield "Isolation forest on aggregates", -forest.score_samples(table)
    if data.has_split:
        x = as_panel(data.inputs)[:, 0]
        distances, _ = NearestNeighbors(n_neighbors=5).fit(x[fitted]).kneighbors(x)
        yield "5 nearest neighbours", distances.mean(1)
        for count in (4, 8, 16):
            pca = PCA(count).fit(x[fitted])
            yield f"PCA, {count}", np.square(pca.inverse_transform(pca.transform(x)) - x).sum(1)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    print("| Data set | Method | Test AUC | Rank correlation with length |\n|---|---|---|---|")
    for name, label in NORMAL.items():
        data = DataSet(folder / name)
        normal = (data.table["label"].cast(str) == label).to_numpy()
        test = ~data.train
        lengths = data.inputs["id"].value_counts().sort("id")["count"].to_numpy()[test & normal]
        for method, scores in anomalies(data, normal):
            trend = f"{spearmanr(lengths, scores[test & normal])[0]:.2f}" if np.ptp(lengths) else ""
            print(f"| {name} | {method} | {auc(~normal[test], scores[test]):.4f} | {trend} |")

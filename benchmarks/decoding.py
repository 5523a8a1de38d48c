"""Squared error of inverse_transform on equal-length test series, beside PCA of the same size.

Usage: python benchmarks/decoding.py DATA_FOLDER [NAME...]
"""

import sys
from pathlib import Path

import numpy as np
from probe import DataSet
from sklearn.decomposition import PCA

from seqpress import SequenceAutoencoder

DIM = 32

if __name__ == "__main__":
    print("| Data set | seqpress | PCA | Ratio |\n" + "|---" * 4 + "|")
    for name in sys.argv[2:] or ("ECG5000", "FaceAll"):
        data = DataSet(Path(sys.argv[1]) / name)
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

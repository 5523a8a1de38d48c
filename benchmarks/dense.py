"""DenseAutoencoder on Fashion-MNIST, pixels in [0, 1]. Errors are squared, per test image.

FOLDER holds the four original .gz files (Debian: dataset-fashion-mnist).
Usage: python benchmarks/dense.py FOLDER [default] [speed] [variants]
"""

import gzip
import sys
import time
from pathlib import Path

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from seqpress import DenseAutoencoder, PretrainedClassifier

GOAL = 8.0
LABELLED = 1000
PEER_SECONDS = 45
RATES = 0.0003, 0.001, 0.003


def read(split):
    def raw(name, header):
        content = gzip.decompress((Path(sys.argv[1]) / f"{split}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    return raw("images-idx3", 16).reshape(-1, 784) / np.float32(255), raw("labels-idx1", 8)


(train, train_labels) = read("train")
(test, test_labels) = read("t10k")


def error(decoded):
    return ((np.clip(decoded, 0, 1) - test) ** 2).sum(1).mean()


def timed_fit(**settings):
    start = time.perf_counter()
    model = DenseAutoencoder(**{"dim": 30, "verbose": False} | settings).fit(train)
    return model, time.perf_counter() - start


def few_labels(make, inputs=train, unseen=test):
    draws = [np.random.default_rng(seed).permutation(len(train))[:LABELLED] for seed in range(3)]
    fitted = (make(seed).fit(inputs[x], train_labels[x]) for seed, x in enumerate(draws))
    return np.mean([model.score(unseen, test_labels) for model in fitted])


def default():
    model, seconds = timed_fit()
    pca = PCA(30).fit(train)
    print(f"Default: error {error(model.reconstruct(test)):.2f}, fitted in {seconds:.0f} s")
    print(f"PCA, clipped to [0, 1]: {error(pca.inverse_transform(pca.transform(test))):.2f}")
    untrained, _ = timed_fit(max_steps=0)
    for rate in RATES:
        pretrained, random = (
            few_labels(
                lambda s, x=x, rate=rate: PretrainedClassifier(
                    x, learning_rate=rate, random_state=s
                )
            )
            for x in (model, untrained)
        )
        print(f"Few labels, rate {rate}: pretrained {pretrained:.4f}, random start {random:.4f}")


def scikit_learn(rate):
    """Yields the seconds spent and the decoded test images, after each fifth of an epoch."""
    model = MLPRegressor(
        hidden_layer_sizes=(512, 256, 30, 256, 512),
        batch_size=128,
        learning_rate_init=rate,
        random_state=0,
    )
    while True:
        for part in np.split(train, 5):
            start = time.perf_counter()
            model.partial_fit(part, part)
            yield time.perf_counter() - start, model.predict(test)


def pyod(rate):
    """As above. Dropout, batch norm and per-pixel scaling are off, since they raise this error."""
    from pyod.models.auto_encoder import AutoEncoder
    from pyod.utils.torch_utility import TorchDataset

    model = AutoEncoder(
        hidden_neuron_list=[512, 256, 30],
        batch_size=128,
        lr=rate,
        epoch_num=1,
        dropout_rate=0,
        batch_norm=False,
        preprocessing=False,
        optimizer_params={"weight_decay": 0},
        verbose=0,
    )
    # as its own fit starts
    model.feature_size = 784
    model.history_ = {"loss": []}
    model.build_model()
    model.training_prepare()
    while True:
        for part in np.split(train, 5):
            start = time.perf_counter()
            model.train(torch.utils.data.DataLoader(TorchDataset(part), 128, shuffle=True))
            seconds = time.perf_counter() - start
            with torch.no_grad():
                decoded = model.model(torch.from_numpy(test)).numpy()
            yield seconds, decoded


def speed():
    timed_fit(max_steps=1)  # imports and compiles
    for steps in range(300, 3000, 100):
        model, seconds = timed_fit(max_steps=steps)
        if (reached := error(model.reconstruct(test))) <= GOAL:
            print(f"seqpress, whole fit of {steps} steps: {reached:.2f} in {seconds:.1f} s")
            break
    for peer in (scikit_learn, pyod):
        for rate in RATES:
            spent = 0
            best = (np.inf, 0)
            for seconds, decoded in peer(rate):
                spent += seconds
                best = min(best, (error(decoded), spent))
                if best[0] <= GOAL or spent > PEER_SECONDS:
                    break
            print(f"{peer.__name__}, rate {rate}: {best[0]:.2f} in {best[1]:.1f} s", flush=True)


def variants():
    wide = {"dim": 1024, "hidden": (), "code_activation": "relu"}
    print("| Variant | Error | Error, a quarter of the pixels missing | Probe accuracy |")
    print("|---" * 4 + "|")
    spoiled = np.where(np.random.default_rng(0).random(test.shape) < 0.25, np.nan, test)
    for settings in (
        {},
        {"tied": False},
        {"noise": 0.25},
        {"greedy": True},
        wide,
        wide | {"sparsity": 1.0},
    ):
        model, _ = timed_fit(max_steps=3000, **settings)
        probe = few_labels(
            lambda _: make_pipeline(StandardScaler(), LogisticRegression(C=0.05, max_iter=1000)),
            *map(model.transform, (train, test)),
        )
        errors = " | ".join(f"{error(model.reconstruct(x)):.2f}" for x in (test, spoiled))
        print(f"| {settings or 'default'} | {errors} | {probe:.3f} |", flush=True)


if __name__ == "__main__":
    for part in (default, speed, variants):
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part()

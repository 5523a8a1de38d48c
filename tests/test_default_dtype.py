"""A user's default dtype of float64 changes no result, and stays as it is."""

import numpy as np
import polars as pl
import pytest
import torch
from samples import make_events, make_series, quick

from seqpress import (
    DenseAutoencoder,
    PretrainedRegressor,
    SequenceAutoencoder,
    TextAutoencoder,
    load,
)

SMALL = {"dim": 8, "max_steps": 4, "verbose": False}
EVENTS = make_events()
ROWS = EVENTS.drop("at", "user")
TEXTS = ["good tea", "bad jam", "good jam and tea"] * 5
MANY = pl.DataFrame({"user": np.arange(1200) % 20, "item": (np.arange(1200) % 601).astype(str)})
CASES = {
    "events": (quick("user", "at", dropout=0.1, label="member"), EVENTS),
    "many categories": (quick("user"), MANY),
    "series": (quick(layers=2), make_series()),
    "plain": (SequenceAutoencoder.plain("user", "at", **SMALL), EVENTS),
    "text": (TextAutoencoder(word_vectors=(np.eye(2), ["tea", "jam"]), **SMALL), TEXTS),
    "dense": (DenseAutoencoder(noise=0.1, **SMALL), ROWS),
}


def under_both_defaults(work):
    expected = work()
    torch.set_default_dtype(torch.float64)
    try:
        found = work()
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    for ours, theirs in zip(found, expected, strict=True):
        assert pl.DataFrame(ours).equals(pl.DataFrame(theirs))


@pytest.mark.parametrize("case", CASES)
def test_an_autoencoder(case, tmp_path):
    model, data = CASES[case]

    def work():
        model.fit(data).save(tmp_path / "m")
        loaded = load(tmp_path / "m", verbose=False)
        return (
            loaded.transform(data),
            loaded.reconstruct(data),
            loaded.anomaly_score(data, causes=1),
        )

    under_both_defaults(work)


def test_models_with_labels():
    def work():
        labels = {user: user % 2 for user in range(40)}
        yield quick("user", "at", label_weight=1.0).fit_transform(EVENTS, labels)
        regressor = PretrainedRegressor(DenseAutoencoder(**SMALL), max_steps=3)
        yield regressor.fit(ROWS, EVENTS["user"]).predict(ROWS)

    under_both_defaults(lambda: list(work()))

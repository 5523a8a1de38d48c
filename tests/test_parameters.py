"""Every parameter that shapes a model changes its vectors, or is refused where it could not."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from samples import make_events, make_series, quick
from sklearn.datasets import load_digits

from seqpress import DenseAutoencoder, SeqpressError, SequenceAutoencoder, TextAutoencoder

rng = np.random.default_rng(0)
WORDS = ["tea", "jam", "milk", "bread", "salt"]
TEXTS = [" ".join(rng.choice(WORDS, 6)) + f" rare{i}" for i in range(60)]
VECTORS = (rng.normal(size=(5, 6)), WORDS)
EVENTS = make_events().with_columns(
    tier=pl.col("user") % 3, shop_id=pl.col("user") % 11, day=pl.col("at").dt.epoch("s")
)
TABLE = EVENTS.drop("user", "at", "day")
DIGITS = load_digits().data[:300]
STEPS = {"max_steps": 20, "verbose": False}


def text(**settings):
    return TextAutoencoder(**{"dim": 16, "hidden_size": 8} | STEPS | settings)


def dense(**settings):
    return DenseAutoencoder(**{"dim": 4, "hidden": (16,)} | STEPS | settings)


SETTINGS = {
    "series": (lambda **x: quick(**STEPS | x), make_series()),
    "events": (lambda **x: quick(**{"id": "user", "time": "at"} | x), EVENTS.drop("day")),
    "numbered": (lambda **x: quick("user", "day", **x), EVENTS.drop("at")),
    "text": (text, TEXTS),
    "dense": (dense, DIGITS),
    "table": (dense, TABLE),
}
OVERFIT = {"learning_rate": 0.3, "max_steps": 40, "validate_every": 1}
# Each case is a change, then what else is set on both sides.
TRAINING = [
    ({"dim": 6}, {}),
    ({"optimizer": "sgd"}, {}),
    ({"learning_rate": 0.02}, {}),
    ({"weight_decay": 5.0}, {}),
    ({"clip_norm": 1e-9}, {}),
    ({"batch_size": 8}, {}),
    ({"max_steps": 0}, {}),
    ({"max_epochs": 1}, {}),
    ({"max_seconds": 1e-9}, {}),
    ({"validation_fraction": 0.5}, {}),
    ({"validate_every": 1000}, OVERFIT),
    ({"patience": 1}, OVERFIT | {"patience": None}),
    ({"random_state": 1}, {}),
    ({"noise": 0.3}, {}),
]
LSTM = [
    ({"hidden_size": 17}, {}),
    ({"layers": 2}, {}),
    ({"bidirectional": True}, {"bidirectional": False}),
    ({"dropout": 0.3}, {}),
    ({"decoder_dropout": 0.0}, {}),
    ({"decoder_dropout": 1.0}, {}),
]
COLUMNS = [
    ({"fields": ["item"]}, {}),
    ({"ignore": "item"}, {}),
    ({"label": "member"}, {}),
    ({"categorical": "tier"}, {"numeric": "tier"}),
    ({"numeric": "shop_id"}, {}),
]
CASES = {
    "series": [
        *TRAINING,
        *LSTM,
        ({"profile": False}, {}),
        ({"filters": 0}, {}),
        ({"filters": 48}, {}),
        ({"kind": "events"}, {}),
        ({"vector": "cell"}, {"profile": False, "hidden_size": 32}),
        ({"window": 8}, {"window": 10}),
        ({"stride": 3}, {"window": 10}),
    ],
    "events": [
        *COLUMNS,
        ({"id": "shop_id"}, {}),
        ({"time": ["at", "amount"]}, {}),
        ({"lookback": "20d"}, {}),
        ({"text": "item"}, {}),
        ({"word_vectors": VECTORS}, {"text": "item"}),
        ({"label_weight": 2.0}, {"label": "tier"}),
        ({"label_kind": "number"}, {"label": "tier", "label_weight": 2.0, "label_kind": "classes"}),
    ],
    "numbered": [({"time_unit": "step"}, {})],
    "text": [
        *TRAINING,
        *LSTM,
        ({"vocabulary_size": 3}, {}),
        ({"min_frequency": 1}, {}),
        ({"word_vectors": VECTORS}, {}),
        ({"freeze_word_vectors": False}, {"word_vectors": VECTORS}),
        ({"share_weights": False}, {}),
    ],
    "dense": [
        *TRAINING,
        ({"tied": False}, {}),
        ({"hidden": (16, 8)}, {}),
        *(({"activation": name}, {}) for name in ("sigmoid", "tanh", "relu", "linear")),
        ({"code_activation": "tanh"}, {}),
        ({"loss": "cross_entropy"}, {}),
        ({"noise_kind": "gaussian"}, {"noise": 0.3}),
        ({"sparsity": 1.0}, {}),
        ({"greedy": True}, {}),
        ({"scale": "standard"}, {}),
    ],
    "table": COLUMNS,
}
# These say how an input is laid out, or how a run goes. The tests of those subjects cover them.
NOT_OF_THE_MODEL = {
    *("id", "text", "sequence", "length", "wide", "encoding", "decimal", "day_first", "header"),
    *("checkpoint", "checkpoint_seconds", "resume", "warm_start", "log_dir", "device", "verbose"),
    *("prefix", "horizon"),
}


def vectors_of(setting, **parameters):
    make, data = SETTINGS[setting]
    model = make(**parameters)
    vectors = np.asarray(model.fit_transform(data))[:, -model.dim :].astype(float)
    assert len(model.reconstruct(data))
    return vectors


usual_vectors = cache(vectors_of)


@pytest.mark.parametrize(
    ("setting", "change", "base"),
    [
        pytest.param(setting, change, base, id=f"{setting} {str(change)[:40]}")
        for setting, cases in CASES.items()
        for change, base in cases
    ],
)
def test_a_parameter_changes_the_vectors(setting, change, base):
    before = vectors_of(setting, **base) if base else usual_vectors(setting)
    kept = {name: x for name, x in base.items() if name != "numeric"}
    after = vectors_of(setting, **kept | change)
    assert np.isfinite(after).all()
    assert before.shape != after.shape or np.abs(before - after).max() > 0.01


@pytest.mark.parametrize(
    ("estimator", "settings"),
    [
        (SequenceAutoencoder, ["series", "events", "numbered"]),
        (TextAutoencoder, ["text"]),
        (DenseAutoencoder, ["dense", "table"]),
    ],
)
def test_no_parameter_is_left_out(estimator, settings):
    covered = {name for setting in settings for change, _ in CASES[setting] for name in change}
    assert set(estimator().get_params()) - covered - NOT_OF_THE_MODEL == set()


@pytest.mark.parametrize(
    ("setting", "parameters"),
    [
        ("events", {"filters": 32}),
        ("events", {"label_kind": "number"}),
        ("series", {"day_first": True}),
        ("series", {"checkpoint_seconds": 5}),
        ("text", {"freeze_word_vectors": False}),
        ("dense", {"noise_kind": "gaussian"}),
        ("dense", {"activation": "relu", "hidden": ()}),
    ],
    ids=str,
)
def test_a_parameter_without_an_effect_is_refused(setting, parameters):
    with pytest.raises(SeqpressError, match=f"{next(iter(parameters))} has no effect"):
        vectors_of(setting, **parameters)

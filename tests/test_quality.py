"""Floors that a broken model misses."""

import numpy as np
import polars as pl
import pytest
from samples import make_series, quick
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeClassifierCV
from sklearn.model_selection import cross_val_score

from seqpress import SequenceAutoencoder
from seqpress.analysis.curves import make_curves
from seqpress.ragged import ONLY_TABLE
from seqpress.training.screening import screen


def probe(vectors, labels):
    return cross_val_score(RidgeClassifierCV(np.logspace(-2, 4, 7)), vectors, labels, cv=3).mean()


def cycles(count, length, seed=0):
    """Tokens that step through seven values by 1, 2 or 3; every stride uses all equally often."""
    rng = np.random.default_rng(seed)
    strides = rng.integers(1, 4, count)
    codes = (rng.integers(7, size=(count, 1)) + strides[:, None] * np.arange(length)) % 7
    return np.array(list("abcdefg"))[codes].tolist(), strides


def test_order_alone_separates_entities():
    tokens, strides = cycles(150, 21)
    assert probe(quick().fit_transform(tokens), strides) > 0.98


@pytest.mark.parametrize(
    "build", [SequenceAutoencoder, SequenceAutoencoder.plain], ids=["default", "plain"]
)
def test_the_three_curves(build):
    series, labels = make_curves(200, noise=0.1, seed=0)
    assert probe(build(dim=64, max_steps=100, verbose=False).fit_transform(series), labels) > 0.85


def test_series_decode_about_as_well_as_from_pca():
    train, test = (np.sign(make_series(200, 80, seed)) * 50 + 1000 for seed in (0, 1))
    model = quick(max_steps=40).fit(train)
    pca = PCA(32).fit(train)
    error = np.mean((model.inverse_transform(model.transform(test)) - test) ** 2)
    assert error < 1.5 * np.mean((pca.inverse_transform(pca.transform(test)) - test) ** 2)


def test_the_decoder_learns_tokens_and_lengths_from_the_vector_alone():
    tokens = [item[: 4 + i % 9] for i, item in enumerate(cycles(400, 12)[0])]
    model = quick(dim=64, hidden_size=64, max_steps=500).fit(tokens[:300])
    decoded = model.inverse_transform(model.transform(tokens[300:]))
    assert np.mean([a == b for a, b in zip(decoded, tokens[300:], strict=True)]) > 0.9

    shuffled = [np.random.default_rng(0).permutation(item).tolist() for item in tokens[300:]]
    assert np.mean(model.anomaly_score(shuffled) > model.anomaly_score(tokens[300:])) > 0.9


def test_events_decode_in_their_own_units():
    rng = np.random.default_rng(0)
    user = np.arange(200).repeat(8)
    plan = rng.integers(3, size=200)[user]
    hours = np.tile(np.arange(8), 200) * (plan + 1) * np.timedelta64(1, "h")
    events = pl.DataFrame(
        {
            "user": user,
            "at": np.datetime64("2024-01-01", "us") + hours,
            "plan": plan + 10,
            "paid": 100.0 * (plan + 1),
        }
    )
    model = quick("user", "at", categorical="plan", hidden_size=32, max_steps=300).fit(events)
    decoded = model.inverse_transform(model.transform(events))
    assert decoded.select("user", "plan").equals(events.select("user", "plan"))
    np.testing.assert_allclose(decoded["paid"], events["paid"], rtol=0.1)
    gaps = events.select(pl.col("at").diff().over("user")).to_series()
    np.testing.assert_allclose(
        *(x.dt.total_minutes().to_numpy() for x in (decoded["gap"], gaps)), rtol=0.25
    )
    assert (model.reconstruct(events)["plan_reconstructed"] == events["plan"]).all()


def test_odd_series_score_highest():
    model = quick(max_steps=40).fit(make_series(200))
    series = make_series(20, seed=1)
    series[7, 20:23] += 2
    assert model.anomaly_score(series).argmax() == 7


def test_a_column_of_dice_is_screened_out():
    rng = np.random.default_rng(0)
    kinds = rng.integers(4, size=300)
    user = np.arange(300).repeat(20)
    columns = {f"dice_{i}": rng.integers(100, size=len(user)).astype(str) for i in range(3)}
    habit = (kinds[user] * 5 + rng.integers(12, size=len(user))).astype(str)
    model = quick("user").fit(events := pl.DataFrame({"user": user, "habit": habit, **columns}))
    (batch,) = model.encode(events).batches()
    informative, _ = screen(batch[ONLY_TABLE], model.preprocessor_.layouts[ONLY_TABLE], rng)
    assert informative == [0]
    assert probe(model.transform(events).drop("user"), kinds) > 0.9


def test_training_teaches_the_lstm_the_order_of_events():
    rng = np.random.default_rng(0)
    strides = rng.integers(1, 5, 400)
    codes = rng.integers(11, size=(400, 40))
    for step in range(1, 40):
        habit = rng.random(400) < 0.3
        codes[habit, step] = (codes[:, step - 1] + strides)[habit] % 11
    untrained, trained = (
        probe(
            quick(profile=False, hidden_size=32, max_steps=x, learning_rate=0.01).fit_transform(
                codes.astype(str).tolist()
            ),
            strides,
        )
        for x in (0, 300)
    )
    assert trained > untrained + 0.25


def test_shapes_are_told_apart_whatever_their_amplitude():
    rng = np.random.default_rng(0)
    kinds = rng.integers(2, size=200)
    wave = np.sin(0.3 * np.arange(80) + rng.uniform(0, 6, (200, 1)))
    amplitude = 10 ** rng.uniform(-3, 1, 200)
    series = amplitude[:, None] * np.where(kinds[:, None], np.tanh(3 * wave), wave)
    model = quick(max_steps=0).fit(series)
    vectors = model.transform(series)
    assert probe(vectors, kinds) > 0.97
    spread = vectors[:, list(model.get_feature_names_out()).index("seq_value_spread")]
    assert np.corrcoef(spread, np.log(amplitude))[0, 1] > 0.98

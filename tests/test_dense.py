import numpy as np
import polars as pl
import pytest
import torch
from samples import assert_same
from scipy.linalg import subspace_angles
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.utils.estimator_checks import parametrize_with_checks

from seqpress import (
    DenseAutoencoder,
    PretrainedClassifier,
    PretrainedRegressor,
    SeqpressError,
    load,
)

DIGITS, LABELS = load_digits(return_X_y=True)


def small(**settings):
    return DenseAutoencoder(
        **{"dim": 4, "hidden": (16,), "max_steps": 30, "verbose": False} | settings
    )


def error(model, data):
    return np.mean((model.reconstruct(data) - data) ** 2)


@pytest.fixture(scope="module")
def fitted():
    return DenseAutoencoder(8, max_steps=800, verbose=False).fit(DIGITS[:1500])


@pytest.fixture(scope="module")
def customers():
    rng = np.random.default_rng(0)
    plan = rng.integers(3, size=600)
    return pl.DataFrame(
        {
            "customer": [f"c{i}" for i in range(600)],
            "income": 30_000 * (plan + 1) + rng.normal(0, 1000, 600),
            "plan": np.array(["free", "plus", "pro"])[plan],
            "seats": pl.Series(np.where(plan == 0, np.nan, rng.integers(1, 20, 600))).fill_nan(
                None
            ),
            "active": rng.random(600) < 0.5,
        }
    )


@parametrize_with_checks(
    [
        small(max_steps=3),
        PretrainedClassifier(small(max_steps=3), max_steps=60, learning_rate=0.02, dropout=0.0),
        PretrainedRegressor(small(max_steps=3), max_steps=60, learning_rate=0.02, dropout=0.0),
    ]
)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_linear_tied_model_finds_the_subspace_of_pca():
    rng = np.random.default_rng(0)
    data = (
        rng.normal(size=(2000, 8))
        * [9, 6, 4, 1, 1, 1, 1, 1]
        @ np.linalg.qr(rng.normal(size=(8, 8)))[0]
    )
    model = small(dim=3, hidden=(), scale="shared", max_steps=1000, learning_rate=0.01).fit(data)
    learned = model.to_torch()[0].weight.detach().numpy()
    assert subspace_angles(learned.T, PCA(3).fit(data).components_.T).max() < 0.02


def test_the_default_beats_pca_and_flags_what_is_not_a_digit(fitted):
    pca = PCA(8).fit(DIGITS[:1500])
    test = DIGITS[1500:]
    assert error(fitted, test) < 0.8 * np.mean(
        (pca.inverse_transform(pca.transform(test)) - test) ** 2
    )
    assert fitted.anomaly_score(
        test[:, np.random.default_rng(0).permutation(64)]
    ).min() > np.median(fitted.anomaly_score(test))
    np.testing.assert_allclose(fitted.transform(DIGITS[:1500]).std(0), 1, atol=0.05)


@pytest.mark.parametrize("kind", ["mask", "gaussian"])
def test_denoising_undoes_its_own_noise(kind):
    rng = np.random.default_rng(0)
    spoiled = DIGITS + rng.normal(0, 3, DIGITS.shape)
    if kind == "mask":
        spoiled = np.where(rng.random(DIGITS.shape) < 0.5, np.nan, DIGITS)
    settings = {"dim": 64, "hidden": (128,), "max_steps": 400}
    clean = small(**settings).fit(DIGITS).reconstruct(spoiled)
    denoising = small(noise=0.5, noise_kind=kind, **settings).fit(DIGITS).reconstruct(spoiled)
    assert np.mean((denoising - DIGITS) ** 2) < 0.8 * np.mean((clean - DIGITS) ** 2)


def test_a_wide_code_becomes_sparse():
    wide = {"dim": 128, "hidden": (), "code_activation": "relu", "max_steps": 300}
    plain, sparse = (small(sparsity=x, **wide).fit_transform(DIGITS) for x in (0, 1.0))
    assert (sparse > 0).mean() < 0.5 * (plain > 0).mean()


def test_the_classic_model():
    model = DenseAutoencoder.classic(32, max_steps=600, learning_rate=0.01, verbose=False).fit(
        DIGITS
    )
    vectors = model.transform(DIGITS)
    assert 0 <= vectors.min() < vectors.max() <= 1
    assert error(model, DIGITS) < 0.2 * DIGITS.var(0).mean()


def test_greedy_pretraining_takes_one_layer_at_a_time():
    history = small(hidden=(32, 16), greedy=True, max_steps=150).fit(DIGITS).history_
    stages = {record["stage"]: record for record in history}
    assert list(stages) == ["layer 1", "layer 2", "layer 3", "autoencoder"]
    assert sum(record["step"] for record in stages.values()) == 150
    for first in (record for record in history if record["step"] == 0):
        assert stages[first["stage"]]["validation_loss"] < first["validation_loss"]


def test_tied_weights_are_saved_once(tmp_path):
    for tied in (True, False):
        model = small(hidden=(500,), tied=tied).fit(DIGITS)
        model.save(tmp_path / str(tied))
        assert_same(load(tmp_path / str(tied)).reconstruct(DIGITS), model.reconstruct(DIGITS))
    extra = (tmp_path / "False").stat().st_size - (tmp_path / "True").stat().st_size
    assert extra == pytest.approx(4 * 500 * (64 + 4), rel=0.01)


def test_a_table_comes_back_in_its_own_units(customers, tmp_path):
    model = small(id="customer", hidden=(64,), max_steps=600, learning_rate=0.005).fit(customers)
    decoded = model.inverse_transform(model.transform(customers))
    assert decoded.equals(model.reconstruct(customers))
    assert decoded.drop("income", "seats").equals(customers.drop("income", "seats"))
    assert decoded["seats"].is_null().equals(customers["seats"].is_null())
    np.testing.assert_allclose(decoded["income"], customers["income"], atol=5000)

    customers.write_csv(tmp_path / "c.csv")
    for same in (tmp_path / "c.csv", customers[customers.columns[::-1]]):
        assert_same(model.transform(same), model.transform(customers))
    assert model.reconstruct(customers.to_pandas()).columns.tolist() == customers.columns
    odd = customers.with_columns(customers["income"].clone().scatter(5, 1e9))
    assert model.anomaly_score(odd)["score"].arg_max() == 5
    assert np.isfinite(
        model.transform(customers.with_columns(plan=pl.lit("new")))[:, 1:].to_numpy()
    ).all()
    with pytest.raises(SeqpressError, match='no column "seats"'):
        model.transform(customers.drop("seats"))


def test_the_exported_encoder_is_plain_torch(fitted, customers):
    table = customers.drop("customer")
    for model, data in ((fitted, DIGITS), (small().fit(table), table)):
        encoder = model.to_torch()
        assert all(type(layer).__module__.startswith("torch.nn") for layer in encoder.modules())
        with torch.no_grad():
            np.testing.assert_allclose(
                encoder(torch.from_numpy(model.prepare(data))), model.transform(data), atol=1e-3
            )
    np.testing.assert_allclose(fitted.prepare(DIGITS)[:, 20:30], DIGITS[:, 20:30], atol=1e-4)


def test_fine_tuning_starts_from_the_encoder_and_leaves_it_alone(fitted):
    before = fitted.transform(DIGITS)
    frozen = clone(PretrainedClassifier(fitted, max_steps=0)).fit(DIGITS[:100], LABELS[:100])
    assert torch.equal(frozen.network_[0].weight.float(), fitted.network_.build("cpu").weights[0])
    names = np.array(list("abcdefghij"))[LABELS]
    classifier = PretrainedClassifier(fitted, max_steps=300).fit(DIGITS[:300], names[:300])
    assert classifier.score(DIGITS[300:], names[300:]) > 0.8
    ink = DIGITS[:, :32].sum(1)
    assert (
        PretrainedRegressor(fitted, max_steps=300).fit(DIGITS[:300], ink[:300]).score(DIGITS, ink)
        > 0.7
    )
    np.testing.assert_array_equal(fitted.transform(DIGITS), before)


@pytest.mark.parametrize("given", ["none", "unfitted", "fitted"])
def test_fine_tuning_passes_its_device_on(given, monkeypatch):
    X = np.random.default_rng(0).normal(size=(30, 4))
    autoencoder = None if given == "none" else DenseAutoencoder(dim=2, max_steps=1, verbose=False)
    if given == "fitted":
        autoencoder.fit(X)
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)  # "auto" would now ask for a GPU
    monkeypatch.setattr("torch.cuda.is_current_stream_capturing", lambda: False)
    classifier = PretrainedClassifier(autoencoder, device="cpu", max_steps=1).fit(X, X[:, 0] > 0)
    assert classifier.autoencoder_.device == "cpu"
    assert classifier.predict(X).shape == (30,)

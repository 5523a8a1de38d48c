"""The training loop."""

import numpy as np
import pytest
import torch
from samples import distance, make_events, make_series, quick
from test_forecast import make_log

from seqpress import SeqpressError, SequenceAutoencoder, TextAutoencoder
from seqpress.embedding.block import Batch
from seqpress.embedding.lstm_blocks import LstmStates
from seqpress.estimators.sequence import PLAIN
from seqpress.nn import lstm_torch
from seqpress.nn.encoder import Encoder
from seqpress.nn.weights import restore
from seqpress.ragged import ONLY_TABLE
from seqpress.training.checkpoints import CheckpointCallback
from seqpress.training.joint_fit import JointFit
from seqpress.training.loop import TrainConfig, Trainer


def steps(model):
    last = {record["stage"]: record["step"] for record in model.history_}
    return sum(last.values())


@pytest.mark.parametrize(
    "setting",
    [
        {"dim": 0},
        {"dim": 2.5},
        {"dim": 10**9},
        {"dropout": 1},
        {"optimizer": "lion"},
        {"learning_rate": float("nan")},
        {"device": "tpu"},
        {"device": "cuda:99"},
        {"stride": 2},
        {"vector": "cell"},
    ],
    ids=str,
)
def test_bad_parameters_are_named(setting):
    with pytest.raises(SeqpressError, match=next(iter(setting))):
        quick(**setting).fit(make_series())


def test_budgets():
    series = make_series()  # 36 to train on
    assert steps(quick(max_steps=23).fit(series)) == 23
    assert steps(quick(max_steps=None, max_epochs=5, batch_size=10).fit(series)) == 20
    assert steps(quick(max_steps=7, max_epochs=5, batch_size=10).fit(series)) == 7
    assert steps(quick(max_steps=None, max_seconds=1e-9).fit(series)) == 2


def test_history_and_plain_lines(capsys):
    model = quick(max_steps=20, validate_every=5, patience=None, verbose=True).fit(make_series())
    records = [record for record in model.history_ if record["stage"] == "autoencoder"]
    assert [record["step"] for record in records] == [0, 5, 10, 14]
    assert records[-1]["validation_loss"] < records[0]["validation_loss"]
    printed = capsys.readouterr()
    assert f"autoencoder step 5: train loss {records[1]['train_loss']:.4f}" in printed.err
    assert "\x1b" not in printed.err
    assert printed.out == ""


def test_the_users_own_validation_set(events):
    like = make_events(seed=1)
    unlike = make_events(seed=1).with_columns(amount=1e6)
    models = [quick("user", "at", patience=None).fit(events, validation=x) for x in (like, unlike)]
    first, second = (model.history_[1] for model in models)
    assert first["train_loss"] == second["train_loss"]
    assert second["validation_loss"] > first["validation_loss"] + 10


@pytest.mark.parametrize(("every", "patience", "last"), [(1, 2, None), (1, None, 40), (100, 2, 40)])
def test_early_stopping_keeps_the_best_weights(every, patience, last):
    """Training pulls a weight from 0 to 10, while validation wants it at 3, or at 10."""
    module = torch.nn.ParameterList([torch.zeros(())])
    records = CheckpointCallback(verbose=False)
    wanted = 3 if every == 1 else 10
    plan = TrainConfig(
        steps=40,
        batch_size=1,
        optimizer="sgd",
        learning_rate=0.05,
        clip_norm=None,
        validate_every=every,
        patience=patience,
    )
    losses = (lambda _: (module[0] - 10) ** 2), (lambda: (module[0] - wanted) ** 2)
    Trainer(module, 1, plan, np.random.default_rng(0)).run("stage", *losses, records)
    best = min(records.history, key=lambda record: record["validation_loss"])
    assert losses[1]().item() == best["validation_loss"] < 1
    assert records.history[-1]["step"] == (last or best["step"] + patience + 1)


def test_a_diverging_fit_is_an_error_and_leaves_no_model(tmp_path):
    model = quick(optimizer="sgd", learning_rate=1e20, clip_norm=None)
    with pytest.raises(SeqpressError, match="no longer finite"):
        model.fit(make_series())
    with pytest.raises(ValueError, match="not fitted"):
        model.save(tmp_path / "model")


@pytest.mark.parametrize("settings", [{}, {"layers": 2, "bidirectional": True}], ids=str)
def test_the_plain_model(events, settings):
    model = SequenceAutoencoder.plain("user", "at", dim=7, max_steps=20, verbose=False, **settings)
    vectors = model.fit_transform(events)
    assert vectors.columns == ["user", *(f"seq_{i}" for i in range(7))]
    assert len(model.reconstruct(events)) == len(events)
    assert model.inverse_transform(vectors)["user"].n_unique() == 40


def test_the_whole_model_agrees_on_both_back_ends(model, events, monkeypatch):
    monkeypatch.setattr("seqpress.nn.lstm.lstm_kernel", lstm_torch)
    losses = [
        [record["validation_loss"] for record in x.history_]
        for x in (quick("user", "at").fit(events), model)
    ]
    np.testing.assert_allclose(*losses, rtol=1e-2)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_model_moves_between_gpu_and_cpu(events):
    model = quick("user", "at", device="auto").fit(events)
    assert model.networks_[ONLY_TABLE].build("auto").bridge.weight.is_cuda
    vectors = model.transform(events)
    assert len(model.reconstruct(events)) == len(events)
    assert distance(model.set_params(device="cpu").transform(events), vectors) < 1e-3


@pytest.mark.parametrize("kind", ["events", "forecast", "series", "plain", "text", "pretrained"])
def test_a_training_step_never_reads_from_its_device(kind, events, monkeypatch):
    """Tensors on "meta" have no values, so a read fails; so does mixing them with the CPU's."""
    taken = []
    run = JointFit.run

    def keep(fit, config, device, callback):
        taken.append(fit)
        run(fit, TrainConfig(steps=0), device, callback)

    monkeypatch.setattr(JointFit, "run", keep)
    if kind == "series":
        quick().fit(make_series())
    elif kind == "forecast":
        assert quick("user", "at").fit(make_log(users=500)).embedder_.forecast
    elif kind in ("text", "pretrained"):
        words = np.array(["tea", "jam", "milk", "bread"])
        given = (np.eye(4), words.tolist()) if kind == "pretrained" else None
        texts = np.random.default_rng(0).choice(words, (30, 5)).tolist()
        TextAutoencoder(dim=32, word_vectors=given, device="cpu", verbose=False).fit(texts)
    else:
        quick("user", "at", **PLAIN | {"hidden_size": None} if kind == "plain" else {}).fit(events)
    (joint,) = taken
    (fit,) = joint.tables
    rows = np.arange(8)
    rng = np.random.default_rng(0)
    # The decoder's stage embeds on the CPU, from weights that it has copied there.
    monkeypatch.setattr(fit, "current_blocks", lambda blocks: blocks)
    decoder_loss = fit.decoder_objective(joint.export().embedder, joint.all_vectors(joint.solved))
    fit.place(torch.device("meta"))
    monkeypatch.setattr("seqpress.training.forecast.DROPOUT", 0)  # "meta" has no random generator
    for loss in (fit.encoder_loss, decoder_loss):
        loss(rows, rng, True).backward()
    for network in (fit.encoder, fit.network.bridge):
        assert all(x.grad.is_meta for x in network.parameters() if x.requires_grad)


@pytest.mark.parametrize("settings", [{}, {"layers": 2, "bidirectional": True}], ids=str)
@pytest.mark.parametrize("kind", ["events", "series"])
def test_the_embedder_computes_the_states_that_were_trained(kind, settings, events, monkeypatch):
    monkeypatch.setattr("seqpress.nn.lstm.lstm_kernel", lstm_torch)
    data = events if kind == "events" else make_series()
    model = quick(*["user", "at"] * (kind == "events"), **settings).fit(data)
    block = model.embedder_.block(LstmStates)
    encoder = Encoder(model.networks_[ONLY_TABLE].layout, model.networks_[ONLY_TABLE].config)
    restore(encoder.stored(), block.parameters["weights"])
    batch = model.encode(data).batch(slice(None))[ONLY_TABLE]
    expected = encoder(batch, block.parameters["bank"]).pooled.detach().numpy()
    np.testing.assert_allclose(block.pooled(Batch(batch)), expected, atol=1e-4)

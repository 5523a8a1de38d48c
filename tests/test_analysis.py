"""evaluate, anomalies, similar, the plots and TensorBoard."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from samples import make_series, quick

import seqpress
from seqpress import DenseAutoencoder, SeqpressError, TextAutoencoder, anomalies, evaluate, similar
from seqpress.analysis.evaluation import _lead
from seqpress.analysis.probes import assign_folds
from seqpress.inputs.labels import Labels

RNG = np.random.default_rng(0)
TOPICS = RNG.integers(3, size=120)
WORDS = np.array([["card", "bank", "cash"], ["rain", "snow", "wind"], ["面", "饭", "汤"]])
TEXTS = [" ".join(["about", *RNG.choice(WORDS[topic], 3)]) for topic in TOPICS]
ROWS = pl.DataFrame(
    {
        "x": TOPICS + 0.3 * RNG.standard_normal(120),
        "y": 10 * TOPICS + RNG.standard_normal(120),
        "kind": RNG.choice(["a", "b"], 120),
    }
)
SERIES = make_series(120) * (1 + TOPICS[:, None])


@pytest.fixture(scope="module", params=["series", "text", "dense"])
def fitted(request):
    """A model of each other kind, and its input, whose items have the labels TOPICS."""
    model, data = {
        "series": (quick(), SERIES),
        "text": (TextAutoencoder(dim=16, hidden_size=8, max_steps=30, verbose=False), TEXTS),
        "dense": (DenseAutoencoder(2, max_steps=200, verbose=False), ROWS),
    }[request.param]
    return model.fit(data), data


def score(result, features):
    return result.scores.filter(features=features)["score"].max()


def test_evaluate_on_classes_with_the_users_features(customers):
    events, labels, model = customers
    own = labels.select("user", "stays", noise=RNG.random(300), town=RNG.choice(["a", "b"], 300))
    result = evaluate(model, events, labels.reverse(), label="stays", features=own.tail(290))
    assert result.metric == "AUC"
    assert result.scores.shape == (12, 4)
    assert min(score(result, x) for x in ("vectors", "aggregates", "untrained")) > 0.85
    assert score(result, "your features") < 0.65  # so the label was kept out of them
    assert "joining them to your features adds 0." in result.verdict
    assert str(result).endswith(result.verdict)


def test_evaluate_on_a_number_and_on_noise(customers):
    events, labels, model = customers
    result = evaluate(model, events.join(labels, "user"), label="spend", folds=3)
    assert result.metric == "R²"
    assert score(result, "vectors") > 0.6
    coins = dict(enumerate(np.random.default_rng(1).integers(2, size=300)))
    assert evaluate(model, events, coins).verdict.startswith("The vectors do not predict")


def test_evaluate_refuses_a_label_among_the_fields(customers):
    events, labels, model = customers
    with pytest.raises(SeqpressError, match="one of the model's fields"):
        evaluate(model, events, labels.select("user", amount="spend"))
    leaky = events.join(labels.select("user", gone=~pl.col("stays")), "user")
    with pytest.raises(SeqpressError, match=r"copy of .*gone"):
        evaluate(quick("user", "at", max_steps=0).fit(leaky), leaky, labels, label="stays")
    with pytest.raises(SeqpressError, match="too few"):
        evaluate(model, events, {0: 1, 1: 0, 2: 1})
    with pytest.raises(SeqpressError, match="needs labels"):
        evaluate(model, events)


def test_labels_by_id_and_moment_and_no_id_in_two_folds(customers):
    events, labels, model = customers
    moments = pl.DataFrame({"as_of": [dt.date(2024, 3, 1), dt.date(2024, 4, 1)]})
    rows = labels.select("user", "stays").join(moments, how="cross")
    written = rows.with_columns(pl.col("as_of").cast(pl.String))
    result = evaluate(model, events, written, as_of=rows.drop("stays"), folds=2)
    assert (result.rows, result.entities) == (600, 300)
    assert "600 rows of 300 entities, trained on the cut-offs before 2024-04-01" in result.heading
    folds = assign_folds(rows, Labels("", rows["stays"].to_numpy() * 1.0, []), 5, 0)
    assert rows.with_columns(fold=folds).group_by("user").n_unique()["fold"].max() == 1


def test_snapshots_are_scored_on_their_later_cutoffs(customers):
    """Tea drinkers stay in February and March, and leave in April, which no earlier row shows."""
    events, labels, model = customers
    moments = pl.DataFrame({"as_of": [dt.date(2024, month, 1) for month in (2, 3, 4)]})
    rows = labels.select("user", "stays").join(moments, how="cross")
    assert score(evaluate(model, events, rows, folds=3), "vectors") > 0.8
    turned = rows.with_columns(pl.col("stays") != (pl.col("as_of").dt.month() == 4))
    assert score(evaluate(model, events, turned, folds=3), "vectors") < 0.3


def test_a_difference_within_the_spread_is_not_called():
    theirs = np.array([0.70, 0.80, 0.75, 0.72, 0.78])
    assert [_lead(theirs + x, theirs) for x in (0.02, -0.02, 0.06, -0.06)] == [0, 0, 1, -1]


def test_aggregates_are_what_one_would_compute(customers):
    events, _, model = customers
    ours = seqpress.aggregates(model, events, as_of="2024-05-01")
    by_hand = events.group_by("user").agg(
        pl.len().alias("events"),
        (pl.col("item") == "tea").mean().alias("share of item = tea"),
        pl.col("amount").sum().log1p().alias("total amount (log)"),
        pl.col("amount").filter(item="tea").mean().alias("mean amount where item = tea"),
        (dt.datetime(2024, 5, 1) - pl.col("at").max())
        .dt.total_days(fractional=True)
        .alias("days since the last event"),
    )
    np.testing.assert_allclose(ours[by_hand.columns], by_hand.sort("user"), rtol=1e-5)


def test_every_analysis_on_every_kind(fitted):
    model, data = fitted
    result = evaluate(model, data, TOPICS, folds=2)
    assert result.metric == "accuracy"
    assert min(score(result, "vectors"), score(result, "aggregates")) > 0.7
    worst = anomalies(model, data, top=4)
    scores = model.anomaly_score(data)
    assert (
        worst["item"].unique(maintain_order=True).to_list()
        == np.argsort(-scores, kind="stable")[:4].tolist()
    )
    assert model.anomaly_score(data, causes=1)["score"].to_list() == scores.tolist()
    assert seqpress.reconstruction_table(model, data).columns[-1].endswith("_reconstructed")
    vectors = model.transform(data)
    assert np.mean([TOPICS[similar(vectors, i, 3)["item"]] == TOPICS[i] for i in range(20)]) > 0.6
    axes = Figure().subplots(3)
    panels = seqpress.plot_history(model, axes[0]).child_axes or [axes[0]]
    assert [len(x.lines) for x in panels] == [2] * len({x["stage"] for x in model.history_})
    assert len(seqpress.plot_vectors(model.transform(data), TOPICS, axes[1]).collections) == 3
    assert len(seqpress.plot_reconstruction(model, data, 2, ax=axes[2]).lines) == 2
    assert "Training of the autoencoder" in model._repr_mimebundle_()["text/html"]


def test_an_anomaly_is_traced_to_its_step_and_field(customers):
    events, _, model = customers
    events = events.sort("user", "at")
    row = events["user"].search_sorted(17) + 4
    events[row, "amount"] = 1e6
    first = anomalies(model, events, top=2).row(0, named=True)
    assert (first["user"], first["step"], first["time"]) == (17, 4, events[row, "at"])
    assert (first["field"], first["value"]) == ("amount", "1000000")
    assert first["share"] > 0.5
    scores = model.anomaly_score(customers[0]).join(events.group_by("user").len(), "user")
    assert abs(scores.select(pl.corr("score", "len")).item()) < 0.6
    assert (
        model.anomaly_score(pl.concat([events.filter(user=3)] * 5))["score"][0]
        < 2 * scores["score"].max()
    )


def test_an_odd_cell_in_a_flat_row():
    model = DenseAutoencoder(1, max_steps=300, verbose=False).fit(
        ROWS.drop("kind").with_columns(z=-pl.col("y"))
    )
    odd = pl.DataFrame({"x": [1.0, 1.0], "y": [10.0, 10.0], "z": [-10.0, -40.0]})
    assert anomalies(model, odd).select("item", "field").row(0) == (1, "z")


def test_fields_may_have_the_names_of_our_own_columns(events):
    events = events.rename({"user": "score", "item": "time", "amount": "gap", "member": "field"})
    model = quick("score", "at", dim=1).fit(events)
    assert model.transform(events).shape == (40, 2)
    assert {"gap", "gap_", "time", "time_"} < set(
        seqpress.reconstruction_table(model, events).columns
    )
    assert anomalies(model, events).columns[:2] == ["score", "score_"]


def test_no_column_dominates_similarity():
    centres = RNG.standard_normal((3, 12))
    vectors = np.c_[
        centres[TOPICS] + 0.3 * RNG.standard_normal((120, 12)), RNG.lognormal(8, 1, 120)
    ]
    assert np.mean([TOPICS[similar(vectors, i, 5)["item"]] == TOPICS[i] for i in range(30)]) > 0.9


@pytest.mark.parametrize("suffix", ["parquet", "csv", "npy"])
def test_similar_reads_every_output_file(customers, tmp_path, suffix):
    events, _, model = customers
    vectors = model.transform(events).with_columns(user="=u" + pl.col("user").cast(pl.String))
    seqpress.write_vectors(vectors, tmp_path / f"v.{suffix}", model.dim)
    ours, expected = (similar(x, "=u5", 3) for x in (tmp_path / f"v.{suffix}", vectors))
    assert ours["user"].equals(expected["user"])
    assert "=u5" not in ours["user"]
    with pytest.raises(SeqpressError, match='no user "5"'):
        similar(vectors, 5)


def test_similar_finds_the_vectors_among_other_columns(customers):
    events, labels, model = customers
    vectors = model.transform(events)
    mixed = vectors.join(labels, "user").select(
        pl.exclude("user", "spend", "stays"), "user", "spend"
    )
    assert similar(mixed, 5)["user"].equals(similar(vectors, 5)["user"])


def test_the_commands(run):
    pl.DataFrame({"user": range(40), "churn": ["yes", "no"] * 20}).write_csv("labels.csv")
    run("embed events.csv --id user --time at --dim 8 --max-steps 4 --model m -o v.csv")
    assert "vectors + aggregates" in run("evaluate m events.csv --labels labels.csv --folds 2")[1]
    assert "expected" in run("anomalies m events.csv --top 2")[1]
    assert "similarity" in run("similar v.csv --to 3")[1]
    assert run("reconstruct m events.csv -o r.csv")[0] == 0
    assert {"user", "time", "amount", "amount_reconstructed"} < set(pl.read_csv("r.csv").columns)
    assert run("report m events.csv --labels labels.csv")[0] == 0
    assert "also reads or writes" in run("anomalies m events.csv -o events.csv")[0]
    assert "ending in" in run("reconstruct m events.csv -o r.npy")[0]


def test_tensorboard_reads_the_log(events, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboard.plugins.projector import projector_plugin

    events = events.with_columns(user="a\tb\n" + pl.col("user").cast(pl.String))
    model = quick("user", "at", log_dir=tmp_path, validate_every=3).fit(events)
    (folder,) = tmp_path.iterdir()
    logged = EventAccumulator(str(folder)).Reload().Scalars("autoencoder/validation_loss")
    records = [x for x in model.history_ if x["stage"] == "autoencoder"]
    np.testing.assert_allclose(
        [(x.step, x.value) for x in logged],
        [(x["step"], x["validation_loss"]) for x in records],
        rtol=1e-6,
    )

    (embedding,) = read_projector(folder).embeddings
    vectors = projector_plugin._read_tensor_tsv_file(str(folder / embedding.tensor_path))
    ids = (folder / embedding.metadata_path).read_text("utf-8").splitlines()
    expected = model.transform(events).with_columns(pl.col("user").str.replace_all(r"\s", " "))
    expected = pl.DataFrame({"user": ids}).join(expected, "user", maintain_order="left")
    np.testing.assert_allclose(vectors, expected.drop("user"), atol=1e-4)


def read_projector(folder):
    from google.protobuf import text_format
    from tensorboard.plugins.projector import ProjectorConfig

    return text_format.Parse(
        (folder / "projector_config.pbtxt").read_text("utf-8"), ProjectorConfig()
    )

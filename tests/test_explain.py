"""Reasons name what was planted, and their effects are what an edit of the input gives."""

import datetime as dt
import pickle
import runpy
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from samples import make_tables, quick
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

import seqpress
from seqpress import EntityFeaturizer, SeqpressError, explain, importance, load

PLANTED = runpy.run_path(str(Path(__file__).parent.parent / "benchmarks" / "planted.py"))
END = PLANTED["END"]
JUNE = dt.datetime(2024, 6, 1)


def matrix(model, data, **cutoffs):
    return model.transform(data, **cutoffs).drop("user").to_numpy()


def summed(vectors):
    return vectors.sum(1)


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        ("rare category", "action = refund"),
        ("silence", "no event for"),
        ("distant order", "action"),
    ],
)
def test_the_top_reason_is_the_planted_one(cause, words):
    events, labels = PLANTED["planted_log"](cause, users=1000)
    model = quick("user", "at", dim=256, max_steps=40).fit(events, as_of=END)
    vectors = matrix(model, events, as_of=END)
    for classifier in (LogisticRegression(C=0.1), HistGradientBoostingClassifier(max_iter=30)):
        classifier.fit(vectors, labels)
        top = explain(model, events, classifier, as_of=END).filter(rank=1)
        np.testing.assert_allclose(
            top["prediction"], classifier.predict_proba(vectors)[:, 1], atol=1e-4
        )
        assert top.filter(labels)["reason"].str.contains(words).mean() > 0.85
    field = importance(model, events, classifier, as_of=END).row(0, named=True)["field"]
    assert field == ("at" if cause == "silence" else "action")


def test_an_effect_is_what_editing_the_input_gives(customers):
    events, _, model = customers
    own = events.filter(user=3).sort("at")
    own = own.with_columns(pl.col("amount") * 3, pl.col("at") - dt.timedelta(days=30))
    table = explain(model, own, summed, top=50, as_of=JUNE)
    assert table["effect"].abs().is_sorted(descending=True)
    typical = model.baselines_[""].typical
    silence = (JUNE - own["at"].max()) / dt.timedelta(days=1)
    edits = {
        f"mean amount {own['amount'].mean():.3g} (typical: {typical.means[0, 0]:.3g})": (
            pl.col("amount") * typical.means[0, 0] / own["amount"].mean()
        ),
        f"no event for {silence:.0f} days (typical: {typical.ages[0]:.2g} days)": (
            pl.col("at") + dt.timedelta(days=silence - typical.ages[0])
        ),
    }
    for reason, edit in edits.items():
        before, after = (matrix(model, x, as_of=JUNE).sum() for x in (own, own.with_columns(edit)))
        assert table.filter(reason=reason)["effect"].item() == pytest.approx(
            before - after, abs=0.01
        )


def test_typical_is_the_fitted_median(customers):
    events, _, model = customers
    medians = events.group_by("user").agg(pl.len(), pl.col("amount").mean()).median()
    typical = model.baselines_[""].typical
    assert typical.counts[0] == pytest.approx(medians["len"][0], abs=0.5)
    assert typical.means[0, 0] == pytest.approx(medians["amount"][0], rel=0.01)


def test_several_tables_and_a_pipeline():
    tables = make_tables(100)
    model = quick("user", "at", dim=128).fit(tables, as_of=JUNE)
    users = tables["users"].filter(pl.col("user") < 100)
    steps = make_pipeline(EntityFeaturizer(model, tables, as_of=JUNE), LogisticRegression())
    steps.fit(users["user"].to_frame(), users["plan"] == "paid")
    table = explain(model, tables, steps, top=8, as_of=JUNE)
    paid = table.filter(rank=1).join(users.filter(plan="paid"), "user")
    assert paid["reason"].str.starts_with("users: plan = paid").mean() > 0.9
    assert table["reason"].str.starts_with("orders: no events").any()
    assert importance(model, tables, steps, as_of=JUNE).row(0)[:2] == ("users", "plan")
    with pytest.raises(SeqpressError, match="fingerprint"):
        explain(quick("user", "at").fit(tables, as_of=JUNE), tables, steps, as_of=JUNE)


def test_later_events_have_no_say(customers):
    events, _, model = customers
    moments = [dt.datetime(2024, 1, 3), dt.datetime(2024, 3, 1)]
    early = events.filter(pl.col("at") < moments[1])
    ours, expected = (explain(model, x, summed, as_of=moments) for x in (events, early))
    assert ours.columns[:5] == ["user", "as_of", "rank", "reason", "effect"]
    assert ours.equals(expected)


def test_a_predictor_gets_the_columns_that_it_was_fitted_on(customers):
    events, labels, model = customers
    vectors = model.transform(events).drop("user")[:, ::-2]
    ridge = Ridge().fit(vectors.to_pandas(), labels["spend"])
    table = explain(model, events.to_pandas(), ridge, top=1)
    np.testing.assert_allclose(table["prediction"], ridge.predict(vectors.to_pandas()), rtol=1e-4)
    for predictor, words in [
        (Ridge().fit(labels[:, :1], labels["spend"]), 'column "user"'),
        (Ridge().fit(vectors.to_numpy(), labels["spend"]), "reads 16 columns"),
        (lambda vectors: "high", "finite number"),
        ("model.pkl", "must be a fitted"),
    ]:
        with pytest.raises(SeqpressError, match=words):
            explain(model, events, predictor)


def test_the_forecast_is_the_default():
    path = Path(__file__).parent / "stored" / "format-4" / "forecast.seqpress"
    model = load(path, verbose=False)
    events = path.with_suffix(".input.parquet")
    table = explain(model, events, top=1, as_of="2024-08-01")
    active = model.forecast(events, as_of="2024-08-01")["active"]
    np.testing.assert_allclose(table["prediction"], 1 - active)


def test_a_series_a_row_and_a_text():
    series = np.random.default_rng(0).normal(size=(200, 16))
    labels = series[:, 4:6].mean(1)
    for model, words in [
        (quick(), "in steps 4 to 5"),
        (seqpress.DenseAutoencoder(16, max_steps=200, verbose=False), "[45] = "),
    ]:
        ridge = Ridge().fit(model.fit_transform(series), labels)
        table = explain(model, series, ridge, top=1).filter(np.abs(labels) > 0.5)
        assert table["reason"].str.contains(words).mean() > 0.9

    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(["my", "card", "refund", "where", "is"], 3)) for _ in range(100)]
    labels = np.array(["refund" in text for text in texts])
    model = seqpress.TextAutoencoder(dim=16, hidden_size=8, max_steps=2, verbose=False)
    classifier = LogisticRegression().fit(model.fit_transform(texts), labels)
    table = explain(model, texts, classifier, top=1).filter(labels)
    assert table["reason"].str.contains('has "refund"').mean() > 0.9


@pytest.mark.parametrize(
    "path",
    sorted((Path(__file__).parent / "stored").glob("format-[25]/*.input.parquet")),
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_every_kind_of_stored_model(path):
    model = load(str(path).replace(".input.parquet", ".seqpress"), verbose=False)
    cutoffs = {"as_of": "latest"} if getattr(model, "time", None) and not model.window else {}
    table = explain(model, path, summed, top=2, **cutoffs)
    vectors = model.set_output(transform="polars").transform(path, **cutoffs)[:, -model.dim :]
    first = table.filter(rank=1)
    np.testing.assert_allclose(first["prediction"], vectors.to_numpy().sum(1), atol=1e-3, rtol=1e-4)
    assert table["effect"].is_finite().all()
    assert (first["effect"] != 0).mean() > 0.7


def test_the_commands(run, model, events):
    model.save("m")
    Path("p.pkl").write_bytes(pickle.dumps(Ridge().fit(matrix(model, events), np.arange(40))))
    assert run("explain m events.csv --predictor p.pkl --top 2 -o reasons.csv")[0] == 0
    assert pl.read_csv("reasons.csv").shape == (80, 7)
    assert "amount" in run("importance m events.csv --predictor p.pkl")[1]
    assert "--predictor" in run("explain m events.csv")[0]
    assert "Cannot load" in run("explain m events.csv --predictor events.csv")[0]

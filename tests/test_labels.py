"""Labels that shape the vectors, and fits that continue a model."""

import copy
import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import assert_same, distance, make_events, make_series, quick
from sklearn.linear_model import RidgeCV

from seqpress import DenseAutoencoder, SeqpressError, TextAutoencoder, evaluate, load


def supervised(**settings):
    return quick("user", "at", label_weight=1.0, **settings)


def test_y_is_ignored_by_default(customers):
    events, labels, _ = customers
    with_y, without = (quick("user", "at").fit_transform(events, y) for y in (labels, None))
    assert distance(with_y, without) == 0


@pytest.mark.parametrize("kind", ["classes", "number"])
def test_labels_bring_out_what_a_narrow_vector_would_drop(kind):
    rng = np.random.default_rng(0)
    tokens = [rng.choice(list("abcdefghijklmnopqrst"), 30).tolist() for _ in range(500)]
    truth = np.array([item.count("q") for item in tokens], float)
    y = np.where(np.arange(500) < 300, truth if kind == "number" else truth > 1, np.nan)

    def held_out_fit(weight):
        x = quick(dim=4, label_weight=weight, label_kind=kind if weight else "auto").fit_transform(
            tokens, y
        )
        return RidgeCV().fit(x[:300], truth[:300]).score(x[300:], truth[300:])

    assert held_out_fit(3.0) > max(held_out_fit(0.0), held_out_fit(0.01)) + 0.3


def test_every_form_of_labels_gives_one_model(customers, tmp_path):
    events, labels, _ = customers
    known = labels.head(200).select("user", "stays")
    known.reverse().cast({"user": pl.Float64}).write_csv(tmp_path / "labels.csv")
    expected = supervised().fit_transform(events, known)
    series = pd.Series(known["stays"].to_numpy(), known["user"].to_numpy())
    for y in (dict(known.rows()), series, known.to_pandas(), tmp_path / "labels.csv"):
        assert_same(supervised().fit_transform(events, y), expected)
    model = supervised(label="stays")
    assert_same(model.fit_transform(events.join(known, "user", "left")), expected)
    assert "stays" not in model.preprocessor_.field_names
    assert_same(model.transform(events), expected)


def test_a_model_knows_whose_labels_it_saw(customers, tmp_path):
    events, labels, _ = customers
    supervised(label="stays").fit(events, labels.head(200)).save(tmp_path / "m")
    model = load(tmp_path / "m", verbose=False)
    assert model.saw_label(events).tolist() == [True] * 200 + [False] * 100
    assert "100 of 300 entities, without 200" in evaluate(model, events, labels).heading
    with pytest.raises(SeqpressError, match="inflated"):
        evaluate(model, events, labels.head(200))


def test_items_without_an_id_are_known_by_their_content():
    series = make_series(30)
    model = quick(label_weight=1.0).fit(series[:20], ["a", "b", None, "a"] * 5)
    assert (
        model.saw_label(series[::-1]).tolist()[::-1] == [True, True, False, True] * 5 + [False] * 10
    )


def test_a_label_after_as_of_is_not_read(customers):
    events, labels, _ = customers
    cut = dt.datetime(2024, 2, 20)
    rows = events.join(labels.select("user", "stays"), "user")
    flipped = rows.with_columns(stays=pl.col("stays") ^ (pl.col("at") >= cut))
    left, right = (supervised(label="stays").fit_transform(x, as_of=cut) for x in (rows, flipped))
    assert distance(left, right) == 0


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "needs labels"),
        ([0, 1] * 150, "keyed by id"),
        ({1: "a", 2: "a"}, "two different values"),
        ({"x": 1, "y": 0}, "No user .* matches"),
        (pl.DataFrame({"user": [1, 1, 2], "label": [0, 1, 0]}), "repeats with other values"),
        (pl.DataFrame({"user": [1, 2], "a": [0, 1], "b": [0, 1]}), "Say which column"),
        (pl.DataFrame({"user": [1, 2], "Amount": [0, 1]}), "one of the model's fields"),
    ],
)
def test_bad_labels(customers, y, message):
    with pytest.raises(SeqpressError, match=message):
        supervised().fit(customers[0], y)


def test_a_label_column_must_not_vary_within_an_entity(customers):
    with pytest.raises(SeqpressError, match="changes within an entity"):
        supervised(label="item").fit(customers[0])


def test_the_command_line_marks_seen_rows(run, events):
    pl.DataFrame({"user": range(30), "churn": [0, 1] * 15}).write_csv("labels.csv")
    small = "events.csv --id user --time at --dim 8 --hidden-size 8 --max-steps 4"
    assert run(f"embed {small} --labels labels.csv -o a.parquet --model m")[0] == 0
    assert run("transform m events.csv -o b.npy")[0] == 0
    for frame in (pl.read_parquet("a.parquet"), pl.read_csv("b.ids.csv")):
        assert frame["saw_label"].to_list() == [True] * 30 + [False] * 10
    assert run("fit events.csv --from m --model next --max-steps 2")[0] == 0
    assert load("next").saw_label(events).sum() == 30
    assert "cannot change" in run("fit events.csv --from m --model other --dim 9")[0]
    assert "does not apply" in run("fit events.csv --dense --model d --labels labels.csv")[0]


def test_a_continued_fit_moves_on_and_keeps_its_columns(customers):
    events, _, model = customers
    later = events.with_columns(pl.col("at") + dt.timedelta(days=60))
    continued = copy.deepcopy(model).set_params(warm_start=True, random_state=1).fit(later)
    afresh = quick("user", "at", max_steps=0, random_state=1).fit(later)
    first = [next(x for x in y.history_ if x["stage"] == "decoder") for y in (continued, afresh)]
    assert first[0]["validation_loss"] < first[1]["validation_loss"]
    assert list(continued.get_feature_names_out()) == list(model.get_feature_names_out())
    old = model.transform(events).drop("user")
    new = continued.transform(later).drop("user")
    alike = [np.corrcoef(a, b)[0, 1] for a, b in zip(old, new, strict=True)]
    assert 0.8 < np.mean(alike) < 1


@pytest.mark.parametrize(
    ("build", "data"),
    [
        (quick, make_series()),
        (lambda **x: DenseAutoencoder(2, **x), make_events().drop("at")),
        (lambda **x: TextAutoencoder(dim=8, hidden_size=8, **x), ["a b c", "b c d e", "c a"] * 9),
    ],
    ids=["series", "dense", "text"],
)
def test_every_estimator_continues(build, data, tmp_path):
    first = build(max_steps=40, verbose=False).fit(data)
    first.save(tmp_path / "m")
    again = load(tmp_path / "m", verbose=False).set_params(warm_start=True, max_steps=0).fit(data)
    assert np.corrcoef(*(x.transform(data).ravel() for x in (first, again)))[0, 1] > 0.95
    afresh = again.set_params(warm_start=False).fit(data)
    assert not np.allclose(afresh.transform(data), first.transform(data), atol=0.01)

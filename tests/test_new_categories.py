"""A continued fit learns the values that its model has not seen, and keeps those that it has."""

import copy
import datetime as dt
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from samples import START, assert_same, make_tables, quick
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_val_score

from seqpress import DenseAutoencoder, drift, load
from seqpress.preprocessing.fields import Category

TOPIC = np.arange(300) % 3


def news(day, articles=150):
    """Each reader keeps to a topic, and each day has articles of its own."""
    rng = np.random.default_rng(day)
    user = np.repeat(np.arange(300), 20)
    article = articles * day + 3 * rng.integers(articles // 3, size=len(user)) + TOPIC[user]
    minutes = (1440 * day + rng.integers(1440, size=len(user))) * np.timedelta64(1, "m")
    columns = {"user": user, "at": np.datetime64(START) + minutes, "article": article.astype(str)}
    return pl.DataFrame(columns | {"seconds": rng.lognormal(3, 1, len(user))})


def continued(model, data, **settings):
    return copy.deepcopy(model).set_params(warm_start=True, **settings).fit(data)


def topic_accuracy(model, events):
    vectors = model.transform(events, as_of="latest").drop("user").to_numpy()
    return cross_val_score(RidgeClassifier(), vectors, TOPIC).mean()


def test_new_articles_are_learned(tmp_path):
    first = quick("user", "at", dim=128).fit(news(0))
    assert topic_accuracy(first, news(1)) < 0.5
    continued(first, news(1)).save(tmp_path / "m")
    second = load(tmp_path / "m", verbose=False)
    assert drift(second, news(1))["unseen"].max() == 0
    assert topic_accuracy(second, news(1)) > 0.95
    assert second.get_feature_names_out().tolist() == first.get_feature_names_out().tolist()
    assert len(second.category_vectors("article")) == 300
    last = second.reconstruct(news(1)).group_by("user").last()
    assert (last["article"] == last["article_reconstructed"]).all()


def test_known_values_keep_their_columns_and_weights():
    events = news(0)
    first = quick("user", "at", dim=128).fit(events)
    newer = pl.concat([events, news(1)])
    second = continued(first, newer, max_steps=0)
    named = first.describe_columns().filter(pl.col("meaning").str.contains("article ="))
    named = named.filter(~pl.col("meaning").str.starts_with("learned"))["column"].to_list()
    assert len(named) > 10
    cutoff = START + dt.timedelta(days=1)
    assert_same(*(x.transform(events, as_of=cutoff)[named] for x in (first, second)))

    def embedding(model, value):
        field = model.preprocessor_.tables[""].fields.categories[0]
        table = model.embedder_.blocks[0].parameters["weights"]["events"]["embeddings"][0]
        return table[field.vocabulary.index(value)].tolist()

    assert embedding(second, "7") == embedding(first, "7")


def test_a_full_vocabulary_makes_room_but_keeps_what_is_pinned():
    field = Category("x", ["a", "b", "c"], "text")
    extended = field.extended(pl.Series(["d", "d", "b", "e", "e", "e", None]), {2}, most=4)
    assert extended.vocabulary == ["e", "d", "b", "c"]
    assert extended.codes_in(field).tolist() == [3, 3, 1, 2, 3, 4]
    numbered = Category("x", ["1"], "integer").extended(pl.Series(["1.0", "n/a"]), [])
    assert numbered.decode(np.arange(2)).to_list() == ["1", "n/a"]


def test_a_new_variable_gets_a_scale_of_its_own():
    def readings(sizes):
        rng = np.random.default_rng(0)
        names = rng.choice(list(sizes), 900)
        values = np.array([sizes[x] for x in names]) * rng.lognormal(0, 0.1, 900)
        return pl.DataFrame({"user": np.arange(900) // 10, "variable": names, "value": values})

    first = quick("user").fit(readings({"pulse": 70, "salt": 0.1}))
    newer = readings({"cells": 1e6, "pulse": 70, "salt": 0.1})
    assert np.abs(continued(first, newer).encode(newer).tables[""].rows.numbers).max() < 4


def test_several_tables_and_flat_rows():
    tables = make_tables(100)
    newer = tables | {
        "users": tables["users"].with_columns(pl.col("plan").replace("free", "trial"))
    }
    model = continued(quick("user", "at").fit(tables), newer)
    assert "trial" in model.category_vectors("plan")["plan"]
    rows, newer_rows = (x["users"].select("plan", "age") for x in (tables, newer))
    for tied in (True, False):
        dense = DenseAutoencoder(4, tied=tied, max_steps=300, verbose=False).fit(rows)
        assert (
            continued(dense, newer_rows).reconstruct(newer_rows)["plan"].equals(newer_rows["plan"])
        )


@pytest.mark.parametrize(
    "name", ["format-2/two_layers", "format-4/forecast", "format-2/plain_two_layers"]
)
def test_a_stored_model_learns_them_too(name):
    path = Path(__file__).parent / "stored" / name
    events = pl.read_parquet(path.with_suffix(".input.parquet"))
    events = events.with_columns(pl.col("variable").replace("salt", "sugar"))
    model = continued(load(path.with_suffix(".seqpress"), verbose=False), events)
    assert "sugar" in model.category_vectors("variable")["variable"]
    assert model.transform(events).drop("user").to_numpy().std() > 0

"""An id of several columns gives what one column of the joined ids gives."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from samples import assert_same, quick

import seqpress
from seqpress import DenseAutoencoder, SeqpressError, TextAutoencoder
from seqpress.inputs import partitions

ID = ["shop", "number"]


def split(frame):
    """Users 0 and 1 share a number, and differ in their shop."""
    shop = pl.when(pl.col("user") % 2 == 0).then(pl.lit("north")).otherwise(pl.lit("east"))
    return frame.select(
        shop.alias("shop"), (pl.col("user") // 2).alias("number"), pl.exclude("user")
    )


def joined(frame):
    return frame.select(pl.concat_str(ID, separator="/").alias("user"), pl.exclude(ID))


@pytest.fixture(scope="module")
def fitted(events):
    return quick(ID, "at").fit(split(events))


def test_the_vectors_are_those_of_one_joined_column(events, fitted, tmp_path):
    vectors = fitted.transform(split(events))
    assert vectors.columns[:2] == ID
    assert vectors[ID].rows() == split(events)[ID].unique().sort(ID).rows()
    twin = quick("user", "at").fit_transform(joined(split(events)))
    assert_same(joined(vectors).sort("user"), twin)
    fitted.save(tmp_path / "model")
    assert_same(seqpress.load(tmp_path / "model").transform(split(events)), vectors)


def test_parts_that_spell_the_same_text_stay_apart():
    log = pl.DataFrame({"a": ["x/y", "x"], "b": ["z", "y/z"], "t": [1, 2], "item": ["p", "q"]})
    model = quick(["a", "b"], "t").fit(log)
    cutoffs = log.select("a", "b", as_of=9)
    assert_same(model.transform(log, as_of=cutoffs).drop("as_of"), model.transform(log))


@pytest.mark.parametrize("in_parts", [False, True])
def test_files_and_a_table_of_cutoffs(events, fitted, tmp_path, monkeypatch, in_parts):
    if in_parts:
        monkeypatch.setattr(partitions, "LARGE", 50)
        monkeypatch.setattr(partitions, "EVENTS", 120)
    cutoffs = split(pl.DataFrame({"user": [3, 2, 99], "as_of": dt.date(2024, 3, 1)}))
    text = split(events).write_csv().replace("north,", " north ,") + "\n\n"
    (tmp_path / "log.csv").write_text(text, "utf-8")
    assert_same(fitted.transform(tmp_path / "log.csv"), fitted.transform(split(events)))
    expected = fitted.transform(split(events), as_of=cutoffs)
    assert expected[ID].rows() == [("east", 1), ("east", 49), ("north", 1)]
    assert_same(fitted.transform(tmp_path / "log.csv", as_of=cutoffs), expected)


def test_a_missing_part_is_named(events, fitted):
    log = split(events)
    with pytest.raises(SeqpressError, match='no column "shop"'):
        fitted.transform(log.drop("shop"))
    with pytest.raises(SeqpressError, match='"number" is empty in 1 of'):
        fitted.transform(log.with_columns(log["number"].clone().scatter(5, None)))


def test_labels_in_every_form(customers):
    events, labels, _ = customers
    table = split(labels).drop("spend")
    by_tuple = {(shop, number): stays for shop, number, stays in table.rows()}
    series = table.to_pandas().set_index(ID)["stays"]
    first, *others = (
        quick(ID, "at", label_weight=1).fit_transform(split(events), y)
        for y in (table, by_tuple, series)
    )
    for vectors in others:
        assert_same(vectors, first)
    model = quick(ID, "at").fit(split(events))
    assert seqpress.evaluate(model, split(events), table, folds=2).scores["score"].min() > 0.7


def test_every_result_has_the_columns(events, fitted, tmp_path):
    log = split(events)
    vectors = fitted.transform(log)
    results = [
        fitted.reconstruct(log),
        fitted.anomaly_score(log),
        fitted.inverse_transform(vectors),
        seqpress.anomalies(fitted, log),
        seqpress.aggregates(fitted, log),
        seqpress.similar(vectors, ("east", 3)),
    ]
    assert all(result.columns[:2] == ID for result in results)
    assert seqpress.similar(vectors, "east/3").equals(results[-1])
    assert ("east", 3) not in seqpress.similar(vectors, "east/3", top=99)[ID].rows()
    assert len(seqpress.similar(vectors, "east/3", top=99)) == 39
    seqpress.report(fitted, log, tmp_path / "report.html")


def test_rows_and_texts():
    table = split(pl.DataFrame({"user": range(8), "x": np.arange(8) / 3, "words": "a b"}))
    for model in (DenseAutoencoder(id=ID), TextAutoencoder("words", ID, dim=8)):
        vectors = model.set_params(max_steps=1, verbose=False).fit_transform(table)
        assert vectors[ID].equals(table[ID])


def test_the_command_line(run, events, fitted):
    split(events).write_csv("log.csv")
    code, printed = run("embed log.csv --id shop --id number --time at --max-steps 0 -o v.csv")
    assert code == 0, printed
    assert pl.read_csv("v.csv")[ID].equals(fitted.transform(split(events))[ID])

"""An id keeps its type and its spelling, and entities are never merged or made up."""

import datetime as dt

import polars as pl
import pytest
from samples import assert_same, quick

from seqpress import DenseAutoencoder, SeqpressError, TextAutoencoder, load

USER = pl.col("user")


def with_ids(events, ids, path):
    events.head(len(ids)).with_columns(user=pl.Series(ids)).write_csv(path)
    return path


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (["10", "9"], [9, 10]),
        (["10.0", "9", "9.0"], [9, 10]),
        (["1.0", "1.1"], ["1.0", "1.1"]),
        (["007", "7"], ["007", "7"]),
        (
            ["1234567890123456789", "1234567890123456788"],
            [1234567890123456788, 1234567890123456789],
        ),
        (["99999999999999999999", "1"], ["1", "99999999999999999999"]),
        (["b", "NA"], ["NA", "b"]),
    ],
)
def test_a_text_files_ids_are_integers_only_if_they_round_trip(events, ids, expected, tmp_path):
    path = with_ids(events, ids, tmp_path / "e.csv")
    assert quick("user", "at", max_steps=0).fit_transform(path)["user"].to_list() == expected


@pytest.mark.parametrize(
    "dtype", [pl.String, pl.Categorical, pl.Int32, pl.Float64, pl.Decimal(10, 0)], ids=str
)
@pytest.mark.parametrize("lazy", [False, True])
def test_a_typed_id_keeps_its_type(model, events, dtype, lazy, monkeypatch):
    monkeypatch.setattr("seqpress.inputs.partitions.LARGE", 50)
    monkeypatch.setattr("seqpress.inputs.partitions.EVENTS", 200)
    typed = events.with_columns(USER.cast(pl.String).cast(dtype))
    vectors = quick("user", "at").fit_transform(typed.lazy() if lazy else typed)
    assert vectors["user"].dtype == dtype
    assert vectors["user"].is_sorted()
    numbered = vectors.with_columns(USER.cast(pl.String).cast(pl.Float64).cast(pl.Int64))
    assert_same(numbered.sort("user"), model.transform(events))


@pytest.mark.parametrize("kind", ["events", "dense", "text"])
def test_the_fitted_type_holds_for_later_text_files(events, tmp_path, kind):
    model = {
        "events": quick("user", "at", max_steps=0),
        "dense": DenseAutoencoder(id="user", max_steps=0, verbose=False),
        "text": TextAutoencoder("item", "user", dim=4, max_steps=0, verbose=False),
    }[kind]
    words = with_ids(events, ["7", "8", "x9"], tmp_path / "words.csv")
    digits = with_ids(events, ["7", "8"], tmp_path / "digits.csv")
    model.fit(words).save(tmp_path / "m")
    assert load(tmp_path / "m").transform(digits)["user"].to_list() == ["7", "8"]
    assert model.fit(digits).transform(digits)["user"].to_list() == [7, 8]
    with pytest.raises(SeqpressError, match=r'no number like the other ids.*\("x9"\)'):
        model.transform(words, **{"as_of": "latest"} if kind == "events" else {})


def test_files_of_integer_and_of_float_ids_merge_no_entities(model, events, tmp_path):
    large = events.with_columns(USER + 10**18)
    small = events.head(3).with_columns(user=pl.lit(5))
    large.write_parquet(tmp_path / "a.parquet")
    small.cast({"user": pl.Float64}).write_parquet(tmp_path / "b.parquet")
    expected = model.transform(pl.concat([large, small], how="vertical_relaxed"))
    assert len(expected) == 41
    assert_same(model.transform(tmp_path), expected)

    large.cast({"user": pl.Float64}).write_parquet(tmp_path / "b.parquet")
    rounded = with_ids(events, ["1.23457E+17", "5"], tmp_path / "_sheet.csv")
    for data in (tmp_path, large.cast({"user": pl.Float64}), rounded):
        with pytest.raises(SeqpressError, match="has lost digits"):
            quick("user", "at").fit(data)


@pytest.mark.parametrize("dtype", [pl.Int64, pl.String])
def test_an_as_of_files_ids_match_the_events(model, events, tmp_path, dtype):
    events = events.cast({"user": dtype})
    (tmp_path / "moments.csv").write_text("user,as_of\n7.0,2024-03-01\n12.0,2024-03-01\n")
    table = pl.DataFrame({"user": [7, 12], "as_of": dt.datetime(2024, 3, 1)}).cast({"user": dtype})
    assert_same(
        model.transform(events, as_of=tmp_path / "moments.csv"),
        model.transform(events, as_of=table),
    )


def test_an_as_of_table_that_has_lost_leading_zeros_is_refused(model, events):
    padded = events.with_columns(USER.cast(pl.String).str.zfill(2))
    table = pl.DataFrame({"user": [12, 7], "as_of": dt.date(2024, 3, 1)})
    with pytest.raises(SeqpressError, match="lost its leading zeros in 1 of 2 rows"):
        model.transform(padded, as_of=table)


@pytest.mark.parametrize("mark", ["NA", "nan", "NULL", "<NA>", "?"])
def test_a_mark_among_integer_ids_is_an_empty_id(model, events, tmp_path, mark):
    path = with_ids(events, ["1", mark, "2"], tmp_path / "e.csv")
    for method in (model.transform, quick("user", "at").fit):
        for data in (path, pl.read_csv(path)):
            with pytest.raises(SeqpressError, match='"user" is empty in 1 of 3 rows'):
                method(data)

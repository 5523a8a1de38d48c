"""as_of, lookback, and the ways of writing a time."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import assert_same, distance, long_table, make_series, quick

from seqpress import SeqpressError, load

AT = pl.col("at")
MARCH = dt.datetime(2024, 3, 1)


@pytest.mark.parametrize(
    "as_of",
    [
        "2024-03-01",
        "2024/3/1",
        "2024-03-01T00:00:00",
        "2024-03-01 01:00+01:00",
        20240301,
        MARCH.date(),
        np.datetime64("2024-03-01"),
        pd.Timestamp("2024-03-01"),
    ],
    ids=repr,
)
def test_spellings_of_as_of(model, events, as_of):
    assert model.transform(events, as_of=as_of).equals(model.transform(events, as_of=MARCH))


def test_an_event_at_as_of_is_left_out_and_its_entity_is_counted(model, events, caplog):
    two = events.head(2).with_columns(
        user=pl.Series([1, 2]), at=pl.Series([MARCH, MARCH - dt.timedelta(microseconds=1)])
    )
    with caplog.at_level("INFO", "seqpress"):
        assert model.transform(two, as_of="2024-03-01")["user"].to_list() == [2]
    assert "Left out 1 of 2 entities" in caplog.text


def test_as_of_before_everything(model, events):
    assert model.transform(events, as_of="2020-01-01").shape == (0, 33)
    assert model.anomaly_score(events, as_of="2020-01-01").shape == (0, 2)
    assert model.reconstruct(events, as_of="2020-01-01").is_empty()
    with pytest.raises(SeqpressError, match="no events to learn from"):
        quick("user", "at").fit(events, as_of="2020-01-01")


def test_a_table_gives_one_vector_per_row(model, events, tmp_path):
    days = [
        dt.date(2024, 4, 1),
        MARCH.date(),
        MARCH.date(),
        MARCH.date(),
        dt.date(2020, 1, 1),
        MARCH.date(),
    ]
    table = pl.DataFrame({"user": [3, 3, 0, 999, 0, 0], "as_of": days, "churned": 1})
    vectors = model.transform(events, as_of=table)
    assert vectors.select("user", "as_of").equals(table.drop("churned").sort("user", "as_of"))
    for day in days[:2]:
        expected = model.transform(events, as_of=day).filter(user=3)
        assert_same(vectors.filter(user=3, as_of=day).drop("as_of"), expected)
    assert_same(vectors[0, 2:], vectors[-1, 2:])  # the empty history, of a known and an unknown id
    assert np.isfinite(vectors[0, 2:].to_numpy()).all()
    assert vectors["seq_count"].arg_min() == 0
    assert vectors["seq_recency"].arg_max() == 0

    table.write_csv(tmp_path / "moments.csv")
    assert_same(model.transform(events, as_of=str(tmp_path / "moments.csv"))[:, 2:], vectors[:, 2:])


def test_fitting_on_a_table_learns_only_from_its_histories(events):
    table = pl.DataFrame({"user": range(30), "as_of": [MARCH + dt.timedelta(i) for i in range(30)]})
    visible = events.join(table, on="user").filter(pl.col("as_of") > AT).drop("as_of")
    full, cut = (quick("user", "at").fit_transform(x, as_of=table) for x in (events, visible))
    assert full.equals(cut)


def test_lookback_bounds_the_history(model, events, tmp_path):
    recent = events.filter(AT.is_between(MARCH - dt.timedelta(20), MARCH))
    expected = model.transform(recent, as_of=MARCH)
    for lookback in ("20d", "480h", dt.timedelta(20)):
        assert model.transform(events, as_of=MARCH, lookback=lookback).equals(expected)
    table = expected.select("user", as_of=MARCH)
    assert_same(model.transform(events, as_of=table, lookback="20d").drop("as_of"), expected)

    quick("user", "at", lookback=dt.timedelta(20)).fit(events, as_of=MARCH).save(tmp_path / "m")
    stored = load(tmp_path / "m", verbose=False).transform(events, as_of=MARCH)
    assert stored["user"].equals(expected["user"])


def test_last_months_model_serves_this_months_data(model, events):
    weeks = dt.timedelta(weeks=60)
    later = model.transform(events.with_columns(AT + weeks), as_of=MARCH + weeks)
    assert_same(later, model.transform(events, as_of=MARCH))


def test_data_that_ends_elsewhere(model, events, caplog):
    later = events.with_columns(AT + dt.timedelta(weeks=2))
    with pytest.raises(SeqpressError, match="Pass as_of"):
        model.transform(later)
    with caplog.at_level("INFO", "seqpress"):
        assert_same(model.transform(later, as_of="latest"), model.transform(events))
        model.transform(events.filter(AT < MARCH))
    assert f'as_of "latest" is {later["at"].max()}' in caplog.text
    assert "Ages count from the latter" in caplog.text
    assert len(model.transform(events.with_columns(AT + dt.timedelta(2)))) == 40


def test_recency_follows_as_of(model, events):
    soon, late = (
        model.transform(events, as_of=x)["seq_recency"] for x in ("2024-04-20", "2024-06-01")
    )
    assert (late > soon).all()


@pytest.mark.parametrize(
    "spelling",
    [
        AT.cast(pl.Datetime("ms")),
        AT.cast(pl.Datetime("ns")),
        AT.dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Shanghai"),
        AT.dt.epoch("s"),
        AT.dt.epoch("ms"),
        AT.dt.epoch("s").cast(pl.String),
        AT.dt.to_string("%Y/%-m/%-d %-H:%M"),
        AT.dt.to_string("%Y-%m-%dT%H:%M:%SZ"),
        AT.dt.to_string("%Y-%m-%d %H:%M:%S").str.strip_suffix(" 00:00:00"),
    ],
    ids=str,
)
def test_spellings_of_a_time_column(model, events, spelling):
    assert_same(model.transform(events.with_columns(spelling)), model.transform(events))


def test_the_zone_is_stored_with_the_model(events):
    zoned = events.with_columns(AT.dt.replace_time_zone("Asia/Shanghai"))
    model = quick("user", "at").fit(zoned)
    expected = model.transform(zoned, as_of="2024-03-01T00:00+08:00")
    for same in (events, zoned.with_columns(AT.dt.convert_time_zone("America/Lima"))):
        assert_same(model.transform(same, as_of="2024-03-01"), expected)
    assert_same(expected, quick("user", "at").fit(events).transform(events, as_of=MARCH))


def test_unix_time_is_calendar_time_unless_overridden(model, events):
    unix = events.with_columns(AT.dt.epoch("s"))
    assert_same(quick("user", "at").fit_transform(unix), model.transform(events))
    assert "a step number" in quick("user", "at", time_unit="step").fit(unix).describe()


def test_other_numbers_are_used_as_they_are(events):
    steps = events.with_columns((AT - AT.min()).dt.total_hours())
    model = quick("user", "at").fit(steps)
    assert "seq_recency" not in model.get_feature_names_out()
    assert distance(model.transform(steps.with_columns(AT + 5000)), model.transform(steps)) > 0.1
    assert model.transform(steps, as_of=1000).equals(model.transform(steps.filter(AT < 1000)))
    with pytest.raises(SeqpressError, match="holds dates"):
        model.transform(steps, as_of="2024-03-01")


def test_the_kind_survives_a_missing_day():
    days = long_table(make_series()).with_columns(t=MARCH + pl.duration(days="t"))
    gappy = days.filter(pl.col("t").dt.day() != 17)
    model = quick("id", "t").fit(gappy)
    assert "regular series" in model.describe()
    full, lacking = (model.transform(x).drop("id").to_numpy() for x in (days, gappy))
    assert np.corrcoef(full.ravel(), lacking.ravel())[0, 1] > 0.9
    assert "event sequences" in quick("id", "t", kind="events").fit(days).describe()


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["2024-01-05", None], "is empty in 1 of 2 rows, first in row 2"),
        (["2024-01-05", "soon"], r'is not a time in 1 of 2 rows, first in row 2 \("soon"\)'),
        (["01/02/2024", "02/02/2024"], "--day-first"),
        (["2024-01-05 10:00Z", "2024-01-05 11:00"], "has no time zone"),
        ([1.0, 2.0], "the model needs dates"),
    ],
)
def test_bad_times(model, events, times, message):
    with pytest.raises(SeqpressError, match=message):
        model.transform(events.head(2).with_columns(at=pl.Series(times)))


@pytest.mark.parametrize(
    "arguments", [{"as_of": "yesterday"}, {"lookback": "a month"}, {"lookback": 30}]
)
def test_bad_cutoffs(model, events, arguments):
    with pytest.raises(SeqpressError, match=f"{next(iter(arguments))} must be"):
        model.transform(events, **arguments)


def test_windows_with_tied_times_do_not_depend_on_row_order(events, monkeypatch):
    monkeypatch.setattr("seqpress.data.sampling.choose", lambda ids, *_: np.arange(0, len(ids), 3))
    left, right = (
        quick("user", "at", window=3, max_steps=0).fit_transform(x)
        for x in (events, events.reverse())
    )
    assert_same(left, right)

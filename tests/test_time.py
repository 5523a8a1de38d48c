"""as_of, lookback, and the ways of writing a time."""

import datetime as dt
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import feather, parquet
from samples import assert_same, distance, long_table, make_series, quick

from seqpress import SeqpressError, evaluate, load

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
    monkeypatch.setattr(
        "seqpress.inputs.sampling.choose", lambda ids, *_: np.arange(0, len(ids), 3)
    )
    left, right = (
        quick("user", "at", window=3, max_steps=0).fit_transform(x)
        for x in (events, events.reverse())
    )
    assert_same(left, right)


def two_years(users=200, events=20):
    """A log of noise from 2022 to 2023, and 30 more days."""
    rng = np.random.default_rng(0)
    seconds = rng.integers(760 * 86_400, size=users * events) * np.timedelta64(1, "s")
    return pl.DataFrame(
        {
            "user": rng.integers(users, size=len(seconds)),
            "at": np.datetime64("2022-01-01", "us") + seconds,
            "amount": rng.lognormal(size=len(seconds)),
        }
    )


NEW_YEAR = dt.datetime(2024, 1, 1)


@pytest.mark.parametrize("form", ["moment", "table", "step"])
def test_events_after_the_fits_cutoff_need_as_of(form, tmp_path):
    log = two_years()
    as_of = {"moment": NEW_YEAR, "step": 730}.get(form)
    if form == "table":
        as_of = pl.DataFrame({"user": [1, 2], "as_of": [NEW_YEAR, dt.datetime(2024, 2, 1)]})
    if form == "step":
        log = log.with_columns((AT - dt.datetime(2022, 1, 1)).dt.total_days())
    model = quick("user", "at", max_steps=0)
    expected = model.fit_transform(log, as_of=as_of)
    model.save(tmp_path / "m")
    model = load(tmp_path / "m", verbose=False)
    labels = {user: user % 2 for user in range(200)}
    for use in (model.transform, model.anomaly_score, lambda x: evaluate(model, x, labels)):
        with pytest.raises(SeqpressError, match=r"(?s)fitted on the events before.*Pass as_of"):
            use(log)
    if form != "table":
        assert_same(model.transform(log.filter(as_of > AT)), expected)


def test_an_earlier_formats_model_knows_its_cutoff():
    path = Path(__file__).parent / "stored" / "format-2" / "zone_and_lookback.seqpress"
    log = pl.read_parquet(path.with_suffix(".input.parquet"))
    second_of_may = dt.datetime(2024, 5, 2, tzinfo=ZoneInfo("Europe/Berlin"))
    with pytest.raises(SeqpressError, match="events before 2024-05-01"):
        load(path).transform(log.filter(second_of_may > AT))


@pytest.mark.parametrize("days", [1, 30])
@pytest.mark.parametrize("change", ["none", "stray row", "day numbers", "only the new days"])
def test_a_log_that_has_grown_needs_as_of(days, change):
    log = two_years()
    settings = {}
    end = NEW_YEAR
    later_end = NEW_YEAR + dt.timedelta(days)
    if change == "stray row":
        log = pl.concat([log, log.head(1).with_columns(at=dt.datetime(1970, 1, 1))])
    if change == "day numbers":
        log = log.with_columns((AT - dt.datetime(2022, 1, 1)).dt.total_days())
        settings = {"lookback": 30}
        end = 730
        later_end = 730 + days
    model = quick("user", "at", max_steps=0, **settings).fit(log.filter(end > AT))
    grown = log.filter(later_end > AT)
    if change == "only the new days":
        grown = grown.filter(end <= AT)
    with pytest.raises(SeqpressError, match="Pass as_of"):
        model.transform(grown)
    assert len(model.transform(grown, as_of="latest"))


@pytest.mark.parametrize("unit", ["1s", "1d"])
@pytest.mark.parametrize(("users", "folds"), [(10, 2), (200, 5), (200, 2)])
def test_a_split_by_entity_needs_no_as_of(users, folds, unit):
    log = two_years(users).with_columns(AT.dt.truncate(unit))
    for fold in range(folds):
        held_out = pl.col("user") % folds == fold
        for train in (~held_out, held_out):
            model = quick("user", "at", max_steps=0).fit(log.filter(train))
            whole = model.transform(log)
            assert_same(model.transform(log.filter(~train)), whole.filter(~train))


OFFSETS = {"Asia/Shanghai": "+08:00", "Asia/Kolkata": "+05:30", "America/New_York": None}


def local(events, zone):
    """Every half hour before and after midnight has an entity whose only event lies there."""
    edge = events.head(48).with_columns(
        user=100 + pl.int_range(48), at=MARCH + pl.duration(minutes=30 * pl.int_range(-24, 24))
    )
    zoned = AT.dt.replace_time_zone(zone, non_existent="null")
    return pl.concat([events, edge]).with_columns(zoned).drop_nulls("at")


@pytest.mark.parametrize("zone", OFFSETS)
def test_a_bare_as_of_is_midnight_on_the_files_own_clock(model, events, tmp_path, zone):
    zoned = local(events, zone)
    zoned.write_csv(tmp_path / "e.csv", datetime_format="%Y-%m-%dT%H:%M:%S%:z")
    expected = quick("user", "at").fit_transform(zoned, as_of="2024-03-01")
    assert expected["user"].max() == 123
    assert_same(quick("user", "at").fit_transform(tmp_path / "e.csv", as_of="2024-03-01"), expected)
    for data in (tmp_path / "e.csv", zoned):  # the model's own times had no zone
        assert model.transform(data, as_of=20240301)["user"].equals(expected["user"])
    table = pl.DataFrame({"user": [123, 124], "as_of": MARCH.date()})
    counts = model.transform(tmp_path / "e.csv", as_of=table)["seq_count"]
    assert counts[0] > counts[1]


@pytest.mark.parametrize("form", ["pandas", "arrow", "e.parquet", "e.arrow"])
@pytest.mark.parametrize("zone", list(OFFSETS)[:2])
def test_a_fixed_offset_is_a_zone(events, tmp_path, zone, form):
    zoned = local(events, zone)
    data = zoned.to_pandas()
    data["at"] = data["at"].dt.tz_convert(OFFSETS[zone])
    if form != "pandas":
        data = pa.Table.from_pandas(data)
    if "." in form:
        (parquet.write_table if "parquet" in form else feather.write_feather)(data, tmp_path / form)
        data = tmp_path / form
    expected = quick("user", "at").fit_transform(zoned, as_of="2024-03-01")
    vectors = quick("user", "at").fit_transform(data, as_of="2024-03-01")
    assert_same(pl.DataFrame(vectors), expected)


def test_a_bare_as_of_among_several_zones_is_refused(model, events):
    offset = pl.when(pl.col("user") % 2 == 0).then(pl.lit("+08:00")).otherwise(pl.lit("-05:00"))
    mixed = events.with_columns(AT.dt.to_string("%Y-%m-%d %H:%M:%S") + offset)
    with pytest.raises(SeqpressError, match=r"(?s)several zones.*with its zone"):
        model.transform(mixed, as_of="2024-03-01")
    assert len(model.transform(mixed, as_of="2024-03-01T00:00+08:00")) > 30


def test_sparks_int96_timestamps_are_instants(events, tmp_path):
    zoned = local(events, "Asia/Shanghai")
    model = quick("user", "at").fit(zoned)
    parquet.write_table(
        zoned.to_arrow(),
        tmp_path / "e.parquet",
        use_deprecated_int96_timestamps=True,
        store_schema=False,
    )
    assert_same(
        model.transform(tmp_path / "e.parquet", as_of="2024-03-01"),
        model.transform(zoned, as_of="2024-03-01"),
    )


def packed(pattern):
    return AT.dt.to_string(pattern).cast(pl.Int64)


def since(year, unit="days"):
    return getattr((AT - dt.datetime(year, 1, 1)).dt, f"total_{unit}")()


@pytest.mark.parametrize("as_of", [20240301, "2024-03-01", 20240301000000])
@pytest.mark.parametrize("pattern", ["%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S"])
def test_packed_digits_are_calendar_time(events, pattern, as_of):
    assert_same(
        quick("user", "at").fit_transform(events.with_columns(packed(pattern)), as_of=as_of),
        quick("user", "at").fit_transform(events, as_of=MARCH),
    )


def test_a_zero_among_unix_times_is_1970(events):
    stray = pl.concat([events, events.head(1).with_columns(at=dt.datetime(1970, 1, 1))])
    assert_same(
        quick("user", "at").fit_transform(stray.with_columns(AT.dt.epoch("s")), as_of=20240301),
        quick("user", "at").fit_transform(stray, as_of=MARCH),
    )


@pytest.mark.parametrize(
    ("column", "unit", "as_of", "own"),
    [
        (packed("%y%m%d"), None, 20240301, 240301),
        (packed("%y%m%d"), None, 202403, 240301),
        (packed("%Y%m"), None, 20240301, 202403),
        (packed("%Y%m"), None, 240301, 202403),
        (since(1900) + 2, None, 20240301, 45352),
        (since(1960), None, 45352, 23436),
        (since(1960), "s", "2024-03-01", None),
        (since(1960, "seconds"), None, "2024-03-01", None),
        (since(2001, "seconds"), None, "2024-03-01", None),
        (since(2024), None, 20240301, 60),
        (since(2024), None, 1709251200, 60),
        (AT.dt.epoch("s"), None, 240301, 20240301),
        (AT.dt.epoch("s"), None, 2024030100, 20240301),
    ],
    ids=str,
)
def test_a_cutoff_on_another_scale_is_refused(events, column, unit, as_of, own):
    log = events.with_columns(column)
    model = quick("user", "at", time_unit=unit, max_steps=0).fit(log)
    table = pl.DataFrame({"user": [1, 2], "as_of": [as_of] * 2})
    for method, cutoff in [(model.transform, as_of), (model.transform, table), (model.fit, as_of)]:
        with pytest.raises(SeqpressError, match=r'does not count time as "at" does'):
            method(log, as_of=cutoff)
    if own:
        assert len(model.reconstruct(log, as_of=own)) == (events["at"] < MARCH).sum()


def test_a_given_unit_holds_whatever_the_numbers_look_like(events):
    offsets = events.with_columns(since(2024, "seconds") * 100 + 10**9)
    model = quick("user", "at", time_unit="ms").fit(offsets)
    dates = offsets.with_columns(pl.from_epoch("at", "ms"))
    assert_same(model.transform(offsets), quick("user", "at").fit_transform(dates))


@pytest.mark.parametrize("form", ["frame", "file"])
def test_labels_with_a_moment_are_predicted_from_earlier_events_alone(form, tmp_path):
    log = two_years()
    labels = log.group_by("user").agg(churned=AT.max() < NEW_YEAR, as_of=NEW_YEAR).sort("user")
    model = quick("user", "at", max_steps=0).fit(log)
    expected = evaluate(model, log, labels.drop("as_of"), as_of=NEW_YEAR, folds=3)
    assert expected.scores["score"].max() < 0.65  # the log is noise
    if form == "file":
        labels.rename({"as_of": "As Of"}).write_csv(tmp_path / "labels.csv")
        labels = tmp_path / "labels.csv"
    for as_of in (None, "2024-01-01"):
        scores = evaluate(model, log, labels, as_of=as_of, folds=3).scores
        assert_same(scores.head(4), expected.scores.head(4))
    for as_of in ("latest", "2024-01-20"):
        with pytest.raises(SeqpressError, match='"as_of" of the labels says otherwise'):
            evaluate(model, log, labels, as_of=as_of)

    supervised = quick("user", "at", max_steps=0, label_weight=1.0)
    assert supervised.fit_transform(log, labels).equals(
        supervised.fit_transform(log.filter(AT < NEW_YEAR), labels)
    )


def test_a_straggler_may_be_held_out_but_is_no_batch_by_itself():
    log = two_years(users=2000).filter(AT < NEW_YEAR)
    model = quick("user", "at", max_steps=0).fit(log.filter(pl.col("user") >= 400))
    straggler = log.head(1).with_columns(user=pl.lit(0, pl.Int64), at=NEW_YEAR + dt.timedelta(5))
    assert len(model.transform(pl.concat([log.filter(pl.col("user") < 400), straggler]))) == 400
    with pytest.raises(SeqpressError, match="Pass as_of"):
        model.transform(straggler)

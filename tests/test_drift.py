"""Broken inputs raise an alarm, and samples of sound ones do not."""

import datetime as dt
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from samples import START, make_series, make_tables, quick

from seqpress import DenseAutoencoder, SeqpressError, TextAutoencoder, drift, load
from seqpress.inputs import partitions

CUT = START + dt.timedelta(days=70)
LAST_DAY = pl.col("at") >= START + dt.timedelta(days=99)
END = START + dt.timedelta(days=100)


@pytest.fixture(scope="module")
def shop():
    """Users differ in pace, taste and spending, and nobody buys on a Sunday."""
    rng = np.random.default_rng(0)
    user = np.repeat(np.arange(600), rng.lognormal(3, 0.8, 600).astype(int) + 1)
    events = pl.DataFrame(
        {
            "user": user,
            "at": np.datetime64(START) + (rng.uniform(0, 100, len(user)) * 864e8).astype(int),
            "item": ((user + rng.geometric(0.3, len(user))) % 30).astype(str),
            "country": np.array(["de", "fr", "jp"])[user % 3],
            "price": rng.lognormal(rng.normal(2, 0.5, 600)[user], 0.4).round(2),
        }
    )
    events = events.filter(pl.col("at").dt.weekday() < 7)
    return events, quick("user", "at", max_steps=0).fit(events, as_of=CUT)


def drifted(model, data, **arguments):
    return dict(drift(model, data, **arguments).filter("drifted")["column", "reason"].rows())


def test_sound_data_and_its_evidence(shop):
    events, model = shop
    table = drift(model, events)
    assert table["column"].to_list() == ["at", "item", "country", "price"]
    assert not table["drifted"].any()
    fitted = events.filter(pl.col("at") < CUT)["price"].median()
    assert table["median_fit"][-1] == pytest.approx(fitted, rel=0.03)


@pytest.mark.parametrize(
    ("change", "column", "words"),
    [
        (pl.col("price") * 100, "price", "change of unit"),
        (pl.col("price") * 0, "price", "100% of its values are zero"),
        (pl.lit(None).alias("price"), "price", "100% of its values are missing"),
        (pl.lit(None).alias("item"), "item", "missing"),
        (pl.lit("de").alias("country"), "country", "other categories"),
        (pl.col("item") + (pl.col("user") % 3).cast(str).replace("0", ""), "item", "unknown"),
        (pl.col("price") * (1 + 99 * LAST_DAY), "price", "in the last day"),
    ],
)
def test_a_broken_column(shop, change, column, words):
    events, model = shop
    found = drifted(model, events.with_columns(change), as_of=END)
    assert list(found) == [column]
    assert words in found[column]


@pytest.mark.parametrize("day", ["2024-02-06", "2024-03-27", "2024-04-09"])
def test_a_day_without_events(shop, day):
    events, model = shop
    left = events.filter(pl.col("at").dt.date().cast(str) != day)
    assert drifted(model, left, as_of=END)["at"].startswith(f"no events on {day}")


def test_a_local_day_without_events(shop):
    events = shop[0].with_columns(pl.col("at").dt.replace_time_zone("Asia/Tokyo"))
    left = events.filter(pl.col("at").dt.date() != dt.date(2024, 2, 6))
    model = quick("user", "at", max_steps=0).fit(events)
    assert drifted(model, left)["at"].startswith("no events on 2024-02-06")


def test_a_flood_of_events_and_a_lasting_fall(shop):
    events, model = shop
    flood = [events.filter(LAST_DAY).with_columns(pl.col("user") + 600 * i) for i in range(1, 9)]
    assert list(drifted(model, pl.concat([events, *flood]), as_of=END)) == ["at"]
    is_kept = (pl.col("at") < CUT + dt.timedelta(days=20)) | (pl.col("user") % 4 == 0)
    assert list(drifted(model, events.filter(is_kept), as_of=END)) == ["at"]
    assert "no row" in drifted(model, events.head(0))["at"]


def test_samples_raise_no_alarm(shop):
    events, model = shop
    rng = np.random.default_rng(0)
    alarms = 0
    for seed, share in enumerate(np.geomspace(0.002, 1, 50)):
        users = rng.permutation(600)[: round(600 * share)].tolist()
        alarms += bool(drifted(model, events.filter(pl.col("user").is_in(users)), as_of=CUT))
        alarms += bool(drifted(model, events.sample(fraction=share, seed=seed), as_of=CUT))
    assert alarms <= 2


def test_parts_give_what_the_whole_gives(shop, tmp_path, monkeypatch):
    events, model = shop
    broken = events.filter(~LAST_DAY).with_columns(pl.col("price") * 100)
    broken.write_parquet(tmp_path / "e.parquet")
    monkeypatch.setattr(partitions, "LARGE", 1000)
    monkeypatch.setattr(partitions, "EVENTS", 4000)
    ours, expected = (drift(model, x, as_of=END) for x in (tmp_path / "e.parquet", broken))
    assert ours["drifted"].to_list() == [True, False, False, True]
    assert_frame_equal(ours.drop("median", "reason"), expected.drop("median", "reason"))


def test_several_tables(tmp_path):
    tables = make_tables(100)
    quick("user", "at", max_steps=0).fit(tables).save(tmp_path / "m")
    model = load(tmp_path / "m", verbose=False)
    assert drifted(model, tables) == {}
    users = tables["users"].with_columns(pl.col("age") * 12)
    assert list(drifted(model, tables | {"orders": [], "users": users})) == [
        "orders.at",
        "users.age",
    ]


def test_series_rows_and_texts():
    series = make_series(100)
    for model in (quick(max_steps=0), DenseAutoencoder(2, max_steps=0, verbose=False)):
        assert drifted(model.fit(series), series[:30]) == {}
        assert drifted(model, series * 100)
    texts = ["my card is lost", "where is the refund", "a new card please"] * 20
    model = TextAutoencoder(dim=8, hidden_size=8, max_steps=0, verbose=False).fit(texts)
    assert drifted(model, texts) == {}
    assert "unknown" in drifted(model, ["привет мир"] * 60)["text"]


def test_an_earlier_model_needs_a_reference():
    path = Path(__file__).parent / "stored" / "format-2" / "events.seqpress"
    model = load(path, verbose=False)
    data = path.with_suffix(".input.parquet")
    with pytest.raises(SeqpressError, match="reference="):
        drift(model, data)
    assert drifted(model, data, reference=data) == {}


def test_the_exit_status(run, shop):
    events, model = shop
    model.save("m")
    events.write_csv("sound.csv")
    events.with_columns(item=pl.lit("new")).write_csv("new.csv")
    assert run("drift m sound.csv")[0] == 0
    status, output = run("drift m new.csv -o drift.csv")
    assert (status, 'Refit the model, since "item"' in output) == (3, True)
    assert pl.read_csv("drift.csv")["drifted"].sum() == 1

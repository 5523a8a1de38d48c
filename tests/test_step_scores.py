"""Each step or event gets one score, and the blame falls on the odd one."""

import datetime as dt
import runpy
from pathlib import Path

import polars as pl
import pytest
from samples import make_series, make_tables, quick

from seqpress import anomalies

BENCHMARK = runpy.run_path(str(Path(__file__).parent.parent / "benchmarks" / "odd_days.py"))
CURVE, ODD = BENCHMARK["make_curve"](seed=0, size=10)


@pytest.fixture(scope="module")
def daily():
    return quick(time="day", window=14, stride=3, max_steps=0).fit(CURVE)


def test_odd_days_rank_first_as_often_as_with_a_rolling_median(daily):
    ours = 0
    theirs = 0
    for seed in range(20):
        curve, odd = BENCHMARK["make_curve"](seed, size=5)
        ours += BENCHMARK["found"](daily.step_scores(curve), odd)
        theirs += BENCHMARK["found"](BENCHMARK["rolling_median"](curve, weeks=9), odd)
    assert ours >= max(theirs, 50)


def test_anomalies_lists_distinct_days(daily):
    scores = daily.step_scores(CURVE)
    assert scores.columns == ["day", "score"]
    assert scores["day"].cast(pl.Date).equals(CURVE["day"])
    found = anomalies(daily, CURVE, top=5)
    assert found["time"].is_unique().all()
    assert set(found["time"].cast(pl.Date)[:3]) == ODD
    assert found["score"].to_list() == scores["score"].top_k(5).sort(descending=True).to_list()
    assert (found["window_end"] - found["time"]).dt.total_days().is_between(0, 3).all()
    assert anomalies(daily, CURVE, causes=0).columns == ["window_end", "score", "step", "time"]


@pytest.mark.parametrize("value", [None, 0, 1e12])
def test_one_day_leaves_the_others_scores_alone(daily, value):
    day = dt.date(2024, 3, 9)
    changed = CURVE.with_columns(users=pl.when(day=day).then(value).otherwise("users"))
    before = daily.step_scores(CURVE)
    for curve in [changed, changed.drop_nulls()]:
        both = daily.step_scores(curve).join(before, "day").select("day", pl.exclude("day").sqrt())
        own, others = (both.filter((pl.col("day") == day) == x) for x in (True, False))
        assert (others["score"] - others["score_right"]).abs().max() < 0.5
        assert (own["score"] == 0 if value is None else own["score"] > 20).all()


def test_each_shop_has_its_own_scale():
    shops = pl.concat(
        BENCHMARK["make_curve"](i, 10)[0].with_columns(pl.col("users") * 100**i, shop=i)
        for i in (0, 1)
    )
    for window in (None, 14):
        scores = quick("shop", "day", window=window, max_steps=0).fit(shops).step_scores(shops)
        assert scores.shape == (len(shops), 3)
        assert BENCHMARK["found"](scores.filter(shop=0), ODD) == 3


@pytest.mark.parametrize("window", [None, 4])
def test_an_odd_event(customers, window):
    events = customers[0].sort("user", "at")
    model = quick("user", "at", window=window, max_steps=40).fit(events)
    row = events["user"].search_sorted(17) + 4
    events[row, "amount"] = 1e6
    scores = model.step_scores(events)
    assert scores.drop("score").equals(events.select("user", "at"))
    assert scores["score"].arg_max() == row


def test_tables_arrays_and_no_rows(daily):
    tables = make_tables()
    scores = quick("user", "at").fit(tables).step_scores(tables)
    assert scores.columns == ["user", "table", "at", "score"]
    assert len(scores.filter(table="orders")) == len(tables["orders"])
    series = make_series(5)
    assert quick().fit(series).step_scores(series).shape == (250, 3)
    assert quick(window=10).fit(series).step_scores(series).columns == ["item", "step", "score"]
    assert daily.step_scores(CURVE.head(0)).shape == (0, 2)
    for flat in (CURVE.head(1), CURVE.with_columns(users=5)):
        assert daily.step_scores(flat)["score"].max() < 1e-3


def test_the_command(run, daily):
    daily.save("m")
    CURVE.write_csv("curve.csv")
    assert run("step-scores m curve.csv -o scores.csv")[0] == 0
    assert pl.read_csv("scores.csv").shape == (len(CURVE), 2)

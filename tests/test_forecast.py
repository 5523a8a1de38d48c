"""A log labels itself."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from samples import START, assert_same, make_series, quick
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score

import seqpress
from seqpress import SeqpressError
from seqpress.embedding.block import Batch
from seqpress.embedding.lstm_blocks import LstmStates
from seqpress.ragged import ONLY_TABLE

CUT = START + dt.timedelta(days=240)
END = CUT + dt.timedelta(days=30)


def make_log(users=1500, seed=0, alike=False):
    """Users buy at their own rates, and leave for good. If `alike`, no past tells the future."""
    rng = np.random.default_rng(seed)
    rate = np.full(users, 0.025) if alike else rng.gamma(2, 0.04, users)
    first = np.zeros(users) if alike else rng.uniform(0, 200, users)
    life = np.minimum(np.inf if alike else rng.exponential(150, users), 270 - first)
    user = np.repeat(np.arange(users), rng.poisson(rate * life))
    seconds = (first[user] + rng.random(len(user)) * life[user]) * 86_400
    return pl.DataFrame(
        {
            "user": user,
            "at": np.datetime64(START, "us") + seconds.astype("timedelta64[s]"),
            "item": rng.integers(30, size=len(user)).astype(str),
            "amount": rng.lognormal(2 + user % 3 * (not alike), 0.3),
        }
    )


def what_followed(log, keys):
    later = log.filter(pl.col("at").is_between(CUT, END)).group_by("user")
    totals = later.agg(events=pl.len(), amount_sum=pl.sum("amount"))
    return keys.select("user").join(totals, "user", "left", maintain_order="left").fill_null(0)


@pytest.fixture(scope="module")
def log():
    return make_log()


@pytest.fixture(scope="module")
def fitted(log):
    return quick("user", "at", horizon="30d", dim=64).fit(log, as_of=CUT)


def test_it_is_accurate_and_calibrated(log, fitted):
    forecast = fitted.forecast(log, as_of=CUT)
    truth = what_followed(log, forecast)
    assert forecast.columns == ["user", "active", "events", "amount_sum"]
    recency = fitted.transform(log, as_of=CUT)["seq_recency"]
    active = truth["events"] > 0
    by_recency = roc_auc_score(active, -recency)  # which tells nearly all in this log
    assert roc_auc_score(active, forecast["active"]) > by_recency - 0.005 > 0.85
    assert forecast["active"].mean() == pytest.approx(active.mean(), abs=0.04)
    for name in ("events", "amount_sum"):
        assert forecast[name].mean() == pytest.approx(truth[name].mean(), rel=0.15)
        assert np.corrcoef(forecast[name], truth[name])[0, 1] > 0.6
    assert "checked on the last 30 days: AUC 0.8" in fitted.summary()


def test_it_is_a_column_of_the_vector(log, fitted, tmp_path):
    fitted.save(tmp_path / "model")
    forecast = seqpress.load(tmp_path / "model").forecast(log, as_of=CUT)
    column = fitted.transform(log, as_of=CUT)["seq_forecast_active"]
    odds = np.log(forecast["active"] / (1 - forecast["active"]))
    assert np.corrcoef(odds, column)[0, 1] > 0.9999
    assert_same(fitted.forecast(log.filter(user=7), as_of=CUT), forecast.filter(user=7))


def test_later_rows_change_nothing(log, fitted):
    earlier = log.filter(pl.col("at") < CUT)
    twin = quick("user", "at", horizon="30d", dim=64).fit(earlier, as_of=CUT)
    assert_same(twin.transform(earlier, as_of=CUT), fitted.transform(log, as_of=CUT))


def test_the_horizon_has_its_effect(log, fitted):
    usual = quick("user", "at").fit(log, as_of=CUT)
    assert "within 30 days" in usual.summary()
    week = quick("user", "at", horizon=dt.timedelta(days=7)).fit(log, as_of=CUT)
    events = [x.forecast(log, as_of=CUT)["events"].mean() for x in (week, fitted)]
    assert 3 < events[1] / events[0] < 5


def test_any_table_makes_an_entity_active(log):
    is_order = pl.col("item").str.len_chars() == 1
    tables = {"views": log.filter(~is_order).drop("amount"), "orders": log.filter(is_order)}
    forecast = quick("user", "at", horizon="30d").fit(tables, as_of=CUT).forecast(tables, as_of=CUT)
    assert forecast.columns == ["user", "active", "events", "orders_amount_sum"]
    truth = what_followed(log, forecast)["events"]
    assert forecast["events"].mean() == pytest.approx(truth.mean(), rel=0.15)


def test_hindsight_does_not_lift_a_score_on_noise():
    """Half the users have habits, so that there is a forecast. The others are scored."""
    noise = make_log(alike=True)
    log = pl.concat([noise, make_log().with_columns(pl.col("user") + 10_000)])
    model = quick("user", "at", horizon="30d", max_steps=200).fit(log)
    forecast = model.forecast(noise, as_of=CUT)
    labels = what_followed(noise, forecast).select("user", label=pl.col("events") > 0)
    assert abs(roc_auc_score(labels["label"], forecast["active"]) - 0.5) < 0.04


def test_a_value_that_names_its_entity_does_not_carry_its_future():
    noise = make_log(users=3000, seed=1, alike=True)
    noise = noise.with_columns(device=pl.format("device{}", "user"))
    model = quick("user", "at", dim=128, max_steps=200).fit(noise)
    assert "most of its values are rare" in model.describe()
    vectors = model.transform(noise, as_of=CUT)
    active = what_followed(noise, vectors)["events"] > 0
    for probe in (LogisticRegression(max_iter=500), HistGradientBoostingClassifier(max_iter=30)):
        scores = cross_val_score(probe, vectors.drop("user"), active, cv=3, scoring="roc_auc")
        assert abs(scores.mean() - 0.5) < 0.04


@pytest.mark.parametrize("alike", [False, True], ids=["with a forecast", "without"])
def test_evaluate_fits_anew_rather_than_score_with_hindsight(alike):
    log = make_log(alike=alike)
    fitted = quick("user", "at", horizon="30d", dim=64).fit(log, as_of=CUT)
    labels = what_followed(log, log.unique("user")).select("user", label=pl.col("events") > 0)
    late = quick("user", "at", horizon="30d", dim=64).fit(log)
    ours, expected = (seqpress.evaluate(x, log, labels, as_of=CUT, folds=2) for x in (late, fitted))
    assert "after a fit that ends at the cut-off" in ours.heading
    assert "after a fit" not in expected.heading
    assert_same(ours.scores.select("score"), expected.scores.select("score"))


def test_evaluate_fits_anew_where_time_is_a_number(log):
    log = log.with_columns(at=pl.col("at").dt.ordinal_day())
    labels = log.select("user", label=pl.col("user") % 2).unique()
    late = quick("user", "at").fit(log)
    for as_of in (200, labels.select("user", as_of=150 + pl.col("user") % 50)):
        result = seqpress.evaluate(late, log, labels, as_of=as_of, folds=2)
        assert "after a fit that ends at the cut-off" in result.heading


def test_a_supervised_model_is_scored_at_its_own_cutoffs_and_not_before(log):
    moments = pl.lit(CUT) - pl.duration(days=pl.col("user") % 9)
    labels = log.select("user", as_of=moments, label=pl.col("user") % 2).unique()
    model = quick("user", "at", label_weight=1.0).fit(log, labels.filter(pl.col("user") < 700))
    assert "after a fit" not in seqpress.evaluate(model, log, labels, folds=2).heading
    with pytest.raises(SeqpressError, match="fit it with that as_of"):
        seqpress.evaluate(model, log, labels.drop("as_of"), as_of="2024-06-01", folds=2)


@pytest.mark.parametrize(
    ("data", "settings", "reason"),
    [
        (lambda: make_log(alike=True), {}, "could not tell who was active"),
        (lambda: make_log(users=50), {}, "fewer than 100 entities"),
        (make_log, {"horizon": "200d"}, "too little to learn and check"),
        (lambda: make_log().filter(pl.col("at").max().over("user") > CUT), {}, "100.0% of the"),
        (lambda: make_log().with_columns(at=pl.int_range(pl.len())), {}, "times are dates"),
    ],
)
def test_it_says_why_there_is_none(data, settings, reason):
    model = quick("user", "at", max_steps=0, **settings).fit(data())
    assert not any("forecast" in name for name in model.get_feature_names_out())
    with pytest.raises(SeqpressError, match=f"There is no forecast: .*{reason}"):
        model.forecast(data())


def test_a_horizon_needs_dates():
    with pytest.raises(SeqpressError, match="horizon has no effect"):
        quick(horizon="3d").fit(make_series())
    with pytest.raises(SeqpressError, match="horizon must be a duration"):
        quick("user", "at", horizon="soon").fit(make_log())


def test_a_continued_fit_learns_it_anew(log, fitted, tmp_path):
    fitted.save(tmp_path / "model")
    later = seqpress.load(tmp_path / "model", verbose=False).set_params(warm_start=True).fit(log)
    assert list(later.get_feature_names_out()) == list(fitted.get_feature_names_out())
    assert later.embedder_.forecast_note != fitted.embedder_.forecast_note


def test_the_states_do_not_depend_on_the_cutoff(log, fitted):
    earlier = log.filter(pl.col("at") < CUT)
    lstm = fitted.embedder_.block(LstmStates)
    batches = (fitted.encode(earlier, as_of=x).batch(slice(None)) for x in (CUT, END))
    assert_same(*(lstm.compute(Batch(batch[ONLY_TABLE])) for batch in batches))


def test_the_command(run, log, fitted):
    log.write_parquet("log.parquet")
    fitted.save("model")
    assert run(f"forecast model log.parquet --as-of {CUT:%F} -o f.parquet")[0] == 0
    assert pl.read_parquet("f.parquet").equals(fitted.forecast(log, as_of=CUT))
    assert "amount_sum" in run("forecast model log.parquet --as-of latest")[1]

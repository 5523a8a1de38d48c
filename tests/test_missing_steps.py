"""A series with missing days keeps its weekly phase."""

import numpy as np
import polars as pl
import pytest
from samples import assert_same, quick
from test_quality import probe


def daily_sales(shops=120, days=56, staggered=False):
    """Each shop has its best weekday."""
    rng = np.random.default_rng(0)
    best = rng.integers(7, size=shops)
    shop, day = np.divmod(np.arange(shops * days), days)
    day += rng.integers(7, size=shops)[shop] * staggered
    sales = rng.normal(size=shops)[shop] + (day % 7 == best[shop]) + rng.normal(0, 0.4, len(day))
    days = np.datetime64("2024-01-01") + day
    return pl.DataFrame({"shop": shop, "day": days, "sales": sales}), best


def some_rows(count, share=0.15):
    return pl.Series(np.random.default_rng(1).random(count) > share)


@pytest.mark.parametrize("staggered", [False, True])
def test_the_best_weekday_can_be_read_despite_missing_days(staggered):
    sales, best = daily_sales(shops=210, staggered=staggered)
    vectors = quick("shop", "day", dim=256).fit_transform(sales.filter(some_rows(len(sales))))
    assert probe(vectors.drop("shop"), best) > 0.95


def test_a_missing_row_counts_as_a_missing_value():
    sales, _ = daily_sales()
    is_end = sales["day"].is_in([sales["day"].min(), sales["day"].max()])
    is_given = some_rows(len(sales)) | is_end
    model = quick("shop", "day").fit(gappy := sales.filter(is_given))
    assert "median length 56" in model.describe()
    with_nulls = sales.with_columns(pl.when(is_given).then("sales"))
    assert_same(model.transform(gappy), model.transform(with_nulls))
    assert_same(model.anomaly_score(gappy), model.anomaly_score(with_nulls))

    rows = model.reconstruct(gappy)
    assert rows.drop("sales_reconstructed").equals(gappy)
    assert_same(rows, model.reconstruct(with_nulls).filter(is_given))


def test_a_window_is_so_many_steps():
    rng = np.random.default_rng(0)
    day = np.arange(400)
    sales = 3 * (day % 7 > 4) + rng.normal(0, 0.1, 400)
    curve = pl.DataFrame({"day": np.datetime64("2024-01-01") + day, "sales": sales})
    gappy = curve.filter(~pl.Series(day).is_in([50, 120, 121, 200]))
    model = quick(time="day", window=14, dim=16, max_steps=60).fit(gappy)
    rows = model.reconstruct(gappy)
    assert (rows["window_end"] - rows["day"]).dt.total_days().max() == 13
    causes = model.anomaly_score(gappy, causes=1).drop_nulls()
    pairs = causes.join(gappy, left_on=pl.col("time").dt.date(), right_on="day")
    assert len(pairs) == len(causes)
    np.testing.assert_allclose(pairs["value"].cast(float), pairs["sales"], atol=0.01)


def test_a_long_outage_is_not_filled():
    sales, _ = daily_sales()
    model = quick("shop", "day").fit(sales)
    late = sales.head(56).with_columns(
        pl.col("day") + pl.duration(days=10**5 * (pl.col("day").dt.month() - 1))
    )
    (batch,) = model.encode(late, as_of="latest").batches()
    assert batch[""].lengths.tolist() == [56]

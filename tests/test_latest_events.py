"""An event log's latest events come back from its vector, and earlier ones as well as can be."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from samples import START, make_tables, quick

FIELDS = ["item", "shop", "amount"]


def random_log(lengths, seed):
    """Nothing here can be predicted, but each user's favourite shop."""
    rng = np.random.default_rng(seed)
    user = np.repeat(np.arange(len(lengths)), lengths)
    favourite = rng.integers(20, size=len(lengths))[user]
    shop = np.where(rng.random(len(user)) < 0.4, favourite, rng.integers(20, size=len(user)))
    minutes = rng.choice(10**5, len(user), replace=False) * np.timedelta64(1, "m")
    events = pl.DataFrame(
        {
            "user": user,
            "at": np.datetime64(START, "us") + minutes,
            "item": [f"item{i}" for i in rng.permutation(len(user)) % 600],
            "shop": [f"shop{i}" for i in shop],
            "amount": rng.integers(1, 20, len(user)) / 2,
        }
    )
    is_given = pl.Series(rng.random(len(user)) > 0.1)
    return events.with_columns(pl.when(is_given).then(pl.col("shop", "amount"))).sort("user", "at")


@pytest.fixture(scope="module")
def model():
    return quick("user", "at", dim=256).fit(random_log(np.arange(200) % 30 + 1, seed=0))


@pytest.mark.parametrize("decimals", [4, 10])
def test_short_histories_of_unseen_entities_come_back(model, decimals):
    events = random_log(np.arange(100) % 7 + 1, seed=1)
    vectors = model.transform(events, as_of="2024-06-01")
    decoded = model.inverse_transform(vectors.with_columns(pl.selectors.float().round(decimals)))
    assert_frame_equal(decoded.select("user", *FIELDS), events.drop("at"), abs_tol=0.02)
    gaps = events.select(pl.col("at").diff().over("user")).to_series()
    ratios = decoded["gap"].dt.total_minutes() / gaps.dt.total_minutes()
    assert ratios.median() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("length", [9, 30, 300])
def test_no_length_decodes_worse_than_repeating_the_commonest_value(model, length):
    events = random_log(np.full(40, length), seed=2)
    decoded = model.reconstruct(events, as_of="2024-06-01")
    for field in ("item", "shop"):
        counts = events.group_by("user", field).len().group_by("user").agg(pl.max("len"))
        right = decoded[field].eq_missing(decoded[f"{field}_reconstructed"]).sum()
        assert right >= counts["len"].sum()


def test_a_mean_of_vectors_is_not_read_as_events(model):
    events = random_log(np.full(40, 5), seed=3)
    vectors = model.transform(events, as_of="2024-06-01").drop("user").to_numpy()
    network = model.networks_[""].build("cpu")
    weights = network.to_shape.weight.numpy()
    given = np.r_[vectors[:1], (vectors[:20] + vectors[20:]) / 2]
    latest = network.latest.read(given @ weights.T + network.to_shape.bias.numpy())
    assert latest.counts.tolist() == [5] + [0] * 20
    assert not latest.commonest.shares[1:].any()


def test_each_table_has_its_latest_events_and_keeps_them_in_a_continued_fit():
    tables = make_tables()
    model = quick("user", "at", dim=512, warm_start=True).fit(tables).fit(tables)
    decoded = model.reconstruct(tables)
    for table, field in (("visits", "item"), ("orders", "payment")):
        last = decoded[table].group_by("user").tail(3)
        assert last[field].to_list() == last[f"{field}_reconstructed"].to_list()

"""What a vector depends on, and what it does not."""

import datetime as dt
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import START, assert_same, distance, make_events, make_series, quick
from sklearn.preprocessing import StandardScaler

from seqpress.kernels import threads

seeded = settings(max_examples=25, deadline=None, derandomize=True, database=None)
SEEDS = st.integers(0, 2**31)
DAYS = st.integers(5, 95).map(lambda days: START + dt.timedelta(days))


@seeded
@given(SEEDS)
def test_row_order_does_not_matter(model, seed):
    events = make_events(12, seed)
    shuffled = events.sample(fraction=1, shuffle=True, seed=seed)
    assert_same(model.transform(shuffled), model.transform(events))


def test_row_order_does_not_matter_to_the_fit(model, events):
    shuffled = events.sample(fraction=1, shuffle=True, seed=1)
    assert quick("user", "at").fit_transform(shuffled).equals(model.transform(events))


def test_without_time_row_order_is_the_order(events):
    events = events.drop("at")
    model = quick("user").fit(events)
    interleaved = events.sort(pl.int_range(pl.len()).over("user"), maintain_order=True)
    assert_same(model.transform(interleaved), model.transform(events))
    assert distance(model.transform(events.reverse()), model.transform(events)) > 0.1


def test_a_second_time_column_orders_ties(events):
    events = events.with_columns(seq=pl.int_range(pl.len()))
    model = quick("user", ["at", "seq"]).fit(events)
    assert model.reconstruct(events)["seq"].equals(events.sort("user", "at", "seq")["seq"])
    assert_same(model.transform(events.cast({"seq": pl.String})), model.transform(events))
    assert (
        distance(model.transform(events.with_columns(-pl.col("seq"))), model.transform(events))
        > 0.1
    )


@seeded
@given(st.sets(st.integers(0, 39), min_size=1))
def test_an_entity_is_the_same_alone_or_among_others(model, events, users):
    chosen = pl.col("user").is_in(users)
    for method in (model.transform, model.anomaly_score):
        assert_same(method(events.filter(chosen)), method(events).filter(chosen))


def test_a_series_is_the_same_alone_or_among_others():
    series = [row[: 1 + 3 * i] for i, row in enumerate(make_series(30, 90))]
    model = quick().fit(series)
    assert_same(np.vstack([model.transform([x]) for x in series]), model.transform(series))


def test_chunks_and_threads_do_not_matter(model, events, monkeypatch):
    expected = model.transform(events)
    threads = torch.get_num_threads()
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(model.transform, [events] * 8):
            assert_same(result, expected)
    monkeypatch.setattr("seqpress.ragged.BATCH_EVENTS", 50)
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            assert_same(model.transform(events), expected)
            assert torch.get_num_threads() == count
    finally:
        torch.set_num_threads(threads)


def rewrite_the_future(events, as_of):
    later = pl.col("at") >= as_of
    changed = events.filter(later).with_columns(item=pl.lit("new"), amount=pl.lit(np.inf))
    return pl.concat([changed, events.filter(~later), changed.with_columns(pl.col("user") + 100)])


@seeded
@given(SEEDS, DAYS)
def test_transform_never_sees_past_as_of(model, seed, as_of):
    events = make_events(12, seed)
    earlier = events.filter(pl.col("at") < as_of)
    expected = model.transform(earlier, as_of=as_of)
    assert expected["user"].to_list() == sorted(set(earlier["user"]))
    assert model.transform(events, as_of=as_of).equals(expected)
    assert model.transform(rewrite_the_future(events, as_of), as_of=as_of).equals(expected)


@settings(seeded, max_examples=4)
@given(DAYS)
def test_fit_never_sees_past_as_of(events, tmp_path_factory, as_of):
    folder = tmp_path_factory.mktemp("models")
    pasts = events.filter(pl.col("at") < as_of), events, rewrite_the_future(events, as_of)
    for i, data in enumerate(pasts):
        quick("user", "at").fit(data, as_of=as_of).save(folder / str(i))
    assert len({file.read_bytes() for file in folder.iterdir()}) == 1


def test_later_rows_of_a_text_file_do_not_set_its_types(events, tmp_path):
    events.write_csv(tmp_path / "past.csv")
    text = (tmp_path / "past.csv").read_text("utf-8") + "guest,2025-01-01,tea,maybe,free\n"
    (tmp_path / "all.csv").write_text(text, "utf-8")
    past, both = (
        quick("user", "at").fit_transform(tmp_path / name, as_of="2024-12-01")
        for name in ("past.csv", "all.csv")
    )
    assert past.equals(both)


def test_the_seed_fixes_the_model_and_nothing_else(model, events):
    state = torch.get_rng_state()
    again = quick("user", "at", dropout=0.2)
    assert again.fit_transform(events).equals(again.fit_transform(events))
    assert torch.equal(torch.get_rng_state(), state)
    other = quick("user", "at", random_state=1).fit_transform(events)
    assert distance(other, model.transform(events)) > 0.1


@pytest.mark.parametrize("entities", [1, 3, 40])
@pytest.mark.parametrize("dim", [1, 2, 1024, 1100])
@pytest.mark.parametrize("kind", ["events", "series"])
def test_exactly_dim_finite_columns_of_like_scale(kind, dim, entities):
    def vectors(model, count, seed, method):
        if kind == "series":
            return getattr(model, method)(make_series(count, seed=seed))
        out = getattr(model, method)(make_events(count, seed), as_of="2024-05-01")
        return out.drop("user").to_numpy()

    model = quick(*["user", "at"] * (kind == "events"), dim=dim, max_steps=2)
    fitted = vectors(model, entities, 0, "fit_transform")
    fresh = vectors(model, 20, 1, "transform")
    assert (fitted.shape, fitted.dtype) == ((entities, dim), np.float32)
    assert np.isfinite(fresh).all()
    if entities > 1:
        np.testing.assert_allclose(fitted.std(0), 1, atol=0.05)
        assert np.abs(StandardScaler().fit(fitted).transform(fresh)).max() < 100


def test_saved_and_loaded_in_a_new_process(model, events, tmp_path):
    model.save(tmp_path / "m.seqpress")
    events.write_parquet(tmp_path / "events.parquet")
    script = (
        "from seqpress import load; m = load('m.seqpress'); v = m.transform('events.parquet');"
        "v.write_parquet('v.parquet'); m.inverse_transform(v).write_parquet('d.parquet')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    vectors = model.transform(events)
    assert_same(pl.read_parquet(tmp_path / "v.parquet"), vectors)
    assert_same(pl.read_parquet(tmp_path / "d.parquet"), model.inverse_transform(vectors))


def test_pickling_and_transforming_change_nothing(model, events, tmp_path):
    model.save(tmp_path / "before")
    model.transform(make_events(seed=5).with_columns(item=pl.lit("new")))
    pickle.loads(pickle.dumps(model)).save(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()


def test_missing_differs_from_zero_and_from_unseen(model, events, caplog):
    one = events.filter(user=0)
    amounts = [model.transform(one.with_columns(amount=pl.lit(x, pl.Float64))) for x in (None, 0)]
    assert distance(*amounts) > 0.1
    with caplog.at_level("INFO", "seqpress"):
        missing, unseen, another = (
            model.transform(one.with_columns(item=pl.lit(x, pl.String))) for x in (None, "x", "y")
        )
    assert unseen.equals(another)
    assert distance(missing, unseen) > 0.01
    assert f'or unseen categories in {len(one)} of {len(one)} events ("x")' in caplog.text


def test_a_missing_step_of_a_series_differs_from_zero():
    model = quick().fit(make_series())
    series = np.zeros((2, 50))
    series[1, 20:30] = np.nan
    vectors = model.transform(series)
    assert np.abs(vectors[0] - vectors[1]).max() > 1e-3


def test_one_event_works_and_a_very_long_entity_is_not_truncated(model, events):
    assert np.isfinite(model.transform(events.head(1)).to_numpy()).all()
    long = make_events(300).with_columns(user=0).sort("at")
    vector = model.transform(long)
    assert len(long) > 100 * 30
    assert np.isfinite(vector.to_numpy()).all()
    for edge in (pl.col("at").min(), pl.col("at").max()):
        changed = long.with_columns(
            item=pl.when(pl.col("at") == edge).then(pl.lit("tea")).otherwise("item")
        )
        assert distance(model.transform(changed), vector) > 1e-3


@pytest.mark.parametrize("scale", [1e-12, 1e12, 1e300])
def test_extreme_numbers_give_finite_vectors(model, events, scale):
    scaled = events.with_columns(pl.col("amount") * scale)
    assert np.isfinite(model.transform(scaled).to_numpy()).all()
    assert np.isfinite(quick("user", "at").fit_transform(scaled).to_numpy()).all()
    assert np.isfinite(quick().fit(make_series()).transform(make_series() * scale)).all()


def test_units_do_not_matter():
    assert_same(*(quick(max_steps=0).fit_transform(make_series() * x) for x in (1, 2.0**-40)))


def test_ten_times_the_fields_make_a_model_under_twelve_times_the_size(tmp_path):
    rng = np.random.default_rng(0)
    sizes = []
    for count in (15, 150):
        columns = {"user": rng.integers(20, size=200)}
        for i in range(count):
            columns[f"category_{i}"] = rng.choice(["a", "b"], 200)
            columns[f"number_{i}"] = rng.normal(size=200)
        quick("user", max_steps=1).fit(columns).save(tmp_path / "m")
        sizes.append((tmp_path / "m").stat().st_size)
    assert sizes[1] < 12 * sizes[0]


def test_batches_on_several_threads_give_the_same_vectors(model, monkeypatch):
    events = make_events(users=5000)
    monkeypatch.setattr(threads, "available", lambda: 1)
    expected = model.transform(events, as_of="latest")
    monkeypatch.setattr(threads, "available", lambda: 3)
    assert len(list(model.encode(events, as_of="latest").batches())) >= 3
    assert_same(model.transform(events, as_of="latest"), expected)

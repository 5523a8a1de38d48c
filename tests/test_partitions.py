"""A table that is read in parts gives what it gives when it is read whole."""

import datetime as dt
import tempfile

import numpy as np
import polars as pl
import pytest
from samples import assert_same, quick

from seqpress import SeqpressError
from seqpress.inputs import partitions, sampling

MOMENTS = pl.DataFrame(
    {"user": [39, 3, 3, 99, 20], "as_of": [dt.date(2024, 2, x) for x in (1, 9, 2, 3, 4)]}
)


@pytest.fixture(autouse=True)
def spill(monkeypatch, tmp_path):
    """Make everything large, and check that no part is left on the disk."""
    for name, value in {"LARGE": 50, "EVENTS": 120, "VECTORS": 60}.items():
        monkeypatch.setattr(partitions, name, value)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    yield
    assert list(tmp_path.glob("seqpress-*")) == []


def scattered(events, folder, suffix="parquet"):
    (folder := folder / "log").mkdir()
    for i, part in enumerate(events.sample(fraction=1, shuffle=True, seed=0).iter_slices(200)):
        getattr(part, f"write_{suffix}")(folder / f"{i}.{suffix}")
    return folder


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize(
    "cut",
    [{}, {"as_of": "latest", "lookback": "9d"}, {"as_of": "2024-01-05"}, {"as_of": MOMENTS}],
    ids=["all", "latest", "early", "table"],
)
def test_transform(model, events, tmp_path, suffix, cut):
    folder = scattered(events, tmp_path, suffix)
    assert_same(model.transform(folder, **cut), model.transform(events, **cut))
    assert len(list(model.transform_parts(folder))) > 3


@pytest.mark.parametrize("names", [("*", "^.*$"), ("^.*$", "*")])
def test_a_name_is_never_a_pattern(events, tmp_path, names):
    events = events.with_columns(pl.col("user").cast(pl.String).replace("7", "x7"))
    events = events.rename(dict(zip(("user", "at"), names, strict=True)))
    model = quick(*names, max_steps=1)
    folder = scattered(events, tmp_path)
    assert_same(model.fit_transform(folder), model.transform(events))


def test_ids_are_typed_and_sorted_as_a_whole(events, tmp_path):
    events = events.with_columns(pl.col("user").cast(pl.String).replace("7", "x7"))
    model = quick("user", "at")
    assert_same(model.fit_transform(scattered(events, tmp_path, "csv")), model.transform(events))


@pytest.mark.parametrize(
    ("moment", "cut"),
    [
        (dt.datetime(2024, 3, 1), {"as_of": "2024-02-01"}),
        (dt.datetime(2024, 1, 1), {"as_of": "latest", "lookback": "30d"}),
        (dt.datetime(2024, 4, 10), {"as_of": "2023-01-01"}),
    ],
)
def test_an_id_that_is_cut_off_does_not_type_the_others(model, events, tmp_path, moment, cut):
    stray = events.head(1).with_columns(user=pl.lit("guest"), at=moment)
    log = pl.concat([events.cast({"user": pl.String}), stray])
    folder = scattered(log, tmp_path, "csv")
    assert_same(model.transform(folder, **cut), model.transform(events, **cut))
    if cut["as_of"] != "2023-01-01":
        fresh = quick("user", "at", max_steps=0)
        assert_same(fresh.fit_transform(folder, **cut), fresh.fit_transform(events, **cut))


@pytest.mark.parametrize(
    ("settings", "arguments"),
    [
        ({"ignore": "member"}, {}),
        ({}, {"as_of": "2024-01-20"}),
        ({}, {"as_of": MOMENTS}),
        ({"window": 5, "stride": 3}, {}),
        ({"label_weight": 1.0}, {"y": {i: i % 2 for i in range(0, 40, 3)}}),
        ({"label_weight": 1.0, "label": "member"}, {}),
    ],
    ids=["ignore", "as_of", "table", "windows", "y", "label"],
)
def test_fit_takes_the_same_sample(events, tmp_path, monkeypatch, settings, arguments):
    monkeypatch.setattr(sampling, "EVENTS", 150)
    monkeypatch.setattr(sampling, "FEWEST", 4)
    events = events.with_columns(member=pl.when(pl.col("user") % 5 < 2).then(pl.col("user") % 5))
    parts, whole = (
        quick("user", "at", max_steps=2, **settings).fit_transform(x, **arguments)
        for x in (scattered(events, tmp_path), events)
    )
    assert_same(parts, whole)


def test_without_a_time_column_row_order_is_kept(events, tmp_path):
    events = events.drop("at").sample(fraction=1, shuffle=True, seed=0)
    model = quick("user").fit(events)
    assert_same(model.transform(events.lazy()), model.transform(events))


@pytest.mark.parametrize("column", ["user", "at"])
def test_an_error_names_the_row_in_the_file(model, events, tmp_path, column):
    events = events.clone()
    events[300, column] = None
    events.write_csv(tmp_path / "log.csv")
    with pytest.raises(SeqpressError, match=rf'"{column}" is empty .* row 301 of .*log.csv'):
        model.transform(tmp_path / "log.csv")


@pytest.mark.parametrize("suffix", ["parquet", "csv", "npy"])
def test_the_command_writes_part_after_part(run, model, events, suffix):
    model.save("m")
    code, printed = run(f"transform m events.csv -o v.{suffix}")
    assert code == 0
    assert "Done with part 3 of" in printed
    expected = model.transform(events)
    if suffix == "npy":
        assert_same(np.load("v.npy"), expected.drop("user").to_numpy())
        assert pl.read_csv("v.ids.csv").equals(expected[["user"]])
    else:
        assert_same(getattr(pl, f"read_{suffix}")(f"v.{suffix}"), expected)

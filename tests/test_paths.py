"""A folder or a glob gives all of its rows and no others, or says why it cannot."""

import numpy as np
import polars as pl
import pytest
from samples import assert_same, make_series, quick

from seqpress import SeqpressError


@pytest.fixture
def job(events, tmp_path):
    """The output of a Spark job, with what a failed attempt left behind."""
    for name, rows in {
        "part-0.parquet": events[:300],
        "_day=2/part-1.parquet": events[300:],
        "_temporary/0/part-0.parquet": events[:100],
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        rows.drop("member").with_columns(_day=2, member=rows["member"]).write_parquet(
            tmp_path / name
        )
    (tmp_path / "_SUCCESS").touch()
    return tmp_path


@pytest.mark.parametrize("pattern", ["", "*", "**", "**/*", "**/*.parquet"])
def test_a_job_is_read_without_its_drafts(model, events, job, pattern):
    assert_same(model.transform(f"{job}/{pattern}"), model.transform(events))


@pytest.mark.parametrize("pattern", ["*", "**/*.parquet"])
def test_so_it_is_where_the_shell_expands_the_glob(model, events, job, pattern):
    assert_same(model.transform(sorted(job.glob(pattern))), model.transform(events))


def test_a_folder_leaves_no_file_out_in_silence(model, events, job):
    (job / "README.md").write_text("The log")
    (job / "again").symlink_to(job)
    assert_same(model.transform(job), model.transform(events))
    events.write_csv(job / "june.txt")
    with pytest.raises(SeqpressError, match=r'"june.txt", which may or may not be data.*glob'):
        model.transform(job)


@pytest.mark.parametrize("pattern", ["*.parquet", "_day=2"])
def test_part_of_a_delta_table_is_refused(model, job, pattern):
    (job / "_delta_log").mkdir()
    with pytest.raises(SeqpressError, match="Delta Lake table, whose files also hold deleted rows"):
        model.transform(f"{job}/{pattern}")


def test_several_arrays_follow_one_another(tmp_path):
    series = make_series()
    np.save(tmp_path / "a.npy", series[:25])
    np.save(tmp_path / "b.npy", series[25:])
    model = quick().fit(series)
    for data in (f"{tmp_path}/*.npy", sorted(tmp_path.iterdir())):
        assert_same(model.transform(data), model.transform(series))
    np.save(tmp_path / "c.npy", series[:, :9])
    with pytest.raises(SeqpressError, match=r"c.npy has \(40, 9\)"):
        model.transform(f"{tmp_path}/*.npy")


def test_windows_never_mix_the_series_of_several_files(tmp_path):
    series = pl.DataFrame({"hour": range(60), "level": make_series(1, 60)[0]})
    model = quick(time="hour", window=10, stride=10).fit(series)
    for pieces in ((series[:25], series[25:]), (series[::2], series[1::2])):
        for name, piece in zip("ab", pieces, strict=True):
            piece.write_csv(tmp_path / f"{name}.csv")
        assert_same(model.transform(tmp_path), model.transform(series))
    series.write_csv(tmp_path / "a.csv")
    with pytest.raises(SeqpressError, match=r"(?s)cover the same times.*--id"):
        model.transform(tmp_path)

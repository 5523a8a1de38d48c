"""The model file, and writing files whole or not at all."""

import functools
import operator
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import quick

from seqpress import SeqpressError, load, scratch, write_vectors
from seqpress.persistence import model_file


def test_a_loaded_model_has_its_parameters_and_history(model, tmp_path):
    model.save(tmp_path / "m")
    loaded = load(tmp_path / "m", device="cpu", verbose=False)
    assert loaded.get_params() == model.get_params()
    assert loaded.history_ == model.history_
    assert loaded.describe() == model.describe()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "not a seqpress model"),
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: b"\xff" * 8 + data[8:], "not a seqpress model"),
        (lambda data: safetensors.numpy.save({}), "not a seqpress model"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "damaged"),
        (lambda data: data.replace(b"milk", b"silk"), "damaged"),
        (
            lambda data: data.replace(b'format\\": %d' % model_file.FORMAT, b'format\\": 9'),
            "format 9.*Upgrade",
        ),
    ],
)
def test_bad_model_files(model, tmp_path, damage, message):
    model.save(tmp_path / "m")
    (tmp_path / "m").write_bytes(damage((tmp_path / "m").read_bytes()))
    with pytest.raises(SeqpressError, match=message):
        load(tmp_path / "m")


@pytest.mark.parametrize("name", ["v.parquet", "v.csv", "v.npy", "m.seqpress"])
def test_a_failed_write_leaves_the_earlier_file(model, events, tmp_path, monkeypatch, name):
    def full(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / name
    path.write_text("earlier")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        model.save(path) if name.endswith("seqpress") else write_vectors(
            model.transform(events), path, 32
        )
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "earlier")]


def test_a_kill_in_the_middle_of_a_write_leaves_the_earlier_file(tmp_path):
    (tmp_path / "file").write_text("earlier")
    script = (
        "import os; from seqpress.scratch import replacing\n"
        "with replacing('file') as file: file.write(b'half'); file.flush(); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode != 0
    assert (tmp_path / "file").read_text() == "earlier"
    assert [x.read_text() for x in tmp_path.glob(".seqpress-*")] == ["half"]
    with scratch.replacing(tmp_path / "other"):
        pass
    assert sorted(file.name for file in tmp_path.iterdir()) == ["file", "other"]


def test_the_next_run_removes_the_folders_of_dead_processes_alone(
    model, events, tmp_path, monkeypatch
):
    (tmp_path / "tmp" / "seqpress-notes").mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    events.write_csv(tmp_path / "events.csv")
    script = (
        "from seqpress.scratch import WorkingFolder\n"
        "with WorkingFolder() as folder: (folder / 'part').touch(); print(folder); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-u", "-c", script],
        env=os.environ | {"TMPDIR": tempfile.tempdir},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        folder = Path(process.stdout.readline().strip())
        model.transform(tmp_path / "events.csv")
        assert (folder / "part").exists()
        process.kill()
        process.wait()
    model.transform(tmp_path / "events.csv")
    assert [file.name for file in (tmp_path / "tmp").iterdir()] == ["seqpress-notes"]


def test_one_draft_does_not_remove_another(tmp_path):
    with scratch.replacing(tmp_path / "a") as first, scratch.replacing(tmp_path / "b") as second:
        first.write(b"a")
        second.write(b"b")
    assert [file.read_text() for file in sorted(tmp_path.iterdir())] == ["a", "b"]


@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize("name", ["v.parquet", "v.csv", "v.npy"])
def test_a_full_disk_is_an_os_error_that_names_the_output(tmp_path, name, parts):
    vectors = pl.DataFrame(np.random.default_rng(0).random((5000, 8), np.float32))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large") as raised:
            write_vectors([vectors] * parts, tmp_path / name, 8)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert Path(raised.value.filename).name.startswith("v.")
    assert list(tmp_path.iterdir()) == []


def test_replacing_keeps_links_and_permissions(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    with scratch.replacing(tmp_path / "link") as file:
        file.write(b"new")
    assert (tmp_path / "real").read_text() == "new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


def test_csv_text_cannot_run_in_a_spreadsheet(tmp_path):
    ids = ["=1+1", "@x", "'=1", "'plain", "a-b"]
    write_vectors(pl.DataFrame({"id": ids, "v": -1.0}), tmp_path / "v.csv", 1)
    written = pl.read_csv(tmp_path / "v.csv")
    assert written.rows() == [(id, -1.0) for id in ["'=1+1", "'@x", "''=1", "'plain", "a-b"]]
    assert written["id"].str.replace(r"^'('*[=+\-@\t\r])", "$1").to_list() == ids


def leaves(value, path=()):
    if not isinstance(value, dict | list) or not value:
        return [path]
    keys = value if isinstance(value, dict) else range(len(value))
    return [leaf for key in keys for leaf in leaves(value[key], (*path, key))]


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.data(), st.sampled_from([None, -1, 0, 10**12, "x", [], np.zeros(3, np.float32)]))
def test_a_forged_model_is_refused_or_opens(model, tmp_path_factory, data, value):
    """Even with a right checksum: no traceback, and no allocation of the size that it claims."""
    path = tmp_path_factory.getbasetemp() / "forged"
    model.save(path)
    content = model_file.read(path)
    parts = {name: content[name] for name in ("preprocessor", "embedder", "networks")}
    *parents, last = data.draw(st.sampled_from(leaves(parts)))
    functools.reduce(operator.getitem, parents, content)[last] = value
    model_file.write(path, content)
    try:
        loaded = load(path)
        assert len(loaded.get_feature_names_out()) == 32
        loaded.reconstructor()
    except SeqpressError as error:
        assert "cannot use" in str(error)  # noqa: PT017


def test_a_vocabulary_may_be_larger_than_a_safetensors_header(tmp_path):
    content = {"vocabulary": ["x" * 1000] * 101_000, "weights": np.ones(3)}
    model_file.write(tmp_path / "m", content)
    assert model_file.read(tmp_path / "m")["vocabulary"] == content["vocabulary"]


def test_a_file_holds_the_fitted_parameters(events, tmp_path):
    model = quick("user", "at").fit(events, lookback="60d")
    expected = model.transform(events)
    model.set_params(dim=8, lookback="7d", prefix="v_").save(tmp_path / "m")
    loaded = load(tmp_path / "m", verbose=False)
    assert (loaded.dim, loaded.lookback, loaded.prefix) == (32, "60d", "v_")
    assert np.array_equal(loaded.transform(events), expected)
    with pytest.raises(SeqpressError, match="more than 8 columns"):
        write_vectors(expected, tmp_path / "v.npy", model.dim)


def test_an_earlier_formats_parameters_are_restated(tmp_path, monkeypatch):
    content = model_file.read(Path(__file__).parent / "stored" / "format-2" / "labels.seqpress")
    content["parameters"] |= {"dim": 3, "lookback": "7d"}
    monkeypatch.setattr(model_file, "read", lambda _: content)
    loaded = load("any")
    assert (loaded.dim, loaded.lookback) == (8, None)

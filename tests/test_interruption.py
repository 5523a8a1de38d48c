"""Ctrl-C, SIGTERM and hard kills lose no work."""

import shutil
import signal
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from samples import assert_same, make_series, quick

from seqpress import DenseAutoencoder, SeqpressError, TextAutoencoder, load
from seqpress.persistence import model_file

TEXTS = [f"{a} {b} {c}" for a in "abcd" for b in "efgh" for c in "ijk"]
TRAINING = {"max_steps": 24, "validate_every": 4, "checkpoint_seconds": 0, "verbose": False}
FITS = {
    "series": (lambda **x: quick(**TRAINING | x), make_series()),
    "text": (lambda **x: TextAutoencoder(dim=8, hidden_size=8, **TRAINING | x), TEXTS),
    "dense": (
        lambda **x: DenseAutoencoder(4, (8,), greedy=True, noise=0.2, **TRAINING | x),
        make_series(200),
    ),
}


@pytest.mark.parametrize(("make", "data"), FITS.values(), ids=FITS)
def test_every_checkpoint_is_a_model_and_resumes_to_the_same_result(
    make, data, tmp_path, monkeypatch
):
    path = tmp_path / "checkpoint"
    write = model_file.write
    copies = []

    def keep_a_copy(*arguments):
        write(*arguments)
        copies.append(shutil.copy(path, tmp_path / str(len(copies))))

    with monkeypatch.context() as patch:
        patch.setattr(model_file, "write", keep_a_copy)
        expected = make(checkpoint=path).fit(data)
    np.testing.assert_array_equal(
        make(checkpoint_seconds=60).fit_transform(data), expected.transform(data)
    )
    assert len(copies) >= 6
    for copy in copies:
        assert np.isfinite(load(copy, verbose=False).transform(data)).all()
        resumed = make(checkpoint=copy, resume=True).fit(data)
        np.testing.assert_array_equal(resumed.transform(data), expected.transform(data))
        assert resumed.history_ == expected.history_
    for changed, other in (({"learning_rate": 0.1}, data), ({}, data[1:])):
        with pytest.raises(SeqpressError, match="not a checkpoint of this data and these settings"):
            make(checkpoint=path, resume=True, **changed).fit(other)


def test_ctrl_c_leaves_a_fitted_estimator(monkeypatch):
    monkeypatch.setattr(
        "seqpress.training.progress.ProgressCallback.advanced",
        lambda _, done: done > 0.3 and signal.raise_signal(signal.SIGINT),
    )
    model = quick(max_steps=100)
    with pytest.raises(KeyboardInterrupt):
        model.fit(make_series())
    assert [record["step"] for record in model.history_] == [0, 22, 0]
    assert np.isfinite(model.transform(make_series())).all()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize(("name", "code"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGKILL", -9)])
def test_a_real_process(events, tmp_path, name, code):
    events.write_parquet(tmp_path / "e.parquet")
    (tmp_path / "v.csv").write_text("earlier")
    settings = {
        "dim": 32,
        "hidden_size": 16,
        "max_steps": 400,
        "validate_every": 20,
        "patience": 99,
    }
    command = [
        sys.executable,
        "-m",
        "seqpress",
        "embed",
        "e.parquet",
        "--id=user",
        "--time=at",
        "-ov.csv",
        "--model=m",
    ]
    command += [f"--{key.replace('_', '-')}={x}" for key, x in settings.items()]
    with subprocess.Popen(
        [*command, "--checkpoint-seconds=0"], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if "step 40" in line)
        process.send_signal(getattr(signal, name))
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == code
    assert (tmp_path / "v.csv").read_text() == "earlier"
    assert len(load(tmp_path / ("m.checkpoint" if code < 0 else "m")).transform(events)) == 40

    done = subprocess.run(
        [*command, "--resume"], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert "autoencoder step 20:" not in done.stderr
    assert_same(
        pl.read_csv(tmp_path / "v.csv"), quick("user", "at", **settings).fit_transform(events)
    )
    assert not (tmp_path / "m.checkpoint").exists()

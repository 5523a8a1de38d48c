"""Scoring: without PyTorch, after a fork, from JSON records and as of now."""

import datetime as dt
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from samples import assert_same, distance, quick

from seqpress import SeqpressError

STORED = Path(__file__).parent / "stored"

WITHOUT_TORCH = """
import sys
from pathlib import Path

class Absent:
    def find_spec(self, name, *_):
        if name in ("torch", "matplotlib", "plotly", "huggingface_hub", "pyarrow", "pandas"):
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Absent())
import seqpress
from seqpress.cli import app

for file in sys.argv[1:]:
    data = Path(file).with_suffix(".input.parquet")
    app(["transform", file, str(data), "-o", "v.parquet", "--quiet"], standalone_mode=False)
    app(["info", file], standalone_mode=False)
    model = seqpress.load(file)
    if model.embedder_.forecast:
        app(["forecast", file, str(data), "--as-of", "latest"], standalone_mode=False)
for refused in (lambda: model.fit(data), lambda: model.reconstruct(data), lambda: seqpress.report):
    try:
        refused()
    except seqpress.SeqpressError as error:
        print(error)
"""

FORKED = """
import json, os, signal, sys
import seqpress

model = seqpress.load("model", verbose=False)
records = json.load(open("records.json"))
if sys.argv[1] == "warm":
    model.transform(records)
for _ in range(2):
    if os.fork() == 0:
        signal.alarm(100)
        for _ in range(2):
            print(json.dumps(model.transform(records).rows()), flush=True)
        try:
            model.transform([{"user": 1}])
        except seqpress.SeqpressError:
            os._exit(0)
        os._exit(1)
    assert os.wait()[1] == 0
"""


def run_python(script, *arguments, folder):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stderr
    return done.stdout


def as_records(events):
    return json.loads(events.write_json())


def test_scoring_needs_no_torch_and_the_rest_says_what_to_install(tmp_path):
    names = ("text_two_layers", "dense_classic", "wide", "rich_fields", "forecast", "labels")
    models = [STORED / "format-4" / f"{name}.seqpress" for name in names]
    printed = run_python(
        WITHOUT_TORCH, STORED / "format-2" / "labels.seqpress", *models, folder=tmp_path
    )
    assert "active" in printed
    assert 'Training needs the package "torch"' in printed
    assert 'Decoding needs the package "torch"' in printed
    assert 'report needs the package "plotly"' in printed
    expected = pl.read_parquet(models[-1].with_suffix(".vectors.parquet"))
    assert_same(pl.read_parquet(tmp_path / "v.parquet").select(expected.columns), expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("parent", ["cold", "warm"])
def test_forked_workers(model, events, tmp_path, parent):
    model.save(tmp_path / "model")
    events.write_json(tmp_path / "records.json")
    answers = [json.loads(x) for x in run_python(FORKED, parent, folder=tmp_path).splitlines()]
    assert len(answers) == 4
    for answer in answers:
        np.testing.assert_allclose(answer, model.transform(events).to_numpy(), atol=1e-4)


def test_records_are_a_table(model, events):
    records = [{k: v for k, v in x.items() if v is not None} for x in as_records(events)]
    assert_same(model.transform(records), model.transform(events))


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="sets the machine's zone")
@pytest.mark.parametrize("form", ["local", "zoned", "unix"])
def test_now_is_the_present_on_the_datas_clock(events, form, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Shanghai")
        time.tzset()
        now = dt.datetime.now() if form == "local" else dt.datetime.now(dt.UTC)
        # The last events lie an hour ahead, and others an hour or more behind.
        shift = now.replace(tzinfo=None) + dt.timedelta(hours=1) - events["at"].max()
        at = pl.col("at") + shift
        earlier = events.head(40).with_columns(
            at=pl.lit(events["at"].max()) - dt.timedelta(hours=2)
        )
        forms = {"local": at, "zoned": at.dt.replace_time_zone("UTC"), "unix": at.dt.epoch("s")}
        log = pl.concat([events, earlier]).with_columns(forms[form])
        model = quick("user", "at", max_steps=0).fit(log)
        vectors = model.transform(log, as_of="now")
    time.tzset()
    assert distance(vectors, model.transform(log, as_of=now)) < 0.02
    for hours in (-2, 2):
        assert distance(vectors, model.transform(log, as_of=now + dt.timedelta(hours=hours))) > 0.1


def test_now_needs_dates(events):
    steps = events.with_columns(at=pl.int_range(pl.len()))
    with pytest.raises(SeqpressError, match='"now" needs dates'):
        quick("user", "at").fit(steps, as_of="now")

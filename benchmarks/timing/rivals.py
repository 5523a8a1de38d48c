"""Whole operations beside the peers' and beside bare PyTorch."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from peers import Coles, as_panel, minirocket
from probe import DataSet
from quality import GROUPS

from seqpress import SequenceAutoencoder
from seqpress.nn.encoder import Encoder
from timing import samples
from timing.clock import best_of, heading, row

COLES_STEPS = 300
TIMED_STEPS = 15


def event_logs(folder):
    heading(
        "Event log",
        "Fit, CPU s",
        "CoLES",
        "Ratio",
        "transform, M events/s",
        "CoLES's encoder",
        "Ratio",
    )
    SequenceAutoencoder("user", "at", max_steps=2, verbose=False).fit(samples.events(1000))
    for name in GROUPS["Event logs"].split():
        events = DataSet(folder / name).inputs
        start = time.process_time()
        model = SequenceAutoencoder("id", "time", verbose=False).fit(events)
        cost = time.process_time() - start
        peer = Coles(events)
        peer.cpu_seconds(1)
        theirs = peer.cpu_seconds(TIMED_STEPS) * COLES_STEPS / TIMED_STEPS
        (ours,) = best_of(5, partial(model.transform, events))
        other = min(best_of(1, *(partial(peer.encode, peer.sorted_batches(x)) for x in (64, 256))))
        millions = len(events) / 1e6
        row(name, cost, theirs, theirs / cost, millions / ours, millions / other, other / ours)


def series(folder):
    heading("Series set", "transform, ms", "MiniRocket", "Ratio")
    for name in GROUPS["Series"].split():
        panel = as_panel(DataSet(folder / name).inputs)
        array = np.ascontiguousarray(panel.transpose(0, 2, 1))
        model = SequenceAutoencoder(max_steps=2, verbose=False).fit(array)
        peer = minirocket(0).fit(panel)
        (ours,) = best_of(5, partial(model.transform, array))
        (theirs,) = best_of(3, partial(peer.transform, panel))
        row(name, ours * 1e3, theirs * 1e3, theirs / ours)


def latency(_):
    heading("Work", "ms", "Beside", "ms", "Times as long")
    rng = np.random.default_rng(0)
    tokens = rng.integers(50, size=(64, 100)).astype(str).tolist()
    for name, items, kind in (
        ("100 events of 3 numbers", list(rng.normal(size=(64, 100, 3))), "events"),
        ("100 tokens", tokens, "auto"),
        ("A series of 100 steps", list(rng.normal(size=(64, 100))), "auto"),
    ):
        model = SequenceAutoencoder(kind=kind, max_steps=2, verbose=False).fit(items)
        (network,) = model.networks_.values()
        encoder = Encoder(network.layout, network.config)
        bare = encoder.lstm.cells[0]
        with torch.no_grad():
            (theirs,) = best_of(300, partial(bare, torch.randn(100, 1, bare.input_size)))
        (ours,) = best_of(300, partial(model.transform, items[:1]))
        row(name, ours * 1e3, "bare `nn.LSTM`", theirs * 1e3, ours / theirs)

    with tempfile.TemporaryDirectory() as folder:
        (events := samples.events(2000)).write_csv(Path(folder, "events.csv"))
        SequenceAutoencoder("user", "at", max_steps=2, verbose=False).fit(events).save(
            Path(folder, "model")
        )
        lines = (
            ["-c", "import torch"],
            ["-m", "seqpress", "--help"],
            ["-m", "seqpress", "transform", "model", "events.csv", "-o", "v.parquet"],
        )
        runs = (
            partial(
                subprocess.run, [sys.executable, *x], cwd=folder, check=True, capture_output=True
            )
            for x in lines
        )
        imported, *times = best_of(5, *runs)
    for name, own in zip(("`seqpress --help`", "A small `seqpress transform`"), times, strict=True):
        row(name, round(own * 1e3), "`import torch`", round(imported * 1e3), own / imported)

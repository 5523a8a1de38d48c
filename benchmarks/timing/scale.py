"""Default fits and transforms of unsorted Parquet files, through the command line."""

import tempfile
from pathlib import Path

import polars as pl

from seqpress.data.cells import stable_hash
from timing import samples
from timing.clock import command, heading, row

FILE = 5_000_000  # events
GIANT = int(stable_hash(pl.Series(range(200_000))).argmin())  # an id that the fit's sample has


def measure(name, count, items=1000, giant=False):
    with tempfile.TemporaryDirectory() as temporary:
        (log := Path(temporary, "log")).mkdir()
        for seed in range(count // FILE):
            part = samples.events(FILE, count // samples.PER_USER, items, seed)
            part = part.with_columns(user=pl.lit(GIANT, pl.Int64)) if giant and seed == 0 else part
            part.write_parquet(log / f"{seed}.parquet")
        model, vectors = Path(temporary, "model"), Path(temporary, "vectors.parquet")
        fit = command("fit", log, "--id", "user", "--time", "at", "--model", model)
        row(name, *fit, *command("transform", model, log, "-o", vectors))


def run(_):
    heading("Input", "fit, s", "Peak GB", "transform, s", "Peak GB")
    measure("10 million events of 200,000 entities", 10_000_000)
    measure("100 million events of 2 million entities", 100_000_000)
    measure("10 million events, half of them one entity's", 10_000_000, giant=True)
    measure("10 million events with a million distinct items", 10_000_000, items=1_000_000)

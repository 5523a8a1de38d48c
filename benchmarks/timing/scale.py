"""Default fits and transforms of unsorted Parquet files, through the command line."""

import tempfile
from pathlib import Path

import polars as pl

from seqpress.io.cells import stable_hash
from timing import samples
from timing.clock import command, heading, row

# events in a file, and in a short series
FILE = 5_000_000
SHORT = 25
GIANT = int(stable_hash(pl.Series(range(200_000))).argmin())  # an id that the fit's sample has


def _log(count, items=1000, giant=False):
    for seed in range(count // FILE):
        part = samples.events(FILE, count // samples.PER_USER, items, seed)
        yield part.with_columns(user=pl.lit(GIANT, pl.Int64)) if giant and seed == 0 else part


def _series():
    yield samples.series(FILE // SHORT, SHORT).filter(pl.col("user") != GIANT)
    yield samples.series(1, FILE).with_columns(user=pl.lit(GIANT, pl.Int64))


def measure(name, parts):
    with tempfile.TemporaryDirectory() as temporary:
        (log := Path(temporary, "log")).mkdir()
        for i, part in enumerate(parts):
            part.sample(fraction=1, shuffle=True, seed=0).write_parquet(log / f"{i}.parquet")
        model = Path(temporary, "model")
        vectors = Path(temporary, "vectors.parquet")
        fit = command("fit", log, "--id", "user", "--time", "at", "--model", model)
        row(name, *fit, *command("transform", model, log, "-o", vectors))


def run(_):
    heading("Input", "fit, s", "Peak GB", "transform, s", "Peak GB")
    measure("10 million events of 200,000 entities", _log(10_000_000))
    measure("100 million events of 2 million entities", _log(100_000_000))
    measure("10 million events, half of them one entity's", _log(10_000_000, giant=True))
    measure("10 million events with a million distinct items", _log(10_000_000, items=1_000_000))
    measure("Series of 25 steps, 5 million in all, and one as long as that", _series())

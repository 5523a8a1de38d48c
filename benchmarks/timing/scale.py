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


def _log(count, items=1000, giant=False, users=None):
    for seed in range(count // FILE):
        part = samples.events(FILE, users or count // samples.PER_USER, items, seed)
        yield part.with_columns(user=pl.lit(GIANT, pl.Int64)) if giant and seed == 0 else part


def _series():
    yield samples.series(FILE // SHORT, SHORT).filter(pl.col("user") != GIANT)
    yield samples.series(1, FILE).with_columns(user=pl.lit(GIANT, pl.Int64))


def _users(count):
    plans = samples.rows(count).select("user", "plan", "column_0", "column_1")
    yield plans.with_columns(joined=pl.date(2023, 1, 1 + pl.col("user") % 28))


def measure(name, parts, **further):
    """`further` holds the parts of more tables."""
    with tempfile.TemporaryDirectory() as temporary:
        inputs = []
        for table, own in ({"log": parts} | further).items():
            (folder := Path(temporary, table)).mkdir()
            for i, part in enumerate(own):
                part.sample(fraction=1, shuffle=True, seed=0).write_parquet(folder / f"{i}.parquet")
            inputs.append(f"{table}={folder}" if further else folder)
        model = Path(temporary, "model")
        vectors = Path(temporary, "vectors.parquet")
        fit = command("fit", *inputs, "--id", "user", "--time", "at", "--model", model)
        row(name, *fit, *command("transform", model, *inputs, "-o", vectors))


def several_tables():
    measure(
        "100 million events of 2 million entities in three tables, and a static table",
        _log(70_000_000, users=2_000_000),
        orders=_log(25_000_000, users=2_000_000),
        tickets=_log(5_000_000, users=1_000_000),
        users=_users(2_000_000),
    )


def run(_):
    heading("Input", "fit, s", "Peak GB", "transform, s", "Peak GB")
    measure("10 million events of 200,000 entities", _log(10_000_000))
    measure("100 million events of 2 million entities", _log(100_000_000))
    several_tables()
    measure("10 million events, half of them one entity's", _log(10_000_000, giant=True))
    measure("10 million events with a million distinct items", _log(10_000_000, items=1_000_000))
    measure("Series of 25 steps, 5 million in all, and one as long as that", _series())

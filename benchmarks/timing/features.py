"""Every feature through the library and the command line, on small and large inputs."""

import tempfile
from functools import partial
from pathlib import Path

import polars as pl

import seqpress
from timing import samples
from timing.clock import command, heading, row, seconds

STEPS = 100
LABELLED = 2000
SEQUENCES = partial(seqpress.SequenceAutoencoder, "user", "at"), "--id user --time at"
KINDS = {
    "events": (samples.events, (10_000, 1_000_000), *SEQUENCES),
    "series": (samples.series, (200, 10_000), *SEQUENCES),
    "texts": (
        samples.texts,
        (500, 30_000),
        partial(seqpress.TextAutoencoder, "text", "user"),
        "--id user --text text",
    ),
    "rows": (
        samples.rows,
        (500, 200_000),
        partial(seqpress.DenseAutoencoder, id="user"),
        "--id user --dense",
    ),
}
FEATURES = "fit", "transform", "reconstruct", "anomalies", "similar", "evaluate", "report"


def library(data, labels, build, folder):
    model = build(max_steps=STEPS, verbose=False)
    yield seconds(lambda: model.fit(data))
    vectors = model.transform(data)
    yield seconds(lambda: model.transform(data))
    yield seconds(lambda: model.reconstruct(data))
    yield seconds(lambda: seqpress.anomalies(model, data))
    yield seconds(lambda: seqpress.similar(vectors, 1))
    yield seconds(lambda: seqpress.evaluate(model, data, labels))
    yield seconds(lambda: seqpress.report(model, data, folder / "report.html"))


def commands(options, folder):
    data, labels, vectors, out = (
        folder / f"{x}.parquet" for x in ("data", "labels", "vectors", "out")
    )
    model = folder / "model"
    yield command("fit", data, "--model", model, "--max-steps", str(STEPS), *options.split())
    yield command("transform", model, data, "-o", vectors)
    yield command("reconstruct", model, data, "-o", out)
    yield command("anomalies", model, data)
    yield command("similar", vectors, "--to", "1")
    yield command("evaluate", model, data, "--labels", labels)
    yield command("report", model, data, "-o", folder / "report.html")


def run(_):
    print("\nSeconds in the library / seconds of the command (its peak GB).")
    heading("Input", *FEATURES)
    for kind, (make, sizes, build, options) in KINDS.items():
        for size in sizes:
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                data = make(size)
                labels = data.select(pl.col("user").unique().sort().head(LABELLED)).with_columns(
                    label=pl.col("user") % 5 < 2
                )
                data.write_parquet(folder / "data.parquet")
                labels.write_parquet(folder / "labels.parquet")
                pairs = zip(
                    list(library(data, labels, build, folder)),
                    commands(options, folder),
                    strict=True,
                )
                row(f"{size:,} {kind}", *(f"{x:.2f} / {y:.1f} ({gb:.1f})" for x, (y, gb) in pairs))

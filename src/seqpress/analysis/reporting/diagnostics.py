"""The report's checks of the input and of the model."""

from typing import Any

import numpy as np
import polars as pl
from markupsafe import Markup, escape
from plotly import graph_objects as go

from seqpress.analysis.reporting import health
from seqpress.analysis.reporting.page import (
    Section,
    chart,
    grid,
    preformatted,
    status,
    table,
)
from seqpress.estimators.base import Autoencoder
from seqpress.io.words import share_words
from seqpress.preprocessing.dataset import EncodedDataset

CHECKED = 1000  # entities
DRAWN_STEPS = 1000
LISTED_COLUMNS = 200


def drift_section(drift: pl.DataFrame, has_baseline: bool) -> Section:
    def rates(row: dict[str, Any], name: str) -> str | None:
        if row[name] is None:
            return None
        before = f" ({share_words(row[f'{name}_fit'])})" if has_baseline else ""
        return share_words(row[name]) + before

    lines = [
        (
            row["column"],
            status(not row["drifted"]) if has_baseline else None,
            rates(row, "missing"),
            rates(row, "unseen"),
            row["reason"] and escape(f"{row['reason']}: {row['action']}"),
        )
        for row in drift.sort("drifted", descending=True, maintain_order=True)
        .head(LISTED_COLUMNS)
        .iter_rows(named=True)
    ]
    lead = "Each column beside what the fit saw, which stands in brackets."
    if not has_baseline:
        lead = "This model is from before seqpress 0.3, and has kept nothing to compare with."
    return Section("Drift", lead, table(["Column", "", "Missing", "Unseen", "Finding"], lines))


def health_section(model: Autoencoder, sample: EncodedDataset, vectors: np.ndarray) -> Section:
    rows = np.arange(len(sample))[:: -(-len(sample) // CHECKED)]
    found = health.checks(model, sample.take(rows), vectors[rows])
    lines = [(x.name, status(x.passed), escape(x.finding)) for x in found]
    return Section("Health", model.embedder_.forecast_note, table(["Check", "", "Finding"], lines))


def columns_section(model: Autoencoder) -> Section:
    lines = model.describe().splitlines()[:LISTED_COLUMNS]
    return Section("Columns", "As the model understands them.", preformatted(lines))


def training_section(history: list[dict[str, Any]]) -> Section:
    def card(records: pl.DataFrame) -> Markup:
        records = records.gather_every(-(-len(records) // DRAWN_STEPS))
        traces = [
            go.Scatter(
                x=records["step"].to_list(),
                y=records[f"{name}_loss"].to_list(),
                name=name,
                mode="lines+markers",
            )
            for name in ("train", "validation")
        ]
        return chart(traces, 260, "step", "loss")

    stages = pl.DataFrame(history).group_by("stage", maintain_order=True)
    return Section("Training", "", grid((stage, card(own)) for (stage,), own in stages))

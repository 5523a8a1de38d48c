"""One page that shows what a model has learned."""

import os
import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl
from markupsafe import Markup, escape
from plotly import graph_objects as go
from plotly.colors import qualitative

from seqpress.analysis import health
from seqpress.analysis.inputs import open_dataset, open_labels
from seqpress.analysis.maps import MAPPED, Map, groups_of, map_of, traits_of
from seqpress.analysis.page import chart, document, grid, plain, preformatted, status, table
from seqpress.analysis.tables import highest_scores
from seqpress.estimators import parameters
from seqpress.estimators.base import Autoencoder
from seqpress.estimators.documentation import documented
from seqpress.inputs.labels import Labels
from seqpress.io.frames import as_words
from seqpress.preprocessing.dataset import Cells, EncodedDataset
from seqpress.ragged import ONLY_TABLE
from seqpress.scratch import replacing

# entities
CHECKED = 1000
EXAMPLES = 4
STRANGEST = 10
DRAWN_STEPS = 1000
LISTED = 10
LISTED_FIELDS = 6
LISTED_COLUMNS = 200
CAPTION = 60  # characters on hover
COLOURS = qualitative.D3
SHARE = re.compile(r"(^|: )share (of|with) ")


def _health(
    model: Autoencoder, whole: EncodedDataset, sample: EncodedDataset, vectors: np.ndarray
) -> Markup:
    rows = np.arange(len(sample))[:: -(-len(sample) // CHECKED)]
    found = health.checks(model, whole, sample.take(rows), vectors[rows])
    return table(
        ["Check", "", "Finding"],
        [(x.name, status(x.passed), escape(x.finding)) for x in found],
    )


def _losses(history: list[dict[str, Any]]) -> Markup:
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
    return grid((stage, card(records)) for (stage,), records in stages)


def _map(found: Map, captions: pl.Series, labels: Labels | None, rows: np.ndarray) -> Markup:
    hover = np.array([plain(x[:CAPTION]) for x in captions], object)

    def dots(members: Any, name: str, **marker: Any) -> Any:
        x, y = found.points[members].T.astype(np.float32)
        return go.Scatter(
            x=x,
            y=y,
            mode="markers",
            name=plain(name),
            hovertext=list(hover[members]),
            hoverinfo="text+name",
            marker={"size": 6, "opacity": 0.7, **marker},
        )

    def by_group(of: Labels | None) -> list[Any]:
        groups = groups_of(found.clusters, of, rows).items()
        return [dots(members, name, color=COLOURS[i]) for i, (name, members) in enumerate(groups)]

    views = {"By cluster": by_group(None)}
    if labels and labels.classes is None:
        known = labels.known[rows]
        values = labels.values[rows][known]
        low, high = np.percentile(values, [2, 98]) if len(values) else (0, 1)
        scale = {
            "color": values,
            "cmin": low,
            "cmax": high,
            "colorscale": "Viridis",
            "showscale": True,
        }
        views = {"By label": [dots(known, labels.name, **scale)]} | views
    elif labels:
        views = {"By label": by_group(labels)} | views
    owners = [name for name, traces in views.items() for _ in traces]
    traces = [x.update(visible=name == owners[0]) for name, own in views.items() for x in own]
    buttons = [
        {"label": name, "method": "restyle", "args": [{"visible": [x == name for x in owners]}]}
        for name in views
    ]
    menus = [
        {
            "type": "buttons",
            "direction": "right",
            "buttons": buttons,
            "x": 0,
            "xanchor": "left",
            "y": 1.08,
        }
    ]
    return chart(
        traces,
        560,
        "component 1",
        "component 2",
        updatemenus=menus * bool(labels),
        hovermode="closest",
    )


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _clusters(
    found: Map, sample: EncodedDataset, labels: Labels | None, rows: np.ndarray
) -> Markup:
    features = sample.readable_features()

    def card(name: str, members: np.ndarray) -> tuple[str, Markup]:
        title = f"{name.capitalize()}: {members.mean():.0%}"
        values = labels.values[rows][members & labels.known[rows]] if labels else np.zeros(0)
        if labels and labels.classes and len(values):
            counts = np.bincount(values.astype(int))
            commonest = labels.classes[counts.argmax()]
            share = counts.max() / len(values)
            title += f"; {labels.name} is {commonest} in {share:.0%}"
        elif labels and len(values):
            title += f"; the median of {labels.name} is {_number(np.median(values))}"
        lines = [
            (x.name, *(f"{v:.1%}" if SHARE.search(x.name) else _number(v) for v in x[1:]))
            for x in ([] if members.all() else traits_of(members, features))
        ]
        if not lines:
            return title, Markup("<p>Nothing stands out.</p>")
        return title, table(["Mean of", "Here", "Elsewhere"], lines)

    return grid(card(*group) for group in groups_of(found.clusters, None, rows).items())


def _beside_its_decoding(cells: Cells) -> Markup:
    """A chart of the most varied number over the steps, then the first values of each field."""
    pairs = list(zip(cells.values, cells.expected, strict=True))
    parts = []
    if not cells.places.width:
        lines = [(x.name, as_words(x)[0], as_words(y)[0]) for x, y in pairs[: 2 * LISTED]]
        return table(["", "Original", "Reconstructed"], lines)
    numbers = [pair for pair in pairs if pair[0].dtype.is_numeric() and pair[1].dtype.is_float()]
    if drawn := max(numbers, key=lambda pair: pair[0].n_unique(), default=None):
        names = "original", "reconstructed"
        traces = [
            go.Scatter(y=x.head(DRAWN_STEPS).cast(pl.Float32).to_numpy(), name=name)
            for x, name in zip(drawn, names, strict=True)
        ]
        parts.append(chart(traces, 220, "step", drawn[0].name))
    if listed := [pair for pair in pairs if pair is not drawn and pair[0].name != "gap"][
        :LISTED_FIELDS
    ]:
        arrows = [
            [
                f"{a or '(missing)'} → {b or '(missing)'}"
                for a, b in zip(*(as_words(x.head(LISTED // 2)) for x in pair), strict=True)
            ]
            for pair in listed
        ]
        parts.append(table([x.name for x, _ in listed], zip(*arrows, strict=True)))
    return Markup().join(parts)


def _each_table(by_table: dict[str, Cells]) -> Markup:
    parts = []
    for name, cells in by_table.items():
        if name != ONLY_TABLE:
            parts.append(Markup("<h4>{}</h4>").format(name))
        parts.append(
            _beside_its_decoding(cells) if len(cells.owners) else Markup("<p>No rows.</p>")
        )
    return Markup().join(parts)


def _highest_scores(model: Autoencoder, dataset: EncodedDataset) -> Markup:
    found = highest_scores(model, dataset, STRANGEST, causes=3)
    width = dataset.named_keys.width + 1
    words = pl.DataFrame(as_words(x) for x in found[:, :-1])
    shares = [None if x is None else f"{x:.0%}" for x in found[:, -1]]
    lines = []
    for _, own in groupby(zip(words.rows(), shares, strict=True), lambda line: line[0][:width]):
        lines += [
            (*(row[:width] if i == 0 else [None] * width), *row[width:], share)
            for i, (row, share) in enumerate(own)
        ]
    return table(found.columns, lines)


def _columns(model: Autoencoder, dataset: EncodedDataset) -> Markup:
    states = sorted(dataset.column_states(), key=lambda x: -x.missing - (x.unseen or 0))[
        :LISTED_COLUMNS
    ]
    lines = [
        (x.name, f"{x.missing:.1%}", None if x.unseen is None else f"{x.unseen:.1%}")
        for x in states
    ]
    described = model.describe().splitlines()[:LISTED_COLUMNS]
    return preformatted(described) + table(["Field", "Missing", "Unseen"], lines)


def _sections(
    model: Autoencoder, dataset: EncodedDataset, labels: Labels | None
) -> Iterator[tuple[str, str, Markup]]:
    rows = dataset.sample_rows(MAPPED)
    sample = dataset.take(rows)
    hover = dataset.captions.gather(rows)
    vectors = model.embed(sample)
    found = map_of(vectors)
    yield "Health", "", _health(model, dataset, sample, vectors)
    shown = f"{len(rows):,} of {len(dataset):,} entities" + (
        f", with the label {labels}" if labels else ""
    )
    yield (
        "Map",
        f"{shown}, on the first two principal components of their clusters' centres.",
        _map(found, hover, labels, rows),
    )
    yield "Clusters", "What sets each apart.", _clusters(found, sample, labels, rows)
    examples = np.unique(np.linspace(0, len(rows) - 1, EXAMPLES).astype(int))
    reconstructor = model.reconstructor()
    cards = (
        (
            f"{dataset.named_keys.columns[0]} {hover[int(i)]}",
            _each_table(reconstructor.cells(sample.take(np.array([i])))),
        )
        for i in examples
    )
    yield (
        "Reconstructions",
        "The original, then what is decoded from its vector alone.",
        grid(cards),
    )
    yield (
        "The strangest",
        "Each with the values that add most to its score.",
        _highest_scores(model, dataset),
    )
    yield "Columns", "As the model understands them.", _columns(model, dataset)
    yield "Training", "", _losses(model.history_)


@documented(path="The HTML file to write.", label="The label's column, in `labels` or in `X`.")
def report(
    model: Any,
    X: Any,
    path: str | os.PathLike[str],
    labels: Any = None,
    *,
    label: str | None = None,
    label_kind: str = "auto",
    **cutoffs: Any,
) -> None:
    """Write one self-contained HTML page. Labels, as `evaluate` takes them, colour its map."""
    parameters.check({"label_kind": label_kind})
    dataset = open_dataset(model, X, cutoffs, labels)
    truth = open_labels(model, dataset, X, labels, label, label_kind)
    page = document("seqpress report", list(_sections(model, dataset, truth)))
    with replacing(path) as file:
        file.write(page.encode())

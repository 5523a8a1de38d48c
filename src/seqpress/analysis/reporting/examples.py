"""Single entities in the report: some beside their decoding, and the strangest."""

from itertools import groupby
from typing import Any

import numpy as np
import polars as pl
from markupsafe import Markup
from plotly import graph_objects as go

from seqpress.analysis.reporting.page import Section, chart, grid, table
from seqpress.analysis.tables import highest_scores
from seqpress.estimators.base import Autoencoder
from seqpress.io.frames import as_words
from seqpress.io.words import number_words, share_words
from seqpress.preprocessing.dataset import Cells, EncodedDataset
from seqpress.ragged import ONLY_TABLE

EXAMPLES = 4  # entities
STRANGEST = 10
DRAWN_STEPS = 1000
LISTED = 10
LISTED_FIELDS = 6


def _rounded(column: pl.Series) -> list[str | None]:
    """As words, with three digits of any number that has a fraction."""
    words = as_words(column)
    numbers = words.str.extract(r"^(-?\d+\.\d+(e-?\d+)?)$").cast(pl.Float64)
    return [x if y is None else number_words(y) for x, y in zip(words, numbers, strict=True)]


def _beside_its_decoding(cells: Cells) -> Markup:
    """A chart of the most varied number over the steps, then the first values of each field."""
    pairs = list(zip(cells.values, cells.expected, strict=True))
    parts = []
    if not cells.places.width:
        lines = [(x.name, _rounded(x)[0], _rounded(y)[0]) for x, y in pairs[: 2 * LISTED]]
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
                for a, b in zip(*(_rounded(x.head(LISTED // 2)) for x in pair), strict=True)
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


def reconstructions(model: Autoencoder, sample: EncodedDataset, captions: pl.Series) -> Section:
    reconstructor = model.reconstructor()
    cards = (
        (
            f"{sample.named_keys.columns[0]} {captions[int(i)]}",
            _each_table(reconstructor.cells(sample.take(np.array([i])))),
        )
        for i in np.unique(np.linspace(0, len(sample) - 1, EXAMPLES).astype(int))
    )
    lead = "The original, then what is decoded from its vector alone."
    return Section("Reconstructions", lead, grid(cards))


def strangest(model: Autoencoder, dataset: EncodedDataset) -> Section:
    found = highest_scores(model, dataset, STRANGEST, causes=3)
    keys = dataset.named_keys.width
    words: list[Any] = [*map(as_words, found[:, :keys]), *map(_rounded, found[:, keys:-1])]
    shares = [None if x is None else share_words(x) for x in found[:, -1]]
    lines = []
    for _, own in groupby(zip(*words, shares, strict=True), lambda line: line[: keys + 1]):
        first, *others = own
        lines += [first, *((None,) * (keys + 1) + line[keys + 1 :] for line in others)]
    lead = "Each with the values that add most to its score."
    return Section("The strangest", lead, table(found.columns, lines))

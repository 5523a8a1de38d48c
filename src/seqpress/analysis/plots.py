"""Matplotlib pictures of a model and its results. Each draws on `ax`, or on a new figure."""

from functools import cache
from typing import Any

import numpy as np
import polars as pl
from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.text import Text
from sklearn.utils.validation import check_is_fitted

from seqpress.analysis.clusters import Clusters
from seqpress.analysis.inputs import open_dataset
from seqpress.analysis.maps import MAPPED, groups_of, map_of
from seqpress.analysis.neighbours import last_rows
from seqpress.estimators.documentation import documented
from seqpress.inputs.labels import read_labels
from seqpress.inputs.matching import POSITION
from seqpress.inputs.named_tables import qualified
from seqpress.inputs.roles import check_names
from seqpress.inputs.vectors import read_vectors
from seqpress.io.frames import as_words
from seqpress.io.table import Dialect, silent
from seqpress.preprocessing.dataset import Cells

HAN_FONTS = "Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei", "SimHei"
WRITTEN = 30  # the most categories or tokens that are spelled out on an axis


@cache
def _han_fonts() -> list[str]:
    return [name for name in HAN_FONTS if name in font_manager.get_font_names()]


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _verbatim(ax: Axes) -> Axes:
    """The user's text is no formula, and may be Chinese."""
    ax.get_xticklabels(), ax.get_yticklabels()  # which makes them
    for text in ax.findobj(Text):
        text.set(parse_math=False, family=[*rcParams["font.family"], *_han_fonts()])
    return ax


@documented()
def plot_history(model: Any, ax: Axes | None = None) -> Axes:
    """The training and validation losses. Each stage has a panel, and a scale, of its own."""
    check_is_fitted(model)
    ax = _axes(ax)
    stages = pl.DataFrame(model.history_).partition_by("stage")
    panels = [ax]
    if len(stages) > 1:
        ax.set_axis_off()
        columns = 1 + (len(stages) > 3)
        rows = -(-len(stages) // columns)
        corners = [(i // rows / columns, 1 - (i % rows + 1) / rows) for i in range(len(stages))]
        size = 1 / columns - 0.1 * (columns > 1), 1 / rows - 0.1
        panels = [ax.inset_axes((x, y + 0.02, *size)) for x, y in corners]
    for panel, records in zip(panels, stages, strict=True):
        for name, style in (("train", "-"), ("validation", ".--")):
            panel.plot(records["step"], records[f"{name}_loss"].cast(pl.Float64), style, label=name)
        panel.set_ylabel("loss")
        panel.set_title(records["stage"][0], loc="left", fontsize="small", pad=2, parse_math=False)
    panels[-1].set_xlabel("step")
    panels[0].legend()
    return ax


@documented(labels="Labels, keyed by id or in the vectors' order.")
def plot_vectors(vectors: Any, labels: Any = None, ax: Axes | None = None) -> Axes:
    """A map of what `transform` gave, coloured by `labels` (keyed by id) or else by segment."""
    keys, values = read_vectors(vectors)
    if labels is not None:
        ids = None if keys.columns == [POSITION] else keys
        labels = read_labels(labels, ids, len(keys), None, "auto", Dialect(), silent)
    rows = np.random.default_rng(0).permutation(len(keys))[:MAPPED]
    chart = map_of(values[rows], Clusters.fit(values[rows]))
    ax = _axes(ax)
    x, y = chart.points.T
    style: dict[str, Any] = {"s": 9, "alpha": 0.7, "linewidths": 0}
    if labels and labels.classes is None:
        dots = ax.scatter(x, y, c=labels.values[rows], **style)
        ax.figure.colorbar(dots, ax=ax).set_label(labels.name, parse_math=False)
    else:
        groups = groups_of(chart.clusters, labels, rows)
        handles = [ax.scatter(x[members], y[members], **style) for members in groups.values()]
        ax.legend(handles, list(groups), markerscale=2)
    ax.set(xlabel="component 1", ylabel="component 2")
    return _verbatim(ax)


def _table_of(by_table: dict[str, Cells], field: str | None) -> tuple[Cells, str | None]:
    """The table that has the field, or else the one with the most events."""
    for table, cells in by_table.items():
        for column in cells.values:
            if field in (column.name, qualified(table, column.name)):
                return cells, column.name
    return max(by_table.values(), key=lambda cells: len(cells.owners)), field


def _lines(cells: Cells, field: str | None) -> tuple[str, pl.Series, pl.Series]:
    """What to draw: a field over the steps, a row's numbers side by side, or a text's words."""
    names = [column.name for column in cells.values]
    check_names([field] if field else [], names, "field")
    numeric = [i for i, column in enumerate(cells.values) if column.dtype.is_numeric()]
    if not cells.places.width and numeric and not field:
        given, decoded = (
            pl.Series([x[i][0] for i in numeric], dtype=pl.Float64)
            for x in (cells.values, cells.expected)
        )
        return "value", given, decoded
    index = names.index(field) if field else [*numeric, 0][0]
    given = cells.values[index]
    decoded = cells.expected[index]
    if not cells.places.width and not numeric:
        given, decoded = (
            x.str.split(" ").explode() for x in (given.cast(pl.String), decoded.cast(pl.String))
        )
    return names[index], given, decoded


@documented(
    entity="Its id or position; by default the first.",
    field="The field to draw, or `table.field`; by default the first number.",
)
def plot_reconstruction(
    model: Any,
    X: Any,
    entity: Any = None,
    field: str | None = None,
    ax: Axes | None = None,
    **cutoffs: Any,
) -> Axes:
    """One entity beside its decoding."""
    dataset = open_dataset(model, X, cutoffs)
    row = np.arange(1) if entity is None else last_rows(dataset.named_keys, [entity])
    cells, field = _table_of(model.reconstructor().cells(dataset.take(row)), field)
    name, given, decoded = _lines(cells, field)
    ax = _axes(ax)
    styles = ".-", ".--"
    if not (given.dtype.is_numeric() and decoded.dtype.is_numeric()):
        words = [as_words(x).fill_null("(missing)") for x in (given, decoded)]
        styles = ("o", "x")
        kinds = pl.concat(words).unique(maintain_order=True)
        given, decoded = (x.cast(pl.Enum(kinds)).to_physical() for x in words)
        written = kinds.to_list() if len(kinds) <= WRITTEN else []
        ax.set_yticks(range(len(written)), written)
    for values, style, label in zip(
        (given, decoded), styles, ("original", "reconstructed"), strict=True
    ):
        ax.plot(values.cast(pl.Float64).to_numpy(), style, label=label)
    ax.set(
        title=dataset.captions[int(row[0])][:80],
        xlabel="step" if cells.places.width else "",
        ylabel=name,
    )
    ax.legend()
    return _verbatim(ax)

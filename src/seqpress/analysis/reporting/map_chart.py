"""The report's map."""

from typing import Any

import numpy as np
import polars as pl
from markupsafe import Markup
from plotly import graph_objects as go
from plotly.colors import qualitative

from seqpress.analysis.maps import Map, groups_of
from seqpress.analysis.reporting.page import (
    chart,
    plain,
)
from seqpress.inputs.labels import Labels

CAPTION = 60  # characters on hover
COLOURS = qualitative.D3


def map_chart(found: Map, captions: pl.Series, labels: Labels | None, rows: np.ndarray) -> Markup:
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

    views = {"By segment": by_group(None)}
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

"""HTML that needs no network. The template escapes every string that is not `Markup`."""

import html
from collections.abc import Iterable
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader
from markupsafe import Markup
from plotly import graph_objects as go
from plotly.offline import get_plotlyjs

LONGEST = 160  # characters of any one value
FONTS = 'system-ui, "PingFang SC", "Microsoft YaHei", "Noto Sans CJK SC", sans-serif'


class Section(NamedTuple):
    heading: str
    lead: str
    body: Markup


def _shortened(value: Any) -> str:
    if isinstance(value, Markup):
        return value
    text = "" if value is None else str(value)
    return text if len(text) <= LONGEST else text[: LONGEST - 1] + "…"


def plain(value: Any) -> str:
    """Short, and inert in Plotly's own markup."""
    return html.escape(_shortened(value), quote=False)


_environment = Environment(loader=PackageLoader("seqpress.analysis.reporting", ""), autoescape=True)
_environment.filters["shortened"] = _shortened
_macros: Any = _environment.get_template("page.html").module


def table(header: Iterable[Any], rows: Iterable[Iterable[Any]]) -> Markup:
    return _macros.table(header, rows)


def grid(cards: Iterable[tuple[Any, Markup]]) -> Markup:
    return _macros.grid(cards)


def preformatted(lines: Iterable[str]) -> Markup:
    return _macros.preformatted(lines)


def paragraphs(texts: Iterable[str]) -> Markup:
    return _macros.paragraphs(texts)


def status(passed: bool) -> Markup:
    return _macros.status(passed)


def chart(traces: list[Any], height: int, x: str, y: str, **layout: Any) -> Markup:
    figure = go.Figure(traces, layout | {"template": "none", "font": {"family": FONTS}})
    figure.update_layout(height=height, margin={"l": 60, "r": 10, "t": 30, "b": 45})
    figure.update_xaxes(title=plain(x), zeroline=False).update_yaxes(title=plain(y), zeroline=False)
    config = {
        "displaylogo": False,
        "modeBarButtons": [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
    }
    return Markup(
        figure.to_html(config, full_html=False, include_plotlyjs=False, default_height=height)
    )


def document(title: str, sections: list[Section], diagnostics: list[Section]) -> str:
    return str(
        _macros.document(title, sections, diagnostics, Markup(FONTS), Markup(get_plotlyjs()))
    )

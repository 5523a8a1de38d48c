"""HTML that needs no network. Every string is escaped unless it is marked as `Html`."""

import html
from collections.abc import Iterable
from typing import Any

from plotly import graph_objects as go
from plotly.offline import get_plotlyjs

LONGEST = 160  # characters of any one value
POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
)
FONTS = 'system-ui, "PingFang SC", "Microsoft YaHei", "Noto Sans CJK SC", sans-serif'
STYLE = f"""
body {{ font: 15px/1.5 {FONTS}; color: #222; max-width: 1040px; margin: 2em auto; padding: 0 1em }}
h2 {{ margin: 2em 0 .3em; border-bottom: 1px solid #ddd }}
h3 {{ margin: 1em 0 .2em; font-size: 1em; overflow-wrap: anywhere }}
table {{ border-collapse: collapse; margin: .5em 0 }}
th, td {{ padding: .2em .8em .2em 0; text-align: left; vertical-align: top }}
td {{ border-top: 1px solid #eee; font-variant-numeric: tabular-nums; overflow-wrap: break-word }}
pre {{ background: #f6f6f6; padding: .8em; overflow-x: auto }}
.grid {{ display: grid; grid-template-columns: repeat(auto-fit, minmax(420px, 1fr)); gap: 0 2em }}
.grid > div {{ min-width: 0; overflow-x: auto }}
.passed {{ color: #17702f }} .failed {{ color: #b3261e; font-weight: bold }}
"""


class Html(str):
    """Markup that is safe as it stands."""


def plain(value: Any) -> str:
    """Short, and inert both in HTML and in Plotly's own markup."""
    text = "" if value is None else str(value)
    return html.escape(text if len(text) <= LONGEST else text[: LONGEST - 1] + "…", quote=False)


def tag(name: str, *children: Any, style: str = "") -> Html:
    inner = "".join(x if isinstance(x, Html) else html.escape(str(x)) for x in children)
    return Html(
        f'<{name} class="{style}">{inner}</{name}>' if style else f"<{name}>{inner}</{name}>"
    )


def table(header: Iterable[Any], rows: Iterable[Iterable[Any]]) -> Html:
    def line(cell: str, values: Iterable[Any]) -> Html:
        return tag("tr", *(tag(cell, x if isinstance(x, Html) else Html(plain(x))) for x in values))

    return tag("table", line("th", header), *(line("td", row) for row in rows))


def grid(cards: Iterable[tuple[Any, Html]]) -> Html:
    return tag(
        "div", *(tag("div", tag("h3", Html(plain(x))), body) for x, body in cards), style="grid"
    )


def chart(traces: list[Any], height: int, x: str, y: str, **layout: Any) -> Html:
    figure = go.Figure(traces, layout | {"template": "none", "font": {"family": FONTS}})
    figure.update_layout(height=height, margin={"l": 60, "r": 10, "t": 30, "b": 45})
    figure.update_xaxes(title=plain(x), zeroline=False).update_yaxes(title=plain(y), zeroline=False)
    config = {
        "displaylogo": False,
        "modeBarButtons": [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
    }
    return Html(
        figure.to_html(config, full_html=False, include_plotlyjs=False, default_height=height)
    )


def document(title: str, body: Iterable[Html]) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
        '<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">'
        f"{tag('title', title)}<style>{STYLE}</style><script>{get_plotlyjs()}</script></head>"
        f"{tag('body', tag('h1', title), *body)}</html>\n"
    )

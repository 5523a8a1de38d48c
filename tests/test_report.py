"""The report, in a real browser where Chromium is installed."""

import shutil

import numpy as np
import polars as pl
import pytest
from samples import make_series, quick

from seqpress import DenseAutoencoder, TextAutoencoder, evaluate, report, segment
from seqpress.analysis.reporting.health import effective_rank
from seqpress.io.words import duration_words, share_words

HOSTILE = '</script><img src=x onerror="window.hit=1"><b>用户'


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def opened(browser, path):
    """The page, once it has drawn itself without an error or a request."""
    page = browser.new_page(offline=True)
    trouble = []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("request", lambda request: request.url != path.as_uri() and trouble.append(request.url))
    page.goto(path.as_uri())
    page.wait_for_selector(".scatterlayer .point")
    assert trouble == []
    return page


def test_the_users_text_stays_text(browser, customers, tmp_path):
    events, labels, _ = customers
    named = pl.col("user").cast(pl.String) + HOSTILE
    events = events.with_columns(named, pl.col("item") + HOSTILE).rename({"amount": HOSTILE})
    labels = labels.select(named, label=pl.col("stays").cast(pl.String) + HOSTILE)
    report(quick("user", "at").fit(events), events, tmp_path / "r.html", labels)
    page = opened(browser, tmp_path / "r.html")
    assert page.locator("img, b").count() == 0
    assert f"share of item = tea{HOSTILE}" in page.inner_text("body")

    chart = page.locator(".js-plotly-plot").first
    assert chart.locator(".point").count() == 300
    assert chart.locator(".legendtext").all_text_contents() == [f"false{HOSTILE}", f"true{HOSTILE}"]
    chart.locator(".point").first.hover(force=True)
    assert HOSTILE in chart.locator(".hovertext").text_content()
    chart.get_by_text("By segment").click(force=True)
    chart.get_by_text("segment 1").wait_for()
    assert page.evaluate("window.hit") is None


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (quick(), make_series(3)),
        (quick(window=10, dim=1), make_series(1)),
        (
            TextAutoencoder(dim=8, hidden_size=8, max_steps=4),
            ["好吃 the food", "", "slow 送餐"] * 9,
        ),
        (DenseAutoencoder(2, max_steps=20), make_series(40, 30)),
    ],
    ids=["three series", "windows", "text", "dense"],
)
def test_every_kind_has_every_section(browser, model, data, tmp_path):
    count = len(model.set_params(verbose=False).fit_transform(data))
    labels = None if getattr(model, "window", None) else np.arange(count) ** 0.5
    report(model, data, tmp_path / "r.html", labels)
    headings = opened(browser, tmp_path / "r.html").locator("h1, h2").all_text_contents()
    assert [x for x in headings[1:] if x not in ("What drives it", "Scores")] == [
        *("Summary", "Segments", "Map", "The strangest"),
        *("Diagnostics", "Drift", "Health", "Reconstructions", "Columns", "Training"),
    ]


def test_the_page_says_what_the_model_says(browser, customers, tmp_path):
    events, labels, _ = customers
    model = quick("user", "at").fit(events)
    report(model, events, tmp_path / "r.html", labels.select("user", "stays"))
    page = opened(browser, tmp_path / "r.html")

    def section(heading):
        return page.locator(f"section:has(h2:text-is('{heading}'))")

    rank = effective_rank(model.transform(events).drop("user").to_numpy())
    assert f"about {rank:.0f} of their 32 directions" in section("Health").inner_text()
    summary = section("Summary").inner_text()
    assert f"300 entities, with {len(events):,} events from 1 January 2024" in summary
    assert evaluate(model, events, labels.select("user", "stays")).verdict in summary
    assert "rests most on item" in summary
    rates = segment(model, events).membership.join(labels, "user").group_by("segment")
    rates = rates.agg(pl.col("stays").mean()).sort("segment")["stays"]
    assert section("Segments").locator("strong").all_text_contents() == list(
        map(share_words, rates)
    )
    assert f"against {labels['stays'].mean():.0%} overall" in section("Segments").inner_text()
    listed = section("The strangest").locator("td:first-child").all_text_contents()
    strangest = model.anomaly_score(events).sort("score", descending=True)["user"].head(10)
    assert [int(x) for x in listed if x] == strangest.to_list()
    assert model.describe() in section("Columns").locator("pre").text_content()
    assert section("Training").locator("h3").all_text_contents() == ["autoencoder", "decoder"]


def test_the_page_shows_drift(customers, tmp_path):
    events, _, model = customers
    report(model, events.with_columns(pl.col("amount") * 100), tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8").rpartition("<body>")[2]
    assert "Take these figures with care" in page
    assert "as after a change of unit" in page


@pytest.mark.parametrize(
    ("days", "words"),
    [(0.00006, "5.2 seconds"), (0.25, "6 hours"), (1, "1 day"), (23.4, "23 days"), (0, "0 days")],
)
def test_durations_have_a_unit_of_their_size(days, words):
    assert duration_words(days) == words


def test_the_page_does_not_grow_with_the_entities(tmp_path):
    rows = pl.DataFrame(np.random.default_rng(0).random((200_000, 2)))
    rows = rows.with_columns(id=pl.int_range(pl.len()).cast(pl.String) + "<用户>" * 50)
    model = DenseAutoencoder(2, id="id", max_steps=5, verbose=False).fit(rows.head(99))
    report(model, rows, tmp_path / "r.html")
    assert (tmp_path / "r.html").stat().st_size < 10**7


def test_effective_rank():
    assert effective_rank(np.r_[np.eye(5), -np.eye(5)]) == pytest.approx(5)
    assert effective_rank(np.outer(np.arange(9.0), np.ones(5))) == pytest.approx(1)

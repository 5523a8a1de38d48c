"""The manual's Python examples run, and its links lead somewhere."""

import datetime as dt
import inspect
import re
import runpy
import sys
from pathlib import Path

import polars as pl
import pytest

import seqpress
from seqpress.cli import app

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("README*.md")), *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    links = re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


def run_drawing(name, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name, str(tmp_path / "picture.png")])
    found = runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")
    return found


def test_the_digits_example(tmp_path, monkeypatch):
    assert run_drawing("digits", tmp_path, monkeypatch)["filters"].shape[1] == 64


def test_the_player_types_example(tmp_path, monkeypatch):
    assert run_drawing("player_types", tmp_path, monkeypatch)["agreement"] > 0.9


def test_the_example_that_scores_one_user():
    found = runpy.run_path(str(ROOT / "examples" / "score_one_user.py"))
    model = found["model"]
    expected = model.transform(pl.DataFrame(found["records"]), as_of=dt.datetime.now(dt.UTC))
    assert found["vector"] == pytest.approx(expected.row(0)[1:], abs=0.01)


@pytest.mark.parametrize("name", seqpress.__all__)
def test_help_describes_every_parameter(name):
    public = getattr(seqpress, name)
    own = inspect.getmembers(public, lambda x: inspect.isfunction(x) or inspect.ismethod(x))
    methods = [x for called, x in own if called[0] != "_" and x.__module__.startswith("seqpress")]
    missing = [
        f"{target.__qualname__}: {parameter}"
        for target in ([] if name == "SeqpressError" else [public, *methods])
        for parameter in inspect.signature(target).parameters
        if parameter != "self"
        and not re.search(rf"^{parameter}\b|`{parameter}`", inspect.getdoc(target) or "", re.M)
    ]
    assert missing == []


def test_the_first_commands_run_as_pasted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / "app_log.py"), run_name="__main__")
    text = (ROOT / "docs" / "churn.md").read_text("utf-8")
    tables = re.search(r'TABLES="(.*)"', text)[1]
    first = re.search(r"^seqpress embed .*", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE)[
        0
    ]
    for step in [first, *re.findall(r"^seqpress .*|```py\n(?s:.*?)```", text, re.MULTILINE)]:
        if step.startswith("```"):
            exec(step.strip("`").removeprefix("py"), {})
            continue
        words = re.split("[>|]", step)[0].replace("$TABLES", tables).split()[1:]
        words += ["--max-steps", "30", "--dim", "64"] * (words[0] in ("fit", "embed"))
        assert not app(words, standalone_mode=False)
    assert pl.read_csv("risks.csv")["user"].n_unique() == 1700


def test_the_churn_example(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    found = runpy.run_path(str(ROOT / "examples" / "churn.py"))
    assert found["june_auc"] > 0.85
    assert found["risks"]["reason"].head(20).str.contains("no event for").mean() > 0.5


def test_the_odd_days_example():
    found = runpy.run_path(str(ROOT / "examples" / "odd_days.py"))
    assert set(found["days"]["time"].dt.date()) == set(found["ODD"])

"""The manual's Python examples run, and its links lead somewhere."""

import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("README*.md")), *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    links = re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("name", ["digits", "player_types"])
def test_an_example_that_draws(name, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name, str(tmp_path / "picture.png")])
    found = runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")
    assert found.get("agreement", 1) > 0.9


def test_the_churn_example():
    found = runpy.run_path(str(ROOT / "examples" / "churn.py"))
    assert found["june_auc"] > 0.75


def test_the_odd_days_example():
    found = runpy.run_path(str(ROOT / "examples" / "odd_days.py"))
    assert set(found["days"]["time"].dt.date()) == set(found["ODD"])

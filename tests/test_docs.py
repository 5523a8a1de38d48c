"""The manual's Python examples run, and its links lead somewhere."""

import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    links = re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_digits_example(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["digits.py", str(tmp_path / "digits.png")])
    runpy.run_path(str(ROOT / "examples" / "digits.py"))
    assert (tmp_path / "digits.png").read_bytes().startswith(b"\x89PNG")

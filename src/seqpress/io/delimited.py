"""Choose Polars' options for a CSV or TSV file from its first lines."""

import gzip
import io
import re
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from seqpress.errors import listing
from seqpress.io.headers import is_data, title_lines
from seqpress.io.quotes import needed_repair, scan_lines
from seqpress.io.table import Dialect, Log, Table

LINE_LIMIT = 2**26
COLUMN_LIMIT = 100_000
RULED_LINES = 4  # a console draws its first rule above or below the header
EXAMINED_LINES = 50
EXAMINED_CHARACTERS = 2**20
QUOTED = re.compile(r'(?<![^,;\t|\r\n])"(?:[^"]|"")*+"')
# What a database's console, or Markdown, draws around a table.
RULE = r"[ \t|+:,;]*(?:--|==)[-=\t |+:,;]*|```\w*"
FOOTER = r"\(\d+ rows?(?: affected)?\)|\d+ rows? (?:in set|selected).*|only showing top \d+ rows?"
DRAWN = re.compile(rf"(?m)^(?:{RULE}|{FOOTER})[ \t]*\r?$\n?")


def open_text(
    source: Path | bytes, encoding: str | None, newline: str | None = None
) -> io.TextIOWrapper:
    raw = io.BufferedReader(io.BytesIO(source)) if isinstance(source, bytes) else source.open("rb")
    zipped = raw.peek(2)[:2] == b"\x1f\x8b"
    if zipped and isinstance(source, Path):
        raw.close()
    stream: Any = gzip.open(source if isinstance(source, Path) else raw) if zipped else raw  # noqa: SIM115
    return io.TextIOWrapper(stream, encoding or "utf-8-sig", newline=newline)


def check_decoded(text: str) -> None:
    """UTF-16 without its mark passes for UTF-8, with a NUL beside every Latin letter."""
    if text.count("\0", 0, 1000) > min(len(text), 1000) / 5:
        raise UnicodeError


def as_utf8(source: Path | bytes, encoding: str | None) -> Path | bytes:
    if encoding is None:
        return source
    with open_text(source, encoding, "") as file:
        return file.read().removeprefix("\ufeff").encode()


def _first_lines(source: Path | bytes) -> str:
    lines: list[str] = []
    size = 0
    with open_text(source, None, "") as file:
        while len(lines) < EXAMINED_LINES and (size < EXAMINED_CHARACTERS or len(lines) < 3):
            lines.append(file.readline(LINE_LIMIT))
            size += len(lines[-1])
            check_decoded(lines[-1])
            if len(lines[-1]) == LINE_LIMIT:
                raise ValueError(
                    f"line {len(lines)} is over the limit of {LINE_LIMIT:,} characters"
                )
    return "".join(lines)


def _agreement(lines: list[str], separator: str) -> tuple[int, int]:
    """How many lines have the usual number of cells under a separator, and how many have it."""
    width, count = Counter(line.count(separator) for line in lines).most_common(1)[0]
    return count * (width > 0), sum(separator in line for line in lines)


def _defused(quoted: re.Match[str]) -> str:
    return re.sub(r'[;\t|\r\n"]', " ", quoted[0][1:-1]).replace(",", ".")


def _has_quotes(source: Path | bytes) -> bool:
    with open_text(source, None) as file:
        while block := bytes(file.buffer.read(2**20)):
            if b'"' in block:
                return True
    return False


def _undrawn(source: Path | bytes) -> bytes:
    """A console's table without its rules, its footer and its outer bars."""
    with open_text(source, None) as file:
        text = DRAWN.sub("", file.read())
    return re.sub(r"(?m)^\|(.*)\|[ \t]*$", r"\1", text).encode()


def _cells(head: str, end: str) -> tuple[list[list[str]], str]:
    """The first rows, and the separator that they share. Quoted text loses its separators."""
    unquoted = QUOTED.sub(_defused, head)
    lines = [line.rstrip("\r") for line in unquoted.split(end)]
    if not (written := [line for line in lines if line.strip()]):
        raise ValueError("it is empty")
    separator = max(",;\t|", key=lambda separator: _agreement(written, separator))
    separator = separator if _agreement(written, separator)[0] else ","
    return [line.split(separator) for line in lines], separator


def _named(frame: pl.LazyFrame) -> pl.LazyFrame:
    given = frame.collect_schema().names()
    names = [re.sub(r"_duplicated_\d+$", "", name).strip() for name in given]
    names = [name or f"Unnamed: {i}" for i, name in enumerate(names)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"its header has {listing(twice)} more than once")
    return frame.rename(dict(zip(given, names, strict=True)))


def scan(source: Path | bytes, dialect: Dialect, log: Log) -> Table:
    source = as_utf8(source, dialect.encoding)
    head = _first_lines(source)
    if any(map(DRAWN.match, head.splitlines()[:RULED_LINES])):
        source = _undrawn(source)
        head = _first_lines(source)
    end = "\r" if "\n" not in head and "\r" in head else "\n"
    rows, separator = _cells(head, end)
    if skip := 0 if dialect.header is False else title_lines(rows):
        log(f"Skipped {skip} lines above the table: {listing(head.split(end)[:1])}.")
    lines = scan_lines(source, end, skip)
    if _has_quotes(source) and (repair := needed_repair(lines, separator, len(rows[skip]))):
        with open_text(source, None, "") as file:
            source = repair.apply(file.read()).encode()
        rows, _ = _cells(_first_lines(source), end)
    body = [row for row in rows[skip + 1 :] if any(row)]
    headless = is_data(rows[skip], body) if dialect.header is None else not dialect.header
    width = max(map(len, rows))
    if headless:
        with open_text(source, None) as file:  # a later row may be the longest of all
            width = max(line.count(separator) for line in file) + 1
    if width > COLUMN_LIMIT:
        raise ValueError(f"it has {width:,} columns, and the limit is {COLUMN_LIMIT:,}")

    read = partial(
        pl.scan_csv, source, separator=separator, eol_char=end, skip_lines=skip, glob=False
    )
    if not headless:
        return Table(_named(read(infer_schema=False)), separator=separator)
    schema = {str(i + 1): pl.String for i in range(width)}
    frame = read(has_header=False, schema=schema, missing_columns="insert")
    return Table(frame, separator=separator, headless=True)

"""Choose Polars' options for a CSV or TSV file from its first lines."""

import gzip
import io
import re
from collections import Counter
from pathlib import Path
from statistics import median_low
from typing import Any, NamedTuple

import polars as pl

from seqpress.data.table import Dialect
from seqpress.errors import SeqpressError, listing

LINE_LIMIT, COLUMN_LIMIT = 2**26, 100_000
EXAMINED_LINES, EXAMINED_CHARACTERS = 50, 2**20
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|na|", re.IGNORECASE)


class Delimited(NamedTuple):
    frame: pl.LazyFrame
    separator: str
    headless: bool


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
    """How many lines have the usual number of cells under this separator, and that number."""
    width, count = Counter(line.count(separator) for line in lines).most_common(1)[0]
    return count * (width > 0), sum(separator in line for line in lines)


def _is_data(cells: list[str]) -> bool:
    """Numbers alone are data, unless they count upwards as the steps in a header do."""
    cells = [cell.strip() for cell in cells]
    if not all(map(NUMBER.fullmatch, cells)):
        return False
    steps = pl.Series(cells).cast(pl.Int64, strict=False)[cells[0] == "" :]
    return (
        steps.has_nulls()
        or steps.diff().drop_nulls().n_unique() > 1
        or steps.n_unique() < len(steps)
    )


def scan(source: Path | bytes, dialect: Dialect) -> Delimited:
    source = as_utf8(source, dialect.encoding)
    head = _first_lines(source)
    end = "\r" if "\n" not in head and "\r" in head else "\n"
    unquoted = re.sub(r'(?<![^,;\t|\r\n])"(?:[^"]|"")*+"', lambda x: "q" * (len(x[0]) > 2), head)
    lines = [line.rstrip("\r") for line in unquoted.split(end)]
    if not (written := [line for line in lines if line.strip()]):
        raise ValueError("it is empty")
    separator = max(",;\t|", key=lambda separator: _agreement(written, separator))
    if (
        not any(_agreement(written, separator))
        or separator not in written[0] + written[-1] + written[len(written) // 2]
    ):
        separator = ","
    rows = [line.split(separator) for line in lines]
    if (width := max(map(len, rows))) > COLUMN_LIMIT:
        raise ValueError(f"it has {width:,} columns, and the limit is {COLUMN_LIMIT:,}")

    # A title fills fewer cells than the rows below it. A saved index has no name, but counts.
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = median_low([count for count in filled if count] or [0])
    skip = (
        next(
            i
            for i, row in enumerate(rows)
            if filled[i] and (filled[i] + (not row[0]) >= usual or _is_data(row))
        )
        if usual
        else 0
    )
    options: dict[str, Any] = {
        "separator": separator,
        "eol_char": end,
        "skip_lines": skip,
        "glob": False,
    }
    if _is_data(rows[skip]) if dialect.header is None else not dialect.header:
        with open_text(source, None) as file:  # a padded row may be the longest of all
            width = max(line.count(separator) for line in file) + 1
        schema = {str(i + 1): pl.String for i in range(min(width, COLUMN_LIMIT))}
        frame = pl.scan_csv(
            source, has_header=False, schema=schema, missing_columns="insert", **options
        )
        return Delimited(frame, separator, True)
    frame = pl.scan_csv(source, infer_schema=False, **options)
    given = frame.collect_schema().names()
    names = [
        re.sub(r"_duplicated_\d+$", "", x).strip() or f"Unnamed: {i}" for i, x in enumerate(given)
    ]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise SeqpressError(f"its header has {listing(twice)} more than once")
    return Delimited(frame.rename(dict(zip(given, names, strict=True))), separator, False)

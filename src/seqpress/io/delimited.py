"""Choose Polars' options for a CSV or TSV file from its first lines."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

import polars as pl

from seqpress.errors import listing
from seqpress.io.headers import is_data, kind_of, names_a_column_less, title_lines
from seqpress.io.quotes import needed_repair, scan_lines
from seqpress.io.table import Dialect, Log, Table
from seqpress.io.text import check_decoded, line_blocks, open_text
from seqpress.scratch import Workspace

LINE_LIMIT = 2**26
COLUMN_LIMIT = 100_000
RULED_LINES = 4  # a console draws its first rule above or below the header
USUAL = ",;\t|\x01"  # the separators that need no option; the last is Hive's
STAND_IN = "\x01"  # for any other
SPACES = " "  # stands for runs of spaces and tabs
EXAMINED_LINES = 50
EXAMINED_CHARACTERS = 2**20
QUOTED = re.compile(r'(?<![^,;\t|\x01\r\n])"(?:[^"]|"")*+"')
# What a database's console, or Markdown, draws around a table.
RULE = r"[ \t|+:,;]*(?:--|==)[-=\t |+:,;]*|```\w*"
FOOTER = r"\(\d+ rows?(?: affected)?\)|\d+ rows? (?:in set|selected).*|only showing top \d+ rows?"
DRAWN = re.compile(rf"(?m)^(?:{RULE}|{FOOTER})[ \t]*\r?$\n?")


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
    return re.sub(r'[;\t|\x01\r\n"]', " ", quoted[0][1:-1]).replace(",", ".")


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


def _cells(head: str, end: str, separator: str | None) -> tuple[list[list[str]], str]:
    """The first rows, and the separator that they share. Quoted text loses its separators."""
    unquoted = QUOTED.sub(_defused, head)
    lines = [line.rstrip("\r") for line in unquoted.split(end)]
    if not (written := [line for line in lines if line.strip()]):
        raise ValueError("it is empty")
    if separator is None:
        separator = max(USUAL, key=lambda separator: _agreement(written, separator))
        separator = separator if _agreement(written, separator)[0] else ","
    return [line.split(separator) for line in lines], separator


def _named(frame: pl.LazyFrame) -> pl.LazyFrame:
    given = frame.collect_schema().names()
    names = [re.sub(r"_duplicated_\d+$", "", name).strip() for name in given]
    names = [name or f"Unnamed: {i}" for i, name in enumerate(names)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"its header has {listing(twice)} more than once")
    return frame.rename(dict(zip(given, names, strict=True)))


def _is_aligned_by_spaces(head: str) -> bool:
    """Whether there is no usual separator, and names stand above as many cells, some of numbers."""
    rows = [line.split() for line in head.splitlines() if line.strip()]
    if any(x in head for x in USUAL) or len(rows) < 2 or len(set(map(len, rows))) > 1:
        return False
    kinds = [[kind_of(cell) for cell in row] for row in rows]
    has_values = any(set(own[1:]) <= {"number", "date"} for own in zip(*kinds, strict=True))
    return len(rows[0]) > 1 and set(kinds[0]) == {"word"} and has_values


def _with_stand_in(source: Path | bytes, separator: str) -> Iterator[bytes]:
    """Polars splits at one byte. A separator within a quoted cell stays."""
    edge = r"[ \t]+" if separator == SPACES else re.escape(separator)
    quoted = re.compile(
        rf'(?m)((?:^|(?<=[ \t])|(?<={re.escape(separator)}))"(?:[^"\n]|"")*")|{edge}'
    )
    for block in line_blocks(source):
        if STAND_IN in block:
            raise ValueError("it holds the character \\x01 besides its separator")
        if separator == SPACES:
            block = pl.Series([block]).str.replace_all(r"(?mR)^[ \t]+|[ \t]+$", "").item()
        if '"' in block:
            yield quoted.sub(lambda found: found[1] or STAND_IN, block).encode()
        elif separator == SPACES:
            yield pl.Series([block]).str.replace_all(edge, STAND_IN).item().encode()
        else:
            yield block.replace(separator, STAND_IN).encode()


def _refuse_short_rows(lines: pl.LazyFrame, width: int) -> None:
    """Between runs of spaces, an empty cell would move the later ones into other columns."""
    cells = pl.col("line").str.count_matches(STAND_IN, literal=True) + 1
    short = lines.filter(pl.col("line") != "", cells < width).head(1).collect(engine="streaming")
    if len(short):
        raise ValueError(
            f"line {short['number'][0]:,} has fewer than {width} cells between its spaces. "
            "Write a mark for each missing value, and name it with --missing"
        )


def scan(
    source: Path | bytes,
    dialect: Dialect,
    log: Log,
    workspace: Workspace,
    stated: str | None = None,
    missing: Collection[str] = (),
) -> Table:
    """`source` is UTF-8. `stated` is the separator, if the user has named it."""
    head = _first_lines(source)
    if stated is None and _is_aligned_by_spaces(head):
        stated = SPACES
    is_spaced = stated == SPACES
    if stated and stated not in set(USUAL):
        source = workspace.keep(_with_stand_in(source, stated))
        stated = STAND_IN
        head = _first_lines(source)
    if any(map(DRAWN.match, head.splitlines()[:RULED_LINES])):
        source = _undrawn(source)
        head = _first_lines(source)
    end = "\r" if "\n" not in head and "\r" in head else "\n"
    rows, separator = _cells(head, end, stated)
    rows = [["" if cell.strip() in missing else cell for cell in row] for row in rows]
    row_names = None if dialect.header is False else names_a_column_less(rows)
    if skip := 0 if dialect.header is False or row_names is not None else title_lines(rows):
        log(f"Skipped {skip} lines above the table: {listing(head.split(end)[:1])}.")
    lines = scan_lines(source, end, skip)
    if _has_quotes(source) and (
        repair := needed_repair(lines, separator, len(rows[skip]) + (row_names is not None))
    ):
        with open_text(source, None, "") as file:
            source = repair.apply(file.read()).encode()
        rows, _ = _cells(_first_lines(source), end, separator)
    body = [row for row in rows[skip + 1 :] if any(row)]
    is_stated = dialect.header is not None or row_names is not None
    headless = dialect.header is False if is_stated else is_data(rows[skip], body)
    width = max(map(len, rows))
    if headless:
        with open_text(source, None) as file:  # a later row may be the longest of all
            width = max(line.count(separator) for line in file) + 1
    if width > COLUMN_LIMIT:
        raise ValueError(f"it has {width:,} columns, and the limit is {COLUMN_LIMIT:,}")

    read = partial(
        pl.scan_csv, source, separator=separator, eol_char=end, skip_lines=skip, glob=False
    )
    if is_spaced and not headless:
        _refuse_short_rows(lines.slice(1), len(rows[skip]))
    if not headless and row_names is None:
        return Table(_named(read(infer_schema=False)), separator=separator)
    names = [str(i + 1) for i in range(width)]
    if not headless:
        names = (
            _named(read(infer_schema=False, truncate_ragged_lines=True)).collect_schema().names()
        )
        names = ["Unnamed: 0", *names] if row_names else [*names, f"Unnamed: {len(names)}"]
        read = partial(read, skip_lines=1)
    schema = dict.fromkeys(names, pl.String)
    frame = read(has_header=False, schema=schema, missing_columns="insert")
    return Table(frame, separator=separator, headless=headless)

"""Bring a text table's quotes into the standard form, which is all that Polars reads.

Under any other use of quotes, Polars garbles a value or joins rows, and says nothing.
"""

import re
from pathlib import Path
from typing import NamedTuple

import polars as pl

from seqpress.io.headers import kind_of

STANDARD = r'"(?:[^"]|"")*"'
BACKSLASHED = r'"(?:[^"\\]|\\(?s:.))*"'  # as Spark and MySQL write


class Repair(NamedTuple):
    """Rewrites backslash escapes, or else encloses the cells whose quotes are plain characters."""

    separator: str
    backslashed: bool

    def _cell(self, match: re.Match[str]) -> str:
        cell = match[0]
        if match["quoted"] and not self.backslashed:
            return cell
        text = re.sub(r'\\(["\\])', r"\1", cell[1:-1]) if match["quoted"] else cell
        return '"' + text.replace('"', '""') + '"'

    def apply(self, text: str) -> str:
        edge = f"{re.escape(self.separator)}\r\n"
        quoted = BACKSLASHED if self.backslashed else r'"(?:[^"\r\n]|"")*+"'
        cell = f'(?<![^{edge}])(?:(?P<quoted>{quoted})(?![^{edge}])|[^"{edge}]*+"[^{edge}]*)'
        return re.sub(cell, self._cell, text)


def _rows_pattern(quoted: str, separator: str) -> str:
    """Rows of cells that are quoted, or else have their quotes in pairs and not at the start."""
    edge = rf"\x{ord(separator):02x}\n"
    bare = f'[^"{edge}]'
    cell = f'(?:{quoted}|{bare}+(?:"{bare}*"{bare}*)*)?'
    return f"^{cell}(?:[{edge}]{cell})*$"


def _cells(line: str, separator: str) -> list[str]:
    """With every quote that does not enclose a whole cell taken as a plain character."""
    edge = re.escape(separator)
    return re.sub(f"(?<![^{edge}]){STANDARD}(?![^{edge}])", "q", line).split(separator)


def _are_whole_rows(lines: pl.Series, separator: str, width: int, could_be_cells: bool) -> bool:
    """Whether each line is a row by itself, and not a part of a cell of several lines."""
    numbered = set()
    for line in lines:
        cells = _cells(line, separator)
        if len(cells) != width:
            return False
        numbered.add(tuple(kind_of(cell) in ("number", "date") for cell in cells))
    # Prose has commas too, but no number in the same place on every line. It seldom has tabs.
    has_column_of_numbers = any(map(all, zip(*numbered, strict=True)))
    has_tabs = separator == "\t" and width > 1 and len(numbered) == 1
    return has_column_of_numbers or has_tabs or not could_be_cells


def needed_repair(lines: pl.LazyFrame, separator: str, width: int) -> Repair | None:
    """None if the quotes are standard. `lines` has the columns `number` and `line`."""
    line = pl.col("line")
    standard = _rows_pattern(STANDARD, separator)
    quoting = lines.filter(line.str.contains('"', literal=True))
    odd = quoting.filter(~line.str.contains(standard)).collect(engine="streaming")
    if odd.is_empty():
        return None
    joined = odd["line"].str.join("\n")
    is_standard = joined.str.contains(standard).item()
    if not is_standard and joined.str.contains(r"\"", literal=True).item():
        escaped = _rows_pattern(BACKSLASHED, separator)
        if joined.str.contains(escaped).item():
            return Repair(separator, backslashed=True)
    if _are_whole_rows(odd["line"], separator, width, is_standard):
        return Repair(separator, backslashed=False)
    if is_standard:
        return None
    raise ValueError(
        f"its quotes do not pair up, from line {odd['number'][0]:,} or a later one. "
        'Put a cell that holds a quote or a separator in quotes, and write each " in it as ""'
    )


def scan_lines(source: Path | bytes, end: str, skip: int) -> pl.LazyFrame:
    lines = pl.scan_csv(
        source,
        has_header=False,
        schema={"line": pl.String},
        separator="\0",
        quote_char=None,
        eol_char=end,
        skip_lines=skip,
        truncate_ragged_lines=True,
        glob=False,
    )
    return lines.with_row_index("number", skip + 1)

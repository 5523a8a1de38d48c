"""Tell from a text table's first rows where it starts, and whether its first row is a header."""

import re
from statistics import median_low

import numpy as np
import polars as pl

from seqpress.io.time_units import guess_unit

Row = list[str]

NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
NUMBERS = re.compile(rf"{NUMBER.pattern}([\s:]+{NUMBER.pattern})+", re.IGNORECASE)
DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([T ]\d.*)?")
MISSING = ("", "na", "nan", "null", r"\n")
FEWEST_RISING = 3  # any two numbers rise in even steps


def kind_of(cell: str) -> str:
    cell = cell.strip()
    if cell.lower() in MISSING:
        return "missing"
    if NUMBER.fullmatch(cell):
        return "number"
    if DATE.fullmatch(cell):
        return "date"
    return "number" if NUMBERS.fullmatch(cell) else "word"


def _numbers(cells: Row) -> np.ndarray:
    text = pl.Series(cells, dtype=pl.String).str.strip_chars().str.replace(",", ".", literal=True)
    return text.cast(pl.Float64, strict=False).to_numpy()


def _rises(numbers: np.ndarray) -> bool:
    return len(numbers) > 1 and bool((np.diff(numbers) > 0).all())


def _names_steps(first: Row, body: list[Row], places: list[int]) -> bool:
    """Whether the numbers at these places are a wide table's days, months or wavelengths."""
    numbers = _numbers([first[i] for i in places])
    if not _rises(numbers):
        return False
    if guess_unit(pl.Series(numbers)) == "date":
        return True
    steps = np.diff(numbers)
    below = [_numbers([row[i] for i in places]) for row in body if len(row) > places[-1]]
    values = np.concatenate([np.zeros(0), *below])
    is_apart = not ((values >= numbers[0]) & (values <= numbers[-1])).any()
    if np.allclose(steps, steps[0]) and len(numbers) >= FEWEST_RISING:
        return is_apart or len(numbers) > FEWEST_RISING or len(places) == len(first)
    if len(numbers) < FEWEST_RISING:  # as pandas numbers two columns, or two years
        return bool(steps[0] == 1 and (is_apart or (numbers[0] == 0 and len(first) == 2)))
    nearly_even = steps.max() < 1.2 * steps.min()
    return bool(below) and is_apart and (nearly_even or not any(map(_rises, below)))


def _usual_kind(cells: list[str]) -> str:
    kinds = [kind for kind in map(kind_of, cells) if kind != "missing"]
    return max(sorted(set(kinds)), key=kinds.count, default="missing")


def is_data(first: Row, body: list[Row]) -> bool:
    """Whether the first row is like those below it. A ValueError says that it may be either."""
    kinds = [kind_of(cell) for cell in first]
    numbered = [i for i, kind in enumerate(kinds) if kind == "number"]
    if set(kinds) <= {"number", "missing"}:
        return not _names_steps(first, body, numbered)
    columns = [[row[i].strip() for row in body if len(row) > i] for i in range(len(first))]
    for kind, column in zip(kinds, columns, strict=True):
        if kind != "missing" and _usual_kind(column) not in (kind, "missing"):
            return False
    words = [i for i, kind in enumerate(kinds) if kind == "word"]
    # A header that is repeated below, as where files were joined, is no sign of data.
    others = [row for row in body if row != first]
    recurring = [i for i in words if any(row[i : i + 1] == first[i : i + 1] for row in others)]
    has_values = bool(numbered) or "date" in kinds
    if has_values and (recurring or not words):
        return True
    if not body or (numbered and _names_steps(first, body, numbered)):
        return False
    if not has_values and 2 * len(recurring) < len(words):
        return False
    raise ValueError(
        "its first row looks like the rows below it. "
        "Pass --no-header if it is data, or --header if it names the columns"
    )


def title_lines(rows: list[Row]) -> int:
    """A title fills fewer cells than the rows below it. A saved index has no name, but counts."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = median_low([count for count in filled if count] or [0])
    for index, (row, count) in enumerate(zip(rows, filled, strict=True)):
        if count and (count + (not row[0]) >= usual or _holds_values(row, rows[index + 1 :])):
            return index
    return 0


def _holds_values(row: Row, body: list[Row]) -> bool:
    """Whether a short row is one of data with cells missing."""
    kinds = [kind_of(cell) for cell in row]
    if set(kinds) <= {"number", "missing"}:
        return True
    below = next((other for other in body if any(other)), [])
    alike = [
        kind in (other, "missing") or other == "missing"
        for kind, other in zip(kinds, map(kind_of, below), strict=False)
    ]
    return len(row) == len(below) and all(alike) and bool({"number", "date"} & set(kinds))


def names_a_column_less(rows: list[Row]) -> bool | None:
    """None unless a header of words lacks one cell of every row below it.

    True if that is the first, as for R's row names, and False if the rows end in a separator.
    """
    first, *body = rows
    body = [row for row in body if any(row)]
    if len(first) < 2 or {len(row) for row in body} != {len(first) + 1}:
        return None
    if not any(row[-1].strip() for row in body):
        is_header = all(cell.strip() for cell in first) and "word" in map(kind_of, first)
        return False if is_header else None
    is_distinct = len({row[0] for row in body}) == len(body)
    is_values = any(kind_of(cell) in ("number", "date") for cell in body[0])
    return True if set(map(kind_of, first)) == {"word"} and is_distinct and is_values else None

"""Which columns of a later wide table are the steps, and in what order."""

import re

from seqpress.errors import SeqpressError, listing
from seqpress.io.table import Table

# One number, or a date with the year first.
COUNTED = re.compile(r"\D*(\d+|\d{4}([-/_]\D?\d\d?)+)\D*")


def _pattern(name: str) -> str:
    """What day_9 and day_10 have in common."""
    return re.sub(r"\d+", "0", name.casefold())


def _position(name: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", name)]


def _in_order(fitted: list[str], steps: list[str], table: Table) -> list[str]:
    """`steps` holds new names too. Their numbers tell the order, if those of the fit did."""
    are_counted = all(COUNTED.fullmatch(name) for name in steps)
    are_alike = len(set(map(_pattern, fitted))) == 1
    if are_counted and are_alike and fitted == sorted(fitted, key=_position):
        return sorted(steps, key=_position)
    shared = set(fitted) & set(steps)
    if [x for x in steps if x in shared] != [x for x in fitted if x in shared]:
        raise SeqpressError(
            f"{table.name} has new steps, and the fitted ones in another order. "
            "Put its steps in order, from left to right."
        )
    return steps


def later_steps(fitted: list[str], columns: list[str], table: Table) -> list[str]:
    """The fitted columns, and those that are named like them: a later table may span more days."""
    known = set(fitted)
    patterns = set(map(_pattern, fitted))
    steps = [name for name in columns if _pattern(name) in patterns]
    if not steps and (table.headless or len(columns) == len(fitted)):
        return columns
    if not steps:
        raise SeqpressError(
            f"The model's steps are {listing(fitted, 3)}, and {table.name} has "
            f"{listing(columns, 3)}. Name its steps alike, or pass their values as an array."
        )
    present = set(steps)
    kept = [i for i, name in enumerate(fitted) if name in present]
    if kept and (gaps := [x for x in fitted[kept[0] : kept[-1]] if x not in present]):
        raise SeqpressError(
            f"There is no column {listing(gaps)} in {table.name}, which would shift the later "
            "steps. Leave the cells of a missing step empty."
        )
    if others := [name for name in columns if name not in present]:
        table.log(f"Left out {listing(others)}: the steps are named like {listing(fitted[:1])}.")
    return [fitted[i] for i in kept] if present <= known else _in_order(fitted, steps, table)

"""An id of several columns travels as one struct column, and is split again in every result."""

from collections.abc import Iterable

import polars as pl

MARK = "\N{INVISIBLE SEPARATOR}"  # starts each part's name, unlike in a user's own struct
JOINT = f"{MARK} + "  # the joined column reads "shop + user" in a message


def joined_name(names: Iterable[str]) -> str | None:
    """One name stays as it is."""
    return JOINT.join(dict.fromkeys(names)) or None


def part_names(name: str | None) -> list[str]:
    return name.split(JOINT) if name else []


def is_joined(column: pl.Series) -> bool:
    dtype = column.dtype
    return isinstance(dtype, pl.Struct) and all(x.name.startswith(MARK) for x in dtype.fields)


def join_parts(parts: Iterable[pl.Series], name: str) -> pl.Series:
    """The parts take the names that `name` gives them."""
    names = part_names(name)
    columns = [x.alias(MARK + own) for x, own in zip(parts, names, strict=True)]
    return pl.DataFrame(columns).to_struct(name) if len(names) > 1 else columns[0].alias(name)


def with_parts(column: pl.Series, parts: Iterable[pl.Series]) -> pl.Series:
    """The joined `column` with these values in its parts."""
    named = (x.alias(name) for x, name in zip(parts, column.struct.fields, strict=True))
    return pl.DataFrame(named).to_struct(column.name)


def id_parts(column: pl.Series) -> list[pl.Series]:
    if not is_joined(column):
        return [column]
    return [x.alias(x.name.removeprefix(MARK)) for x in column.struct.unnest()]


def joining(parts: dict[str, pl.Expr]) -> pl.Expr:
    """The joined column, which is null in a blank row."""
    struct = pl.struct(x.alias(MARK + name) for name, x in parts.items())
    is_given = pl.any_horizontal(x.is_not_null() for x in parts.values())
    return pl.when(is_given).then(struct).alias(JOINT.join(parts))

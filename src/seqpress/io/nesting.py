"""Make columns of nested objects, and of lists of keys and values, under dotted names."""

import polars as pl
from polars.selectors import by_name

from seqpress.io.joined_ids import JOINT

DEPTH_LIMIT = 32
KEY_LIMIT = 2000  # in one column's lists
TOO_DEEP = f"its objects and lists are nested deeper than the limit of {DEPTH_LIMIT}"
KEY_NAMES = ("key", "name")
VALUE = "value"


def _key_name(dtype: pl.DataType) -> str | None:
    """Of a list of keys and values."""
    if not (isinstance(dtype, pl.List) and isinstance(dtype.inner, pl.Struct)):
        return None
    fields = dtype.inner.to_schema()
    return next((x for x in KEY_NAMES if fields.keys() == {x, VALUE}), None)


def _one_value(slots: list[pl.Expr], dtypes: list[pl.DataType]) -> pl.Expr:
    """Analytics exports have a slot for each type, and a key may use several."""
    if len(slots) == 1:
        return slots[0]
    common = pl.Float64 if all(dtype.is_numeric() for dtype in dtypes) else pl.String
    return pl.coalesce(slot.cast(common) for slot in slots)


def _by_key(frame: pl.LazyFrame, name: str, key: str) -> dict[str, pl.Expr]:
    """The first value of each key. Finding the keys takes a pass over the column."""
    lists = by_name(name).as_expr()
    pairs = frame.select(lists.alias("pair")).explode("pair").unnest("pair")
    dtype = pairs.collect_schema()[VALUE]
    slots = dtype.to_schema() if isinstance(dtype, pl.Struct) else {}
    is_typed = bool(slots) and all(x.lower().endswith(VALUE) for x in slots)
    names = list(slots) if is_typed else []
    used = (pl.col(VALUE).struct.field(x).is_not_null().any().alias(x) for x in names)
    keys = pairs.drop_nulls(key).group_by(key).agg(*used).head(KEY_LIMIT + 1)
    rows = keys.collect(engine="streaming").sort(key).rows()
    if len(rows) > KEY_LIMIT:
        raise ValueError(f'"{name}" has more keys than the limit of {KEY_LIMIT:,}')
    columns = {}
    for own, *flags in rows:
        matching = pl.element().filter(pl.element().struct.field(key) == own)
        value = lists.list.eval(matching).list.first().struct.field(VALUE)
        if is_typed:
            given = [x for x, flag in zip(names, flags, strict=True) if flag] or names[:1]
            value = _one_value([value.struct.field(x) for x in given], [slots[x] for x in given])  # type: ignore[misc]
        columns[str(own)] = value
    return columns


def _members(frame: pl.LazyFrame, name: str, dtype: pl.DataType) -> dict[str, pl.Expr] | None:
    if isinstance(dtype, pl.Struct) and JOINT not in name:
        column = by_name(name).as_expr()
        return {field.name: column.struct[i] for i, field in enumerate(dtype.fields)}
    key = _key_name(dtype)
    return _by_key(frame, name, key) if key else None


def flattened(frame: pl.LazyFrame) -> tuple[pl.LazyFrame, list[str]]:
    """The frame, and the names of the columns that were taken apart."""
    parents: list[str] = []
    for _ in range(DEPTH_LIMIT + 1):
        schema = frame.collect_schema()
        nested = {x: _members(frame, x, dtype) for x, dtype in schema.items() if dtype.is_nested()}
        opened = {name: members for name, members in nested.items() if members is not None}
        if not opened:
            return frame, parents
        parents += opened
        columns = []
        for name in schema:
            if name not in opened:
                columns.append(by_name(name).as_expr())
            columns += [x.alias(f"{name}.{own}") for own, x in opened.get(name, {}).items()]
        frame = frame.select(columns)
    raise ValueError(TOO_DEEP)

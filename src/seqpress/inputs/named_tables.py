"""Several tables under their names, and the options that address a column as `table.column`."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import polars as pl

from seqpress.errors import SeqpressError, listing
from seqpress.inputs.roles import Roles, check_names
from seqpress.io.joined_ids import joined_name, part_names
from seqpress.io.paths import FORMATS, suffix
from seqpress.io.readers import is_frame, is_path, is_records, open_table
from seqpress.io.table import Dialect, Log, Table, plain_name
from seqpress.ragged import ONLY_TABLE

TABLE_LIMIT = 32


def qualified(table: str, name: str, joint: str = ".") -> str:
    return name if table == ONLY_TABLE else f"{table}{joint}{name}"


@contextmanager
def naming(table: str) -> Iterator[None]:
    """Say which table an error is about."""
    try:
        yield
    except SeqpressError as error:
        if table == ONLY_TABLE:
            raise
        raise SeqpressError(f'In the table "{table}": {error}') from error


def table_log(table: str, log: Log) -> Log:
    return log if table == ONLY_TABLE else lambda message: log(f"{table}: {message}")


def is_named(data: Any, id: str | None) -> bool:
    """Whether this is a dict of tables. A dict of columns is one table, and has the id."""
    if not isinstance(data, Mapping):
        return False
    if any(is_frame(x) or _is_files(x) for x in data.values()):
        return True
    names = {plain_name(str(name)) for name in data}
    if names & set(map(plain_name, part_names(id))):
        return False
    return any(map(_could_be_table, data.values()))


def _is_files(value: Any) -> bool:
    first = value[0] if isinstance(value, list | tuple) and value else value
    return isinstance(first, os.PathLike)


def _could_be_table(value: Any) -> bool:
    if isinstance(value, list | tuple) and value and is_path(value[0]):
        return suffix(value[0]) in FORMATS
    return (
        is_path(value) or is_records(value) or isinstance(value, dict) or hasattr(value, "schema")
    )


def check_table_names(names: Collection[Any]) -> None:
    if len(names) > TABLE_LIMIT:
        raise SeqpressError(f"There are {len(names):,} tables, and the limit is {TABLE_LIMIT}.")
    if bad := [name for name in names if not (isinstance(name, str) and name and "." not in name)]:
        raise SeqpressError(f"A table's name must be a string without a dot; got {listing(bad)}.")


def open_named(data: Any, columns: list[str], dialect: Dialect, log: Log) -> Table:
    """A table without rows, such as [], gets the `columns` that a fitted model needs."""
    is_empty = isinstance(data, list | tuple) and not data
    table = open_table(pl.DataFrame() if is_empty else data, dialect, log)
    if table is None:
        raise SeqpressError(f"Expected a frame, a path or a list of records; got {type(data)}.")
    is_plain = columns and not (table.is_lazy or isinstance(data, Table))
    if is_plain and table.frame.head(1).collect().is_empty():
        names = [part for name in columns for part in part_names(name)]
        return replace(table, frame=pl.LazyFrame(schema=dict.fromkeys(names, pl.Null)))
    return table


def _shared(names: list[str], tables: Collection[str]) -> list[str]:
    """The names that address no table in particular."""
    return [x for x in names if "." not in x or x.partition(".")[0] not in tables]


def _own(names: list[str], table: str) -> list[str]:
    return [name.removeprefix(f"{table}.") for name in names if name.startswith(f"{table}.")]


def result_id(roles: Roles, tables: Collection[str]) -> str | None:
    """The id's name in results, labels and cut-offs: the shared one, or else the first given."""
    names = part_names(roles.id)
    first = names[0].partition(".")[0] if names else ""
    return joined_name(_shared(names, tables) or _own(names, first))


def _roles_of(roles: Roles, table: str, columns: list[str], tables: Collection[str]) -> Roles:
    plain = set(map(plain_name, columns))

    def present(names: list[str]) -> list[str]:
        return [name for name in _shared(names, tables) if plain_name(name) in plain]

    def addressed(names: list[str]) -> list[str]:
        return _own(names, table) + present(names)

    ids = _own(part_names(roles.id), table) or _shared(part_names(roles.id), tables)
    if len(ids) != len(part_names(result_id(roles, tables))) or not ids:
        raise SeqpressError(
            f'The table "{table}" needs an id of as many columns as the others have. '
            f'Name each as "{table}.COLUMN" in id= (--id).'
        )
    has_time = present(_shared(roles.time, tables)[:1])
    return replace(
        roles,
        id=joined_name(ids),
        time=_own(roles.time, table) or (present(roles.time) if has_time else []),
        label=next(iter(addressed([roles.label] if roles.label else [])), None),
        fields=None if roles.fields is None else addressed(roles.fields),
        ignore=addressed(roles.ignore),
        categorical=addressed(roles.categorical),
        numeric=addressed(roles.numeric),
        text=addressed(roles.text),
    )


def roles_by_table(
    roles: Roles, columns: dict[str, list[str]], labels_apart: bool = False
) -> dict[str, Roles]:
    """`table.column` is for that table. A bare name is for each table that has such a column."""
    check_table_names(columns)
    if not (roles.id and roles.time):
        raise SeqpressError("Several tables need both id= (--id) and time= (--time).")
    for option in ("window", "wide", "sequence", "length"):
        if getattr(roles, option):
            raise SeqpressError(f"{option} applies to a single table, and not to named tables.")
    plain = {plain_name(name) for names in columns.values() for name in names}
    available = [qualified(table, name) for table, names in columns.items() for name in names]
    options = {"label": [roles.label] if roles.label and not labels_apart else []}
    for option in ("time", "fields", "ignore", "categorical", "numeric", "text"):
        options[option] = getattr(roles, option) or []
    for option, names in options.items():
        absent = [name for name in _shared(names, columns) if plain_name(name) not in plain]
        check_names(absent, available, option)
    return {table: _roles_of(roles, table, own, columns) for table, own in columns.items()}

"""The same entities in every table, and the one reader that gives them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError, listing
from seqpress.inputs import cutoffs
from seqpress.inputs.histories import Histories
from seqpress.inputs.ids import NO_ID
from seqpress.inputs.named_tables import (
    check_table_names,
    is_named,
    naming,
    open_named,
    result_id,
    roles_by_table,
    table_log,
)
from seqpress.inputs.reader import Events, SequenceReader, TimedRows, in_windows
from seqpress.inputs.roles import Request, Roles
from seqpress.inputs.selection import Selector, of_ids
from seqpress.inputs.static import STATIC
from seqpress.io.readers import open_array, open_table
from seqpress.io.table import Dialect, Log, Table
from seqpress.ragged import ONLY_TABLE


@dataclass(frozen=True)
class Entities:
    """History i of each table belongs to the same entity, at the same cut-off."""

    tables: dict[str, Events]

    @cached_property
    def event_tables(self) -> list[Histories]:
        return [x.histories for x in self.tables.values() if x.form != STATIC]

    def __len__(self) -> int:
        return len(self.event_tables[0])

    @property
    def all_keys(self) -> pl.DataFrame:
        return self.event_tables[0].keys

    @property
    def keys(self) -> pl.DataFrame | None:
        """None where the results simply follow the input's order."""
        return None if self.all_keys.columns == [NO_ID] else self.all_keys

    @cached_property
    def lengths(self) -> np.ndarray:
        """Each entity's events in all tables. A static row is no event."""
        return np.sum([histories.lengths for histories in self.event_tables], axis=0)

    def take(self, chosen: np.ndarray) -> Self:
        taken = {
            name: events._replace(histories=events.histories.take(chosen))
            for name, events in self.tables.items()
        }
        return replace(self, tables=taken)

    def with_label(self) -> Events | None:
        """The first table that carries the label's column."""
        found = (x for x in self.tables.values() if x.roles.label in x.histories.rows.columns)
        return next(found, None)


@dataclass(frozen=True)
class EntityReader:
    """From any input to its entities: the one way in, for fitting and applying a model alike."""

    tables: dict[str, SequenceReader]
    id: str | None  # its name in results, labels and cut-offs
    dialect: Dialect
    log: Log

    @classmethod
    def for_fit(
        cls, request: Request, roles: Roles, dialect: Dialect, log: Log, labels_apart: bool = False
    ) -> tuple[Self, Request]:
        """The reader that suits this input, and the request with its tables opened."""
        columns: dict[str, list[str]] = {ONLY_TABLE: []}
        if is_named(request.data, roles.id):
            check_table_names(request.data)
            tables = {}
            for name, data in request.data.items():
                with naming(name):
                    tables[name] = open_named(data, [], dialect, table_log(name, log))
            columns = {name: [*x.schema, *x.nested] for name, x in tables.items()}
            request = request._replace(data=tables)
        return cls.of_columns(columns, roles, dialect, log, labels_apart), request

    @classmethod
    def of_columns(
        cls,
        columns: dict[str, list[str]],
        roles: Roles,
        dialect: Dialect,
        log: Log,
        labels_apart: bool = False,
    ) -> Self:
        """For a fit on tables with these columns."""
        if list(columns) == [ONLY_TABLE]:
            return cls({ONLY_TABLE: SequenceReader(roles)}, roles.id, dialect, log)
        by_table = roles_by_table(roles, columns, labels_apart)
        readers = {name: SequenceReader(own, is_named=True) for name, own in by_table.items()}
        return cls(readers, result_id(roles, columns), dialect, log)

    def changed(self, change: Callable[[SequenceReader], SequenceReader]) -> Self:
        return replace(self, tables={name: change(x) for name, x in self.tables.items()})

    @property
    def timed_roles(self) -> Roles:
        """Those of the first table of events, with the id's name in results."""
        roles = max((reader.roles for reader in self.tables.values()), key=lambda x: bool(x.time))
        return replace(roles, id=self.id)

    def named_inputs(self, data: Any) -> dict[str, Any]:
        """The tables that it reads, by name."""
        has_a_name = isinstance(data, Mapping) and any(x and x in data for x in self.tables)
        given = data if has_a_name or is_named(data, self.id) else {ONLY_TABLE: data}
        if ONLY_TABLE in self.tables and ONLY_TABLE not in given:
            raise SeqpressError(
                f"The model was fitted on one table, and got the named tables {listing(given)}."
            )
        if absent := [name for name in self.tables if name not in given]:
            raise SeqpressError(
                f"The table {listing(absent)} is missing. The model needs {listing(self.tables)}, "
                "as a dict or as NAME=FILE; a table may have no rows."
            )
        if others := [name for name in given if name not in self.tables]:
            self.log(f"Left out the table {listing(others)}, which the model was not fitted on.")
        return {name: given[name] for name in self.tables}

    def _open(self, name: str, data: Any) -> Any:
        reader = self.tables[name]
        if name == ONLY_TABLE:
            data = open_array(data)
            data = open_table(data, self.dialect, self.log) or data
        else:
            columns = [] if reader.fields is None else [*reader.roles.keys, *reader.fields]
            with naming(name):
                data = open_named(data, columns, self.dialect, table_log(name, self.log))
        if isinstance(data, Table):
            return replace(data, id_type=data.id_type or reader.roles.id_type)
        return data

    def opened(self, request: Request) -> Request:
        """With its data by name, as a `Table` where it is one, and "now" as one moment."""
        data = request.data
        inputs = data if isinstance(data, Opened) else self.named_inputs(data)
        opened = Opened({name: self._open(name, x) for name, x in inputs.items()})
        return request._replace(data=opened, as_of=cutoffs.pinned(request.as_of))

    def __call__(self, request: Request) -> Entities:
        request = self.opened(request)
        roles = self.timed_roles
        is_cut = request.as_of is not None or request.lookback is not None
        if is_cut and not roles.time:
            raise SeqpressError("as_of and lookback need a time column: pass time= (--time).")
        if is_cut and roles.window:
            raise SeqpressError("Each window has its own end, so as_of and lookback do not apply.")
        timed: dict[str, TimedRows] = {}
        tables: dict[str, Events] = {}
        for name, reader in self.tables.items():
            with naming(name):
                loaded = reader(request.data[name], request.lengths)
            if isinstance(loaded, TimedRows):
                timed[name] = loaded
            else:
                tables[name] = loaded
        if timed:
            tables = Selector(self.tables, self.id, request, self.log).select(timed, static=tables)
        elif request.ids:
            tables = {name: of_ids(events, request.ids) for name, events in tables.items()}
        if roles.window:
            tables = {name: in_windows(events) for name, events in tables.items()}
        return Entities({name: tables[name] for name in self.tables})


class Opened(dict[str, Any]):
    """A request's data once it has been opened."""

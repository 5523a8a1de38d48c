"""All of a sequence model's tables together: their preprocessors, and the entities they encode."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError
from seqpress.inputs.entities import Entities, EntityReader
from seqpress.inputs.fitted_time import FittedTime
from seqpress.inputs.ids import NO_ID, id_type_of
from seqpress.inputs.matching import POSITION
from seqpress.inputs.named_tables import naming, qualified, table_log
from seqpress.inputs.reader import Events, SequenceReader
from seqpress.io.table import Dialect, Log, silent
from seqpress.kernels import threads
from seqpress.persistence.records import stored_as
from seqpress.preprocessing.aggregates import (
    Aggregates,
    series_traits,
)
from seqpress.preprocessing.dataset import EncodedDataset
from seqpress.preprocessing.event_dataset import EventDataset
from seqpress.preprocessing.events import EventPreprocessor, Options
from seqpress.preprocessing.plain_table import PlainTable
from seqpress.ragged import (
    BATCH_SEQUENCES,
    ONLY_TABLE,
    Layout,
    RaggedDict,
    even_slices,
    field_input_name,
    unscaled_name,
)

SERIES_BATCH = 384  # a series has many features, and a large array of them would be fresh memory


def _with_rows(events: Events) -> Events:
    """Without the empty histories."""
    lengths = events.histories.lengths
    if not lengths.any():
        raise SeqpressError(
            "There is no row to learn from: the table is empty, its events are after the cut-off, "
            "or none of its ids is among the fitted entities."
        )
    if lengths.all():
        return events
    return events._replace(histories=events.histories.take(np.flatnonzero(lengths)))


def _on_one_clock(tables: dict[str, EventPreprocessor]) -> dict[str, EventPreprocessor]:
    """All end where the last one does, and are as strict about later events as the strictest."""
    times = {name: x.fitted_time for name, x in tables.items() if x.fitted_time}
    if len(times) < 2:
        return tables
    endings = [time.ending for time in times.values()]
    end = max(time.end for time in times.values())
    cutoff = min((x.cutoff for x in endings if x.cutoff is not None), default=None)
    tolerance = min(ending.tolerance for ending in endings)
    limit = min(ending.limit for ending in endings)
    shared = {}
    for name, time in times.items():
        ending = replace(time.ending, cutoff=cutoff, tolerance=tolerance, limit=limit)
        shared[name] = tables[name].with_fitted_time(replace(time, end=end, ending=ending))
    return tables | shared


@stored_as("id tables")
@dataclass(frozen=True)
class EntityPreprocessor:
    id: str | None  # its name in results
    tables: dict[str, EventPreprocessor]

    @classmethod
    def fit(cls, entities: Entities, id: str | None, options: Options) -> Self:
        tables = {}
        for name, events in entities.tables.items():
            if name != ONLY_TABLE:
                options = options._replace(kind="events")
                id_type = id_type_of(entities.all_keys.to_series())
                events = events._replace(roles=replace(events.roles, id_type=id_type))
            with naming(name):
                tables[name] = EventPreprocessor.fit(_with_rows(events), options)
        return cls(id, _on_one_clock(tables))

    def moved_to(self, entities: Entities) -> Self:
        """For newer data: the same codes and scales, with ages counting from that data's end."""
        tables = {}
        for name, table in self.tables.items():
            with naming(name):
                tables[name] = table.moved_to(_with_rows(entities.tables[name]))
        return replace(self, tables=_on_one_clock(tables))

    def extended(self, entities: Entities, pinned: dict[str, list[set[int]]]) -> Self:
        """With the new categories of newer data."""
        tables = {}
        for name, table in self.tables.items():
            with naming(name):
                tables[name] = table.extended(entities.tables[name], pinned[name])
        return replace(self, tables=tables)

    @property
    def fitted_time(self) -> FittedTime | None:
        return next((x.fitted_time for x in self.tables.values() if x.fitted_time), None)

    @property
    def label(self) -> str | None:
        return next((x.roles.label for x in self.tables.values() if x.roles.label), None)

    @property
    def field_names(self) -> list[str]:
        """Without their tables' names."""
        return [name for table in self.tables.values() for name in table.field_names]

    @property
    def layouts(self) -> dict[str, Layout]:
        layouts = {name: table.layout for name, table in self.tables.items()}
        for name, table in self.tables.items():
            if table.keeps_unscaled:
                layouts[unscaled_name(name)] = replace(table.layout, clock=["age", "gap"])
            layouts |= {field_input_name(name, x.name): x.layout for x in table.rich_fields}
        return layouts

    def reader(self, dialect: Dialect, log: Log) -> EntityReader:
        """One that reads later inputs as the fitted one was read."""
        readers = {
            name: SequenceReader(x.roles, x.field_names, x.fitted_time, is_named=name != ONLY_TABLE)
            for name, x in self.tables.items()
        }
        return EntityReader(readers, self.id, dialect, log)

    def encode(self, entities: Entities, log: Log) -> "EntityDataset":
        tables = {}
        for name, table in self.tables.items():
            with naming(name):
                tables[name] = table.encode(entities.tables[name], table_log(name, log))
        return EntityDataset(entities, self, tables)

    def describe(self) -> str:
        return "\n".join(table.describe(name) for name, table in self.tables.items())


@dataclass(frozen=True)
class EntityDataset(EncodedDataset):
    entities: Entities
    preprocessor: EntityPreprocessor
    tables: dict[str, EventDataset]

    def __len__(self) -> int:
        return len(self.entities)

    @property
    def keys(self) -> pl.DataFrame | None:
        return self.entities.keys

    @property
    def named_keys(self) -> pl.DataFrame:
        return self.entities.all_keys.rename({NO_ID: POSITION}, strict=False)

    @property
    def field_names(self) -> list[str]:
        return self.preprocessor.field_names

    def table(self, name: str) -> EventDataset:
        return self.tables[name]

    def take(self, rows: np.ndarray) -> "EntityDataset":
        return self.preprocessor.encode(self.entities.take(rows), silent)

    def batch(self, part: slice) -> RaggedDict:
        inputs = {name: table.batch(part) for name, table in self.tables.items()}
        for name, table in self.tables.items():
            if self.preprocessor.tables[name].keeps_unscaled:
                inputs[unscaled_name(name)] = table.unscaled_batch(part, inputs[name])
            inputs |= {
                field_input_name(name, x): table.rich_batch(x, part) for x in table.rich_rows
            }
        return RaggedDict(inputs)

    def batches(self) -> Iterator[RaggedDict]:
        has_series = any(table.kind == "series" for table in self.preprocessor.tables.values())
        most = SERIES_BATCH if has_series else BATCH_SEQUENCES
        return map(self.batch, even_slices(self.entities.lengths, most, threads.available()))

    def plain_tables(self) -> dict[str, PlainTable]:
        fitted = self.preprocessor.tables
        return {name: self.tables[name].plain(x.kind, x.texts) for name, x in fitted.items()}

    def edited_batch(self, histories: np.ndarray, name: str, edited: PlainTable) -> RaggedDict:
        tables = {own: table.repeated(histories) for own, table in self.tables.items()}
        keeps_unscaled = self.preprocessor.tables[name].keeps_unscaled
        tables[name] = self.tables[name].edited(edited, keeps_unscaled)
        return replace(self, tables=tables).batch(slice(None))

    def identities(self) -> np.ndarray:
        return next(iter(self.tables.values())).identities()

    def _aggregates(self, readable: bool) -> Aggregates:
        tables = self.tables.items()
        parts = [x.aggregates(readable).renamed(qualified(name, "", ": ")) for name, x in tables]
        return Aggregates.joined(parts)

    def aggregates(self) -> Aggregates:
        return self._aggregates(readable=False)

    def readable_features(self) -> Aggregates:
        parts = [self._aggregates(readable=True)]
        for name, table in self.preprocessor.tables.items():
            if table.kind == "series":
                names = [field.name for field in table.fields.numbers]
                parts.append(series_traits(names, self.tables[name].batch(slice(None))))
        return Aggregates.joined(parts)

"""A stage's DataFrames and its cut-offs, ready to be put into buckets."""

from dataclasses import dataclass
from typing import Any, Self

from pyspark.sql import DataFrame, functions

from seqpress.inputs.cutoffs import AS_OF
from seqpress.inputs.entities import EntityReader
from seqpress.io.joined_ids import part_names
from seqpress.ragged import ONLY_TABLE
from seqpress.spark.buckets import CUTOFFS, Bucket, Buckets, Keys
from seqpress.spark.columns import aligned, column, join_on
from seqpress.spark.cutoffs import in_session_zone


def by_name(dataset: Any) -> dict[str, DataFrame]:
    return dict(dataset) if isinstance(dataset, dict) else {ONLY_TABLE: dataset}


@dataclass(frozen=True)
class SparkInput:
    tables: dict[str, DataFrame]  # with any table of cut-offs
    buckets: Buckets
    id: list[str]  # its columns in results

    @classmethod
    def of(cls, dataset: Any, as_of: Any, reader: EntityReader, label: str | None) -> Self:
        """`label` is a column that the table of cut-offs may have."""
        given = reader.named_inputs(dataset)
        tables = {}
        keys = {}
        for name, own in reader.tables.items():
            tables[name] = aligned(given[name], own.roles.named + (own.fields or []))
            keys[name] = Keys(part_names(own.roles.id), next(iter(own.roles.time), None))
        id = part_names(reader.id)
        if isinstance(as_of, DataFrame):
            cutoffs = aligned(as_of, [*id, AS_OF, *filter(None, [label])])
            kept = [name for name in cutoffs.columns if name in (*id, AS_OF, label)]
            tables[CUTOFFS] = cutoffs.select(*map(column, kept))
            keys[CUTOFFS] = Keys(id, AS_OF)
        buckets = Buckets(tables, keys)

        timed = [name for name in reader.tables if keys[name].time]
        extent = max(
            map(buckets.extent, timed), key=lambda x: bool(getattr(x.dtype, "time_zone", 0))
        )
        fitted_time = reader.tables[timed[0]].fitted_time
        zone = fitted_time.reading.zone if fitted_time else None
        session = tables[timed[0]].sparkSession
        if CUTOFFS not in tables:
            buckets.as_of = in_session_zone(as_of, session, extent, zone)
        elif any(
            in_session_zone(x, session, extent, zone) is not x for x in buckets.extent(CUTOFFS)
        ):
            tables[CUTOFFS] = tables[CUTOFFS].withColumn(AS_OF, column(AS_OF).cast("timestamp"))
        return cls(tables, buckets, id)

    def only(self, used: dict[str, list[str]]) -> dict[str, DataFrame]:
        """Other columns stay on the executors, and come empty, since the roles may name them."""
        empty = functions.lit(None).cast("boolean")
        tables = dict(self.tables)
        for name, names in used.items():
            parts = {part for own in names for part in part_names(own)}
            columns = (column(x) if x in parts else empty.alias(x) for x in tables[name].columns)
            tables[name] = tables[name].select(*columns)
        return tables

    def collected(self, tables: dict[str, DataFrame], ids: DataFrame | None) -> Bucket:
        """The rows of these entities, or no rows, on the driver."""
        rows = {}
        for name, dataset in tables.items():
            dataset = self.buckets.with_common_ids(name, dataset)
            if ids is None:
                dataset = dataset.limit(0)
            else:
                keys = self.buckets.keys[name].id
                dataset = join_on(dataset, functions.broadcast(ids), keys, "semi")
            rows[name] = dataset.toArrow()
        return self.buckets.bucket(rows)

    def with_labels(self, vectors: DataFrame, label: str | None) -> DataFrame:
        """The largest label of each cut-off's rows, or else of each entity's."""
        holders = [name for name, x in reversed(self.tables.items()) if label in x.columns]
        if not (label and holders):
            return vectors
        name = holders[0]
        moment = [AS_OF] * (name == CUTOFFS)
        groups = self.tables[name].groupBy(*self.buckets.ids(name), *moment)
        labels = groups.agg(functions.max(column(label)).alias(label))
        return join_on(vectors, labels, self.id + moment, "left")

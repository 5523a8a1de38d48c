"""Run work on the executors, a bucket of whole entities at a time.

Nothing here imports Polars or Numba early, so that a worker can first limit their threads.
"""

import hashlib
import os
from functools import lru_cache, reduce
from typing import Any, NamedTuple

from pyspark import TaskContext
from pyspark.sql import DataFrame, functions, types

import seqpress
from seqpress.spark.columns import column, common_id_type, require, require_times

# that a task holds at once, on average
BUCKET_EVENTS = 1_000_000
BUCKET_ENTITIES = 25_000
FEWEST_EVENTS = 20_000  # that are worth a task of their own
BUCKET = "_seqpress_bucket"
SOURCE = "_seqpress_source"
CUTOFFS = ".cutoffs"  # among the tables, whose names have no dot


def _keep_to_the_task() -> None:
    cores = str(TaskContext.get().cpus())
    for library in ("POLARS_MAX_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ[library] = cores


def load_bytes(content: bytes, **options: Any) -> Any:
    from seqpress.scratch import WorkingFolder

    with WorkingFolder() as folder:
        file = folder / "model"
        file.write_bytes(content)
        return seqpress.load(file, **options)


class Shipped:
    """A model file that travels in a task's closure. Each worker opens it once."""

    def __init__(self, content: bytes) -> None:
        self.digest = hashlib.sha256(content).digest()
        self.content = content

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: Any) -> bool:
        return self.digest == other.digest


@lru_cache(maxsize=4)
def opened(shipped: Shipped) -> Any:
    return load_bytes(shipped.content, device="cpu", verbose=False)


def as_frame(rows: Any) -> Any:
    """Spark labels an instant with the session's zone, which must not matter."""
    import polars as pl

    instants = pl.selectors.datetime(time_zone="*")
    return pl.DataFrame(rows).with_columns(instants.dt.convert_time_zone("UTC"))


class Keys(NamedTuple):
    id: list[str]
    time: str | None


class Bucket(NamedTuple):
    """What a local model takes."""

    data: Any
    as_of: Any


class Buckets:
    """Tables in buckets of whole entities, each of which fits in a task's memory.

    This travels to the workers, so it holds no DataFrame.
    """

    def __init__(self, tables: dict[str, DataFrame], keys: dict[str, Keys]) -> None:
        """A table of cut-offs is among the tables, as CUTOFFS."""
        from seqpress.inputs.named_tables import naming

        self.keys = keys
        self.as_of: Any = None
        self._extremes: dict[str, list[Any]] = {}
        events = 0
        entities = 0
        for name, dataset in tables.items():
            with naming("asOf" if name == CUTOFFS else name):
                rows, ids = self._survey(name, dataset)
            events += rows
            entities = max(entities, rows if name == CUTOFFS else ids)
        by_table = ([x.schema[id].dataType for id in keys[name].id] for name, x in tables.items())
        self.id_types = [common_id_type(list(own)) for own in zip(*by_table, strict=True)]
        session = next(iter(tables.values())).sparkSession
        tasks = min(int(session.conf.get("spark.sql.shuffle.partitions")), events // FEWEST_EVENTS)
        self.count = max(events // BUCKET_EVENTS + 1, entities // BUCKET_ENTITIES + 1, tasks, 2)

    def _survey(self, name: str, dataset: DataFrame) -> tuple[int, int]:
        """Count a table's rows and ids, and note its first and last time."""
        id, time = self.keys[name]
        require(dataset, id)
        ids = functions.struct(*map(column, id))
        measures = [functions.count("*"), functions.approx_count_distinct(functions.hash(ids))]
        if time:
            require_times(dataset, time)
            measures += [functions.min(column(time)), functions.max(column(time))]
        facts = dataset.agg(*measures).toArrow()
        if time:
            self._extremes[name] = [facts.select([i]).rename_columns([time]) for i in (2, 3)]
        return facts[0][0].as_py(), facts[1][0].as_py()

    def extent(self, name: str) -> Any:
        """A table's first and last time."""
        import polars as pl

        from seqpress.io.table import Table
        from seqpress.io.time_columns import typed_times

        if name not in self._extremes:
            return None
        extent = pl.concat(map(as_frame, self._extremes[name])).to_series().drop_nulls()
        return typed_times(extent, pl.Series([1, 2]), Table())

    def ids(self, name: str) -> list[Any]:
        """A table's id columns, in the type that all tables' ids share."""
        pairs = zip(self.keys[name].id, self.id_types, strict=True)
        return [column(id).cast(kind).alias(id) for id, kind in pairs]

    def with_common_ids(self, name: str, dataset: DataFrame) -> DataFrame:
        ids = dict(zip(self.keys[name].id, self.ids(name), strict=True))
        return dataset.select(*(ids[x] if x in ids else column(x) for x in dataset.columns))

    def bucket(self, rows: dict[str, Any]) -> Bucket:
        """From some entities' Arrow tables. Each knows its whole table's first and last time."""
        from seqpress.io.table import Table

        tables = {
            name: Table(as_frame(own).lazy(), is_lazy=False, extent=self.extent(name))
            for name, own in rows.items()
        }
        as_of = tables.pop(CUTOFFS, self.as_of)
        return Bucket(tables.get("", tables), as_of)

    def _stacked(self, tables: dict[str, DataFrame]) -> DataFrame:
        """Spark's grouped functions fail on a name with a dot, so columns travel under numbers."""
        parts = []
        for source, (name, dataset) in enumerate(tables.items()):
            bucket = functions.pmod(functions.xxhash64(*self.ids(name)), self.count)
            own = self.with_common_ids(name, dataset)
            own = own.select(*map(column, own.columns), bucket, functions.lit(source))
            numbered = (f"in{source}_{i}" for i in range(len(dataset.columns)))
            parts.append(own.toDF(*numbered, BUCKET, SOURCE))
        return reduce(lambda x, y: x.unionByName(y, allowMissingColumns=True), parts)

    def map(self, tables: dict[str, DataFrame], work: Any, schema: types.StructType) -> DataFrame:
        """`work` gives a frame of `schema` for each `Bucket`."""
        columns = {name: dataset.columns for name, dataset in tables.items()}
        numbered = types.StructType(
            [types.StructField(f"out{i}", field.dataType) for i, field in enumerate(schema)]
        )
        stacked = self._stacked(tables)
        wanted = stacked.sparkSession.createDataFrame([], numbered).limit(0).toArrow().schema

        def apply(rows: Any) -> Any:
            _keep_to_the_task()
            by_table = {}
            for source, (name, names) in enumerate(columns.items()):
                own = rows.select([f"in{source}_{i}" for i in range(len(names))])
                by_table[name] = own.filter(rows[SOURCE].to_numpy() == source).rename_columns(names)
            result = work(self.bucket(by_table))
            return result.to_arrow().rename_columns(wanted.names).cast(wanted)

        # A stated number of partitions keeps Spark from merging small ones into one task.
        grouped = stacked.repartition(self.count, BUCKET).groupBy(BUCKET)
        return grouped.applyInArrow(apply, numbered).toDF(*schema.names)

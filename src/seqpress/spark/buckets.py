"""Run work on the executors, a bucket of whole entities at a time.

Nothing here imports Polars or Numba early, so that a worker can first limit their threads.
"""

import hashlib
import os
from functools import lru_cache
from typing import Any

from pyspark import TaskContext
from pyspark.sql import DataFrame, functions, types

import seqpress
from seqpress.errors import SeqpressError, listing
from seqpress.spark.columns import column

# that a task holds at once, on average
BUCKET_EVENTS = 1_000_000
BUCKET_ENTITIES = 25_000
BUCKET = "_seqpress_bucket"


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
    """A model file on its way to the workers, each of which opens it once."""

    def __init__(self, dataset: DataFrame, content: bytes) -> None:
        self.digest = hashlib.sha256(content).digest()
        self.content = dataset.sparkSession.sparkContext.broadcast(content)

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: Any) -> bool:
        return self.digest == other.digest


@lru_cache(maxsize=4)
def opened(shipped: Shipped) -> Any:
    return load_bytes(shipped.content.value, device="cpu", verbose=False)


def as_frame(rows: Any) -> Any:
    """Spark labels an instant with the session's zone, which must not matter."""
    import polars as pl

    instants = pl.selectors.datetime(time_zone="*")
    return pl.DataFrame(rows).with_columns(instants.dt.convert_time_zone("UTC"))


class Buckets:
    """A table in buckets of whole entities, each of which fits in a task's memory."""

    def __init__(
        self, dataset: DataFrame, id: str, time: str, as_of: str | None, zone: str | None = None
    ) -> None:
        """`zone` is a fitted model's."""
        from seqpress.spark.cutoffs import in_session_zone

        if absent := [name for name in (id, time) if name not in dataset.columns]:
            raise SeqpressError(
                f"There is no column {listing(absent)} among {listing(dataset.columns, 30)}."
            )
        if isinstance(dataset.schema[time].dataType, types.StringType):
            raise SeqpressError(
                f'"{time}" holds strings. Cast it to a timestamp, a date or a number.'
            )
        facts = dataset.agg(
            functions.count("*"),
            functions.approx_count_distinct(column(id)),
            functions.min(column(time)),
            functions.max(column(time)),
        ).toArrow()
        events, entities = (facts[i][0].as_py() for i in range(2))
        cores = dataset.sparkSession.sparkContext.defaultParallelism
        self.count = max(events // BUCKET_EVENTS + 1, entities // BUCKET_ENTITIES + 1, 2 * cores)
        self.id = id
        self._extremes = [facts.select([i]).rename_columns([time]) for i in (2, 3)]
        self.as_of = in_session_zone(as_of, dataset.sparkSession, self._extent(), zone)

    def _extent(self) -> Any:
        import polars as pl

        from seqpress.io.table import Table
        from seqpress.io.times import typed_times

        extent = pl.concat(map(as_frame, self._extremes)).to_series().drop_nulls()
        return typed_times(extent, pl.Series([1, 2]), Table())

    def table(self, rows: Any) -> Any:
        """Some of the entities, with the whole table's first and last time."""
        from seqpress.io.table import Table

        return Table(as_frame(rows).lazy(), is_lazy=False, extent=self._extent())

    def map(self, dataset: DataFrame, work: Any, schema: types.StructType) -> DataFrame:
        """`work` gives a frame of `schema` for each bucket's `table`."""
        # Spark's grouped functions fail on a name with a dot, so columns travel under numbers.
        names = dataset.columns
        numbered = types.StructType(
            [types.StructField(f"out{i}", field.dataType) for i, field in enumerate(schema)]
        )
        wanted = dataset.sparkSession.createDataFrame([], numbered).limit(0).toArrow().schema

        def apply(rows: Any) -> Any:
            _keep_to_the_task()
            result = work(self.table(rows.drop_columns(BUCKET).rename_columns(names)))
            return result.to_arrow().rename_columns(wanted.names).cast(wanted)

        bucket = functions.pmod(functions.xxhash64(column(self.id)), self.count)
        # A stated number of partitions keeps Spark from merging small ones into one task.
        return (
            dataset.select(*map(column, names), bucket)
            .toDF(*(f"in{i}" for i in range(len(names))), BUCKET)
            .repartition(self.count, BUCKET)
            .groupBy(BUCKET)
            .applyInArrow(apply, numbered)
            .toDF(*schema.names)
        )

"""Run work on the executors, a bucket of whole entities at a time.

Nothing here imports Polars or torch early, so that a worker can first limit their threads.
"""

import hashlib
import os
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import Any

from pyspark import TaskContext
from pyspark.sql import DataFrame, functions, types

import seqpress
from seqpress.errors import SeqpressError, listing

BUCKET_EVENTS, BUCKET_ENTITIES = 1_000_000, 25_000  # that a task holds at once, on average
BUCKET = "_seqpress_bucket"


def column(name: str) -> Any:
    return functions.col("`" + name.replace("`", "``") + "`")


def _keep_to_the_task() -> None:
    cores = TaskContext.get().cpus()
    os.environ["POLARS_MAX_THREADS"] = os.environ["NUMBA_NUM_THREADS"] = str(cores)
    import torch

    torch.set_num_threads(cores)


def load_bytes(content: bytes, **options: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "model")).write_bytes(content)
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
    """A table in buckets of whole entities, each of which becomes a request."""

    def __init__(self, dataset: DataFrame, id: str, time: str, as_of: str | None) -> None:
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
            functions.max(column(time)),
        ).toArrow()
        events, entities = (facts[i][0].as_py() for i in range(2))
        cores = dataset.sparkSession.sparkContext.defaultParallelism
        self.count = max(events // BUCKET_EVENTS + 1, entities // BUCKET_ENTITIES + 1, 2 * cores)
        self.id, self.time, self.as_of, self.end = (
            id,
            time,
            as_of,
            facts.select([2]).rename_columns([time]),
        )

    def request(self, rows: Any) -> Any:
        import polars as pl

        from seqpress.data.roles import Request
        from seqpress.data.table import Table
        from seqpress.data.times import typed_times

        end = as_frame(self.end).to_series().drop_nulls()
        return Request(
            as_frame(rows).drop(BUCKET, strict=False),
            self.as_of,
            end=typed_times(end, pl.Series([1]), Table()),
        )

    def map(self, dataset: DataFrame, work: Any, schema: types.StructType) -> DataFrame:
        """`work` gives a frame of `schema` for a request; its ids get their own spelling back."""
        wanted = dataset.sparkSession.createDataFrame([], schema).limit(0).toArrow().schema

        def apply(rows: Any) -> Any:
            _keep_to_the_task()
            from seqpress.data.cells import as_text

            result = work(request := self.request(rows))
            ids = request.data[self.id].unique()
            spelled = as_text(result[self.id]).replace_strict(
                as_text(ids), ids, return_dtype=ids.dtype
            )
            return result.with_columns(spelled).to_arrow().cast(wanted)

        bucket = functions.pmod(functions.xxhash64(column(self.id)), self.count)
        # A stated number of partitions keeps Spark from merging small ones into one task.
        return (
            dataset.withColumn(BUCKET, bucket)
            .repartition(self.count, BUCKET)
            .groupBy(BUCKET)
            .applyInArrow(apply, schema)
        )

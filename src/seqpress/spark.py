"""seqpress as a stage of a Spark ML pipeline: fit on the driver, transform on the executors.

Nothing here imports Polars or torch early, so that a worker can first limit their threads.
"""

import hashlib
import json
import os
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from pyspark import TaskContext, keyword_only
from pyspark.ml import Estimator, Model
from pyspark.ml.functions import array_to_vector
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.util import (
    DefaultParamsReadable,
    DefaultParamsReader,
    DefaultParamsWritable,
    DefaultParamsWriter,
)
from pyspark.sql import DataFrame, functions, types

import seqpress
from seqpress.errors import SeqpressError, listing

BUCKET_EVENTS, BUCKET_ENTITIES = 1_000_000, 25_000  # that a task holds at once, on average
BUCKET = "_seqpress_bucket"


def _param(name: str, meaning: str, converter: Any = TypeConverters.toString) -> Any:
    return Param(Params._dummy(), name, meaning, converter)


def _column(name: str) -> Any:
    return functions.col("`" + name.replace("`", "``") + "`")


def _keep_to_the_task() -> None:
    cores = TaskContext.get().cpus()
    os.environ["POLARS_MAX_THREADS"] = os.environ["NUMBA_NUM_THREADS"] = str(cores)
    import torch

    torch.set_num_threads(cores)


def _load(content: bytes, **options: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "model")).write_bytes(content)
        return seqpress.load(file, **options)


class _Shipped:
    """A model file on its way to the workers, each of which opens it once."""

    def __init__(self, dataset: DataFrame, content: bytes) -> None:
        self.digest = hashlib.sha256(content).digest()
        self.content = dataset.sparkSession.sparkContext.broadcast(content)

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: Any) -> bool:
        return self.digest == other.digest


@lru_cache(maxsize=4)
def _opened(shipped: _Shipped) -> Any:
    return _load(shipped.content.value, device="cpu", verbose=False)


def _frame(rows: Any) -> Any:
    """Spark labels an instant with the session's zone, which must not matter."""
    import polars as pl

    instants = pl.selectors.datetime(time_zone="*")
    return pl.DataFrame(rows).with_columns(instants.dt.convert_time_zone("UTC"))


class _Buckets:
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
            functions.approx_count_distinct(_column(id)),
            functions.max(_column(time)),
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

        end = _frame(self.end).to_series().drop_nulls()
        return Request(
            _frame(rows).drop(BUCKET, strict=False),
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

        bucket = functions.pmod(functions.xxhash64(_column(self.id)), self.count)
        # A stated number of partitions keeps Spark from merging small ones into one task.
        return (
            dataset.withColumn(BUCKET, bucket)
            .repartition(self.count, BUCKET)
            .groupBy(BUCKET)
            .applyInArrow(apply, schema)
        )


class _Output(Params):
    asOf = _param("asOf", 'use only events before this moment, or "latest"')
    outputCol = _param("outputCol", "the column of the vectors")
    outputType = _param("outputType", '"vector" for an ML vector, or "array" for floats')

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(asOf=None, outputCol="features", outputType="vector")

    def setParams(self, **values: Any) -> Self:
        return self._set(**values)


class SequenceEmbedder(Estimator, _Output, DefaultParamsReadable, DefaultParamsWritable):
    """Fits a `SequenceAutoencoder` on a sample of a DataFrame's entities.

    `settings` are that class's further parameters, such as {"dim": 64}.
    """

    idCol = _param("idCol", "the column that says whose event a row is")
    timeCol = _param(
        "timeCol", "the time column, or a list that starts with it", TypeConverters.identity
    )
    labelCol = _param("labelCol", "a column that is no field, and is passed on beside the vectors")
    settings = _param(
        "settings", "further parameters of SequenceAutoencoder", lambda x: json.loads(json.dumps(x))
    )

    @keyword_only
    def __init__(
        self, *, idCol: str | None = None, timeCol: str | list[str] | None = None,
        labelCol: str | None = None, asOf: str | None = None, outputCol: str = "features",
        outputType: str = "vector", settings: dict[str, Any] | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self._setDefault(idCol=None, timeCol=None, labelCol=None, settings={})
        self._set(**{name: x for name, x in self._input_kwargs.items() if x is not None})

    def _fit(self, dataset: DataFrame) -> "SequenceEmbedderModel":
        from seqpress.data import sampling
        from seqpress.data.cells import stable_hash
        from seqpress.data.partitions import KNOWN, LENGTH, census
        from seqpress.data.selection import Selector
        from seqpress.data.table import Dialect, silent

        id, time, label, as_of, settings = map(
            self.getOrDefault, ("idCol", "timeCol", "labelCol", "asOf", "settings")
        )
        if not (id and time):
            raise SeqpressError("Spark keeps no row order, so both idCol and timeCol are needed.")
        model = seqpress.SequenceAutoencoder(id, time, label=label, **settings)
        model._check()
        roles, lookback = model._roles(), model.lookback
        selector = Selector(roles, Dialect(), silent, carries_label=bool(model.label_weight))
        buckets = _Buckets(dataset, id, roles.time[0], as_of)

        def count(request: Any) -> Any:
            found = census(request._replace(lookback=lookback), selector)
            found = found.select(id, _events=LENGTH, _known=KNOWN)
            return found.with_columns(_hash=stable_hash(found[id]))

        schema = types.StructType([types.StructField(id, dataset.schema[id].dataType)])
        schema = schema.add("_events", "long").add("_known", "boolean").add("_hash", "double")
        keys = dataset.select(*map(_column, roles.keys + selector.carried))
        counted = buckets.map(keys, count, schema)
        first = counted.orderBy("_hash").limit(sampling.SEQUENCES)
        if model.label_weight:
            first = first.union(
                counted.where("_known").orderBy("_hash").limit(sampling.LABELLED)
            ).distinct()
        found = _frame(first.toArrow())
        chosen = sampling.pick(
            found[id], found["_events"].to_numpy(), labelled=found["_known"].to_numpy()
        )
        ids = dataset.sparkSession.createDataFrame(
            found[chosen, [id]].unique().to_arrow(), schema[:1]
        )
        rows = dataset.join(functions.broadcast(ids), [id], "semi").select(
            *map(_column, dataset.columns)
        )
        model._fit(buckets.request(rows.toArrow()), None, None)
        return self._copyValues(SequenceEmbedderModel.of(model))


class _Writer(DefaultParamsWriter):
    def saveImpl(self, path: str) -> None:
        super().saveImpl(path)
        row = self.sparkSession.createDataFrame([(self.instance.content,)], "model binary")
        row.coalesce(1).write.parquet(f"{path}/data")


class _Reader(DefaultParamsReader):
    def load(self, path: str) -> Any:
        model = super().load(path)
        model.content = bytes(self.sparkSession.read.parquet(f"{path}/data").first()[0])
        return model


class SequenceEmbedderModel(Model, _Output, DefaultParamsReadable, DefaultParamsWritable):
    """Turns a DataFrame of events into one row per entity: the id, any label, and the vector."""

    content = b""  # the model's file

    @classmethod
    def of(cls, model: Any, **params: Any) -> Self:
        """From a fitted `SequenceAutoencoder`."""
        if not (isinstance(model, seqpress.SequenceAutoencoder) and model.id and model.time):
            raise SeqpressError("Spark needs a SequenceAutoencoder that has both id and time.")
        with tempfile.TemporaryDirectory() as folder:
            model.save(file := Path(folder, "model"))
            (stage := cls()).content = file.read_bytes()
        return stage.setParams(**params)

    def local(self) -> Any:
        """The `SequenceAutoencoder` inside."""
        return _load(self.content)

    def write(self) -> Any:
        return _Writer(self)

    @classmethod
    def read(cls) -> Any:
        return _Reader(cls)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        as_of, output, form = map(self.getOrDefault, ("asOf", "outputCol", "outputType"))
        if form not in ("vector", "array"):
            raise SeqpressError(f'outputType must be "vector" or "array"; got {form!r}.')
        model, shipped = _load(self.content, device="cpu"), _Shipped(dataset, self.content)
        roles, dim = model.schema_.roles, model.dim
        buckets = _Buckets(dataset, roles.id, roles.time[0], as_of)
        # On the driver, so that a missing column or an unusable as_of is told at once.
        events = dataset.select(
            *(
                _column(x)
                for x in dataset.columns
                if x in (*roles.keys, *model.schema_.fields.order)
            )
        )
        marked = model._embed(buckets.request(events.limit(0).toArrow())).columns[1:-dim]

        def embed(request: Any) -> Any:
            part = _opened(shipped)._embed(request)
            return part[:, :-dim].with_columns(**{output: part[:, -dim:].to_numpy(order="c")})

        kinds = {
            "window_end": dataset.schema[roles.time[0]].dataType,
            "saw_label": types.BooleanType(),
        }
        schema = types.StructType([types.StructField(roles.id, dataset.schema[roles.id].dataType)])
        for name in marked:
            schema.add(name, kinds[name])
        vectors = buckets.map(events, embed, schema.add(output, types.ArrayType(types.FloatType())))
        if form == "vector":
            vectors = vectors.withColumn(output, array_to_vector(_column(output)))
        if roles.label not in dataset.columns:
            return vectors
        labels = dataset.groupBy(_column(roles.id)).agg(
            functions.max(_column(roles.label)).alias(roles.label)
        )
        return vectors.join(labels, [roles.id], "left")

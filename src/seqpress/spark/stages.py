"""The estimator and the model of a Spark ML pipeline."""

import json
from typing import Any, Self

from pyspark import keyword_only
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
from seqpress.errors import SeqpressError
from seqpress.spark.buckets import Buckets, Shipped, as_frame, load_bytes, opened
from seqpress.spark.columns import aligned, column, join_on_id


def _param(name: str, meaning: str, converter: Any = TypeConverters.toString) -> Any:
    return Param(Params._dummy(), name, meaning, converter)


class _Output(Params):
    asOf = _param("asOf", 'use only events before this moment; or "now" or "latest"')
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
        self,
        *,
        idCol: str | None = None,
        timeCol: str | list[str] | None = None,
        labelCol: str | None = None,
        asOf: str | None = None,
        outputCol: str = "features",
        outputType: str = "vector",
        settings: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self._setDefault(idCol=None, timeCol=None, labelCol=None, settings={})
        self._set(**{name: x for name, x in self._input_kwargs.items() if x is not None})

    def _fit(self, dataset: DataFrame) -> "SequenceEmbedderModel":
        from seqpress.inputs import sampling
        from seqpress.inputs.reader import SequenceReader
        from seqpress.inputs.roles import Request
        from seqpress.io.cells import stable_hash
        from seqpress.io.table import Dialect, silent

        id, time, label, as_of, settings = map(
            self.getOrDefault, ("idCol", "timeCol", "labelCol", "asOf", "settings")
        )
        if not (id and time):
            raise SeqpressError("Spark keeps no row order, so both idCol and timeCol are needed.")
        model = seqpress.SequenceAutoencoder(id, time, label=label, **settings)
        model.check_parameters()
        roles = model.roles
        lookback = model.lookback
        reader = SequenceReader(roles, Dialect(), silent, carries_label=bool(model.label_weight))
        dataset = aligned(dataset, roles.named)
        roles.check(dataset.columns)
        buckets = Buckets(dataset, id, roles.time[0], as_of)

        def count(table: Any) -> Any:
            found = sampling.count_events(Request(table, buckets.as_of, lookback), reader)
            found = found.select(id, _events=sampling.LENGTH, _known=sampling.KNOWN)
            return found.with_columns(_hash=stable_hash(found[id]))

        schema = types.StructType([types.StructField(id, dataset.schema[id].dataType)])
        schema = schema.add("_events", "long").add("_known", "boolean").add("_hash", "double")
        keys = dataset.select(*map(column, roles.keys + reader.carried))
        counted = buckets.map(keys, count, schema)
        first = counted.orderBy("_hash").limit(sampling.SEQUENCES)
        if model.label_weight:
            first = first.union(
                counted.where("_known").orderBy("_hash").limit(sampling.LABELLED)
            ).distinct()
        found = as_frame(first.toArrow())
        chosen = sampling.pick(
            found[id], found["_events"].to_numpy(), labelled=found["_known"].to_numpy()
        )
        ids = dataset.sparkSession.createDataFrame(
            found[chosen, [id]].unique().to_arrow(), schema[:1]
        )
        # The other columns stay on the executors, and come empty, since the roles may name them.
        used = {*roles.keys, *roles.choose(dataset.columns), *reader.carried}
        empty = functions.lit(None).cast("boolean")
        rows = dataset.select(
            *(column(x) if x in used else empty.alias(x) for x in dataset.columns)
        )
        rows = join_on_id(rows, functions.broadcast(ids), id, "semi")
        model.fit(buckets.table(rows.toArrow()), as_of=buckets.as_of)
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
        from seqpress.scratch import WorkingFolder

        with WorkingFolder() as folder:
            file = folder / "model"
            model.save(file)
            stage = cls()
            stage.content = file.read_bytes()
        return stage.setParams(**params)

    def local(self) -> Any:
        """The `SequenceAutoencoder` inside."""
        return load_bytes(self.content)

    def write(self) -> Any:
        return _Writer(self)

    @classmethod
    def read(cls) -> Any:
        return _Reader(cls)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        as_of, output, form = map(self.getOrDefault, ("asOf", "outputCol", "outputType"))
        if form not in ("vector", "array"):
            raise SeqpressError(f'outputType must be "vector" or "array"; got {form!r}.')
        model = load_bytes(self.content, device="cpu")
        shipped = Shipped(dataset, self.content)
        roles = model.preprocessor_.roles
        dim = model.dim
        used = [*roles.keys, *model.preprocessor_.fields.order]
        dataset = aligned(dataset, [*used, *filter(None, [roles.label])])
        zone = model.preprocessor_.fitted_time.reading.zone
        buckets = Buckets(dataset, roles.id, roles.time[0], as_of, zone)
        # On the driver, so that a missing column or an unusable as_of is told at once.
        events = dataset.select(*(column(name) for name in dataset.columns if name in used))
        empty = buckets.table(events.limit(0).toArrow())
        marked = next(model.transform_parts(empty, as_of=buckets.as_of)).columns[1:-dim]

        def embed(table: Any) -> Any:
            (part,) = opened(shipped).transform_parts(table, as_of=buckets.as_of)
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
            vectors = vectors.withColumn(output, array_to_vector(column(output)))
        if roles.label not in dataset.columns:
            return vectors
        labels = dataset.groupBy(column(roles.id)).agg(
            functions.max(column(roles.label)).alias(roles.label)
        )
        return join_on_id(vectors, labels, roles.id, "left")

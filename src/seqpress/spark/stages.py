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
from pyspark.sql import DataFrame, types
from pyspark.sql.pandas.types import from_arrow_type

import seqpress
from seqpress.errors import SeqpressError
from seqpress.spark.buckets import Bucket, Shipped, load_bytes, opened
from seqpress.spark.columns import column


def _param(name: str, meaning: str, converter: Any = TypeConverters.toString) -> Any:
    return Param(Params._dummy(), name, meaning, converter)


def _cutoffs(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(str, value))
    return value if isinstance(value, DataFrame) else TypeConverters.toString(value)


class _Output(Params):
    asOf = _param(
        "asOf",
        'use only earlier events: a moment, "now", "latest", a list, or a DataFrame',
        _cutoffs,
    )
    labelCol = _param("labelCol", "a column that is no field, and is passed on beside the vectors")
    outputCol = _param("outputCol", "the column of the vectors")
    outputType = _param("outputType", '"vector" for an ML vector, or "array" for floats')

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(asOf=None, labelCol=None, outputCol="features", outputType="vector")

    def setParams(self, **values: Any) -> Self:
        return self._set(**values)

    def _storable(self) -> Self:
        """A DataFrame of cut-offs is data, and is not saved with the stage."""
        stage = self.copy()
        if isinstance(stage.getOrDefault("asOf"), DataFrame):
            stage.clear(stage.asOf)
        return stage


class SequenceEmbedder(Estimator, _Output, DefaultParamsReadable, DefaultParamsWritable):
    """Fits a `SequenceAutoencoder` on a sample of the entities of a DataFrame, or of a dict.

    `settings` are that class's further parameters, such as {"dim": 64}.
    """

    idCol = _param(
        "idCol", "the column that says whose event a row is, or a list", TypeConverters.identity
    )
    timeCol = _param(
        "timeCol", "the time column, or a list that starts with it", TypeConverters.identity
    )
    settings = _param(
        "settings", "further parameters of SequenceAutoencoder", lambda x: json.loads(json.dumps(x))
    )

    @keyword_only
    def __init__(
        self,
        *,
        idCol: str | list[str] | None = None,
        timeCol: str | list[str] | None = None,
        labelCol: str | None = None,
        asOf: str | list[str] | DataFrame | None = None,
        outputCol: str = "features",
        outputType: str = "vector",
        settings: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self._setDefault(idCol=None, timeCol=None, settings={})
        self._set(**{name: x for name, x in self._input_kwargs.items() if x is not None})

    def write(self) -> Any:
        return DefaultParamsWriter(self._storable())

    def _fit(self, dataset: Any) -> "SequenceEmbedderModel":
        from seqpress.inputs.entities import EntityReader
        from seqpress.io.table import plain_name, silent
        from seqpress.spark.inputs import SparkInput, by_name
        from seqpress.spark.sampling import collect_sample

        id, time, label, as_of, settings = map(
            self.getOrDefault, ("idCol", "timeCol", "labelCol", "asOf", "settings")
        )
        if not (id and time):
            raise SeqpressError("Spark keeps no row order, so both idCol and timeCol are needed.")
        columns = {name: table.columns for name, table in by_name(dataset).items()}
        beside = as_of.columns if isinstance(as_of, DataFrame) else []
        is_beside = bool(label) and plain_name(label) in map(plain_name, beside)
        in_tables = any(plain_name(label or "") in map(plain_name, x) for x in columns.values())
        own_label = None if is_beside and not in_tables else label
        model = seqpress.SequenceAutoencoder(id, time, label=own_label, **settings)
        model.check_parameters()
        reader = EntityReader.of_columns(columns, model.roles, model.dialect, silent)
        given = SparkInput.of(dataset, as_of, reader, label)
        for name, own in reader.tables.items():
            own.roles.check(given.tables[name].columns)
        shaping = label if model.label_weight else None
        sample = collect_sample(given, reader, model.lookback, shaping)
        model.fit(sample.data, sample.as_of if is_beside else None, as_of=sample.as_of)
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
    """Gives a row per entity, or per cut-off: the keys, the vector, and any label."""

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
        return _Writer(self._storable())

    @classmethod
    def read(cls) -> Any:
        return _Reader(cls)

    def _transform(self, dataset: Any) -> DataFrame:
        from seqpress.spark.inputs import SparkInput

        as_of, output, form = map(self.getOrDefault, ("asOf", "outputCol", "outputType"))
        if form not in ("vector", "array"):
            raise SeqpressError(f'outputType must be "vector" or "array"; got {form!r}.')
        model = load_bytes(self.content, device="cpu", verbose=False)
        shipped = Shipped(self.content)
        reader = model.reader()
        dim = model.dim
        label = model.label_column or self.getOrDefault("labelCol")
        given = SparkInput.of(dataset, as_of, reader, label)
        tables = given.only({name: x.roles.keys + x.fields for name, x in reader.tables.items()})
        # On the driver, so that a missing column or an unusable as_of is told at once.
        empty = given.collected(tables, ids=None)
        keys = next(model.transform_parts(empty.data, as_of=empty.as_of))[:, :-dim]

        def embed(bucket: Bucket) -> Any:
            (part,) = opened(shipped).transform_parts(bucket.data, as_of=bucket.as_of)
            return part[:, :-dim].with_columns(**{output: part[:, -dim:].to_numpy(order="c")})

        schema = types.StructType(list(map(types.StructField, given.id, given.buckets.id_types)))
        for field in keys[:, len(schema) :].to_arrow().schema:
            kind = from_arrow_type(field.type, prefer_timestamp_ntz=True)
            if field.name == "window_end":
                (table,) = tables.values()
                kind = table.schema[reader.timed_roles.time[0]].dataType
            schema.add(field.name, kind)
        schema.add(output, types.ArrayType(types.FloatType()))
        vectors = given.buckets.map(tables, embed, schema)
        if form == "vector":
            vectors = vectors.withColumn(output, array_to_vector(column(output)))
        from seqpress.io.fingerprints import KEY  # it imports Polars: see buckets.py

        marked = column(output).alias(output, metadata={KEY: model.fingerprint_})
        return given.with_labels(vectors.withColumn(output, marked), label)

"""Real PySpark, with two executor processes on loopback."""

import os
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pyspark import TaskContext
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import LogisticRegression
from pyspark.sql import SparkSession, functions
from samples import QUICK, assert_same, quick
from several import SeveralTables

from seqpress import SeqpressError
from seqpress.spark import SequenceEmbedder, SequenceEmbedderModel

# PySpark leaves its sockets to the garbage collector, and warns of its own use of pandas.
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning",
    "ignore::pytest.PytestUnraisableExceptionWarning",
    "ignore:::pyspark",
)


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    import pyspark

    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    os.environ["SPARK_HOME"] = pyspark.__path__[0]
    os.environ["SPARK_WORKER_DIR"] = str(tmp_path_factory.mktemp("workers"))
    builder = SparkSession.builder.master("local-cluster[2,1,1024]")
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "Asia/Shanghai",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    with builder.config(map=settings).getOrCreate() as session:
        yield session


def distributed(spark, events, folder):
    events.sample(fraction=1, shuffle=True, seed=0).write_parquet(folder / "events.parquet")
    return spark.read.parquet(str(folder / "events.parquet")).repartition(3)


def assert_equal_vectors(ours, expected):
    ours = pl.DataFrame(ours.toArrow()).sort(pl.exclude("features"))
    assert ours["user"].equals(expected["user"])
    assert_same(np.array(ours["features"].to_list()), expected.select(r"^seq_.*$").to_numpy())


@pytest.mark.parametrize("as_of", [None, "latest", "2024-01-20"])
def test_a_local_model_gives_its_own_vectors(spark, model, events, tmp_path, as_of):
    assert events.select("user", "at").is_duplicated().any()
    events = events.with_columns(pl.col("user").cast(pl.String).str.zfill(2))
    stage = SequenceEmbedderModel.of(model, outputType="array", asOf=as_of)
    ours = stage.transform(distributed(spark, events, tmp_path))
    assert_equal_vectors(ours, model.transform(events, as_of=as_of))


@pytest.mark.parametrize("settings", [{"lookback": "50d"}, {"window": 9, "stride": 4}], ids=str)
def test_a_fit_is_the_local_fit_in_any_session_zone(spark, events, tmp_path, monkeypatch, settings):
    monkeypatch.setattr("seqpress.inputs.sampling.EVENTS", 200)
    monkeypatch.setattr("seqpress.inputs.sampling.FEWEST", 4)
    events = events.with_columns(pl.col("at").dt.replace_time_zone("UTC"))
    rows = distributed(spark, events, tmp_path)
    stage = SequenceEmbedder(
        idCol="user", timeCol="at", outputType="array", settings=QUICK | settings
    )
    fitted = stage.fit(rows)
    expected = quick("user", "at", **settings).fit_transform(events)
    assert_same(fitted.local().transform(events), expected)
    spark.conf.set("spark.sql.session.timeZone", "America/Los_Angeles")
    assert_equal_vectors(fitted.transform(rows), expected)


def test_a_pipeline_is_saved_and_loaded(spark, customers, tmp_path):
    events, labels, _ = customers
    rows = distributed(
        spark, events.join(labels.select("user", label=pl.col("stays") * 1.0), "user"), tmp_path
    )
    embedder = SequenceEmbedder(
        idCol="user", timeCol="at", labelCol="label", asOf="2024-04-01", settings=QUICK
    )
    fitted = Pipeline(stages=[embedder, LogisticRegression(maxIter=5, regParam=0.1)]).fit(rows)
    fitted.save(str(tmp_path / "pipeline"))
    embedder.save(str(tmp_path / "embedder"))
    assert SequenceEmbedder.load(str(tmp_path / "embedder")).getOrDefault("settings") == QUICK
    loaded = PipelineModel.load(str(tmp_path / "pipeline"))
    assert loaded.stages[0].getOrDefault("asOf") == "2024-04-01"
    assert "label" not in loaded.stages[0].local().preprocessor_.field_names
    result = pl.DataFrame(loaded.transform(rows).select("label", "prediction").toArrow())
    assert (result["label"] == result["prediction"]).mean() > 0.75


def test_a_task_that_fails_once_and_what_a_worker_holds(spark, model, events, tmp_path):
    stage = SequenceEmbedderModel.of(model, outputType="array")
    vectors = stage.transform(distributed(spark, events, tmp_path))
    failed = str(tmp_path / "failed")

    def flaky(batches):
        for batch in batches:
            if TaskContext.get().attemptNumber() == 0:
                Path(failed).touch()
                raise RuntimeError("once")
            yield batch

    assert_equal_vectors(vectors.mapInArrow(flaky, vectors.schema), model.transform(events))
    assert Path(failed).exists()


def test_a_worker_keeps_to_its_core_and_opens_the_model_once(spark, model, events, tmp_path):
    from pyspark.sql.types import StructType

    from seqpress.spark import buckets as ours

    rows = distributed(spark, events, tmp_path)
    shipped = ours.Shipped(SequenceEmbedderModel.of(model).content)

    def look(bucket):
        import polars

        from seqpress.kernels import threads

        facts = {
            "pid": os.getpid(),
            "model": id(ours.opened(shipped)),
            "threads": max(threads.available(), polars.thread_pool_size()),
            "torch": int("torch" in sys.modules),
        }
        return bucket.data.frame.select("user").head(1).collect().with_columns(**facts)

    buckets = ours.Buckets({"": rows}, {"": ours.Keys(["user"], "at")})
    buckets.count = 8
    schema = StructType.fromDDL("user long, pid long, model long, threads long, torch long")
    seen = pl.DataFrame(buckets.map({"": rows}, look, schema).toArrow())
    assert seen["threads"].max() == 1
    assert seen["torch"].max() == 0
    assert 2 <= seen["pid"].n_unique() == len(seen.unique(["pid", "model"])) < len(seen)


def test_mistakes_are_told_on_the_driver(spark, model, events, tmp_path):
    rows = distributed(spark, events, tmp_path)
    stage = SequenceEmbedderModel.of(model)
    for bad, message in [
        (rows.drop("item"), 'no column "item"'),
        (rows.withColumn("at", functions.col("at").cast("string")), "Cast it"),
        (rows.withColumn("at", functions.expr("at + interval 60 days")), "Pass as_of"),
    ]:
        with pytest.raises(SeqpressError, match=message):
            stage.transform(bad)


def test_a_bare_as_of_is_in_the_sessions_zone(spark, events, tmp_path):
    spark.conf.set("spark.sql.session.timeZone", "Asia/Shanghai")
    events = events.with_columns(pl.col("at").dt.replace_time_zone("UTC"))
    rows = distributed(spark, events, tmp_path)
    stage = SequenceEmbedder(
        idCol="user", timeCol="at", asOf="2024-01-24", outputType="array", settings=QUICK
    )
    expected = quick("user", "at").fit_transform(events, as_of="2024-01-24T00:00+08:00")
    assert_equal_vectors(stage.fit(rows).transform(rows), expected)

    elsewhere = events.with_columns(pl.col("at").dt.convert_time_zone("America/Lima"))
    wrapped = SequenceEmbedderModel.of(quick("user", "at").fit(elsewhere), asOf="2024-01-24")
    with pytest.raises(SeqpressError, match="in the session's zone than in the model's"):
        wrapped.transform(rows)


def test_names_with_dots_in_any_case_and_ignored_columns(spark, events, tmp_path):
    table = events.rename({"user": "User.Id", "at": "event.at", "item": "event.item"})
    table = table.with_columns(LABEL=pl.col("User.Id") % 2)
    rows = distributed(spark, table, tmp_path)
    rows = rows.withColumn("Payload", functions.raise_error("was read").cast("string"))
    stage = SequenceEmbedder(
        idCol="user.id",
        timeCol="EVENT.AT",
        labelCol="label",
        outputCol="my.features",
        settings=QUICK | {"ignore": ["payload"]},
    )
    result = stage.fit(rows).setParams(outputType="array").transform(rows)
    assert result.columns == ["user.id", "my.features", "label"]
    result = result.toDF("user", "features", "label")
    assert result.where("label = user % 2").count() == 40
    assert_equal_vectors(result, quick("user", "at").fit_transform(events))


class TestSeveralTables(SeveralTables):
    pass

"""Checks that run both on a classic session and under Spark Connect."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import LogisticRegression
from samples import QUICK, assert_same, make_tables, quick

from seqpress import SeqpressError
from seqpress.spark import SequenceEmbedder, SequenceEmbedderModel

SNAPSHOTS = pl.DataFrame(
    {"user": np.arange(80) // 2, "as_of": [dt.date(2024, 2, 1), dt.date(2024, 3, 9)] * 40}
)


def on_spark(spark, frame):
    return spark.createDataFrame(frame.to_arrow()).repartition(2)


def assert_equal_rows(ours, expected):
    keys = expected.select(pl.exclude(r"^seq_.*$"))
    ours = pl.DataFrame(ours.toArrow()).sort(keys.columns)
    assert ours[keys.columns].rows() == keys.rows()
    assert_same(np.array(ours["features"].to_list()), expected.drop(keys.columns).to_numpy())


class SeveralTables:
    @pytest.fixture
    def tables(self, spark, tmp_path):
        """On one machine, and on Spark. The orders have an id of their own name and type."""
        spark.conf.set("spark.sql.session.timeZone", "UTC")
        local = make_tables()
        local["orders"] = local["orders"].cast({"user": pl.Int32}).rename({"user": "buyer"})
        for name, frame in local.items():
            frame.write_parquet(tmp_path / f"{name}.parquet")
        return local, {x: spark.read.parquet(str(tmp_path / f"{x}.parquet")) for x in local}

    def test_a_fit_on_a_table_of_cutoffs_is_the_local_fit(self, spark, tables):
        local, distributed = tables
        id = ["user", "orders.buyer"]
        labels = SNAPSHOTS.with_columns(label=pl.int_range(80) % 3 % 2)
        stage = SequenceEmbedder(
            idCol=id,
            timeCol="at",
            labelCol="label",
            asOf=on_spark(spark, labels),
            outputType="array",
            settings=QUICK | {"label_weight": 1.0},
        )
        result = stage.fit(distributed).transform(distributed)
        model = quick(id, "at", label_weight=1.0).fit(local, labels)
        assert_equal_rows(result, model.transform(local, as_of=SNAPSHOTS))
        passed_on = pl.DataFrame(result.select(*labels.columns).toArrow())
        assert passed_on.sort("user", "as_of").rows() == labels.rows()

    @pytest.mark.parametrize("as_of", [None, ["2024-02-01", "2024-03-01"]], ids=str)
    def test_a_local_model_gives_its_own_vectors(self, tables, as_of):
        local, distributed = tables
        model = quick(["user", "orders.buyer"], "at").fit(local)
        stage = SequenceEmbedderModel.of(model, outputType="array", asOf=as_of)
        assert_equal_rows(stage.transform(distributed), model.transform(local, as_of=as_of))
        with pytest.raises(SeqpressError, match='The table "users" is missing'):
            stage.transform({name: distributed[name] for name in ("visits", "orders")})

    def test_a_saved_pipeline_with_an_id_of_two_columns(self, spark, customers, tmp_path):
        events, labels, _ = customers
        keys = {"shop": pl.col("user") % 2, "user": pl.col("user") // 2}
        rows = on_spark(spark, events.with_columns(**keys))
        day = dt.date(2024, 4, 1)
        cutoffs = on_spark(spark, labels.select(**keys, as_of=day, label=pl.col("stays") * 1.0))
        embedder = SequenceEmbedder(
            idCol=["shop", "user"], timeCol="at", labelCol="label", asOf=cutoffs, settings=QUICK
        )
        fitted = Pipeline(stages=[embedder, LogisticRegression(maxIter=5, regParam=0.1)]).fit(rows)
        fitted.save(str(tmp_path / "pipeline"))
        loaded = PipelineModel.load(str(tmp_path / "pipeline"))
        assert loaded.stages[0].getOrDefault("asOf") is None
        loaded.stages[0].setParams(asOf=cutoffs)
        result = pl.DataFrame(loaded.transform(rows).select("label", "prediction").toArrow())
        assert len(result) == len(labels)
        assert (result["label"] == result["prediction"]).mean() > 0.75

"""A transform on two local executor processes of one core each, from Parquet to Parquet."""

import os
import sys
import tempfile
from functools import partial

from seqpress import SequenceAutoencoder
from timing import samples
from timing.clock import heading, row, seconds

EVENTS = 10_000_000


def run(_):
    import pyspark
    from pyspark.sql import SparkSession

    from seqpress.spark import SequenceEmbedderModel

    model = SequenceAutoencoder("user", "at", max_steps=2, verbose=False)
    stage = SequenceEmbedderModel.of(model.fit(samples.events(100_000)), outputType="array")
    builder = SparkSession.builder.master("local-cluster[2,1,2048]")
    builder = builder.config("spark.executor.memory", "2g").config("spark.ui.enabled", "false")
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
        os.environ.update(SPARK_HOME=pyspark.__path__[0], SPARK_WORKER_DIR=folder)
        samples.events(EVENTS).write_parquet(f"{folder}/log.parquet")
        with builder.getOrCreate() as spark:
            events = spark.read.parquet(f"{folder}/log.parquet")
            elapsed = seconds(partial(_write, stage, events, f"{folder}/vectors"))
    heading("Spark", "Seconds", "Million events a second, per core")
    row(f"{EVENTS:,} events", elapsed, EVENTS / 2e6 / elapsed)


def _write(stage, events, path):
    stage.transform(events).write.parquet(path)

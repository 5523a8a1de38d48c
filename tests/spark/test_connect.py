"""Spark Connect, against a server that this test starts on loopback. Run it in its own process."""

import json
import os
import socket
import sys
from subprocess import PIPE, Popen

import pytest
from pyspark.sql import SparkSession
from several import SeveralTables

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning",
    "ignore::pytest.PytestUnraisableExceptionWarning",
    "ignore:::pyspark",
)


# It serves until its input closes.
SERVER = """
import json, sys
from pyspark.sql import SparkSession
with SparkSession.builder.master("local[2]").config(map=json.loads(sys.argv[1])).getOrCreate():
    print("ready", flush=True)
    sys.stdin.read()
"""


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    settings = {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.driver.host": "127.0.0.1",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(port),
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    environment = os.environ | {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    command = [sys.executable, "-c", SERVER, json.dumps(settings)]
    with Popen(command, stdin=PIPE, stdout=PIPE, env=environment, text=True) as server:
        assert server.stdout.readline() == "ready\n"
        with SparkSession.builder.remote(f"sc://127.0.0.1:{port}").getOrCreate() as session:
            yield session


def test_the_session_has_no_context(spark):
    assert type(spark).__module__.startswith("pyspark.sql.connect")


class TestSeveralTables(SeveralTables):
    pass

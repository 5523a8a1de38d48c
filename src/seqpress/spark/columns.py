"""Find the user's columns in a DataFrame, whatever their names hold."""

from collections.abc import Iterable
from typing import Any

from pyspark.sql import DataFrame, functions

OTHER_ID = "_seqpress_id"


def column(name: str) -> Any:
    """Quoted, since Spark would read a dot as the way into a struct."""
    return functions.col("`" + name.replace("`", "``") + "`")


def aligned(dataset: DataFrame, wanted: Iterable[str]) -> DataFrame:
    """With the wanted spelling for names that differ in letter case or spacing alone."""
    from seqpress.io.table import respellings

    renames = respellings(dataset.columns, wanted)
    return dataset.toDF(*(renames.get(name, name) for name in dataset.columns))


def join_on_id(left: DataFrame, right: DataFrame, id: str, how: str) -> DataFrame:
    """The id is the first column of `right`."""
    right = right.toDF(OTHER_ID, *right.columns[1:])
    return left.join(right, column(id) == column(OTHER_ID), how).drop(OTHER_ID)

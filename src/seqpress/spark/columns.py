"""Find the user's columns in a DataFrame, whatever their names hold."""

from collections.abc import Iterable
from typing import Any

from pyspark.sql import DataFrame, functions, types

from seqpress.errors import SeqpressError, listing

OTHER_KEY = "_seqpress_key"


def column(name: str) -> Any:
    """Quoted, since Spark would read a dot as the way into a struct."""
    return functions.col("`" + name.replace("`", "``") + "`")


def aligned(dataset: DataFrame, wanted: Iterable[str]) -> DataFrame:
    """With the wanted spelling for names that differ in letter case or spacing alone."""
    from seqpress.io.joined_ids import part_names
    from seqpress.io.table import respellings

    renames = respellings(dataset.columns, (x for name in wanted for x in part_names(name)))
    return dataset.toDF(*(renames.get(name, name) for name in dataset.columns))


def require(dataset: DataFrame, names: list[str]) -> None:
    if absent := [name for name in names if name not in dataset.columns]:
        raise SeqpressError(
            f"There is no column {listing(absent)} among {listing(dataset.columns, 30)}."
        )


def require_times(dataset: DataFrame, name: str) -> None:
    require(dataset, [name])
    if isinstance(dataset.schema[name].dataType, types.StringType):
        raise SeqpressError(f'"{name}" holds strings. Cast it to a timestamp, a date or a number.')


def common_id_type(given: list[types.DataType]) -> types.DataType:
    if len(set(given)) == 1:
        return given[0]
    if all(isinstance(x, types.IntegralType) for x in given):
        return types.LongType()
    if all(isinstance(x, types.IntegralType | types.StringType) for x in given):
        return types.StringType()
    names = listing(sorted({x.simpleString() for x in given}))
    raise SeqpressError(f"The ids have the types {names}. Cast them to one.")


def join_on(left: DataFrame, right: DataFrame, keys: list[str], how: str) -> DataFrame:
    """`keys` are columns of `left`, which match the first columns of `right`."""
    others = [f"{OTHER_KEY}{i}" for i in range(len(keys))]
    right = right.toDF(*others, *right.columns[len(keys) :])
    pairs = zip(keys, others, strict=True)
    return left.join(right, [column(x) == column(y) for x, y in pairs], how).drop(*others)

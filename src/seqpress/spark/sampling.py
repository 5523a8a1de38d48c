"""Bring the entities that a local fit would choose to the driver."""

from dataclasses import replace
from typing import Any

import polars as pl
from pyspark.sql import types

from seqpress.inputs import sampling
from seqpress.inputs.cutoffs import AS_OF
from seqpress.inputs.entities import EntityReader
from seqpress.inputs.roles import Request
from seqpress.io.cells import stable_hash
from seqpress.io.joined_ids import id_parts, join_parts
from seqpress.spark.buckets import CUTOFFS, Bucket, as_frame
from seqpress.spark.inputs import SparkInput


def _has_label(counted: pl.DataFrame, cutoffs: pl.DataFrame, label: str) -> pl.Series:
    """Both have a row per id and moment, and `counted` is sorted by them."""
    id = [part.name for part in id_parts(counted.to_series())]
    return cutoffs.sort(pl.selectors.by_name([*id, AS_OF]))[label].is_not_null()


def collect_sample(
    given: SparkInput, reader: EntityReader, lookback: Any, label: str | None
) -> Bucket:
    """`label` is given if labels shape the fit."""
    reader = reader.changed(lambda x: replace(x, carries_label=bool(label)))
    in_cutoffs = CUTOFFS in given.tables and label in given.tables[CUTOFFS].columns

    def count(bucket: Bucket) -> pl.DataFrame:
        found = sampling.count_events(Request(bucket.data, bucket.as_of, lookback), reader)
        known = found[sampling.KNOWN]
        if in_cutoffs:
            known = _has_label(found, bucket.as_of.frame.collect(), str(label))
        ids = found.to_series()
        measures = [found[sampling.LENGTH], known, stable_hash(ids), range(len(found))]
        return pl.DataFrame(dict(zip(names, [*id_parts(ids), *measures], strict=True)))

    schema = types.StructType()
    for i, kind in enumerate(given.buckets.id_types):
        schema.add(f"id{i}", kind)
    width = len(schema)
    schema.add("events", "long").add("known", "boolean").add("hash", "double").add("rank", "long")
    names = schema.names

    keys = {}
    used = {}
    for name, own in reader.tables.items():
        keys[name] = own.roles.keys + [x for x in [own.roles.label] if x and label]
        used[name] = keys[name] + own.roles.choose(given.tables[name].columns)
    counted = given.buckets.map(given.only(keys), count, schema).where("events > 0")
    first = counted.orderBy("hash", "rank").limit(sampling.SEQUENCES)
    if label:
        labelled = counted.where("known").orderBy("hash", "rank").limit(sampling.LABELLED)
        first = first.union(labelled).distinct()
    found = as_frame(first.toArrow()).sort("hash", "rank")
    ids = join_parts(found[:, :width], str(reader.id))
    chosen = sampling.pick(ids, found["events"].to_numpy(), labelled=found["known"].to_numpy())
    rows = found[chosen, :width].unique().to_arrow()
    return given.collected(
        given.only(used), first.sparkSession.createDataFrame(rows, schema[:width])
    )

"""Which entities are alike."""

import os
from typing import Any

import numpy as np
import polars as pl

from seqpress.analysis.nearest import nearest
from seqpress.analysis.space import Space
from seqpress.errors import SeqpressError, listing
from seqpress.estimators.documentation import documented
from seqpress.estimators.outputs import Embedded, to_frame
from seqpress.inputs.matching import comparable
from seqpress.inputs.vectors import read_vectors
from seqpress.io.cells import as_text
from seqpress.io.frames import dedupe_names, keyed, to_input_type, with_id_columns
from seqpress.io.joined_ids import id_parts, is_joined, join_parts
from seqpress.io.readers import is_frame, open_table
from seqpress.io.table import Table


def _joined(ids: pl.Series, wanted: list[Any]) -> pl.Series:
    """Ids as the user gave them. One of several parts is a tuple, or has "/" between them."""
    parts: list[Any] = [[x] for x in wanted]
    if is_joined(ids):
        parts = [
            x.split("/") if isinstance(x, str) else np.array(x, object).ravel() for x in wanted
        ]
    if any(len(own) != len(id_parts(ids)) for own in parts):
        raise SeqpressError(f'The id is "{ids.name}": give all its parts, as a tuple or with "/".')
    columns = (pl.Series(column, strict=False) for column in zip(*parts, strict=True))
    return join_parts(columns, ids.name)


def last_rows(keys: pl.DataFrame, wanted: list[Any]) -> np.ndarray:
    """For each of `wanted`, the last row that has it as its first key."""
    ids = keys.to_series()
    is_moment = ids.name == "window_end" or ids.dtype.is_temporal()
    numbers = pl.Series(np.arange(1, len(wanted) + 1))
    ours, theirs = comparable(ids, _joined(ids, wanted), numbers, Table(), is_moment)
    lasts = ours.is_last_distinct().arg_true()
    rows = theirs.replace_strict(ours.gather(lasts), lasts, default=None)
    if rows.has_nulls():
        absent = listing((wanted[i] for i in rows.is_null().arg_true()), 3)
        first = listing(as_text(ids.head(4)), 3)
        raise SeqpressError(f"There is no {ids.name} {absent}. The first are {first}.")
    return rows.to_numpy().astype(np.int64)


def _seeds(keys: pl.DataFrame, to: Any) -> tuple[np.ndarray, bool]:
    """Their rows, and whether `to` is one id."""
    ids = keys.to_series()
    if to is None:
        return ids.is_last_distinct().arg_true().to_numpy(), False
    if table := (is_frame(to) or isinstance(to, os.PathLike)) and open_table(to):
        given = table.aligned([ids.name]).collect([ids.name])[ids.name]
        to = as_text(given) if is_joined(given) else given
    if isinstance(to, str) or not hasattr(to, "__len__") or (is_joined(ids) and type(to) is tuple):
        return last_rows(keys, [to]), True
    if not len(to):
        raise SeqpressError("to is an empty list. Name an id, or pass None for all.")
    return last_rows(keys, to.tolist() if hasattr(to, "tolist") else list(to)), False


@documented(
    vectors="What `transform` gave, or a file of them.",
    to="An id, or a position where the vectors have none; a list or a table of them; or None "
    "for all.",
    top="How many neighbours to list for each.",
)
def similar(vectors: Any, to: Any = None, top: int = 10) -> Any:
    """The entities nearest to `to`: their keys, and `similarity` up to 1.

    Unless `to` is one id, `seed` and `rank` come first. Of an id with several rows, the last is
    taken, and the others are no neighbours.
    """
    if not isinstance(top, int | np.integer) or top < 1:
        raise SeqpressError(f"top must be a whole number from 1; got {top!r}.")
    keys, values = read_vectors(vectors)
    seeds, is_one = _seeds(keys, to)
    ids = keys.to_series()
    owners = ids.rank("dense").to_numpy()
    rows, similarities = nearest(Space.fit(values)(values), owners, top, seeds)
    places, ranks = np.nonzero(similarities > -np.inf)
    found = pl.DataFrame({"similarity": similarities[places, ranks].clip(-1, 1)})
    found = with_id_columns(keyed(keys[rows[places, ranks]], found))
    if not is_one:
        own = id_parts(ids.gather(seeds[places]))
        named = [x.alias(f"seed_{x.name}" if len(own) > 1 else "seed") for x in own]
        leading = dedupe_names(found.get_columns(), [*named, pl.Series("rank", ranks + 1)])
        found = pl.DataFrame(leading).hstack(found)
    return to_input_type(found, vectors)


@documented(vectors="What `transform` gave, or a file of them.")
def similarity_space(vectors: Any) -> Any:
    """Unit vectors whose cosine is the `similarity` of `similar`, for an index of your own.

    An array gives an array. Otherwise the keys come first, then the columns `similar_0` and on.
    """
    keys, values = read_vectors(vectors)
    points = Space.fit(values)(values)
    if isinstance(vectors, np.ndarray):
        return points
    names = np.array([f"similar_{i}" for i in range(points.shape[1])], object)
    return to_input_type(to_frame(Embedded(keys, points), names), vectors)

"""Read vectors back without their model: from a file that seqpress wrote, a frame or an array."""

import re
from collections import Counter
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError
from seqpress.inputs.ids import typed_ids
from seqpress.inputs.matching import POSITION
from seqpress.io.fingerprints import fingerprint_of
from seqpress.io.joined_ids import JOINT, join_parts
from seqpress.io.numbers import as_numbers
from seqpress.io.paths import suffix
from seqpress.io.readers import is_path, open_array, open_table
from seqpress.io.table import ROW, Dialect, Table
from seqpress.io.writers import ESCAPED, SAW_LABEL, ids_beside
from seqpress.remote import exists

FURTHER_KEYS = ("as_of", "window_end")


def _id_columns(keys: pl.DataFrame) -> list[str]:
    """The first column, or the fewest leading ones that tell the rows apart."""
    leading = list(takewhile(lambda name: name not in FURTHER_KEYS, keys.columns))
    further = [name for name in keys.columns if name in FURTHER_KEYS]
    for count in range(1, len(leading) + 1):
        if len(leading) > 1 and not keys[leading[:count] + further].is_duplicated().any():
            return leading[:count]
    return keys.columns[:1]


def _keys(rows: pl.DataFrame, table: Table) -> pl.DataFrame:
    keys = rows.drop(ROW, SAW_LABEL, strict=False)
    if table.separator:
        keys = keys.with_columns(pl.col(pl.String).str.replace(ESCAPED, "$1"))
    if not keys.width:
        return keys
    names = _id_columns(keys)
    ids = typed_ids(join_parts(keys[names], JOINT.join(names)), table)
    return pl.DataFrame([ids, *keys[:, len(names) :]])


def _vector_columns(rows: pl.DataFrame, names: list[str]) -> list[str]:
    """Those with the prefix of the numbered columns; without any, all that follow the keys."""
    numbered = [found[1] for name in names if (found := re.fullmatch(r"(.*\D)\d+", name))]
    prefix = max(numbered, key=Counter(numbered).__getitem__, default="")
    first_is_key = not (
        rows[names[0]].dtype.is_float() or re.fullmatch(r"\d+", names[0].removeprefix(prefix))
    )
    own = [x for x in names[first_is_key:] if x.startswith(prefix)]
    return [x for x in own if x not in (*FURTHER_KEYS, SAW_LABEL)]


def _from_table(table: Table) -> tuple[pl.DataFrame, np.ndarray]:
    rows = table.collect(names := [name for name in table.schema if name not in table.incidental])
    numbers = _vector_columns(rows, names)
    values = np.array([as_numbers(rows[x], rows[ROW], table) for x in numbers], np.float32)
    return _keys(rows.drop(pl.selectors.by_name(numbers)), table), values.T


def read_vectors(source: Any) -> tuple[pl.DataFrame, np.ndarray]:
    """The keys, which are positions where there are none, and the (n, dim) numbers."""
    fingerprint_of(source)  # which refuses the files of several models
    keys = pl.DataFrame()
    dialect = Dialect(header=True)
    if table := open_table(data := open_array(source), dialect):
        keys, values = _from_table(table)
    else:
        values = np.asarray(data)
        if (
            is_path(source)
            and suffix(source) == ".npy"
            and exists(file := ids_beside(Path(source).expanduser()))
        ):
            ids = open_table(file, dialect)
            assert ids
            keys = _keys(ids.collect(ids.schema), ids)
    if (
        values.ndim != 2
        or 0 in values.shape
        or values.dtype.kind not in "iuf"
        or not np.isfinite(values).all()
    ):
        raise SeqpressError(
            f"Expected vectors as transform gives, with none missing; got shape {values.shape}."
        )
    if keys.width and len(keys) != len(values):
        raise SeqpressError(
            f"There are {len(values):,} vectors, and {len(keys):,} ids beside them."
        )
    return keys if keys.width else pl.DataFrame({POSITION: np.arange(len(values))}), values

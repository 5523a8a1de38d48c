"""Give vectors back in the form that the input, or the user's configuration, asks for."""

from collections.abc import Iterable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError, listing
from seqpress.estimators.pipelines import feeds_scikit_learn, refuse_keyed_step
from seqpress.io.frames import dedupe_names, to_input_type, with_id_columns
from seqpress.io.readers import is_pandas, open_table
from seqpress.io.tensors import without_tensors
from seqpress.io.writers import SAW_LABEL
from seqpress.kernels import threads
from seqpress.kernels.runtime import aligned
from seqpress.kernels.transpose import transpose_matrix


class Embedded(NamedTuple):
    """The vectors of one part of an input."""

    keys: pl.DataFrame | None
    vectors: np.ndarray
    saw_label: np.ndarray | None = None


class OutputFormat(NamedTuple):
    container: str  # as `set_output` names it
    estimator: Any
    follows_rows: bool  # else a result with keys has a row per entity, sorted by them

    def with_index(self, result: Any, keys: pl.DataFrame | None, data: Any) -> Any:
        """A pandas result keeps the index of an input whose rows it follows."""
        if not (is_pandas(result) and hasattr(data, "iloc")):
            return result
        if keys is not None and (not self.follows_rows or result.columns[0] in data.index.names):
            return result
        return result.set_axis(data.index)


def to_frame(part: Embedded, names: np.ndarray) -> pl.DataFrame:
    """The keys, any `saw_label`, then the vector."""
    columns = aligned(*part.vectors.shape[::-1])
    vectors = np.require(part.vectors, np.float32, ["C", "W"])
    threads.run(transpose_matrix, threads.workers(len(vectors) // 256), vectors, columns)
    ours = [pl.Series(name, values) for name, values in zip(names, columns, strict=True)]
    if part.saw_label is not None:
        ours.insert(0, pl.Series(SAW_LABEL, part.saw_label))
    keys = [] if part.keys is None else with_id_columns(part.keys).get_columns()
    return pl.DataFrame(keys + dedupe_names(keys, ours))


def to_result(parts: Iterable[Embedded], names: np.ndarray, data: Any, form: OutputFormat) -> Any:
    """An array, or one frame. Only an input with keys has several parts."""
    others = iter(parts)
    first = next(others)
    if first.keys is not None and not form.follows_rows:
        refuse_keyed_step(form.estimator)
    elif first.keys is not None and feeds_scikit_learn(form.estimator):
        first = first._replace(keys=None)
    if first.keys is None and form.container == "default":
        return first.vectors
    frames = [to_frame(part._replace(saw_label=None), names) for part in chain([first], others)]
    result: Any = frames[0] if len(frames) == 1 else pl.concat(frames, rechunk=False)
    if form.container == "default":
        result = to_input_type(result, data)
    elif form.container == "pandas":
        result = result.to_pandas()
    return form.with_index(result, first.keys, data)


def read_given_vectors(vectors: Any, columns: np.ndarray) -> tuple[np.ndarray, pl.DataFrame | None]:
    """The vectors in an array or a table, and the table's other columns."""
    names = list(columns)
    others = None
    if table := open_table(vectors):
        rows = table.collect([*table.schema.names(), *names])[:, 1:]
        vectors = rows[names].cast(pl.Float32, strict=False)
        others = rows.drop(pl.selectors.by_name(names))
    array = np.array(without_tensors(vectors), np.float32, order="C")
    if array.ndim != 2 or array.shape[1] != len(names) or not np.isfinite(array).all():
        raise SeqpressError(
            f"Expected finite vectors of shape (n, {len(names)}), as transform gives "
            f"({listing(names, 2)}); got shape {array.shape}."
        )
    return array, others if others is not None and others.width else None

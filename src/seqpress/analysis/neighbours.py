"""Which entities are alike."""

from typing import Any

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError, listing
from seqpress.estimators.documentation import documented
from seqpress.inputs.matching import comparable
from seqpress.inputs.vectors import read_vectors
from seqpress.io.cells import as_text
from seqpress.io.frames import keyed, to_input_type
from seqpress.io.joined_ids import id_parts, is_joined, join_parts
from seqpress.io.table import Table

MEASURED = 20_000  # vectors that set the metric
EVENED = 16  # the leading directions, which are cut down to the size of the next
LANDMARKS = 4096
CANDIDATES = 1000


def _unit(points: np.ndarray) -> np.ndarray:
    points /= np.maximum(np.sqrt(np.einsum("ij,ij->i", points, points)), 1e-12)[:, None]
    return points


def _spread_over(points: np.ndarray, most: int) -> np.ndarray:
    return points[:: -(-len(points) // most)]


def similarity_space(vectors: np.ndarray) -> np.ndarray:
    """Unit vectors whose dot products tell how alike two entities are.

    Columns are standardised, and the few strong directions (mostly how much an entity does) lose
    their lead over the many that tell what it does. Weak directions are never raised.
    """
    sample = _spread_over(vectors, MEASURED).astype(np.float64)
    centre = sample.mean(0)
    deviation = sample.std(0)
    deviation[deviation < 1e-6 * np.abs(centre) + 1e-30] = np.inf
    sample = (sample - centre) / deviation
    variances, axes = np.linalg.eigh(sample.T @ sample / len(sample))
    rank = int(np.count_nonzero(variances > 1e-6))
    floor = max(variances[-1 - min(EVENED, rank // 4)], 1e-6)
    mapping = axes / deviation[:, None] / np.sqrt(np.maximum(variances, floor))
    return _unit((vectors - centre.astype(np.float32)) @ mapping.astype(np.float32))


def _in_company(points: np.ndarray, everyone: np.ndarray) -> np.ndarray:
    """Each point moved towards its neighbours, which keeps a group's members together."""
    landmarks = _spread_over(everyone, LANDMARKS)
    near = points @ landmarks.T
    count = min(round(2 * len(landmarks) ** 0.5), len(landmarks) // 10) + 1
    company = near >= np.partition(near, -count, 1)[:, [-count]]
    return _unit(_unit(company.astype(np.float32) @ landmarks) + 0.5 * points)


def nearest(
    points: np.ndarray, row: int, barred: np.ndarray, top: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of a `similarity_space` that are nearest to one, and their similarities."""
    order = np.argsort(-(points @ points[row]), kind="stable")
    rows = np.r_[row, order[~barred[order]][: max(top, CANDIDATES)]]
    parts = np.array_split(rows, len(rows) // CANDIDATES + 1)
    moved = np.concatenate([_in_company(points[part], points) for part in parts])
    similarity = (moved[1:] @ moved[0]).clip(-1, 1)
    best = np.argsort(-similarity, kind="stable")[:top]
    return rows[1:][best], similarity[best]


def rows_of(keys: pl.DataFrame, wanted: Any) -> np.ndarray:
    """A mask of the rows whose first key is `wanted`."""
    ids = keys.to_series()
    is_moment = ids.name == "window_end" or ids.dtype.is_temporal()
    parts: Any = [wanted]
    if is_joined(ids):
        parts = wanted.split("/") if isinstance(wanted, str) else np.array(wanted, object).flat
    if len(parts) != len(id_parts(ids)):
        raise SeqpressError(f'The id is "{ids.name}": give all its parts, as a tuple or with "/".')
    given = join_parts((pl.Series([part]) for part in parts), ids.name)
    ours, theirs = comparable(ids, given, pl.Series([1]), Table(), is_moment)
    if not (found := (ours == theirs).fill_null(False).to_numpy()).any():
        first = listing(as_text(ids.head(4)), 3)
        raise SeqpressError(f"There is no {ids.name} {listing([wanted])}. The first are {first}.")
    return found


@documented(
    vectors="What `transform` gave, or a file of them.",
    to="An id, or a position where the vectors have none.",
    top="How many neighbours to list.",
)
def similar(vectors: Any, to: Any, top: int = 10) -> Any:
    """The entities nearest to the one with the id `to`: their keys, and `similarity` up to 1.

    Of an id with several rows, the last is taken, and the others are no neighbours.
    """
    if not isinstance(top, int | np.integer) or top < 1:
        raise SeqpressError(f"top must be a whole number from 1; got {top!r}.")
    keys, values = read_vectors(vectors)
    own = rows_of(keys, to)
    rows, similarity = nearest(similarity_space(values), np.flatnonzero(own)[-1], own, top)
    return to_input_type(keyed(keys[rows], pl.DataFrame({"similarity": similarity})), vectors)

"""Search unit vectors for their nearest others: exactly, or with an index where that is slow."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from seqpress.analysis.space import spread_over
from seqpress.errors import require

EXACT_PAIRS = 2 * 10**9  # of a seed and a point
HELD = 2**24  # similarities
CHECKED = 500  # seeds on which the index is tuned
RECALL = 0.97
TRAINED = 40  # points per cell


class Neighbours(NamedTuple):
    """Each (seeds, top), from the nearest. Where there are too few, the similarity is -inf."""

    rows: np.ndarray
    similarities: np.ndarray


def _best(rows: np.ndarray | None, similarities: np.ndarray, top: int) -> Neighbours:
    """`rows` are the points that the similarities are to; by default all."""
    places = np.argpartition(similarities, -top, axis=1)[:, -top:]
    best = np.take_along_axis(similarities, places, 1)
    places = places if rows is None else np.take_along_axis(rows, places, 1)
    order = np.lexsort((places, -best))
    return Neighbours(np.take_along_axis(places, order, 1), np.take_along_axis(best, order, 1))


def _in_chunks(
    search: Callable[[np.ndarray], Neighbours], seeds: np.ndarray, size: int
) -> Neighbours:
    parts = map(search, np.array_split(seeds, -(-len(seeds) // size)))
    return Neighbours(*map(np.concatenate, zip(*parts, strict=True)))


def exact(points: np.ndarray, owners: np.ndarray, top: int, seeds: np.ndarray) -> Neighbours:
    def search(chunk: np.ndarray) -> Neighbours:
        similarities = points[chunk] @ points.T
        similarities[owners[chunk, None] == owners] = -np.inf
        return _best(None, similarities, top)

    return _in_chunks(search, seeds, max(HELD // len(points), 64))


def _index(faiss: Any, points: np.ndarray) -> Any:
    """Cells of short codes to scan, whose best are ranked again by the points themselves."""
    count, width = points.shape
    cells = int(2 * np.sqrt(count))
    pieces = max(x for x in range(1, max(width // 2, 1) + 1) if width % x == 0)
    index = faiss.index_factory(width, f"IVF{cells},PQ{pieces}x4fsr,RFlat")
    index.train(spread_over(points, TRAINED * cells))
    index.add(points)
    return index


def indexed(points: np.ndarray, owners: np.ndarray, top: int, seeds: np.ndarray) -> Neighbours:
    """The search widens until it finds enough of some seeds' exact neighbours."""
    faiss = require("faiss", "Finding the neighbours of so many entities")
    index = _index(faiss, points)
    cells = faiss.extract_index_ivf(index)
    wanted = min(top + int(np.bincount(owners).max()), len(points))

    def search(chunk: np.ndarray) -> Neighbours:
        distances, rows = index.search(points[chunk], wanted)
        is_barred = (rows < 0) | (owners[rows] == owners[chunk, None])
        return _best(rows, np.where(is_barred, -np.inf, 1 - distances / 2), top)

    checked = spread_over(seeds, CHECKED)
    least = exact(points, owners, top, checked).similarities[:, -1:] - 1e-5
    cells.nprobe = 2
    while np.mean(search(checked).similarities >= least) < RECALL and cells.nprobe < cells.nlist:
        cells.nprobe = int(1.5 * cells.nprobe)
        index.k_factor += 1
    return _in_chunks(search, seeds, HELD // (64 * wanted) + 1)


def nearest(points: np.ndarray, owners: np.ndarray, top: int, seeds: np.ndarray) -> Neighbours:
    """For each of the rows `seeds`, the nearest rows of other owners."""
    search = exact if len(seeds) * len(points) <= EXACT_PAIRS else indexed
    return search(points, owners, min(top, len(points)), seeds)

"""A flat map of vectors, and its colours."""

from typing import NamedTuple

import numpy as np

from seqpress.analysis.clusters import Clusters, principal_axes
from seqpress.inputs.labels import Labels

MAPPED = 5000  # the most entities on a map
COLOURS = 10


class Map(NamedTuple):
    points: np.ndarray  # (entities, 2)
    clusters: np.ndarray  # numbered from the largest


def map_of(vectors: np.ndarray, clusters: Clusters) -> Map:
    """The plane is a PCA of the clusters' centres: that of the vectors mostly shows activity.

    The points are taken before they move towards their landmarks, which would hide the overlaps.
    """
    points = clusters.space.evened(vectors) @ clusters.axes
    assigned = clusters.assign(vectors)
    points = points @ principal_axes(clusters.centres[assigned] if assigned.any() else points, 2)
    return Map(np.pad(points, ((0, 0), (0, 2 - points.shape[1]))), assigned)


def groups_of(
    clusters: np.ndarray, labels: Labels | None, rows: np.ndarray
) -> dict[str, np.ndarray]:
    """A mask over `rows` for each colour: the commonest classes, or else the clusters."""
    if labels is None or labels.classes is None:
        return {f"segment {i + 1}": clusters == i for i in range(clusters.max() + 1)}
    codes = labels.values[rows]
    counts = np.bincount(codes[~np.isnan(codes)].astype(int), minlength=len(labels.classes))
    common = np.sort(np.argsort(-counts, kind="stable")[: COLOURS - 2])
    groups = {labels.classes[i]: codes == i for i in common}
    groups |= {"(other)": ~np.isin(codes, common) & ~np.isnan(codes), "(no label)": np.isnan(codes)}
    return {name: members for name, members in groups.items() if members.any()}

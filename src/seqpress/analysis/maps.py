"""A flat map of vectors, their clusters, and what sets each cluster apart."""

from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

from seqpress.analysis.neighbours import similarity_space
from seqpress.inputs.labels import Labels
from seqpress.preprocessing.aggregates import Aggregates

MAPPED = 5000  # the most entities on a map
CLUSTERS = range(3, 9)
COLOURS = 10
TRAITS = 5
CLUSTERED = 32  # leading components


class Map(NamedTuple):
    points: np.ndarray  # (entities, 2)
    clusters: np.ndarray  # numbered from the largest


class Trait(NamedTuple):
    name: str
    inside: float  # a mean, in the user's units
    outside: float


def _axes(x: np.ndarray, count: int) -> np.ndarray:
    x = x - x.mean(0)
    return np.linalg.eigh(x.T @ x)[1][:, ::-1][:, :count]


def _clusters(space: np.ndarray) -> np.ndarray:
    """k-means, with as many clusters as have the best silhouette."""
    distinct = len(np.unique(space.round(3), axis=0))
    few = slice(None, None, len(space) // 1500 + 1)
    counts = [count for count in CLUSTERS if 2 * count <= distinct]
    if not (tried := [KMeans(k, n_init=3, random_state=0).fit_predict(space) for k in counts]):
        return np.zeros(len(space), int)
    best = max(tried, key=lambda x: silhouette_score(space[few], x[few]) if np.ptp(x[few]) else -1)
    return np.argsort(-np.bincount(best), kind="stable").argsort()[best]


def map_of(vectors: np.ndarray) -> Map:
    """The plane is a PCA of the clusters' centres: that of the vectors mostly shows activity."""
    space = similarity_space(vectors)
    space = space @ _axes(space, CLUSTERED)
    clusters = _clusters(space)
    centres = np.array([space[clusters == i].mean(0) for i in range(clusters.max() + 1)])
    points = space @ _axes(centres[clusters] if clusters.any() else space, 2)
    return Map(np.pad(points, ((0, 0), (0, 2 - points.shape[1]))), clusters)


def groups_of(
    clusters: np.ndarray, labels: Labels | None, rows: np.ndarray
) -> dict[str, np.ndarray]:
    """A mask over `rows` for each colour: the commonest classes, or else the clusters."""
    if labels is None or labels.classes is None:
        return {f"cluster {i + 1}": clusters == i for i in range(clusters.max() + 1)}
    codes = labels.values[rows]
    counts = np.bincount(codes[~np.isnan(codes)].astype(int), minlength=len(labels.classes))
    common = np.sort(np.argsort(-counts, kind="stable")[: COLOURS - 2])
    groups = {labels.classes[i]: codes == i for i in common}
    groups |= {"(other)": ~np.isin(codes, common) & ~np.isnan(codes), "(no label)": np.isnan(codes)}
    return {name: members for name, members in groups.items() if members.any()}


def traits_of(members: np.ndarray, features: Aggregates) -> list[Trait]:
    """The features on which the members' mean lies farthest from the others'."""
    values = np.ma.masked_invalid(features.values.astype(np.float64))
    inside = values[members].mean(0)
    outside = values[~members].mean(0)
    coverage = values[members].count(0) / members.sum()
    distance = (abs(inside - outside) / values.std(0) * coverage).filled(0.0)
    standard = ((values - values.mean(0)) / values.std(0)).filled(0.0)
    chosen: list[int] = []
    for column in np.argsort(-distance, kind="stable")[: np.count_nonzero(distance > 0.2)]:
        echoes = abs(standard[:, chosen].T @ standard[:, column]) / len(values) > 0.9
        if not echoes.any() and features.names[column] not in [features.names[i] for i in chosen]:
            chosen.append(column)
        if len(chosen) == TRAITS:
            break
    traits = []
    for column in chosen:
        own = features.in_units(column)
        means = (float(np.nanmean(own[rows])) for rows in (members, ~members))
        traits.append(Trait(features.names[column], *means))
    return traits

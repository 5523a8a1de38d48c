"""k-means in the space of `similar`."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

from seqpress.analysis.space import Space, spread_over
from seqpress.errors import SeqpressError
from seqpress.persistence.records import stored_as

COUNTS = range(3, 9)
CLUSTERED = 32  # leading components
SLACK = 0.1  # of the best silhouette
JUDGED = 1500  # points that give a silhouette


def principal_axes(points: np.ndarray, count: int) -> np.ndarray:
    centred = points - points.mean(0)
    return np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :count]


def _silhouette(points: np.ndarray, clusters: np.ndarray) -> float:
    points, clusters = (spread_over(x, JUDGED) for x in (points, clusters))
    return silhouette_score(points, clusters) if np.ptp(clusters) else -1.0


def _k_means(points: np.ndarray, count: int | None) -> KMeans:
    """Without a count, with the fewest clusters whose silhouette is near the best."""
    distinct = len(np.unique(points.round(3), axis=0))
    if count and count > distinct:
        raise SeqpressError(f"k is {count:,}, and only {distinct:,} entities differ.")
    counts = [count] if count else [x for x in COUNTS if 2 * x <= distinct] or [1]
    tried = [KMeans(x, n_init=10 if count else 4, random_state=0).fit(points) for x in counts]
    if len(tried) == 1:
        return tried[0]
    scores = np.array([_silhouette(points, x.labels_) for x in tried])
    return tried[int(np.argmax(scores >= scores.max() - SLACK * abs(scores.max())))]


@stored_as("space axes centres")
@dataclass(frozen=True)
class Clusters:
    space: Space
    axes: np.ndarray
    centres: np.ndarray  # from that of the largest cluster

    @classmethod
    def fit(cls, vectors: np.ndarray, count: int | None = None) -> Self:
        space = Space.fit(vectors)
        points = space(vectors)
        axes = principal_axes(points, max(CLUSTERED, count or 0))
        found = _k_means(points @ axes, count)
        sizes = np.bincount(found.labels_, minlength=found.n_clusters)
        return cls(space, axes, found.cluster_centers_[np.argsort(-sizes, kind="stable")])

    def assign(self, vectors: np.ndarray) -> np.ndarray:
        """Each one's nearest centre."""
        points = self.space(vectors) @ self.axes
        return (2 * points @ self.centres.T - np.square(self.centres).sum(1)).argmax(1)

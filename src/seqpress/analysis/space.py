"""The space in which a cosine tells how alike two entities are."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from seqpress.persistence.records import stored_as

MEASURED = 20_000  # vectors that set the metric
EVENED = 16  # the leading directions, which are cut down to the size of the next
LANDMARKS = 1024
CHUNK = 2048  # vectors


def unit_length(points: np.ndarray) -> np.ndarray:
    """In place."""
    points /= np.maximum(np.sqrt(np.einsum("ij,ij->i", points, points)), 1e-12)[:, None]
    return points


def spread_over(points: np.ndarray, most: int) -> np.ndarray:
    return points[np.linspace(0, len(points) - 1, min(most, len(points))).astype(int)]


@stored_as("centre mapping landmarks")
@dataclass(frozen=True)
class Space:
    """Columns are standardised, and the few strong directions (mostly how much an entity does)
    lose their lead over the many that tell what it does. Weak directions are never raised. Each
    point then moves towards its nearest landmarks, which keeps a group's members together.
    """

    centre: np.ndarray
    mapping: np.ndarray
    landmarks: np.ndarray

    @classmethod
    def fit(cls, vectors: np.ndarray) -> Self:
        sample = spread_over(vectors, MEASURED).astype(np.float64)
        centre = sample.mean(0)
        deviation = sample.std(0)
        deviation[deviation < 1e-6 * np.abs(centre) + 1e-30] = np.inf
        standard = (sample - centre) / deviation
        variances, axes = np.linalg.eigh(standard.T @ standard / len(sample))
        rank = int(np.count_nonzero(variances > 1e-6))
        floor = max(variances[-1 - min(EVENED, rank // 4)], 1e-6)
        mapping = axes / deviation[:, None] / np.sqrt(np.maximum(variances, floor))
        landmarks = unit_length((spread_over(sample, LANDMARKS) - centre) @ mapping)
        return cls(*(x.astype(np.float32) for x in (centre, mapping, landmarks)))

    def evened(self, vectors: np.ndarray) -> np.ndarray:
        return unit_length((vectors.astype(np.float32) - self.centre) @ self.mapping)

    def _points(self, vectors: np.ndarray) -> np.ndarray:
        points = self.evened(vectors)
        nearness = points @ self.landmarks.T
        count = min(round(2 * len(self.landmarks) ** 0.5), len(self.landmarks) // 10) + 1
        company = nearness >= np.partition(nearness, -count, 1)[:, [-count]]
        return unit_length(unit_length(company.astype(np.float32) @ self.landmarks) + 0.5 * points)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        """Unit vectors."""
        points = np.empty(vectors.shape, np.float32)
        for start in range(0, len(vectors), CHUNK):
            points[start : start + CHUNK] = self._points(vectors[start : start + CHUNK])
        return points

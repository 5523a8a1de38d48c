"""A vector for each value of a category field: where the entities that have it lie."""

import numpy as np
from torch import Tensor

from seqpress.embedding.categories import CategoryShares
from seqpress.embedding.text_blocks import unit_rows
from seqpress.ragged import Layout, Ragged
from seqpress.training.solvers import principal_axes

WIDTH = 32
MEASURED = 8192  # entities


def leading_components(vectors: Tensor) -> np.ndarray:
    """With the square roots of their sizes, so that activity does not decide every cosine."""
    centred = vectors - vectors.mean(0)
    axes, variances = principal_axes(centred[:MEASURED], WIDTH, np.random.default_rng(0))
    return (centred @ axes / variances.clamp(min=1e-6) ** 0.25).numpy()


def category_vectors(events: Ragged, layout: Layout, components: np.ndarray) -> list[np.ndarray]:
    """For each field, (values, WIDTH). An entity weighs by the root of the value's share."""
    found = []
    for field, size in enumerate(layout.categories):
        block = CategoryShares(field=field, codes=size, order=1, columns=size)
        shares = block.shares_of(events.codes[:, field], events.offsets)
        found.append(unit_rows(shares.T @ components)[:-2].astype(np.float32))
    return found

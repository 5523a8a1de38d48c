"""Find groups of categories without labels: a latent semantic analysis, rotated by varimax."""

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from seqpress.embedding.category_groups import CategoryGroups, weighted_counts
from seqpress.preprocessing.events import EventPreprocessor
from seqpress.ragged import Ragged, unscaled_name
from seqpress.training.named_pool import FIELDS, SHOWN, Column
from seqpress.training.pca import LIMIT
from seqpress.training.text_features import rarity_of

FEW = 8  # values, which the plain features cover
KEPT = 8192  # of a field's commonest values
ROUNDS = 20
NAMED = 4  # values in a meaning
MINOR = 0.3  # of a group's largest loading


def kept_codes(table: EventPreprocessor) -> list[int]:
    """Per category field, how many of its values take part."""
    sizes = (len(field.vocabulary) for field in table.fields.categories)
    return [min(size, KEPT) if size > FEW and i < FIELDS else 0 for i, size in enumerate(sizes)]


def _varimax(loadings: Tensor) -> Tensor:
    """Rotated so that each column has a few large entries, and the rest are near zero."""
    rotated = loadings
    for _ in range(ROUNDS):
        gradient = loadings.T @ (rotated**3 - rotated * rotated.square().mean(0))
        left, _, right = torch.linalg.svd(gradient)
        rotated = loadings @ (left @ right)
    return rotated


def _column(loadings: np.ndarray, values: list[tuple[str, str]]) -> Column:
    leading = np.argsort(-loadings, kind="stable")[:NAMED]
    members = [values[i] for i in leading if loadings[i] > MINOR * loadings.max()]
    conditions = ", ".join(f"{field} = {value}" for field, value in members)
    return {
        "name": "{}_{}_group".format(*members[0]),
        "meaning": f"weight of the group of events with {conditions}",
    }


def fit_groups(name: str, table: EventPreprocessor, events: Ragged, most: int) -> CategoryGroups:
    """Up to `most` groups, from a table's unscaled events."""
    kept = kept_codes(table)
    rarity = rarity_of(weighted_counts(events, kept, np.ones(sum(kept), np.float32)))
    rows = weighted_counts(events, kept, rarity)
    _, sizes, axes = randomized_svd(rows, min(most, *rows.shape), n_iter=4, random_state=0)
    axes = axes[sizes > 1e-4 * sizes[0]]
    loadings = _varimax(torch.from_numpy(axes.T).double()).float().numpy()
    loadings = np.ascontiguousarray(loadings * np.sign(loadings.max(0) + loadings.min(0) + 1e-12))
    scores = rows @ loadings
    fields = zip(table.fields.categories, kept, strict=True)
    values = [(x.name, value[:SHOWN]) for x, count in fields for value in x.vocabulary[:count]]
    return CategoryGroups(
        unscaled_name(name),
        columns=[_column(own, values) for own in loadings.T],
        kept=kept,
        rarity=rarity,
        loadings=loadings,
        mean=scores.mean(0),
        deviation=scores.std(0).clip(min=1e-3),
        limit=LIMIT,
    )

"""Tell the category fields that describe entities from those that look like dice throws."""

from typing import NamedTuple

import numpy as np

from seqpress.embedding.profile import Profile
from seqpress.ragged import Ragged

CERTAIN = 4.0  # standard errors
COIN = 8  # a field with so few categories is too small to crowd the others out


class Screening(NamedTuple):
    informative_fields: list[int]  # the fields that keep their full weight
    ordered: list[int]  # those in which an event depends on the one before


def screen(sample: Ragged, profile: Profile, rng: np.random.Generator) -> Screening:
    """Compare how often each entity repeats a category, or a transition, with shuffled events."""

    def repeats(order: np.ndarray, field: int, length: int) -> np.ndarray:
        shares = profile.root_shares(sample.codes[order, field], sample.offsets, field, length)
        return np.bincount(shares.rows, shares.values**4, len(sample)).astype(float)

    def differs(order: np.ndarray, field: int, length: int) -> bool:
        excess = repeats(events, field, length) - repeats(order, field, length)
        excess *= np.sqrt(sample.lengths)  # a short history's shares are the less certain
        return bool(abs(excess.mean()) * len(excess) ** 0.5 > CERTAIN * excess.std())

    events = np.arange(len(sample.codes))
    sizes = profile.layout.categories
    across = rng.permutation(events)
    within = np.argsort(sample.owners + rng.random(len(events)))
    ordered = [field for field in range(len(sizes)) if differs(within, field, 2)]
    informative_fields = [
        field
        for field, size in enumerate(sizes)
        if size - 2 <= COIN or field in ordered or differs(across, field, 1)
    ]
    # Where no field stands out, as in a handful of entities, none is put down.
    return Screening(informative_fields or list(range(len(sizes))), ordered)

"""Tell the category fields that describe entities from those that look like noise."""

from typing import NamedTuple

import numpy as np

from seqpress.embedding.categories import CategoryShares
from seqpress.ragged import Layout, Ragged
from seqpress.training.default_blocks import share_blocks

CERTAIN = 4.0  # standard errors
SMALL = 8  # a field with so few categories cannot crowd the others out


class Screening(NamedTuple):
    informative_fields: list[int]  # which keep their full weight
    ordered: list[CategoryShares]  # the transitions of fields that depend on the event before


def screen(sample: Ragged, layout: Layout, rng: np.random.Generator) -> Screening:
    """Compare how often each entity repeats a category, or a transition, with shuffled events."""

    def repeats(block: CategoryShares, order: np.ndarray) -> np.ndarray:
        shares = block.shares_of(sample.codes[order, block.parameters["field"]], sample.offsets)
        owners = np.repeat(np.arange(len(sample)), np.diff(shares.indptr))
        return np.bincount(owners, shares.data**4, len(sample)).astype(float)

    def differs(block: CategoryShares, order: np.ndarray) -> bool:
        excess = repeats(block, events) - repeats(block, order)
        excess *= np.sqrt(sample.lengths)  # a short history's shares are the less certain
        return bool(abs(excess.mean()) * len(excess) ** 0.5 > CERTAIN * excess.std())

    events = np.arange(len(sample.codes))
    across = rng.permutation(events)
    within = np.argsort(sample.owners + rng.random(len(events)))
    informative = []
    ordered = []
    for field, (shares, transitions) in enumerate(share_blocks(layout)):
        is_ordered = differs(transitions, within)
        if is_ordered:
            ordered.append(transitions)
        if layout.categories[field] - 2 <= SMALL or is_ordered or differs(shares, across):
            informative.append(field)
    # Where no field stands out, as in a handful of entities, all keep their weight.
    return Screening(informative or list(range(len(layout.categories))), ordered)

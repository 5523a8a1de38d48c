"""What sets a group of entities apart from all others, in figures that a reader can check."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from seqpress.io.words import duration_words, number_words, share_words
from seqpress.preprocessing.aggregates import Aggregates

TRAITS = 5
LEAST_DISTANCE = 0.2  # standard deviations
ECHO = 0.9  # a correlation at which a feature repeats one that is chosen
SAME_FAMILY = 0.7  # a discount on further values of a field, once one is chosen
DURATION = re.compile(r"(^|: )days since the \w+ event$|, days$")
SHARE = re.compile(r"(^|: )share (of|with) ")


class Trait(NamedTuple):
    feature: str
    statistic: str  # "median", or "share" for the mean of the entities' shares
    inside: float | None
    outside: float | None

    def in_words(self) -> tuple[str, str, str]:
        """The feature and both figures. A duration gets a unit of its own size."""
        name = self.feature
        words: Callable[[float], str] = share_words if self.statistic == "share" else number_words
        if self.statistic == "median" and DURATION.search(name):
            name = name.replace("days since", "time since").removesuffix(", days")
            name = name.replace("from first to last", "from the first event to the last")
            words = duration_words
        inside, outside = (words(np.nan if x is None else x) for x in (self.inside, self.outside))
        return name, inside, outside


def measure(name: str, values: np.ndarray, members: np.ndarray) -> Trait:
    """`values` are in the user's units, and NaN where they are undefined."""
    is_share = bool(SHARE.search(name))
    groups = (values[own & ~np.isnan(values)] for own in (members, ~members))
    figures = ((np.mean if is_share else np.median)(x) if len(x) else None for x in groups)
    inside, outside = (x if x is None else float(f"{x:.6g}") for x in figures)
    return Trait(name, "share" if is_share else "median", inside, outside)


def _standard_scores(features: Aggregates) -> np.ndarray:
    """Of the ranks, unless a feature is a share. Zero where it is undefined."""
    values = features.values.astype(np.float32)
    ranked = [i for i, name in enumerate(features.names) if not SHARE.search(name)]
    values[:, ranked] = rankdata(values[:, ranked], axis=0, nan_policy="omit")
    known = ~np.isnan(values)
    counts = np.maximum(known.sum(0), 1).astype(np.float32)
    values = np.where(known, values - np.nansum(values, 0) / counts, 0)
    return values / np.maximum(np.sqrt(np.square(values).sum(0) / counts), 1e-12)


def telling_features(features: Aggregates, groups: list[np.ndarray]) -> list[list[str]]:
    """For each mask, the features on which its members lie farthest from the others."""
    scores = _standard_scores(features)
    families = np.array([name.partition(" = ")[0] for name in features.names])
    found = []
    for members in groups:
        chosen: list[int] = []
        contrast = members / max(members.sum(), 1) - ~members / max((~members).sum(), 1)
        distances = np.abs(contrast.astype(np.float32) @ scores)
        distances[distances <= LEAST_DISTANCE] = 0
        while len(chosen) < TRAITS and distances.any():
            best = int(distances.argmax())
            distances[best] = 0
            trait = measure(features.names[best], features.in_units(best), members)
            if trait.inside != trait.outside and None not in trait:
                chosen.append(best)
                distances[np.abs(scores[:, best] @ scores) / len(scores) > ECHO] = 0
                distances[families == families[best]] *= SAME_FAMILY
        found.append([features.names[i] for i in chosen])
    return found

"""Describe each learned column by the plain features that it follows most."""

from dataclasses import replace

import numpy as np

from seqpress.embedding.embedder import Embedder
from seqpress.embedding.linear import LinearMap
from seqpress.kernels.pooling import centre
from seqpress.preprocessing.aggregates import COMMON
from seqpress.preprocessing.dataset import EncodedDataset
from seqpress.ragged import Layout

EXAMPLES = 1000  # entities
VALUES = 2**23  # the most features of all of them together
EVENTS = 200_000
FEWEST = 32
NAMED = 3  # features per column
ECHO = 0.9  # a correlation at which a feature repeats one that is named already
UNDESCRIBED = "learned: a mixture of all features"


def example_rows(layouts: dict[str, Layout], lengths: np.ndarray) -> np.ndarray:
    """The first entities of a fit's sample, so few that their features are cheap to hold."""
    width = sum(
        x.values + sum(min(size, COMMON) for size in x.categories) for x in layouts.values()
    )
    most = min(VALUES // (3 * width + 1), int(lengths.cumsum().searchsorted(EVENTS)), EXAMPLES)
    return np.arange(min(max(most, FEWEST), len(lengths)))


def _unit_columns(values: np.ndarray) -> np.ndarray:
    values = np.array(values, np.float32, order="C").clip(-1e15, 1e15)
    centre(values)
    return values / np.maximum(np.sqrt(np.einsum("ij,ij->j", values, values)), 1e-6)


def _meaning(correlations: np.ndarray, features: np.ndarray, names: list[str]) -> str:
    chosen: list[int] = []
    for i in np.argsort(-np.abs(correlations), kind="stable")[: 8 * NAMED]:
        echoes = np.abs(np.einsum("i,ij->j", features[:, i], features[:, chosen])) > ECHO
        is_new = not echoes.any() and all(names[i] != names[j] for j in chosen)
        if is_new and abs(correlations[i]) >= 0.005:
            chosen.append(i)
        if len(chosen) == NAMED:
            break
    parts = [f"{names[i]} ({correlations[i]:+.2f})" for i in chosen]
    return f"learned: follows {'; '.join(parts)}" if parts else UNDESCRIBED


def with_meanings(embedder: Embedder, examples: EncodedDataset) -> Embedder:
    """Each figure is a correlation among these examples."""
    vectors = _unit_columns(embedder.embed_all(examples.batches(), len(examples)))
    meanings = embedder.meanings or [""] * len(embedder.columns)
    named = [i for i, meaning in enumerate(meanings) if meaning]
    readable = examples.readable_features()
    names = [meanings[i] for i in named] + readable.names
    features = np.hstack([vectors[:, named], _unit_columns(readable.values)])
    correlations = LinearMap(vectors)(features.T).T
    pairs = zip(meanings, correlations, strict=True)
    return replace(embedder, meanings=[x or _meaning(own, features, names) for x, own in pairs])

"""Checks that need no labels, each with what it found in plain words."""

from typing import NamedTuple

import numpy as np

from seqpress.estimators.base import Autoencoder
from seqpress.preprocessing.dataset import EncodedDataset

COLLAPSED = 2.0  # an effective rank below which the vectors say one thing only
UNUSED = 0.02  # the least share by which shuffling must raise the loss


class Check(NamedTuple):
    name: str
    passed: bool
    finding: str


def effective_rank(vectors: np.ndarray) -> float:
    """The exponential of the entropy of the singular values."""
    sizes = np.linalg.svd(vectors - vectors.mean(0, np.float64), compute_uv=False)
    shares = sizes[sizes > 1e-6] / sizes.sum()
    return float(np.exp(-shares @ np.log(shares))) if len(shares) else 0.0


def _training(history: list[dict]) -> Check:
    first = [x["validation_loss"] for x in history if x["stage"] == history[0]["stage"]]
    finding = f"The validation loss went from {first[0]:.3g} to {min(first):.3g}."
    return Check("Training", min(first) < first[0], finding)


def checks(model: Autoencoder, sample: EncodedDataset, vectors: np.ndarray) -> list[Check]:
    rank = effective_rank(vectors)
    dim = vectors.shape[1]
    order = np.random.default_rng(0).permutation(len(vectors))
    others = vectors[np.roll(order, 1)[order.argsort()]]
    reconstructor = model.reconstructor()
    own = reconstructor.mean_loss(sample, vectors)
    shuffled = reconstructor.mean_loss(sample, others)
    return [
        Check(
            "Effective rank",
            rank >= min(COLLAPSED, 0.6 * dim),
            f"The vectors spread over about {rank:.0f} of their {dim} directions.",
        ),
        Check(
            "Shuffled codes",
            shuffled > own * (1 + UNUSED),
            f"The decoder's loss is {own:.3g} from each entity's own vector, and {shuffled:.3g} "
            "from another's. If these are close, the vectors hold little that it can use.",
        ),
        _training(model.history_),
    ]

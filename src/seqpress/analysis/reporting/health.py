"""Checks that need no labels, each with what it found in plain words."""

from typing import NamedTuple

import numpy as np

from seqpress.estimators.base import Autoencoder
from seqpress.preprocessing.dataset import EncodedDataset

COLLAPSED = 2.0  # an effective rank below which the vectors say one thing only
UNUSED = 0.02  # the least share by which shuffling must raise the loss
UNSEEN = 0.1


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
    finding = f"The validation loss went from {first[0]:.4g} to {min(first):.4g}."
    return Check("Training", min(first) < first[0], finding)


def checks(
    model: Autoencoder, whole: EncodedDataset, sample: EncodedDataset, vectors: np.ndarray
) -> list[Check]:
    """`vectors` are the sample's."""
    rank = effective_rank(vectors)
    dim = vectors.shape[1]
    order = np.random.default_rng(0).permutation(len(vectors))
    others = vectors[np.roll(order, 1)[order.argsort()]]
    reconstructor = model.reconstructor()
    own = reconstructor.mean_loss(sample, vectors)
    shuffled = reconstructor.mean_loss(sample, others)
    shares = [(state.unseen or 0.0, state.name) for state in whole.column_states()]
    unseen, column = max(shares, default=(0.0, ""))
    return [
        Check(
            "Effective rank",
            rank >= min(COLLAPSED, 0.6 * dim),
            f"The vectors spread over about {rank:.0f} of their {dim} directions.",
        ),
        Check(
            "Shuffled codes",
            shuffled > own * (1 + UNUSED),
            f"The decoder's loss is {own:.4g} from each entity's own vector, and {shuffled:.4g} "
            "from another's. If these are close, the vectors hold little that it can use.",
        ),
        _training(model.history_),
        Check(
            "Unseen values",
            unseen < UNSEEN,
            f'{unseen:.1%} of "{column}" is unknown to the model.' if unseen else "There are none.",
        ),
    ]

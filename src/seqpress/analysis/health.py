"""Checks that need no labels, each with what it found in plain words."""

from typing import NamedTuple

import numpy as np
import torch

from seqpress.estimators.study import Study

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


def checks(whole: Study, sample: Study, vectors: np.ndarray) -> list[Check]:
    """`vectors` are the sample's."""
    rank = effective_rank(vectors)
    dim = vectors.shape[1]
    order = np.random.default_rng(0).permutation(len(vectors))
    others = vectors[np.roll(order, 1)[order.argsort()]]
    own, shuffled = (sample.mean_loss(torch.from_numpy(x)) for x in (vectors, others))
    unseen, column = max(((x.unseen or 0.0, x.name) for x in whole.columns()), default=(0.0, ""))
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
        _training(whole.model.history_),
        Check(
            "Unseen values",
            unseen < UNSEEN,
            f'{unseen:.1%} of "{column}" is unknown to the model.' if unseen else "There are none.",
        ),
    ]

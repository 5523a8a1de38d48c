"""The supervised head: a ridge regression from all the features to the labels."""

import numpy as np
import torch
from torch import Tensor

from seqpress.training.solvers import principal_axes

COMPONENTS = 1024


def label_directions(features: Tensor, labels: Tensor, rng: np.random.Generator) -> Tensor:
    """Weights (columns, outputs), with the penalty that best predicts each label from the others.

    labels: (rows, outputs) of one-hot classes or of one number; NaN where there is none.
    """
    known = ~labels[:, 0].isnan()
    x = features[known]
    y = labels[known].double()
    x = x - x.mean(0)
    y = y - y.mean(0)
    axes, variances = principal_axes(x, COMPONENTS, rng)
    if not len(variances):
        return axes
    sizes = variances.double() * len(x)
    basis = (x @ axes).double() * sizes.rsqrt()
    loadings = basis.T @ y
    ridges = torch.logspace(-2, 3, 11, dtype=torch.float32) * sizes.sum() / len(x)

    def left_out_error(ridge: Tensor) -> float:
        kept = sizes / (sizes + ridge)
        leverage = basis.square() @ kept + 1 / len(x)
        return ((y - basis * kept @ loadings) / (1 - leverage)[:, None]).square().sum().item()

    ridge = min(ridges, key=left_out_error)
    return axes @ (loadings * (sizes.sqrt() / (sizes + ridge))[:, None]).float()

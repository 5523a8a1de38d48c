"""Linear algebra in closed form, on PyTorch's threads."""

import numpy as np
import torch
from torch import Tensor


def least_squares(x: Tensor, y: Tensor, ridge: float) -> tuple[Tensor, Tensor]:
    """Weights (outputs, inputs) and a bias that predict y; `ridge` is a share of x's variance."""
    x = x.double()
    y = y.double()
    centred = x - x.mean(0)
    gram = centred.T @ centred
    gram.diagonal().add_(ridge * gram.diagonal().mean() + 1e-9)
    weights = torch.linalg.solve(gram, centred.T @ (y - y.mean(0))).T
    return weights.float(), (y.mean(0) - weights @ x.mean(0)).float()


def whitening(x: Tensor, ridge: float) -> tuple[Tensor, Tensor]:
    """Weights and a bias that decorrelate x, down to a variance of `ridge` times the mean."""
    mean = x.double().mean(0)
    variances, axes = torch.linalg.eigh((x - mean).T @ (x - mean) / len(x))
    weights = (axes * (variances + ridge * variances.mean() + 1e-6).rsqrt()).T
    return weights.float(), (-weights @ mean).float()


def normal(rng: np.random.Generator, *shape: int) -> Tensor:
    return torch.from_numpy(rng.standard_normal(shape, np.float32))


def principal_axes(
    x: Tensor, count: int, rng: np.random.Generator, extra: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Up to `count` principal axes (columns, count) of centred rows, and their variances.

    `extra` holds further columns, to the right of those of x.
    """
    extra = x[:, :0] if extra is None else extra
    width = x.shape[1]
    columns = x.shape[1] + extra.shape[1]
    if count == 0 or columns == 0:
        return x.new_zeros(columns, 0), x.new_zeros(0)
    projected = normal(rng, len(x), min(count + 32, len(x), columns))
    for _ in range(3):
        basis = torch.linalg.qr(torch.cat([x.T @ projected, extra.T @ projected])).Q
        projected = torch.addmm(extra @ basis[width:], x, basis[:width])
    projected = projected.double()
    variances, axes = (
        part.flip(-1) for part in torch.linalg.eigh(projected.T @ projected / len(x))
    )
    count = min(count, int((variances > max(1e-8 * variances[0].item(), 1e-10)).sum()))
    return basis @ axes[:, :count].float(), variances[:count].float()

"""Small pieces that the networks share."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn


def to_device(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """A plain copy to a GPU would first wait for all the work that is queued there."""
    return torch.as_tensor(values).to(device, non_blocking=True)


def joined(parts: list[Tensor], axis: int) -> Tensor:
    """`torch.cat`, which would copy a single part too."""
    return parts[0] if len(parts) == 1 else torch.cat(parts, axis)


class Lookup(NamedTuple):
    table: Tensor  # (rows, width)
    rows: np.ndarray  # (events,)

    def gather(self) -> Tensor:
        rows = to_device(self.rows, self.table.device)
        return nn.functional.embedding(rows, self.table)


@dataclass
class Stepwise:
    """Joins the calls that run an LSTM a step at a time, with the same weights and tables."""

    events: int  # of all the calls together
    kept: Any = None  # what the first call has prepared for the others


class Inputs(NamedTuple):
    """An LSTM's input per event: its row of each table, then its dense values, side by side."""

    lookups: list[Lookup]
    dense: Tensor  # (events, width)
    stepwise: Stepwise | None = None


def torch_generator(rng: np.random.Generator, device: torch.device) -> torch.Generator:
    return torch.Generator(device).manual_seed(int(rng.integers(2**63)))


def dropout(values: Tensor, rate: float, rng: np.random.Generator | None) -> Tensor:
    """Dropout that draws from the fit's own generator, and leaves torch's global one alone."""
    if rng is None or rate == 0:
        return values
    generator = torch_generator(rng, values.device)
    draws = values.new_empty(values.shape).uniform_(generator=generator)
    return values * draws.ge_(rate).div_(1 - rate)


def device_of(module: nn.Module) -> torch.device:
    return next(module.parameters()).device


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
    x: Tensor, count: int, rng: np.random.Generator, beside: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Up to `count` principal axes (columns, count) of centred rows, and their variances.

    `beside` holds further columns, to the right of those of x.
    """
    beside = x[:, :0] if beside is None else beside
    width = x.shape[1]
    columns = x.shape[1] + beside.shape[1]
    if count == 0 or columns == 0:
        return x.new_zeros(columns, 0), x.new_zeros(0)
    projected = normal(rng, len(x), min(count + 32, len(x), columns))
    for _ in range(3):
        basis = torch.linalg.qr(torch.cat([x.T @ projected, beside.T @ projected])).Q
        projected = torch.addmm(beside @ basis[width:], x, basis[:width])
    projected = projected.double()
    variances, axes = (
        part.flip(-1) for part in torch.linalg.eigh(projected.T @ projected / len(x))
    )
    count = min(count, int((variances > max(1e-8 * variances[0].item(), 1e-10)).sum()))
    return basis @ axes[:, :count].float(), variances[:count].float()


class Affine(nn.Module):
    """A linear map that is solved for, not trained."""

    weight: Tensor
    bias: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(outputs, inputs))
        self.register_buffer("bias", torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.weight, self.bias)

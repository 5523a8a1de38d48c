"""Small pieces that the networks share."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from seqpress.errors import SeqpressError


def resolve_device(name: str | torch.device) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = str(name).partition(":")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise SeqpressError(f'There is no device "{name}" here. Use "auto" or "cpu".')
    return torch.empty(0, device=name).device  # with its index filled in


def device_of(module: nn.Module) -> torch.device:
    return next(module.parameters()).device


def to_device(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """A plain copy to a GPU would first wait for all the work that is queued there."""
    return torch.as_tensor(values).to(device, non_blocking=True)


class TorchOps:
    """`ArrayOps`, with gradients."""

    def convert(self, values: np.ndarray, like: Tensor) -> Tensor:
        return to_device(values, like.device)

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return parts[0] if len(parts) == 1 else torch.cat(list(parts), axis)

    def split(self, x: Tensor, widths: list[int]) -> Sequence[Tensor]:
        return x.split_with_sizes(widths, 1)

    def gather(self, table: Tensor, rows: np.ndarray) -> Tensor:
        return functional.embedding(to_device(rows, table.device), table)

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return functional.linear(x, weight, bias)

    def pad(self, x: Tensor, count: int) -> Tensor:
        return functional.pad(x, (0, count))

    def fill_missing(self, x: Tensor) -> Tensor:
        return x.nan_to_num(0.0)

    def flag_missing(self, x: Tensor) -> Tensor:
        return x.isnan().float()


TORCH = TorchOps()


def torch_generator(rng: np.random.Generator, device: torch.device) -> torch.Generator:
    return torch.Generator(device).manual_seed(int(rng.integers(2**63)))


def dropout(values: Tensor, rate: float, rng: np.random.Generator | None) -> Tensor:
    """Dropout that draws from the fit's own generator, and leaves torch's global one alone."""
    if rng is None or rate == 0:
        return values
    generator = torch_generator(rng, values.device)
    draws = values.new_empty(values.shape).uniform_(generator=generator)
    return values * draws.ge_(rate).div_(1 - rate)


class Affine(nn.Module):
    """A linear map that is solved for, not trained."""

    weight: Tensor
    bias: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(outputs, inputs))
        self.register_buffer("bias", torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight, self.bias)


def stored_linear(layer: nn.Linear | Affine | None) -> dict[str, Tensor] | None:
    return None if layer is None else {"weight": layer.weight, "bias": layer.bias}

"""What trains a series' encoder besides the decoder: each crop must find its partner."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

WIDTH = 64
TEMPERATURE = 0.2
WEIGHT = 2.0


class Contrast(nn.Module):
    def __init__(self, pooled: int) -> None:
        super().__init__()
        self.project = nn.Linear(pooled, WIDTH, bias=False)

    def loss(self, pooled: Tensor) -> Tensor:
        """The second half of `pooled` holds other crops of the first half's series."""
        points = self.project(pooled)
        points = points - points.mean(0)
        first, second = normalize(points / (points.square().mean(0) + 1e-8).sqrt()).chunk(2)
        partners = torch.arange(len(first), device=pooled.device)
        return WEIGHT * cross_entropy(first @ second.T / TEMPERATURE, partners)

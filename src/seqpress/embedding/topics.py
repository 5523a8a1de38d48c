"""Nearness to clusters of the fitted texts: features in which like texts separate linearly."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

TOPICS = 1024
ROUNDS = 6
NEAR = 0.2  # the cosine below which a text has nothing to do with a topic


class Topics(nn.Module):
    mean: Tensor
    centres: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("centres", torch.zeros(TOPICS, width))

    def fit(self, texts: Tensor, rng: np.random.Generator) -> None:
        """Spherical k-means. A centre that wins no text is zero from then on."""
        self.mean[:] = texts.mean(0)
        texts = normalize(texts - self.mean)
        centres = texts[rng.permutation(len(texts))[:TOPICS]]
        for _ in range(ROUNDS):
            nearest = (texts @ centres.T).argmax(1)
            centres = normalize(torch.zeros_like(centres).index_add_(0, nearest, texts))
        self.centres[: len(centres)] = centres

    def forward(self, texts: Tensor) -> Tensor:
        return (normalize(texts - self.mean, eps=1e-3) @ self.centres.T).sub_(NEAR).relu_()

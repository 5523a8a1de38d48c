"""The weights that turn an event's codes and numbers into an LSTM's inputs."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from seqpress.embedding.event_inputs import Inputs, event_inputs
from seqpress.nn.config import SequenceConfig
from seqpress.nn.layers import TORCH
from seqpress.ragged import Layout


class EventEncoder(nn.Module):
    """Of its `numbers` numbers, the first `multiplied` enter products with categories."""

    def __init__(
        self, layout: Layout, config: SequenceConfig, numbers: int, multiplied: int
    ) -> None:
        super().__init__()
        sizes = layout.categories
        self.optional = layout.decoded
        self.tables = nn.ParameterList(
            torch.randn(size, width)
            for size, width in zip(sizes, config.embedding_widths, strict=True)
        )
        self.width = sum(config.embedding_widths) + numbers + self.optional
        self.factors = nn.ParameterList()
        self.mix = None
        if sizes and multiplied:
            for size in sizes:
                self.factors.append(torch.randn(size, config.product_width) / len(sizes) ** 0.5)
            self.mix = nn.Linear(multiplied, config.product_width, bias=False)
            self.width += config.product_width

    def stored(self) -> dict[str, Any]:
        return {
            "embeddings": list(self.tables),
            "factors": list(self.factors),
            "number_mix": self.mix and self.mix.weight,
        }

    def forward(self, codes: np.ndarray, numbers: Tensor) -> Inputs:
        return event_inputs(TORCH, self.stored(), self.optional, codes, numbers)

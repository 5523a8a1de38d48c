"""The event encoder: codes and numbers to an LSTM's inputs."""

import numpy as np
import torch
from torch import nn

from seqpress.nn.layers import Inputs, Lookup

EMBEDDING = 32
PRODUCTS = 16
AT_ONCE = 2**14  # events whose intermediate values stay in the cache


class EventEncoder(nn.Module):
    """An embedding per category field; numbers with missing flags; category x number products.

    The first `optional` numbers may be missing, and the first `multiplied` enter the products.
    """

    def __init__(
        self,
        categories: list[int],
        numbers: int,
        optional: int,
        multiplied: int,
        embedding: int | None,
    ) -> None:
        super().__init__()
        self.optional = optional
        self.multiplied = multiplied if categories else 0
        self.tables = nn.ParameterList(
            torch.randn(n, embedding or min(n, EMBEDDING)) for n in categories
        )
        self.factors = nn.ParameterList(
            torch.randn(n, PRODUCTS) / len(categories) ** 0.5 for n in categories if multiplied
        )
        self.mix = nn.Linear(multiplied, PRODUCTS, bias=False) if self.multiplied else None
        self.width = sum(table.shape[1] for table in self.tables) + numbers + optional
        self.width += PRODUCTS if self.multiplied else 0

    def forward(self, codes: np.ndarray, numbers: torch.Tensor) -> Inputs:
        """codes: (events, fields). numbers: (events, numbers), NaN where missing."""
        lookups = [Lookup(table, codes[:, i]) for i, table in enumerate(self.tables)]
        if torch.is_grad_enabled() or len(codes) <= AT_ONCE:
            return Inputs(lookups, self._dense(codes, numbers))
        dense = numbers.new_empty(len(codes), self.width - sum(x.shape[1] for x in self.tables))
        for at in range(0, len(codes), AT_ONCE):
            dense[at : at + AT_ONCE] = self._dense(
                codes[at : at + AT_ONCE], numbers[at : at + AT_ONCE]
            )
        return Inputs(lookups, dense)

    def _dense(self, codes: np.ndarray, numbers: torch.Tensor) -> torch.Tensor:
        known = numbers.nan_to_num(0.0)
        parts = [known, numbers[:, : self.optional].isnan().float()]
        if self.mix is not None:
            factors = [Lookup(table, codes[:, i]).gather() for i, table in enumerate(self.factors)]
            parts.append(sum(factors[1:], factors[0]) * self.mix(known[:, : self.multiplied]))
        return torch.cat(parts, 1)

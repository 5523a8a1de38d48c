"""A fixed linear map of centred and clipped rows, on the CPU kernel."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from seqpress.kernels import projection, threads
from seqpress.kernels.runtime import aligned
from seqpress.kernels.simd import PANEL


class Projection:
    def __init__(self, mean: Tensor, limit: Tensor, weights: Tensor) -> None:
        """weights: (columns, outputs). NaN in a row counts as the mean."""
        self.outputs = weights.shape[1]
        self.padded = weights.shape[1] + -weights.shape[1] % PANEL
        panels = pad(weights.detach(), (0, self.padded - self.outputs)).unflatten(1, (-1, PANEL))
        packed = aligned(panels.numel())
        packed.reshape(-1, len(weights), PANEL)[:] = panels.transpose(0, 1).numpy()
        self.map = projection.Map(mean.numpy(), limit.numpy(), packed)

    def start(self, rows: int, bias: np.ndarray | float = 0.0) -> np.ndarray:
        """An array to `add` to, which may have spare columns."""
        out = aligned(rows, self.padded)
        out[:, : self.outputs] = bias
        out[:, self.outputs :] = 0
        return out

    def add(self, x: Tensor, out: np.ndarray) -> np.ndarray:
        if x.stride(1) != 1 or x.stride(0) < x.shape[1]:
            x = x.clone(memory_format=torch.contiguous_format)
        if rows := x.shape[0]:
            flat = x.as_strided([(rows - 1) * x.stride(0) + x.shape[1]], [1]).numpy()
            workers = threads.workers(rows // 8)
            scratch = aligned(workers, min(rows, projection.TILE) * projection.PITCH)
            threads.run(projection.project, workers, flat, x.stride(0), self.map, out, scratch)
        return out

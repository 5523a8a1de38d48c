"""The bottleneck: a linear tied-weight autoencoder over all features, solved in closed form.

The vector is the summary columns, then a rotation of two sets of principal components: those of a
series' shape, which make it decodable, and those of every other block. Without the rotation, a
user's StandardScaler would blow the weakest components up to the size of the strongest.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from seqpress.model.layers import Affine

CONSTANT = 1e-3  # features are of order 1, so a smaller deviation is rounding error
LIMIT = 12.0  # standard deviations at which a feature is cut off
SHAPE_WEIGHT = 0.3
SHAPE_SLACK = 1.25  # the error of a kept shape, over that of spending the whole vector on it
SHAPE_ENOUGH = 0.003  # a share of the shapes' variance that is not worth further columns
SHAPE_COLUMNS = 32  # or a quarter of the vector, if that is more: the most that a shape takes


class Block(NamedTuple):
    values: Tensor  # (sequences, columns); NaN counts as the column's mean
    weight: float  # the block's total deviation, beside the other blocks'
    standardise: bool = True  # else the columns keep their relative sizes


class Features(NamedTuple):
    blocks: list[Block]
    summary: dict[str, Tensor]  # name: (sequences,)
    shape: Tensor  # (sequences, columns): a series on a fixed grid; no columns for events

    def table(self) -> Tensor:
        summary = [column[:, None] for column in self.summary.values()]
        return torch.cat([*(block.values for block in self.blocks), *summary, self.shape], 1)


def _normal(rng: np.random.Generator, *shape: int) -> Tensor:
    return torch.from_numpy(rng.standard_normal(shape, np.float32))


def _components(x: Tensor, count: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Up to `count` principal axes (columns, count) of centred rows, and their variances."""
    if count == 0 or x.shape[1] == 0:
        return x.new_zeros(x.shape[1], 0), x.new_zeros(0)
    basis = x.T @ _normal(rng, len(x), min(count + 32, *x.shape))
    for _ in range(2):
        basis = x.T @ (x @ torch.linalg.qr(basis).Q)
    basis = torch.linalg.qr(basis).Q
    projected = (x @ basis).double()
    variances, axes = (
        part.flip(-1) for part in torch.linalg.eigh(projected.T @ projected / len(x))
    )
    count = min(count, int((variances > max(1e-8 * variances[0].item(), 1e-10)).sum()))
    return basis @ axes[:, :count].float(), variances[:count].float()


def _shape_components(x: Tensor, dim: int, room: int, rng: np.random.Generator) -> Tensor:
    """The fewest axes that come near the best error, leaving columns over for the other blocks."""
    axes, variances = _components(x, min(dim, max(SHAPE_COLUMNS, dim // 4)), rng)
    total = x.square().sum(1).mean()
    errors = total - torch.cat([torch.zeros(1), variances.cumsum(0)])
    goal = max(SHAPE_SLACK * errors[-1], SHAPE_ENOUGH * total)
    return axes[:, : min(int((errors > goal).sum()), room - max(room // 8, 1))]


def _distinct(x: Tensor, most: int) -> list[int]:
    """The first columns that vary, and that do not rank the rows as an earlier one does."""
    chosen: dict[bytes, int] = {}
    for index, column in enumerate(x.T.numpy()):
        if len(chosen) < most and column.any():
            chosen.setdefault(np.unique(column, return_inverse=True)[1].tobytes(), index)
    return list(chosen.values())


class Bottleneck(nn.Module):
    mean: Tensor
    limit: Tensor
    weights: Tensor
    summary: Tensor  # for each leading column, its index among the summary's candidates; else -1

    def __init__(self, width: int, dim: int, shape: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("limit", torch.zeros(width))
        self.register_buffer("weights", torch.zeros(width, dim))
        self.register_buffer("summary", torch.full((dim // 4,), -1))
        self.to_shape = Affine(dim, shape)

    def _centre(self, table: Tensor) -> Tensor:
        return table.sub_(self.mean).nan_to_num_(0.0).clamp_(-self.limit, self.limit)

    def forward(self, table: Tensor) -> Tensor:
        """(sequences, width), which is overwritten -> (sequences, dim)"""
        return self._centre(table) @ self.weights

    def fit(self, table: Tensor, like: Features, rng: np.random.Generator) -> None:
        """Solve for rows of `Features.table`, which are overwritten; `like` tells their layout."""
        dim, widths = self.weights.shape[1], [block.values.shape[1] for block in like.blocks]
        in_blocks = slice(0, sum(widths))
        in_summary = slice(in_blocks.stop, in_blocks.stop + len(like.summary))
        in_shape = slice(in_summary.stop, None)
        self.mean[:] = table.nanmean(0).nan_to_num(0.0)
        deviation = table.sub_(self.mean).nan_to_num_(0.0).norm(dim=0) / len(table) ** 0.5
        varies = deviation > CONSTANT
        self.limit[:] = LIMIT * deviation * varies

        scale, start = torch.zeros(in_blocks.stop), 0
        for block, width in zip(like.blocks, widths, strict=True):
            own, start = slice(start, start + width), start + width
            if varies[own].any():
                floor = 0.05 * deviation[own][varies[own]].mean()
                columns = varies[own] / (deviation[own] + floor if block.standardise else 1.0)
                scale[own] = columns * block.weight / (columns * deviation[own]).norm()
        self.limit[in_shape] = torch.finfo().max * varies[in_shape].any()
        table.clamp_(-self.limit, self.limit)

        chosen = _distinct(table[:, in_summary], len(self.summary))
        self.summary[: len(chosen)] = torch.tensor(chosen)
        for column, index in enumerate(chosen):
            self.weights[in_summary.start + index, column] = 1 / deviation[in_summary][index]

        room, shapes = dim - len(chosen), table[:, in_shape]
        shape_axes = _shape_components(shapes, dim, room, rng)
        shape_scale = SHAPE_WEIGHT / deviation[in_shape].norm().clamp(min=CONSTANT)
        kept, rest = shape_axes.shape[1], table[:, in_blocks].mul_(scale)
        axes, _ = _components(rest, room - kept, rng)
        codes = torch.cat([shapes @ shape_axes * shape_scale, rest @ axes], 1)
        rotation = torch.linalg.qr(_normal(rng, room, codes.shape[1])).Q.T
        spread = (codes @ rotation).square().mean(0).sqrt().clamp(min=1e-12)
        rotated = slice(len(chosen), None)
        self.weights[in_shape, rotated] = shape_axes * shape_scale @ rotation[:kept] / spread
        self.weights[in_blocks, rotated] = scale[:, None] * axes @ rotation[kept:] / spread
        self.to_shape.weight[:, rotated] = shape_axes / shape_scale @ rotation[:kept] * spread
        self.to_shape.bias[:] = self.mean[in_shape]

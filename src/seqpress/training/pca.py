"""The bottleneck: a linear tied-weight autoencoder over all features, solved in closed form.

The vector is the summary columns, then a rotation of two sets of principal components: those of a
series' shape, which make it decodable, and those of every other block. Without the rotation, a
user's StandardScaler would blow the weakest components up to the size of the strongest.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from seqpress.embedding.features import Block, Features, Sparse
from seqpress.embedding.reader import Reader
from seqpress.kernels.pooling import centre
from seqpress.nn.layers import Affine, normal, principal_axes, to_device
from seqpress.training.label_head import label_directions

CONSTANT = 1e-3  # features are of order 1, so a smaller deviation is rounding error
LIMIT = 12.0  # standard deviations at which a feature is cut off
MEASURED = 2048  # rows that tell how many directions a block has
SHAPE_WEIGHT = 0.3
FORECAST_WEIGHT = 0.7
SHAPE_SLACK = 1.25  # the error of a kept shape, over that of spending the whole vector on it
SHAPE_ENOUGH = 0.003  # a share of the shapes' variance that is not worth further columns
SHAPE_COLUMNS = 32  # or a quarter of the vector, if that is more: the most that a shape takes


class PCAConfig(NamedTuple):
    """What a fit is to favour, beyond the blocks' own weights."""

    breadth: float  # from 0 to 1: how much more a block weighs for having many directions
    forecasts: Tensor  # (leading columns, count): directions that must be kept
    labels: Tensor | None  # (rows, outputs), NaN where unknown
    label_weight: float
    earlier: Tensor | None  # (rows, dim): another model's vectors, which the new ones follow


def _deviations(centred: Tensor) -> Tensor:
    """Of each column. torch's norm is several times as slow down the rows."""
    x = centred.numpy()
    return torch.from_numpy(np.sqrt(np.einsum("ij,ij->j", x, x) / len(x)))


def _shape_components(x: Tensor, dim: int, room: int, rng: np.random.Generator) -> Tensor:
    """The fewest axes that come near the best error, leaving columns over for the other blocks."""
    axes, variances = principal_axes(x, min(dim, max(SHAPE_COLUMNS, dim // 4)), rng)
    total = x.square().sum(1).mean()
    errors = total - torch.cat([x.new_zeros(1), variances.cumsum(0)])
    goal = max(SHAPE_SLACK * errors[-1], SHAPE_ENOUGH * total)
    return axes[:, : min(int((errors > goal).sum()), room - max(room // 8, 1))]


def _distinct(x: Tensor, most: int) -> list[int]:
    """The first columns that vary, and that do not rank the rows as an earlier one does."""
    chosen: dict[bytes, int] = {}
    for index, column in enumerate(x.T.numpy()):
        if len(chosen) < most and column.any():
            chosen.setdefault(np.unique(column, return_inverse=True)[1].tobytes(), index)
    return list(chosen.values())


def _scales(block: Block, x: Tensor, breadth: float, rng: np.random.Generator) -> Tensor:
    """A factor for each of the block's centred columns."""
    deviation = _deviations(x)
    if not deviation.any():
        return deviation
    floor = 0.05 * deviation[deviation > 0].mean()
    columns = (deviation > 0) / (deviation + floor) ** block.evenness
    columns /= (columns * deviation).norm()
    if breadth:
        _, leading = principal_axes(x[:MEASURED] * columns, 1, rng)
        columns /= leading.sum().clamp(min=1 / len(columns)) ** (breadth / 2)
    return columns * block.weight


def _guided_axes(
    x: Tensor, guides: list[tuple[Tensor, float]], count: int, rng: np.random.Generator
) -> Tensor:
    """Principal axes, with each guide's weighted directions counted as further columns."""
    leads = x.new_zeros(x.shape[1], 0)
    for directions, weight in guides:
        spread = (x @ directions).square().mean(0).sqrt().clamp(min=CONSTANT)
        leads = torch.cat([leads, directions * weight / spread / len(spread) ** 0.5], 1)
    axes, _ = principal_axes(x, count, rng, x @ leads)
    return axes[: len(leads)] + leads @ axes[len(leads) :]


def _rotation(codes: Tensor, room: int, earlier: Tensor | None, rng: np.random.Generator) -> Tensor:
    """(components, room): random, or the one that comes nearest to the earlier columns."""
    rotation = torch.linalg.qr(normal(rng, room, codes.shape[1])).Q.T
    if earlier is None:
        return rotation
    overlap = codes.T @ earlier[:, -room:] / len(codes) + 1e-6 * rotation
    left, _, right = torch.linalg.svd(overlap.double(), full_matrices=False)
    return (left @ right).float()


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
        self._reader: Reader | None = None  # made from the buffers on first use

    def forward(self, features: Features) -> Tensor:
        """-> (sequences, dim)"""
        parts = features.parts()
        if not self.weights.is_cpu:
            return self.plainly(parts)
        if self._reader is None:
            self._reader = Reader(parts, self.mean, self.limit, self.weights)
        return self._reader(parts)

    def plainly(self, parts: list[Tensor | Sparse]) -> Tensor:
        """What the reader gives, on any device."""
        table = torch.cat([to_device(part.to_dense(), self.mean.device) for part in parts], 1)
        return (table - self.mean).nan_to_num_(0.0).clamp_(-self.limit, self.limit) @ self.weights

    def fit(
        self, table: Tensor, like: Features, aims: PCAConfig, rng: np.random.Generator
    ) -> Tensor:
        """Solve for rows of `Features.write_to`, which are overwritten, and return their vectors.

        `like` tells their layout.
        """
        dim = self.weights.shape[1]
        widths = [block.values.shape[1] for block in like.blocks]
        in_blocks = slice(0, sum(widths))
        in_summary = slice(in_blocks.stop, in_blocks.stop + len(like.summary))
        in_shape = slice(in_summary.stop, None)
        self.mean[:] = torch.from_numpy(centre(table.numpy()))
        deviation = _deviations(table)
        varies = deviation > CONSTANT
        self.limit[:] = LIMIT * deviation * varies
        self.limit[in_shape] = torch.finfo(torch.float32).max * varies[in_shape].any()
        table.clamp_(-self.limit, self.limit)

        self.weights.zero_()
        self._reader = None
        if aims.earlier is None:
            distinct = _distinct(table[:, in_summary], len(self.summary))
            self.summary[: len(distinct)] = torch.tensor(distinct)
        chosen = self.summary[self.summary >= 0]
        units = deviation[in_summary][chosen].clamp(min=CONSTANT)
        self.weights[in_summary.start + chosen, torch.arange(len(chosen))] = 1 / units

        room = dim - len(chosen)
        shapes = table[:, in_shape]
        rest = table[:, in_blocks]
        blocks = zip(like.blocks, rest.split(widths, 1), strict=True)
        scale = torch.cat([_scales(block, x, aims.breadth, rng) for block, x in blocks])
        rest.mul_(scale)
        forecasts = pad(aims.forecasts, (0, 0, 0, len(scale) - len(aims.forecasts)))
        guides = [((forecasts / scale[:, None]).nan_to_num_(0, 0, 0), FORECAST_WEIGHT)]
        if aims.labels is not None:
            guides.append((label_directions(rest, aims.labels, rng), aims.label_weight))

        shape_axes = _shape_components(shapes, dim, room, rng)
        shape_scale = SHAPE_WEIGHT / deviation[in_shape].norm().clamp(min=CONSTANT)
        kept = shape_axes.shape[1]
        axes = _guided_axes(rest, guides, room - kept, rng)
        codes = torch.cat([shapes @ shape_axes * shape_scale, rest @ axes], 1)
        rotation = _rotation(codes, room, aims.earlier, rng)
        spread = (codes @ rotation).square().mean(0).sqrt().clamp(min=1e-12)
        rotated = slice(len(chosen), None)
        self.weights[in_shape, rotated] = shape_axes * shape_scale @ rotation[:kept] / spread
        self.weights[in_blocks, rotated] = scale[:, None] * axes @ rotation[kept:] / spread
        self.to_shape.weight[:, rotated] = shape_axes / shape_scale @ rotation[:kept] * spread
        self.to_shape.bias[:] = self.mean[in_shape]
        return torch.cat([table[:, in_summary][:, chosen] / units, codes @ rotation / spread], 1)

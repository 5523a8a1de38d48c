"""Solve the projection: a weighted PCA of all features.

The vector is the summary columns, then a rotation of two sets of components: those of the shape (a
series itself, or an event log's latest events), which make it decodable, and the principal ones of
every other block. Without the rotation, a user's StandardScaler would blow the weakest components
up to the size of the strongest.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from seqpress.embedding.projection import BlockProjection
from seqpress.kernels.pooling import centre
from seqpress.training.label_head import label_directions
from seqpress.training.solvers import normal, principal_axes

CONSTANT = 1e-3  # features are of order 1, so a smaller deviation is rounding error
LIMIT = 12.0  # standard deviations at which a feature is cut off
MEASURED = 2048  # rows that tell how many directions a block has
STRONG = 8  # components
SHAPE_WEIGHT = 0.6
EXACT_WEIGHT = 0.12  # beside a typical column: enough to be read back, too little to mislead
SHAPE_SLACK = 1.25  # the error of a kept shape, over that of spending the whole vector on it
SHAPE_ENOUGH = 0.003  # a share of the shapes' variance that is not worth further columns
SHAPE_COLUMNS = 32  # or a quarter of the vector, if that is more: the most that a shape takes


class Group(NamedTuple):
    """Neighbouring columns that are weighted together."""

    width: int
    weight: float  # their deviation, beside the other groups'
    evenness: float = 1.0  # 1 standardises the columns, and 0 leaves their relative sizes


class Guide(NamedTuple):
    """Directions among neighbouring columns that the components must keep."""

    start: int
    directions: Tensor  # (columns, count)
    weight: float


class PCAConfig(NamedTuple):
    dim: int
    groups: list[Group]  # the leading columns; only these enter the components
    summary: list[int]  # the columns that may pass through as they are
    chosen: list[int] | None  # those of them that do, if an earlier fit has chosen
    shape: slice
    shape_is_exact: bool  # whether it is kept whole, or by its leading components
    breadth: float  # from 0 to 1: how much more a group weighs for a higher effective rank
    whitening: float  # from 0 to 1: how far the weak components are raised towards the strong
    guides: list[Guide]
    labels: Tensor | None  # (rows, outputs), NaN where unknown
    label_weight: float


class Components(NamedTuple):
    mean: Tensor  # per column
    limit: Tensor
    chosen: list[int]  # the summary columns that pass through
    units: Tensor  # their deviations
    summaries: Tensor  # (rows, chosen)
    shape: slice
    shape_axes: Tensor
    shape_scale: Tensor
    axes: Tensor  # (grouped columns, components)
    codes: Tensor  # (rows, components): those of the shape, then the others by their size


class Solution(NamedTuple):
    projection: BlockProjection  # of all columns together
    to_shape: tuple[Tensor, Tensor]  # weights and a bias that give the shape back
    vectors: Tensor  # of the rows that it was solved for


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


def _scales(group: Group, x: Tensor, breadth: float, rng: np.random.Generator) -> Tensor:
    """A factor for each of the group's centred columns."""
    deviation = _deviations(x)
    if not deviation.any():
        return deviation
    floor = 0.05 * deviation[deviation > 0].mean()
    columns = (deviation > 0) / (deviation + floor) ** group.evenness
    columns /= (columns * deviation).norm()
    if breadth:
        _, leading = principal_axes(x[:MEASURED] * columns, 1, rng)
        columns /= leading.sum().clamp(min=1 / len(columns)) ** (breadth / 2)
    return columns * group.weight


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


def decompose(table: Tensor, config: PCAConfig, rng: np.random.Generator) -> Components:
    """table: (rows, columns) of features, which are overwritten."""
    dim = config.dim
    mean = torch.from_numpy(centre(table.numpy())).float()
    deviation = _deviations(table)
    varies = deviation > CONSTANT
    limit = LIMIT * deviation * varies
    limit[config.shape] = torch.finfo(torch.float32).max * varies[config.shape].any()
    table.clamp_(-limit, limit)

    chosen = config.chosen
    if chosen is None:
        chosen = [config.summary[i] for i in _distinct(table[:, config.summary], dim // 4)]
    columns = torch.tensor(chosen, dtype=torch.int64)
    units = deviation[columns].clamp(min=CONSTANT)
    summaries = table[:, columns] / units

    widths = [group.width for group in config.groups]
    grouped = table[:, : sum(widths)]
    parts = zip(config.groups, grouped.split(widths, 1), strict=True)
    scale = torch.cat([_scales(group, x, config.breadth, rng) for group, x in parts])
    grouped.mul_(scale)
    guides = []
    for start, directions, weight in config.guides:
        directions = pad(directions, (0, 0, start, len(scale) - start - len(directions)))
        guides.append(((directions / scale[:, None]).nan_to_num_(0, 0, 0), weight))
    if config.labels is not None:
        guides.append((label_directions(grouped, config.labels, rng), config.label_weight))

    room = dim - len(chosen)
    shapes = table[:, config.shape]
    if config.shape_is_exact:
        shape_axes = torch.eye(shapes.shape[1], dtype=torch.float32)
        shape_scale = EXACT_WEIGHT * _deviations(grouped).norm().clamp(min=CONSTANT) / room**0.5
    else:
        shape_axes = _shape_components(shapes, dim, room, rng)
        spreads = _deviations(shapes @ shape_axes).clamp(min=CONSTANT)
        # Raised, a shape that fills the vector would put its oddities into the leading directions.
        fills_vector = 2 * len(spreads) > room
        shape_scale = spreads ** (0 if fills_vector else -config.whitening)
        weight = SHAPE_WEIGHT / 2 if fills_vector else SHAPE_WEIGHT
        shape_scale *= weight / (spreads * shape_scale).norm()
    kept = shape_axes.shape[1]
    axes = _guided_axes(grouped, guides, room - kept, rng)
    scores = grouped @ axes
    if config.whitening:
        variances = scores.square().mean(0).clamp(min=1e-12)
        gains = (variances / variances[:STRONG].mean()) ** (-config.whitening / 2)
        axes = axes * gains
        scores = scores * gains
    codes = torch.cat([shapes @ shape_axes * shape_scale, scores], 1)
    return Components(
        mean=mean,
        limit=limit,
        chosen=chosen,
        units=units,
        summaries=summaries,
        shape=config.shape,
        shape_axes=shape_axes,
        shape_scale=shape_scale,
        axes=scale[:, None] * axes,
        codes=codes,
    )


def rotate(
    components: Components, width: int, earlier: Tensor | None, rng: np.random.Generator
) -> Solution:
    """`width` columns: the summaries, then a rotation of the leading components.

    `earlier` holds another model's vectors, which the new ones follow.
    """
    chosen = components.chosen
    shape_axes = components.shape_axes
    shape_scale = components.shape_scale
    room = width - len(chosen)
    kept = shape_axes.shape[1]
    codes = components.codes[:, :room]
    axes = components.axes[:, : room - kept]
    rotation = _rotation(codes, room, earlier, rng)
    spread = (codes @ rotation).square().mean(0).sqrt().clamp(min=1e-12)
    rotated = slice(len(chosen), None)
    weights = codes.new_zeros(len(components.mean), width)
    weights[chosen, torch.arange(len(chosen))] = 1 / components.units
    weights[components.shape, rotated] = shape_axes * shape_scale @ rotation[:kept] / spread
    weights[: len(axes), rotated] = axes @ rotation[kept:] / spread
    to_shape = pad(shape_axes / shape_scale @ rotation[:kept] * spread, (len(chosen), 0))
    return Solution(
        projection=BlockProjection(
            components.mean.numpy(), components.limit.numpy(), weights.numpy()
        ),
        to_shape=(to_shape, components.mean[components.shape]),
        vectors=torch.cat([components.summaries, codes @ rotation / spread], 1),
    )

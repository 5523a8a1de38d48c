"""The profile: counts and statistics that a recurrent state forgets, and the summary columns."""

import math

import numpy as np
import torch
from torch import Tensor

from seqpress.embedding.features import Block, Sparse
from seqpress.kernels import pooling
from seqpress.kernels.pooling import FIRST, LAST, MEAN, PRESENT, SPREAD, describe
from seqpress.ragged import Layout, Ragged

# Columns for each kind of block, shared among the fields.
SHARES = 2048
TRANSITIONS = 4096
BY_CATEGORY = 3072
FEW = 128  # the most categories of a field that has statistics per category
# recent means fade over so many events, and over a sixth of all
HALF_LIVES = (2, 8)
PHASES = 6
NOISE_FIELD_WEIGHT = 0.1  # the weight of a field that looks like dice throws
OLDEST = 4.0  # the scaled recency of an empty history


def _allot(wants: list[int], budget: int) -> list[int]:
    """Give the small wants in full, and split the rest of the budget among the large."""
    given = [0] * len(wants)
    for left, i in zip(range(len(wants), 0, -1), np.argsort(wants, kind="stable"), strict=True):
        given[i] = min(wants[i], max(budget // left, 1))
        budget -= given[i]
    return given


def group_budget(layout: Layout) -> int:
    """How many categories, of all fields together, can have statistics of every number."""
    return BY_CATEGORY // (PRESENT * max(layout.values, 1))


def _rows(values: np.ndarray) -> Tensor:
    return torch.from_numpy(values.reshape(len(values), math.prod(values.shape[1:])))


class Profile:
    def __init__(self, layout: Layout, grouping_fields: int = 0) -> None:
        self.layout = layout
        sizes = layout.categories
        self.shares = _allot(sizes, SHARES)
        self.transitions = _allot([size * size for size in sizes], TRANSITIONS)
        wants = [size - 2 if size - 2 <= FEW and layout.values else 0 for size in sizes]
        for field in np.flatnonzero(wants)[grouping_fields:]:
            wants[field] = 0
        self.groups = _allot(wants, group_budget(layout))
        self.informative_fields = list(
            range(len(sizes))
        )  # matters to the weights, and so in fitting alone

    def _width(self, field: int, order: int) -> int:
        return (self.shares, self.transitions)[order - 1][field]

    def columns(self, codes: np.ndarray, field: int, order: int) -> np.ndarray:
        """Each event's column among a field's shares (order 1) or transitions (order 2)."""
        size = self.layout.categories[field]
        width = self._width(field, order)
        return pooling.share_columns(np.ascontiguousarray(codes), size, order, width)

    def root_shares(self, codes: np.ndarray, offsets: np.ndarray, field: int, order: int) -> Sparse:
        columns = self.columns(codes, field, order)
        width = self._width(field, order)
        found, shares, starts = pooling.root_shares(columns, order - 1, width, offsets)
        return Sparse(found, shares, starts, width)

    def __call__(self, batch: Ragged) -> tuple[list[Block], dict[str, np.ndarray]]:
        """The blocks, and the candidates for summary columns, most useful first."""
        layout = self.layout
        single = np.zeros(len(batch.codes), np.int32)
        stats = describe(batch.numbers, single, 1, batch.offsets)[:, :, 0]
        lengths = batch.lengths.astype(np.float32)
        summary = self._summary(stats, lengths)
        stats[:, PRESENT] /= np.maximum(lengths, 1)[:, None]
        overall = _rows(stats)
        brief = _rows(np.array(list(summary.values())).T)
        blocks = [Block(overall, 0.5), Block(brief, 1.0)]
        if layout.series:
            blocks = [Block(torch.cat([overall, brief], 1), 0.3)]

        values = np.ascontiguousarray(batch.numbers[:, : layout.values])
        lately = []
        fades = 0.5 ** (PHASES / np.maximum(batch.lengths, 1))
        for field, groups in enumerate(self.groups):
            weight = (1.0 if field in self.informative_fields else NOISE_FIELD_WEIGHT) / len(
                self.informative_fields
            ) ** 0.5
            codes = np.ascontiguousarray(batch.codes[:, field])
            shares = self.root_shares(codes, batch.offsets, field, order=1)
            transitions = self.root_shares(codes, batch.offsets, field, order=2)
            blocks.append(Block(shares, weight, evenness=0.5))
            blocks.append(Block(transitions, 0.8 * weight, evenness=0.5))
            if groups:
                grouped = values, codes, groups, batch.offsets
                within = describe(*grouped)
                recent = pooling.recent_means(*grouped, fades)[:, None]
                blocks.append(Block(_rows(within[:, :PRESENT]), weight))
                # A value far from the usual matters on either side, which no linear map can say.
                unusual = np.abs(recent), np.abs(within[:, [MEAN, LAST]])
                lately.append(Block(_rows(np.concatenate([recent, *unusual], 1)), 0.8 * weight))
        if not layout.series:
            blocks += [*lately, Block(_rows(self._recent(batch, single, fades)), 1.0)]
        return blocks, summary

    def _recent(self, batch: Ragged, single: np.ndarray, fades: np.ndarray) -> np.ndarray:
        layout = self.layout
        rates = [np.full_like(fades, 0.5 ** (1 / x)) for x in HALF_LIVES]
        grouped = np.ascontiguousarray(batch.numbers[:, : layout.decoded]), single, 1, batch.offsets
        recent = np.concatenate([pooling.recent_means(*grouped, x) for x in (*rates, fades)], 1)
        if "age" not in layout.clock:
            return recent
        ages, fresh = (
            np.ascontiguousarray(batch.numbers[:, layout.values + layout.clock.index(name)])
            for name in ("age", "fresh")
        )
        return np.concatenate([recent, pooling.recent_counts(ages, fresh, batch.offsets)], 2)

    def _summary(self, stats: np.ndarray, lengths: np.ndarray) -> dict[str, np.ndarray]:
        """A number field's columns are named with its index in braces, for `str.format`."""
        clock = {
            name: stats[:, :, self.layout.values + i] for i, name in enumerate(self.layout.clock)
        }
        summary = {"count": np.log1p(lengths)}
        if "age" in clock:
            summary["recency"] = np.where(lengths > 0, clock["age"][:, LAST], np.float32(OLDEST))
        if clock:
            summary["moments"] = np.log1p(np.fmax(clock["fresh"][:, MEAN] * lengths, 0))
            summary["span"] = clock["elapsed"][:, LAST]
        if "age" in clock:
            summary["tenure"] = clock["age"][:, FIRST]
        if "time" in clock:
            summary["end"] = clock["time"][:, LAST]
            summary["start"] = clock["time"][:, FIRST]
        for name, stat in (("mean", MEAN), ("last", LAST), ("spread", SPREAD)):
            summary |= {f"{{{i}}}_{name}": stats[:, stat, i] for i in range(self.layout.values)}
        return summary

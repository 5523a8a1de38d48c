"""The profile: counts and statistics that a recurrent state forgets, and the summary columns."""

import numpy as np
import torch
from torch import Tensor

from seqpress.kernels.pooling import FIRST, LAST, MEAN, PRESENT, SPREAD, describe, root_shares
from seqpress.model.bottleneck import Block
from seqpress.ragged import Layout, Ragged

# Columns for each kind of block, shared among the fields.
SHARES, TRANSITIONS, BY_CATEGORY = 2048, 4096, 3072
FEW = 128  # the most categories of a field that has statistics per category
OLDEST = 4.0  # the scaled recency of an empty history


def _allot(wants: list[int], budget: int) -> list[int]:
    """Give the small wants in full, and split the rest of the budget among the large."""
    given = [0] * len(wants)
    for left, i in zip(range(len(wants), 0, -1), np.argsort(wants, kind="stable"), strict=True):
        given[i] = min(wants[i], max((budget - sum(given)) // left, 1))
    return given


class Profile:
    def __init__(self, layout: Layout) -> None:
        self.layout, sizes = layout, layout.categories
        self.shares = _allot(sizes, SHARES)
        self.transitions = _allot([size * size for size in sizes], TRANSITIONS)
        wants = [size - 2 if size - 2 <= FEW and layout.values else 0 for size in sizes]
        self.groups = _allot(wants, BY_CATEGORY // (PRESENT * max(layout.values, 1)))

    def __call__(self, batch: Ragged) -> tuple[list[Block], dict[str, Tensor]]:
        """The blocks, and the candidates for summary columns, most useful first."""
        layout, single = self.layout, np.zeros(len(batch.codes), np.int32)
        stats = torch.from_numpy(describe(batch.numbers, single, 1, batch.offsets))[:, :, 0]
        lengths = torch.from_numpy(batch.lengths).float()
        summary = self._summary(stats, lengths)
        stats[:, PRESENT] /= lengths[:, None].clamp(min=1)
        overall = torch.cat([stats.flatten(1), torch.stack(list(summary.values()), 1)], 1)
        blocks = [Block(overall, 0.3 if layout.series else 1.0)]

        values = np.ascontiguousarray(batch.numbers[:, : layout.values])
        weight = max(len(layout.categories), 1) ** -0.5
        for field, size in enumerate(layout.categories):
            codes = np.ascontiguousarray(batch.codes[:, field])
            for order, columns in ((1, self.shares[field]), (2, self.transitions[field])):
                shares = torch.from_numpy(root_shares(codes, size, order, columns, batch.offsets))
                blocks.append(Block(shares, weight, standardise=False))
            if self.groups[field]:
                within = describe(values, codes, self.groups[field], batch.offsets)[:, :PRESENT]
                blocks.append(Block(torch.from_numpy(within).flatten(1), weight))
        return blocks, summary

    def _summary(self, stats: Tensor, lengths: Tensor) -> dict[str, Tensor]:
        """A number field's columns are named with its index in braces, for `str.format`."""
        clock = {
            name: stats[:, :, self.layout.values + i] for i, name in enumerate(self.layout.clock)
        }
        summary = {"count": lengths.log1p()}
        if "age" in clock:
            summary["recency"] = clock["age"][:, LAST].nan_to_num(OLDEST)
        if clock:
            summary["moments"] = (clock["fresh"][:, MEAN].nan_to_num(0.0) * lengths).log1p()
            summary["span"] = clock["elapsed"][:, LAST]
        if "age" in clock:
            summary["tenure"] = clock["age"][:, FIRST]
        if "time" in clock:
            summary["end"], summary["start"] = clock["time"][:, LAST], clock["time"][:, FIRST]
        for name, stat in (("mean", MEAN), ("last", LAST), ("spread", SPREAD)):
            summary |= {f"{{{i}}}_{name}": stats[:, stat, i] for i in range(self.layout.values)}
        return summary

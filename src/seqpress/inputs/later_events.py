"""Without `as_of`, ages count from the fitted end. Refuse an input that has moved on from there.

Other entities of the fitted log, as in cross-validation, may end a little later by chance. They
are few, they end soon after, and none of them is an entity that the fit saw.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from seqpress.inputs.histories import Histories
from seqpress.io.cells import as_text, stable_hash
from seqpress.persistence.records import stored_as
from seqpress.ragged import offsets_of

CHANCE = 1e-6  # of refusing a random split of one log
SPREAD_OVER = 20  # entities, whose last times tell how far another may run on: 2 ** -20 is CHANCE
STRAGGLERS = 0.025  # of the fitted span: how far a few entities may run on beyond all others
REMEMBERED = 256  # histories


def _fingerprints(histories: Histories, chosen: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """A hash of the id, length, first time and last time of each history's first events."""
    assert histories.times is not None
    starts = histories.starts[chosen]
    parts = [
        histories.keys.to_series().gather(chosen),
        pl.Series(lengths),
        pl.Series(histories.times[starts]),
        pl.Series(histories.times[starts + lengths - 1]),
    ]
    return stable_hash(pl.select(pl.concat_str(map(as_text, parts), separator=" ")).to_series())


@stored_as("cutoff tolerance limit entities latest")
@dataclass(frozen=True)
class FittedEnd:
    """How the fitted data ended."""

    cutoff: float | None  # the fit's `as_of`; of a table, its earliest
    tolerance: float  # how much later another entity of the same log may end
    limit: float  # the same, for stragglers among entities that mostly end in time
    entities: int | None  # None if it is not known
    latest: np.ndarray  # fingerprints of the histories that ended last

    @classmethod
    def fit(cls, histories: Histories, is_cut: bool) -> Self:
        """`histories` has no empty one."""
        times = histories.times
        assert times is not None
        assert histories.cutoff_times is not None
        if is_cut:
            cutoff = histories.cutoff_times.min()
            return cls(cutoff, tolerance=0.0, limit=0.0, entities=None, latest=np.zeros(0))
        end = histories.cutoff_times.max()
        lasts = times[histories.starts + histories.lengths - 1]
        latest = np.argsort(-lasts, kind="stable")[:REMEMBERED]
        rank = min(SPREAD_OVER, len(latest) - 1)
        spread = (end - lasts[latest[rank]]) * SPREAD_OVER / max(rank, 1)
        earlier = times[times < end]
        step = end - earlier.max() if len(earlier) else 0.0
        tolerance = max(spread, step)
        span = np.ptp(np.percentile(times, [1, 99]))  # which no stray row stretches
        return cls(
            cutoff=None,
            tolerance=tolerance,
            limit=max(tolerance, STRAGGLERS * span),
            entities=len(histories),
            latest=_fingerprints(histories, latest, histories.lengths[latest]),
        )

    def could_share_the_log(self, histories: Histories, end: float) -> bool:
        """Whether these whole entities could be others of the fitted log, which stops at `end`."""
        times = histories.times
        assert times is not None
        lasts = times[histories.starts + histories.lengths - 1]
        late = np.flatnonzero(lasts > end)
        if not len(late):
            return True
        if np.mean(lasts > end + self.tolerance) > 1 / 4:
            return False
        # The chance that all of the latest entities fall on the input's side of a random split.
        left = len(histories) - np.arange(len(late))
        if np.log(left / (left + (self.entities or len(histories)))).sum() < np.log(CHANCE):
            return False
        counts = offsets_of(times <= end)
        starts = histories.starts[late]
        earlier = counts[starts + histories.lengths[late]] - counts[starts]
        continued = _fingerprints(histories, late[earlier > 0], earlier[earlier > 0])
        return not np.isin(continued, self.latest).any()

"""Choose the histories to fit on, and those to validate on, by a stable hash of the id."""

import numpy as np

from seqpress.data.cells import stable_hash
from seqpress.data.selection import Selection
from seqpress.errors import SeqpressError

SEQUENCES, EVENTS = 100_000, 5_000_000  # the most that a fit looks at
FEWEST = 256  # sequences, however long they are
VALIDATED = 512  # the most sequences to validate on
SPARE = 10  # with fewer entities than this, none is held out


def sample(found: Selection, most: int = SEQUENCES) -> Selection:
    """Histories that have events, in the order of their entities' hashes."""
    histories = found.histories
    if not histories.lengths.any():
        raise SeqpressError(
            "There are no events to learn from: the input is empty, or as_of is before them all."
        )
    order = np.argsort(stable_hash(histories.keys.to_series()), kind="stable")
    order = order[histories.lengths[order] > 0]
    affordable = max(histories.lengths[order].cumsum().searchsorted(EVENTS), FEWEST)
    return found._replace(histories=histories.take(order[: min(affordable, most)]))


def split(found: Selection, fraction: float) -> int:
    """Where the validation histories of a `sample` start. No entity is on both sides."""
    histories, ids = found.histories, found.histories.keys.to_series()
    firsts = ids.is_first_distinct().arg_true().to_numpy()
    if len(firsts) < SPARE or fraction == 0:
        return len(histories)
    held_out = min(max(round(fraction * len(histories)), 1), VALIDATED)
    return int(firsts[np.clip(firsts.searchsorted(len(histories) - held_out), 1, len(firsts) - 1)])

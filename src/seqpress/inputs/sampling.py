"""Choose the sequences to fit on, and those to validate on, by a stable hash of the id."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError
from seqpress.inputs.entities import Entities, EntityReader
from seqpress.inputs.matching import within
from seqpress.inputs.roles import Request
from seqpress.io.cells import stable_hash
from seqpress.io.table import silent

SEQUENCES = 100_000  # the most that a fit looks at
EVENTS = 5_000_000
FEWEST = 256  # sequences, however long they are
VALIDATED = 512  # the most sequences to validate on
LABELLED = 8192  # the most labelled sequences that are sure of a place in the sample
SPARE = 10  # with fewer entities than this, none is held out
LENGTH = "\0length"
KNOWN = "\0known"

Labelled = Callable[[pl.DataFrame], np.ndarray]  # from keys to whether each has a label


def choose(ids: pl.Series, lengths: np.ndarray, most: int = SEQUENCES) -> np.ndarray:
    """Sequences that have events, in the order of their ids' hashes."""
    order = np.argsort(stable_hash(ids), kind="stable")
    order = order[lengths[order] > 0]
    return order[: min(max(lengths[order].cumsum().searchsorted(EVENTS), FEWEST), most)]


def pick(
    ids: pl.Series, lengths: np.ndarray, most: int = SEQUENCES, labelled: np.ndarray | None = None
) -> np.ndarray:
    """The histories to fit on. Labelled ones come first."""
    if not lengths.any():
        raise SeqpressError(
            "There are no events to learn from: the input is empty, or as_of is before them all."
        )
    chosen = choose(ids, lengths, most)
    if labelled is None:
        return chosen
    first = choose(ids, lengths * labelled, LABELLED)
    return np.r_[first, chosen[~np.isin(chosen, first)]]


def count_events(request: Request, reader: EntityReader) -> pl.DataFrame:
    """Each history's keys, its number of events after the cut-off, and whether it has a label."""
    entities = replace(reader, log=silent).changed(lambda x: replace(x, fields=[]))(request)
    known: pl.Series | bool = False
    if events := entities.with_label():
        known = within(events.histories, str(events.roles.label), events.table).rows.is_not_null()
    return entities.all_keys.with_columns(**{LENGTH: entities.lengths, KNOWN: known})


def pick_entities(counted: pl.DataFrame, labelled: Labelled | None = None) -> pl.Series:
    """From the `count_events` of a large log's parts: the ids that a fit on it would take."""
    known = labelled(counted.drop(LENGTH, KNOWN)) if labelled else counted[KNOWN].to_numpy()
    ids = counted.to_series()
    return ids.gather(pick(ids, counted[LENGTH].to_numpy(), labelled=known)).unique()


def sample(
    entities: Entities, most: int = SEQUENCES, labelled: np.ndarray | None = None
) -> tuple[Entities, np.ndarray]:
    """What `pick` picks, and which of the histories those are."""
    chosen = pick(entities.all_keys.to_series(), entities.lengths, most, labelled)
    return entities.take(chosen), chosen


def split(ids: pl.Series, fraction: float, most: int = VALIDATED) -> int:
    """Where validation starts among the ids as `choose` orders them. No id is on both sides."""
    firsts = ids.is_first_distinct().arg_true().to_numpy()
    if len(firsts) < SPARE or fraction == 0:
        return len(ids)
    held_out = min(max(round(fraction * len(ids)), 1), most)
    return int(firsts[np.clip(firsts.searchsorted(len(ids) - held_out), 1, len(firsts) - 1)])

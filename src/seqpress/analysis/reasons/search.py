"""Find each entity's strongest reasons within a budget of trials.

A trial undoes one candidate, and predicts again. There are far more candidates than trials. So a
survey tries each likely kind of candidate on a few entities, and then each entity tries its own
candidates of the kinds that mattered most.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from seqpress.analysis.reasons.aspect import Aspect
from seqpress.analysis.reasons.categories import category_aspects
from seqpress.analysis.reasons.numbers import number_aspects
from seqpress.analysis.reasons.order import Order, order_aspects
from seqpress.analysis.reasons.predictors import Predictor
from seqpress.analysis.reasons.rich_fields import rich_aspects
from seqpress.analysis.reasons.timing import Count, time_aspects
from seqpress.kernels import threads
from seqpress.preprocessing.dataset import EncodedDataset
from seqpress.preprocessing.typical import Typical
from seqpress.ragged import chunks, offsets_of

FEWEST_TRIALS = 2000  # in all, so that a few entities try every candidate
SURVEY_SHARE = 0.3
SURVEYED = 4  # entities per kind
BATCH_EVENTS = 2**17
BATCH_HISTORIES = 1024
AS_GOOD = 0.7  # of an effect
HELD = 2**15  # vectors that wait for the predictor


class Effects(NamedTuple):
    """One entry per trial."""

    aspects: np.ndarray
    candidates: np.ndarray  # its place in that aspect
    owners: np.ndarray
    effects: np.ndarray  # the prediction, less what it is with the candidate undone


class Kinds(NamedTuple):
    """A kind is one slot of one aspect."""

    of_candidates: np.ndarray
    queue: np.ndarray  # each kind's place in the survey
    correlations: np.ndarray  # of having it with the prediction


def ranks_within(groups: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Each item's rank in its group. `order` lists the items by group, and within it by rank."""
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - offsets_of(np.bincount(groups))[groups[order]]
    return ranks


def _ranks(values: np.ndarray) -> np.ndarray:
    """0 for the largest."""
    return np.argsort(-values, kind="stable").argsort()


def _largest(groups: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each trial, the largest size in its group."""
    largest = np.zeros(groups.max(initial=0) + 1)
    np.maximum.at(largest, groups, sizes)
    return largest[groups]


class Search:
    def __init__(
        self, dataset: EncodedDataset, typical: dict[str, Typical], predictor: Predictor
    ) -> None:
        self.dataset = dataset
        self.predictor = predictor
        tables = dataset.plain_tables()
        self.lengths = np.sum([table.events.lengths for table in tables.values()], axis=0)
        is_dated = any(table.is_dated for table in tables.values())
        self.aspects: list[Aspect] = []
        self.table_names: list[str] = []
        for name, table in tables.items():
            own = time_aspects(table, typical[name])
            own += category_aspects(table, typical[name])
            own += order_aspects(table, typical[name])
            own += number_aspects(table, typical[name], is_dated)
            own += rich_aspects(table, typical[name])
            self.aspects += own
            self.table_names += [name] * len(own)

        features = threads.map_batches(predictor.features, dataset.batches())
        outputs = predictor.predict(np.concatenate(list(features)))
        self.outputs = outputs.argmax(1)  # of several classes, the likeliest is explained
        self.predictions = outputs.max(1)

        # All aspects' candidates, one after another.
        self.starts = offsets_of(np.array([len(x.owners) for x in self.aspects]))
        self.owners = np.concatenate([x.owners for x in self.aspects])

    def _jobs(self, trials: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        for index, own in enumerate(np.split(trials, trials.searchsorted(self.starts[1:-1]))):
            if len(own):
                for part in chunks(self.lengths[self.owners[own]], BATCH_EVENTS, BATCH_HISTORIES):
                    yield index, own[part] - self.starts[index]

    def _features(self, job: tuple[int, np.ndarray]) -> np.ndarray:
        index, chosen = job
        aspect = self.aspects[index]
        name = self.table_names[index]
        batch = self.dataset.edited_batch(aspect.owners[chosen], name, aspect.undone(chosen))
        return self.predictor.features(batch)

    def effects_of(self, trials: np.ndarray) -> np.ndarray:
        """The effects of these ascending candidates."""
        effects = np.zeros(len(trials))
        for start in range(0, len(trials), HELD):
            own = trials[start : start + HELD]
            features = np.concatenate(list(threads.map_batches(self._features, self._jobs(own))))
            owners = self.owners[own]
            undone = self.predictor.predict(features)[np.arange(len(own)), self.outputs[owners]]
            effects[start : start + HELD] = self.predictions[owners] - undone
        return effects

    def _kinds(self) -> Kinds:
        """The aspects take turns in the queue.

        Within one, a kind comes early if many entities have it, and if their predictions stand out.
        """
        scores = self.predictions - self.predictions.mean()
        scores /= max(scores.std(), 1e-12)
        kinds = []
        turns = []
        correlations = []
        count = 0
        for aspect in self.aspects:
            _, own, holders = np.unique(aspect.slots, return_inverse=True, return_counts=True)
            spread = np.sqrt(holders * (1 - holders / (len(scores) + 1)))
            z_scores = np.abs(np.bincount(own, scores[aspect.owners])) / spread
            kinds.append(count + own)
            turns.append(_ranks(z_scores + 2 * np.log(holders)))
            correlations.append(z_scores / np.sqrt(len(scores)))
            count += len(holders)
        queue = _ranks(-np.concatenate(turns))
        return Kinds(np.concatenate(kinds), queue, np.concatenate(correlations))

    def _survey(self, kinds: np.ndarray, queue: np.ndarray, budget: int) -> np.ndarray:
        sizes = np.minimum(np.bincount(kinds), SURVEYED)
        reached = np.count_nonzero(sizes[queue.argsort()].cumsum() <= budget)
        pool = np.random.default_rng(0).permutation(np.flatnonzero(queue[kinds] < reached))
        ranks = ranks_within(kinds[pool], np.argsort(kinds[pool], kind="stable"))
        return np.sort(pool[ranks < SURVEYED])

    def _within_budget(self, budget: int) -> tuple[np.ndarray, np.ndarray]:
        """Ascending candidates, and their effects."""
        candidates = np.arange(len(self.owners))
        if len(candidates) <= budget:
            return candidates, self.effects_of(candidates)
        kinds, queue, correlations = self._kinds()
        surveyed = self._survey(kinds, queue, int(SURVEY_SHARE * budget))
        effects = self.effects_of(surveyed)
        tried = np.bincount(kinds[surveyed], minlength=len(queue))
        sizes = np.bincount(kinds[surveyed], np.abs(effects), len(queue)) / np.maximum(tried, 1)
        promise = np.lexsort((queue, -sizes * (1 + 2 * correlations))).argsort()
        left = np.delete(candidates, surveyed)
        order = np.argsort(self.owners[left] * len(queue) + promise[kinds[left]])
        each = (budget - len(surveyed)) // len(self.predictions)
        left = left[ranks_within(self.owners[left], order) < each]
        trials = np.r_[surveyed, left]
        return np.sort(trials), np.r_[effects, self.effects_of(left)][trials.argsort()]

    def _of_type(self, kind: type, found: Effects) -> np.ndarray:
        return np.array([isinstance(x, kind) for x in self.aspects])[found.aspects]

    def _recount(self, found: Effects) -> None:
        """In place. A count gets no credit for a rare event that thinning happened to remove."""
        is_count = self._of_type(Count, found)
        sizes = np.abs(found.effects)
        strongest = _largest(found.owners, sizes * ~is_count)
        leading = np.flatnonzero((sizes == strongest) & ~is_count & (sizes > 0))
        is_doubtful = np.zeros(len(sizes), bool)
        for index, count in enumerate(self.aspects):
            if not isinstance(count, Count):
                continue
            count.spared = np.concatenate(
                [
                    aspect.rare_events(found.candidates[leading[found.aspects[leading] == i]])
                    for i, aspect in enumerate(self.aspects)
                    if aspect.table is count.table
                ]
            )
            has_spared = np.isin(found.owners, count.table.events.owners[count.spared])
            is_doubtful |= (found.aspects == index) & has_spared & (sizes > strongest / 2)
        trials = self.starts[found.aspects] + found.candidates
        found.effects[is_doubtful] = self.effects_of(trials[is_doubtful])

    def _needless_orders(self, found: Effects) -> np.ndarray:
        """A swap also changes what came last. So a field keeps one order: the smallest edit among
        the strongest, and only if nothing simpler about that field is nearly as strong.
        """
        is_order = self._of_type(Order, found)
        fields = [(name, x.field) for name, x in zip(self.table_names, self.aspects, strict=True)]
        numbers = np.array([fields.index(field) for field in fields])
        groups = np.unique(
            found.owners * len(fields) + numbers[found.aspects], return_inverse=True
        )[1]
        sizes = np.abs(found.effects)
        is_strong = is_order & (sizes >= AS_GOOD * _largest(groups, sizes * is_order))
        distances = np.zeros(len(sizes))
        for index, aspect in enumerate(self.aspects):
            if isinstance(aspect, Order):
                own = found.aspects == index
                distances[own] = aspect.distances(found.candidates[own])
        is_first = ranks_within(groups, np.lexsort((distances, ~is_strong, groups))) == 0
        return is_order & ~(is_first & (AS_GOOD * sizes > _largest(groups, sizes * ~is_order)))

    def run(self, trials_each: int) -> Effects:
        trials, effects = self._within_budget(max(trials_each * len(self.lengths), FEWEST_TRIALS))
        aspects = self.starts.searchsorted(trials, "right") - 1
        found = Effects(aspects, trials - self.starts[aspects], self.owners[trials], effects)
        self._recount(found)
        is_kept = ~self._needless_orders(found)
        return Effects(*(column[is_kept] for column in found))

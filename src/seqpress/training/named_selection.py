"""Choose the named columns without labels: those that explain most of all the other features."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from seqpress.embedding.category_groups import CategoryGroups
from seqpress.embedding.named import DirectBlock, NamedFeatures, compressed, measure, plan_columns
from seqpress.inputs.static import STATIC
from seqpress.kernels.pooling import centre
from seqpress.preprocessing.events import EventPreprocessor
from seqpress.ragged import Ragged, RaggedDict, unscaled_name
from seqpress.training.category_groups import fit_groups, kept_codes
from seqpress.training.named_pool import Column, Pool
from seqpress.training.pca import LIMIT

RANKED = 4096  # entities
SCALED = 16_384
FORECAST_FEATURES = 32
POOLED = 2500  # the most features that compete; those that vary least are dropped
LEARNED_WEIGHT = 10.0  # of explaining the principal components, beside explaining the pool
GROUP_SHARE = 1 / 3  # of the chosen columns
RIDGE = 2.0
ECHO = 0.98  # the rank correlation at which a column repeats a chosen one


class Candidates(NamedTuple):
    tables: list[str]
    columns: list[Column]
    values: np.ndarray  # (columns, entities)
    weights: np.ndarray


def _values(columns: list[Column], table: EventPreprocessor, events: Ragged) -> np.ndarray:
    values = measure(events, plan_columns(columns, table.layout.categories))
    never = np.array([column.get("never", np.nan) for column in columns], np.float32)
    np.copyto(values, never, where=np.isnan(values))
    return values


def _candidates(tables: dict[str, EventPreprocessor], inputs: RaggedDict) -> Candidates:
    """A feature that few entities have weighs less, and so does one of a large family."""
    owners = []
    columns = []
    values = [np.zeros((0, len(inputs)), np.float32)]
    weights = [np.zeros(0)]
    for name, table in tables.items():
        events = inputs[unscaled_name(name)]
        for family in filter(None, Pool(table, events).families()):
            own = _values(family, table, events).T
            usual = np.nan_to_num(np.sort(own, axis=1)[:, [len(inputs) // 2]])
            coverage = np.minimum(4 * np.mean((own != usual) & ~np.isnan(own), axis=1), 1)
            owners += [name] * len(family)
            columns += family
            values.append(own)
            weights.append(coverage / np.sqrt(coverage.sum() + 1))
    weight = np.concatenate(weights)
    kept = np.sort(np.argsort(-weight, kind="stable")[: min(POOLED, np.count_nonzero(weight))])
    return Candidates(
        tables=[owners[i] for i in kept],
        columns=[columns[i] for i in kept],
        values=np.concatenate(values)[kept],
        weights=weight[kept] / max(weight[kept].sum(), 1e-9),
    )


def _standard_ranks(values: np.ndarray) -> Tensor:
    """Of each row, with ties alike and NaN in the middle, scaled to length 1."""
    ranks = np.zeros(values.shape, np.float32)
    for own, row in zip(ranks, values, strict=True):
        known = ~np.isnan(row)
        _, places, counts = np.unique(row[known], return_inverse=True, return_counts=True)
        own[known] = (counts.cumsum() - counts / 2 - counts.sum() / 2)[places]
    return torch.nn.functional.normalize(torch.from_numpy(ranks))


def _greedy(rows: Tensor, targets: Tensor, given: Tensor, most: int) -> list[int]:
    """Forward selection of the unit `rows` that explain most of the `targets`, beyond `given`.

    The regression is a ridge, so a strong direction keeps attracting columns. Without that, half
    of the vector would be unrelated trifles, which a model with few labels overfits.
    """
    rows = torch.cat([given, rows])
    overlaps = rows @ targets.T
    factors = rows.new_zeros(len(rows), len(given) + most)  # of a pivoted Cholesky decomposition
    left = rows.square().sum(1)
    is_new = left > 0
    chosen = []
    for step in range(factors.shape[1]):
        best = step
        if step >= len(given):
            gains = torch.linalg.vector_norm(overlaps, dim=1).square() / (left + RIDGE) * is_new
            best = int(gains.argmax())
            if gains[best] <= 0:
                break
            chosen.append(best - len(given))
        correlations = rows @ rows[best]
        is_new &= correlations.abs() < ECHO
        scale = (left[best] + RIDGE).sqrt()
        factors[:, step] = (correlations - factors @ factors[best]) / scale
        overlaps.addr_(factors[:, step], overlaps[best] / scale, alpha=-1)
        left = left - factors[:, step].square()
    return chosen


def named_block(
    name: str, table: EventPreprocessor, columns: list[Column], events: Ragged
) -> NamedFeatures:
    """With scales fitted on these unscaled events."""
    values = _values(columns, table, events)
    sizes = (np.abs(x[(x != 0) & ~np.isnan(x)]) for x in values.T)
    unit = np.array([np.median(x) / 2 if len(x) else 1.0 for x in sizes], np.float32)
    unit = unit.clip(min=1e-30)
    scaled = compressed(values, unit, never=np.full_like(unit, np.nan))
    mean = centre(scaled)
    deviation = np.sqrt(np.einsum("ij,ij->j", scaled, scaled) / len(scaled))
    return NamedFeatures(
        unscaled_name(name),
        columns=columns,
        categories=table.layout.categories,
        unit=unit,
        mean=mean,
        deviation=np.where(deviation > 1e-5, deviation, np.float32(1)),
        limit=LIMIT,
    )


class NamedSelector:
    """Ranks the pool once, on the first entities, and chooses from it as often as it is asked."""

    def __init__(self, tables: dict[str, EventPreprocessor], inputs: RaggedDict) -> None:
        self.tables = tables
        self.inputs = inputs.take(slice(SCALED))
        self._candidates = _candidates(tables, inputs.take(slice(RANKED)))
        self._rows = _standard_ranks(self._candidates.values)

    def _choose(
        self, tables: Collection[str], given: np.ndarray, learned: Tensor, most: int
    ) -> dict[str, list[Column]]:
        candidates = self._candidates
        among = [i for i, table in enumerate(candidates.tables) if table in tables]
        chosen: dict[str, list[Column]] = {table: [] for table in tables}
        if among and most > 0:
            rows = self._rows[among, : len(given)]
            pooled = rows * torch.from_numpy(candidates.weights[among]).float().sqrt()[:, None]
            targets = torch.cat([pooled, learned])
            for i in sorted(_greedy(rows, targets, _standard_ranks(given.T), most)):
                chosen[candidates.tables[among[i]]].append(candidates.columns[among[i]])
        return chosen

    def _blocks(self, chosen: dict[str, list[Column]]) -> list[NamedFeatures]:
        return [
            named_block(name, self.tables[name], columns, self.inputs[unscaled_name(name)])
            for name, columns in chosen.items()
            if columns
        ]

    def _groups(self, most: int) -> list[CategoryGroups]:
        tables = {x: y for x, y in self.tables.items() if y.kind != STATIC and any(kept_codes(y))}
        if most < len(tables):
            return []
        return [
            fit_groups(name, table, self.inputs[unscaled_name(name)], most // len(tables))
            for name, table in tables.items()
        ]

    def for_vector(self, summaries: Tensor, components: Tensor, most: int) -> list[DirectBlock]:
        """Beside these summary columns and principal components of the first entities."""
        learned = components[:RANKED].T - components[:RANKED].mean(0)[:, None]
        learned *= LEARNED_WEIGHT**0.5 / learned.norm().clamp(min=1e-12)
        groups = self._groups(int(GROUP_SHARE * most))
        most -= sum(block.width for block in groups)
        chosen = self._choose(self.tables, summaries[:RANKED].numpy(), learned, most)
        return [*self._blocks(chosen), *groups]

    def for_forecast(self, tables: Collection[str]) -> list[NamedFeatures]:
        """Each table's basics, and the best of the rest."""
        basics = {}
        values = []
        for name in tables:
            events = self.inputs[unscaled_name(name)].take(slice(RANKED))
            basics[name] = Pool(self.tables[name], events).basics()
            values.append(_values(basics[name], self.tables[name], events))
        chosen = self._choose(tables, np.hstack(values), self._rows[:0], FORECAST_FEATURES)
        return self._blocks({name: basics[name] + chosen[name] for name in tables})

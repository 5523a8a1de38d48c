"""Fit a sequence model: train each table's encoder, solve one projection, finish the decoders."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from seqpress.embedding.block import Block
from seqpress.embedding.embedder import Embedder, batches_of, compute_features
from seqpress.embedding.filters import SeriesShape
from seqpress.embedding.latest import LatestEvents
from seqpress.embedding.named import Forecast
from seqpress.embedding.projection import BlockProjection, Projection
from seqpress.embedding.statistics import Summary
from seqpress.kernels.runtime import aligned
from seqpress.nn.stored import StoredNetwork
from seqpress.preprocessing.dataset import EncodedDataset
from seqpress.ragged import RaggedDict, offsets_of
from seqpress.training import pca
from seqpress.training.category_vectors import category_vectors, leading_components
from seqpress.training.column_names import distinct_names, legal_name, name_and_meaning
from seqpress.training.field_features import field_groups
from seqpress.training.fit import Fitted, JointData, arrays_of
from seqpress.training.loop import Callback, TrainConfig
from seqpress.training.named_selection import NamedSelector
from seqpress.training.pca import Group, Guide, PCAConfig
from seqpress.training.table_fit import TableFit, assign

SOLVED_SEQUENCES = 16_384  # the most that the projection is solved for
SOLVED_VALUES = 2**27  # the most features that are held for solving
LARGEST_SHARE = 2 / 3  # of the budget, for the table with the most rows
FORECAST_WEIGHT = 2.0  # which the tables share
FURTHER_WEIGHT = 0.8
SHAPES = (SeriesShape, LatestEvents)  # the blocks that a linear map gives back from the vector


def earlier_vectors(embedder: Embedder, dataset: EncodedDataset) -> np.ndarray:
    """For a continued fit to follow. `dataset` is encoded as that model expects."""
    first = dataset.take(np.arange(min(len(dataset), SOLVED_SEQUENCES)))
    return embedder.embed_all(first.batches(), len(first))


class Solved(NamedTuple):
    embedder: Embedder
    vectors: Tensor  # of the first entities


class Features(NamedTuple):
    """All blocks' columns side by side, for the first entities."""

    blocks: list[Block]
    spans: list[slice]
    sample: RaggedDict
    table: Tensor
    contexts: dict[str, Tensor]  # what each table's decoder has been reading

    def spans_of(self, kind: type[Block] | tuple[type[Block], ...]) -> list[tuple[Block, slice]]:
        pairs = zip(self.blocks, self.spans, strict=True)
        return [(block, span) for block, span in pairs if isinstance(block, kind)]


class Naming(NamedTuple):
    """What an event log's vector has besides its summaries and its components."""

    selector: NamedSelector | None = None  # None if `named` is settled
    named: Sequence[Block] = ()
    forecast: Forecast | None = None
    forecast_note: str = ""


def _summary_columns(features: Features) -> dict[int, tuple[str, str]]:
    """Names and meanings by place. The tables take turns, so that each gets its most useful."""
    ranked = [
        (rank, span.start + rank, name_and_meaning(block, column))
        for block, span in features.spans_of(Summary)
        for rank, column in enumerate(block.parameters["columns"])
    ]
    ranked.sort()
    names = distinct_names([name for _, _, (name, _) in ranked])
    pairs = zip(ranked, names, strict=True)
    return {place: (name, meaning) for (_, place, (_, meaning)), name in pairs}


class JointFit:
    def __init__(
        self,
        data: JointData,
        tables: list[TableFit],
        field_blocks: list[Block],
        rng: np.random.Generator,
        earlier: Fitted | None,
        naming: Naming | None = None,
    ) -> None:
        self.naming = naming or Naming()
        self.data = data
        self.tables = tables
        self.field_blocks = field_blocks  # of text and vector fields, which need no training
        self.rng = rng
        self.earlier = earlier
        self.dim = tables[0].config.dim
        self.solved: Solved | None = None
        self.category_vectors: dict[str, list[np.ndarray]] | None = None

    def arrays(self) -> list[np.ndarray]:
        arrays = [x for own in self.data.inputs.by_name.values() for x in arrays_of(own)]
        return arrays if self.data.labels is None else [*arrays, self.data.labels]

    def _budgets(self, config: TrainConfig) -> list[TrainConfig]:
        if len(self.tables) == 1:
            return [config]
        first, rest = config.split(LARGEST_SHARE, self.data.split)
        others = []
        for left in range(len(self.tables) - 1, 0, -1):
            own, rest = rest.split(1 / left, self.data.split)
            others.append(own)
        return [first if table is self._largest else others.pop() for table in self.tables]

    def run(self, config: TrainConfig, device: torch.device, callback: Callback) -> None:
        for table in self.tables:
            table.prepare(device)
        budgets = zip(self.tables, self._budgets(config), strict=True)
        left = [table.train_encoder(budget, callback) for table, budget in budgets]
        self.solved = self.solve(self.rng)
        vectors = self.all_vectors(self.solved)
        self.category_vectors = self._category_vectors(self.solved.embedder, vectors)
        for table, budget in zip(self.tables, left, strict=True):
            own = vectors[torch.from_numpy(self.data.inputs[table.name].lengths > 0)]
            table.train_decoder(self.solved.embedder, own, budget, callback)
            if len(self.tables) > 1:
                table.note_usual_score(own)

    def all_vectors(self, solved: Solved) -> Tensor:
        rest = self.data.inputs.take(slice(len(solved.vectors), None))
        later = solved.embedder.embed_all(rest.batches(), len(rest))
        return torch.cat([solved.vectors, torch.from_numpy(later)])

    def _category_vectors(
        self, embedder: Embedder, vectors: Tensor
    ) -> dict[str, list[np.ndarray]] | None:
        """From the learned columns. The named ones mostly tell how much an entity does."""
        if not vectors.shape[1]:
            return None
        learned = [i for i, name in enumerate(embedder.columns) if name.isdigit()]
        components = leading_components(vectors[: self.data.size, learned])
        inputs = self.data.inputs.take(slice(self.data.size))
        return {x.name: category_vectors(inputs[x.name], x.layout, components) for x in self.tables}

    def export(self) -> Fitted:
        # In the first stage, nothing trains on the maps that solving sets.
        embedder = (self.solved or self.solve(np.random.default_rng(0))).embedder
        for table in self.tables:
            embedder = replace(embedder, blocks=table.current_blocks(embedder.blocks))
        networks: dict[str, StoredNetwork] = {table.name: table.export() for table in self.tables}
        return Fitted(embedder, networks, self.category_vectors)

    @torch.no_grad()
    def solve(self, rng: np.random.Generator) -> Solved:
        """Solve all that has a closed form: the projection, and the maps from a vector."""
        features = self._features({x.name: x.blocks_to_solve(rng) for x in self.tables})
        solved = self.project(features, rng)
        for table in self.tables:
            lengths = self.data.inputs[table.name].lengths[: self.data.size]
            table.solve_maps(solved.vectors, features.contexts[table.name], lengths, rng)
        return solved

    def _features(self, by_table: dict[str, list[Block]]) -> Features:
        blocks = [*self.field_blocks, *(block for own in by_table.values() for block in own)]
        blocks.sort(key=lambda block: isinstance(block, SHAPES))
        edges = offsets_of(np.array([block.width for block in blocks])).tolist()
        spans = [slice(start, stop) for start, stop in pairwise(edges)]
        count = min(self.data.size, SOLVED_SEQUENCES, SOLVED_VALUES // edges[-1])
        sample = self.data.inputs.take(slice(count))
        table = aligned(count, edges[-1])
        contexts: dict[str, list[Tensor]] = {name: [] for name in by_table}
        for rows in sample.batch_slices():
            batches = batches_of(sample.take(rows))
            for span, own in zip(spans, compute_features(blocks, batches), strict=True):
                table[rows, span] = own if isinstance(own, np.ndarray) else own.toarray()
            for fit in self.tables:
                contexts[fit.name].append(fit.contexts_of(by_table[fit.name], batches[fit.name]))
        joined = {name: torch.cat(parts) for name, parts in contexts.items()}
        return Features(blocks, spans, sample, torch.from_numpy(table), joined)

    @cached_property
    def _largest(self) -> TableFit:
        return max(self.tables, key=lambda table: len(table.data.sequences.codes))

    def _weight(self, name: str) -> float:
        """A further table counts for less, and less still if few entities have rows in it."""
        weight = 1.0 if name.partition(".")[0] == self._largest.name else FURTHER_WEIGHT
        return weight * float(np.mean(self.data.inputs[name].lengths > 0)) ** 0.75

    def _groups(self, block: Block) -> list[Group]:
        fit = next((table for table in self.tables if table.name == block.table), None)
        groups = fit.groups_of(block) if fit else field_groups(block)
        return [x._replace(weight=x.weight * self._weight(block.table)) for x in groups]

    def _guides(self, features: Features) -> list[Guide]:
        pairs = reversed(list(zip(features.blocks, features.spans, strict=True)))
        starts = {block.table: span.start for block, span in pairs}
        weight = FORECAST_WEIGHT / len(self.tables)
        return [
            Guide(starts[x.name], x.forecast_directions(), weight * self._weight(x.name))
            for x in self.tables
            if x.name in starts
        ]

    def _components(
        self, features: Features, summary: dict[int, tuple[str, str]], rng: np.random.Generator
    ) -> pca.Components:
        chosen = None
        if self.earlier:
            embedder = self.earlier.embedder
            places = {name: place for place, (name, _) in summary.items()}
            projected = embedder.columns[sum(block.width for block in embedder.direct) :]
            names = [legal_name(name) for name in projected if not name.isdigit()]
            chosen = [places[name] for name in distinct_names(names) if name in places]
        labels = self.data.labels
        shapes = [span for _, span in features.spans_of(SHAPES)]
        config = PCAConfig(
            dim=self.dim,
            groups=[group for block in features.blocks for group in self._groups(block)],
            summary=list(summary),
            chosen=chosen,
            shape=slice(shapes[0].start, None) if shapes else slice(0, 0),
            shape_is_exact=bool(features.spans_of(LatestEvents)),
            breadth=self._largest.BREADTH,
            whitening=self._largest.WHITENING,
            guides=self._guides(features),
            labels=None if labels is None else torch.from_numpy(labels[: len(features.table)]),
            label_weight=self.data.label_weight,
        )
        return pca.decompose(features.table, config, rng)

    def _direct_blocks(self, components: pca.Components) -> list[Block]:
        """With the summaries, they fill up to half of the vector."""
        selector, named, forecast, _ = self.naming
        direct: list[Block] = [forecast] if forecast else []
        if selector:
            room = self.dim // 2 - len(components.chosen) - (forecast.width if forecast else 0)
            named = selector.for_vector(components.summaries, components.codes, room)
        return [*direct, *named]

    def project(self, features: Features, rng: np.random.Generator) -> Solved:
        summary = _summary_columns(features)
        components = self._components(features, summary, rng)
        direct = self._direct_blocks(components)
        width = self.dim - sum(block.width for block in direct)
        earlier = None
        if self.data.earlier_vectors is not None:
            earlier = torch.from_numpy(self.data.earlier_vectors[: len(features.sample)])
        solution = pca.rotate(components, width, earlier, rng)

        networks = {table.name: table.network for table in self.tables}
        to_shape = pad(solution.to_shape[0], (self.dim - width, 0)), solution.to_shape[1]
        for block, span in features.spans_of(SHAPES):
            own = slice(span.start - components.shape.start, span.stop - components.shape.start)
            assign(networks[block.table].to_shape, *(x[own] for x in to_shape))
        named = [name_and_meaning(x, column) for x in direct for column in x.parameters["columns"]]
        named += [summary[place] for place in components.chosen]
        named += [(str(i), "") for i in range(self.dim - len(named))]
        columns = distinct_names([name for name, _ in reversed(named)])[::-1]
        embedder = Embedder(
            blocks=features.blocks,
            projection=Projection(
                [
                    BlockProjection(*(x[span] for x in solution.projection))
                    for span in features.spans
                ]
            ),
            columns=self.earlier.embedder.columns if self.earlier else columns,
            direct=direct,
            meanings=[meaning for _, meaning in named],
            forecast_note=self.naming.forecast_note,
        )
        leading = compute_features(direct, batches_of(features.sample))
        return Solved(embedder, torch.cat([*map(torch.tensor, leading), solution.vectors], 1))

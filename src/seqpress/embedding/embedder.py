"""The Embedder: an ordered list of feature blocks, a projection, and the vector's column names."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import numpy as np

from seqpress.embedding.array_ops import NUMPY
from seqpress.embedding.block import Batch, Block, Features
from seqpress.embedding.categories import CategoryDeviations, CategoryShares, CategoryStatistics
from seqpress.embedding.category_groups import CategoryGroups
from seqpress.embedding.dense_block import DenseCode
from seqpress.embedding.field_blocks import TextField, VectorField
from seqpress.embedding.filters import FilterStatistics, SeriesShape
from seqpress.embedding.latest import LatestEvents
from seqpress.embedding.lstm_blocks import LstmCell, LstmStates
from seqpress.embedding.named import Forecast, NamedFeatures
from seqpress.embedding.projection import BlockProjection, Projection
from seqpress.embedding.statistics import CycleMeans, NumberStatistics, RecentActivity, Summary
from seqpress.embedding.text_blocks import TextContent, Topics
from seqpress.kernels import threads
from seqpress.kernels.runtime import aligned
from seqpress.ragged import Layout, RaggedDict

KINDS: list[type[Block]] = [
    CategoryDeviations,
    CategoryGroups,
    CategoryShares,
    CategoryStatistics,
    CycleMeans,
    DenseCode,
    FilterStatistics,
    Forecast,
    LatestEvents,
    LstmCell,
    LstmStates,
    NamedFeatures,
    NumberStatistics,
    RecentActivity,
    SeriesShape,
    Summary,
    TextContent,
    TextField,
    Topics,
    VectorField,
]

B = TypeVar("B", bound=Block)


def batches_of(inputs: RaggedDict) -> dict[str, Batch]:
    return {name: Batch(events, inputs) for name, events in inputs.by_name.items()}


def compute_features(blocks: list[Block], batches: dict[str, Batch]) -> list[Features]:
    features = []
    for block in blocks:
        batch = batches[block.table]
        features.append(block.compute(batch))
        batch.outputs[block.name] = features[-1]
    return features


def _read_block(spec: dict[str, Any], layouts: dict[str, Layout]) -> Block:
    kinds = {(kind.name, kind.version): kind for kind in KINDS}
    if (key := (spec["name"], spec["version"])) not in kinds:
        raise ValueError(f'the block "{key[0]}", version {key[1]}, needs a newer seqpress')
    block = kinds[key](spec["table"], **spec["parameters"])
    for own in (block, *block.parts):
        own.require(own.table in layouts, "table")
        own.check(layouts[own.table])
    block.require(block.width == spec["width"], "width")
    return block


def _spec_of(block: Block) -> dict[str, Any]:
    return {
        "name": block.name,
        "version": block.version,
        "table": block.table,
        "parameters": block.parameters,
        "width": block.width,
    }


def _read_projection(block: Block, stored: dict[str, Any], width: int) -> BlockProjection:
    block.require_array(stored["mean"], (block.width,), "mean")
    block.require_array(stored["limit"], (block.width,), "limit")
    block.require_array(stored["weights"], (block.width, width), "weights")
    return BlockProjection(stored["mean"], stored["limit"], stored["weights"])


@dataclass(frozen=True)
class Embedder:
    blocks: list[Block]
    projection: Projection | None  # without one, the only block's features are the vector
    columns: list[str]
    direct: list[Block] = field(default_factory=list)  # their features lead the vector as they are
    meanings: list[str] = field(default_factory=list)  # of the columns; "" where none is known
    forecast_note: str = ""  # how well the forecast did, or why there is none

    def embed(self, inputs: RaggedDict) -> np.ndarray:
        """-> (sequences, dim)"""
        batches = batches_of(inputs)
        features = compute_features(self.blocks, batches)
        projected = features[0] if self.projection is None else self.projection(features)
        return NUMPY.concat([*compute_features(self.direct, batches), projected], 1)

    def embed_all(self, batches: Iterable[RaggedDict], count: int) -> np.ndarray:
        """The vectors of `count` sequences that come in batches."""
        # One array from the start: small results left between large temporaries fragment the heap.
        vectors = aligned(count, len(self.columns))
        start = 0
        for own in threads.map_batches(self.embed, batches):
            vectors[start : start + len(own)] = own
            start += len(own)
        return vectors

    @property
    def forecast(self) -> Forecast | None:
        return next((block for block in self.direct if isinstance(block, Forecast)), None)

    def block(self, kind: type[B]) -> B:
        return next(block for block in self.blocks if isinstance(block, kind))

    def to_stored(self) -> dict[str, Any]:
        projection = self.projection and [
            {"mean": part.mean, "limit": part.limit, "weights": part.weights}
            for part in self.projection.blocks
        ]
        return {
            "blocks": list(map(_spec_of, self.blocks)),
            "projection": projection,
            "direct": list(map(_spec_of, self.direct)),
            "columns": self.columns,
            "meanings": self.meanings,
            "forecast_note": self.forecast_note,
        }

    @classmethod
    def from_stored(cls, stored: dict[str, Any], layouts: dict[str, Layout]) -> Self:
        blocks = [_read_block(spec, layouts) for spec in stored["blocks"]]
        direct = [_read_block(spec, layouts) for spec in stored["direct"]]
        columns = [str(name) for name in stored["columns"]]
        width = len(columns) - sum(block.width for block in direct)
        projection = None
        if stored["projection"] is None:
            (only,) = blocks
            only.require(only.width == width, "width")
        else:
            pairs = zip(blocks, stored["projection"], strict=True)
            projection = Projection([_read_projection(block, x, width) for block, x in pairs])
        meanings = [str(meaning) for meaning in stored["meanings"]]
        return cls(blocks, projection, columns, direct, meanings, str(stored["forecast_note"]))

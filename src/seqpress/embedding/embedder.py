"""The Embedder: an ordered list of feature blocks, a projection, and the vector's column names."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np

from seqpress.embedding.block import Batch, Block, Features
from seqpress.embedding.categories import CategoryDeviations, CategoryShares, CategoryStatistics
from seqpress.embedding.dense_block import DenseCode
from seqpress.embedding.field_blocks import TextField, VectorField
from seqpress.embedding.filters import FilterStatistics, SeriesShape
from seqpress.embedding.lstm_blocks import LstmCell, LstmStates
from seqpress.embedding.projection import BlockProjection, Projection
from seqpress.embedding.statistics import NumberStatistics, RecentActivity, Summary
from seqpress.embedding.text_blocks import TextContent, Topics
from seqpress.kernels.runtime import aligned
from seqpress.ragged import Layout, RaggedDict

KINDS: list[type[Block]] = [
    CategoryDeviations,
    CategoryShares,
    CategoryStatistics,
    DenseCode,
    FilterStatistics,
    LstmCell,
    LstmStates,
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
    return {name: Batch(events) for name, events in inputs.by_name.items()}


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
    block.require(block.table in layouts, "table")
    block.check(layouts[block.table])
    block.require(block.width == spec["width"], "width")
    return block


@dataclass(frozen=True)
class Embedder:
    blocks: list[Block]
    projection: Projection | None  # without one, the only block's features are the vector
    columns: list[str]

    def embed(self, inputs: RaggedDict) -> np.ndarray:
        """-> (sequences, dim)"""
        features = compute_features(self.blocks, batches_of(inputs))
        return features[0] if self.projection is None else self.projection(features)

    def embed_all(self, batches: Iterable[RaggedDict], count: int) -> np.ndarray:
        """The vectors of `count` sequences that come in batches."""
        # One array from the start: small results left between large temporaries fragment the heap.
        vectors = aligned(count, len(self.columns))
        start = 0
        for inputs in batches:
            vectors[start : start + len(inputs)] = self.embed(inputs)
            start += len(inputs)
        return vectors

    def block(self, kind: type[B]) -> B:
        return next(block for block in self.blocks if isinstance(block, kind))

    def to_stored(self) -> dict[str, Any]:
        blocks = [
            {
                "name": block.name,
                "version": block.version,
                "table": block.table,
                "parameters": block.parameters,
                "width": block.width,
            }
            for block in self.blocks
        ]
        projection = self.projection and [
            {"mean": part.mean, "limit": part.limit, "weights": part.weights}
            for part in self.projection.blocks
        ]
        return {"blocks": blocks, "projection": projection, "columns": self.columns}

    @classmethod
    def from_stored(cls, stored: dict[str, Any], layouts: dict[str, Layout]) -> Self:
        blocks = [_read_block(spec, layouts) for spec in stored["blocks"]]
        columns = [str(name) for name in stored["columns"]]
        if stored["projection"] is None:
            (only,) = blocks
            only.require(only.width == len(columns), "width")
            return cls(blocks, None, columns)
        parts = []
        for block, part in zip(blocks, stored["projection"], strict=True):
            block.require_array(part["mean"], (block.width,), "mean")
            block.require_array(part["limit"], (block.width,), "limit")
            block.require_array(part["weights"], (block.width, len(columns)), "weights")
            parts.append(BlockProjection(part["mean"], part["limit"], part["weights"]))
        return cls(blocks, Projection(parts), columns)

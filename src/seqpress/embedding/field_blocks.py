"""The blocks that pool a text field or a vector field over each entity's events."""

from functools import cached_property

import numpy as np

from seqpress.embedding.block import Batch, Block, as_rows
from seqpress.embedding.linear import add_rows
from seqpress.embedding.statistics import phase_fades
from seqpress.embedding.text_blocks import TextContent, Topics
from seqpress.kernels.pooling import recent_means
from seqpress.ragged import Layout, TextEvents

CHUNK = 16_384  # events whose texts' features are held at once


def _shares(weights: np.ndarray, events: TextEvents) -> np.ndarray:
    """Each event's part in its entity's mean."""
    totals = np.bincount(events.owners, weights, len(events))
    return weights / np.maximum(totals, 1e-30)[events.owners]


class TextField(Block):
    """The mean of the texts' `topics`, and a mean of their `content` that favours the latest.

    Those two hold the parameters of the blocks that a text model has. A weight halves over one of
    `phases` parts of the history. `is_category` tells a continued fit how to weight the block.
    """

    name = "text_field"

    @cached_property
    def content(self) -> TextContent:
        return TextContent(**self.parameters["content"])

    @cached_property
    def topics(self) -> Topics:
        return Topics(**self.parameters["topics"])

    @property
    def width(self) -> int:
        return self.topics.width + self.content.width

    def compute(self, batch: Batch) -> np.ndarray:
        events = batch.events
        assert isinstance(events, TextEvents)
        texts = events.codes[:, 0]
        has_words = events.texts.lengths[texts] > 0
        fades = phase_fades(events, self.parameters["phases"])[events.owners]
        later_events = events.lengths[events.owners] - 1 - events.steps
        even = _shares(has_words, events)
        recent = _shares(has_words * fades**later_events, events)
        topics = np.zeros((len(events), self.topics.width), np.float32)
        content = np.zeros((len(events), self.content.width), np.float32)
        for start in range(0, len(texts), CHUNK):
            chunk = slice(start, start + CHUNK)
            distinct, places = np.unique(texts[chunk], return_inverse=True)
            offsets = (events.offsets - start).clip(0, len(places))
            own = self.content.compute(Batch(events.texts.take(distinct)))
            margins = np.ascontiguousarray(self.topics.margins(own))
            add_rows(margins, places, even[chunk], offsets, topics)
            add_rows(own, places, recent[chunk], offsets, content)
        features = np.concatenate([topics, content], axis=1)
        features[np.bincount(events.owners, has_words, len(events)) == 0] = np.nan
        return features

    def check(self, layout: Layout) -> None:
        self.content.check(layout)
        self.topics.check(layout)
        self.require(len(self.topics.parameters["mean"]) == self.content.width, "topics")


class VectorField(Block):
    """The mean of the vectors, and one that fades over one of `phases`, both standardised."""

    name = "vector_field"

    @property
    def width(self) -> int:
        return 2 * len(self.parameters["mean"])

    def compute(self, batch: Batch) -> np.ndarray:
        events = batch.events
        with np.errstate(over="ignore"):
            scaled = (events.numbers - self.parameters["mean"]) / self.parameters["unit"]
        scaled.clip(-self.parameters["limit"], self.parameters["limit"], out=scaled)
        group = np.zeros(len(scaled), np.int32)
        fades = np.ones(len(events)), phase_fades(events, self.parameters["phases"])
        means = [recent_means(scaled, group, 1, events.offsets, x) for x in fades]
        return as_rows(np.concatenate(means, axis=1))

    def check(self, layout: Layout) -> None:
        self.require_array(self.parameters["mean"], (layout.values,), "mean")
        self.require_array(self.parameters["unit"], (layout.values,), "unit")

"""The blocks that say what a text is about."""

from functools import cached_property

import numpy as np

from seqpress.embedding.block import Batch, Block
from seqpress.embedding.linear import LinearMap, add_rows
from seqpress.ragged import Layout, Ragged


def unit_rows(x: np.ndarray, floor: float = 1e-12) -> np.ndarray:
    return x / np.maximum(np.sqrt(np.einsum("ij,ij->i", x, x)), floor)[:, None]


def pair_keys(texts: Ragged, codes: int) -> np.ndarray:
    """Each token with the one before it; the first token's key is no pair's."""
    tokens = texts.codes[:, 0].astype(np.int64)
    return np.where(texts.steps == 0, -1, np.roll(tokens, 1) * codes + tokens)


def pair_rows(texts: Ragged, codes: int, pairs: np.ndarray) -> np.ndarray:
    """For each token, 1 + the place of its pair among the ascending `pairs`; else 0."""
    keys = pair_keys(texts, codes)
    places = pairs.searchsorted(keys).clip(max=len(pairs) - 1)
    return np.where(pairs[places] == keys, places + 1, 0)


def _unit_sum(
    table: np.ndarray, rows: np.ndarray, weights: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    sums = np.zeros((len(offsets) - 1, table.shape[1]), np.float32)
    add_rows(table, rows, weights, offsets, sums)
    return unit_rows(sums)


class TextContent(Block):
    """A latent semantic analysis of words and word pairs, and any pretrained vectors' mean.

    The analysis is linear in the counts, so each word and pair has one row of `table`; row 0 is
    zero. `word_rows` gives each code's row, and `pairs` the keys of rows 1, 2 and so on.
    `word_vectors` is None, or a table whose rows are weighted by the root of their `rarity`.
    """

    name = "text_content"

    @property
    def width(self) -> int:
        vectors = self.parameters["word_vectors"]
        return self.parameters["table"].shape[1] + (0 if vectors is None else vectors.shape[1])

    def compute(self, batch: Batch) -> np.ndarray:
        texts = batch.events
        tokens = texts.codes[:, 0]
        words = self.parameters["word_rows"]
        pairs = pair_rows(texts, len(words), self.parameters["pairs"])
        rows = np.stack([words[tokens], pairs], axis=1).ravel()
        ones = np.ones(len(rows), np.float32)
        bag = _unit_sum(self.parameters["table"], rows, ones, 2 * texts.offsets)
        if self.parameters["word_vectors"] is None:
            return bag
        weights = np.sqrt(self.parameters["rarity"][tokens])
        mean = _unit_sum(self.parameters["word_vectors"], tokens, weights, texts.offsets)
        return np.concatenate([bag, mean * self.parameters["vector_weight"]], axis=1)

    def check(self, layout: Layout) -> None:
        (codes,) = layout.categories
        table = self.parameters["table"]
        words = self.parameters["word_rows"]
        self.require_array(table, (len(table), table.shape[1]), "table")
        self.require_array(self.parameters["rarity"], (codes,), "rarity")
        self.require(words.shape == (codes,), "word_rows")
        self.require(0 <= words.min() <= words.max() < len(table), "word_rows")
        self.require(0 < len(self.parameters["pairs"]) <= len(table), "pairs")
        self.require(self.parameters["pairs"][-1] == codes**2, "pairs")  # a key that no pair has
        if (vectors := self.parameters["word_vectors"]) is not None:
            self.require_array(vectors, (codes, vectors.shape[1]), "word_vectors")


class Topics(Block):
    """How far the cosine of a text's content to each of the `centres` exceeds a `threshold`."""

    name = "topics"

    @property
    def width(self) -> int:
        return len(self.parameters["centres"])

    @cached_property
    def _cosines(self) -> LinearMap:
        return LinearMap(self.parameters["centres"].T)

    def margins(self, content: np.ndarray) -> np.ndarray:
        content = unit_rows(content - self.parameters["mean"], floor=1e-3)
        margins = self._cosines(content, np.float32(-self.parameters["threshold"]))
        return np.maximum(margins, 0, out=margins)

    def compute(self, batch: Batch) -> np.ndarray:
        return self.margins(np.asarray(batch.outputs[TextContent.name]))

    def check(self, layout: Layout) -> None:
        shape = (self.width, len(self.parameters["mean"]))
        self.require_array(self.parameters["centres"], shape, "centres")

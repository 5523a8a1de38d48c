"""Named columns for groups of categories that go together, so that rare ones keep a say."""

import numpy as np
from scipy.sparse import csr_array

from seqpress.embedding.block import Batch
from seqpress.embedding.linear import add_rows
from seqpress.embedding.named import DirectBlock
from seqpress.kernels.named import tf_idf
from seqpress.ragged import Layout, Ragged


def weighted_counts(events: Ragged, kept: list[int], rarity: np.ndarray) -> csr_array:
    """TF-IDF rows of length 1, over the first `kept` codes of each field."""
    codes = np.require(events.codes, requirements=["C", "W"])
    entries = tf_idf(codes, events.offsets, np.array(kept, np.int64), rarity)
    return csr_array(entries, shape=(len(events), len(rarity)))


class CategoryGroups(DirectBlock):
    """The `weighted_counts` of `kept` codes with their `rarity`, times `loadings`."""

    name = "category_groups"

    def compute(self, batch: Batch) -> np.ndarray:
        rows = weighted_counts(batch.events, self.parameters["kept"], self.parameters["rarity"])
        values = np.zeros((len(batch.events), self.width), np.float32)
        add_rows(self.parameters["loadings"], rows.indices, rows.data, rows.indptr, values)
        return self.standardised(values)

    def check(self, layout: Layout) -> None:
        super().check(layout)
        kept = self.parameters["kept"]
        self.require(len(kept) == len(layout.categories) and min(kept, default=0) >= 0, "kept")
        self.require_array(self.parameters["rarity"], (sum(kept),), "rarity")
        self.require_array(self.parameters["loadings"], (sum(kept), self.width), "loadings")

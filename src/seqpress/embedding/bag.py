"""A text's profile: its words, their spellings and its word pairs, reduced by one table."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, normalize

from seqpress.nn.layers import to_device
from seqpress.ragged import Ragged

# the commonest that the table has rows for; its columns
WORDS = 30_000
PAIRS = 12_000
WIDTH = 320
PAIR_WEIGHT = 0.7


def _rarity(counts: Any) -> np.ndarray:
    """The inverse document frequency of each column."""
    texts = np.bincount(counts.indices, minlength=counts.shape[1])
    return (np.log((counts.shape[0] + 1) / (texts + 1)) + 1).astype(np.float32)


def weighted_sum(
    table: Tensor, rows: np.ndarray, offsets: np.ndarray, weights: Tensor | None = None
) -> Tensor:
    """The unit-length sum of each text's rows of a table."""
    index, starts = (to_device(x, table.device).long() for x in (rows, offsets[:-1]))
    weights = None if weights is None else to_device(weights, table.device)[index]
    return normalize(embedding_bag(index, table, starts, mode="sum", per_sample_weights=weights))


class Bag(nn.Module):
    """Latent semantic analysis is linear in the counts, so each word and pair has one row."""

    slots: Tensor  # each code's row of the table; row 0 is zero, for all that have none
    pairs: Tensor  # ascending keys, then one that no pair has; pair i has row i + 1
    rarity: Tensor
    table: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.register_buffer("slots", torch.zeros(size, dtype=torch.int64))
        self.register_buffer("pairs", torch.tensor([size * size]))
        self.register_buffer("rarity", torch.ones(size))
        self.register_buffer("table", torch.zeros(1, WIDTH))

    def _keys(self, batch: Ragged) -> np.ndarray:
        """Each token with the one before it; the first token's key is no pair's."""
        codes = batch.codes[:, 0].astype(np.int64)
        return np.where(batch.steps == 0, -1, np.roll(codes, 1) * self.size + codes)

    def _rows(self, batch: Ragged) -> np.ndarray:
        """Two rows per token: its own, and its pair's."""
        keys = self._keys(batch)
        pairs = self.pairs.numpy()
        at = pairs.searchsorted(keys).clip(max=len(pairs) - 1)
        rows = self.slots.numpy()[batch.codes[:, 0]], np.where(pairs[at] == keys, at + 1, 0)
        return np.stack(rows, 1).ravel()

    def fit(self, data: Ragged, spellings: Any, rng: np.random.Generator) -> None:
        from scipy import sparse
        from sklearn.preprocessing import normalize as unit_rows
        from sklearn.utils.extmath import randomized_svd

        def counted(columns: np.ndarray, size: int) -> Any:
            entries = np.ones(len(columns), np.float32), (data.owners, columns)
            return sparse.csr_matrix(entries, (len(data), size)).sqrt()

        keys, counts = np.unique(self._keys(data)[data.steps > 0], return_counts=True)
        chosen = np.argsort(-counts, kind="stable")[: min(PAIRS, np.count_nonzero(counts > 1))]
        self.pairs = torch.from_numpy(np.r_[np.sort(keys[chosen]), self.size**2])
        words = counted(data.codes[:, 0], self.size)
        self.rarity = torch.from_numpy(_rarity(words))
        kept = np.argsort(self.rarity.numpy(), kind="stable")[:WORDS]
        self.slots[kept] = len(self.pairs) + torch.arange(len(kept))

        pairs = counted(self._rows(data)[1::2], len(self.pairs))
        pair_features = sparse.diags(
            _rarity(pairs) * (np.arange(len(self.pairs)) > 0) * PAIR_WEIGHT
        )
        word_features = sparse.diags(self.rarity.numpy()[kept]) @ spellings[kept]
        features = sparse.block_diag([pair_features, word_features], "csr", np.float32)
        texts = unit_rows(sparse.hstack([pairs, words[:, kept]], "csr") @ features)
        rank = min(WIDTH, *texts.shape)
        axes = randomized_svd(texts, rank, n_iter=2, random_state=int(rng.integers(2**32)))[2]
        self.table = torch.from_numpy(np.pad(features @ axes.T, ((0, 0), (0, WIDTH - rank))))

    def forward(self, batch: Ragged) -> Tensor:
        return weighted_sum(self.table, self._rows(batch), 2 * batch.offsets)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        # How many pairs recur is known only from the data.
        self.pairs, self.table = (torch.empty_like(state[prefix + x]) for x in ("pairs", "table"))
        super()._load_from_state_dict(state, prefix, *rest)

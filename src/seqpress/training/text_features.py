"""Fit the text blocks: a latent semantic analysis, and clusters of the texts."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.preprocessing import normalize as unit_rows
from sklearn.utils.extmath import randomized_svd
from torch.nn.functional import normalize

from seqpress.embedding.text_blocks import TextContent, Topics, pair_keys, pair_rows
from seqpress.preprocessing.tokens import CONTINUES, UNSPACED, Tokens
from seqpress.ragged import Ragged

WORDS = 30_000  # the commonest, which the table has rows for
PAIRS = 12_000
WIDTH = 320
PAIR_WEIGHT = 0.7
UNSPACED_PAIR_WEIGHT = 1.2  # two characters of Chinese are often one word
MARK_WEIGHT = 0.5  # of punctuation, and of the pieces that spell an unknown word
MARK = rf"^ ?\p{{P}}*$|^{CONTINUES}"
VECTOR_WEIGHT = 2.2
TOPICS = 1024
ROUNDS = 6
NEAR = 0.2  # the cosine below which a text has nothing to do with a topic


def rarity_of(counts: Any) -> np.ndarray:
    """The inverse document frequency of each column."""
    texts = np.bincount(counts.indices, minlength=counts.shape[1])
    return (np.log((counts.shape[0] + 1) / (texts + 1)) + 1).astype(np.float32)


def _root_counts(texts: Ragged, columns: np.ndarray, width: int) -> Any:
    entries = np.ones(len(columns), np.float32), (texts.owners, columns)
    return sparse.csr_matrix(entries, (len(texts), width)).sqrt()


def fit_content(texts: Ragged, tokens: Tokens, rng: np.random.Generator) -> TextContent:
    """Rare words, pairs and character n-grams weigh more."""
    (codes,) = tokens.layout.categories
    keys, counts = np.unique(pair_keys(texts, codes)[texts.steps > 0], return_counts=True)
    common = np.argsort(-counts, kind="stable")[: min(PAIRS, np.count_nonzero(counts > 1))]
    pairs = np.r_[np.sort(keys[common]), codes**2]
    pair_counts = _root_counts(texts, pair_rows(texts, codes, pairs), len(pairs))
    is_unspaced = tokens.matching(f"[{UNSPACED}]")[np.stack(np.divmod(pairs[:-1], codes))].all(0)
    pair_weights = np.r_[0, np.where(is_unspaced, UNSPACED_PAIR_WEIGHT, PAIR_WEIGHT)]
    pair_weights *= rarity_of(pair_counts)

    word_counts = _root_counts(texts, texts.codes[:, 0], codes)
    rarity = rarity_of(word_counts)
    words = np.argsort(rarity, kind="stable")[:WORDS]
    word_rows = np.zeros(codes, np.int64)
    word_rows[words] = len(pairs) + np.arange(len(words))

    word_weights = rarity * np.where(tokens.matching(MARK), MARK_WEIGHT, 1)
    spellings = tokens.spellings()
    spellings = unit_rows(spellings @ sparse.diags(rarity_of(word_counts @ spellings)))

    parts = [sparse.diags(pair_weights), (sparse.diags(word_weights) @ spellings)[words]]
    features = sparse.block_diag(parts, "csr", np.float32)
    rows = unit_rows(sparse.hstack([pair_counts, word_counts[:, words]], "csr") @ features)
    rank = min(WIDTH, *rows.shape)
    axes = randomized_svd(rows, rank, n_iter=4, random_state=int(rng.integers(2**32)))[2]
    return TextContent(
        table=np.ascontiguousarray(np.pad(features @ axes.T, ((0, 0), (0, WIDTH - rank)))),
        word_rows=word_rows,
        pairs=pairs,
        rarity=rarity,
        word_vectors=None,
        vector_weight=VECTOR_WEIGHT,
    )


def fit_topics(content: np.ndarray, rng: np.random.Generator) -> Topics:
    """Spherical k-means. A centre that wins no text is zero from then on."""
    texts = torch.from_numpy(content)
    mean = texts.mean(0)
    texts = normalize(texts - mean)
    centres = texts[rng.permutation(len(texts))[:TOPICS]]
    for _ in range(ROUNDS):
        nearest = (texts @ centres.T).argmax(1)
        centres = normalize(torch.zeros_like(centres).index_add_(0, nearest, texts))
    padded = np.pad(centres.numpy(), ((0, TOPICS - len(centres)), (0, 0)))
    return Topics(mean=mean.numpy(), centres=padded, threshold=NEAR)

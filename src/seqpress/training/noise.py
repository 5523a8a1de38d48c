"""What denoising undoes: crops, masks and deletions, all drawn from the fit's own generator."""

import numpy as np

from seqpress.ragged import Layout, Ragged


def stretches(
    lengths: np.ndarray, longest: int, rng: np.random.Generator, least: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Starts and lengths of one stretch per sequence, covering a share from `least` to 1 of it."""
    kept = np.ceil(np.minimum(lengths, longest) * rng.uniform(least, 1, len(lengths))).astype(int)
    return rng.integers(lengths - kept + 1), kept


def corrupt(
    batch: Ragged, layout: Layout, rate: float, rng: np.random.Generator
) -> tuple[Ragged, np.ndarray]:
    """Delete some events, and mask some fields of the rest, which also trains "unknown".

    Also returns which events are left.
    """
    if rate == 0:
        return batch, np.ones(len(batch.codes), bool)
    left = (rng.random(len(batch.codes)) >= rate) | (batch.steps == 0)
    batch = batch.keep(left)
    np.copyto(batch.codes, layout.unknown, where=rng.random(batch.codes.shape) < rate)
    numbers = batch.numbers[:, : layout.decoded]
    numbers[rng.random(numbers.shape) < rate] = np.nan
    return batch, left


def hide(batch: Ragged, rate: float, rng: np.random.Generator) -> np.ndarray | bool:
    """Which events the decoder may not read. Some sequences lose nearly all, some nearly none."""
    if rate in (0, 1):
        return bool(rate)
    return rng.random(len(batch.codes)) < rng.beta(rate, 1 - rate, len(batch))[batch.owners]


def reword(batch: Ragged, corpus: Ragged, rate: float, rng: np.random.Generator) -> Ragged:
    """New texts from old: about `rate` of the tokens give way to others from the corpus."""
    replaced = rng.random(len(batch.codes)) < rng.uniform(0, 2 * rate, len(batch))[batch.owners]
    count = np.count_nonzero(replaced)
    # The rarest of a few draws, since it is the rare tokens that lack examples.
    batch.codes[replaced] = corpus.codes[rng.integers(len(corpus.codes), size=(2, count))].max(0)
    return batch

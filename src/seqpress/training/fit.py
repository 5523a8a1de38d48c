"""What an estimator hands to training, and what it gets back."""

from typing import NamedTuple, Protocol

import numpy as np
import torch

from seqpress.embedding.embedder import Embedder
from seqpress.nn.stored import StoredNetwork
from seqpress.ragged import Layout, Ragged, RaggedDict, TextEvents
from seqpress.training.loop import Callback, TrainConfig


class TrainingData(NamedTuple):
    """Training sequences, then from `split` on validation ones. None is empty."""

    layout: Layout
    sequences: Ragged
    split: int
    size: int  # the sequences before a validation set that the user gave

    @property
    def fitted(self) -> Ragged:
        """The sequences that scales and projections are fitted on."""
        return self.sequences.take(slice(self.size))


class JointData(NamedTuple):
    """The same entities in every table: one sample, and one validation split."""

    inputs: RaggedDict
    split: int
    size: int
    labels: np.ndarray | None = None  # (size, outputs): one-hot or one number; NaN where unknown
    label_weight: float = 0.0
    earlier_vectors: np.ndarray | None = None  # of the first entities, by the continued model

    def table(self, name: str, layout: Layout) -> TrainingData:
        """Of the entities that have rows in it."""
        sequences = self.inputs[name]
        present = np.flatnonzero(sequences.lengths)
        size = int(present.searchsorted(self.size))
        split = int(present.searchsorted(self.split)) or size
        sequences = sequences.gather(slice(None), sequences.lengths[present])
        return TrainingData(layout, sequences, split, size)


class Fitted(NamedTuple):
    embedder: Embedder
    networks: dict[str, StoredNetwork]  # a decoder for each table
    category_vectors: dict[str, list[np.ndarray]] | None = None  # by table, once training is over


def arrays_of(sequences: Ragged) -> list[np.ndarray]:
    texts = arrays_of(sequences.texts) if isinstance(sequences, TextEvents) else []
    return [sequences.codes, sequences.numbers, sequences.offsets, *texts]


class Fit(Protocol):
    """One run of training."""

    earlier: Fitted | None  # the model that it continues

    def arrays(self) -> list[np.ndarray]:
        """All that it learns from."""

    def run(self, config: TrainConfig, device: torch.device, callback: Callback) -> None: ...

    def export(self) -> Fitted:
        """A complete model, as training stands. It may share memory with the networks."""

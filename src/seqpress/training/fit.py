"""What an estimator hands to training, and what it gets back."""

from typing import NamedTuple, Protocol

import numpy as np
import torch

from seqpress.embedding.embedder import Embedder
from seqpress.nn.stored import StoredNetwork
from seqpress.ragged import Layout, Ragged
from seqpress.training.loop import Callback, TrainConfig


class TrainingData(NamedTuple):
    """Training sequences, then from `split` on validation ones. None is empty."""

    layout: Layout
    sequences: Ragged
    split: int
    size: int  # the sequences before a validation set that the user gave
    labels: np.ndarray | None = None  # (size, outputs): one-hot or one number; NaN where unknown
    label_weight: float = 0.0

    @property
    def fitted(self) -> Ragged:
        """The sequences that scales and projections are fitted on."""
        return self.sequences.take(slice(self.size))

    @property
    def arrays(self) -> list[np.ndarray]:
        arrays = [self.sequences.codes, self.sequences.numbers, self.sequences.offsets]
        return arrays if self.labels is None else [*arrays, self.labels]


class Fitted(NamedTuple):
    embedder: Embedder
    network: StoredNetwork


class Fit(Protocol):
    """One run of training."""

    data: TrainingData
    earlier: Fitted | None  # the model that it continues

    def run(self, config: TrainConfig, device: torch.device, callback: Callback) -> None: ...

    def export(self) -> Fitted:
        """A complete model, as training stands. It may share memory with the networks."""

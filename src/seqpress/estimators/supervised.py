"""A classifier and a regressor that start from a dense autoencoder's encoder."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
)
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

from seqpress.errors import SeqpressError
from seqpress.estimators import parameters
from seqpress.estimators.dense import DenseAutoencoder
from seqpress.estimators.documentation import documented
from seqpress.estimators.parameters import seed_of
from seqpress.io.tensors import without_tensors
from seqpress.nn.layers import dropout, resolve_device
from seqpress.training.checkpoints import CheckpointCallback
from seqpress.training.loop import TrainConfig, train_on_split

VALIDATED = 2048
HEAD_GAIN = 10.0  # scales the new layer's outputs, so that it learns faster than the encoder moves

TUNING = {
    "autoencoder": "The `DenseAutoencoder` to start from. It is never changed. If it is not fitted "
    "yet, a copy is first fitted on `X`.",
    "dropout": "The dropout rate on the input of each encoder layer.",
    "max_steps": "The number of fine-tuning steps.",
    "validation_fraction": "The share of labels that is held out to choose the best weights.",
}


class FineTuned(BaseEstimator):
    """`autoencoder` is never changed. If it is not fitted yet, a copy is first fitted on `X`."""

    def __init__(
        self,
        autoencoder: DenseAutoencoder | None = None,
        *,
        dropout: float = 0.2,
        learning_rate: float = 0.0003,
        weight_decay: float = 0.01,
        batch_size: int = 64,
        max_steps: int = 600,
        validation_fraction: float = 0.0,
        random_state: Any = 0,
        device: str = "auto",
        verbose: bool = False,
    ) -> None:
        self.autoencoder = autoencoder
        self.dropout = dropout
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_steps = max_steps
        self.validation_fraction = validation_fraction
        self.random_state = random_state
        self.device = device
        self.verbose = verbose

    def __sklearn_clone__(self) -> Self:
        """A clone, as cross-validation makes, keeps the pretraining."""
        return type(self)(**copy.deepcopy(self.get_params(deep=False)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def n_features_in_(self) -> int:
        return self.autoencoder_.n_features_in_

    def _labels(self, y: Any, dtype: Any) -> np.ndarray:
        if y is None:
            raise SeqpressError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        labels = column_or_1d(without_tensors(y), warn=True)
        return check_array(labels, dtype=dtype, ensure_2d=False, input_name="y")

    def _pretrained(self, X: Any) -> DenseAutoencoder:
        """A fitted copy of the autoencoder. A device that is named here holds for it too."""
        given = self.autoencoder
        if given is None:
            given = DenseAutoencoder(random_state=self.random_state, verbose=self.verbose)
        is_fitted = hasattr(given, "network_")
        autoencoder = copy.deepcopy(given) if is_fitted else clone(given)
        if self.device != "auto":
            autoencoder.set_params(device=self.device)
        return autoencoder if is_fitted else autoencoder.fit(X)

    def _tune(
        self, X: Any, targets: Tensor, outputs: int, loss: Callable[[Tensor, Tensor], Tensor]
    ) -> Self:
        parameters.check(self.get_params(deep=False))
        device = resolve_device(self.device)
        rng = np.random.default_rng(seed_of(self.random_state))
        start = self._pretrained(X)
        inputs = torch.from_numpy(start.network_inputs(X))
        check_consistent_length(inputs, targets)
        order = rng.permutation(len(inputs))
        inputs = inputs[order].to(device)
        targets = targets[order].to(device)
        width = start.network_.config.widths[-1]
        head = nn.utils.skip_init(nn.Linear, width, outputs, dtype=torch.float32)
        for parameter in head.parameters():
            nn.init.zeros_(parameter)  # so that the first steps do not scramble what was learned
        network = nn.Sequential(*start.network_.build("cpu").encoder(), head).to(device)

        def batch_loss(rows: np.ndarray, rng: np.random.Generator, training: bool) -> Tensor:
            x = inputs[rows]
            for index, layer in enumerate(network):
                thinned = index < len(network) - 1 and isinstance(layer, nn.Linear) and training
                x = layer(dropout(x, self.dropout, rng) if thinned else x)
            return loss(x * HEAD_GAIN, targets[rows])

        held_out = min(int(self.validation_fraction * len(inputs)), VALIDATED)
        config = TrainConfig(
            steps=self.max_steps,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            weight_decay=self.weight_decay,
            validate_every=100 if held_out else max(self.max_steps, 1),
        )
        with CheckpointCallback(self.verbose) as callback:
            train_on_split(
                stage="fine-tuning",
                module=network,
                loss=batch_loss,
                split=len(inputs) - held_out,
                examples=len(inputs),
                config=config,
                rng=rng,
                callback=callback,
            )
        self.autoencoder_ = start
        self.network_ = network.cpu().double()
        self.history_ = callback.history
        callback.pass_on_signal()
        return self

    @torch.no_grad()
    def _outputs(self, X: Any) -> Tensor:
        check_is_fitted(self)
        inputs = torch.from_numpy(self.autoencoder_.network_inputs(X))
        return torch.cat([self.network_(part.double()) for part in inputs.split(4096)]) * HEAD_GAIN


@documented(**TUNING)
class PretrainedClassifier(ClassifierMixin, FineTuned):
    """Fine-tunes a dense autoencoder's encoder, and a new output layer, on class labels."""

    def fit(self, X: Any, y: Any) -> Self:
        """Learn to predict `y` from `X`, which is a matrix or a table."""
        labels = self._labels(y, None)
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        self._tune(X, torch.from_numpy(codes), len(classes), cross_entropy).classes_ = classes
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """For each row of `X`, the probability of each of `classes_`."""
        return self._outputs(X).softmax(1).numpy()

    def predict(self, X: Any) -> np.ndarray:
        """The prediction for each row of `X`."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]


@documented(**TUNING)
class PretrainedRegressor(RegressorMixin, FineTuned):
    """Fine-tunes a dense autoencoder's encoder, and a new output layer, on a number."""

    def fit(self, X: Any, y: Any) -> Self:
        """Learn to predict `y` from `X`, which is a matrix or a table."""
        targets = self._labels(y, np.float64)
        mean = targets.mean()
        unit = targets.std() or 1.0
        self._tune(X, torch.from_numpy((targets[:, None] - mean) / unit).float(), 1, mse_loss)
        self.target_mean_ = mean
        self.target_unit_ = unit
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The prediction for each row of `X`."""
        return self._outputs(X)[:, 0].numpy() * self.target_unit_ + self.target_mean_

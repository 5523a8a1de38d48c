"""Open a model file."""

import os
from typing import Any

import torch

from seqpress import storage
from seqpress.errors import SeqpressError
from seqpress.estimators import parameters
from seqpress.estimators.base import seeded
from seqpress.estimators.dense import DenseAutoencoder
from seqpress.estimators.sequence import SequenceAutoencoder
from seqpress.estimators.text import TextAutoencoder

ESTIMATORS = {
    estimator.__name__: estimator
    for estimator in (SequenceAutoencoder, TextAutoencoder, DenseAutoencoder)
}


def load(path: str | os.PathLike[str], *, device: str = "auto", verbose: bool = True) -> Any:
    """Load a saved model onto `device`. No code from the file is run."""
    content = storage.read(path)
    try:
        model = ESTIMATORS[content["estimator"]](
            **content["parameters"], device=device, verbose=verbose
        )
        parameters.check(model.get_params())
        with seeded(0):
            model._rebuild(content["state"])
        model.network_.load_state_dict(
            {k: torch.from_numpy(x) for k, x in content["weights"].items()}
        )
        model._network()
        model.history_ = content["history"]
    except (KeyError, TypeError, RuntimeError) as error:
        raise SeqpressError(
            f"{path} holds a model that this seqpress cannot use: {error}"
        ) from error
    return model

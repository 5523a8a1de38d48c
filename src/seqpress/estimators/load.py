"""Open a model file."""

import os

from seqpress import storage
from seqpress.errors import SeqpressError
from seqpress.estimators import parameters
from seqpress.estimators.sequence import SequenceAutoencoder

ESTIMATORS = {estimator.__name__: estimator for estimator in (SequenceAutoencoder,)}


def load(
    path: str | os.PathLike[str], *, device: str = "auto", verbose: bool = True
) -> SequenceAutoencoder:
    """Load a saved model onto `device`. No code from the file is run."""
    content = storage.read(path)
    try:
        model = ESTIMATORS[content["estimator"]](
            **content["parameters"], device=device, verbose=verbose
        )
        parameters.check(model.get_params())
        model._restore(content["state"])
        model.history_ = content["history"]
    except (KeyError, TypeError, RuntimeError) as error:
        raise SeqpressError(
            f"{path} holds a model that this seqpress cannot use: {error}"
        ) from error
    return model

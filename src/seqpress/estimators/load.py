"""Open a model file."""

import math
import os
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from seqpress.errors import SeqpressError
from seqpress.estimators import parameters
from seqpress.estimators.base import resolve_device, seeded
from seqpress.estimators.dense import DenseAutoencoder
from seqpress.estimators.sequence import SequenceAutoencoder
from seqpress.estimators.text import TextAutoencoder
from seqpress.persistence import migrations, model_file

ESTIMATORS = {
    estimator.__name__: estimator
    for estimator in (SequenceAutoencoder, TextAutoencoder, DenseAutoencoder)
}


class Allowance(TorchFunctionMode):
    """Refuses to build a network far larger than the weights that are there to fill it."""

    def __init__(self, values: int) -> None:
        super().__init__()
        self.left = values

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in (torch.empty, torch.zeros, torch.ones, torch.randn, torch.full):
            shape = args[0] if isinstance(args[0], tuple) else args
            self.left -= math.prod(shape)
            if self.left < 0:
                raise ValueError("its weights are too few for its architecture")
        return function(*args, **kwargs or {})


def load(path: str | os.PathLike[str], *, device: str = "auto", verbose: bool = True) -> Any:
    """Load a saved model of any kind onto `device`. No code from the file is run."""
    resolve_device(device)
    content = model_file.read(path)
    try:
        migrations.upgrade_state(content)
        estimator = ESTIMATORS[content["estimator"]]
        model = estimator(**content["parameters"], device=device, verbose=verbose)
        parameters.check(model.get_params())
        weights = {name: torch.from_numpy(x) for name, x in content["weights"].items()}
        with seeded(0), Allowance(4 * sum(x.numel() for x in weights.values()) + 2**24):
            model._rebuild(content["state"])
        migrations.upgrade_weights(content, model.network_, weights)
        model.network_.load_state_dict(weights)
        model.history_ = content["history"]
        model.fitted_parameters_ = model._stored_parameters()
    except Exception as error:  # the checksum held, so this is a file that seqpress did not write
        cause = " ".join(str(error).split())[:300]
        raise SeqpressError(
            f"{path} holds a model that this seqpress cannot use: {cause}"
        ) from error
    model._network()
    return model

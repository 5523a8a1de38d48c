"""Open a model file."""

import os
from typing import Any

from seqpress.errors import SeqpressError
from seqpress.estimators import parameters
from seqpress.estimators.base import Autoencoder
from seqpress.estimators.dense import DenseAutoencoder
from seqpress.estimators.documentation import documented
from seqpress.estimators.sequence import SequenceAutoencoder
from seqpress.estimators.text import TextAutoencoder
from seqpress.persistence import migrations, model_file

ESTIMATORS: dict[str, type[Autoencoder]] = {
    "SequenceAutoencoder": SequenceAutoencoder,
    "TextAutoencoder": TextAutoencoder,
    "DenseAutoencoder": DenseAutoencoder,
}


@documented(path="The file that `save` wrote.")
def load(path: str | os.PathLike[str], *, device: str = "auto", verbose: bool = True) -> Any:
    """Load a saved model of any kind. No code from the file is run, and PyTorch is not needed."""
    parameters.check({"device": device})
    content = model_file.read(path)
    if "segments" in content:
        raise SeqpressError(f"{path} holds segments, and no model. Open it with Segments.load.")
    try:
        content = migrations.upgrade(content)
        return ESTIMATORS[content["estimator"]].from_stored(content, device, verbose)
    except Exception as error:  # the checksum held, so this is a file that seqpress did not write
        cause = " ".join(str(error).split())[:300]
        raise SeqpressError(
            f"{path} holds a model that this seqpress cannot use: {cause}"
        ) from error

"""Turn event logs, series, texts and flat tables into fixed-length vectors, without labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from seqpress.errors import SeqpressError

if TYPE_CHECKING:
    from seqpress.analysis.curves import curve_experiment
    from seqpress.data.writers import check_outputs, write_vectors
    from seqpress.estimators.dense import DenseAutoencoder
    from seqpress.estimators.load import load
    from seqpress.estimators.sequence import SequenceAutoencoder
    from seqpress.estimators.supervised import PretrainedClassifier, PretrainedRegressor
    from seqpress.estimators.text import TextAutoencoder

__all__ = [
    "DenseAutoencoder",
    "PretrainedClassifier",
    "PretrainedRegressor",
    "SeqpressError",
    "SequenceAutoencoder",
    "TextAutoencoder",
    "check_outputs",
    "curve_experiment",
    "load",
    "write_vectors",
]

# Imported on first use, so that `seqpress --help` does not wait for torch.
_HOMES = {
    "DenseAutoencoder": "estimators.dense",
    "PretrainedClassifier": "estimators.supervised",
    "PretrainedRegressor": "estimators.supervised",
    "SequenceAutoencoder": "estimators.sequence",
    "TextAutoencoder": "estimators.text",
    "check_outputs": "data.writers",
    "curve_experiment": "analysis.curves",
    "load": "estimators.load",
    "write_vectors": "data.writers",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'seqpress' has no attribute {name!r}")
    return getattr(import_module(f"seqpress.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

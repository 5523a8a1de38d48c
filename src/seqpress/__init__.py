"""Turn event logs and numeric series into fixed-length vectors, without labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from seqpress.errors import SeqpressError

if TYPE_CHECKING:
    from seqpress.estimators.load import load
    from seqpress.estimators.sequence import SequenceAutoencoder

__all__ = ["SeqpressError", "SequenceAutoencoder", "load"]

# Imported on first use, so that `seqpress --help` does not wait for torch.
_HOMES = {"SequenceAutoencoder": "estimators.sequence", "load": "estimators.load"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'seqpress' has no attribute {name!r}")
    return getattr(import_module(f"seqpress.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

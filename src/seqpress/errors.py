"""The error that a user can act on."""

from collections.abc import Iterable
from importlib import import_module
from itertools import islice
from types import ModuleType


class SeqpressError(ValueError):
    """Bad input, settings or model file. The message names the cause."""


def listing(names: Iterable[object], most: int = 12) -> str:
    """Quote a few names for a message."""
    first = [f'"{str(name)[:60]}"' for name in islice(names, most + 1)]
    return ", ".join(first[:most]) + (", ..." if len(first) > most else "")


def missing_package(module: str, purpose: str) -> SeqpressError:
    package = {"faiss": "faiss-cpu"}.get(module, module)
    return SeqpressError(
        f'{purpose} needs the package "{package}", which a scoring-only install leaves out. '
        f'Run "pip install {package}", or install all of seqpress with "pip install ." in a clone.'
    )


def require(package: str, purpose: str) -> ModuleType:
    """Import a package that only the whole product installs."""
    try:
        return import_module(package)
    except ImportError as error:
        raise missing_package(package.partition(".")[0], purpose) from error

"""The error that a user can act on."""

from collections.abc import Iterable
from itertools import islice


class SeqpressError(ValueError):
    """Bad input, settings or model file. The message names the cause."""


def listing(names: Iterable[object], most: int = 12) -> str:
    """Quote a few names for a message."""
    first = [f'"{str(name)[:60]}"' for name in islice(names, most + 1)]
    return ", ".join(first[:most]) + (", ..." if len(first) > most else "")

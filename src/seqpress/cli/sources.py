"""The inputs of a command: the files of one table, or NAME=FILE for each of several."""

import glob
import re
from pathlib import Path
from typing import Any, NamedTuple

import seqpress
from seqpress.cli.settings import READ
from seqpress.errors import SeqpressError, listing


class Sources(NamedTuple):
    data: Any  # as the library takes it
    paths: list[Path]


def _split(argument: str) -> tuple[str | None, Path]:
    """A partition's folder, such as day=2024-06-01, is a path too."""
    named = re.fullmatch(r"(\w[\w -]*)=(.+)", argument)
    if not named or Path(argument).exists() or glob.glob(argument, recursive=True):  # noqa: PTH207
        return None, Path(argument)
    return named[1], Path(named[2])


def sources_of(arguments: list[str], settings: dict[str, Any]) -> Sources:
    pairs = list(map(_split, arguments))
    paths = [path for _, path in pairs]
    tables: dict[str, list[Path]] = {}
    for name, path in pairs:
        if name:
            tables.setdefault(name, []).append(path)
    if tables and (unnamed := [path for name, path in pairs if not name]):
        raise SeqpressError(
            f"{listing(unnamed)} has no table's name, and other inputs do. Write NAME=FILE for "
            "each. For several files, repeat the name, or quote a glob."
        )
    if not (paths and READ in settings):
        return Sources(tables or paths, paths)
    opened = {name: seqpress.read(x, **settings[READ]) for name, x in tables.items()}
    return Sources(opened or seqpress.read(paths, **settings[READ]), paths)

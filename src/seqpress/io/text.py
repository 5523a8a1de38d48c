"""Read text a block at a time, so that a large file needs little memory."""

import io
from collections.abc import Iterator
from pathlib import Path

from seqpress.io.archives import BLOCK, open_bytes
from seqpress.scratch import Workspace


def open_text(
    source: Path | bytes, encoding: str | None, newline: str | None = None
) -> io.TextIOWrapper:
    return io.TextIOWrapper(open_bytes(source), encoding or "utf-8-sig", newline=newline)


def check_decoded(text: str) -> None:
    """UTF-16 without its mark passes for UTF-8, with a NUL beside every Latin letter."""
    if text.count("\0", 0, 1000) > min(len(text), 1000) / 5:
        raise UnicodeError


def line_blocks(source: Path | bytes, encoding: str | None = None) -> Iterator[str]:
    """Whole lines, with their endings as they are and without a byte-order mark."""
    with open_text(source, encoding, "") as file:
        block = file.read(BLOCK).removeprefix("\ufeff")
        check_decoded(block)
        while block:
            yield block + file.readline()
            block = file.read(BLOCK)


def as_utf8(source: Path | bytes, encoding: str | None, workspace: Workspace) -> Path | bytes:
    if encoding is None:
        return source
    return workspace.keep(block.encode() for block in line_blocks(source, encoding))

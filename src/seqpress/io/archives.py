"""Unpack compressed files and zip archives, a block at a time."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from seqpress.errors import listing
from seqpress.io.paths import is_data_file
from seqpress.scratch import Workspace

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

BLOCK = 2**22
FREE_BYTES = 2**28  # that anything may unpack to
RATIO = 200  # of unpacked to packed bytes, beyond those
ZIP = b"PK\x03\x04"
FAILURES = (
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    zipfile.BadZipFile,
    NotImplementedError,
)


OPENERS: dict[tuple[bytes, ...], Callable[[IO[bytes]], Any]] = {
    (b"\x1f\x8b",): gzip.open,
    tuple(b"BZh%d1AY" % level for level in range(1, 10)): bz2.open,
    (b"\xfd7zXZ\0",): lzma.open,
    (b"\x28\xb5\x2f\xfd",): zstd.open,
}


def open_bytes(source: Path | bytes) -> IO[bytes]:
    return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")


def first_bytes(source: Path | bytes, count: int = 512) -> bytes:
    with open_bytes(source) as file:
        return file.read(count)


def _check_size(unpacked: int, packed: int) -> None:
    if unpacked > FREE_BYTES + RATIO * packed:
        raise ValueError(
            f"it unpacks to over {RATIO} times its size, and the limit is that plus "
            f"{FREE_BYTES >> 20} MB. If it is sound, unpack it first"
        )


def _blocks(source: Path | bytes, opener: Callable[[IO[bytes]], Any]) -> Iterator[bytes]:
    unpacked = 0
    with open_bytes(source) as raw, opener(raw) as stream:
        while block := stream.read(BLOCK):
            unpacked += len(block)
            _check_size(unpacked, raw.tell())
            yield block


def decompressed(source: Path | bytes, workspace: Workspace) -> Path | bytes:
    """The source itself, unless it is gzip, bzip2, xz or zstd."""
    start = first_bytes(source)
    opener = next((x for signs, x in OPENERS.items() if start.startswith(signs)), None)
    return workspace.keep(_blocks(source, opener)) if opener else source


def zip_members(source: Path | bytes, workspace: Workspace) -> dict[str, Path | bytes] | None:
    """The data files of a zip archive, by name. None for anything else, or for a workbook."""
    if not first_bytes(source).startswith(ZIP):
        return None
    with open_bytes(source) as raw, zipfile.ZipFile(raw) as archive:
        infos = sorted(archive.infolist(), key=lambda x: x.filename)
        _check_size(sum(x.file_size for x in infos), raw.seek(0, io.SEEK_END))
        if "[Content_Types].xml" in archive.namelist():
            return None
        members = {}
        for info in infos:
            if not info.is_dir() and is_data_file(PurePosixPath(info.filename)):
                if info.flag_bits & 1:
                    raise ValueError("it is a zip archive with a password. Unpack it first")
                with archive.open(info) as member:
                    members[info.filename] = workspace.keep(iter(partial(member.read, BLOCK), b""))
    if not members:
        raise ValueError(f"this zip archive holds no table, only {listing(archive.namelist(), 3)}")
    return members

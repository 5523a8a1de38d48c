"""Temporary files: drafts of outputs, and working folders.

The process that owns one holds a lock on it, which the system releases however the process ends.
An unlocked one therefore belongs to a process that was killed, and the next run removes it.
"""

import os
import re
import shutil
import sys
import tempfile
import uuid
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from seqpress import remote
from seqpress.errors import SeqpressError

if sys.platform != "win32":
    import fcntl

IN_MEMORY = 2**26  # bytes of a workspace
DRAFT_PATTERN = ".seqpress-" + "[0-9a-f]" * 32 + ".tmp"


def _create_locked(folder: Path) -> BinaryIO:
    """A new draft. Windows needs no lock, since it refuses to delete an open file."""
    while True:
        path = folder / f".seqpress-{uuid.uuid4().hex}.tmp"
        file = path.open("xb")
        if sys.platform != "win32":
            with suppress(OSError):  # a file system without locks; nothing is removed there
                fcntl.flock(file, fcntl.LOCK_EX)
        if path.exists():
            return file
        file.close()  # another run removed it just before it was locked


def _remove_if_abandoned(draft: Path) -> bool:
    with suppress(OSError):
        if sys.platform == "win32":
            draft.unlink()
            return True
        if draft.lstat().st_uid == os.getuid() and draft.is_file():
            with draft.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                draft.unlink()
            return True
    return False


def remove_abandoned_folders() -> None:
    """Remove the working folders of killed runs. Each is named after the draft that locks it."""
    with suppress(OSError):
        for draft in Path(tempfile.gettempdir()).glob(DRAFT_PATTERN):
            _remove_abandoned(draft)


def _folder_of(draft: Path) -> Path:
    return draft.with_name(draft.stem.removeprefix("."))


def _remove_abandoned(draft: Path) -> None:
    if _remove_if_abandoned(draft):
        shutil.rmtree(_folder_of(draft), ignore_errors=True)


def _remove_folder(folder: Path, lock: BinaryIO) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    lock.close()
    Path(lock.name).unlink(missing_ok=True)


class WorkingFolder:
    """A private folder in TMPDIR, which lasts as long as this object."""

    def __init__(self) -> None:
        remove_abandoned_folders()
        lock = _create_locked(Path(tempfile.gettempdir()))
        self.path = _folder_of(Path(lock.name))
        self.remove = weakref.finalize(self, _remove_folder, self.path, lock)
        self.path.mkdir(mode=0o700)

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *details: object) -> None:
        self.remove()


class Workspace:
    """Local copies of inputs, downloaded or unpacked. They last as long as this object."""

    def __init__(self) -> None:
        self._folder: WorkingFolder | None = None
        self._names = count()
        self.room = IN_MEMORY
        self._origins: dict[str, str] = {}  # from a folder of downloads to their scheme

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy in another process owns nothing."""
        return type(self), ()

    def _new_path(self) -> Path:
        self._folder = self._folder or WorkingFolder()
        return self._folder.path / str(next(self._names))

    def local(self, source: str | os.PathLike[str]) -> str | os.PathLike[str]:
        """A source itself, or else its download."""
        if not (url := remote.remote_url(source)):
            return source
        folder = self._new_path()
        self._origins[f"{folder}{os.sep}"] = url[: url.index("//") + 2]
        return remote.download(url, folder)

    def as_given(self, text: object) -> str:
        """With each download's address in place of its local path."""
        words = str(text)
        for folder, scheme in self._origins.items():
            words = words.replace(folder, scheme)
        return words

    @contextmanager
    def naming_origins(self) -> Iterator[None]:
        try:
            yield
        except SeqpressError as error:
            error.args = (self.as_given(error),)
            raise

    def keep(self, blocks: Iterable[bytes]) -> Path | bytes:
        """In memory if they are few, and else in a file."""
        others = iter(blocks)
        first = bytearray()
        for block in others:
            first += block
            if len(first) > self.room:
                break
        else:
            self.room -= len(first)
            return bytes(first)
        path = self._new_path()
        with path.open("wb") as file:
            for block in chain([bytes(first)], others):
                with writing_to(path):
                    file.write(block)
        return path


@contextmanager
def writing_to(path: str | os.PathLike[str]) -> Iterator[None]:
    """Report a failed write as an OSError that names `path`. Polars gives its number as text."""
    try:
        yield
    except (OSError, pl.exceptions.PolarsError) as error:
        if found := re.search(r"\(os error (\d+)\)", str(error)):
            number = int(found[1])
            raise OSError(number, os.strerror(number), str(path)) from error
        if isinstance(error, OSError) and not _names_another_file(error):
            raise OSError(error.errno, error.strerror or str(error), str(path)) from error
        raise


def _names_another_file(error: OSError) -> bool:
    return bool(error.filename) and not Path(str(error.filename)).match(DRAFT_PATTERN)


@contextmanager
def _draft(path: str | os.PathLike[str]) -> Iterator[tuple[BinaryIO, Path]]:
    """A new file beside the target, which is gone afterwards unless it has been renamed."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise SeqpressError(f"Cannot write {path}: it is not an ordinary file.")
    with writing_to(path):
        for draft in target.parent.glob(DRAFT_PATTERN):
            _remove_abandoned(draft)
        file = _create_locked(target.parent)
        try:
            with file:
                yield file, target
        finally:
            with suppress(OSError):
                Path(file.name).unlink()


def check_replaceable(path: str | os.PathLike[str]) -> None:
    if url := remote.remote_url(path):
        return remote.check_bucket(url)
    with _draft(path):
        pass


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only once the writing has succeeded."""
    if url := remote.remote_url(path):
        with WorkingFolder() as folder:
            with writing_to(folder), Path(folder, "draft").open("wb") as draft:
                yield draft
            remote.upload(Path(draft.name), url)
        return
    with _draft(path) as (file, target):
        if target.exists():
            shutil.copymode(target, file.name)
        yield file
        file.flush()
        os.fsync(file.fileno())
        if sys.platform == "win32":  # elsewhere the lock must last until the rename
            file.close()
        Path(file.name).replace(target)

"""Objects in S3, Google Cloud Storage and Azure, through fsspec. They pass through local files."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from seqpress.errors import SeqpressError

EXTRAS = {"s3": "s3fs", "gs": "gcsfs", "az": "adlfs"}
ALIASES = {"s3a": "s3", "gcs": "gs", "abfs": "az", "abfss": "az"}
# A `Path` keeps one of the two slashes.
URL = re.compile(rf"({'|'.join([*EXTRAS, *ALIASES])}):/+(.*)", re.DOTALL)
CREDENTIAL = re.compile(
    r"^[^/]*:.*@|[?&](sig|signature|token|x-amz-|x-goog-)[\w-]*=", re.IGNORECASE
)


def remote_url(path: str | os.PathLike[str]) -> str | None:
    """None for a local path."""
    if not (found := URL.fullmatch(os.fspath(path))):
        return None
    if CREDENTIAL.search(found[2]):
        raise SeqpressError(
            f"An address that starts with {found[1]}:// holds a credential. Leave that out, and "
            "set it in the environment or in the store's usual configuration."
        )
    return f"{found[1]}://{found[2]}"


def shown(path: str | os.PathLike[str]) -> str:
    return remote_url(path) or str(path)


@contextmanager
def _store(url: str, verb: str) -> Iterator[tuple[Any, str]]:
    """The file system, and the path in it. A store's own message may quote a key, so it is lost."""
    scheme = url.partition(":")[0]
    scheme = ALIASES.get(scheme, scheme)
    try:
        import fsspec

        store, path = fsspec.url_to_fs(url, use_listings_cache=False)
        yield store, path
    except SeqpressError:
        raise
    except ImportError:
        raise SeqpressError(
            f'{scheme}:// needs the extra "{scheme}": pip install {EXTRAS[scheme]}'
        ) from None
    except Exception as error:  # each store has errors of its own
        causes: dict[type, str] = {
            FileNotFoundError: "there is no such bucket or object",
            PermissionError: "access is denied. Check the credentials",
        }
        other = f"{type(error).__name__}. Check the credentials, the endpoint and the network"
        raise SeqpressError(f"Cannot {verb} {url}: {causes.get(type(error), other)}.") from None


def download(url: str, folder: Path) -> Path:
    """Copy an object, a folder or a glob's matches under `folder`. Gives the same source there."""
    with _store(url, "read") as (store, path):
        if store.isfile(path):
            keys = [path]
        else:
            matches = store.glob(path, detail=True) if glob.has_magic(path) else {path: {}}
            keys = [name for name, about in matches.items() if about.get("type") == "file"]
            keys += [key for name in matches.keys() - set(keys) for key in store.find(name)]
        keys = sorted({key for key in keys if not key.endswith("/") and ".." not in key.split("/")})
        if not keys:
            raise SeqpressError(f"There is no object {url}.")
        for key in keys:
            Path(folder, key).parent.mkdir(parents=True, exist_ok=True)
            store.get_file(key, str(folder / key))
        return folder / path


def upload(file: Path, url: str) -> None:
    """A store shows the new object only once it is whole."""
    with _store(url, "write") as (store, path):
        store.put_file(str(file), path)


def check_bucket(url: str) -> None:
    """A job may be allowed to write where it cannot list, so only a missing bucket is refused."""
    with _store(url, "write") as (store, path), suppress(PermissionError):
        store.info(path.partition("/")[0])


def exists(path: str | os.PathLike[str]) -> bool:
    """Of a local or a remote file."""
    if url := remote_url(path):
        with _store(url, "read") as (store, name):
            return store.isfile(name)
    return Path(path).expanduser().exists()


def remove(path: str | os.PathLike[str]) -> None:
    """A local or a remote file, if it exists."""
    if not (url := remote_url(path)):
        return Path(path).expanduser().unlink(missing_ok=True)
    if exists(url):
        with _store(url, "remove") as (store, name):
            store.rm_file(name)

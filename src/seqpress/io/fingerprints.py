"""Vectors carry the fingerprint of their model: in a frame's `attrs`, or in Parquet's metadata."""

from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from seqpress.errors import SeqpressError, listing
from seqpress.io.paths import FORMATS, find_all, suffix
from seqpress.io.readers import is_path
from seqpress.io.table import unreadable
from seqpress.scratch import Workspace

KEY = "seqpress_fingerprint"

T = TypeVar("T")


def marked(frame: T, fingerprint: str | None) -> T:
    """The same frame. pandas passes `attrs` on to derived frames, and Polars does not."""
    if fingerprint:
        frame.attrs = {KEY: fingerprint}  # type: ignore[attr-defined]
    return frame


def _of_file(file: Path) -> str | None:
    try:
        with file.open("rb") as opened:
            return pl.read_parquet_metadata(opened).get(KEY)
    except pl.exceptions.PolarsError as error:
        raise unreadable(file, error) from error


def fingerprint_of(vectors: Any) -> str | None:
    """None if they have none. Files of several models are refused."""
    sources = vectors if isinstance(vectors, list | tuple) else [vectors]
    if not (sources and is_path(sources[0])):
        attributes = getattr(vectors, "attrs", None)
        return attributes.get(KEY) if isinstance(attributes, dict) else None
    workspace = Workspace()
    with workspace.naming_origins():
        found = find_all([workspace.local(source) for source in sources])
        parquet = (x for x in found if FORMATS.get(suffix(x)) == "parquet")
        files = {_of_file(x): workspace.as_given(x) for x in parquet}
    files.pop(None, None)
    if len(files) > 1:
        raise SeqpressError(
            f"{listing(files.values(), 2)} hold the vectors of different models, whose columns "
            "have the same names and unrelated contents. Make them all with one model."
        )
    return next(iter(files), None)


def check_fingerprint(found: str | None, expected: str, subject: str) -> None:
    if found not in (None, expected):
        raise SeqpressError(
            f"{subject} belong to the model with the fingerprint {found}, and this model's is "
            f"{expected}. Each fit gives its columns other contents, so use that model."
        )

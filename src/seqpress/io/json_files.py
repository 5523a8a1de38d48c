"""Open JSON Lines lazily, and a JSON array whole."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from seqpress.errors import listing
from seqpress.io.archives import first_bytes
from seqpress.io.nesting import DEPTH_LIMIT, TOO_DEEP
from seqpress.io.text import line_blocks
from seqpress.scratch import Workspace

STRING = r'"(?:[^"\\]|\\.)*"'
NOT_FINITE = re.compile(rf"({STRING})|(NaN)|(-?)Infinity")
ARRAY_START = re.compile(rb"(\xef\xbb\xbf)?\s*\[\s*[{\]]")
BRACKETS = np.zeros(256, np.int8)
BRACKETS[[*b"[{", *b"]}"]] = [1, 1, -1, -1]


def _needs_mending(source: Path | bytes) -> bool:
    """Whether it has what Python writes and JSON forbids. Deep nesting, which would crash the
    parser, is refused.
    """
    depth = 0
    found = first_bytes(source).startswith(b"\xef\xbb\xbf")
    for block in line_blocks(source):
        bare = pl.Series([block]).str.replace_all(STRING, "").item()
        steps = BRACKETS[np.frombuffer(bare.encode(), np.uint8)]
        depths = depth + np.r_[0, steps[steps != 0].cumsum(dtype=np.int32)]
        if depths.max() > DEPTH_LIMIT:
            raise ValueError(TOO_DEEP)
        depth = max(depths[-1], 0)
        found = found or "NaN" in bare or "Infinity" in bare
    return found


def _mended(source: Path | bytes) -> Iterator[bytes]:
    """NaN is missing. Infinity becomes text, which a number field refuses by its row."""
    for block in line_blocks(source):
        yield NOT_FINITE.sub(lambda x: x[1] or ("null" if x[2] else f'"{x[3]}inf"'), block).encode()


def _refuse_bad_line(source: Path | bytes) -> None:
    number = 1
    for block in line_blocks(source):
        lines = pl.Series(block.removesuffix("\n").split("\n")).str.strip_chars()
        is_object = lines.str.json_path_match("$").is_not_null() & lines.str.starts_with("{")
        for i in ((lines != "") & ~is_object).arg_true():
            raise ValueError(
                f"line {number + i:,} is not a JSON object: {listing([lines[i]])}. "
                "Expected an object on each line, or one array of objects"
            )
        number += len(lines)


def scan_json(source: Path | bytes, workspace: Workspace) -> pl.LazyFrame:
    if _needs_mending(source):
        source = workspace.keep(_mended(source))
    if ARRAY_START.match(first_bytes(source, 4096)):
        file = io.BytesIO(source) if isinstance(source, bytes) else source
        return pl.read_json(file, infer_schema_length=None).lazy()
    try:
        schema = pl.scan_ndjson(source, infer_schema_length=None).collect_schema()
    except pl.exceptions.PolarsError:
        _refuse_bad_line(source)
        raise
    return pl.scan_ndjson(source, schema=schema)

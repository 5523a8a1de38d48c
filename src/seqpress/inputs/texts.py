"""Read texts: strings, token lists, a column of a table, or a file with one text a line."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError, listing
from seqpress.inputs.ids import check_ids
from seqpress.inputs.incomplete import complete_rows
from seqpress.io.cells import as_text
from seqpress.io.files import read_text
from seqpress.io.joined_ids import part_names
from seqpress.io.paths import STANDARD_INPUT, suffix
from seqpress.io.readers import is_path, open_table
from seqpress.io.table import ROW, Dialect, Log, Table, plain_name

HEADER_LINES = 4
TOKENS = pl.List(pl.String)


class Texts(NamedTuple):
    texts: pl.Series  # strings or token lists, in the input's order; a missing text is empty
    keys: pl.DataFrame | None = None
    column: str | None = None  # the name that the user gave it


def _filled(texts: pl.Series) -> pl.Series:
    if texts.dtype in (pl.List, pl.Array):
        return texts.cast(TOKENS).fill_null([])
    return as_text(texts).fill_null("")


def _from_table(table: Table, column: str | None, id: str | None) -> Texts:
    table = complete_rows(table, id).aligned(filter(None, [column, id]))
    names = [
        name for name in table.schema if name not in (id, ROW) and name not in table.incidental
    ]
    if column is None and len(names) != 1:
        raise SeqpressError(
            f"Say which column holds the text with text= (--text): {listing(names)}."
        )
    column = column or names[0]
    rows = table.collect([column, id] if id else [column])
    return Texts(
        _filled(rows[column]), check_ids(rows[id], rows[ROW], table).to_frame() if id else None
    )


def _names_files(text: str) -> bool:
    is_file = os.path.exists(text)  # noqa: PTH110 (Path.exists raises on a long text)
    return is_file or text == STANDARD_INPUT or suffix(text)[1:].isalnum()


def _has_header(text: str, names: list[str]) -> bool:
    """Whether one of the first lines names a column, which makes a .txt file a table."""
    cells = re.split(r"[,;\t|\n]", "\n".join(text.split("\n", HEADER_LINES)[:HEADER_LINES]))
    found = {plain_name(cell.strip().strip('"')) for cell in cells}
    return all(plain_name(name) in found for name in names)


def read_texts(
    data: Any,
    column: str | None,
    id: str | None,
    *,
    id_type: str | None,
    fitting: bool,
    dialect: Dialect,
    log: Log,
) -> Texts:
    """A fitted model also takes plain lines of text, whatever columns it was fitted on."""
    sources = data if isinstance(data, list) and data and isinstance(data[0], Path) else [data]
    if all(
        is_path(x) and (suffix(x) == ".txt" or (str(x) == STANDARD_INPUT and not column))
        for x in sources
    ):
        text = "".join(read_text(source, dialect.encoding) for source in sources)
        names = [name for name in (column, *part_names(id)) if name]
        if not (names and (fitting or _has_header(text, names[:1]))):
            return Texts(pl.Series(text.split("\n")[:-1], dtype=pl.String))
    if isinstance(data, str) and not _names_files(data):
        raise SeqpressError(f"There is no file {listing([data])}. For one text, pass [text].")
    # A list of strings is always texts, even if they look like file names.
    if not (isinstance(data, list | tuple) and sources is not data) and (
        table := open_table(data, dialect, log)
    ):
        return _from_table(replace(table, id_type=id_type), column, id)
    if isinstance(data, pl.Series):
        return Texts(_filled(data))
    items = np.asarray(data) if hasattr(data, "__array__") else data
    if not isinstance(items, Sequence | np.ndarray):
        raise SeqpressError(
            f"Expected a list of texts, a table or a path; got {type(data).__name__}."
        )
    if isinstance(items, np.ndarray):
        items = (items[:, 0] if items.shape[1:] == (1,) else items).tolist()
    kinds = set(map(type, items))
    try:
        if kinds <= {str}:
            return Texts(pl.Series(items, dtype=pl.String))
        if kinds & {list, tuple, np.ndarray} and str not in kinds:
            lists = [list(map(str, x)) if hasattr(x, "__len__") else [] for x in items]
            return Texts(pl.Series(lists, dtype=TOKENS))
        if all(isinstance(x, str) or x is None or str(x) in ("nan", "<NA>") for x in items):
            return Texts(
                pl.Series([x if isinstance(x, str) else "" for x in items], dtype=pl.String)
            )
    except UnicodeError as error:
        raise SeqpressError(f"A text is not valid Unicode: {error}.") from error
    found = listing(sorted(kind.__name__ for kind in kinds))
    raise SeqpressError(f"Expected strings, or else lists of tokens; got {found}.")

"""Without an id, several files must be pieces of one series, and not a series each."""

from pathlib import Path

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError
from seqpress.inputs.histories import Histories
from seqpress.io.table import ROW, Table
from seqpress.io.times import is_regular


def refuse_interleaved(whole: Histories, table: Table) -> None:
    """Pieces follow one another, or else they are a job's parts or fill one regular grid."""
    if len(table.files) < 2 or whole.times is None or whole.rows.is_empty():
        return
    counts = [frame.select(pl.len()).collect().item() for frame in table.files.values()]
    files = np.cumsum(counts).searchsorted(whole.rows[ROW].to_numpy())
    changes = np.flatnonzero(np.diff(files))
    if len(changes) < len(np.unique(files)):
        return
    names = list(table.files)
    gaps = np.diff(whole.times)
    repeats = (gaps[changes] == 0).any()
    is_job = all(Path(name).name.startswith("part-") for name in names)
    if not repeats and (is_job or is_regular(gaps)):
        return
    first = names[files[changes[0]]]
    second = names[files[changes[0] + 1]]
    raise SeqpressError(
        f"{first} and {second} cover the same times, so each window would mix their rows.\n"
        "If each file is an entity, pass --id-from-file. "
        "If they are one series, join them into one file."
    )

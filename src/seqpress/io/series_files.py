"""The formats of the UCR and UEA archives of series: .ts and .arff."""

import io
import re

import numpy as np
import polars as pl

from seqpress.io.table import Table

LABEL = "label"
SET_ASIDE = "the file's class label"


def _with_channels(channels: list[pl.Series], others: list[pl.Series], label: str | None) -> Table:
    names = ["value"] if len(channels) == 1 else [f"value_{i}" for i in range(len(channels))]
    frame = pl.DataFrame(
        [*(x.alias(name) for x, name in zip(channels, names, strict=True)), *others]
    )
    return Table(frame.lazy(), set_aside={label: SET_ASIDE} if label else {}, has_series=True)


def read_ts(text: str) -> Table:
    """A line is a series: its channels, then any label, with colons between them."""
    parts = re.split(r"(?im)^@data\s*$", text, maxsplit=1)
    if len(parts) < 2:
        raise ValueError("it has no line @data, as a .ts file of series does")
    head, body = parts
    if re.search(r"(?im)^@timestamps\s+true", head):
        raise ValueError(
            "it is a .ts file with timestamps. Save it as a table of id, time and value"
        )
    has_label = bool(re.search(r"(?im)^@(class|target)label\s+true", head))
    lines = pl.Series(body.splitlines(), dtype=pl.String).str.strip_chars()
    cells = lines.filter((lines != "") & ~lines.str.contains("^[#%]")).str.split(":")
    if cells.list.len().n_unique() != 1:
        raise ValueError("it has no series, or its series differ in their number of channels")
    columns = [cells.list.get(i) for i in range(len(cells[0]))]
    labels = [columns.pop().str.strip_chars().alias(LABEL)] if has_label else []
    numbers = pl.element().str.strip_chars().replace("?", None).cast(pl.Float64)
    channels = [column.str.split(",").list.eval(numbers) for column in columns]
    if labels and re.search(r"(?im)^@targetlabel\s+true", head):
        labels = [labels[0].cast(pl.Float64)]
    return _with_channels(channels, labels, LABEL if has_label else None)


def read_arff(text: str) -> Table:
    """A last attribute of classes is the label. A relational one has a row for each channel."""
    from scipy.io import arff

    try:
        rows, about = arff.loadarff(io.StringIO(text))
    except (arff.ArffError, NotImplementedError, IndexError, StopIteration) as error:
        raise ValueError(f"it is no .arff file of numbers and classes ({error})") from error
    kinds = dict(zip(about.names(), about.types(), strict=True))
    label = about.names()[-1] if about.types()[-1] == "nominal" else None
    columns = []
    channels: list[pl.Series] = []
    for name, kind in kinds.items():
        if kind == "relational":
            series = np.array([own.tolist() for own in rows[name]])
            channels += [pl.Series(x).arr.to_list() for x in series.swapaxes(0, 1)]
        elif kind == "nominal":
            columns.append(pl.Series(name, np.char.decode(rows[name])).replace("?", None))
        else:
            columns.append(pl.Series(name, rows[name].tolist()))
    if channels:
        return _with_channels(channels, columns, label)
    return Table(pl.DataFrame(columns).lazy(), set_aside={label: SET_ASIDE} if label else {})

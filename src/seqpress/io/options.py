"""`read`: an input together with what it cannot say about itself."""

import codecs
import datetime as dt
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from seqpress.errors import SeqpressError, listing
from seqpress.io.delimited import SPACES
from seqpress.io.files import FileOptions, open_files
from seqpress.io.readers import is_path, open_array, open_table
from seqpress.io.table import Dialect, Spelling, silent
from seqpress.io.time_units import MICROSECONDS
from seqpress.io.zones import zone_named
from seqpress.log import log


class StepsFirst(np.ndarray):
    """An array that is known to be (n, steps, channels)."""


def _separator(given: str | None) -> str | None:
    """A shell passes \\t and \\x01 as they are typed."""
    if given in (r"\s+", "whitespace"):
        return SPACES
    if given and given.startswith("\\") and given.isascii() and len(given) > 1:
        given = codecs.decode(given, "unicode_escape", "replace")
    if given is not None and not (given and set(given).isdisjoint('"\r\n')):
        raise SeqpressError(
            f"separator must be text without a quote or a line break; got {given!r}."
        )
    return given


def _spelling(format: str | None, unit: str | None, origin: Any, missing: Any) -> Spelling:
    if unit not in (None, *MICROSECONDS):
        raise SeqpressError(f"time_unit must be one of {listing(MICROSECONDS)}; got {unit!r}.")
    if format is not None and (unit or "%" not in str(format)):
        raise SeqpressError('time_format must be such as "%d.%m.%y", and takes no time_unit.')
    if origin is not None:
        if not unit:
            raise SeqpressError("time_origin needs time_unit (--time-unit), such as D for days.")
        try:
            origin = dt.datetime.fromisoformat(str(origin)).isoformat()
        except ValueError as error:
            raise SeqpressError(
                f"time_origin must be a date such as 1899-12-30; got {origin!r}."
            ) from error
    is_list = isinstance(missing, list | tuple | set)
    marks = (
        None if missing is None else [str(x).strip() for x in (missing if is_list else [missing])]
    )
    return Spelling(time_format=format, time_unit=unit, time_origin=origin, missing=marks)


def _oriented(data: Any, channels_first: bool) -> Any:
    """A list of arrays may differ in their steps."""
    if isinstance(data, list | tuple) and all(np.ndim(x) == 2 for x in data):
        return [np.asarray(x).T if channels_first else x for x in data]
    if len(getattr(data, "shape", ())) != 3:
        raise SeqpressError("channels_first is for an array of three dimensions, or a list of two.")
    array = np.asarray(data)
    return (array.swapaxes(1, 2) if channels_first else array).view(StepsFirst)


def read(
    source: Any,
    *,
    separator: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    missing: str | float | Sequence[str | float] | None = None,
    day_first: bool | None = None,
    time_format: str | None = None,
    time_unit: str | None = None,
    time_origin: str | dt.date | None = None,
    time_zone: str | None = None,
    skip_incomplete: bool = False,
    id_from_file: bool = False,
    channels_first: bool | None = None,
    verbose: bool = True,
) -> Any:
    """A lazy table with these options, which every method takes in place of a path or a frame.

    Parameters
    ----------
    source
        A file, a folder, a glob, a list of them, or a frame. An array takes `channels_first`.
    separator
        Any text between the cells, or " " for runs of spaces and tabs.
    encoding
        With `decimal`, `header` and `day_first`: as the estimators take them, for this table alone.
    missing
        One mark for a missing value or several, such as "?" or -999.
    time_format
        In the notation of strftime, for text and for packed digits.
    time_unit
        What numeric times count from `time_origin`: "D", "h", "m", "s", "ms", "us" or "ns".
    time_zone
        Of the times that state none: a name such as "Europe/Berlin", or an offset.
    skip_incomplete
        Whether to leave out, and count, the rows without an id or a time.
    id_from_file
        Whether each file is one entity. Its name becomes the column that `id` names.
    channels_first
        Whether an array is (n, channels, steps), as aeon has it.
    verbose
        Whether to print what is skipped on opening.
    """
    dialect = Dialect(encoding=encoding, decimal=decimal, day_first=day_first, header=header)
    if decimal not in (None, ".", ","):
        raise SeqpressError(f'decimal must be "." or ","; got {decimal!r}.')
    spelling = _spelling(time_format, time_unit, time_origin, missing)
    zone = time_zone and zone_named(time_zone)
    options = FileOptions(_separator(separator), spelling.missing or (), id_from_file)
    data = open_array(source)
    sources = list(data) if isinstance(data, list | tuple) else [data]
    is_files = bool(sources) and all(map(is_path, sources))
    table = None
    if channels_first is None and is_files:
        table = open_files(sources, dialect, partial(log, verbose=verbose), options)
    elif channels_first is None:
        table = open_table(data, dialect)
    unused: list[Any] = [separator, encoding, header, id_from_file or None] if not is_files else []
    if table is None:
        unused += [
            decimal,
            day_first,
            zone,
            skip_incomplete or None,
            missing,
            time_format,
            time_unit,
        ]
    if any(x is not None for x in unused):
        raise SeqpressError("An option of read does not apply: it is for files, or for tables.")
    if channels_first is not None:
        return _oriented(data, channels_first)
    if table is None:
        raise SeqpressError(f"read expected files or a table; got {type(source).__name__}.")
    table = replace(table, log=silent, time_zone=zone, skips_incomplete=skip_incomplete)
    return table.with_spelling(spelling)

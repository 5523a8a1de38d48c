"""Resolve `as_of` and `lookback` into the rows to keep and the moment that ages count from."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from seqpress.data.clock import Clock
from seqpress.data.files import FORMATS, suffix
from seqpress.data.histories import check_ids, sort_order
from seqpress.data.readers import open_table
from seqpress.data.table import ROW, Log, Table
from seqpress.data.times import TimeReading, typed_times
from seqpress.errors import SeqpressError, listing

DRIFT = 0.05  # of the fitted span: how far from the fitted end an input may end unremarked


class Cutoff(NamedTuple):
    keep: np.ndarray  # per row
    moments: np.ndarray  # one for all, or one per row of `keys`
    keys: pl.DataFrame | None = None  # an as_of table's ids and moments, sorted by both


def as_of_table(as_of: Any, events: Table, id: str | None) -> Table | None:
    """None if `as_of` is one moment."""
    if isinstance(as_of, str) and suffix(as_of) not in FORMATS:
        return None
    table = open_table(as_of, replace(events.dialect, header=None), events.log)
    return table and table.aligned(filter(None, [id, "as_of"]))


def _read_table(
    table: Table, id: str | None, reading: TimeReading
) -> tuple[pl.DataFrame, np.ndarray]:
    others = [name for name in table.schema if name != id and name not in (*table.incidental, ROW)]
    if id is None or ("as_of" not in others and len(others) != 1):
        raise SeqpressError(
            f'An as_of table needs the id column and "as_of"; it has {listing(table.schema)}.'
        )
    name = "as_of" if "as_of" in others else others[0]
    rows = table.collect([id, name])
    times = typed_times(rows[name], rows[ROW], table)
    ids, moments = check_ids(rows[id], rows[ROW], table), reading.read(times)
    order = sort_order(ids, moments)
    return pl.DataFrame([ids, times if table.separator else rows[name]])[order], moments[order]


def _check_end(end: float, clock: Clock, log: Log) -> None:
    show, slack = clock.reading.show, DRIFT * (clock.end - clock.start)
    ends = f"The input ends at {show(end)}, and the fitted data ended at {show(clock.end)}."
    if end > clock.end + slack:
        raise SeqpressError(
            f'{ends}\nPass as_of (--as-of): the moment that ages count from, or "latest".'
        )
    if end < clock.end - slack:
        log(f"{ends} Ages count from the latter; pass as_of to change that.")


def resolve(
    times: np.ndarray, as_of: Any, lookback: float | None, id: str | None, reading: TimeReading,
    clock: Clock | None, events: Table, end: pl.Series | None,
) -> Cutoff:  # fmt: skip
    """`clock` is the fitted model's; there is none while fitting. `end` is `Request.end`."""
    if table := as_of_table(as_of, events, id):
        keys, moments = _read_table(table, id, reading)
        return Cutoff(times < moments.max(initial=-np.inf), moments, keys)
    keep, lasts = np.ones(len(times), bool), times if end is None else reading.read(end)
    if as_of is not None and not (isinstance(as_of, str) and as_of == "latest"):
        moment = reading.moment(as_of)
        keep = times < moment
    elif len(lasts) == 0:
        moment = 0.0
    elif as_of is None and clock is not None:
        moment = clock.end
        if reading.calendar:
            _check_end(lasts.max(), clock, events.log)
    else:
        moment = lasts.max()
        if as_of is not None:
            events.log(f'as_of "latest" is {reading.show(moment)}.')
    if lookback is not None:
        keep &= times >= moment - lookback
    return Cutoff(keep, np.array([moment]))

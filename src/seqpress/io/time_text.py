"""Read dates and times that are written as text, in the usual ways."""

import re
from collections.abc import Sequence
from itertools import product

import polars as pl

from seqpress.io.date_text import MONTH
from seqpress.io.table import Table
from seqpress.io.zones import in_written_zone, in_zone

ZONED = r":\d\d(\.\d+)? ?(Z|[-+]\d\d(:?\d\d)?)$"
UNAMBIGUOUS = "%Y-%m-%d", "%Y-%b-%d"
CLOCKS = " %H:%M:%S%.f", "", " %H:%M", " %I:%M:%S %p", " %I:%M %p"
YEAR_LAST = r"^\d\d?-\d\d?-\d{4}"
ORDERS = {True: "%d-%m-%Y", False: "%m-%d-%Y"}  # by whether the day is first
DAY = r"(\d\d?)(?:st|nd|rd|th)?"
# Each brings a spelling nearer to "2024-Jan-31 18:30:00+0100".
REWRITES = {
    r"^\[(.*)\]$": "${1}",  # Apache
    r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +": "",
    r"^(\d{1,4})[/.年](\d\d?)[/.月](\d+)日?": "${1}-${2}-${3}",
    r"^(\d{4})-(\d\d)$": "${1}-${2}-01",
    rf"(?i)^{MONTH} +{DAY} (\d\d:.*) (\d{{4}})$": "${4}-${1}-${2} ${3}",  # C's, and Twitter's
    rf"(?i)^{MONTH} +{DAY},? (\d{{4}})": "${3}-${1}-${2}",
    rf"(?i)^{DAY}[- /]?{MONTH},?[- /]?(\d{{4}})": "${3}-${2}-${1}",
    rf"(?i)^{MONTH}[- ]?(\d{{4}})$": "${2}-${1}-01",
    r"^([^ :T]+\d)(?:[T:]|,? at |, )(\d)": "${1} ${2}",
    r"(?i)(\d)([ap]m)$": "${1} ${2}",
    r" ?(UTC|GMT)$": "Z",
}


def _plain(spellings: pl.Series) -> pl.Series:
    """Null without a year of four digits."""
    for pattern, replacement in REWRITES.items():
        spellings = spellings.str.replace(pattern, replacement)
    return spellings.set(~spellings.str.contains(rf"^\d{{4}}-|{YEAR_LAST}"), None)


def _parse(plain: pl.Series, dates: Sequence[str], zoned: bool) -> pl.Series:
    """Null where no pattern fits. Each is tried on what the ones before have left."""
    zone = "%#z" if zoned else ""
    dtype = pl.Datetime("us", "UTC" if zoned else None)
    parsed = pl.repeat(None, len(plain), dtype=dtype, eager=True)
    for clock, date in product(CLOCKS, dates):
        if parsed.null_count() > plain.null_count() and (clock or not zoned):
            left = plain.set(parsed.is_not_null(), None)
            own = left.str.to_datetime(date + clock + zone, time_unit="us", strict=False)
            parsed = parsed.fill_null(own)
    return parsed


def day_order(column: pl.Series) -> bool | None:
    """Whether the day is first, if the column's own dates tell."""
    if column.dtype != pl.String or not column.head(100).str.contains(r"^\s*\d\d?[-/.]\d").any():
        return None
    numbers = column.unique().str.extract_groups(r"^\s*(\d\d?)[-/.](\d\d?)[-/.]\d{4}")
    first, second = ((x.cast(pl.Int8) > 12).any() for x in numbers.struct.unnest())
    return None if first == second else first


def _year_last(plain: pl.Series, zoned: bool, table: Table) -> tuple[pl.Series, pl.Series]:
    """In the order that fits most of them, and where the other order fits as well and differs."""
    stated = table.dialect.day_first
    orders = sorted(ORDERS, key=lambda first: first != table.spelling.day_first)
    readings = [_parse(plain, [ORDERS[x]], zoned) for x in orders if stated in (None, x)]
    readings.sort(key=pl.Series.null_count)
    is_open = (
        table.spelling.day_first is None and readings[0].null_count() == readings[-1].null_count()
    )
    return readings[0], (readings[0] != readings[-1]).fill_null(False) & is_open


def _of_one_kind(
    text: pl.Series,
    rows: pl.Series,
    table: Table,
    plain: pl.Series,
    spellings: pl.Series,
    zoned: bool,
) -> pl.Series:
    """Those of the `plain` spellings that have a zone, or those that have none."""
    plain = plain.set((plain.str.contains(ZONED) != zoned).fill_null(True), None)
    is_year_last = plain.str.contains(YEAR_LAST).fill_null(False)
    parsed = _parse(plain.set(is_year_last, None), UNAMBIGUOUS, zoned)
    if is_year_last.any():
        reading, is_ambiguous = _year_last(plain.set(~is_year_last, None), zoned, table)
        differing = text.is_in(spellings.filter(is_ambiguous).implode())
        advice = "Pass --day-first or --month-first."
        table.refuse(differing, text, rows, "reads as two different dates", advice)
        parsed = parsed.fill_null(reading)
    return parsed


def from_text(text: pl.Series, rows: pl.Series, table: Table) -> pl.Series:
    if iso := re.fullmatch(r"\d{4}-\d\d-\d\d([T ])[\d:.]{8,}", str(text.first())):  # the usual case
        times = text.str.to_datetime(f"%Y-%m-%d{iso[1]}%H:%M:%S%.f", time_unit="us", strict=False)
        if (times.dt.year() >= 1000).all(ignore_nulls=False):
            return times

    # Logs repeat their times, so each spelling is parsed once.
    spellings = text.unique()
    plain = _plain(spellings)
    is_zoned = plain.str.contains(ZONED).fill_null(False)
    parsed = _of_one_kind(text, rows, table, plain, spellings, zoned=False)
    if is_zoned.any():
        instants = _of_one_kind(text, rows, table, plain, spellings, zoned=True)
        if table.time_zone:
            local = in_zone(parsed, table.time_zone)
            parsed = instants.dt.convert_time_zone(table.time_zone).fill_null(local)
        else:
            lacking = text.is_in(spellings.filter(parsed.is_not_null()).implode())
            advice = "Give every time a zone, or pass --time-zone for those without one."
            table.refuse(lacking, text, rows, "has no time zone", advice)
            parsed = in_written_zone(instants, plain)
    times = text.replace_strict(spellings, parsed, return_dtype=parsed.dtype)
    advice = (
        'Correct those rows, or pass their format, such as --time-format "%m/%d/%y %H:%M" for '
        "1/31/24 18:30."
    )
    table.refuse(times.is_null(), text, rows, "is not a time", advice)
    return times

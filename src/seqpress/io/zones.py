"""Time zones. Polars knows named ones alone, so an offset such as +05:30 is given a name."""

import datetime as dt
import re
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import polars as pl

from seqpress.errors import SeqpressError

PART_HOUR = r"[-+]\d\d:?(?!00)\d\d"  # an offset such as +05:30
UTC = "UTC"
OFFSET = r":\d\d(?:\.\d+)? ?(?<sign>[-+])(?<hours>\d\d):?(?<minutes>\d\d)?$"
# Many zones keep the same clock. These are tried first, as the ones that a reader will know.
WELL_KNOWN = (
    "Asia/Kolkata",
    "Europe/Berlin",
    "Europe/London",
    "Europe/Athens",
    "America/New_York",
    "America/Chicago",
    "America/Denver",
    "America/Los_Angeles",
    "Australia/Sydney",
)
WINTER_AND_SUMMER = (
    dt.datetime(2025, 1, 15, tzinfo=dt.UTC),
    dt.datetime(2025, 7, 15, tzinfo=dt.UTC),
)
SAMPLED = 100  # times that a zone must agree with before it is tried on all


def is_region(zone: str | None) -> bool:
    """Whether a zone names a place, as "Asia/Shanghai" does, and not a mere offset."""
    return zone is not None and zone not in (UTC, "GMT") and not zone.startswith("Etc/")


@cache
def _regions() -> list[str]:
    known = available_timezones()
    others = sorted(name for name in known if "/" in name and is_region(name))
    return [name for name in WELL_KNOWN if name in known] + others


def _agrees(zone: str, clock: list[tuple[dt.datetime, dt.timedelta]]) -> bool:
    rules = ZoneInfo(zone)
    return all(instant.astimezone(rules).utcoffset() == offset for instant, offset in clock)


@cache
def fixed_zone(offset: dt.timedelta) -> str | None:
    """A zone that has this offset all year."""
    hours, rest = divmod(offset, dt.timedelta(hours=1))
    if not rest and -12 <= hours <= 14:
        return f"Etc/GMT{-hours:+d}" if hours else UTC  # these names have the opposite sign
    clock = [(instant, offset) for instant in WINTER_AND_SUMMER]
    return next((zone for zone in _regions() if _agrees(zone, clock)), None)


def require_fixed_zone(offset: dt.timedelta, column: str) -> str:
    if zone := fixed_zone(offset):
        return zone
    raise SeqpressError(
        f'Column "{column}" is in {dt.timezone(offset)}, which no place keeps all year. '
        "Convert it to a named zone, or to UTC."
    )


def written_offsets(text: pl.Series) -> pl.Series:
    """The offset at the end of each time, as a duration; zero where there is none."""
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    minutes = pl.col("hours").cast(pl.Int64) * 60 + pl.col("minutes").cast(pl.Int64).fill_null(0)
    parts = text.cast(pl.String).str.strip_chars().str.extract_groups(OFFSET).struct.unnest()
    return parts.select(pl.duration(minutes=(sign * minutes).fill_null(0))).to_series()


def in_written_zone(instants: pl.Series, text: pl.Series) -> pl.Series:
    """Times parsed from `text`, in a zone that has all of its offsets; in UTC if none has."""
    clock = pl.DataFrame({"instant": instants, "offset": written_offsets(text)}).drop_nulls()
    offsets = clock["offset"].unique()
    if len(offsets) == 1 and (zone := fixed_zone(offsets[0])):
        return instants.dt.convert_time_zone(zone)
    if clock.is_empty():
        return instants
    some = clock.gather_every(len(clock) // SAMPLED + 1)
    sample = pl.concat([clock.unique("offset"), some]).rows()
    for zone in _regions():
        if _agrees(zone, sample):
            local = clock["instant"].dt.convert_time_zone(zone)
            if (local.dt.base_utc_offset() + local.dt.dst_offset() == clock["offset"]).all():
                return instants.dt.convert_time_zone(zone)
    return instants


def with_named_zones(schema: Any) -> Any:
    """An Arrow schema, with a name in place of each offset that Polars would not take."""
    import pyarrow as pa

    for index, field in enumerate(schema):
        zone = getattr(field.type, "tz", None) or ""
        if re.fullmatch(PART_HOUR, zone):
            offset = dt.datetime.strptime(zone, "%z").utcoffset() or dt.timedelta()
            named = pa.timestamp(field.type.unit, require_fixed_zone(offset, field.name))
            schema = schema.set(index, field.with_type(named))
    return schema


def zone_named(name: str) -> str:
    """A zone that Polars knows, for a name or an offset such as +05:30."""
    if re.fullmatch(r"[-+]\d\d:?\d\d", name):
        offset = dt.datetime.strptime(name, "%z").utcoffset() or dt.timedelta()
        return require_fixed_zone(offset, "time_zone")
    if name not in available_timezones():
        raise SeqpressError(
            f'time_zone must be a name such as "Europe/Berlin", or an offset; got {name!r}.'
        )
    return name


def in_zone(times: pl.Series, zone: str) -> pl.Series:
    """Times without a zone, as a clock there showed them. Null where it showed no such time."""
    return times.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")

"""What a stage's `asOf` means in a Spark session."""

import datetime as dt
from typing import Any

import polars as pl
from pyspark.sql import SparkSession, functions

from seqpress.errors import SeqpressError
from seqpress.inputs.cutoffs import cuts, lacks_zone, pinned
from seqpress.io.time_units import PER_SECOND
from seqpress.io.times import TimeReading
from seqpress.io.zones import UTC


def in_session_zone(
    as_of: Any, session: SparkSession, extent: pl.Series, model_zone: str | None
) -> Any:
    """Among instants, a time without a zone is what it is in the session's own SQL.

    `extent` holds the input's first and last time.
    """
    if isinstance(as_of, list):
        return [in_session_zone(moment, session, extent, model_zone) for moment in as_of]
    if as_of == "now":
        return pinned(as_of)
    reading = TimeReading.fit(extent, None)
    if not cuts(as_of) or not (reading.zone or reading.unit in PER_SECOND):
        return as_of
    typed = reading.typed_moment(as_of)
    if not lacks_zone(typed):
        return as_of

    def moment_in(zone: str | None) -> float:
        return TimeReading(calendar=True, zone=zone, unit=None).read(typed)[0]

    def instant(moment: float) -> dt.datetime:
        return dt.datetime(1970, 1, 1, tzinfo=dt.UTC) + dt.timedelta(microseconds=moment)

    wall_clock = functions.lit(f"{instant(moment_in(UTC)):%Y-%m-%d %H:%M:%S.%f}")
    moment = session.range(1).select(functions.unix_micros(wall_clock.cast("timestamp"))).first()[0]
    if moment == moment_in(UTC):  # which is all that a session has when nobody has set a zone
        return as_of
    if moment_in(model_zone) not in (moment, moment_in(UTC)):
        raise SeqpressError(
            f"asOf {as_of} is another moment in the session's zone than in the model's "
            f'({model_zone}). Write it with its zone, such as "2024-06-01T00:00+08:00".'
        )
    return instant(moment)

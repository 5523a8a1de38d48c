"""A label table with an `as_of` column says which events may predict each label."""

from dataclasses import replace
from typing import Any

from seqpress.errors import SeqpressError
from seqpress.inputs.cutoffs import AS_OF, as_of_table, cuts, listed_moments
from seqpress.inputs.roles import Roles
from seqpress.io.joined_ids import part_names
from seqpress.io.readers import is_pandas, open_table
from seqpress.io.table import ROW, Dialect, Table
from seqpress.io.time_columns import typed_times
from seqpress.io.times import TimeReading


def _moments(labels: Any, id: str, dialect: Dialect) -> Table | None:
    if hasattr(labels, "to_frame") and is_pandas(labels.to_frame()):
        labels = labels.to_frame()
    if isinstance(labels, dict) and part_names(id)[0] not in labels:
        return None
    table = open_table(labels, replace(dialect, header=None))
    table = table and table.aligned([id, AS_OF])
    if not table or AS_OF not in table.schema:
        return None
    rows = table.collect([id, AS_OF]).unique([id, AS_OF], keep="first", maintain_order=True)
    return replace(table, frame=rows.lazy())


def cutoff_for(labels: Any, as_of: Any, roles: Roles, dialect: Dialect) -> Any:
    """The `as_of` to read the events with: the labels' own, which a given one must agree with."""
    if not (roles.id and roles.time) or roles.window:
        return as_of
    moments = _moments(labels, roles.id, dialect)
    if moments is None or listed_moments(as_of) or as_of_table(as_of, moments, roles.id):
        return as_of
    if as_of is None:
        return moments
    rows = moments.collect([AS_OF])
    times = typed_times(rows[AS_OF], rows[ROW], moments)
    reading = TimeReading.fit(times, None)
    if (
        not cuts(as_of)
        or (reading.read(times) != reading.read(reading.typed_moment(as_of, moments))).any()
    ):
        raise SeqpressError(
            f'as_of is {as_of}, and the column "as_of" of the labels says otherwise. Leave as_of '
            "(--as-of) out to cut each entity at its label's moment, or drop that column."
        )
    return as_of

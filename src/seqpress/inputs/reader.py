"""Read one table or array, for fitting and for applying a model alike."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError, listing
from seqpress.inputs import items, rowwise
from seqpress.inputs.cutoffs import Cutoff, Timeline
from seqpress.inputs.fitted_time import FittedTime
from seqpress.inputs.histories import Histories, group, including, windows
from seqpress.inputs.ids import NO_ID, check_ids, id_type_of
from seqpress.inputs.incomplete import complete_rows
from seqpress.inputs.interleaving import refuse_interleaved
from seqpress.inputs.roles import Roles
from seqpress.inputs.wide import later_steps
from seqpress.io.cells import as_text
from seqpress.io.joined_ids import part_names
from seqpress.io.numbers import as_numbers, holds_numbers
from seqpress.io.table import ROW, Table
from seqpress.io.time_columns import typed_times
from seqpress.io.time_text import day_order
from seqpress.io.times import TimeReading
from seqpress.ragged import offsets_of

FIELD_LIMIT = 2_000


class Events(NamedTuple):
    histories: Histories
    fields: list[str]
    form: str  # "table", "static", or one of the forms of `Items`
    table: Table
    roles: Roles  # with what the input itself has settled
    reading: TimeReading | None = None
    lookback: float | None = None
    is_cut: bool = False  # by an `as_of` other than "latest"

    @property
    def keys(self) -> pl.DataFrame | None:
        """None where the results simply follow the input's order."""
        return None if self.histories.keys.columns == [NO_ID] else self.histories.keys


class TimedRows(NamedTuple):
    """A table of events before its cut-off is known. Only its time column has been looked at."""

    rows: pl.DataFrame
    all_ids: pl.Series | None  # of a table of lists, where an entity may have no event
    table: Table
    fields: list[str]
    form: str
    roles: Roles
    typed: pl.Series  # the time column

    @property
    def ids(self) -> pl.Series:
        return self.rows[self.roles.id or NO_ID]

    def timeline(self, reading: TimeReading, fitted_time: FittedTime | None) -> Timeline:
        if self.roles.window:  # each window has an end of its own
            fitted_time = None
        written = self.rows[self.roles.time[0]]
        return Timeline.of(self.table, written, self.typed, reading, fitted_time)

    def grouped(self, timeline: Timeline, cutoff: Cutoff) -> Events:
        """One history per entity, of the events that the cut-off leaves."""
        roles = self.roles
        rows = self.rows.with_columns(self.typed)
        times = timeline.times
        if not (keep := cutoff.keeps(times)).all():
            rows = rows.filter(keep)
            times = times[keep]
        ties = (_sortable(rows[name], rows[ROW], self.table) for name in roles.time[1:])
        ids = check_ids(rows[roles.id or NO_ID], rows[ROW], self.table)
        return Events(
            histories=group(rows, ids, [rows[roles.time[0]], *ties], times),
            fields=self.fields,
            form=self.form,
            table=self.table,
            roles=_with_id_type(roles, ids),
            reading=timeline.reading,
            lookback=cutoff.lookback,
            is_cut=cutoff.cuts,
        )


def _positions(count: int) -> pl.Series:
    return pl.Series(NO_ID, np.arange(count))


def _with_id_type(roles: Roles, ids: pl.Series) -> Roles:
    return roles if roles.id is None or roles.id_type else replace(roles, id_type=id_type_of(ids))


@dataclass(frozen=True)
class SequenceReader:
    """A fitted model gives its `fields` and its `fitted_time`."""

    roles: Roles
    fields: list[str] | None = None
    fitted_time: FittedTime | None = None
    is_named: bool = False  # as one of several tables
    carries_label: bool = False  # the label column is read along with the fields
    labels_apart: bool = False  # the labels are in another table, so the input may lack them

    def aligned(self, table: Table) -> Table:
        roles = self.roles
        if (
            table.file_ids
            and roles.id
            and roles.id not in table.aligned(part_names(roles.id)).schema
        ):
            table = replace(
                table, frame=table.frame.rename({table.file_ids: roles.id}), file_ids=roles.id
            )
        table = table.with_spelling(table.spelling.or_else(roles.spelling))
        table = complete_rows(table, roles.id, *roles.time[:1])
        table = table.aligned(roles.named + (roles.steps or self.fields or []))
        table.require(roles.keys)
        return table

    def __call__(self, data: Any, lengths: Any = None) -> Events | TimedRows:
        if not isinstance(data, Table):
            if self.fields is None:
                items.refuse_channels_first(data)
            return self._items(items.from_sequences(data, lengths))
        if lengths is not None:
            raise SeqpressError("lengths= goes with an (n, steps[, channels]) array, not a table.")
        table = self.aligned(data)
        roles = self.roles
        if self.fields is None:
            vectors = rowwise.vector_columns(table, roles, self.is_named)
            roles = replace(roles, vectors=vectors, spelling=table.spelling)
        if table.has_series:
            roles = replace(roles, wide=False, steps=None)
        if not self.is_named:
            table, roles = rowwise.infer_layout(table, roles, fitting=self.fields is None)
        settled = replace(self, roles=roles)
        return settled._wide(table) if roles.wide else settled._table(table)

    def carried_in(self, table: Table) -> list[str]:
        """Of several tables, only one need have the label."""
        label = self.roles.label
        if not (self.carries_label and label) or (self.is_named and label not in table.schema):
            return []
        return [label]

    def _choose(self, columns: list[str], incidental: Collection[str] = ()) -> list[str]:
        if self.fields is None:
            self.roles.check(columns, self.labels_apart)
        return self.roles.choose(columns, incidental)

    def _items(self, sequences: items.Items) -> Events:
        roles = self.roles
        fields = self.fields
        rows = sequences.rows
        given = sequences.rows.columns[:-1]
        if roles.time or (roles.id and fields is None):
            raise SeqpressError(
                f"Arrays have no column {listing(roles.keys)}. Pass a table, or drop id and time."
            )
        if fields is None:
            fields = self._choose(given)
        elif rows.is_empty():
            rows = pl.DataFrame(schema=[*fields, ROW])
        elif len(fields) == len(given) and set(fields) != set(given):
            rows = rows.rename(dict(zip(given, fields, strict=True)))
        elif self._choose(given) != fields:
            raise SeqpressError(
                f"The model has {len(fields)} channels ({listing(fields)}), and the input has "
                f"{len(given)}. A 2-D array is (n, steps); one multichannel series is [array]."
            )
        keys = _positions(len(sequences.lengths)).to_frame()
        starts = offsets_of(sequences.lengths)[:-1]
        return Events(
            Histories(keys, rows, starts, sequences.lengths), fields, sequences.form, Table(), roles
        )

    def _wide(self, table: Table) -> Events:
        id = self.roles.id
        steps = self._choose(table.schema.names(), table.incidental)
        if self.roles.steps:
            steps = later_steps(self.roles.steps, steps, table)
        rows, lengths = rowwise.collect(table, self.roles, steps, self.carried_in(table))
        sequences = items.from_wide(rows, steps, lengths, table)
        carried = (rows[name].gather(sequences.rows[ROW] - 1) for name in self.carried_in(table))
        sequences = sequences._replace(rows=sequences.rows.with_columns(carried))
        ids = check_ids(rows[id], rows[ROW], table) if id else _positions(len(rows))
        table.refuse(
            ~ids.is_first_distinct(), ids, rows[ROW], "repeats", "A wide table has one row per id."
        )
        histories = Histories(
            ids.to_frame(), sequences.rows, offsets_of(sequences.lengths)[:-1], sequences.lengths
        )
        form = "table" if id else sequences.form
        histories = histories.take(ids.arg_sort().to_numpy())
        roles = replace(_with_id_type(self.roles, ids), steps=steps)
        return Events(histories, ["value"], form, table, roles)

    def _table(self, table: Table) -> Events | TimedRows:
        roles = self.roles
        fields = (
            self._choose(table.schema.names(), table.incidental)
            if self.fields is None
            else self.fields
        )
        in_lists = set(items.list_columns(table)) & {*fields, *roles.time} - set(roles.vectors)
        if in_lists and self.is_named and in_lists.isdisjoint(roles.time):
            raise SeqpressError(
                f"{listing(sorted(in_lists))} holds lists, and not numbers of one length. "
                "Leave it out with ignore= (--ignore), or make a table of its items."
            )
        if not (in_lists or roles.id or roles.window):
            raise SeqpressError(
                f"Say what the rows of {table.name} are: id= (--id) names the column that groups "
                "events, wide=True (--wide) takes each row as one series, sequence= (--sequence) "
                "names a column of whole sequences, and window= (--window) cuts one long series "
                f"into pieces. Its columns are {listing(table.schema)}.{table.layout_hint}"
            )
        if len(table.files) > 1 and not (roles.time or in_lists or self.is_named or table.file_ids):
            raise SeqpressError("Several files have no row order: pass time= (--time).")
        if len(fields) > FIELD_LIMIT:
            raise SeqpressError(
                f"{table.name} has {len(fields):,} fields, and the limit is {FIELD_LIMIT:,}. "
                "If its columns are steps, pass wide=True (--wide)."
            )
        if roles.length and not in_lists:
            raise SeqpressError("length= (--length) goes with a table of one row per entity.")
        rows, lengths = rowwise.collect(table, roles, fields, self.carried_in(table))
        all_ids = None
        if in_lists:
            all_ids = (
                check_ids(rows[roles.id], rows[ROW], table) if roles.id else _positions(len(rows))
            )
            advice = (
                "Lists need one row per id, unless they are numbers of one length. "
                f"Otherwise, ignore {listing(sorted(in_lists))}."
            )
            table.refuse(~all_ids.is_first_distinct(), all_ids, rows[ROW], "repeats", advice)
            rows = items.from_lists(rows.with_columns(all_ids), lengths).rows
            all_ids = all_ids.sort()
        elif not roles.id:
            rows = rows.with_columns(pl.lit(0, pl.Int64).alias(NO_ID))
        form = "lists" if in_lists and not roles.id else "table"
        if roles.time:
            typed = typed_times(rows[roles.time[0]], rows[ROW], table)
            if self.fields is None:
                stated = table.dialect.day_first
                order = day_order(rows[roles.time[0]]) if stated is None else stated
                roles = replace(roles, spelling=replace(roles.spelling, day_first=order))
            return TimedRows(rows, all_ids, table, fields, form, roles, typed)
        ids = check_ids(rows[roles.id or NO_ID], rows[ROW], table)
        histories = group(rows, ids, [], None)
        histories = histories if all_ids is None else including(histories, all_ids)
        return Events(histories, fields, form, table, _with_id_type(roles, ids))


def in_windows(events: Events) -> Events:
    roles = events.roles
    whole = events.histories
    assert roles.window
    if roles.id is None and events.form == "table":
        refuse_interleaved(whole, events.table)
    ends = whole.rows[roles.time[0]] if roles.time else None
    cut = windows(whole, roles.window, roles.stride or 1, ends)
    if roles.id is None:
        lone = events.form == "table"
        cut = replace(cut, keys=cut.keys.drop(NO_ID) if lone else cut.keys.rename({NO_ID: "item"}))
    return events._replace(histories=cut, form="table")


def _sortable(column: pl.Series, rows: pl.Series, table: Table) -> pl.Series:
    """A column that orders ties: as numbers if it spells numbers, so that 9 comes before 10."""
    if column.dtype not in (pl.String, pl.Categorical):
        return column
    text = as_text(column)
    if not holds_numbers(text):
        return text
    integers = text.cast(pl.Int64, strict=False)
    return (
        integers
        if integers.null_count() == text.null_count()
        else pl.Series(as_numbers(text, rows, table))
    )

"""From any input to its histories: the one way in, for fitting and for applying a model alike."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from seqpress.errors import SeqpressError, listing
from seqpress.inputs import cutoffs, items, rowwise
from seqpress.inputs.fitted_time import FittedTime
from seqpress.inputs.histories import Histories, at_moments, group, including, windows
from seqpress.inputs.ids import NO_ID, check_ids, id_type_of
from seqpress.inputs.interleaving import refuse_interleaved
from seqpress.inputs.roles import Request, Roles
from seqpress.inputs.wide import later_steps
from seqpress.io.cells import as_text
from seqpress.io.numbers import as_numbers, holds_numbers
from seqpress.io.readers import open_array, open_table
from seqpress.io.table import ROW, Dialect, Log, Table
from seqpress.io.times import TimeReading, typed_times
from seqpress.ragged import offsets_of

FIELD_LIMIT = 2_000


class Events(NamedTuple):
    histories: Histories
    fields: list[str]
    form: str  # "table", or one of the forms of `Items`
    table: Table
    roles: Roles  # with what the input itself has settled
    reading: TimeReading | None = None
    lookback: float | None = None
    is_cut: bool = False  # by an `as_of` other than "latest"

    @property
    def keys(self) -> pl.DataFrame | None:
        """None where the results simply follow the input's order."""
        return None if self.histories.keys.columns == [NO_ID] else self.histories.keys


def _positions(count: int) -> pl.Series:
    return pl.Series(NO_ID, np.arange(count))


@dataclass(frozen=True)
class SequenceReader:
    """A fitted model gives its `fields` and its `fitted_time`."""

    roles: Roles
    dialect: Dialect
    log: Log
    fields: list[str] | None = None
    fitted_time: FittedTime | None = None
    carries_label: bool = False  # the label column is read along with the fields
    labels_apart: bool = False  # the labels are in another table, so the input may lack them

    def opened(self, request: Request) -> Request:
        """With its data as a `Table`, if it is one, and "now" as one moment."""
        data = open_array(request.data)
        if table := open_table(data, self.dialect, self.log):
            data = replace(table, id_type=table.id_type or self.roles.id_type)
        return request._replace(data=data, as_of=cutoffs.pinned(request.as_of))

    def __call__(self, request: Request) -> Events:
        roles = self.roles
        request = self.opened(request)
        table = request.data
        if not roles.time and (request.as_of is not None or request.lookback is not None):
            raise SeqpressError("as_of and lookback need a time column: pass time= (--time).")
        if roles.window and (request.as_of is not None or request.lookback is not None):
            raise SeqpressError("Each window has its own end, so as_of and lookback do not apply.")
        if not isinstance(table, Table):
            events = self._items(items.from_sequences(table, request.lengths))
        elif request.lengths is not None:
            raise SeqpressError("lengths= goes with an (n, steps[, channels]) array, not a table.")
        else:
            table = table.aligned(roles.named + (roles.steps or self.fields or []))
            table.require(roles.keys)
            table, roles = rowwise.infer_layout(table, roles, fitting=self.fields is None)
            settled = replace(self, roles=roles)
            events = settled._wide(table) if roles.wide else settled._table(table, request)
        return self._windows(events) if roles.window else events

    @property
    def carried(self) -> list[str]:
        return [self.roles.label] if self.carries_label and self.roles.label else []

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
        rows, lengths = rowwise.collect(table, self.roles, steps, self.carried)
        sequences = items.from_wide(rows, steps, lengths, table)
        carried = (rows[name].gather(sequences.rows[ROW] - 1) for name in self.carried)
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
        roles = replace(self._with_id_type(ids), steps=steps)
        return Events(histories, ["value"], form, table, roles)

    def _table(self, table: Table, request: Request) -> Events:
        roles = self.roles
        fields = (
            self._choose(table.schema.names(), table.incidental)
            if self.fields is None
            else self.fields
        )
        in_lists = set(items.list_columns(table)) & {*fields, *roles.time}
        if not (in_lists or roles.id or roles.window):
            raise SeqpressError(
                f"Say what the rows of {table.name} are: id= (--id) names the column that groups "
                "events, wide=True (--wide) takes each row as one series, sequence= (--sequence) "
                "names a column of whole sequences, and window= (--window) cuts one long series "
                f"into pieces. Its columns are {listing(table.schema)}."
            )
        if len(table.files) > 1 and not (roles.time or in_lists):
            raise SeqpressError("Several files have no row order: pass time= (--time).")
        if len(fields) > FIELD_LIMIT:
            raise SeqpressError(
                f"{table.name} has {len(fields):,} fields, and the limit is {FIELD_LIMIT:,}. "
                "If its columns are steps, pass wide=True (--wide)."
            )
        if roles.length and not in_lists:
            raise SeqpressError("length= (--length) goes with a table of one row per entity.")
        (rows, lengths) = rowwise.collect(table, roles, fields, self.carried)
        all_ids = None
        if in_lists:
            all_ids = (
                check_ids(rows[roles.id], rows[ROW], table) if roles.id else _positions(len(rows))
            )
            advice = f"Lists need one row per id. Otherwise, ignore {listing(sorted(in_lists))}."
            table.refuse(~all_ids.is_first_distinct(), all_ids, rows[ROW], "repeats", advice)
            rows = items.from_lists(rows.with_columns(all_ids), lengths).rows
            all_ids = all_ids.sort()
        elif not roles.id:
            rows = rows.with_columns(pl.lit(0, pl.Int64).alias(NO_ID))
        form = "lists" if in_lists and not roles.id else "table"
        if roles.time:
            return self._timed(rows, all_ids, request, table, fields, form)
        ids = check_ids(rows[roles.id or NO_ID], rows[ROW], table)
        histories = group(rows, ids, [], None)
        histories = histories if all_ids is None else including(histories, all_ids)
        return Events(histories, fields, form, table, self._with_id_type(ids))

    def _with_id_type(self, ids: pl.Series) -> Roles:
        if self.roles.id is None or self.roles.id_type:
            return self.roles
        return replace(self.roles, id_type=id_type_of(ids))

    def _timed(
        self,
        rows: pl.DataFrame,
        all_ids: pl.Series | None,
        request: Request,
        table: Table,
        fields: list[str],
        form: str,
    ) -> Events:
        """Nothing but the time column is looked at before the cut-off is applied."""
        roles = self.roles
        fitted_time = self.fitted_time
        id = self.roles.id or NO_ID
        written = rows[roles.time[0]]
        typed = typed_times(written, rows[ROW], table)
        rows = rows.with_columns(typed)
        reading = fitted_time.reading if fitted_time else TimeReading.fit(typed, roles.time_unit)
        lookback = fitted_time.lookback if fitted_time else None
        if request.lookback is not None:
            lookback = reading.duration(request.lookback)
        timeline = cutoffs.Timeline(
            table=table,
            written=written,
            typed=typed,
            reading=reading,
            fitted_time=None if roles.window else fitted_time,  # each window has an end of its own
        )
        as_of = request.as_of
        times = timeline.times
        cutoff = timeline.resolve(as_of, lookback, roles.id)
        before = None
        if not cutoff.keep.all():
            before = rows[id].n_unique()
            rows = rows.filter(cutoff.keep)
            times = times[cutoff.keep]

        order = [
            rows[roles.time[0]],
            *(_sortable(rows[name], rows[ROW], table) for name in roles.time[1:]),
        ]
        ids = check_ids(rows[id], rows[ROW], table)
        histories = group(rows, ids, order, times)
        if as_of is None:
            timeline.check_entities(histories, lookback)
        if cutoff.table:
            keys, cutoff_times = cutoff.keyed(histories.keys.to_series())
            histories = at_moments(histories, keys, cutoff_times, lookback)
            if empty := np.count_nonzero(histories.lengths == 0):
                self.log(f"{empty:,} of {len(histories):,} rows of as_of have no earlier event.")
        else:
            keeps_all = roles.id is None or (as_of is None and lookback is None)
            if all_ids is not None and keeps_all:
                histories = including(histories, all_ids)
            elif before is not None and before > len(histories):
                when = "before as_of" if lookback is None else "within the lookback"
                self.log(
                    f"Left out {before - len(histories):,} of {before:,} entities: no event {when}."
                )
            histories = replace(histories, cutoff_times=cutoff.cutoff_times.repeat(len(histories)))
        return Events(
            histories=histories,
            fields=fields,
            form=form,
            table=table,
            roles=self._with_id_type(ids),
            reading=reading,
            lookback=lookback,
            is_cut=cutoffs.cuts(as_of),
        )

    def _windows(self, events: Events) -> Events:
        roles = self.roles
        whole = events.histories
        assert roles.window
        if roles.id is None and events.form == "table":
            refuse_interleaved(whole, events.table)
        ends = whole.rows[roles.time[0]] if roles.time else None
        cut = windows(whole, roles.window, roles.stride or 1, ends)
        if roles.id is None:
            lone = events.form == "table"
            cut = replace(
                cut, keys=cut.keys.drop(NO_ID) if lone else cut.keys.rename({NO_ID: "item"})
            )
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

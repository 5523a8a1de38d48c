"""A score for each step or event, once, however many windows it lies in."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from seqpress.estimators.reconstructor import Reconstructor, causes_table
from seqpress.io.frames import dedupe_names, keyed
from seqpress.io.times import DAY
from seqpress.kernels.smoothing import leave_one_out
from seqpress.preprocessing.dataset import Cells
from seqpress.preprocessing.entities import EntityDataset
from seqpress.preprocessing.event_dataset import EventDataset
from seqpress.preprocessing.steps import find_steps
from seqpress.preprocessing.time_encoder import TimeEncoder
from seqpress.ragged import ONLY_TABLE, ranges

CYCLES = np.array([1, 7, 365.25]) * DAY
PLAIN_PERIODS = [7, 12, 24]  # steps that are tried where the times are no dates
LONGEST_PERIOD = 2016  # a week of five minutes
WINDOW_END = "window_end"


class StepScores(NamedTuple):
    keys: pl.DataFrame  # of the histories that own the cells
    cells: Cells
    excess: np.ndarray  # (events, fields)

    @property
    def scores(self) -> np.ndarray:
        return self.excess.sum(1).clip(max=1e38).astype(np.float32)

    def table(self, time_name: str) -> pl.DataFrame:
        """The keys, any table, the time or else the step, and the score."""
        keys = [x.gather(self.cells.owners) for x in self.keys if x.name != WINDOW_END]
        places = {x.name: x for x in self.cells.places}
        place = places["time"].alias(time_name) if "time" in places else places["step"]
        leading = keys + dedupe_names(keys, [place])
        tables = dedupe_names(leading, [places["table"]] if "table" in places else [])
        columns = [*keys, *tables, leading[-1]]
        return pl.DataFrame(columns + dedupe_names(columns, [pl.Series("score", self.scores)]))

    def highest(self, top: int | None, causes: int) -> pl.DataFrame:
        """As `anomalies` lists entities."""
        events = np.argsort(-self.scores, kind="stable")[:top]
        cells = self.cells.take(events)
        keys = self.keys[cells.owners]
        scores = self.scores[events]
        if not causes:
            return keyed(keys, pl.DataFrame([pl.Series("score", scores), *cells.places]))
        own = cells._replace(owners=np.arange(len(events)))
        return causes_table(own, self.excess[events], keys, scores, causes)


def _periods(time_encoder: TimeEncoder | None) -> np.ndarray:
    """In steps: none, then a day, a week and a year where those are whole, or nearly."""
    if not (time_encoder and time_encoder.reading.calendar and time_encoder.step):
        return np.array([1, *PLAIN_PERIODS])
    periods = (CYCLES / time_encoder.step).round().astype(np.int64)
    is_daily_year = (CYCLES > 7 * DAY) & (time_encoder.step < 7 * DAY)  # its weekdays shift
    return np.unique(
        np.r_[1, periods[(periods > 1) & (periods <= LONGEST_PERIOD) & ~is_daily_year]]
    )


def _smoothed(table: EventDataset) -> tuple[Cells, np.ndarray]:
    """Each number's squared error, in deviations, from what the other steps of its series say."""
    plain = table.plain("series", [])
    events = plain.events
    steps = None
    if plain.clock and table.time_encoder and table.time_encoder.step:
        steps = find_steps(plain.clock.times, events.offsets, table.time_encoder.step, None)
    places = steps.places if steps else np.arange(len(events.numbers))
    offsets = steps.offsets if steps else events.offsets
    expected = []
    errors = []
    for name, given in zip(plain.numbers, events.numbers.T, strict=True):
        values = np.full(offsets[-1], np.nan)
        values[places] = given
        smoothed, own = leave_one_out(values, offsets, _periods(table.time_encoder))
        expected.append(pl.Series(name, smoothed[places], nan_to_null=True))
        errors.append(np.nan_to_num(own[places]).clip(-1e18, 1e18))
    rows = table.originals()
    times = [rows[name].alias("time") for name in table.events.roles.time[:1]]
    cells = Cells(
        owners=events.owners,
        places=pl.DataFrame([pl.Series("step", events.steps), *times]),
        values=[table.fields.typed(rows, name, table.events.table) for name in plain.numbers],
        expected=expected,
    )
    return cells, np.square(errors).T


def _of_windows(
    table: EventDataset, is_smoothed: bool, decode: Callable[[], tuple[Cells, np.ndarray]]
) -> tuple[Cells, np.ndarray]:
    """A row takes its median window's losses, and belongs to the first window that reaches it."""
    windows = table.histories
    whole = windows.without_windows()
    if is_smoothed:
        cells, excess = _smoothed(replace(table, events=table.events._replace(histories=whole)))
        rows = ranges(whole.starts, whole.lengths)
    else:
        cells, excess = decode()
        order = np.lexsort((excess.sum(1), table.cell_rows()))
        rows, firsts, counts = np.unique(table.cell_rows()[order], True, return_counts=True)
        medians = order[firsts + counts // 2]
        cells = cells.take(medians)
        excess = excess[medians]
    entities = whole.starts.searchsorted(rows, "right") - 1
    lasts = np.r_[np.flatnonzero(np.diff(windows.entities())), len(windows) - 1]
    owners = np.minimum(
        (windows.starts + windows.lengths).searchsorted(rows, "right"), lasts[entities]
    )
    places = cells.places.with_columns(step=rows - whole.starts[entities])
    return cells._replace(owners=owners, places=places), excess


def score_steps(dataset: EntityDataset, reconstructor: Callable[[], Reconstructor]) -> StepScores:
    """The decoder gives a series' odd step partly back, and spreads its error over the others.

    So a series of numbers that has dates or windows is scored by a smoother.
    """

    def decode() -> tuple[Cells, np.ndarray]:
        return reconstructor().excess(dataset, per_event=True)

    fitted = dataset.preprocessor.tables.get(ONLY_TABLE)
    if fitted is None:
        return StepScores(dataset.named_keys, *decode())
    table = dataset.tables[ONLY_TABLE]
    is_plain_series = fitted.kind == "series" and not fitted.fields.categories
    if fitted.roles.window:
        return StepScores(dataset.named_keys, *_of_windows(table, is_plain_series, decode))
    is_dated = fitted.fitted_time and fitted.fitted_time.reading.calendar
    return StepScores(
        dataset.named_keys, *(_smoothed(table) if is_plain_series and is_dated else decode())
    )

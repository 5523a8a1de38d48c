"""Simple measures of each entity in a table, and their medians: the typical entity."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from seqpress.persistence.records import stored_as
from seqpress.preprocessing.aggregates import PARTS
from seqpress.preprocessing.plain_table import PlainTable

COMMON = 64  # the first codes of a field, among which are those that most entities have
LAST_SHARE = 4  # an entity's last events are one in so many
WINDOWS = np.array([1, 7, 30, 90, 365])  # days
MEASURED = 2**20  # values


class Activity(NamedTuple):
    """Per history. Where times are plain numbers, an age is minus the time."""

    events: np.ndarray
    recent: np.ndarray  # the events within a window
    last_age: np.ndarray  # NaN without an event
    first_age: np.ndarray


def later_events(table: PlainTable) -> np.ndarray:
    events = table.events
    return events.lengths[events.owners] - 1 - events.steps


def event_ages(table: PlainTable) -> np.ndarray:
    """In days if the times are dates, and else the number of later events."""
    clock = table.clock
    if not (clock and table.is_dated):
        return later_events(table).astype(float)
    return (clock.cutoff_times[table.events.owners] - clock.times) / clock.unit


def activity(table: PlainTable, window: float | None) -> Activity:
    events = table.events
    is_numbered = table.clock and not table.is_dated
    ages = np.r_[-table.clock.times if table.clock and is_numbered else event_ages(table), np.nan]
    is_recent = ages[:-1] <= (window or -np.inf)
    return Activity(
        events=events.lengths,
        recent=np.bincount(events.owners[is_recent], minlength=len(table)),
        last_age=ages[np.where(events.lengths > 0, events.offsets[1:] - 1, -1)],
        first_age=ages[np.where(events.lengths > 0, events.offsets[:-1], -1)],
    )


def stretches(table: PlainTable, number: int) -> tuple[np.ndarray, int]:
    """Each event's stretch, or -1, and how many there are. A number has a mean in each.

    They are the categories that scale it, the parts of a series, or the last events of a log.
    """
    events = table.events
    if number in table.within:
        codes = events.codes[:, table.within[number]]
        count = min(len(table.categories[table.within[number]].vocabulary), COMMON)
        return np.where(codes < count, codes, -1), count
    lengths = events.lengths[events.owners]
    if table.kind == "series":
        return PARTS * events.steps // lengths, PARTS
    is_last = LAST_SHARE * later_events(table) < lengths
    return np.where(is_last & (lengths > 1), 0, -1), int(table.kind == "events")


def means(
    table: PlainTable, values: np.ndarray, groups: np.ndarray | int = 0, count: int = 1
) -> np.ndarray:
    """(histories, count), without NaN values and those in group -1."""
    used = ~np.isnan(values) & (np.asarray(groups) >= 0)
    cells = (table.events.owners * count + groups)[used]
    sizes = np.bincount(cells, minlength=len(table) * count)
    sums = np.bincount(cells, values[used], len(sizes))
    return np.where(sizes > 0, sums / np.maximum(sizes, 1), np.nan).reshape(len(table), count)


def spreads(table: PlainTable, values: np.ndarray) -> np.ndarray:
    centred = values - means(table, values)[table.events.owners, 0]
    return np.sqrt(means(table, centred**2)[:, 0])


def common_columns(size: int) -> np.ndarray:
    """For each of a field's codes, its column among the common values, or -1."""
    codes = np.arange(size - 2)
    return np.r_[np.where(codes < COMMON, codes, -1), COMMON, COMMON + 1]


def common_values(table: PlainTable, field: int) -> tuple[np.ndarray, np.ndarray]:
    """Each (histories, COMMON + 2): a code's count, and the age of its last event.

    The last two columns are for unknown and missing.
    """
    events = table.events
    codes = events.codes[:, field]
    size = table.categories[field].size
    columns = common_columns(size)[codes]
    used = np.flatnonzero(columns >= 0)
    cells = (events.owners * (COMMON + 2) + columns)[used]
    counts = np.bincount(cells, minlength=len(table) * (COMMON + 2))
    ages = np.full(len(counts), np.nan)
    ages[cells] = event_ages(table)[used]
    return counts.reshape(-1, COMMON + 2), ages.reshape(-1, COMMON + 2)


def _medians(values: np.ndarray) -> np.ndarray:
    """Of each column's values; NaN if most are missing. Each is some entity's own."""
    if not len(values):
        return np.full(values.shape[1], np.nan)
    known = np.count_nonzero(~np.isnan(values), axis=0)
    middle = np.sort(values, axis=0)[known // 2, np.arange(values.shape[1])]
    return np.where(2 * known >= len(values), middle, np.nan)


def _window(table: PlainTable) -> float | None:
    """What counts as recent: about a quarter of a typical history's age."""
    if not (table.is_dated and table.kind == "events"):
        return None
    (age,) = _medians(activity(table, None).first_age[table.events.lengths > 0, None])
    return float(WINDOWS[np.abs(np.log(WINDOWS * 4 / np.fmax(age, 1))).argmin()])


def _stacked(rows: list[np.ndarray]) -> np.ndarray:
    width = max(map(len, rows), default=0)
    padded = [np.r_[row, np.full(width - len(row), np.nan)] for row in rows]
    return np.array(padded).reshape(len(rows), width)


@stored_as("window counts ages means spreads shares silences")
@dataclass(frozen=True)
class Typical:
    """`counts` are medians over all entities, and the rest over those with events in the table."""

    window: float | None  # days
    counts: np.ndarray  # of all events, and of recent ones
    ages: np.ndarray  # of the last event, and of the first
    means: np.ndarray  # (numbers, 1 + stretches): overall, then in each stretch
    spreads: np.ndarray  # (numbers,)
    shares: np.ndarray  # (categories, COMMON + 2)
    silences: np.ndarray  # the same: the age of each value's last event

    @classmethod
    def of(cls, table: PlainTable) -> Self:
        table = table.thinned(MEASURED)
        window = _window(table)
        measures = np.column_stack(activity(table, window))
        present = table.events.lengths > 0
        table = table.take(np.flatnonzero(present))
        averages = []
        deviations = []
        for number, values in enumerate(table.events.numbers.T):
            groups = stretches(table, number)
            averages.append(_medians(np.c_[means(table, values), means(table, values, *groups)]))
            deviations.append(_medians(spreads(table, values)[:, None])[0])
        fields = [common_values(table, field) for field in range(len(table.categories))]
        return cls(
            window=window,
            counts=_medians(measures[:, :2]),
            ages=_medians(measures[present, 2:]),
            means=_stacked(averages),
            spreads=np.array(deviations),
            shares=_stacked([_medians(x / table.events.lengths[:, None]) for x, _ in fields]),
            silences=_stacked([_medians(ages) for _, ages in fields]),
        )

"""The wide pool of plain features from which the named columns are chosen."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from seqpress.inputs.static import STATIC
from seqpress.preprocessing.events import EventPreprocessor
from seqpress.ragged import AGE, Ragged

Column = dict[str, Any]

BASICS = 4
WINDOWS = 5
NUMBERS = 16  # the first fields of each kind
FIELDS = 16
GROUPED_NUMBERS = 2
COMMON = 40  # values of a field that get all features
RARE = 200  # values that get a count
NEVER = 1.5  # the age of what never happened, in spans of the log
SHOWN = 40  # characters of a value
DURATIONS = {
    "1min": (1 / 1440, "minute"),
    "10min": (10 / 1440, "10 minutes"),
    "1h": (1 / 24, "hour"),
    "6h": (1 / 4, "6 hours"),
    "1d": (1, "day"),
    **{f"{days}d": (days, f"{days} days") for days in (3, 7, 14, 30, 60, 90, 180, 365, 730, 1825)},
}
WORDS = {"sum": "total", "spread": "standard deviation of"}


class Window(NamedTuple):
    name: str
    words: str
    age: float


def _windows(table: EventPreprocessor, span: float) -> list[Window]:
    """Round lengths, from about a hundredth of the span to a half."""
    steps = [size * 10**power for power in range(12) for size in (1, 2, 5)]
    if table.time_encoder is None:
        ladder = [Window(f"last{n}", f"the last {n:,} events", n - 1) for n in steps[1:]]
    elif table.time_encoder.reading.calendar:
        ladder = [Window(name, f"the last {x}", days) for name, (days, x) in DURATIONS.items()]
    else:
        ladder = [Window(f"last{n}", f"the last {n:,} of its time", n) for n in steps]
    fitting = [window for window in ladder if span / 100 <= window.age <= 0.6 * span]
    places = np.linspace(0, len(fitting) - 1, min(len(fitting), WINDOWS)).round().astype(int)
    return [fitting[place] for place in places]


def _column(name: str, meaning: str, statistic: str, **restrictions: Any) -> Column:
    return {"name": name, "meaning": meaning, "statistic": statistic, **restrictions}


def _of_number(statistic: str, number: int, name: str) -> Column:
    meaning = f"{WORDS.get(statistic, statistic)} {name}"
    return _column(f"{name}_{statistic}", meaning, statistic, number=number)


def _within(column: Column, window: Window) -> Column:
    return column | {
        "name": f"{column['name']}_{window.name}",
        "meaning": f"{column['meaning']} in {window.words}",
        "window": window.age,
    }


class Pool:
    def __init__(self, table: EventPreprocessor, events: Ragged) -> None:
        """`events` are unscaled."""
        self.table = table
        self.numbers = [field.name for field in table.fields.numbers]
        self.age = len(self.numbers)
        self.gap = self.age + 1
        ages = events.numbers[events.offsets[:-1][events.lengths > 0], AGE]
        self.span = float(np.quantile(ages, 0.99)) if len(ages) else 0.0
        self.windows = _windows(table, self.span)
        self.unit = "events"
        if table.time_encoder:
            self.unit = "days" if table.time_encoder.reading.calendar else "time"

    def _recency(self, name: str, subject: str, statistic: str = "last") -> Column:
        meaning = f"{self.unit} since the {statistic} {subject}"
        return _column(name, meaning, statistic, number=self.age, never=NEVER * self.span)

    def basics(self) -> list[Column]:
        """Frequency, recency and tenure, which the summary has too, and every forecast needs."""
        return [
            _column("events", "events", "count"),
            _column("times", "distinct times", "times"),
            self._recency("last_age", "event"),
            self._recency("first_age", "event", "first"),
        ]

    def _overall(self) -> Iterator[Column]:
        events, times, _, _ = self.basics()
        sums = [_of_number("sum", i, name) for i, name in enumerate(self.numbers[:NUMBERS])]
        yield from sums
        if self.unit == "days":
            days = _column("active_days", "days with an event", "days")
            yield from (days, *(_within(days, x) for x in self.windows if x.age > 1))
        for window in self.windows:
            share = _column("share", "share of the events that lie", "share")
            yield from (_within(column, window) for column in (events, times, share, *sums))
        for i, name in enumerate(self.numbers[:NUMBERS]):
            yield from (_of_number(x, i, name) for x in ("lowest", "highest", "first"))
            yield from (_within(_of_number("mean", i, name), x) for x in self.windows[-2:])
        if self.table.time_encoder:
            for statistic in ("mean", "spread", "lowest", "highest", "last"):
                column = _of_number(statistic, self.gap, "gap")
                yield column | {"meaning": f"{column['meaning']} between events, in {self.unit}"}
            yield from (_of_number(x, self.age, "event age") for x in ("mean", "spread"))

    def _of_category(self, field: int, code: int) -> Iterator[Column]:
        yield _column("count", "events", "count")
        if code >= COMMON:
            return
        yield _column("share", "share of events", "share")
        yield self._recency("recency", "event")
        yield from (_within(_column("count", "events", "count"), x) for x in self.windows[-2:-1])
        for i, number in enumerate(self.table.fields.numbers[:GROUPED_NUMBERS]):
            extremes = ("lowest", "highest") if number.within == field else ()
            yield from (_of_number(x, i, number.name) for x in ("sum", "mean", "last", *extremes))

    def _of_field(self, field: int) -> Iterator[Column]:
        category = self.table.fields.categories[field]
        is_static = self.table.kind == STATIC
        if not is_static:
            meaning = f"distinct values of {category.name}"
            yield _column(f"{category.name}_distinct", meaning, "distinct", field=field)
        for code, value in enumerate(category.vocabulary[:RARE]):
            name = f"{category.name}_{value[:SHOWN]}"
            condition = f"{category.name} = {value[:SHOWN]}"
            own = {"field": field, "code": code}
            if is_static:
                yield _column(f"{name}_is", f"whether {condition}", "count", **own)
                continue
            for column in self._of_category(field, code):
                meaning = f"{column['meaning']} with {condition}"
                yield column | own | {"name": f"{name}_{column['name']}", "meaning": meaning}

    def families(self) -> list[list[Column]]:
        """Those of all events, and those of each category field."""
        fields = range(min(len(self.table.fields.categories), FIELDS))
        overall = [] if self.table.kind == STATIC else [list(self._overall())]
        return [*overall, *(list(self._of_field(field)) for field in fields)]

"""Any table as plain arrays in the user's units, for code that measures or edits histories."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from seqpress.io.times import DAY, TimeReading
from seqpress.preprocessing.fields import Category
from seqpress.preprocessing.tokens import Tokens
from seqpress.ragged import Ragged, TextEvents, ranges


@dataclass(frozen=True)
class Clock:
    name: str  # of the time column
    reading: TimeReading
    times: np.ndarray  # per event
    cutoff_times: np.ndarray  # per history
    lookback: float | None

    @property
    def unit(self) -> float:
        """Of ages and durations: a day, if the times are dates."""
        return float(DAY) if self.reading.calendar else 1.0


@dataclass(frozen=True)
class PlainTable:
    """A flat row, or a text, is a static history of one event."""

    kind: str  # "events", "series" or "static"
    events: Ragged  # history after history, with the numbers as they were given
    rows: np.ndarray  # per event: its place in the input, which histories may share
    entities: np.ndarray  # per history: a number that the entity's other histories share
    categories: list[Category] = field(default_factory=list)
    numbers: list[str] = field(default_factory=list)
    within: dict[int, int] = field(default_factory=dict)  # the category that scales a number
    dates: list[str] = field(default_factory=list)  # the numbers that are a date's age
    rich: dict[str, Ragged] = field(default_factory=dict)  # the text and vector fields
    tokens: dict[str, Tokens] = field(default_factory=dict)  # of the text fields
    clock: Clock | None = None

    def __len__(self) -> int:
        return len(self.events)

    @property
    def time_name(self) -> str:
        """What the number and the timing of its events are listed under."""
        return self.clock.name if self.clock else "(rows)"

    @property
    def is_dated(self) -> bool:
        return bool(self.clock and self.clock.reading.calendar)

    def gather(self, events: np.ndarray, lengths: np.ndarray, histories: np.ndarray) -> Self:
        """A copy of these events, cut into `lengths`, in place of these histories."""
        clock = self.clock and replace(
            self.clock,
            times=self.clock.times[events],
            cutoff_times=self.clock.cutoff_times[histories],
        )
        return replace(
            self,
            events=self.events.gather(events, lengths),
            rows=self.rows[events],
            entities=self.entities[histories],
            rich={name: x.gather(events, lengths) for name, x in self.rich.items()},
            clock=clock,
        )

    def take(self, histories: np.ndarray) -> Self:
        lengths = self.events.lengths[histories]
        return self.gather(ranges(self.events.offsets[histories], lengths), lengths, histories)

    def thinned(self, values: int, fewest: int = 256) -> Self:
        """Evenly spaced histories, with about so many values in all."""
        width = len(self.categories) + len(self.numbers) + 1
        step = min(len(self.rows) * width // values + 1, len(self) // fewest)
        return self if step <= 1 else self.take(np.arange(0, len(self), step))

    def by_entity(self) -> Self:
        """One history for each entity with events, which holds each of them once."""
        places = np.full(self.rows.max(initial=-1) + 1, -1)
        places[self.rows] = np.arange(len(self.rows))
        events = places[places >= 0]
        histories = self.events.owners[events]
        starts = np.flatnonzero(np.diff(self.entities[histories], prepend=-1))
        return self.gather(events, np.diff(starts, append=len(events)), histories[starts])

    def texts(self, name: str) -> TextEvents:
        events = self.rich[name]
        assert isinstance(events, TextEvents)
        return events

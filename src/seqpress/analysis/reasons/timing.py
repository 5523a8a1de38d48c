"""How many events there are, and when."""

from dataclasses import replace

import numpy as np

from seqpress.analysis.reasons.aspect import Aspect, differs
from seqpress.inputs.static import STATIC
from seqpress.io.words import counted, duration_words, number_words
from seqpress.preprocessing.plain_table import PlainTable
from seqpress.preprocessing.typical import Typical, activity
from seqpress.ragged import Ragged, TextEvents, offsets_of, ranges


def counts_steps(table: PlainTable) -> bool:
    """Whether the time column only numbers each entity's events."""
    if table.clock is None or table.is_dated:
        return table.clock is None
    gaps = np.diff(table.clock.times, prepend=0)[table.events.steps > 0]
    return bool((gaps == 1).all())


class TimeAspect(Aspect):
    def __init__(self, table: PlainTable, typical: Typical) -> None:
        super().__init__(table, typical, table.time_name)
        self.activity = activity(table, typical.window)

    def at_times(self, table: PlainTable, times: np.ndarray) -> PlainTable:
        """Whole days, or whole numbers, stay whole."""
        clock = table.clock
        assert clock
        assert self.table.clock
        offsets = self.table.clock.times % clock.unit
        if len(offsets) and np.ptp(offsets) == 0:
            times = np.round((times - offsets[0]) / clock.unit) * clock.unit + offsets[0]
        if table.is_dated:
            times = np.minimum(times, clock.cutoff_times[table.events.owners])
        return replace(table, clock=replace(clock, times=times))


class Count(TimeAspect):
    """Undone by thinning or repeating each history's last `counts` events, to the `usual` count."""

    counts: np.ndarray
    usual: int
    spared = np.zeros(0, np.int64)  # events that thinning keeps

    def _spare(self, places: np.ndarray, histories: np.ndarray, lengths: np.ndarray) -> None:
        """Each spared event takes the place of the nearest that is kept."""
        events = self.table.events
        copies = np.full(len(events), -1)
        copies[histories] = np.arange(len(histories))
        spared = self.spared[copies[events.owners[self.spared]] >= 0]
        owners = events.owners[spared]
        later = events.offsets[owners + 1] - 1 - spared
        counts = self.counts[owners]
        from_end = (later * (self.usual - 1) / np.maximum(counts - 1, 1)).round().astype(int)
        is_thinned = (later < counts) & (counts > self.usual) & (self.usual > 0)
        places[(lengths.cumsum()[copies[owners]] - 1 - from_end)[is_thinned]] = spared[is_thinned]

    def undone(self, chosen: np.ndarray) -> PlainTable:
        events = self.table.events
        histories = self.owners[chosen]
        counts = self.counts[histories]
        kept = events.lengths[histories] - counts
        lengths = kept + self.usual
        owners = np.repeat(np.arange(len(chosen)), lengths)
        steps = ranges(np.zeros_like(lengths), lengths)
        strides = (counts - 1) / max(self.usual - 1, 1)
        resampled = (kept + counts - 1)[owners] - (lengths[owners] - 1 - steps) * strides[owners]
        firsts = events.offsets[histories][owners]
        places = firsts + np.where(steps < kept[owners], steps, resampled)
        places = np.where((counts < self.usual)[owners], places, places.round())
        self._spare(places, histories, lengths)
        table = self.table.gather(places.round().astype(np.int64), lengths, histories)
        if self.table.clock is None or not len(places):
            return table
        times = self.table.clock.times
        if counts_steps(self.table):
            return self.at_times(table, times[firsts] + steps)
        return self.at_times(table, np.interp(places, np.arange(len(times)), times))


class EventCount(Count):
    def __init__(self, table: PlainTable, typical: Typical) -> None:
        super().__init__(table, typical)
        self.counts = self.activity.events
        self.usual = int(typical.counts[0])
        self.find((self.counts > 0) & differs(self.counts, self.usual))

    def words(self, candidate: int) -> str:
        noun = "row" if self.table.kind == STATIC else "event"
        return f"{counted(self.counts[self.owners[candidate]], noun)} (typical: {self.usual:,})"


class RecentCount(Count):
    def __init__(self, table: PlainTable, typical: Typical) -> None:
        super().__init__(table, typical)
        self.counts = self.activity.recent
        self.usual = int(typical.counts[1])
        is_part = (self.counts > 0) & (self.counts < self.activity.events)
        self.find(is_part & differs(self.counts, self.usual))

    def words(self, candidate: int) -> str:
        events = counted(self.counts[self.owners[candidate]], "event")
        window = duration_words(self.typical.window or 0).removeprefix("1 ")
        return f"{events} in the last {window} (typical: {self.usual:,})"


def _blank(events: Ragged) -> Ragged:
    """One event without a text, or without a vector."""
    codes = np.zeros((1, events.codes.shape[1]), np.int32)
    numbers = np.full((1, events.numbers.shape[1]), np.nan, np.float32)
    offsets = np.arange(2)
    if not isinstance(events, TextEvents):
        return Ragged(codes, numbers, offsets)
    return TextEvents(codes, numbers, offsets, events.texts.gather(slice(0), np.zeros(1, int)))


class NoEvents(TimeAspect):
    """Undone with typical events at typical times."""

    def __init__(self, table: PlainTable, typical: Typical) -> None:
        super().__init__(table, typical)
        self.usual = int(typical.counts[0])
        self.find((self.activity.events == 0) & (self.usual > 0))

    def undone(self, chosen: np.ndarray) -> PlainTable:
        histories = self.owners[chosen]
        lengths = np.full(len(chosen), self.usual)
        first = np.zeros(lengths.sum(), np.int64)
        codes = np.zeros((len(first), len(self.table.categories)), np.int32)
        numbers = np.tile(self.typical.means[:, :1].ravel(), (len(first), 1))
        events = Ragged(codes, numbers, offsets_of(lengths))
        rich = {name: _blank(x).gather(first, lengths) for name, x in self.table.rich.items()}
        table = replace(self.table.take(histories), events=events, rows=first, rich=rich)
        if table.clock is None:
            return table
        last_age, first_age = self.typical.ages
        ages = np.linspace(last_age, first_age, self.usual)[::-1][events.steps]
        ends = table.clock.cutoff_times[events.owners] if table.is_dated else 0
        return self.at_times(table, ends - ages * table.clock.unit)

    def words(self, candidate: int) -> str:
        return f"no {'row' if self.table.kind == STATIC else 'events'} (typical: {self.usual:,})"


class Recency(TimeAspect):
    """Undone by moving the whole history."""

    def __init__(self, table: PlainTable, typical: Typical) -> None:
        super().__init__(table, typical)
        self.usual = typical.ages[0]
        self.find(differs(np.abs(self.activity.last_age), abs(self.usual)))

    def undone(self, chosen: np.ndarray) -> PlainTable:
        table = self.copies(chosen)
        assert table.clock
        shifts = (self.activity.last_age[self.owners[chosen]] - self.usual) * table.clock.unit
        return self.at_times(table, table.clock.times + shifts[table.events.owners])

    def words(self, candidate: int) -> str:
        age = self.activity.last_age[self.owners[candidate]]
        if not self.table.is_dated:
            return _at_time("last", self.field, age, self.usual)
        if age > self.usual:
            return f"no event for {duration_words(age)} (typical: {duration_words(self.usual)})"
        return _ago("last", age, self.usual)


class Tenure(TimeAspect):
    """Undone by stretching the history back from its last event."""

    def __init__(self, table: PlainTable, typical: Typical) -> None:
        super().__init__(table, typical)
        self.usual = typical.ages[1]
        _, _, last, first = self.activity
        self.find(differs(np.abs(first), abs(self.usual)) & (first > last) & (self.usual > last))

    def undone(self, chosen: np.ndarray) -> PlainTable:
        table = self.copies(chosen)
        assert table.clock
        _, _, last, first = (x[self.owners[chosen]] for x in self.activity)
        factors = ((self.usual - last) / (first - last))[table.events.owners]
        ends = table.clock.times[table.events.offsets[1:] - 1][table.events.owners]
        return self.at_times(table, ends - (ends - table.clock.times) * factors)

    def words(self, candidate: int) -> str:
        age = self.activity.first_age[self.owners[candidate]]
        if self.table.is_dated:
            return _ago("first", age, self.usual)
        return _at_time("first", self.field, age, self.usual)


def _ago(which: str, age: float, usual: float) -> str:
    return f"{which} event {duration_words(age)} ago (typical: {duration_words(usual)})"


def _at_time(which: str, name: str, age: float, usual: float) -> str:
    return f"{which} event at {name} = {number_words(-age)} (typical: {number_words(-usual)})"


def time_aspects(table: PlainTable, typical: Typical) -> list[Aspect]:
    if table.kind == "series":
        return []
    kinds: list[type[TimeAspect]] = [EventCount, NoEvents]
    if not counts_steps(table):
        kinds += [Recency, Tenure, RecentCount]
    return [kind(table, typical) for kind in kinds]

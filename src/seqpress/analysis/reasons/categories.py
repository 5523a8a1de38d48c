"""Which values of a category field occur, how often, and how lately."""

import numpy as np

from seqpress.analysis.reasons.aspect import NOTABLE, Aspect, evenly, slot_per_event
from seqpress.inputs.static import STATIC
from seqpress.io.words import counted, duration_words, share_words
from seqpress.preprocessing.plain_table import PlainTable
from seqpress.preprocessing.typical import Typical, common_columns, common_values, event_ages
from seqpress.ragged import offsets_of

SHOWN = 60  # characters of a value


class FieldAspect(Aspect):
    """Its edits give events other values. Their number and their times stay."""

    def __init__(self, table: PlainTable, typical: Typical, index: int) -> None:
        self.category = table.categories[index]
        super().__init__(table, typical, self.category.name)
        self.index = index
        self.size = self.category.size
        self.codes = table.events.codes[:, index]
        self.scaled = [number for number, field in table.within.items() if field == index]
        self.columns = common_columns(self.size)
        self.usual_shares = np.nan_to_num(np.r_[typical.shares[index], 0])[self.columns]

    def value(self, code: int) -> str:
        special = ["(rare or new)", "(missing)"]
        known = self.category.vocabulary
        return known[code][:SHOWN] if code < len(known) else special[code - len(known)]

    def condition(self, code: int) -> str:
        return f"{self.field} = {self.value(code)}"

    def share_reason(self, code: int, count: int, history: int) -> str:
        events = self.table.events.lengths[history]
        usual = share_words(self.usual_shares[code])
        part = f"{count:,} of {counted(events, 'event')}"
        return f"{self.condition(code)} in {part} (typical: {usual})"

    def relabel(self, table: PlainTable, events: np.ndarray, codes: np.ndarray) -> PlainTable:
        """A number whose scale depends on this field becomes the typical one for its new value."""
        table.events.codes[events, self.index] = codes
        for number in self.scaled:
            usual = np.r_[self.typical.means[number, 1:], np.nan]
            table.events.numbers[events, number] = usual[np.minimum(codes, len(usual) - 1)]
        return table


class Excess(FieldAspect):
    """A value occurs more than is typical. The entity's other values take its place."""

    def __init__(self, table: PlainTable, typical: Typical, index: int) -> None:
        super().__init__(table, typical, index)
        pairs, counts = np.unique(table.events.owners * self.size + self.codes, return_counts=True)
        owners, codes = np.divmod(pairs, self.size)
        usual = (self.usual_shares[codes] * table.events.lengths[owners]).round().astype(int)
        found = counts > NOTABLE * usual
        self.owners = owners[found]
        self.slots = codes[found]
        self.counts = counts[found]
        self.surplus = (counts - usual)[found]
        self.commonest = np.argsort(-self.usual_shares, kind="stable")[:2]

    def undone(self, chosen: np.ndarray) -> PlainTable:
        table = self.copies(chosen)
        own = self.slots[chosen]
        codes = table.events.codes[:, self.index]
        has_it = codes == own[table.events.owners]
        events = evenly(table, has_it, self.surplus[chosen])
        owners = table.events.owners[events]
        others = table.events.lengths - self.counts[chosen]
        ranks = np.arange(len(events)) - offsets_of(self.surplus[chosen])[owners]
        places = offsets_of(others)[owners] + ranks * others[owners] // self.surplus[chosen][owners]
        stand_ins = self.commonest[(own == self.commonest[0]).astype(int)]
        borrowed = np.r_[codes[~has_it], 0][places]
        return self.relabel(table, events, np.where(others[owners], borrowed, stand_ins[owners]))

    def rare_events(self, chosen: np.ndarray) -> np.ndarray:
        is_rare = self.usual_shares[self.codes] == 0
        return np.flatnonzero(is_rare & (self.codes == slot_per_event(self, chosen)))

    def words(self, candidate: int) -> str:
        code = self.slots[candidate]
        if self.table.kind != STATIC:
            return self.share_reason(code, self.counts[candidate], self.owners[candidate])
        other = self.commonest[int(code == self.commonest[0])]
        return f"{self.condition(code)} (in place of {self.value(other)})"


class Shortfall(FieldAspect):
    """A common value occurs less than is typical. Of two values, the other's excess says that."""

    def __init__(self, table: PlainTable, typical: Typical, index: int) -> None:
        super().__init__(table, typical, index)
        self.common = np.flatnonzero(self.usual_shares > 0)
        self.counts = common_values(table, index)[0][:, self.columns[self.common]]
        usual = np.outer(table.events.lengths, self.usual_shares[self.common]).round().astype(int)
        self.lack = usual - self.counts
        changes = (np.diff(self.codes, prepend=0) != 0) & (table.events.steps > 0)
        varies = np.bincount(table.events.owners, changes, len(table)) > 0
        self.find((NOTABLE * self.counts < usual) & varies[:, None] & (self.size > 4))

    def undone(self, chosen: np.ndarray) -> PlainTable:
        table = self.copies(chosen)
        wanted = self.common[self.slots[chosen]][table.events.owners]
        lack = self.lack[self.owners[chosen], self.slots[chosen]]
        events = evenly(table, table.events.codes[:, self.index] != wanted, lack)
        return self.relabel(table, events, wanted[events])

    def words(self, candidate: int) -> str:
        place = self.owners[candidate], self.slots[candidate]
        return self.share_reason(self.common[place[1]], self.counts[place], place[0])


class Silence(FieldAspect):
    """A common value has stopped while other events went on."""

    def __init__(self, table: PlainTable, typical: Typical, index: int) -> None:
        super().__init__(table, typical, index)
        self.common = np.flatnonzero(self.usual_shares > 0)
        columns = self.columns[self.common]
        self.ages = common_values(table, index)[1][:, columns]
        self.usual = typical.silences[index, columns]
        lasts = np.where(table.events.lengths > 0, table.events.offsets[1:] - 1, -1)
        newest = np.r_[event_ages(table), np.nan][lasts, None]
        self.find((self.ages > NOTABLE * self.usual) & (self.ages > newest))

    def undone(self, chosen: np.ndarray) -> PlainTable:
        table = self.copies(chosen)
        codes = self.common[self.slots[chosen]]
        owners = table.events.owners
        is_later = event_ages(table) < self.ages[self.owners[chosen], self.slots[chosen]][owners]
        usual = np.bincount(owners, is_later, len(table)) * self.usual_shares[codes]
        events = evenly(table, is_later, np.maximum(usual.round(), 1))
        return self.relabel(table, events, codes[owners[events]])

    def words(self, candidate: int) -> str:
        slot = self.slots[candidate]
        ages = self.ages[self.owners[candidate], slot], self.usual[slot]
        own, usual = (
            duration_words(x) if self.table.is_dated else counted(x, "event") for x in ages
        )
        return f"no {self.condition(self.common[slot])} for {own} (typical: {usual})"


def category_aspects(table: PlainTable, typical: Typical) -> list[Aspect]:
    kinds: list[type[FieldAspect]] = [Excess]
    if table.kind != STATIC:
        kinds += [Shortfall, Silence]
    return [kind(table, typical, i) for i in range(len(table.categories)) for kind in kinds]

"""How large a number is, over a whole history or a stretch of it, and how much a series varies."""

import numpy as np

from seqpress.analysis.reasons.aspect import Aspect, differs
from seqpress.inputs.static import STATIC
from seqpress.io.words import counted, duration_words, number_words
from seqpress.preprocessing.plain_table import PlainTable
from seqpress.preprocessing.typical import Typical, means, spreads, stretches

ALIKE = 0.02  # a relative difference that rounding would hide


class Level(Aspect):
    """Slot 0 is the whole history, and the others are its stretches."""

    def __init__(self, table: PlainTable, typical: Typical, index: int, is_dated: bool) -> None:
        super().__init__(table, typical, table.numbers[index])
        self.index = index
        self.is_age = is_dated and self.field in table.dates
        values = table.events.numbers[:, index]
        groups, count = stretches(table, index)
        self.own = np.c_[means(table, values), means(table, values, groups, count)]
        self.usual = typical.means[index, : 1 + count]
        cells = (table.events.owners * count + groups)[groups >= 0]
        sizes = np.bincount(cells, minlength=len(table) * count).reshape(len(table), count)
        self.sizes = np.c_[table.events.lengths * (index not in table.within), sizes]
        self.is_scaled = table.kind != "series" and not (values < 0).any()
        is_alike = np.isclose(self.own, self.usual, rtol=ALIKE, atol=0, equal_nan=True)
        self.find(~is_alike & (self.sizes > 0))

    def undone(self, chosen: np.ndarray) -> PlainTable:
        table = self.copies(chosen)
        slots = self.slots[chosen][table.events.owners]
        events = np.flatnonzero((slots == 0) | (slots == stretches(table, self.index)[0] + 1))
        own = self.own[self.owners[chosen], self.slots[chosen]][table.events.owners[events]]
        usual = self.usual[slots[events]]
        values = table.events.numbers[events, self.index]
        moved = values + usual - own
        if self.is_scaled:
            moved = np.where(own > 0, values * usual / np.where(own > 0, own, 1), moved)
        table.events.numbers[events, self.index] = np.where(np.isnan(own), usual, moved)
        return table

    def _stretch(self, history: int, slot: int) -> str:
        if slot == 0:
            return ""
        if self.index in self.table.within:
            field = self.table.categories[self.table.within[self.index]]
            return f" where {field.name} = {field.vocabulary[slot - 1]}"
        size = self.sizes[history, slot]
        if self.table.kind != "series":
            return f" in the last {counted(size, 'event').removeprefix('1 ')}"
        first = self.sizes[history, 1:slot].sum()
        return f" in steps {first:,} to {first + size - 1:,}"

    def words(self, candidate: int) -> str:
        history = self.owners[candidate]
        slot = self.slots[candidate]
        values = self.own[history, slot], self.usual[slot]
        own, usual = map(duration_words if self.is_age else number_words, values)
        stretch = self._stretch(history, slot)
        if np.isnan(values[0]):
            return f"{self.field} missing{stretch} (typical: {usual})"
        if self.is_age:
            return f"{self.field} {own} ago (typical: {usual})"
        subject = f"{self.field} =" if self.table.kind == STATIC else f"mean {self.field}"
        return f"{subject} {own}{stretch} (typical: {usual})"


class Spread(Aspect):
    def __init__(self, table: PlainTable, typical: Typical, index: int) -> None:
        super().__init__(table, typical, table.numbers[index])
        self.index = index
        self.own = spreads(table, table.events.numbers[:, index])
        self.usual = typical.spreads[index]
        self.find((self.own > 0) & differs(self.own, self.usual))

    def undone(self, chosen: np.ndarray) -> PlainTable:
        table = self.copies(chosen)
        values = table.events.numbers[:, self.index]
        centres = means(table, values)[table.events.owners, 0]
        factors = (self.usual / self.own[self.owners[chosen]])[table.events.owners]
        values[:] = centres + (values - centres) * factors
        return table

    def words(self, candidate: int) -> str:
        own, usual = map(number_words, (self.own[self.owners[candidate]], self.usual))
        return f"standard deviation of {self.field} {own} (typical: {usual})"


def number_aspects(table: PlainTable, typical: Typical, is_dated: bool) -> list[Aspect]:
    """`is_dated` tells whether the model's times are dates, also where this table has none."""
    numbers = range(len(table.numbers))
    aspects: list[Aspect] = [Level(table, typical, i, is_dated) for i in numbers]
    return aspects + [Spread(table, typical, i) for i in numbers if table.kind == "series"]

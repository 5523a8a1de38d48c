"""The words and the texts of a text field, and a vector field as a whole."""

from dataclasses import replace

import numpy as np

from seqpress.analysis.reasons.aspect import Aspect, slot_per_event
from seqpress.inputs.static import STATIC
from seqpress.io.words import times_words
from seqpress.preprocessing.plain_table import PlainTable
from seqpress.preprocessing.typical import Typical, later_events
from seqpress.ragged import concatenate

QUOTED = 32  # of an entity's last events
SHOWN = 80  # characters
WORD_MARKS = "▁Ġ "  # with which tokenizers start a word


class Mention(Aspect):
    """Undone by striking the word from the entity's texts."""

    def __init__(self, table: PlainTable, typical: Typical, field: str) -> None:
        super().__init__(table, typical, field)
        self.vocabulary = table.tokens[field].vocabulary
        is_word = table.tokens[field].matching(rf"^[{WORD_MARKS}]?\w")
        events = table.texts(field)
        tokens = events.texts.take(events.codes[:, 0])
        keys = events.owners[tokens.owners] * len(is_word) + tokens.codes[:, 0]
        keys, self.counts = np.unique(keys[is_word[tokens.codes[:, 0]]], return_counts=True)
        self.owners, self.slots = np.divmod(keys, len(is_word))

    def undone(self, chosen: np.ndarray) -> PlainTable:
        table = self.copies(chosen)
        events = table.texts(self.field)
        tokens = events.texts.take(events.codes[:, 0])
        left = tokens.keep(tokens.codes[:, 0] != self.slots[chosen][events.owners[tokens.owners]])
        changed = np.flatnonzero(left.lengths < tokens.lengths)
        events.codes[changed, 0] = len(events.texts) + np.arange(len(changed))
        edited = replace(events, texts=concatenate([events.texts, left.take(changed)]))
        return replace(table, rich=table.rich | {self.field: edited})

    def rare_events(self, chosen: np.ndarray) -> np.ndarray:
        events = self.table.texts(self.field)
        tokens = events.texts.take(events.codes[:, 0])
        return tokens.owners[tokens.codes[:, 0] == slot_per_event(self, chosen)[tokens.owners]]

    def words(self, candidate: int) -> str:
        word = self.vocabulary[self.slots[candidate]].lstrip(WORD_MARKS)
        return f'{self.field} has "{word}" {times_words(self.counts[candidate])}'


class Quote(Aspect):
    """One event's whole text. Its slot counts the events after it."""

    def __init__(self, table: PlainTable, typical: Typical, field: str) -> None:
        super().__init__(table, typical, field)
        events = table.texts(field)
        later = later_events(table)
        self.events = np.flatnonzero(
            (events.texts.lengths[events.codes[:, 0]] > 0) & (later < QUOTED)
        )
        self.owners = events.owners[self.events]
        self.slots = later[self.events]

    def undone(self, chosen: np.ndarray) -> PlainTable:
        table = self.copies(chosen)
        events = table.texts(self.field)
        events.codes[events.offsets[1:] - 1 - self.slots[chosen]] = len(events.texts)
        texts = events.texts.gather(slice(None), np.r_[events.texts.lengths, 0])
        return replace(table, rich=table.rich | {self.field: replace(events, texts=texts)})

    def rare_events(self, chosen: np.ndarray) -> np.ndarray:
        return self.events[chosen]

    def words(self, candidate: int) -> str:
        events = self.table.texts(self.field)
        tokens = events.texts.take(events.codes[self.events[candidate]])
        (text,) = self.table.tokens[self.field].decode(tokens)
        return f'{self.field}: "{text[:SHOWN]}{"..." * (len(text) > SHOWN)}"'


class Vectors(Aspect):
    """Undone by making them missing, which the model takes as their mean."""

    def __init__(self, table: PlainTable, typical: Typical, field: str) -> None:
        super().__init__(table, typical, field)
        events = table.rich[field]
        self.find(np.bincount(events.owners, ~np.isnan(events.numbers[:, 0]), len(table)) > 0)

    def undone(self, chosen: np.ndarray) -> PlainTable:
        table = self.copies(chosen)
        table.rich[self.field].numbers[:] = np.nan
        return table

    def words(self, candidate: int) -> str:
        return f"its vectors in {self.field}"


def rich_aspects(table: PlainTable, typical: Typical) -> list[Aspect]:
    aspects: list[Aspect] = [Mention(table, typical, name) for name in table.tokens]
    if table.kind != STATIC:
        aspects += [Quote(table, typical, name) for name in table.tokens]
    return aspects + [Vectors(table, typical, x) for x in table.rich if x not in table.tokens]

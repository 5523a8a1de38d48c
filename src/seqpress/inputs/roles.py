"""What the user says about an input: once for the model, and anew with each call."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from seqpress.errors import SeqpressError, listing
from seqpress.io.joined_ids import part_names
from seqpress.io.table import ROW, Spelling, Table
from seqpress.persistence.records import stored_as


def check_names(given: Collection[str], available: Collection[str], parameter: str) -> None:
    if absent := [name for name in given if name not in available]:
        raise SeqpressError(
            f"{parameter} names {listing(absent)}, which is not among {listing(available, 30)}."
        )


@stored_as(
    "id time label fields ignore categorical numeric sequence length wide window stride "
    "time_unit id_type steps text vectors dates spelling"
)
@dataclass(frozen=True)
class Roles:
    id: str | None = None
    time: list[str] = field(default_factory=list)  # the first is the time; the rest order its ties
    label: str | None = None
    fields: list[str] | None = None
    ignore: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    numeric: list[str] = field(default_factory=list)
    sequence: list[str] = field(default_factory=list)  # columns with a whole sequence per cell
    length: str | None = None
    wide: bool = False
    window: int | None = None
    stride: int | None = None
    time_unit: str | None = None
    id_type: str | None = None  # settled by a fit
    steps: list[str] | None = None  # the columns of the fitted wide table, in order
    text: list[str] = field(default_factory=list)
    vectors: list[str] = field(default_factory=list)  # columns with a fixed-length list per event
    dates: list[str] = field(default_factory=list)  # of a static table; they enter as ages
    spelling: Spelling = field(default_factory=Spelling)  # that of the fitted table

    @property
    def keys(self) -> list[str]:
        return ([self.id] if self.id else []) + self.time

    @property
    def named(self) -> list[str]:
        single = filter(None, [self.label, self.length])
        lists = [self.fields or [], self.ignore, self.categorical, self.numeric]
        lists += [self.sequence, self.text]
        return [*self.keys, *single, *(name for names in lists for name in names)]

    def check(self, columns: list[str], labels_apart: bool = False) -> None:
        """At fit only: later inputs need not have the label, nor the ignored columns."""
        label = [self.label] if self.label else []
        for parameter, names in (
            ("label", [] if labels_apart else label),
            ("ignore", self.ignore),
            ("fields", self.fields),
        ):
            check_names(names or [], columns, parameter)
        if both := [name for name in self.categorical if name in self.numeric]:
            raise SeqpressError(f"{listing(both)} cannot be both categorical and numeric.")
        if both := [name for name in self.text if name in self.categorical + self.numeric]:
            raise SeqpressError(f"{listing(both)} cannot be both text and categorical or numeric.")
        if twice := [
            name for name in self.fields or [] if name in (*part_names(self.id), *self.time, *label)
        ]:
            raise SeqpressError(f"{listing(twice)} cannot be a field and the id, time or label.")

    def choose(self, columns: list[str], incidental: Collection[str] = ()) -> list[str]:
        """The columns that are fields."""
        others = {
            *self.keys,
            self.label,
            self.length,
            ROW,
            *self.ignore,
            *(set(incidental) - set(self.named)),
        }
        names = columns if self.fields is None else self.fields
        return [name for name in dict.fromkeys(names) if name not in others]


class Request(NamedTuple):
    data: Any
    as_of: Any = None
    lookback: Any = None
    lengths: Any = None
    ids: Table | None = None  # if given, there is one history for each of these, and no other

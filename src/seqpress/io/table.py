"""A lazy table, whatever it was read from, and errors that point into it."""

import re
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Self

import polars as pl

from seqpress.errors import SeqpressError, listing
from seqpress.io.joined_ids import JOINT, joining, part_names
from seqpress.persistence.records import stored_as
from seqpress.scratch import Workspace

Log = Callable[[str], None]

ROW = "\0row"  # a column of row numbers for messages, named so that no user's column clashes
SEPARATORS = 'Pass its separator, such as --separator "::", or --separator " " for runs of spaces.'
INDEX = re.compile(r"Unnamed: \d+|__index_level_\d+__")  # as pandas names a saved index


def silent(_: str) -> None:
    pass


@dataclass(frozen=True)
class Dialect:
    """What the user says about a file where it cannot speak for itself."""

    encoding: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    header: bool | None = None


@stored_as("day_first time_format time_unit time_origin missing")
@dataclass(frozen=True)
class Spelling:
    """How a table writes its times and its missing values. A fit remembers this for later ones."""

    day_first: bool | None = None  # for dates that read both ways
    time_format: str | None = None
    time_unit: str | None = None
    time_origin: str | None = None
    missing: list[str] | None = None

    def or_else(self, other: Self) -> Self:
        """The format, the unit and the origin go together."""
        times = self if self.time_format or self.time_unit else other
        day_first = other.day_first if self.day_first is None else self.day_first
        return replace(times, day_first=day_first, missing=self.missing or other.missing)


def unreadable(name: object, error: Exception) -> SeqpressError:
    cause = str(error).strip().partition("\n")[0][:200].rstrip(".")
    if isinstance(error, UnicodeError) or re.search("utf-?8", cause, re.IGNORECASE):
        encoding = getattr(error, "encoding", "utf-8").removesuffix("-sig")
        cause = f"it is not {encoding} text. Pass --encoding, such as gbk, utf-16 or cp1252"
    return SeqpressError(f"Cannot read {name}: {cause}.")


def plain_name(name: str) -> str:
    return re.sub(r"[\s_]+", "_", name.strip().casefold())


def respellings(names: Iterable[str], wanted: Iterable[str]) -> dict[str, str]:
    """From each name to the wanted one that differs from it in letter case or spacing alone."""
    present = set(names)
    wanted = set(wanted)
    if wanted <= present:
        return {}
    spare: dict[str, list[str]] = {}
    for name in present - wanted:
        spare.setdefault(plain_name(name), []).append(name)
    matches = {name: spare.get(plain_name(name), []) for name in sorted(wanted - present)}
    return {found[0]: name for name, found in matches.items() if len(found) == 1}


def _cleaned(text: pl.Expr) -> pl.Expr:
    """A text file's cells without padding, and null where they are empty."""
    stripped = text.str.strip_chars()
    return pl.when(~stripped.is_in(["", r"\N"])).then(stripped)


@dataclass(frozen=True)
class Table:
    frame: pl.LazyFrame = field(default_factory=pl.LazyFrame)
    name: str = "the input"
    dialect: Dialect = field(default_factory=Dialect)
    separator: str | None = None  # of a text file, whose columns are all strings until examined
    headless: bool = False
    files: dict[str, pl.LazyFrame] = field(default_factory=dict)
    partitions: list[str] = field(default_factory=list)  # columns made from folder names
    log: Log = silent
    is_lazy: bool = True  # else it is in memory already
    extent: pl.Series | None = None  # of a part of a log: the whole log's first and last time
    is_json: bool = False
    categorical: list[str] = field(default_factory=list)  # a type that Polars drops from numbers
    id_type: str | None = None  # that a text file's ids must have, once a fit has settled it
    spelling: Spelling = field(default_factory=Spelling)
    time_zone: str | None = None  # of the times that state none
    skips_incomplete: bool = False
    file_ids: str | None = None  # the column that was made of the files' names
    nested: list[str] = field(default_factory=list)  # columns that were taken apart
    set_aside: dict[str, str] = field(default_factory=dict)  # by its format, with the reason
    has_series: bool = False  # by its format, a row's lists are a series
    workspace: Workspace | None = None  # which holds the files that `frame` reads

    def with_defaults(self, dialect: Dialect, log: Log) -> Self:
        """For what `read` has left open."""
        if dialect == Dialect() and (log is silent or self.log is not silent):
            return self
        stated = {name: x for name, x in asdict(self.dialect).items() if x is not None}
        merged = replace(dialect, **stated)
        return replace(self, dialect=merged, log=log if self.log is silent else self.log)

    @cached_property
    def schema(self) -> pl.Schema:
        return self.frame.collect_schema()

    @property
    def is_typed(self) -> bool:
        """Whether a string was meant as one, which a CSV file or a sheet leaves open."""
        return self.is_json or not self.separator

    @property
    def incidental(self) -> dict[str, str]:
        """Columns that are no fields unless the user names them, and why."""
        indexes = filter(INDEX.fullmatch, self.schema.names())
        reasons = dict.fromkeys(self.partitions, "a partition") | self.set_aside
        return reasons | dict.fromkeys(indexes, "a saved index, or a column without a name")

    def aligned(self, wanted: Iterable[str]) -> Self:
        """With the wanted spelling of each name, and an id of several columns as one."""
        wanted = list(wanted)
        joined = [name for name in wanted if JOINT in name and name not in self.schema]
        names = [part for name in wanted for part in part_names(name)]
        table = self._respelled(names)._with_nested(names)
        for parts in map(part_names, joined):
            table.require(parts)
            columns = {name: table._cell(name) for name in parts}
            frame = table.frame.with_columns(joining(columns)).drop(pl.selectors.by_name(parts))
            table = replace(table, frame=frame)
        return table

    def _with_nested(self, wanted: list[str]) -> Self:
        """A key that no object has is missing. An object named whole is one empty column."""
        if not (absent := [name for name in dict.fromkeys(wanted) if name not in self.schema]):
            return self
        parents = [name for name in absent if name in self.nested]
        hollow = [x for x, dtype in self.schema.items() if dtype in (pl.Null, pl.List(pl.Null))]
        keys = [x for x in absent if x.startswith(tuple(f"{y}." for y in self.nested + hollow))]
        if not (parents or keys):
            return self
        members = [x for x in self.schema if x.startswith(tuple(f"{y}." for y in parents))]
        frame = self.frame.drop(pl.selectors.by_name([x for x in members if x not in wanted]))
        empty = (pl.lit(None).alias(name) for name in dict.fromkeys(parents + keys))
        return replace(self, frame=frame.with_columns(empty))

    def with_spelling(self, spelling: Spelling) -> Self:
        """Its missing marks become null, in text and among numbers."""
        frame = self.frame
        if marks := spelling.missing if spelling.missing != self.spelling.missing else None:
            numbers = pl.Series(marks).cast(pl.Float64, strict=False).drop_nulls().to_list()
            text = pl.selectors.string().as_expr()
            number = (
                pl.selectors.numeric() - pl.selectors.by_name(ROW, require_all=False)
            ).as_expr()
            is_number = text.str.strip_chars().cast(pl.Float64, strict=False).is_in(numbers)
            is_mark = text.str.strip_chars().is_in(marks) | is_number.fill_null(False)
            frame = frame.with_columns(
                pl.when(~is_mark).then(text).name.keep(),
                pl.when(~number.cast(pl.Float64).is_in(numbers)).then(number).name.keep(),
            )
        return replace(self, frame=frame, spelling=spelling)

    def _cell(self, name: str) -> pl.Expr:
        column = pl.selectors.by_name(name).as_expr()
        return _cleaned(column) if self.separator and self.schema[name] == pl.String else column

    def _respelled(self, wanted: list[str]) -> Self:
        """For names that differ in letter case or spacing alone."""
        if not (renames := respellings(self.schema.names(), wanted)):
            return self
        partitions = [renames.get(name, name) for name in self.partitions]
        categorical = [renames.get(name, name) for name in self.categorical]
        frame = self.frame.rename(renames)
        return replace(self, frame=frame, partitions=partitions, categorical=categorical)

    @property
    def layout_hint(self) -> str:
        if self.separator and len(self.schema) == 1 and not self.is_json:
            return f" {SEPARATORS}"
        if self.headless and self.dialect.header is None:
            return " Its first row was read as data: pass --header if it names the columns."
        return ""

    def require(self, columns: Iterable[str]) -> None:
        schema = self.schema
        if absent := [column for column in columns if column not in schema]:
            raise SeqpressError(
                f"There is no column {listing(absent)} in {self.name}. "
                f"Its columns are {listing(schema, 30)}.{self.layout_hint}"
            )

    @property
    def _blank(self) -> pl.Expr | None:
        """Whether a row is a blank line. In a file of one column, that is a missing value."""
        if not self.separator or ROW in self.schema or len(self.schema) - len(self.partitions) < 2:
            return None
        own = pl.selectors.by_name([name for name in self.schema if name not in self.partitions])
        text = pl.selectors.string()
        return pl.all_horizontal(
            (own & text).str.strip_chars().fill_null("") == "", (own - text).is_null()
        )

    def _numbered(self, columns: Iterable[str], only: pl.Expr | None = None) -> pl.LazyFrame:
        """These columns, after the rows' numbers from 1. A part of a table has its numbers."""
        self.require(columns := list(dict.fromkeys(x for x in columns if x != ROW)))
        rows = self.frame if ROW in self.schema else self.frame.with_row_index(ROW, 1)
        rows = (rows if only is None else rows.filter(only)).select(
            pl.selectors.by_name([ROW, *columns])
        )
        if not self.separator:
            return rows
        return rows.with_columns(_cleaned(pl.selectors.string()).name.keep())

    def stream(self, columns: Iterable[str]) -> pl.LazyFrame:
        """What `collect` would give, unread."""
        return self._numbered(columns, None if (blank := self._blank) is None else ~blank)

    def collect(self, columns: Iterable[str]) -> pl.DataFrame:
        """Read these columns alone, with the rows' numbers."""
        try:
            rows = self._numbered(columns).collect()
            blank = self._blank
            if (
                blank is None
                or not rows.select(pl.all_horizontal(pl.exclude(ROW).is_null(), True).any()).item()
            ):
                return rows
            if (skipped := self.frame.select(blank).collect().to_series()).any():
                self.log(f"Skipped {skipped.sum():,} blank rows in {self.name}.")
            return rows.filter(~skipped)
        except pl.exceptions.PolarsError as error:
            raise unreadable(self.name, error) from error

    def _locate(self, row: int) -> str:
        for file, frame in self.files.items():
            count = frame.select(pl.len()).collect().item()
            if row <= count:
                return f"row {row:,} of {file}"
            row -= count
        return f"row {row:,}"

    def refuse(
        self, bad: pl.Series, column: pl.Series, rows: pl.Series, problem: str, advice: str
    ) -> None:
        """Raise if any row is `bad`, naming how many are, and the first."""
        if count := bad.sum():
            first = rows.filter(bad).arg_min() or 0
            value = column.filter(bad)[first]
            shown = "" if value is None else f" ({listing([value])})"
            raise SeqpressError(
                f'Column "{column.name}" {problem} in {count:,} of {len(column):,} rows, '
                f"first in {self._locate(rows.filter(bad)[first])}{shown}.\n{advice}"
            )

"""The blocks that a new fit gets. These constants reach a model only through their parameters."""

from typing import Any

import numpy as np

from seqpress.embedding.block import Block
from seqpress.embedding.categories import CategoryDeviations, CategoryShares, CategoryStatistics
from seqpress.embedding.statistics import CycleMeans, NumberStatistics, RecentActivity, Summary
from seqpress.kernels.pooling import PRESENT
from seqpress.ragged import Layout

# The most columns for each kind of block, which the fields share.
SHARES = 2048
TRANSITIONS = 4096
BY_CATEGORY = 3072
FEW = 128  # the most categories of a field that has statistics per category
HALF_LIVES = [2, 8]  # in events
PHASES = 6
CYCLE_PARTS = {"week_sin": 7, "day_sin": 12}
CYCLE_NUMBERS = 32
PER_PART = 3  # the fewest steps, below which a mean only repeats the series
COUNT = {"name": "count", "meaning": "events", "statistic": "log_count"}
OLDEST = 4.0  # the scaled recency of an empty history


def _allot(wants: list[int], budget: int) -> list[int]:
    """Give the small wants in full, and split the rest of the budget among the large."""
    given = [0] * len(wants)
    for left, i in zip(range(len(wants), 0, -1), np.argsort(wants, kind="stable"), strict=True):
        given[i] = min(wants[i], max(budget // left, 1))
        budget -= given[i]
    return given


def share_blocks(layout: Layout) -> list[tuple[CategoryShares, CategoryShares]]:
    """For each category field, the shares of its codes and of its transitions."""
    sizes = layout.categories
    shares = _allot(sizes, SHARES)
    transitions = _allot([size * size for size in sizes], TRANSITIONS)
    return [
        (
            CategoryShares(field=field, codes=size, order=1, columns=shares[field]),
            CategoryShares(field=field, codes=size, order=2, columns=transitions[field]),
        )
        for field, size in enumerate(sizes)
    ]


def groupings(layout: Layout) -> dict[int, dict[str, int]]:
    """For the fields that have statistics per category, those blocks' parameters."""
    if not layout.values:
        return {}
    budget = BY_CATEGORY // (PRESENT * layout.values)
    fields = [i for i, size in enumerate(layout.categories) if 0 < size - 2 <= FEW][:budget]
    groups = _allot([layout.categories[field] - 2 for field in fields], budget)
    return {
        field: {"field": field, "groups": count, "numbers": layout.values}
        for field, count in zip(fields, groups, strict=True)
    }


def _time_columns(layout: Layout) -> dict[str, int]:
    return {name: layout.values + i for i, name in enumerate(layout.clock)}


def summary_block(layout: Layout, number_names: list[str], spread: str) -> Summary:
    """The most useful columns come first."""
    time = _time_columns(layout)
    columns: list[dict[str, Any]] = [COUNT]

    def add(name: str, meaning: str, statistic: str, number: int | None, **options: float) -> None:
        if number is not None:
            own = {"name": name, "meaning": meaning, "statistic": statistic, "number": number}
            columns.append(own | options)

    add("recency", "days since the last event", "last", time.get("age"), if_empty=OLDEST)
    add("moments", "distinct times", "log_sum", time.get("fresh"))
    add("span", "time from the first event to the last", "last", time.get("elapsed"))
    add("tenure", "days since the first event", "first", time.get("age"))
    add("end", "time of the last event", "last", time.get("time"))
    add("start", "time of the first event", "first", time.get("time"))
    for suffix, word in (("mean", "typical"), ("last", "last"), ("spread", "spread of")):
        statistic = spread if suffix == "spread" else suffix
        for number, name in enumerate(number_names):
            add(f"{name}_{suffix}", f"{word} {name}", statistic, number)
    return Summary(columns=columns)


def profile_blocks(layout: Layout, number_names: list[str], spread: str = "spread") -> list[Block]:
    """The statistics that event logs and series share. Series differ in `spread` by magnitudes."""
    blocks = [NumberStatistics(numbers=layout.numbers), summary_block(layout, number_names, spread)]
    by_field = groupings(layout)
    for field, shares in enumerate(share_blocks(layout)):
        blocks += shares
        if field in by_field:
            blocks.append(CategoryStatistics(**by_field[field]))
    return blocks


def recency_blocks(layout: Layout) -> list[Block]:
    """What an event log has besides: features that favour its latest events."""
    time = _time_columns(layout)
    activity = RecentActivity(
        numbers=layout.decoded,
        half_lives=HALF_LIVES,
        phases=PHASES,
        age=time.get("age"),
        fresh=time.get("fresh"),
    )
    by_field = groupings(layout).values()
    return [*(CategoryDeviations(**x, phases=PHASES) for x in by_field), activity]


def cycle_blocks(layout: Layout) -> list[Block]:
    """A calendar series' weekly and daily pattern, wherever the series starts."""
    time = _time_columns(layout)
    numbers = min(layout.values, CYCLE_NUMBERS)
    names = [x for x in CYCLE_PARTS if x in time and layout.length >= PER_PART * CYCLE_PARTS[x]]
    return [CycleMeans(numbers=numbers, sine=time[x], parts=CYCLE_PARTS[x]) for x in names]


def static_blocks(layout: Layout, number_names: list[str]) -> list[Block]:
    """Whether there is a row, its numbers and whether they are given, and its categories."""
    columns: list[dict[str, Any]] = [COUNT | {"meaning": "rows"}]
    for suffix, meaning, statistic in (
        ("", "{}", "last"),
        ("_given", "whether {} is given", "present"),
    ):
        for number, name in enumerate(number_names):
            own = {"name": name + suffix, "meaning": meaning.format(name)}
            columns.append(own | {"statistic": statistic, "number": number})
    return [Summary(columns=columns), *(shares for shares, _ in share_blocks(layout))]

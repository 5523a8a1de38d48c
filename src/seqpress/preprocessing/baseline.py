"""What a fit saw of each table: what `drift` compares with, and `explain` calls typical."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from seqpress.persistence.records import stored_as
from seqpress.preprocessing.histograms import Histogram, bin_edges, observe
from seqpress.preprocessing.plain_table import PlainTable
from seqpress.preprocessing.typical import Typical
from seqpress.preprocessing.volume import Volume, period_for

MEASURED = 2**22  # values
FEW_ENTITIES = 10  # fewer are cut into stretches, each of which counts as a cluster
STRETCHES = 100


def clusters_of(table: PlainTable, stretch: int | None) -> np.ndarray:
    """For each event, a number that it shares with those that it may depend on."""
    if stretch is None:
        return table.events.owners
    return (table.events.steps % stretch == 0).cumsum()


def last_cutoffs(table: PlainTable) -> np.ndarray:
    """Of each entity."""
    assert table.clock
    entities, places = np.unique(table.entities, return_inverse=True)
    last = np.full(len(entities), -np.inf)
    np.maximum.at(last, places, table.clock.cutoff_times)
    return last


@stored_as("edges histogram")
@dataclass(frozen=True)
class ColumnBaseline:
    edges: np.ndarray
    histogram: Histogram  # whose only value is the median


@stored_as("columns coverage stretch end volume typical")
@dataclass(frozen=True)
class Baseline:
    columns: list[ColumnBaseline]  # in the order of `observe`
    coverage: float  # the share of the histories that have a row
    stretch: int | None
    end: float | None  # the last cut-off
    volume: Volume | None
    typical: Typical

    @classmethod
    def of(cls, table: PlainTable) -> Self:
        whole = table.by_entity()
        sample = whole.thinned(MEASURED)
        stretch = len(whole.rows) // STRETCHES + 1 if len(whole) < FEW_ENTITIES else None
        clusters = clusters_of(sample, stretch)
        columns = []
        for _, _, values in observe(sample):
            edges = bin_edges(values)
            histogram = Histogram.of(values, clusters, edges)
            median = np.array([histogram.median])
            columns.append(ColumnBaseline(edges, replace(histogram, values=median)))
        period = period_for(whole)
        return cls(
            columns=columns,
            coverage=float(np.mean(table.events.lengths > 0)),
            stretch=stretch,
            end=float(table.clock.cutoff_times.max()) if table.clock else None,
            volume=Volume.of(whole, last_cutoffs(table), period) if period else None,
            typical=Typical.of(table),
        )


def baselines_of(tables: dict[str, PlainTable]) -> dict[str, Baseline]:
    return {name: Baseline.of(table) for name, table in tables.items()}

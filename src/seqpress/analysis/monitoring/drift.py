"""Compare an input with what the fit saw, column by column."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, Self

import numpy as np
import polars as pl

from seqpress.analysis.inputs import open_dataset, open_parts
from seqpress.analysis.monitoring.values import MEND, Finding, Strictness, distance, findings
from seqpress.analysis.monitoring.volume import volume_finding
from seqpress.errors import SeqpressError
from seqpress.estimators.base import Autoencoder
from seqpress.estimators.documentation import documented
from seqpress.estimators.sequence import SequenceAutoencoder
from seqpress.inputs.named_tables import qualified
from seqpress.io.frames import to_input_type
from seqpress.io.times import DAY, TimeReading
from seqpress.io.words import share_words
from seqpress.preprocessing.baseline import Baseline, baselines_of, clusters_of, last_cutoffs
from seqpress.preprocessing.dataset import EncodedDataset
from seqpress.preprocessing.histograms import CATEGORY, MISSING, NUMBER, SPECIAL, Histogram, observe
from seqpress.preprocessing.plain_table import PlainTable
from seqpress.preprocessing.volume import Volume

FALSE_ALARMS = 0.005  # the chance of any in one check, for the values and again for the volume
COMPARISONS = 50  # per column and period
EVERYTHING = ""
SINCE_THE_FIT = "since the fit"
RECENT = {"in the last 7 days": 7 * DAY, "in the last day": DAY}
SHORT_PERIOD = 2.0  # how much larger a change must be in one of those
SCHEMA = {
    "column": pl.String,
    "drifted": pl.Boolean,
    "reason": pl.String,
    "action": pl.String,
    **dict.fromkeys(("missing", "missing_fit", "unseen", "unseen_fit"), pl.Float64),
    **dict.fromkeys(("distance", "median", "median_fit"), pl.Float64),
}


def _periods(table: PlainTable, fitted_end: float | None) -> Iterator[tuple[str, Any]]:
    """The events of each. The latest are also checked apart, lest a long history drown them."""
    yield EVERYTHING, slice(None)
    clock = table.clock
    if clock is None or fitted_end is None or not clock.reading.calendar:
        return
    yield SINCE_THE_FIT, clock.times > fitted_end
    for name, length in RECENT.items():
        start = clock.cutoff_times[table.events.owners] - length
        yield name, (clock.times >= start) & (start > fitted_end)


@dataclass(frozen=True)
class Tally:
    """One table's counts, which add up over the parts of an input."""

    columns: list[tuple[str, str]]  # names and kinds
    histograms: dict[str, list[Histogram]]  # by period
    volume: Volume | None
    entities: int
    rows: int
    time_name: str
    reading: TimeReading | None

    @classmethod
    def of(cls, table: PlainTable, baseline: Baseline) -> Self:
        whole = table.by_entity()
        clusters = clusters_of(whole, baseline.stretch)
        periods = dict(_periods(whole, baseline.end))
        columns = []
        histograms: dict[str, list[Histogram]] = {name: [] for name in periods}
        for (name, kind, values), fitted in zip(observe(whole), baseline.columns, strict=True):
            columns.append((name, kind))
            for period, own in periods.items():
                histograms[period].append(Histogram.of(values[own], clusters[own], fitted.edges))
        volume = None
        if baseline.volume and len(table):
            volume = Volume.of(whole, last_cutoffs(table), baseline.volume.period)
        return cls(
            columns=columns,
            histograms=histograms,
            volume=volume,
            entities=len(np.unique(table.entities)),
            rows=len(whole.rows),
            time_name=table.time_name,
            reading=table.clock.reading if table.clock else None,
        )

    def __add__(self, other: Self) -> Self:
        volumes = [x for x in (self.volume, other.volume) if x]
        return type(self)(
            columns=self.columns,
            histograms={
                x: list(map(add, y, other.histograms[x])) for x, y in self.histograms.items()
            },
            volume=reduce(add, volumes) if volumes else None,
            entities=self.entities + other.entities,
            rows=self.rows + other.rows,
            time_name=self.time_name,
            reading=self.reading,
        )


def _row(column: str, finding: Finding | None) -> dict[str, Any]:
    return {"column": column, "drifted": bool(finding)} | (finding._asdict() if finding else {})


def _evidence(kind: str, now: Histogram, fitted: Histogram) -> dict[str, Any]:
    figures: dict[str, Any] = {"distance": distance(now, fitted)}
    for suffix, histogram in (("", now), ("_fit", fitted)):
        figures[f"missing{suffix}"] = histogram.rate(MISSING)
        figures[f"unseen{suffix}"] = histogram.rate(SPECIAL) if kind == CATEGORY else None
        figures[f"median{suffix}"] = histogram.median if kind == NUMBER else None
    return figures


def _column_row(index: int, tally: Tally, fitted: Histogram, evidence: float) -> dict[str, Any]:
    """The figures are of the period that drifted, or else of the whole input."""
    name, kind = tally.columns[index]
    for period in sorted(tally.histograms, key=lambda period: period != SINCE_THE_FIT):
        now = tally.histograms[period][index]
        strictness = Strictness(evidence, SHORT_PERIOD if period in RECENT else 1.0)
        if found := next(findings(kind, now, fitted, strictness), None):
            reason = f"{period}, {found.reason}" if period else found.reason
            return _row(name, found._replace(reason=reason)) | _evidence(kind, now, fitted)
    return _row(name, None) | _evidence(kind, tally.histograms[EVERYTHING][index], fitted)


def _volume_finding(tally: Tally, baseline: Baseline, evidence: float) -> Finding | None:
    if not tally.rows:
        if tally.entities and (1 - baseline.coverage) ** tally.entities > np.exp(-evidence):
            return None
        share = share_words(baseline.coverage)
        return Finding(f"there is no row, and {share} of the fitted entities had some", MEND)
    if not (tally.volume and baseline.volume and tally.reading):
        return None
    return volume_finding(tally.volume, baseline.volume, tally.reading, evidence)


def drift_table(parts: Iterable[EncodedDataset], baselines: dict[str, Baseline]) -> pl.DataFrame:
    tallies: dict[str, Tally] = {}
    for part in parts:
        for name, table in part.plain_tables().items():
            own = Tally.of(table, baselines[name])
            tallies[name] = tallies[name] + own if name in tallies else own
    comparisons = sum(len(x.columns) * len(x.histograms) for x in tallies.values())
    evidence = np.log(COMPARISONS * max(comparisons, 1) / FALSE_ALARMS)
    rows = []
    for name, tally in tallies.items():
        baseline = baselines[name]
        finding = _volume_finding(tally, baseline, np.log(len(tallies) / FALSE_ALARMS))
        own_rows = [_row(tally.time_name, finding)] if finding or tally.reading else []
        for index, column in enumerate(baseline.columns):
            own_rows.append(_column_row(index, tally, column.histogram, evidence))
        rows += [row | {"column": qualified(name, row["column"])} for row in own_rows]
    return pl.DataFrame(rows, SCHEMA).fill_nan(None)


def _at_its_end(model: Autoencoder, cutoffs: dict[str, Any]) -> dict[str, Any]:
    """No vector is made, so an input that has grown needs no `as_of`."""
    is_timed = isinstance(model, SequenceAutoencoder) and model.time and not model.window
    return cutoffs | {"as_of": "latest"} if is_timed and cutoffs.get("as_of") is None else cutoffs


@documented(reference="Data to compare with, in place of what the fit saw.")
def drift(model: Any, X: Any, *, reference: Any = None, **cutoffs: Any) -> Any:
    """A row per column: whether it has `drifted`, the `reason`, what to do, and the evidence.

    The time column's row is about the number of events.
    """
    parts = open_parts(model, X, _at_its_end(model, cutoffs))
    baselines = model.baselines_
    if reference is not None:
        other = open_dataset(model, reference, _at_its_end(model, {}))
        baselines = baselines_of(other.plain_tables())
    if baselines is None:
        raise SeqpressError(
            "This model is from before seqpress 0.3, and has kept nothing of the fitted data. "
            "Pass that data as reference= (--reference)."
        )
    return to_input_type(drift_table(parts, baselines), X)

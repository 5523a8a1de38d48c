"""Gather what a fit learns from: a sample of whole entities, and any labels that they have."""

from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from seqpress.data import sampling
from seqpress.data.labels import Labels, read_labels, refuse_as_field
from seqpress.data.matching import within
from seqpress.data.partitions import Partitions
from seqpress.data.roles import Request
from seqpress.data.selection import Selection, Selector
from seqpress.errors import SeqpressError


class Supervision(NamedTuple):
    given: Any  # the labels, or None if they are a column of the input
    kind: str

    def read(self, selector: Selector, keys: pl.DataFrame | None, count: int) -> Labels:
        name = selector.roles.label
        return read_labels(self.given, keys, count, name, self.kind, selector.dialect, selector.log)


class Gathered(NamedTuple):
    source: Selection | Partitions  # the whole input, for a transform that follows
    sample: Selection
    labels: Labels | None  # of the sample


def _labels(found: Selection, selector: Selector, supervision: Supervision) -> Labels:
    name = found.roles.label
    histories = found.histories
    if supervision.given is not None:
        labels = supervision.read(selector, found.keys, len(histories))
    elif name and name in histories.rows.columns:
        labels = Labels.of(within(histories, name, found.table), supervision.kind)
    else:
        raise SeqpressError("label_weight needs labels: a label= column, or y (--labels).")
    refuse_as_field(labels.name, found.fields)
    selector.log(f"{labels.known.sum():,} of {len(histories):,} have a label: {labels}.")
    return labels


def gather(request: Request, selector: Selector, supervision: Supervision | None) -> Gathered:
    labelled = None
    if supervision and supervision.given is None:
        selector = replace(selector, carries_label=True)
    elif supervision:
        selector = replace(selector, labels_apart=True)
        labelled = lambda keys: supervision.read(selector, keys, len(keys)).known  # noqa: E731
    request = selector.opened(request)
    parts = Partitions.of(request, selector)
    found = selector(parts.sample(selector, labelled) if parts else request)
    labels = _labels(found, selector, supervision) if supervision else None
    sample, chosen = sampling.sample(found, labelled=labels.known if labels else None)
    sequences = f"{len(chosen):,} of {len(found.histories):,} sequences"
    selector.log(f"Fitting on {sample.histories.lengths.sum():,} events in {sequences}.")
    return Gathered(parts or found, sample, labels and labels.take(chosen))

"""Gather what a fit learns from: a sample of whole entities, and any labels that they have."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from seqpress.errors import SeqpressError
from seqpress.inputs import sampling
from seqpress.inputs.labels import Labels, read_labels, refuse_as_field
from seqpress.inputs.matching import within
from seqpress.inputs.partitions import Partitions
from seqpress.inputs.parts import each_part
from seqpress.inputs.reader import Events, SequenceReader
from seqpress.inputs.roles import Request


class Supervision(NamedTuple):
    given: Any  # the labels, or None if they are a column of the input
    kind: str

    def read(self, reader: SequenceReader, keys: pl.DataFrame | None, count: int) -> Labels:
        name = reader.roles.label
        return read_labels(self.given, keys, count, name, self.kind, reader.dialect, reader.log)


class TrainingSample(NamedTuple):
    source: Events | Partitions  # the whole input
    events: Events
    labels: Labels | None  # of the sample

    def parts(self, reader: SequenceReader) -> Iterable[Events]:
        """The whole input, for a transform that follows. `reader` is the fitted model's."""
        return [self.source] if isinstance(self.source, Events) else each_part(self.source, reader)


def _labels(events: Events, reader: SequenceReader, supervision: Supervision) -> Labels:
    name = events.roles.label
    histories = events.histories
    if supervision.given is not None:
        labels = supervision.read(reader, events.keys, len(histories))
    elif name and name in histories.rows.columns:
        labels = Labels.of(within(histories, name, events.table), supervision.kind)
    else:
        raise SeqpressError("label_weight needs labels: a label= column, or y (--labels).")
    refuse_as_field(labels.name, events.fields)
    reader.log(f"{labels.known.sum():,} of {len(histories):,} have a label: {labels}.")
    return labels


def load_training_sample(
    request: Request, reader: SequenceReader, supervision: Supervision | None
) -> TrainingSample:
    labelled = None
    if supervision and supervision.given is None:
        reader = replace(reader, carries_label=True)
    elif supervision:
        reader = replace(reader, labels_apart=True)
        labelled = lambda keys: supervision.read(reader, keys, len(keys)).known  # noqa: E731
    request = reader.opened(request)
    parts = Partitions.of(request, reader)
    events = reader(parts.sample(reader, labelled) if parts else request)
    labels = _labels(events, reader, supervision) if supervision else None
    sample, chosen = sampling.sample(events, labelled=labels.known if labels else None)
    sequences = f"{len(chosen):,} of {len(events.histories):,} sequences"
    reader.log(f"Fitting on {sample.histories.lengths.sum():,} events in {sequences}.")
    return TrainingSample(parts or events, sample, labels and labels.take(chosen))

"""Gather what a fit learns from: a sample of whole entities, and any labels that they have."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from seqpress.errors import SeqpressError
from seqpress.inputs import sampling
from seqpress.inputs.entities import Entities, EntityReader
from seqpress.inputs.labels import Labels, read_labels, refuse_as_field
from seqpress.inputs.matching import within
from seqpress.inputs.partitions import Partitions
from seqpress.inputs.parts import Parts
from seqpress.inputs.roles import Request


class Supervision(NamedTuple):
    given: Any  # the labels, or None if they are a column of the input
    name: str | None
    kind: str

    def read(self, reader: EntityReader, keys: pl.DataFrame | None, count: int) -> Labels:
        return read_labels(
            self.given, keys, count, self.name, self.kind, reader.dialect, reader.log
        )


class TrainingSample(NamedTuple):
    source: Entities | Partitions  # the whole input
    entities: Entities
    labels: Labels | None  # of the sample

    def parts(self, reader: EntityReader) -> Iterable[Entities]:
        """The whole input, for a transform that follows. `reader` is the fitted model's."""
        source = self.source
        return [source] if isinstance(source, Entities) else Parts(source, reader)


def _labels(entities: Entities, reader: EntityReader, supervision: Supervision) -> Labels:
    if supervision.given is not None:
        labels = supervision.read(reader, entities.keys, len(entities))
    elif events := entities.with_label():
        column = within(events.histories, str(events.roles.label), events.table)
        labels = Labels.of(column, supervision.kind)
    else:
        raise SeqpressError("label_weight needs labels: a label= column, or y (--labels).")
    refuse_as_field(labels.name, [name for x in entities.tables.values() for name in x.fields])
    reader.log(f"{labels.known.sum():,} of {len(entities):,} have a label: {labels}.")
    return labels


def load_training_sample(
    request: Request, reader: EntityReader, supervision: Supervision | None
) -> TrainingSample:
    labelled = None
    if supervision and supervision.given is None:
        reader = reader.changed(lambda x: replace(x, carries_label=True))
    elif supervision:
        reader = reader.changed(lambda x: replace(x, labels_apart=True))
        labelled = lambda keys: supervision.read(reader, keys, len(keys)).known  # noqa: E731
    request = reader.opened(request)
    parts = Partitions.of(request, reader)
    entities = reader(parts.sample(reader, labelled) if parts else request)
    labels = _labels(entities, reader, supervision) if supervision else None
    sample, chosen = sampling.sample(entities, labelled=labels.known if labels else None)
    sequences = f"{len(chosen):,} of {len(entities):,} sequences"
    reader.log(f"Fitting on {sample.lengths.sum():,} events in {sequences}.")
    return TrainingSample(parts or entities, sample, labels and labels.take(chosen))

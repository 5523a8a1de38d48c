"""All that a `SequenceAutoencoder` does before its first training step. This needs PyTorch."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from seqpress.embedding.block import Block
from seqpress.errors import SeqpressError, listing
from seqpress.estimators.base import Setup
from seqpress.estimators.meanings import example_rows
from seqpress.inputs import sampling
from seqpress.inputs.entities import Entities, EntityReader
from seqpress.inputs.label_cutoffs import cutoff_for
from seqpress.inputs.labels import refuse_as_field
from seqpress.inputs.roles import Request
from seqpress.inputs.training_sample import Supervision, load_training_sample
from seqpress.io.table import silent
from seqpress.nn.config import SequenceConfig, event_config
from seqpress.preprocessing.entities import EntityDataset, EntityPreprocessor
from seqpress.preprocessing.events import Options
from seqpress.preprocessing.word_vectors import WordVectors, read_word_vectors
from seqpress.ragged import ONLY_TABLE
from seqpress.training.entity_fit import create_fit, fit_field_blocks
from seqpress.training.fit import Fit, Fitted, JointData
from seqpress.training.joint_fit import earlier_vectors
from seqpress.training.new_categories import named_codes, renumbered

if TYPE_CHECKING:
    from seqpress.estimators.sequence import SequenceAutoencoder

STEPS = 1000
JOINT_STEPS = 1500  # for several tables, of which the largest gets as many as it would alone


def _training_reader(
    model: "SequenceAutoencoder", request: Request, y: Any
) -> tuple[EntityReader, Request]:
    if not model._continues:
        labels_apart = y is not None and bool(model.label_weight)
        return EntityReader.for_fit(request, model.roles, model.dialect, model.log, labels_apart)
    reader = model.reader()
    if model.label and (label := model.label_column):
        refuse_as_field(label, model.preprocessor_.field_names)
        reader = reader.changed(lambda x: replace(x, roles=replace(x.roles, label=label)))
    return reader, request


def _fit_preprocessor(
    model: "SequenceAutoencoder", entities: Entities, reader: EntityReader
) -> tuple[EntityPreprocessor, WordVectors | None]:
    if ONLY_TABLE not in entities.tables:
        for name in ("kind", "vector"):
            model._refuse_unused(name, "on named tables")
    word_vectors = None if model.word_vectors is None else read_word_vectors(model.word_vectors)
    options = Options(
        kind=model.kind,
        profile=bool(model.profile),
        finds_text=model.vector != "cell",
        word_vectors=word_vectors,
    )
    preprocessor = EntityPreprocessor.fit(entities, reader.id, options)
    tables = preprocessor.tables.values()
    if model.filters and all(table.kind != "series" for table in tables):
        model._refuse_unused("filters", "on an event log")
    if not (model.profile and any(table.has_shared_clock for table in tables)):
        model._refuse_unused("horizon", "without a profile of events that have dates")
    if word_vectors and not any(table.texts for table in tables):
        raise SeqpressError("word_vectors needs a text field: name one with text= (--text).")
    rich = [field.name for table in tables for field in table.rich_fields]
    if rich and model.vector == "cell":
        raise SeqpressError(
            f'vector="cell" cannot hold the text or vector field {listing(rich)}. '
            "Leave it out with ignore=."
        )
    return preprocessor, word_vectors


def _newer_as_of(model: "SequenceAutoencoder", as_of: Any) -> Any:
    """Data beside the fitted data may be newer, so its ages count from its own end."""
    return "latest" if as_of is None and model.time and not model.window else as_of


def set_up(
    model: "SequenceAutoencoder",
    request: Request,
    y: Any,
    validation: Any,
    rng: np.random.Generator,
    earlier: Fitted | None,
) -> Setup:
    reader, request = _training_reader(model, request, y)
    as_of = request.as_of
    supervision = None
    if model.label_weight:
        as_of = cutoff_for(y, as_of, reader.timed_roles, model.dialect)
        supervision = Supervision(y, model.label, model.label_kind)
    request = request._replace(
        as_of=_newer_as_of(model, as_of) if earlier else as_of,
        lookback=model.lookback if request.lookback is None else request.lookback,
    )
    sample = load_training_sample(request, reader, supervision)

    word_vectors = None
    followed = None
    if earlier:
        known = model.preprocessor_.moved_to(sample.entities)
        followed = earlier_vectors(earlier.embedder, known.encode(sample.entities, silent))
        preprocessor = known.extended(sample.entities, named_codes(earlier.embedder, known))
        earlier = renumbered(earlier, known, preprocessor)
    else:
        preprocessor, word_vectors = _fit_preprocessor(model, sample.entities, reader)
    model.log(preprocessor.describe())
    later_reader = preprocessor.reader(model.dialect, model.log)

    dataset = preprocessor.encode(sample.entities, model.log if earlier else silent)
    inputs = dataset.batch(slice(None))
    split = sampling.split(dataset.named_keys.to_series(), model.validation_fraction)
    if validation is not None:
        held_out = later_reader(Request(validation, _newer_as_of(model, as_of)))
        others = preprocessor.encode(sampling.sample(held_out, sampling.VALIDATED)[0], model.log)
        inputs = inputs.followed_by(others.batch(slice(None)))
        split = len(dataset)
    data = JointData(inputs, split, size=len(dataset), earlier_vectors=followed)
    labelled = model.labelled_ if earlier else np.zeros(0)
    if sample.labels:
        data = data._replace(labels=sample.labels.targets(), label_weight=model.label_weight)
        labelled = np.union1d(labelled, dataset.identities()[sample.labels.known])

    applied = model._storable_parameters()
    if fitted_time := preprocessor.fitted_time:
        applied["lookback"] = fitted_time.stated_lookback(model.lookback)
    if earlier:
        configs = _configs(model)
        blocks = _field_blocks(model)
    else:
        tables = preprocessor.tables.items()
        configs = {name: event_config(x.layout, x.kind, applied, len(tables)) for name, x in tables}
        blocks = fit_field_blocks(preprocessor, data, word_vectors, rng)
    fit = create_fit(preprocessor, data, configs, blocks, applied, rng, earlier)
    if fit.naming.forecast_note:
        model.log(fit.naming.forecast_note)
    return Setup(
        preprocessor=preprocessor,
        fit=fit,
        default_steps=STEPS if len(configs) == 1 else JOINT_STEPS,
        parts=sample.parts(later_reader),
        sample=sample.entities,
        fitted=dataset,
        examples=dataset.take(example_rows(preprocessor.layouts, sample.entities.lengths)),
        parameters=applied,
        labelled=labelled,
    )


def _configs(model: "SequenceAutoencoder") -> dict[str, SequenceConfig]:
    return {name: network.config for name, network in model.networks_.items()}


def _field_blocks(model: "SequenceAutoencoder") -> list[Block]:
    return [block for block in model.embedder_.blocks if block.table not in model.networks_]


def untrained_fit(
    model: "SequenceAutoencoder", dataset: EntityDataset, rng: np.random.Generator
) -> Fit:
    sample = model.preprocessor_.encode(sampling.sample(dataset.entities)[0], silent)
    return create_fit(
        preprocessor=model.preprocessor_,
        data=JointData(sample.batch(slice(None)), split=len(sample), size=len(sample)),
        configs=_configs(model),
        field_blocks=_field_blocks(model),
        parameters=model.fitted_parameters_,
        rng=rng,
        earlier=None,
    )

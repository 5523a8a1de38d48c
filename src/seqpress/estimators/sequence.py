"""The estimator for event logs and numeric series."""

import os
from collections.abc import Iterator
from dataclasses import asdict, replace
from datetime import timedelta
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.utils.validation import check_is_fitted

from seqpress.embedding.profile import group_budget
from seqpress.errors import SeqpressError
from seqpress.estimators.base import Autoencoder, seeded
from seqpress.estimators.parameters import Names, names, seed_of
from seqpress.estimators.pipelines import refuse_keyed_step
from seqpress.estimators.sequence_study import SequenceStudy
from seqpress.inputs import items, sampling
from seqpress.inputs.label_cutoffs import cutoff_for
from seqpress.inputs.labels import Labels, refuse_as_field
from seqpress.inputs.partitions import Partitions
from seqpress.inputs.reader import Events, SequenceReader
from seqpress.inputs.roles import Request, Roles
from seqpress.inputs.training_sample import Supervision, load_training_sample
from seqpress.io.table import silent
from seqpress.io.writers import SAW_LABEL
from seqpress.nn.architecture import Architecture
from seqpress.nn.sequence import SequenceModel, batch_slices
from seqpress.preprocessing import results
from seqpress.preprocessing.events import EventPreprocessor
from seqpress.ragged import Layout, concatenate
from seqpress.training.fitting import Fitting, Targets

EVENT_HIDDEN = 128
SERIES_HIDDEN = 64
STEPS = 1000
PLAIN: dict[str, Any] = {
    "vector": "cell",
    "profile": False,
    "filters": 0,
    "noise": 0.0,
    "decoder_dropout": 0.0,
}


class SequenceAutoencoder(Autoencoder):
    """Turns each entity's events, or each series, into `dim` numbers, without labels.

    A long table with `id=` gives a frame sorted by id. One item per entity (arrays, token lists,
    list columns) gives an array in the input's order. docs/sequences.md has the parameters.

    The methods share these arguments. `as_of` keeps the events before a moment: a date, "latest",
    or a table of ids and moments. `lookback` bounds the history before that moment, in place of
    the model's own. `lengths` gives the real steps in each row of a padded array.
    """

    schema_: EventPreprocessor
    labelled_: np.ndarray  # the hashes of the entities whose labels shaped the vectors

    def __init__(
        self,
        id: str | None = None,
        time: Names = None,
        *,
        dim: int = 256,
        label: str | None = None,
        label_weight: float = 0.0,
        label_kind: str = "auto",
        fields: Names = None,
        ignore: Names = None,
        categorical: Names = None,
        numeric: Names = None,
        sequence: Names = None,
        length: str | None = None,
        kind: str = "auto",
        wide: bool = False,
        window: int | None = None,
        stride: int | None = None,
        lookback: str | timedelta | float | None = None,
        time_unit: str | None = None,
        encoding: str | None = None,
        decimal: str | None = None,
        day_first: bool | None = None,
        header: bool | None = None,
        hidden_size: int | None = None,
        layers: int = 1,
        bidirectional: bool = False,
        dropout: float = 0.0,
        noise: float = 0.1,
        decoder_dropout: float = 0.5,
        profile: bool = True,
        filters: int = 384,
        vector: str = "pooled",
        optimizer: str = "adam",
        learning_rate: float = 0.004,
        weight_decay: float = 0.1,
        clip_norm: float | None = 1.0,
        batch_size: int = 48,
        max_steps: int | None = None,
        max_epochs: float | None = None,
        max_seconds: float | None = None,
        validation_fraction: float = 0.1,
        validate_every: int = 50,
        patience: int | None = 3,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_seconds: float = 60.0,
        resume: bool = False,
        warm_start: bool = False,
        log_dir: str | os.PathLike[str] | None = None,
        prefix: str = "seq_",
        random_state: int | None = 0,
        device: str = "auto",
        verbose: bool = True,
    ) -> None:
        self._store(locals())

    @classmethod
    def plain(cls, id: str | None = None, time: Names = None, **settings: Any) -> Self:
        """The textbook seq2seq model: teacher forcing, and the final cell state as the vector."""
        return cls(id, time, **PLAIN | settings)

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        as_of: Any = None,
        lookback: Any = None,
        lengths: Any = None,
        validation: Any = None,
    ) -> Self:
        """Learn from `X`, and from labels `y` only if `label_weight` is above zero.

        `validation` takes the place of a split by entity.
        """
        self._fit(Request(X, as_of, lookback, lengths), y, validation)
        return self

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        *,
        as_of: Any = None,
        lookback: Any = None,
        lengths: Any = None,
        validation: Any = None,
    ) -> Any:
        """`fit`, then `transform`, reading `X` once."""
        if self.id or self.window:
            refuse_keyed_step(self)
        return self._joined(self._fit(Request(X, as_of, lookback, lengths), y, validation), X)

    def transform(
        self, X: Any, *, as_of: Any = None, lookback: Any = None, lengths: Any = None
    ) -> Any:
        """One vector per entity, or per row of an `as_of` table."""
        return self._joined(self._source(Request(X, as_of, lookback, lengths)), X)

    def transform_parts(
        self, X: Any, *, as_of: Any = None, lookback: Any = None, lengths: Any = None
    ) -> Iterator[pl.DataFrame]:
        """What `transform` gives, as Polars frames that follow one another.

        Memory holds one part of a large input at a time.
        """
        return self._parts(self._source(Request(X, as_of, lookback, lengths)))

    def fit_transform_parts(
        self,
        X: Any,
        y: Any = None,
        *,
        as_of: Any = None,
        lookback: Any = None,
        lengths: Any = None,
        validation: Any = None,
    ) -> Iterator[pl.DataFrame]:
        """Fit now, and give what `transform_parts` would, reading `X` once."""
        return self._parts(self._fit(Request(X, as_of, lookback, lengths), y, validation))

    def inverse_transform(self, vectors: Any, *, lengths: Any = None) -> Any:
        """Decode sequences from vectors alone, at their predicted lengths or at the given ones."""
        codes, keys = self._read_vectors(vectors)
        network = self._network()
        if lengths is None:
            lengths = network.lengths(codes)
        lengths = items.check_lengths(lengths, len(codes))
        decoded = concatenate([network.decode(codes[x], lengths[x]) for x in batch_slices(lengths)])
        return results.to_input_type(results.sequences(self.schema_, decoded, keys), vectors)

    def reconstruct(
        self, X: Any, *, as_of: Any = None, lookback: Any = None, lengths: Any = None
    ) -> Any:
        """Each event beside its decoding from the vector; for arrays, the decoded arrays."""
        study = self._study(X, as_of, lookback, lengths)
        table = results.reconstruction(self.schema_, study.found, study.encoded, study.decoded())
        return results.to_input_type(table, X)

    def anomaly_score(
        self,
        X: Any,
        *,
        as_of: Any = None,
        lookback: Any = None,
        lengths: Any = None,
        causes: int = 0,
    ) -> Any:
        """The decoder's mean loss per event; higher is stranger.

        With `causes`, a frame that names up to so many steps and fields for each entity.
        """
        return self._scores(self._study(X, as_of, lookback, lengths), causes, X)

    def saw_label(
        self, X: Any, *, as_of: Any = None, lookback: Any = None, lengths: Any = None
    ) -> np.ndarray:
        """For each row of `transform`, whether its entity's label shaped the model.

        A score on such rows is inflated.
        """
        return self._study(X, as_of, lookback, lengths).saw_label()

    def describe(self) -> str:
        """Which column was taken as what."""
        check_is_fitted(self)
        return self.schema_.describe()

    def _roles(self) -> Roles:
        if self.stride and not self.window:
            raise SeqpressError("stride is the distance between windows, so it needs window.")
        if self.time_unit and not self.time:
            raise SeqpressError("time_unit needs a time column: pass time= (--time).")
        if self.wide and self.time:
            raise SeqpressError("A wide table's columns are its steps, so it takes no time column.")
        if self.id in names(self.time):
            raise SeqpressError(f'"{self.id}" cannot be both the id and the time.')
        fields = None if self.fields is None else names(self.fields)
        return Roles(
            self.id,
            names(self.time),
            self.label,
            fields,
            names(self.ignore),
            names(self.categorical),
            names(self.numeric),
            names(self.sequence),
            self.length,
            bool(self.wide),
            self.window,
            self.stride,
            self.time_unit,
        )

    def _check(self) -> None:
        super()._check()
        if self.vector != "cell":
            return
        if self.label_weight:
            raise SeqpressError(
                'vector="cell" has no supervised head, so it takes no label_weight.'
            )
        if self.profile or self.hidden_size not in (None, self.dim):
            raise SeqpressError(
                'With vector="cell" the vector is the cell state alone: pass profile=False, '
                "and set its size with dim, not hidden_size."
            )

    def _architecture(self, layout: Layout) -> Architecture:
        cell = self.vector == "cell"
        hidden = self.hidden_size or (SERIES_HIDDEN if layout.series else EVENT_HIDDEN)
        return Architecture(
            dim=self.dim,
            hidden=self.dim if cell else hidden,
            layers=self.layers,
            bidirectional=self.bidirectional,
            dropout=self.dropout,
            noise=self.noise,
            decoder_dropout=self.decoder_dropout,
            profile=self.profile,
            filters=self.filters,
            cell=cell,
            grouping_fields=group_budget(layout),
        )

    def _fit(self, request: Request, y: Any, validation: Any) -> Events | Partitions:
        self._check()
        if request.lookback is None:
            request = request._replace(lookback=self.lookback)
        reader = SequenceReader(self._roles(), self._dialect, self._log)
        if self.label_weight:
            as_of = cutoff_for(y, request.as_of, reader.roles, self._dialect)
            request = request._replace(as_of=as_of)
        if warm := self._is_warm():
            reader, request = self._continuation(request)
        supervision = Supervision(y, self.label_kind) if self.label_weight else None
        source, sample, labels = load_training_sample(request, reader, supervision)
        schema = self.schema_.moved_to(sample) if warm else EventPreprocessor.fit(sample, self.kind)
        self._log(schema.describe())
        held_out = None
        if validation is not None:
            as_of = request.as_of
            if as_of is None and self.time and not self.window:
                as_of = "latest"  # it may well come from a later period
            held_out = self._reader(schema)(Request(validation, as_of))
        self._learn(schema, sample, labels, held_out, warm, self.network_.shape if warm else None)
        return source

    def _continuation(self, request: Request) -> tuple[SequenceReader, Request]:
        """Newer data is read as the fitted data was, but its ages count from its own end."""
        reader = self._reader(self.schema_)
        if self.label:
            refuse_as_field(self.label, self.schema_.fields.order)
            reader = replace(reader, roles=replace(reader.roles, label=self.label))
        if request.as_of is None and self.time and not self.window:
            request = request._replace(as_of="latest")
        return reader, request

    def _learn(
        self,
        schema: EventPreprocessor,
        sample: Events,
        labels: Labels | None = None,
        held_out: Events | None = None,
        warm: bool = False,
        shape: Architecture | None = None,
    ) -> None:
        encoded = schema.encode(sample, self._log if warm else silent)
        data = encoded.batch(slice(None))
        own = len(sample.histories)
        split = sampling.split(sample.histories.keys.to_series(), self.validation_fraction)
        if held_out is not None:
            others = schema.encode(sampling.sample(held_out, sampling.VALIDATED)[0], self._log)
            data = concatenate([data, others.batch(slice(None))])
            split = own
        labelled = self.labelled_ if warm else np.zeros(0)
        targets = None
        if labels:
            targets = Targets(labels.targets(), self.label_weight)
            labelled = np.union1d(labelled, encoded.identities()[labels.known])

        rng = np.random.default_rng(seed_of(self.random_state))
        with seeded(int(rng.integers(2**63))):
            network = SequenceModel(schema.layout, shape or self._architecture(schema.layout))
            if warm:
                network.load_state_dict(self.network_.state_dict())
            fitting = Fitting(network, data, split, own, rng, targets, warm)
        self._train(fitting, STEPS, lambda: self._open(sample), schema_=schema, labelled_=labelled)

    def _applied(self, learned: dict[str, Any]) -> dict[str, Any]:
        clock = learned["schema_"].clock
        return {"lookback": clock.stated_lookback(self.lookback)} if clock else {}

    def _reader(self, schema: EventPreprocessor) -> SequenceReader:
        return SequenceReader(
            schema.roles, self._dialect, self._log, schema.fields.order, schema.clock
        )

    def _study(
        self, data: Any, as_of: Any = None, lookback: Any = None, lengths: Any = None
    ) -> SequenceStudy:
        check_is_fitted(self)
        return self._open(self._reader(self.schema_)(Request(data, as_of, lookback, lengths)))

    def _source(self, request: Request) -> Events | Partitions:
        check_is_fitted(self)
        reader = self._reader(self.schema_)
        request = reader.opened(request)
        return Partitions.of(request, reader) or reader(request)

    def _embed(self, request: Request) -> pl.DataFrame:
        """From the rows of whole entities to their vectors: one part, wherever it is held."""
        return self._part(self._open(self._reader(self.schema_)(request)))

    def _parts(self, source: Events | Partitions) -> Iterator[pl.DataFrame]:
        if isinstance(source, Events):
            yield self._part(self._open(source))
            return
        for done, request in enumerate(source, 1):
            yield self._embed(request)
            self._log(f"Done with part {done} of {len(source)}.")

    def _joined(self, source: Events | Partitions, data: Any) -> Any:
        if isinstance(source, Partitions) or source.keys is not None:
            refuse_keyed_step(self)
        if isinstance(source, Events):
            return self._vectors(self._open(source), data)
        vectors = pl.concat(self._parts(source), rechunk=False).drop(SAW_LABEL, strict=False)
        return self._in_container(vectors, data)

    def _indexed(self, result: Any, keys: pl.DataFrame | None, data: Any) -> Any:
        """A result with keys is sorted by them."""
        return super()._indexed(result, keys, data) if keys is None else result

    def _open(self, found: Events) -> SequenceStudy:
        self._network()
        return SequenceStudy(self, found, self.schema_.encode(found, self._log))

    def _column_names(self) -> list[str]:
        return self.network_.column_names([field.name for field in self.schema_.fields.numbers])

    def _state(self) -> dict[str, Any]:
        shape = asdict(self.network_.shape)
        return {"schema": asdict(self.schema_), "architecture": shape, "labelled": self.labelled_}

    def _rebuild(self, state: dict[str, Any]) -> None:
        self.schema_ = EventPreprocessor.from_dict(state["schema"])
        self.labelled_ = state["labelled"]
        self.network_ = SequenceModel(self.schema_.layout, Architecture(**state["architecture"]))

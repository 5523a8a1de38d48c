"""The estimator for event logs and numeric series."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl
from sklearn.utils.validation import check_is_fitted

from seqpress.errors import SeqpressError, listing
from seqpress.estimators import outputs
from seqpress.estimators.base import Autoencoder, Setup
from seqpress.estimators.documentation import documented
from seqpress.estimators.forks import works_after_fork
from seqpress.estimators.parameters import Names, names
from seqpress.estimators.pipelines import refuse_keyed_step
from seqpress.inputs import items, sampling
from seqpress.inputs.label_cutoffs import cutoff_for
from seqpress.inputs.labels import refuse_as_field
from seqpress.inputs.parts import read_parts
from seqpress.inputs.reader import Events, SequenceReader
from seqpress.inputs.roles import Request, Roles
from seqpress.inputs.training_sample import Supervision, load_training_sample
from seqpress.io.frames import to_input_type
from seqpress.io.joined_ids import joined_name
from seqpress.io.table import silent
from seqpress.nn.config import SequenceConfig, event_config
from seqpress.nn.stored import StoredSequenceNetwork
from seqpress.preprocessing.event_dataset import EventDataset
from seqpress.preprocessing.events import EventPreprocessor
from seqpress.ragged import concatenate

if TYPE_CHECKING:
    from seqpress.training.fit import Fit, Fitted, TrainingData

STEPS = 1000
PLAIN: dict[str, Any] = {
    "vector": "cell",
    "profile": False,
    "filters": 0,
    "noise": 0.0,
    "decoder_dropout": 0.0,
}


@documented(
    id="The column that says whose event a row is, or a list of several.",
    hidden_size="Units per LSTM layer and direction: by default 128, or 64 for series.",
    noise="The share of events that training deletes, and of fields that it masks.",
    max_steps="The training budget in steps; 1,000 if no budget is given.",
)
class SequenceAutoencoder(Autoencoder):
    """Turns each entity's events, or each series, into `dim` numbers, without labels.

    The vector is pooled LSTM states and aggregate features, reduced by PCA. A long table with
    `id=` gives a frame sorted by id. One item per entity (arrays, token lists, list columns)
    gives an array in the input's order.
    """

    stored_types = (EventPreprocessor, StoredSequenceNetwork, SequenceConfig)

    preprocessor_: EventPreprocessor
    network_: StoredSequenceNetwork

    def __init__(
        self,
        id: Names = None,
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
        random_state: Any = 0,
        device: str = "auto",
        verbose: bool = True,
    ) -> None:
        self.id = id
        self.time = time
        self.dim = dim
        self.label = label
        self.label_weight = label_weight
        self.label_kind = label_kind
        self.fields = fields
        self.ignore = ignore
        self.categorical = categorical
        self.numeric = numeric
        self.sequence = sequence
        self.length = length
        self.kind = kind
        self.wide = wide
        self.window = window
        self.stride = stride
        self.lookback = lookback
        self.time_unit = time_unit
        self.encoding = encoding
        self.decimal = decimal
        self.day_first = day_first
        self.header = header
        self.hidden_size = hidden_size
        self.layers = layers
        self.bidirectional = bidirectional
        self.dropout = dropout
        self.noise = noise
        self.decoder_dropout = decoder_dropout
        self.profile = profile
        self.filters = filters
        self.vector = vector
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.clip_norm = clip_norm
        self.batch_size = batch_size
        self.max_steps = max_steps
        self.max_epochs = max_epochs
        self.max_seconds = max_seconds
        self.validation_fraction = validation_fraction
        self.validate_every = validate_every
        self.patience = patience
        self.checkpoint = checkpoint
        self.checkpoint_seconds = checkpoint_seconds
        self.resume = resume
        self.warm_start = warm_start
        self.log_dir = log_dir
        self.prefix = prefix
        self.random_state = random_state
        self.device = device
        self.verbose = verbose

    @classmethod
    @documented(settings="Further parameters of `SequenceAutoencoder`.")
    def plain(cls, id: Names = None, time: Names = None, **settings: Any) -> Self:
        """The textbook seq2seq model: teacher forcing, and the final cell state as the vector."""
        return cls(id, time, **PLAIN | settings)

    @documented()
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
        """Learn from `X`."""
        self._fit(Request(X, as_of, lookback, lengths), y, validation)
        return self

    @documented()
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
        parts = self._fit(Request(X, as_of, lookback, lengths), y, validation)
        return self._to_result(self._embed_parts(parts), X)

    @documented()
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
        parts = self._fit(Request(X, as_of, lookback, lengths), y, validation)
        return self._to_frames(self._embed_parts(parts))

    @works_after_fork
    @documented()
    def transform(
        self, X: Any, *, as_of: Any = None, lookback: Any = None, lengths: Any = None
    ) -> Any:
        """One vector per entity, or per row of an `as_of` table."""
        parts = self._read(Request(X, as_of, lookback, lengths))
        return self._to_result(self._embed_parts(parts), X)

    @documented()
    def transform_parts(
        self, X: Any, *, as_of: Any = None, lookback: Any = None, lengths: Any = None
    ) -> Iterator[pl.DataFrame]:
        """What `transform` gives, as Polars frames. Memory holds one part of `X` at a time."""
        parts = self._read(Request(X, as_of, lookback, lengths))
        return self._to_frames(self._embed_parts(parts))

    @documented()
    def encode(
        self, X: Any, *, as_of: Any = None, lookback: Any = None, lengths: Any = None
    ) -> EventDataset:
        """`X` as the model sees it: read whole and preprocessed. The analyses start from this."""
        events = self._fitted_reader()(Request(X, as_of, lookback, lengths))
        return self.preprocessor_.encode(events, self.log)

    @documented(lengths="The number of steps to decode for each vector; by default, as predicted.")
    def inverse_transform(self, vectors: Any, *, lengths: Any = None) -> Any:
        """Decode sequences from vectors alone."""
        array, keys = outputs.read_given_vectors(vectors, self.get_feature_names_out())
        network = self.network_.build(self.device)
        if lengths is None:
            lengths = network.predict_lengths(array)
        decoded = network.decode(array, items.check_lengths(lengths, len(array)))
        return to_input_type(self.preprocessor_.decode(decoded, keys), vectors)

    @documented()
    def reconstruct(
        self, X: Any, *, as_of: Any = None, lookback: Any = None, lengths: Any = None
    ) -> Any:
        """Each event beside its decoding from the vector; for arrays, the decoded arrays."""
        dataset = self.encode(X, as_of=as_of, lookback=lookback, lengths=lengths)
        decoded = self.reconstructor().decoded(dataset)
        return to_input_type(dataset.reconstruction(decoded), X)

    @documented()
    def anomaly_score(
        self,
        X: Any,
        *,
        as_of: Any = None,
        lookback: Any = None,
        lengths: Any = None,
        causes: int = 0,
    ) -> Any:
        """The decoder's mean loss per event; higher is stranger."""
        dataset = self.encode(X, as_of=as_of, lookback=lookback, lengths=lengths)
        return self._anomaly_result(dataset, causes, X)

    @documented()
    def saw_label(
        self, X: Any, *, as_of: Any = None, lookback: Any = None, lengths: Any = None
    ) -> np.ndarray:
        """For each row of `transform`, whether its label shaped the model and inflates a score."""
        return self.has_seen_label(self.encode(X, as_of=as_of, lookback=lookback, lengths=lengths))

    def describe(self) -> str:
        """Which column was taken as what."""
        check_is_fitted(self)
        return self.preprocessor_.describe()

    @property
    def label_column(self) -> str | None:
        return self.label or self.preprocessor_.roles.label

    @property
    def roles(self) -> Roles:
        """What the parameters say about the input's columns."""
        return Roles(
            id=joined_name(names(self.id)),
            time=names(self.time),
            label=self.label,
            fields=None if self.fields is None else names(self.fields),
            ignore=names(self.ignore),
            categorical=names(self.categorical),
            numeric=names(self.numeric),
            sequence=names(self.sequence),
            length=self.length,
            wide=bool(self.wide),
            window=self.window,
            stride=self.stride,
            time_unit=self.time_unit,
        )

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.stride and not self.window:
            raise SeqpressError("stride is the distance between windows, so it needs window.")
        if self.time_unit and not self.time:
            raise SeqpressError("time_unit needs a time column: pass time= (--time).")
        if self.wide and self.time:
            raise SeqpressError("A wide table's columns are its steps, so it takes no time column.")
        if both := [name for name in names(self.id) if name in names(self.time)]:
            raise SeqpressError(f"{listing(both)} cannot be both the id and the time.")
        if self.vector == "cell" and self.label_weight:
            raise SeqpressError(
                'vector="cell" has no supervised head, so it takes no label_weight.'
            )
        if self.vector == "cell" and (self.profile or self.hidden_size not in (None, self.dim)):
            raise SeqpressError(
                'With vector="cell" the vector is the cell state alone: pass profile=False, '
                "and set its size with dim, not hidden_size."
            )
        if not self.label_weight:
            self._refuse_unused("label_kind", "without label_weight")
        if not self.time:
            self._refuse_unused("day_first", "without a time column")
        if self.wide:
            self._refuse_unused("sequence", "on a wide table")

    def _output_format(self) -> outputs.OutputFormat:
        return super()._output_format()._replace(follows_rows=False)

    def _fitted_reader(self) -> SequenceReader:
        check_is_fitted(self)
        return self.preprocessor_.reader(self.dialect, self.log)

    def _read(self, request: Request) -> Iterable[Events]:
        return read_parts(request, self._fitted_reader())

    def _training_reader(self) -> SequenceReader:
        if not self._continues:
            return SequenceReader(self.roles, self.dialect, self.log)
        reader = self._fitted_reader()
        if not self.label:
            return reader
        refuse_as_field(self.label, self.preprocessor_.fields.order)
        return replace(reader, roles=replace(reader.roles, label=self.label))

    def _newer_as_of(self, as_of: Any) -> Any:
        """Data beside the fitted data may be newer, so its ages count from its own end."""
        return "latest" if as_of is None and self.time and not self.window else as_of

    def _set_up(
        self,
        request: Request,
        y: Any,
        validation: Any,
        rng: np.random.Generator,
        earlier: "Fitted | None",
    ) -> Setup:
        from seqpress.training.fit import TrainingData

        reader = self._training_reader()
        as_of = request.as_of
        supervision = None
        if self.label_weight:
            as_of = cutoff_for(y, as_of, reader.roles, self.dialect)
            supervision = Supervision(y, self.label_kind)
        request = request._replace(
            as_of=self._newer_as_of(as_of) if earlier else as_of,
            lookback=self.lookback if request.lookback is None else request.lookback,
        )
        sample = load_training_sample(request, reader, supervision)

        if earlier:
            preprocessor = self.preprocessor_.moved_to(sample.events)
        else:
            preprocessor = EventPreprocessor.fit(sample.events, self.kind)
        if self.filters and preprocessor.kind == "events":
            self._refuse_unused("filters", "on an event log")
        self.log(preprocessor.describe())
        later_reader = preprocessor.reader(self.dialect, self.log)

        dataset = preprocessor.encode(sample.events, self.log if earlier else silent)
        sequences = dataset.batch(slice(None))
        split = sampling.split(dataset.histories.keys.to_series(), self.validation_fraction)
        if validation is not None:
            held_out = later_reader(Request(validation, self._newer_as_of(as_of)))
            others = preprocessor.encode(sampling.sample(held_out, sampling.VALIDATED)[0], self.log)
            sequences = concatenate([sequences, others.batch(slice(None))])
            split = len(dataset)
        data = TrainingData(preprocessor.layout, sequences, split, size=len(dataset))
        labelled = self.labelled_ if earlier else np.zeros(0)
        if sample.labels:
            data = data._replace(labels=sample.labels.targets(), label_weight=self.label_weight)
            labelled = np.union1d(labelled, dataset.identities()[sample.labels.known])

        applied = self._storable_parameters()
        if fitted_time := preprocessor.fitted_time:
            applied["lookback"] = fitted_time.stated_lookback(self.lookback)
        if earlier:
            config = self.network_.config
        else:
            config = event_config(preprocessor.layout, preprocessor.kind, applied)
        return Setup(
            preprocessor=preprocessor,
            fit=_create_fit(preprocessor, data, config, applied["profile"], rng, earlier),
            default_steps=STEPS,
            parts=sample.parts(later_reader),
            sample=sample.events,
            parameters=applied,
            labelled=labelled,
        )

    def _untrained_fit(self, dataset: EventDataset, rng: np.random.Generator) -> "Fit":
        from seqpress.training.fit import TrainingData

        preprocessor = self.preprocessor_
        sample = preprocessor.encode(sampling.sample(dataset.events)[0], silent)
        data = TrainingData(
            preprocessor.layout, sample.batch(slice(None)), len(sample), len(sample)
        )
        profile = self.fitted_parameters_["profile"]
        return _create_fit(preprocessor, data, self.network_.config, profile, rng, earlier=None)


def _create_fit(
    preprocessor: EventPreprocessor,
    data: "TrainingData",
    config: SequenceConfig,
    profile: bool,
    rng: np.random.Generator,
    earlier: "Fitted | None",
) -> "Fit":
    from seqpress.nn.weights import seeded
    from seqpress.training.event_fit import EventFit, SeriesFit
    from seqpress.training.plain_fit import PlainFit

    with seeded(int(rng.integers(2**63))):
        if config.decoder == "state":
            return PlainFit(data, config, rng, earlier)
        kind = SeriesFit if preprocessor.kind == "series" else EventFit
        numbers = [field.name for field in preprocessor.fields.numbers]
        return kind(data, config, rng, earlier, profile=numbers if profile else None)

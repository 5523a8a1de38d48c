"""The estimator for event logs and numeric series."""

import os
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl
from sklearn.utils.validation import check_is_fitted

from seqpress.errors import SeqpressError, listing
from seqpress.estimators import outputs
from seqpress.estimators.base import Autoencoder, Setup
from seqpress.estimators.category_vectors import value_table
from seqpress.estimators.documentation import documented
from seqpress.estimators.forks import works_after_fork
from seqpress.estimators.parameters import Names, names
from seqpress.estimators.pipelines import refuse_keyed_step
from seqpress.estimators.step_scores import score_steps
from seqpress.inputs import items
from seqpress.inputs.entities import Entities, EntityReader
from seqpress.inputs.parts import read_parts
from seqpress.inputs.roles import Request, Roles
from seqpress.inputs.static import STATIC
from seqpress.io.frames import keyed, to_input_type, with_id_columns
from seqpress.io.joined_ids import joined_name
from seqpress.nn.config import SequenceConfig
from seqpress.nn.stored import StoredSequenceNetwork
from seqpress.preprocessing.entities import EntityDataset, EntityPreprocessor
from seqpress.ragged import ONLY_TABLE

if TYPE_CHECKING:
    from seqpress.training.fit import Fit, Fitted

NO_FORECAST = (
    "There is no forecast: it needs an event log whose times are dates, without window= or "
    "profile=False, and a fit with seqpress 0.3 or later."
)
PLAIN: dict[str, Any] = {
    "vector": "cell",
    "profile": False,
    "filters": 0,
    "noise": 0.0,
    "decoder_dropout": 0.0,
}


@documented(
    id="The column that says whose event a row is, or a list of several.",
    text="Columns whose words count, in addition to those that look like text.",
    hidden_size="Units per LSTM layer and direction: by default 96, or 64 for series.",
    noise="The share of events that training deletes, and of fields that it masks.",
    max_steps="The training budget in steps. Without one: 1,000, or 1,500 for several tables.",
)
class SequenceAutoencoder(Autoencoder):
    """Turns each entity's events, or each series, into `dim` numbers, without labels.

    The vector is pooled LSTM states and aggregate features, reduced by PCA. A long table with
    `id=`, or a dict of named tables, gives a frame sorted by id. One item per entity (arrays,
    token lists, list columns) gives an array in the input's order.
    """

    stored_types = (EntityPreprocessor, StoredSequenceNetwork, SequenceConfig)

    preprocessor_: EntityPreprocessor
    networks_: dict[str, StoredSequenceNetwork]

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
        text: Names = None,
        word_vectors: Any = None,
        sequence: Names = None,
        length: str | None = None,
        kind: str = "auto",
        wide: bool = False,
        window: int | None = None,
        stride: int | None = None,
        lookback: str | timedelta | float | None = None,
        horizon: str | timedelta | None = None,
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
        self.text = text
        self.word_vectors = word_vectors
        self.sequence = sequence
        self.length = length
        self.kind = kind
        self.wide = wide
        self.window = window
        self.stride = stride
        self.lookback = lookback
        self.horizon = horizon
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
    ) -> EntityDataset:
        """`X` as the model sees it: read whole and preprocessed. The analyses start from this."""
        entities = self.reader()(Request(X, as_of, lookback, lengths))
        return self.preprocessor_.encode(entities, self.log)

    @documented(lengths="The number of steps to decode for each vector; by default, as predicted.")
    def inverse_transform(self, vectors: Any, *, lengths: Any = None) -> Any:
        """Decode sequences from vectors alone. Several tables give a dict, and take one."""
        array, keys = self._read_vectors(vectors)
        if not isinstance(lengths, dict):
            lengths = dict.fromkeys(self.networks_, lengths)
        results = {}
        for name, table in self.preprocessor_.tables.items():
            network = self.networks_[name].build(self.device)
            own = lengths.get(name)
            if own is None or table.kind == STATIC:
                own = network.predict_lengths(array)
            decoded = network.decode(array, items.check_lengths(own, len(array)))
            results[name] = to_input_type(table.decode(decoded, keys), vectors)
        return results.get(ONLY_TABLE, results)

    @documented()
    def reconstruct(
        self, X: Any, *, as_of: Any = None, lookback: Any = None, lengths: Any = None
    ) -> Any:
        """Each event beside its decoding; for arrays, the decoded arrays; for tables, a dict."""
        dataset = self.encode(X, as_of=as_of, lookback=lookback, lengths=lengths)
        results = {
            name: to_input_type(dataset.tables[name].reconstruction(decoded), X)
            for name, decoded in self.reconstructor().decoded(dataset).items()
        }
        return results.get(ONLY_TABLE, results)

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
    def step_scores(
        self, X: Any, *, as_of: Any = None, lookback: Any = None, lengths: Any = None
    ) -> Any:
        """The keys, the time and a `score` for each step or event; higher is stranger."""
        parts = self.step_score_parts(X, as_of=as_of, lookback=lookback, lengths=lengths)
        return to_input_type(pl.concat(parts), X)

    @documented()
    def step_score_parts(
        self, X: Any, *, as_of: Any = None, lookback: Any = None, lengths: Any = None
    ) -> Iterator[pl.DataFrame]:
        """What `step_scores` gives, as Polars frames. Memory holds one part of `X` at a time."""
        parts = self._read(Request(X, as_of, lookback, lengths))
        time_name = next(iter(self.reader().timed_roles.time), "time")
        datasets = (self.preprocessor_.encode(part, self.log) for part in parts)
        return (
            with_id_columns(score_steps(x, self.reconstructor).table(time_name)) for x in datasets
        )

    @documented(field='A category field, or "table.field".')
    def category_vectors(self, field: str) -> pl.DataFrame:
        """Each value of the field, from the commonest, and a vector of length 1.

        Values that occur in like entities have a high cosine.
        """
        check_is_fitted(self)
        if not self.category_vectors_:
            raise SeqpressError(
                "This model has no category vectors: it is a checkpoint, or from before "
                "seqpress 0.3. Fit it again, or continue its fit."
            )
        return value_table(self.preprocessor_, self.category_vectors_, field)

    @works_after_fork
    @documented()
    def forecast(self, X: Any, *, as_of: Any = None, lookback: Any = None) -> Any:
        """The keys, then what to expect within the horizon: `active`, `events`, and each amount."""
        parts = self.forecast_parts(X, as_of=as_of, lookback=lookback)
        return to_input_type(pl.concat(parts, rechunk=False), X)

    @documented()
    def forecast_parts(
        self, X: Any, *, as_of: Any = None, lookback: Any = None
    ) -> Iterator[pl.DataFrame]:
        """What `forecast` gives, as Polars frames. Memory holds one part of `X` at a time."""
        check_is_fitted(self)
        block = self.embedder_.forecast
        if block is None:
            raise SeqpressError(self.embedder_.forecast_note or NO_FORECAST)

        def frame(entities: Entities) -> pl.DataFrame:
            dataset = self.preprocessor_.encode(entities, self.log)
            values = np.concatenate([block.expected(batch) for batch in dataset.batches()])
            columns = pl.DataFrame(values, block.parameters["outputs"], orient="row")
            return with_id_columns(keyed(dataset.named_keys, columns))

        return map(frame, self._read(Request(X, as_of, lookback)))

    @documented()
    def saw_label(
        self, X: Any, *, as_of: Any = None, lookback: Any = None, lengths: Any = None
    ) -> np.ndarray:
        """For each row of `transform`, whether its label shaped the model and inflates a score."""
        return self.has_seen_label(self.encode(X, as_of=as_of, lookback=lookback, lengths=lengths))

    def fit_request(self, request: Request, y: Any) -> Self:
        """For an `EntityFeaturizer`: fit on a `request`, with the labels `y`."""
        self._fit(request, y, validation=None)
        return self

    def embed_request(self, request: Request) -> tuple[pl.DataFrame, np.ndarray]:
        """For an `EntityFeaturizer`: the keys and the vectors of a `request`."""
        parts = list(self._embed_parts(self._read(request)))
        keys = pl.concat(part.keys for part in parts if part.keys is not None)
        return keys, np.concatenate([part.vectors for part in parts])

    def describe(self) -> str:
        """Which column was taken as what."""
        check_is_fitted(self)
        return self.preprocessor_.describe()

    @property
    def label_column(self) -> str | None:
        """Without the name of its table."""
        table, _, column = (self.label or "").partition(".")
        is_qualified = table and table in self.preprocessor_.tables
        return column if is_qualified else self.label or self.preprocessor_.label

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
            text=names(self.text),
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

    def reader(self) -> EntityReader:
        """What reads later inputs as the fitted one was read."""
        check_is_fitted(self)
        return self.preprocessor_.reader(self.dialect, self.log)

    def _read(self, request: Request) -> Iterable[Entities]:
        return read_parts(request, self.reader())

    def _set_up(
        self,
        request: Request,
        y: Any,
        validation: Any,
        rng: np.random.Generator,
        earlier: "Fitted | None",
    ) -> Setup:
        from seqpress.estimators.sequence_setup import set_up

        return set_up(self, request, y, validation, rng, earlier)

    def _untrained_fit(self, dataset: EntityDataset, rng: np.random.Generator) -> "Fit":
        from seqpress.estimators.sequence_setup import untrained_fit

        return untrained_fit(self, dataset, rng)

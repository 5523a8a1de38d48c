"""The estimator for flat rows."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl
from sklearn.utils.validation import check_array, check_is_fitted

from seqpress.embedding.dense_block import dense_inputs
from seqpress.errors import SeqpressError, listing
from seqpress.estimators.base import Setup
from seqpress.estimators.documentation import documented
from seqpress.estimators.meanings import example_rows
from seqpress.estimators.parameters import Names, names
from seqpress.estimators.rowwise import RowwiseAutoencoder
from seqpress.inputs import sampling
from seqpress.inputs.roles import Request, Roles
from seqpress.io.frames import keyed, to_input_type
from seqpress.io.joined_ids import joined_name
from seqpress.io.readers import open_array, open_table
from seqpress.io.table import plain_name, silent
from seqpress.nn.config import DenseConfig
from seqpress.nn.stored import StoredDenseNetwork
from seqpress.preprocessing import flat
from seqpress.preprocessing.columns import ColumnTypes
from seqpress.preprocessing.flat import RowDataset, RowPreprocessor, Rows
from seqpress.ragged import ONLY_TABLE, Layout, concatenate

if TYPE_CHECKING:
    import torch

    from seqpress.training.fit import Fit, Fitted

EPOCHS = 150  # the default budget, within these bounds
FEWEST_STEPS = 300
MOST_STEPS = 8000
FITTED_ROWS = 1_000_000
FITTED_VALUES = 2**28
VALIDATED = 2048
INPUT_LIMIT = 200_000
CLASSIC: dict[str, Any] = {"hidden": (), "code_activation": "sigmoid", "loss": "cross_entropy"}


def _from_matrix(data: Any) -> Rows:
    kinds = [np.float64, np.float32]
    return Rows(check_array(data, dtype=kinds, ensure_all_finite="allow-nan"), pl.DataFrame())


def _sample(rows: Rows) -> tuple[Rows, pl.Series]:
    """The rows to fit on, and their ids."""
    ids = pl.Series(np.arange(len(rows.numbers))) if rows.ids is None else rows.ids
    most = min(FITTED_ROWS, FITTED_VALUES // (rows.numbers.shape[1] + rows.others.width))
    chosen = sampling.choose(ids, np.ones(len(ids), int), most)
    return rows.take(chosen), ids.gather(chosen)


@documented(
    dim="The width of the code, which may exceed that of the input.",
    noise="The mean share of inputs that training masks, or the deviation of Gaussian noise.",
    max_steps="The training budget in steps; by default 150 epochs, within 300 to 8,000 steps.",
)
class DenseAutoencoder(RowwiseAutoencoder):
    """Turns each row of a matrix, or of a table of numbers and categories, into `dim` numbers.

    Results follow the input's order.
    """

    stored_types = (RowPreprocessor, StoredDenseNetwork, DenseConfig)
    live_parameters = ("prefix", "id")

    preprocessor_: RowPreprocessor

    def __init__(
        self,
        dim: int = 32,
        hidden: Sequence[int] | None = None,
        *,
        tied: bool = True,
        activation: str = "gelu",
        code_activation: str = "linear",
        loss: str = "squared",
        noise: float = 0.0,
        noise_kind: str = "mask",
        sparsity: float = 0.0,
        greedy: bool = False,
        scale: str = "auto",
        id: Names = None,
        label: str | None = None,
        fields: Names = None,
        ignore: Names = None,
        categorical: Names = None,
        numeric: Names = None,
        encoding: str | None = None,
        decimal: str | None = None,
        header: bool | None = None,
        optimizer: str = "adam",
        learning_rate: float = 0.005,
        weight_decay: float = 0.05,
        clip_norm: float | None = None,
        batch_size: int = 128,
        max_steps: int | None = None,
        max_epochs: float | None = None,
        max_seconds: float | None = None,
        validation_fraction: float = 0.1,
        validate_every: int = 250,
        patience: int | None = 8,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_seconds: float = 60.0,
        resume: bool = False,
        warm_start: bool = False,
        log_dir: str | os.PathLike[str] | None = None,
        prefix: str = "dense_",
        random_state: Any = 0,
        device: str = "auto",
        verbose: bool = True,
    ) -> None:
        self.dim = dim
        self.hidden = hidden
        self.tied = tied
        self.activation = activation
        self.code_activation = code_activation
        self.loss = loss
        self.noise = noise
        self.noise_kind = noise_kind
        self.sparsity = sparsity
        self.greedy = greedy
        self.scale = scale
        self.id = id
        self.label = label
        self.fields = fields
        self.ignore = ignore
        self.categorical = categorical
        self.numeric = numeric
        self.encoding = encoding
        self.decimal = decimal
        self.header = header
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
    @documented(settings="Further parameters of `DenseAutoencoder`.")
    def classic(cls, dim: int = 32, **settings: Any) -> Self:
        """One layer of sigmoid units with tied weights, trained by cross-entropy."""
        return cls(dim, **CLASSIC | settings)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @property
    def n_features_in_(self) -> int:
        return len(self.preprocessor_.order)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self.preprocessor_.is_table:
            raise AttributeError("A matrix has no feature names.")
        return np.array(self.preprocessor_.order, object)

    @property
    def label_column(self) -> str | None:
        return self.label

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the vector's columns. `input_features` must hold the fitted columns."""
        check_is_fitted(self)
        if input_features is not None and self.preprocessor_.is_table:
            given = set(map(plain_name, map(str, input_features)))
            if lacking := [
                name for name in self.preprocessor_.order if plain_name(name) not in given
            ]:
                raise SeqpressError(
                    "input_features is not equal to feature_names_in_: "
                    f"it lacks {listing(lacking)}."
                )
        elif input_features is not None and len(input_features) != self.n_features_in_:
            raise SeqpressError(
                "input_features should have length equal to the number of features "
                f"({self.n_features_in_}); got {len(input_features)}."
            )
        return super().get_feature_names_out()

    @documented()
    def inverse_transform(self, vectors: Any) -> Any:
        """Rows in the input's own units and categories: a matrix, or a table."""
        array, keys = self._read_vectors(vectors)
        network = self.network_.build(self.device)
        size = flat.batch_rows(self.preprocessor_.layout)
        decoded = concatenate(
            [network.decode(x) for x in np.split(array, range(size, len(array), size))]
        )
        rows = self.preprocessor_.decode(decoded.codes, decoded.numbers)
        if not self.preprocessor_.is_table:
            return rows
        return to_input_type(rows if keys is None else keyed(keys, rows), vectors)

    @documented()
    def reconstruct(self, X: Any) -> Any:
        """Each row as it is decoded from its own vector."""
        dataset = self.encode(X)
        keys = dataset.keys
        rows = self.inverse_transform(self.embed(dataset))
        rows = to_input_type(rows if keys is None else keyed(keys, rows), X)
        return self._output_format().with_index(rows, keys, X)

    @documented()
    def network_inputs(self, X: Any) -> np.ndarray:
        """Scaled numbers with gaps at their mean, missing flags, then one-hot categories."""
        dataset = self.encode(X)
        assert isinstance(dataset, RowDataset)
        data = dataset.data
        config = self.network_.config
        return dense_inputs(data.codes, data.numbers, config.categories, config.optional)

    @documented()
    def prepare(self, X: Any) -> np.ndarray:
        """What `to_torch` takes: numbers with gaps filled, missing flags, one-hot categories."""
        inputs = self.network_inputs(X)
        numbers = inputs[:, : len(self.preprocessor_.numbers)]
        numbers[:] = numbers * self.preprocessor_.unit + self.preprocessor_.centre
        return inputs

    def to_torch(self) -> "torch.nn.Sequential":
        """The encoder as plain torch layers that give what `transform` gives.

        It takes a complete matrix as it is, and anything else through `prepare`.
        """
        check_is_fitted(self)
        network = self.network_.build("cpu")
        return network.standalone_encoder(self.preprocessor_.centre, self.preprocessor_.unit)

    def describe(self) -> str:
        """Which column was taken as what."""
        check_is_fitted(self)
        return self.preprocessor_.describe()

    def check_parameters(self) -> None:
        super().check_parameters()
        if not self.noise:
            self._refuse_unused("noise_kind", "without noise")
        if self.hidden is not None and not len(self.hidden):
            self._refuse_unused("activation", "without hidden layers")

    def _network_config(self, layout: Layout, numbers: np.ndarray) -> DenseConfig:
        config = DenseConfig(
            categories=layout.categories,
            numbers=layout.values,
            optional=np.flatnonzero(np.isnan(numbers).any(0)).tolist(),
            widths=[],
            tied=bool(self.tied),
            activation=self.activation,
            code_activation=self.code_activation,
            cross_entropy=self.loss == "cross_entropy",
        )
        if config.inputs > INPUT_LIMIT:
            raise SeqpressError(
                f"The rows make {config.inputs:,} inputs (one per number, and one per category), "
                f"and the limit is {INPUT_LIMIT:,}."
            )
        hidden = self.hidden
        if hidden is None:
            widest = min(max(4 * config.inputs, 64), flat.WIDEST_LAYER)
            hidden = [max(width, self.dim) for width in (widest, widest // 2)]
        return replace(config, widths=[*map(int, hidden), int(self.dim)])

    def _infer_rows(self, data: Any) -> tuple[Rows, ColumnTypes, list[str], bool]:
        """At fit: the rows, what their columns are, the fields' order, and if it is a table."""
        roles = Roles(
            id=joined_name(names(self.id)),
            label=self.label,
            fields=None if self.fields is None else names(self.fields),
            ignore=names(self.ignore),
            categorical=names(self.categorical),
            numeric=names(self.numeric),
        )
        data = open_array(data)
        if table := open_table(data, self.dialect, self.log):
            return *flat.infer_rows(table, roles), True
        if roles.named:
            raise SeqpressError("A matrix has no named columns: pass a table, or name none.")
        rows = _from_matrix(data)
        numbers = [f"x{i}" for i in range(rows.numbers.shape[1])]
        return rows, ColumnTypes(categories=[], numbers=numbers, notes={}), numbers, False

    def _read_rows(self, data: Any, fitted: RowPreprocessor) -> Rows:
        data = open_array(data)
        table = open_table(data, self.dialect, self.log)
        if table and fitted.is_table:
            categories = [field.name for field in fitted.categories]
            table = replace(table, id_type=fitted.id_type)
            return flat.read_rows(table, categories, fitted.numbers, joined_name(names(self.id)))
        if table:
            numbers = [name for name in table.schema if name not in table.incidental]
            data = flat.read_rows(table, [], numbers, None).numbers
        if fitted.categories:
            raise SeqpressError("The model has category fields, so it needs a table, not a matrix.")
        rows = _from_matrix(data)
        if rows.numbers.shape[1] != len(fitted.numbers):
            raise SeqpressError(
                f"X has {rows.numbers.shape[1]} features, but {type(self).__name__} is expecting "
                f"{len(fitted.numbers)} features as input."
            )
        return rows

    def _read(self, request: Request) -> list[Rows]:
        check_is_fitted(self)
        return [self._read_rows(request.data, self.preprocessor_)]

    def _set_up(
        self,
        request: Request,
        y: Any,
        validation: Any,
        rng: np.random.Generator,
        earlier: "Fitted | None",
    ) -> Setup:
        from seqpress.nn.weights import seeded
        from seqpress.training.dense_fit import DenseFit, Regularisation
        from seqpress.training.fit import TrainingData
        from seqpress.training.new_categories import Renumbering, renumbered_dense

        if earlier:
            (given,) = self._read(request)
            rows, ids = _sample(given)
            known = self.preprocessor_
            preprocessor = known.extended(rows)
            change = Renumbering.of(preprocessor.layout, known.categories, preprocessor.categories)
            earlier = earlier._replace(
                networks={ONLY_TABLE: renumbered_dense(self.network_, change)}
            )
        else:
            given, types, order, is_table = self._infer_rows(request.data)
            rows, ids = _sample(given)
            preprocessor = RowPreprocessor.fit(rows, types, order, self.scale, is_table)
        self.log(f"Fitting on {len(ids):,} of {len(given.numbers):,} rows.")
        self.log(preprocessor.describe())

        layout = preprocessor.layout
        fitted = preprocessor.encode(rows, self.log if earlier else silent)
        encoded = fitted.data
        if earlier:
            config = earlier.networks[ONLY_TABLE].config
        else:
            config = self._network_config(layout, encoded.numbers)
        split = sampling.split(ids, self.validation_fraction, VALIDATED)
        if validation is not None:
            held_out = preprocessor.encode(self._read_rows(validation, preprocessor), self.log)
            encoded = concatenate([encoded, held_out.data.take(slice(VALIDATED))])
            split = len(ids)
        data = TrainingData(layout, encoded, split, size=len(ids))

        regularisation = Regularisation(
            noise=self.noise,
            gaussian=self.noise_kind == "gaussian",
            sparsity=self.sparsity,
            greedy=self.greedy,
        )
        with seeded(int(rng.integers(2**63))):
            fit = DenseFit(data, config, rng, earlier, regularisation)
        examples = example_rows(preprocessor.layouts, np.ones(len(ids)))
        steps = EPOCHS * math.ceil(split / self.batch_size)
        return Setup(
            preprocessor=preprocessor,
            fit=fit,
            default_steps=min(max(steps, FEWEST_STEPS), MOST_STEPS),
            parts=[given],
            sample=given,
            fitted=fitted,
            examples=preprocessor.encode(rows.take(examples), silent),
            parameters=self._storable_parameters(),
        )

    def _untrained_fit(self, dataset: RowDataset, rng: np.random.Generator) -> "Fit":
        from seqpress.nn.weights import seeded
        from seqpress.training.dense_fit import DenseFit, Regularisation
        from seqpress.training.fit import TrainingData

        layout = self.preprocessor_.layout
        data = TrainingData(layout, dataset.data, split=len(dataset), size=len(dataset))
        with seeded(0):
            return DenseFit(data, self.network_.config, rng, None, Regularisation())

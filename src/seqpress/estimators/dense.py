"""The estimator for flat rows."""

import copy
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl
import torch
from sklearn.utils.validation import check_array, check_is_fitted

from seqpress.errors import SeqpressError, listing
from seqpress.estimators.base import Autoencoder, seeded
from seqpress.estimators.dense_study import DenseStudy
from seqpress.estimators.parameters import Names, names, seed_of
from seqpress.estimators.study import Study
from seqpress.inputs import sampling
from seqpress.inputs.roles import Roles
from seqpress.io.readers import open_array, open_table
from seqpress.io.table import plain_name, silent
from seqpress.nn.dense import DenseArchitecture, DenseModel
from seqpress.preprocessing import flat, results
from seqpress.preprocessing.columns import ColumnTypes
from seqpress.preprocessing.flat import Columns, Rows
from seqpress.training.dense_fitting import DenseFitting

# small data gets a smaller default budget
STEPS = 8000
EPOCHS = 150
FEWEST_STEPS = 300
FITTED_ROWS = 1_000_000
FITTED_VALUES = 2**28
VALIDATED = 2048
INPUT_LIMIT = 200_000
CLASSIC: dict[str, Any] = {"hidden": (), "code_activation": "sigmoid", "loss": "cross_entropy"}


class DenseAutoencoder(Autoencoder):
    """Turns each row of a matrix, or of a table of numbers and categories, into `dim` numbers.

    Results follow the input's order. docs/dense.md describes every parameter.
    """

    columns_: Columns
    _live_parameters = ("prefix", "id")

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
        id: str | None = None,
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
        random_state: int | None = 0,
        device: str = "auto",
        verbose: bool = True,
    ) -> None:
        self._store(locals())

    @classmethod
    def classic(cls, dim: int = 32, **settings: Any) -> Self:
        """One layer of sigmoid units with tied weights, trained by cross-entropy."""
        return cls(dim, **CLASSIC | settings)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def fit(self, X: Any, y: Any = None, *, validation: Any = None) -> Self:
        """Learn from `X`; `y` is ignored. `validation` takes the place of a split."""
        self._fit(X, validation)
        return self

    def fit_transform(self, X: Any, y: Any = None, *, validation: Any = None) -> Any:
        """`fit`, then `transform`, reading `X` once."""
        return self._vectors(self._fit(X, validation)(), X)

    def _fit(self, data: Any, validation: Any) -> Callable[[], Study]:
        self._check()
        rng = np.random.default_rng(seed_of(self.random_state))
        if warm := self._is_warm():
            whole = self._read(data, self.columns_)
            columns = self.columns_
        else:
            whole, types, order, is_table = self._examine(data)
        ids = pl.Series(np.arange(len(whole.numbers))) if whole.ids is None else whole.ids
        most = min(FITTED_ROWS, FITTED_VALUES // (whole.numbers.shape[1] + whole.others.width))
        chosen = sampling.choose(ids, np.ones(len(ids), int), most)
        rows = whole.take(chosen)
        if not warm:
            columns = Columns.fit(rows, types, order, self.scale, is_table)
        self._log(f"Fitting on {len(chosen):,} of {len(ids):,} rows.\n{columns.describe()}")
        codes, values = columns.encode(rows, self._log if warm else silent)
        shape = self._architecture(columns, values)
        split = sampling.split(ids.gather(chosen), self.validation_fraction, VALIDATED)
        if validation is not None:
            held_out = columns.encode(self._read(validation, columns), self._log)
            split = len(codes)
            codes, values = (
                np.r_[x, more[:VALIDATED]]
                for x, more in zip((codes, values), held_out, strict=True)
            )

        with seeded(int(rng.integers(2**63))):
            network = copy.deepcopy(self.network_) if warm else DenseModel(shape)
        study = partial(self._study, whole)
        self._learn(columns, network, codes, values, split, rng, study)
        return study

    def _learn(
        self,
        columns: Columns,
        network: DenseModel,
        codes: np.ndarray,
        values: np.ndarray,
        split: int,
        rng: np.random.Generator,
        shown: Callable[[], Study] | None = None,
    ) -> None:
        gaussian = self.noise_kind == "gaussian"
        fitting = DenseFitting(
            network, codes, values, split, self.noise, gaussian, self.sparsity, self.greedy, rng
        )
        budget = EPOCHS * math.ceil(split / self.batch_size)
        self._train(fitting, min(max(budget, FEWEST_STEPS), STEPS), shown, columns_=columns)

    @property
    def n_features_in_(self) -> int:
        return len(self.columns_.order)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self.columns_.is_table:
            raise AttributeError("A matrix has no feature names.")
        return np.array(self.columns_.order, object)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the vector's columns. `input_features` must hold the fitted columns."""
        check_is_fitted(self)
        if input_features is not None and self.columns_.is_table:
            given = set(map(plain_name, map(str, input_features)))
            if lacking := [name for name in self.columns_.order if plain_name(name) not in given]:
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

    def transform(self, X: Any) -> Any:
        """An (n, dim) array; for a table and a model with `id`, a frame that starts with the id."""
        return self._vectors(self._study(X), X)

    def inverse_transform(self, vectors: Any) -> Any:
        """Rows in the input's own units and categories: a matrix, or a table."""
        codes, keys = self._read_vectors(vectors)
        network = self._network()
        parts: list[Any] = [
            self.columns_.decode(*network.rows(x)) for x in codes.split(network.chunk)
        ]
        if not self.columns_.is_table:
            return np.concatenate(parts)
        table = pl.concat(parts)
        return results.to_input_type(table if keys is None else results.keyed(keys, table), vectors)

    def reconstruct(self, X: Any) -> Any:
        """Each row as it is decoded from its own vector."""
        study = self._study(X)
        rows = self.inverse_transform(study.vectors())
        keys = study.keys
        rows = results.to_input_type(rows if keys is None else results.keyed(keys, rows), X)
        return self._indexed(rows, keys, X)

    def anomaly_score(self, X: Any, *, causes: int = 0) -> Any:
        """Each row's mean reconstruction loss per field; higher is stranger.

        With `causes`, a frame that names up to so many fields for each row.
        """
        return self._scores(self._study(X), causes, X)

    def prepare(self, X: Any) -> np.ndarray:
        """What `to_torch` takes: numbers with gaps filled, missing flags, one-hot categories."""
        inputs = self._inputs(X)
        numbers = inputs[:, : len(self.columns_.numbers)]
        numbers[:] = numbers * self.columns_.unit + self.columns_.centre
        return inputs

    @torch.no_grad()
    def to_torch(self) -> torch.nn.Sequential:
        """The encoder as plain torch layers that give what `transform` gives.

        It takes a complete matrix as it is, and anything else through `prepare`.
        """
        check_is_fitted(self)
        network = self.network_
        encoder = self.network_.encoder()
        first = encoder[0]
        last = encoder[-2]
        centre, unit = (
            torch.from_numpy(x).float() for x in (self.columns_.centre, self.columns_.unit)
        )
        first.weight[:, : len(unit)] /= unit
        first.bias -= first.weight[:, : len(unit)] @ centre
        last.weight /= network.code_unit.cpu()[:, None]
        last.bias[:] = (last.bias - network.code_mean.cpu()) / network.code_unit.cpu()
        return encoder

    def describe(self) -> str:
        """Which column was taken as what."""
        check_is_fitted(self)
        return self.columns_.describe()

    def _architecture(self, columns: Columns, values: np.ndarray) -> DenseArchitecture:
        shape = DenseArchitecture(
            [field.size for field in columns.categories],
            len(columns.numbers),
            np.flatnonzero(np.isnan(values).any(0)).tolist(),
            [],
            self.tied,
            self.activation,
            self.code_activation,
            self.loss == "cross_entropy",
        )
        if shape.inputs > INPUT_LIMIT:
            raise SeqpressError(
                f"The rows make {shape.inputs:,} inputs (one per number, and one per category), "
                f"and the limit is {INPUT_LIMIT:,}."
            )
        widest = min(max(4 * shape.inputs, 64), 512)
        hidden = (
            [max(x, self.dim) for x in (widest, widest // 2)]
            if self.hidden is None
            else self.hidden
        )
        return replace(shape, widths=[*map(int, hidden), int(self.dim)])

    def _matrix(self, data: Any) -> Rows:
        kinds = [np.float64, np.float32]
        return Rows(check_array(data, dtype=kinds, ensure_all_finite="allow-nan"), pl.DataFrame())

    def _examine(self, data: Any) -> tuple[Rows, ColumnTypes, list[str], bool]:
        """At fit: the rows, what their columns are, the fields' order, and if it is a table."""
        fields = None if self.fields is None else names(self.fields)
        listed = map(names, (self.ignore, self.categorical, self.numeric))
        roles = Roles(self.id, [], self.label, fields, *listed)  # type: ignore[arg-type]
        if table := open_table(data := open_array(data), self._dialect, self._log):
            return *flat.infer_rows(table, roles), True
        if roles.named:
            raise SeqpressError("A matrix has no named columns: pass a table, or name none.")
        rows = self._matrix(data)
        numbers = [f"x{i}" for i in range(rows.numbers.shape[1])]
        return rows, ColumnTypes([], numbers, {}), numbers, False

    def _read(self, data: Any, columns: Columns) -> Rows:
        if isinstance(data, Rows):
            return data
        table = open_table(data := open_array(data), self._dialect, self._log)
        if table and columns.is_table:
            categories = [field.name for field in columns.categories]
            table = replace(table, id_type=columns.id_type)
            return flat.read_rows(table, categories, columns.numbers, self.id)
        if table:
            numbers = [name for name in table.schema if name not in table.incidental]
            data = flat.read_rows(table, [], numbers, None).numbers
        if columns.categories:
            raise SeqpressError("The model has category fields, so it needs a table, not a matrix.")
        rows = self._matrix(data)
        if rows.numbers.shape[1] != len(columns.numbers):
            raise SeqpressError(
                f"X has {rows.numbers.shape[1]} features, but {type(self).__name__} is expecting "
                f"{len(columns.numbers)} features as input."
            )
        return rows

    def _study(self, data: Any) -> DenseStudy:
        self._network()
        rows = self._read(data, self.columns_)
        return DenseStudy(self, rows, *self.columns_.encode(rows, self._log))

    def _inputs(self, data: Any) -> np.ndarray:
        """The network's own inputs."""
        return self._study(data).apply(lambda model, *x: model.inputs(*model.tensors(*x)).cpu())

    def _column_names(self) -> list[str]:
        return [str(i) for i in range(self.network_.shape.widths[-1])]

    def _state(self) -> dict[str, Any]:
        return {"columns": asdict(self.columns_), "architecture": asdict(self.network_.shape)}

    def _rebuild(self, state: dict[str, Any]) -> None:
        self.columns_ = Columns.from_dict(state["columns"])
        self.network_ = DenseModel(DenseArchitecture(**state["architecture"]))

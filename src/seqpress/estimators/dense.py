"""The estimator for flat rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
import polars as pl
import torch
from sklearn.utils.validation import check_array, check_is_fitted

from seqpress.data import flat, results, sampling
from seqpress.data.flat import Columns, Rows
from seqpress.data.readers import open_array, open_table
from seqpress.data.roles import Roles
from seqpress.errors import SeqpressError
from seqpress.estimators import parameters
from seqpress.estimators.base import Autoencoder, resolve_device, seeded
from seqpress.estimators.parameters import Names, names
from seqpress.estimators.reporting import Reporter
from seqpress.model.dense import DenseArchitecture, DenseModel
from seqpress.model.dense_fitting import DenseFitting

STEPS, EPOCHS, FEWEST_STEPS = 8000, 150, 300  # small data gets a smaller default budget
FITTED_ROWS, FITTED_VALUES, VALIDATED = 1_000_000, 2**28, 2048
CHUNK_VALUES = 2**21
CLASSIC: dict[str, Any] = {"hidden": (), "code_activation": "sigmoid", "loss": "cross_entropy"}


class DenseAutoencoder(Autoencoder):
    """Turns each row of a matrix, or of a table of numbers and categories, into `dim` numbers.

    Results follow the input's order. docs/dense.md describes every parameter.
    """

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
        parameters.check(self.get_params())
        device, rng = resolve_device(self.device), np.random.default_rng(self.random_state)
        rows, numbers, order, is_table = self._examine(X)
        ids = pl.Series(np.arange(len(rows.numbers))) if rows.ids is None else rows.ids
        most = min(FITTED_ROWS, FITTED_VALUES // len(order))
        chosen = sampling.choose(ids, np.ones(len(ids), int), most)
        rows = rows.take(chosen)
        columns = Columns.fit(rows, numbers, order, self.scale, is_table)
        self._log(f"Fitting on {len(chosen):,} of {len(ids):,} rows.\n{columns.describe()}")
        codes, values = columns.encode(rows, lambda _: None)
        shape = self._architecture(columns, values)
        split = sampling.split(ids.gather(chosen), self.validation_fraction, VALIDATED)
        if validation is not None:
            held_out, split = columns.encode(self._read(validation, columns), self._log), len(codes)
            codes, values = (
                np.r_[x, more[:VALIDATED]]
                for x, more in zip((codes, values), held_out, strict=True)
            )

        with seeded(int(rng.integers(2**63))):
            network = DenseModel(shape).to(device)
        gaussian, budget = (
            self.noise_kind == "gaussian",
            EPOCHS * math.ceil(split / self.batch_size),
        )
        plan = self._plan(min(max(budget, FEWEST_STEPS), STEPS))
        fitting = DenseFitting(network, codes, values, split, self.noise, gaussian, self.sparsity)
        with Reporter(self.verbose) as reporter:
            fitting.run(plan, self.greedy, rng, reporter)
        self.columns_, self.network_, self.history_ = columns, network, reporter.history
        return self

    @property
    def n_features_in_(self) -> int:
        return len(self.columns_.order)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self.columns_.is_table:
            raise AttributeError("A matrix has no feature names.")
        return np.array(self.columns_.order, object)

    def transform(self, X: Any) -> Any:
        """An (n, dim) array; for a table and a model with `id`, a frame that starts with the id."""
        return self._vectors_in_order(*self._apply(X, DenseModel.vectors), X)

    def inverse_transform(self, vectors: Any) -> Any:
        """Rows in the input's own units and categories: a matrix, or a table."""
        codes, keys = self._read_vectors(vectors)
        network = self._network()
        parts: list[Any] = [
            self.columns_.decode(*network.rows(x)) for x in codes.split(self._chunk())
        ]
        if not self.columns_.is_table:
            return np.concatenate(parts)
        table = pl.concat(parts)
        return results.like(table if keys is None else results.keyed(keys, table), vectors)

    def reconstruct(self, X: Any) -> Any:
        """Each row as it is decoded from its own vector."""
        vectors, ids = self._apply(X, DenseModel.vectors)
        rows = self.inverse_transform(vectors)
        rows = results.like(rows if ids is None else results.keyed(ids.to_frame(), rows), X)
        return rows.set_axis(X.index) if hasattr(rows, "iloc") else rows

    def anomaly_score(self, X: Any) -> Any:
        """Each row's mean reconstruction loss per field; higher is stranger."""
        return self._scores_in_order(*self._apply(X, DenseModel.strangeness), X)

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
        network, encoder = self.network_, self.network_.encoder()
        first, last = encoder[0], encoder[-2]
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
            [field.size for field in columns.categories], len(columns.numbers),
            np.flatnonzero(np.isnan(values).any(0)).tolist(), [], self.tied, self.activation,
            self.code_activation, self.loss == "cross_entropy",
        )  # fmt: skip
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

    def _examine(self, data: Any) -> tuple[Rows, list[str], list[str], bool]:
        """At fit: the rows, the names of their numbers and of all fields, and if it is a table."""
        roles = Roles(
            self.id, [], self.label, self.fields and names(self.fields), names(self.ignore)
        )
        if (table := open_table(data := open_array(data))) is None:
            if any([self.id, self.label, self.fields, self.ignore, self.categorical]):
                raise SeqpressError("A matrix has no named columns: pass a table, or name none.")
            rows = self._matrix(data)
            numbers = [f"x{i}" for i in range(rows.numbers.shape[1])]
            return rows, numbers, numbers, False
        frame, categories, numbers = flat.split_columns(table, roles, names(self.categorical))
        order = [name for name in frame.columns if name in {*categories, *numbers}]
        return (
            flat.to_rows(frame, categories, numbers, self.id, table.separator),
            numbers,
            order,
            True,
        )

    def _read(self, data: Any, columns: Columns) -> Rows:
        table = open_table(data := open_array(data))
        if table and (columns.is_table or table.files):
            frame = table.collect(
                names(self.id) + (columns.order if columns.is_table else table.schema.names())
            )
            if columns.is_table:
                categories = [field.name for field in columns.categories]
                return flat.to_rows(frame, categories, columns.numbers, self.id, table.separator)
            data = flat.to_rows(frame, [], table.schema.names(), None, table.separator).numbers
        if columns.categories:
            raise SeqpressError("The model has category fields, so it needs a table, not a matrix.")
        rows = self._matrix(data)
        if rows.numbers.shape[1] != len(columns.numbers):
            raise SeqpressError(
                f"X has {rows.numbers.shape[1]} features, but {type(self).__name__} is expecting "
                f"{len(columns.numbers)} features as input."
            )
        return rows

    def _chunk(self) -> int:
        shape = self.network_.shape
        return max(CHUNK_VALUES // max(shape.inputs, *shape.widths), 1)

    def _apply(
        self, data: Any, method: Callable[..., torch.Tensor]
    ) -> tuple[np.ndarray, pl.Series | None]:
        check_is_fitted(self)
        rows, network, size = self._read(data, self.columns_), self._network(), self._chunk()
        codes, values = self.columns_.encode(rows, self._log)
        starts = range(0, max(len(codes), 1), size)
        parts = [method(network, codes[at : at + size], values[at : at + size]) for at in starts]
        return torch.cat(parts).numpy(), rows.ids

    def _inputs(self, data: Any) -> np.ndarray:
        """The network's own inputs."""
        return self._apply(data, lambda model, *x: model.inputs(*model.tensors(*x)).cpu())[0]

    def _column_names(self) -> list[str]:
        return [str(i) for i in range(self.network_.shape.widths[-1])]

    def _state(self) -> dict[str, Any]:
        return {"columns": asdict(self.columns_), "architecture": asdict(self.network_.shape)}

    def _rebuild(self, state: dict[str, Any]) -> None:
        self.columns_ = Columns.from_dict(state["columns"])
        self.network_ = DenseModel(DenseArchitecture(**state["architecture"]))

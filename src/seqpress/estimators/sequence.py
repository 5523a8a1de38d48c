"""The estimator for event logs and numeric series."""

import os
from dataclasses import asdict
from datetime import timedelta
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from seqpress.data import items, results, sampling
from seqpress.data.roles import Request, Roles
from seqpress.data.schema import Encoded, Schema
from seqpress.data.selection import Selection, Selector
from seqpress.data.table import silent
from seqpress.errors import SeqpressError
from seqpress.estimators.base import Autoencoder, seeded
from seqpress.estimators.parameters import Names, names
from seqpress.model.architecture import Architecture
from seqpress.model.fitting import Fitting
from seqpress.model.sequence import SequenceModel, passes
from seqpress.ragged import Ragged, concatenate

HIDDEN, STEPS = 128, 700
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

    schema_: Schema

    def __init__(
        self,
        id: str | None = None,
        time: Names = None,
        *,
        dim: int = 256,
        label: str | None = None,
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
        learning_rate: float = 0.003,
        weight_decay: float = 0.01,
        clip_norm: float | None = 1.0,
        batch_size: int = 64,
        max_steps: int | None = None,
        max_epochs: float | None = None,
        max_seconds: float | None = None,
        validation_fraction: float = 0.1,
        validate_every: int = 35,
        patience: int | None = 3,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_seconds: float = 60.0,
        resume: bool = False,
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
        self, X: Any, y: Any = None, *, as_of: Any = None, lookback: Any = None,
        lengths: Any = None, validation: Any = None,
    ) -> Self:  # fmt: skip
        """Learn from `X`; `y` is ignored. `validation` takes the place of a split by entity."""
        self._fit(Request(X, as_of, lookback, lengths), validation)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, *, as_of: Any = None, lookback: Any = None,
        lengths: Any = None, validation: Any = None,
    ) -> Any:  # fmt: skip
        """`fit`, then `transform`, reading `X` once."""
        return self._vectors(self._fit(Request(X, as_of, lookback, lengths), validation), X)

    def transform(
        self, X: Any, *, as_of: Any = None, lookback: Any = None, lengths: Any = None
    ) -> Any:
        """One vector per entity, or per row of an `as_of` table."""
        return self._vectors(self._select(Request(X, as_of, lookback, lengths)), X)

    def inverse_transform(self, vectors: Any, *, lengths: Any = None) -> Any:
        """Decode sequences from vectors alone, at their predicted lengths or at the given ones."""
        codes, keys = self._read_vectors(vectors)
        network = self._network()
        if lengths is None:
            lengths = network.lengths(codes)
        lengths = items.check_lengths(lengths, len(codes))
        decoded = concatenate([network.decode(codes[x], lengths[x]) for x in passes(lengths)])
        return results.like(results.sequences(self.schema_, decoded, keys), vectors)

    def reconstruct(
        self, X: Any, *, as_of: Any = None, lookback: Any = None, lengths: Any = None
    ) -> Any:
        """Each event beside its decoding from the vector; for arrays, the decoded arrays."""
        found = self._select(Request(X, as_of, lookback, lengths))
        encoded, network = self._encode(found), self.network_
        parts = [network.decode(network.encode(x), x.lengths) for x in self._batches(encoded)]
        return results.like(
            results.reconstruction(self.schema_, found, encoded, concatenate(parts)), X
        )

    def anomaly_score(
        self, X: Any, *, as_of: Any = None, lookback: Any = None, lengths: Any = None
    ) -> Any:
        """The decoder's mean loss per event, given the entity's vector; higher is stranger."""
        found = self._select(Request(X, as_of, lookback, lengths))
        batches = self._batches(self._encode(found))
        scores = np.concatenate([self.network_.strangeness(x) for x in batches])
        return self._scores(scores, found.keys, X)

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
            self.id, names(self.time), self.label, fields, names(self.ignore),
            names(self.categorical), names(self.numeric), names(self.sequence), self.length,
            bool(self.wide), self.window, self.stride, self.time_unit,
        )  # fmt: skip

    def _architecture(self) -> Architecture:
        cell = self.vector == "cell"
        if cell and (self.profile or self.hidden_size not in (None, self.dim)):
            raise SeqpressError(
                'With vector="cell" the vector is the cell state alone: pass profile=False, '
                "and set its size with dim, not hidden_size."
            )
        return Architecture(
            self.dim, self.dim if cell else self.hidden_size or HIDDEN, self.layers,
            self.bidirectional, self.dropout, self.noise, self.decoder_dropout, self.profile,
            self.filters, cell,
        )  # fmt: skip

    def _fit(self, request: Request, validation: Any) -> Selection:
        self._check()
        roles, shape = self._roles(), self._architecture()
        if request.lookback is None:
            request = request._replace(lookback=self.lookback)
        found = Selector(roles, self._dialect, self._log)(request)
        sample = sampling.sample(found)
        schema = Schema.fit(sample, self.kind)
        data = schema.encode(sample, silent).batch(slice(None))
        sequences = f"{len(data):,} of {len(found.histories):,} sequences"
        self._log(f"Fitting on {len(data.codes):,} events in {sequences}.")
        self._log(schema.describe())
        own, ids = len(data), sample.histories.keys.to_series()
        split = sampling.split(ids, self.validation_fraction)
        if validation is not None:
            held_out = self._selector(schema)(Request(validation, request.as_of))
            encoded = schema.encode(sampling.sample(held_out, sampling.VALIDATED), self._log)
            data, split = concatenate([data, encoded.batch(slice(None))]), own

        rng = np.random.default_rng(self.random_state)
        with seeded(int(rng.integers(2**63))):
            fitting = Fitting(SequenceModel(schema.layout, shape), data, split, own, rng)
        self._train(fitting, STEPS, schema_=schema)
        return found

    def _selector(self, schema: Schema) -> Selector:
        return Selector(schema.roles, self._dialect, self._log, schema.fields.order, schema.clock)

    def _select(self, request: Request) -> Selection:
        check_is_fitted(self)
        return self._selector(self.schema_)(request)

    def _encode(self, found: Selection) -> Encoded:
        self._network()
        return self.schema_.encode(found, self._log)

    @staticmethod
    def _batches(encoded: Encoded) -> "map[Ragged]":
        return map(encoded.batch, passes(encoded.histories.lengths))

    def _vectors(self, found: Selection, data: Any) -> Any:
        batches = self._batches(self._encode(found))
        vectors = self.network_.encode_all(batches, len(found.histories)).numpy()
        return self._shaped(vectors, found.keys, data)

    def _column_names(self) -> list[str]:
        return self.network_.column_names([field.name for field in self.schema_.fields.numbers])

    def _state(self) -> dict[str, Any]:
        return {"schema": asdict(self.schema_), "architecture": asdict(self.network_.shape)}

    def _rebuild(self, state: dict[str, Any]) -> None:
        self.schema_ = Schema.from_dict(state["schema"])
        self.network_ = SequenceModel(self.schema_.layout, Architecture(**state["architecture"]))

"""The methods of the estimators that give one result per row, in the input's order."""

from collections.abc import Iterator
from typing import Any, Self

import polars as pl

from seqpress.estimators.base import Autoencoder
from seqpress.estimators.documentation import documented
from seqpress.estimators.forks import works_after_fork
from seqpress.inputs.roles import Request
from seqpress.ragged import ONLY_TABLE


class RowwiseAutoencoder(Autoencoder):
    @property
    def network_(self) -> Any:
        """The `StoredNetwork` of the only table."""
        return self.networks_[ONLY_TABLE]

    @documented(y="Ignored.")
    def fit(self, X: Any, y: Any = None, *, validation: Any = None) -> Self:
        """Learn from `X`."""
        self._fit(Request(X), y, validation)
        return self

    @documented(y="Ignored.")
    def fit_transform(self, X: Any, y: Any = None, *, validation: Any = None) -> Any:
        """`fit`, then `transform`, reading `X` once."""
        parts = self._fit(Request(X), y, validation)
        return self._to_result(self._embed_parts(parts), X)

    @documented(y="Ignored.")
    def fit_transform_parts(
        self, X: Any, y: Any = None, *, validation: Any = None
    ) -> Iterator[pl.DataFrame]:
        """Fit now, and give what `transform_parts` would, reading `X` once."""
        parts = self._fit(Request(X), y, validation)
        return self._to_frames(self._embed_parts(parts))

    @works_after_fork
    @documented()
    def transform(self, X: Any) -> Any:
        """An (n, dim) array; for a table and a model with `id`, a frame that starts with the id."""
        parts = self._read(Request(X))
        return self._to_result(self._embed_parts(parts), X)

    @documented()
    def transform_parts(self, X: Any) -> Iterator[pl.DataFrame]:
        """What `transform` gives, as Polars frames that follow one another."""
        parts = self._read(Request(X))
        return self._to_frames(self._embed_parts(parts))

    @documented()
    def anomaly_score(self, X: Any, *, causes: int = 0) -> Any:
        """The decoder's mean loss per field or token; higher is stranger."""
        return self._anomaly_result(self.encode(X), causes, X)

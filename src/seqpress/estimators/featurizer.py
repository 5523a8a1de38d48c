"""A scikit-learn step whose input is ids, and whose output is their vectors."""

import sys
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from seqpress.errors import SeqpressError, listing
from seqpress.estimators.documentation import documented
from seqpress.estimators.forks import works_after_fork
from seqpress.estimators.sequence import SequenceAutoencoder
from seqpress.inputs.cutoffs import AS_OF, as_of_table, listed_moments
from seqpress.inputs.labels import UNNAMED
from seqpress.inputs.matching import match
from seqpress.inputs.named_tables import is_named, result_id
from seqpress.inputs.roles import Request
from seqpress.io.joined_ids import part_names
from seqpress.io.readers import is_frame, is_records, open_table
from seqpress.io.table import ROW, Table

PLACE = "\0place"


def _as_frame(X: Any, names: list[str]) -> Any:
    """Without column names, the id comes first, and then any moment."""
    is_numbered = hasattr(X, "columns") and not any(isinstance(name, str) for name in X.columns)
    if (is_frame(X) and not is_numbered) or is_records(X) or isinstance(X, dict):
        return X
    cells = np.asarray(X) if hasattr(X, "__array__") else np.array(X, object)
    cells = cells[:, None] if cells.ndim == 1 else cells
    if cells.ndim != 2 or cells.shape[1] not in (len(names) - 1, len(names)):
        raise SeqpressError(
            f"X must hold the ids, and may hold the cut-offs: {listing(names)}. "
            f"It has shape {cells.shape}."
        )
    columns = (x.tolist() if x.dtype == object else x for x in cells.T)
    return pl.DataFrame(dict(zip(names, columns, strict=False)), strict=False)


@documented(
    model="A `SequenceAutoencoder` with an id. A fitted one is used as it is. Otherwise, `fit` "
    "fits a copy on the entities and cut-offs of its `X`.",
    tables="What the model takes: one table, or a dict of them. Clones share it. To score on "
    "newer tables, set it anew.",
    as_of="One cut-off for all rows, where `X` has no column `as_of`.",
)
class EntityFeaturizer(TransformerMixin, BaseEstimator):
    """Gives one row of features for each row of `X`, which holds ids and may hold `as_of`."""

    def __init__(self, model: SequenceAutoencoder, tables: Any, *, as_of: Any = None) -> None:
        self.model = model
        self.tables = tables
        self.as_of = as_of

    def __sklearn_clone__(self) -> Self:
        """The tables are not copied. A fitted model is, but it shares its weights."""
        model = copy(self.model) if hasattr(self.model, "embedder_") else clone(self.model)
        twin = type(self)(model, self.tables, as_of=self.as_of)
        if hasattr(self, "_sklearn_output_config"):
            twin._sklearn_output_config = dict(self._sklearn_output_config)
        return twin

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        """Without the tables' rows."""
        tables = list(self.tables) if isinstance(self.tables, dict) else "..."
        return f"{type(self).__name__}({self.model!r}, tables={tables})"

    def _keys(self, X: Any, model: SequenceAutoencoder) -> Table:
        """The id and any `as_of` of each row."""
        id = model.roles.id
        if hasattr(model, "preprocessor_"):
            id = model.preprocessor_.id
        elif is_named(self.tables, id):
            id = result_id(model.roles, self.tables)
        if id is None or model.window:
            raise SeqpressError("EntityFeaturizer needs a model with id=, and without window=.")
        table = open_table(_as_frame(X, [*part_names(id), AS_OF]), model.dialect)
        assert table
        table = replace(table, name="X").aligned([id, AS_OF])
        rows = table.collect([id, AS_OF] if AS_OF in table.schema else [id])
        return replace(table, frame=rows.lazy())

    def _request(self, keys: Table) -> Request:
        if listed_moments(self.as_of) is not None or as_of_table(self.as_of, keys, None):
            raise SeqpressError('as_of must be one moment. Put several into a column "as_of" of X.')
        distinct = replace(keys, frame=keys.frame.unique(pl.exclude(ROW), keep="first"))
        if AS_OF not in keys.schema:
            return Request(self.tables, self.as_of, ids=distinct)
        if self.as_of is not None:
            raise SeqpressError('X has a column "as_of", so leave the parameter as_of at None.')
        return Request(self.tables, as_of=distinct)

    @documented(
        X="Ids, and optionally a column `as_of`.", y="Used if the model has `label_weight`."
    )
    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit a copy of an unfitted model, on these entities up to their cut-offs."""
        if not isinstance(self.model, SequenceAutoencoder):
            raise SeqpressError(f"model must be a SequenceAutoencoder; got {type(self.model)}.")
        keys = self._keys(X, self.model)
        request = self._request(keys)
        if hasattr(self.model, "embedder_"):
            self.model_ = self.model
            return self
        labels = None
        if y is not None and self.model.label_weight:
            rows = keys.frame.drop(ROW).collect()
            labels = rows.with_columns(pl.Series(UNNAMED, np.asarray(y).reshape(-1).tolist()))
        self.model_ = clone(self.model).fit_request(request, labels)
        return self

    @works_after_fork
    @documented(X="Ids, and optionally a column `as_of`.")
    def transform(self, X: Any) -> Any:
        """The vectors in the order of `X`. An entity without rows gets that of an empty history."""
        check_is_fitted(self)
        keys = self._keys(X, self.model_)
        found, vectors = self.model_.embed_request(self._request(keys))
        rows = keys.frame.drop(ROW).collect()
        if len(rows):
            places = Table(found.with_row_index(PLACE).lazy())
            matched = match(places, found.columns, [PLACE], rows, len(rows))
            vectors = vectors[matched.columns[PLACE].to_numpy()]
        if not hasattr(X, "iloc"):
            return vectors
        pandas = sys.modules["pandas"]
        return pandas.DataFrame(vectors, X.index, self.get_feature_names_out())

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The model's column names. `input_features` has no say in them."""
        check_is_fitted(self)
        return self.model_.get_feature_names_out()

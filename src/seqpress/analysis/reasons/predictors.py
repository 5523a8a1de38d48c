"""What is explained: a user's predictor of the vectors, or the model's own churn forecast."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.pipeline import Pipeline

from seqpress.errors import SeqpressError
from seqpress.estimators.base import Autoencoder
from seqpress.estimators.featurizer import EntityFeaturizer
from seqpress.io.fingerprints import check_fingerprint
from seqpress.ragged import RaggedDict


class Predictor(NamedTuple):
    """In two steps: the first runs on several threads, and the second once for many batches."""

    features: Callable[[RaggedDict], np.ndarray]
    predict: Callable[[np.ndarray], np.ndarray]  # -> (histories, outputs)


def _churn_forecast(model: Autoencoder) -> Predictor:
    forecast = model.embedder_.forecast
    if forecast is None:
        cause = model.embedder_.forecast_note or "This model has no forecast."
        raise SeqpressError(f"{cause} Pass the predictor to explain (--predictor).")
    return Predictor(forecast.expected, lambda expected: 1 - expected[:, :1])


def _without_featurizer(model: Autoencoder, predictor: Any) -> Any:
    if not (isinstance(predictor, Pipeline) and isinstance(predictor[0], EntityFeaturizer)):
        return predictor
    own = predictor[0].model_.fingerprint_
    check_fingerprint(own, model.fingerprint_, "The pipeline's features")
    return predictor[1:]


def _as_fitted(vectors: np.ndarray, names: list[str], predictor: Any) -> Any:
    """With the columns that it was fitted on, if it knows their names."""
    wanted = getattr(predictor, "feature_names_in_", None)
    if wanted is None:
        return vectors
    wanted = list(wanted)
    if set(wanted) <= set(names):
        return pl.DataFrame(vectors, names, orient="row")[wanted]
    is_numbered = wanted == [f"Column_{i}" for i in range(len(names))]  # by LightGBM, for an array
    if is_numbered:
        return pl.DataFrame(vectors, wanted, orient="row")
    other = next(name for name in wanted if name not in names)
    raise SeqpressError(
        f'The predictor was fitted on the column "{other}", which this model does not give. '
        "It must read nothing but this model's vectors."
    )


def predictor_for(model: Autoencoder, predictor: Any) -> Predictor:
    names = model.get_feature_names_out().tolist()
    if predictor is None:
        return _churn_forecast(model)
    predictor = _without_featurizer(model, predictor)
    methods = (
        getattr(predictor, x, None) for x in ("predict_proba", "decision_function", "predict")
    )
    function = next(filter(None, methods), predictor)
    if not callable(function):
        raise SeqpressError(
            "predictor must be a fitted classifier or regressor, or a function of the vectors; "
            f"got {type(predictor).__name__}."
        )
    width = getattr(predictor, "n_features_in_", len(names))
    if width != len(names) and not hasattr(predictor, "feature_names_in_"):
        raise SeqpressError(
            f"The predictor reads {width:,} columns, and this model gives {len(names):,}. "
            "It must read nothing but this model's vectors."
        )

    def predict(vectors: np.ndarray) -> np.ndarray:
        outputs = np.asarray(function(_as_fitted(vectors, names, predictor)))
        is_numeric = outputs.dtype.kind in "biuf" and np.isfinite(outputs).all()
        if not is_numeric or outputs.ndim > 2 or outputs.shape[:1] != vectors.shape[:1]:
            raise SeqpressError(
                f"The predictor must give a finite number, or a row of them, for each of "
                f"{len(vectors):,} vectors; got {outputs.dtype} of shape {outputs.shape}."
            )
        outputs = outputs.astype(float).reshape(len(vectors), -1)
        return outputs[:, 1:] if outputs.shape[1] == 2 else outputs

    return Predictor(model.embedder_.embed, predict)

"""Turn event logs, series, texts and flat tables into fixed-length vectors, without labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from seqpress.errors import SeqpressError, missing_package

if TYPE_CHECKING:
    from seqpress.analysis.curves import curve_experiment
    from seqpress.analysis.evaluation import evaluate
    from seqpress.analysis.fingerprints import fingerprint
    from seqpress.analysis.monitoring.drift import drift
    from seqpress.analysis.neighbours import similar, similarity_space
    from seqpress.analysis.plots import plot_history, plot_reconstruction, plot_vectors
    from seqpress.analysis.reasons.explain import explain, importance
    from seqpress.analysis.reporting.reports import report
    from seqpress.analysis.segments import Segments, segment
    from seqpress.analysis.tables import aggregates, anomalies, reconstruction_table
    from seqpress.estimators.dense import DenseAutoencoder
    from seqpress.estimators.featurizer import EntityFeaturizer
    from seqpress.estimators.load import load
    from seqpress.estimators.sequence import SequenceAutoencoder
    from seqpress.estimators.supervised import PretrainedClassifier, PretrainedRegressor
    from seqpress.estimators.text import TextAutoencoder
    from seqpress.io.options import read
    from seqpress.io.writers import check_outputs, write_table, write_vectors

__all__ = [
    "DenseAutoencoder",
    "EntityFeaturizer",
    "PretrainedClassifier",
    "PretrainedRegressor",
    "Segments",
    "SeqpressError",
    "SequenceAutoencoder",
    "TextAutoencoder",
    "aggregates",
    "anomalies",
    "check_outputs",
    "curve_experiment",
    "drift",
    "evaluate",
    "explain",
    "fingerprint",
    "importance",
    "load",
    "plot_history",
    "plot_reconstruction",
    "plot_vectors",
    "read",
    "reconstruction_table",
    "report",
    "segment",
    "similar",
    "similarity_space",
    "write_table",
    "write_vectors",
]

# Imported on first use, so that `seqpress --help` does not wait for Polars or Numba.
_HOMES = {
    "aggregates": "analysis.tables",
    "anomalies": "analysis.tables",
    "reconstruction_table": "analysis.tables",
    "fingerprint": "analysis.fingerprints",
    "drift": "analysis.monitoring.drift",
    "explain": "analysis.reasons.explain",
    "importance": "analysis.reasons.explain",
    "similarity_space": "analysis.neighbours",
    "segment": "analysis.segments",
    "Segments": "analysis.segments",
    "read": "io.options",
    "evaluate": "analysis.evaluation",
    "report": "analysis.reporting.reports",
    "similar": "analysis.neighbours",
    "plot_history": "analysis.plots",
    "plot_vectors": "analysis.plots",
    "plot_reconstruction": "analysis.plots",
    "write_table": "io.writers",
    "DenseAutoencoder": "estimators.dense",
    "EntityFeaturizer": "estimators.featurizer",
    "PretrainedClassifier": "estimators.supervised",
    "PretrainedRegressor": "estimators.supervised",
    "SequenceAutoencoder": "estimators.sequence",
    "TextAutoencoder": "estimators.text",
    "check_outputs": "io.writers",
    "curve_experiment": "analysis.curves",
    "load": "estimators.load",
    "write_vectors": "io.writers",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'seqpress' has no attribute {name!r}")
    try:
        home = import_module(f"seqpress.{_HOMES[name]}")
    except ModuleNotFoundError as error:
        raise missing_package(str(error.name).partition(".")[0], name) from error
    return getattr(home, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

"""Tables about single entities: the strangest, the reconstructed, and the hand-made features."""

from typing import Any

import numpy as np
import polars as pl

from seqpress.analysis.inputs import open_dataset
from seqpress.estimators import parameters
from seqpress.estimators.base import Autoencoder
from seqpress.estimators.documentation import documented
from seqpress.estimators.step_scores import score_steps
from seqpress.io.frames import dedupe_names, keyed, to_input_type
from seqpress.preprocessing.dataset import EncodedDataset, merge_cells
from seqpress.preprocessing.entities import EntityDataset


def highest_scores(
    model: Autoencoder, dataset: EncodedDataset, top: int | None, causes: int
) -> pl.DataFrame:
    if isinstance(dataset, EntityDataset) and getattr(model, "window", None):
        return score_steps(dataset, model.reconstructor).highest(top, causes)
    reconstructor = model.reconstructor()
    scores = reconstructor.anomaly_scores(dataset)
    rows = np.argsort(-scores, kind="stable")[:top]
    keys = dataset.named_keys[rows]
    if not causes:
        return keyed(keys, pl.DataFrame({"score": scores[rows]}))
    return reconstructor.causes(dataset.take(rows), keys, scores[rows], causes)


@documented(top="How many entities to list; None for all.")
def anomalies(model: Any, X: Any, top: int | None = 10, causes: int = 3, **cutoffs: Any) -> Any:
    """The `top` strangest entities, each with the steps and fields that add most to its score.

    A model with `window` lists distinct steps, such as days, as `step_scores` ranks them.
    """
    parameters.check({"top": top, "causes": causes})
    dataset = open_dataset(model, X, cutoffs)
    return to_input_type(highest_scores(model, dataset, top, causes), X)


@documented()
def reconstruction_table(model: Any, X: Any, **cutoffs: Any) -> Any:
    """The keys, the step, then each field beside `FIELD_reconstructed`, for any model and input."""
    dataset = open_dataset(model, X, cutoffs)
    cells, _ = merge_cells(model.reconstructor().cells(dataset))
    return to_input_type(cells.table(dataset.named_keys), X)


@documented()
def aggregates(model: Any, X: Any, **cutoffs: Any) -> Any:
    """The keys, then the plain features that `evaluate` and the benchmarks use as their floor.

    A column whose name ends in "(log)" holds sign(x) * log(1 + |x|).
    """
    dataset = open_dataset(model, X, cutoffs)
    found = dataset.aggregates()
    keys = dataset.named_keys
    columns = [
        pl.Series(name + " (log)" * logged, values, nan_to_null=True)
        for name, values, logged in zip(found.names, found.values.T, found.logged, strict=True)
    ]
    return to_input_type(keys.hstack(dedupe_names(keys.get_columns(), columns)), X)

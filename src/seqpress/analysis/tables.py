"""Tables about single entities: the strangest, the reconstructed, and the hand-made features."""

from typing import Any

import numpy as np
import polars as pl

from seqpress.analysis.inputs import open_study
from seqpress.estimators import parameters
from seqpress.estimators.study import Study
from seqpress.preprocessing import results


def highest_scores(study: Study, top: int | None, causes: int) -> pl.DataFrame:
    scores = study.scores()
    rows = np.argsort(-scores, kind="stable")[:top]
    keys = study.named_keys[rows]
    if not causes:
        return results.keyed(keys, pl.DataFrame({"score": scores[rows]}))
    return study.take(rows).explained(keys, scores[rows], causes)


def anomalies(model: Any, X: Any, top: int | None = 10, causes: int = 3, **cutoffs: Any) -> Any:
    """The `top` strangest entities, each with the steps and fields that add most to its score."""
    parameters.check({"top": top, "causes": causes})
    return results.to_input_type(highest_scores(open_study(model, X, cutoffs), top, causes), X)


def reconstruction_table(model: Any, X: Any, **cutoffs: Any) -> Any:
    """The keys, the step, then each field beside `FIELD_reconstructed`, for any model and input."""
    study = open_study(model, X, cutoffs)
    cells = study.reconstructions()
    places = results.dedupe_names(cells.values, [*study.named_keys[cells.owners], *cells.places])
    decoded = [x.alias(f"{x.name}_reconstructed") for x in cells.expected]
    pairs = zip(cells.values, results.dedupe_names(places + cells.values, decoded), strict=True)
    return results.to_input_type(pl.DataFrame(places + [x for pair in pairs for x in pair]), X)


def aggregates(model: Any, X: Any, **cutoffs: Any) -> Any:
    """The keys, then the plain features that `evaluate` and the benchmarks use as their floor.

    A column whose name ends in "(log)" holds sign(x) * log(1 + |x|).
    """
    study = open_study(model, X, cutoffs)
    found = study.aggregates()
    keys = study.named_keys
    columns = [
        pl.Series(name + " (log)" * logged, values, nan_to_null=True)
        for name, values, logged in zip(found.names, found.values.T, found.logged, strict=True)
    ]
    return results.to_input_type(keys.hstack(results.dedupe_names(keys.get_columns(), columns)), X)

"""The reasons behind each entity's prediction, and the fields that a predictor uses."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from seqpress.analysis.inputs import NOTHING, open_parts
from seqpress.analysis.reasons.predictors import Predictor, predictor_for
from seqpress.analysis.reasons.search import Search, ranks_within
from seqpress.errors import SeqpressError
from seqpress.estimators import parameters
from seqpress.estimators.base import Autoencoder
from seqpress.estimators.documentation import documented
from seqpress.inputs.named_tables import qualified
from seqpress.io.frames import keyed, to_input_type
from seqpress.preprocessing.dataset import EncodedDataset
from seqpress.preprocessing.typical import Typical
from seqpress.ragged import ONLY_TABLE

TRIALS = 15  # per entity, for up to three reasons
TRIALS_PER_REASON = 5
TOGETHER = 2048  # entities that share a survey
SUMMARISED = 300  # entities of each part
SUMMARY_TRIALS = 40
PREDICTOR = (
    "A fitted classifier or regressor of the vectors, or a function of their array. By default, "
    "the model's forecast of no event within its horizon."
)


def _with_typical(
    model: Autoencoder, parts: Iterable[EncodedDataset]
) -> Iterator[tuple[EncodedDataset, dict[str, Typical]]]:
    """For a model that has no baselines, the input's first part says what is typical."""
    typical = {name: x.typical for name, x in (model.baselines_ or {}).items()}
    is_empty = True
    for part in filter(len, parts):
        is_empty = False
        typical = typical or {name: Typical.of(x) for name, x in part.plain_tables().items()}
        yield part, typical
    if is_empty:
        raise SeqpressError(NOTHING)


def _fields(search: Search) -> pl.DataFrame:
    """Of each aspect."""
    tables = pl.Series("table", search.table_names, pl.String).replace(ONLY_TABLE, None)
    return pl.DataFrame([tables, pl.Series("field", [x.field for x in search.aspects])])


def _reasons(search: Search, keys: pl.DataFrame, top: int) -> pl.DataFrame:
    found = search.run(max(TRIALS, TRIALS_PER_REASON * top))
    order = np.lexsort((-np.abs(found.effects), found.owners))
    ranks = ranks_within(found.owners, order)
    best = order[ranks[order] < top]
    words = [
        qualified(search.table_names[i], search.aspects[i].words(candidate), ": ")
        for i, candidate in zip(found.aspects[best], found.candidates[best], strict=True)
    ]
    reasons = pl.DataFrame(
        {
            "owner": found.owners[best],
            "rank": ranks[best] + 1,
            "reason": pl.Series(words, dtype=pl.String),
            "effect": found.effects[best],
        }
    ).hstack(_fields(search)[found.aspects[best]])
    # An entity that is typical in every way keeps one row.
    rows = pl.DataFrame({"owner": np.arange(len(keys)), "prediction": search.predictions})
    rows = rows.join(reasons, "owner", "left", maintain_order="left_right")
    rows = rows.with_columns(pl.col("rank").fill_null(1), pl.col("effect").fill_null(0.0))
    columns = rows.select("rank", "reason", "effect", "prediction", "table", "field")
    return keyed(keys[rows["owner"]], columns)


@documented(predictor=PREDICTOR, top="How many reasons to give for each entity.")
def explain(model: Any, X: Any, predictor: Any = None, *, top: int = 3, **cutoffs: Any) -> Any:
    """The keys, then each entity's `top` reasons: `rank`, `reason`, `effect` and `prediction`.

    A reason is a way in which the entity is not typical. Its effect is how much lower the
    prediction would be without it.
    """
    parameters.check({"top": top or 0})
    chosen = predictor_for(model, predictor)
    results = []
    for part, typical in _with_typical(model, open_parts(model, X, cutoffs)):
        groups = np.array_split(np.arange(len(part)), -(-len(part) // TOGETHER))
        for rows in groups:
            search = Search(part.take(rows) if len(groups) > 1 else part, typical, chosen)
            results.append(_reasons(search, part.named_keys[rows], top))
    return to_input_type(pl.concat(results), X)


def importance_table(
    model: Autoencoder, parts: Iterable[EncodedDataset], predictor: Predictor
) -> pl.DataFrame:
    trials = []
    entities = 0
    for part, typical in _with_typical(model, parts):
        search = Search(part.take(part.sample_rows(SUMMARISED)), typical, predictor)
        found = search.run(SUMMARY_TRIALS)
        fields = _fields(search)
        own = {"owner": entities + found.owners, "effect": np.abs(found.effects)}
        trials.append(fields[found.aspects].with_columns(**own))
        entities += len(search.predictions)
    field = ["table", "field"]
    largest = pl.concat(trials).group_by(*field, "owner").agg(pl.col("effect").max())
    is_top = (pl.col("effect") == pl.col("effect").max().over("owner")) & (pl.col("effect") > 0)
    totals = largest.with_columns(top_reason=is_top).group_by(field).sum().drop("owner")
    totals = fields.unique(maintain_order=True).join(totals, field, "left", nulls_equal=True)
    totals = totals.with_columns(pl.col("effect", "top_reason").fill_null(0) / entities)
    share = (pl.col("effect") / pl.col("effect").sum()).fill_nan(0.0).alias("share")
    ranked = totals.sort("effect", *field, descending=[True, False, False])
    return ranked.select(*field, "effect", share, "top_reason")


@documented(predictor=PREDICTOR)
def importance(model: Any, X: Any, predictor: Any = None, **cutoffs: Any) -> Any:
    """A row for each `table` and `field`, from the one that the predictor uses most.

    `effect` is the mean size of an entity's largest effect in that field, `share` its part of the
    total, and `top_reason` the share of entities whose first reason lies there.
    """
    chosen = predictor_for(model, predictor)
    return to_input_type(importance_table(model, open_parts(model, X, cutoffs), chosen), X)

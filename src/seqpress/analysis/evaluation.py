"""Did the model learn anything? Score its vectors beside what one would use without it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import stats

from seqpress.analysis.hindsight import without_hindsight
from seqpress.analysis.inputs import count_entities, open_dataset, open_labels
from seqpress.analysis.probes import (
    Task,
    assign_folds,
    cross_validate,
    later_rows,
    make_splits,
    standardised,
    task_for,
)
from seqpress.errors import SeqpressError
from seqpress.estimators import parameters
from seqpress.estimators.base import Autoencoder
from seqpress.estimators.documentation import documented
from seqpress.inputs.labels import Labels, refuse_as_field
from seqpress.inputs.matching import keyed_by, match
from seqpress.inputs.roles import Roles
from seqpress.io.frames import as_words
from seqpress.io.readers import open_table
from seqpress.io.table import Table, plain_name, silent
from seqpress.io.tensors import without_tensors
from seqpress.io.time_columns import typed_times
from seqpress.io.words import counted
from seqpress.preprocessing import flat
from seqpress.preprocessing.aggregates import Aggregates
from seqpress.preprocessing.dataset import EncodedDataset

SCORED = 20_000  # the most entities
CHANCE_COPIES = 30  # among fewer entities, a column may equal the label by chance
VECTORS = "vectors"
AGGREGATES = "aggregates"
BOTH = "vectors + aggregates"
UNTRAINED = "untrained"
YOURS = "your features"
ADDED = "your features + vectors"


@dataclass(frozen=True)
class Evaluation:
    """`scores` has the columns features, model, score and spread (the deviation over folds)."""

    scores: pl.DataFrame
    metric: str
    heading: str
    verdict: str
    beats_chance: bool
    entities: int
    rows: int  # more than the entities, if those have several cut-offs or windows

    def __repr__(self) -> str:
        lines = [self.heading, "", f"{'':24}{'linear':>16}{'trees':>16}"]
        for (name,), rows in self.scores.group_by("features", maintain_order=True):
            cells = (f"{score:.3f} ± {spread:.3f}" for _, _, score, spread in rows.rows())
            lines.append(f"{name:24}" + "".join(f"{cell:>16}" for cell in cells))
        return "\n".join([*lines, "", self.verdict])


def _own_features(
    given: Any, model: Autoencoder, dataset: EncodedDataset, rows: np.ndarray, label: str
) -> np.ndarray:
    keys = dataset.keys
    table = open_table(given, replace(model.dialect, header=None), model.log)
    table = table or open_table(pl.DataFrame(np.asarray(without_tensors(given)), orient="row"))
    assert table
    table, shared = keyed_by(table, keys)
    unwanted = {plain_name(name) for name in (*shared, *table.incidental, label)}
    if not (names := [name for name in table.schema if plain_name(name) not in unwanted]):
        raise SeqpressError(f"There is no feature in {table.name}, only keys and the label.")
    matched = match(table, shared, names, keys, len(dataset))
    if absent := matched.rows.gather(rows).null_count():
        model.log(f"{absent:,} of {len(rows):,} entities have no row in {table.name}.")
    columns = matched.columns.hstack([matched.rows])[rows]
    found, types, order = flat.infer_rows(replace(table, frame=columns.lazy()), Roles())
    preprocessor = flat.RowPreprocessor.fit(found, types, order, "standard", is_table=True)
    return preprocessor.encode(found, silent).aggregates().values


def _refuse_copies(aggregates: Aggregates, labels: Labels) -> None:
    """A field may be the label under another name."""
    _, truth = np.unique(labels.values, return_inverse=True)
    for name, column in zip(aggregates.names, aggregates.values.T, strict=True):
        _, ranks = np.unique(column, return_inverse=True)
        copied = (ranks == truth).all() or (ranks == truth.max() - truth).all()
        if copied and len(truth) >= CHANCE_COPIES and not np.isnan(column).any():
            raise SeqpressError(
                f'The label is a copy of "{name}", so the vectors hold the answer. '
                "Fit a model that keeps that field out, with label= or ignore= (--label, --ignore)."
            )


def _lead(ours: np.ndarray, theirs: np.ndarray | float) -> int:
    """1 or -1 where the folds agree on a difference that exceeds both spreads, and else 0."""
    lead = ours - theirs
    noise = stats.t.ppf(0.975, len(lead) - 1) * lead.std(ddof=1) / len(lead) ** 0.5
    spread = max(np.broadcast_to(x, lead.shape).std(ddof=1) for x in (ours, theirs))
    return int(np.sign(lead.mean())) if abs(lead.mean()) > max(noise, spread, 0.0005) else 0


def _verdict(task: Task, scores: dict[str, dict[str, np.ndarray]]) -> str:
    best = {name: max(each.values(), key=np.mean) for name, each in scores.items()}
    ours = best[VECTORS]
    theirs = best[AGGREGATES]
    if _lead(ours, task.chance) < 1:
        return (
            f"The vectors do not predict this label: {task.metric} {ours.mean():.3f}, where chance "
            f"gives {task.chance:.3f} and aggregates {theirs.mean():.3f}."
        )

    def gain(subject: str, more: str, less: str) -> str:
        size = abs(best[more].mean() - best[less].mean())
        effect = ["adds nothing clear", f"adds {size:.3f}", f"costs {size:.3f}"]
        return f"{subject} {effect[_lead(best[more], best[less])]}"

    verb = ["are level with", "beat", "trail"][_lead(ours, theirs)]
    figures = f"{ours.mean():.3f} against {theirs.mean():.3f}"
    parts = [
        f"The vectors {verb} aggregates ({task.metric} {figures})",
        gain("training", VECTORS, UNTRAINED),
        gain("joining them to your features", ADDED, YOURS)
        if YOURS in best
        else gain("joining them to aggregates", BOTH, AGGREGATES),
    ]
    return "; ".join(parts) + "."


class Scored(NamedTuple):
    """The labelled entities to score, and a model that knows nothing of their future."""

    model: Autoencoder
    dataset: EncodedDataset
    rows: np.ndarray
    labels: Labels  # of the rows
    remark: str  # on the others, and on the model


def scored_entities(
    model: Autoencoder,
    dataset: EncodedDataset,
    labels: Labels,
    data: Any,
    cutoffs: dict[str, Any],
    given_labels: Any,
) -> Scored:
    """The last three are what `dataset` was opened with."""
    refuse_as_field(labels.name, dataset.field_names)
    fair = without_hindsight(model, dataset, data, cutoffs.get("lookback"))
    if fair is not model:
        dataset = open_dataset(fair, data, cutoffs, given_labels)
    seen = fair.has_seen_label(dataset) & labels.known
    usable = labels.known & ~seen
    if not usable.any():
        raise SeqpressError(
            "The model trained on the labels of all these entities, so any score would be "
            "inflated. Evaluate it on other entities."
        )
    rows = dataset.sample_rows(SCORED, usable)
    remark = f", without {seen.sum():,} whose labels the model saw" if seen.any() else ""
    remark += "" if fair is model else ", after a fit that ends at the cut-off"
    return Scored(fair, dataset, rows, labels.take(rows), remark)


def _coverage(keys: pl.DataFrame, rows: np.ndarray, later: np.ndarray | None) -> str:
    scored = count_entities(keys[rows])
    if count_entities(keys) == len(keys):
        return f"{scored:,} of {len(keys):,} entities"
    words = f"{len(rows):,} rows of {counted(scored, 'entity')}"
    if later is None:
        return words
    moments = keys[rows].to_series(1)
    times = typed_times(moments, moments, Table())
    first = as_words(times.filter(later).sort().head(1))[0].removesuffix(" 00:00:00")
    return f"{words}, trained on the cut-offs before {first} and scored on those from then on"


def evaluation_of(scored: Scored, features: Any, folds: int, seed: int | None) -> Evaluation:
    model, dataset, rows, truth, remark = scored
    keys = dataset.named_keys[rows]
    later = later_rows(keys)
    coverage = _coverage(dataset.named_keys, rows, later) + remark
    splits = make_splits(assign_folds(keys, truth, folds, seed), folds, later)
    if any(len(np.unique(truth.values[own])) < 2 for split in splits for own in split):
        raise SeqpressError(
            f"{coverage} are too few, or too few of them differ in the label, for {folds} folds "
            "that each hold two of its values."
        )

    chosen = dataset.take(rows)
    aggregates = chosen.aggregates()
    _refuse_copies(aggregates, truth)
    own = None if features is None else _own_features(features, model, dataset, rows, truth.name)
    untrained = model.untrained_embedder(chosen).embed_all(chosen.batches(), len(chosen))
    sets = {VECTORS: standardised(model.embed(chosen)), AGGREGATES: standardised(aggregates.values)}
    sets[BOTH] = np.hstack([sets[VECTORS], sets[AGGREGATES]])
    sets[UNTRAINED] = standardised(untrained)
    if own is not None:
        sets[YOURS] = standardised(own)
        sets[ADDED] = np.hstack([sets[YOURS], sets[VECTORS]])

    task = task_for(truth, seed)
    scores = cross_validate(task, sets, truth.values, splits)
    table = [
        (name, probe, x.mean(), x.std(ddof=1))
        for name, each in scores.items()
        for probe, x in each.items()
    ]
    metric = task.metric[0].upper() + task.metric[1:]
    return Evaluation(
        scores=pl.DataFrame(table, ["features", "model", "score", "spread"], orient="row"),
        metric=task.metric,
        heading=f"{metric} for {truth} over {folds} folds, on {coverage}:",
        verdict=_verdict(task, scores),
        beats_chance=_lead(max(scores[VECTORS].values(), key=np.mean), task.chance) == 1,
        entities=count_entities(keys),
        rows=len(rows),
    )


@documented(
    label="The label's column, in `labels` or in `X`.",
    features="Your own features, keyed by id, to score alone and joined to the vectors.",
    folds="The number of cross-validation folds. No id is in two of them.",
)
def evaluate(
    model: Any,
    X: Any,
    labels: Any = None,
    *,
    label: str | None = None,
    label_kind: str = "auto",
    features: Any = None,
    folds: int = 5,
    random_state: Any = 0,
    **cutoffs: Any,
) -> Evaluation:
    """Cross-validate a linear and a tree model on the vectors, and on their rivals.

    Snapshots, in which an id has several cut-offs, are scored on their later cut-offs.
    """
    parameters.check({"folds": folds, "label_kind": label_kind, "random_state": random_state})
    seed = parameters.seed_of(random_state)
    dataset = open_dataset(model, X, cutoffs, labels)
    truth = open_labels(model, dataset, X, labels, label, label_kind)
    if truth is None:
        raise SeqpressError("evaluate needs labels (--labels), or the label's column (--label).")
    scored = scored_entities(model, dataset, truth, X, cutoffs, labels)
    return evaluation_of(scored, features, folds, seed)

"""Put the report together."""

import os
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.base import clone

from seqpress.analysis.evaluation import evaluation_of, scored_entities
from seqpress.analysis.inputs import open_dataset, open_labels
from seqpress.analysis.maps import MAPPED, map_of
from seqpress.analysis.monitoring.drift import drift_table
from seqpress.analysis.probes import task_for
from seqpress.analysis.reasons.explain import importance_table
from seqpress.analysis.reasons.predictors import predictor_for
from seqpress.analysis.reporting import diagnostics, examples, summary
from seqpress.analysis.reporting.map_chart import map_chart
from seqpress.analysis.reporting.page import Section, document, paragraphs, preformatted, table
from seqpress.analysis.reporting.segment_cards import (
    Activity,
    label_name,
    segment_cards,
    segments_section,
)
from seqpress.analysis.segments import Segments, find_segments
from seqpress.errors import SeqpressError
from seqpress.estimators import parameters
from seqpress.estimators.base import Autoencoder
from seqpress.estimators.documentation import documented
from seqpress.inputs.labels import Labels
from seqpress.io.words import duration_words, share_words
from seqpress.preprocessing.baseline import baselines_of
from seqpress.preprocessing.dataset import EncodedDataset
from seqpress.preprocessing.plain_table import PlainTable
from seqpress.scratch import replacing

FOLDS = 5
LISTED_FIELDS = 12


class Prediction(NamedTuple):
    """What the report says about the label, or else about the forecast."""

    sentences: list[str]
    sections: list[Section]
    diagnostics: list[Section]


def _drivers(
    subject: str, importance: pl.DataFrame, tables: dict[str, PlainTable]
) -> tuple[str, Section]:
    importance = importance.head(LISTED_FIELDS)
    names = summary.field_names(importance, tables)
    shares = (map(share_words, importance[name]) for name in ("share", "top_reason"))
    body = table(
        ["Field", "Share of the effect", "First reason for"], zip(names, *shares, strict=True)
    )
    lead = f"{subject} would change this much if what is unusual in each field were typical."
    sentence = summary.about_the_drivers(subject, names, importance["share"])
    return sentence, Section("What drives it", lead, body)


def _of_label(
    model: Autoencoder,
    dataset: EncodedDataset,
    tables: dict[str, PlainTable],
    labels: Labels,
    source: tuple[Any, dict[str, Any], Any],
) -> Prediction:
    name = label_name(labels)
    try:
        scored = scored_entities(model, dataset, labels, *source)
        evaluation = evaluation_of(scored, features=None, folds=FOLDS, seed=0)
    except SeqpressError as error:
        return Prediction([f"There is no score for {name}. {error}"], [], [])
    chosen = scored.dataset.take(scored.rows)
    probe = clone(task_for(scored.labels, seed=0).probes["linear"])
    probe.fit(scored.model.embed(chosen), scored.labels.values)
    importance = importance_table(scored.model, [chosen], predictor_for(scored.model, probe))
    sentence, section = _drivers("The prediction", importance, tables)
    verdict = summary.about_the_label(name, evaluation)
    scores = Section(
        "Scores", evaluation.heading, preformatted(repr(evaluation).splitlines()[2:-2])
    )
    if not evaluation.beats_chance:
        return Prediction([verdict], [], [scores])
    return Prediction([f"{verdict} {sentence}"], [section], [scores])


def _activity(model: Autoencoder, dataset: EncodedDataset) -> Activity | None:
    if (forecast := model.embedder_.forecast) is None:
        return None
    chances = np.concatenate([forecast.expected(batch)[:, 0] for batch in dataset.batches()])
    return Activity(duration_words(forecast.parameters["horizon"]), chances)


def _map_section(
    segments: Segments,
    vectors: np.ndarray,
    dataset: EncodedDataset,
    rows: np.ndarray,
    labels: Labels | None,
) -> Section:
    shown = f"All {len(rows):,}" if len(rows) == len(dataset) else f"{len(rows):,} of them"
    lead = (
        f"{shown}, as dots. Those that behave alike lie close together. The axes are the two "
        "directions in which the segments differ most."
    )
    found = map_of(vectors, segments.clusters)
    return Section("Map", lead, map_chart(found, dataset.captions.gather(rows), labels, rows))


def _page(
    model: Autoencoder,
    dataset: EncodedDataset,
    labels: Labels | None,
    segments: Segments,
    source: tuple[Any, dict[str, Any], Any],
) -> str:
    """`source` is the input, the cut-offs and the labels as they were given."""
    tables = dataset.plain_tables()
    drift = drift_table([dataset], model.baselines_ or baselines_of(tables))
    activity = _activity(model, dataset)
    cards = segment_cards(segments, labels, activity)
    sentences = [
        summary.about_the_data(dataset.named_keys, tables),
        summary.about_the_segments(cards),
    ]
    sentences += [summary.about_the_forecast(activity)] if activity else []
    prediction = Prediction([], [], [])
    if labels:
        prediction = _of_label(model, dataset, tables, labels, source)
    elif activity:
        importance = importance_table(model, [dataset], predictor_for(model, None))
        sentence, section = _drivers("The forecast", importance, tables)
        prediction = Prediction([sentence], [section], [])
    sentences += prediction.sentences
    sentences += [summary.about_the_drift(drift)] if model.baselines_ else []

    rows = dataset.sample_rows(MAPPED)
    sample = dataset.take(rows)
    vectors = model.embed(sample)
    sections = [
        Section("Summary", "", paragraphs(sentences)),
        segments_section(cards),
        _map_section(segments, vectors, dataset, rows, labels),
        *prediction.sections,
        examples.strangest(model, dataset),
    ]
    checks = [
        diagnostics.drift_section(drift, has_baseline=bool(model.baselines_)),
        *prediction.diagnostics,
        diagnostics.health_section(model, sample, vectors),
        examples.reconstructions(model, sample, dataset.captions.gather(rows)),
        diagnostics.columns_section(model),
        diagnostics.training_section(model.history_),
    ]
    return document("seqpress report", sections, checks)


@documented(
    path="The HTML file to write.",
    label="The label's column, in `labels` or in `X`.",
    k="The number of segments, as `segment` takes it.",
)
def report(
    model: Any,
    X: Any,
    path: str | os.PathLike[str],
    labels: Any = None,
    *,
    label: str | None = None,
    label_kind: str = "auto",
    k: int | None = None,
    **cutoffs: Any,
) -> None:
    """Write one self-contained HTML page. With labels, it has the verdict of `evaluate`."""
    parameters.check({"label_kind": label_kind, "k": k})
    dataset = open_dataset(model, X, cutoffs, labels)
    truth = open_labels(model, dataset, X, labels, label, label_kind)
    segments = find_segments(model, [dataset], k)
    page = _page(model, dataset, truth, segments, source=(X, cutoffs, labels))
    with replacing(path) as file:
        file.write(page.encode())

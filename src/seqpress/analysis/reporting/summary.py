"""The sentences that open the report."""

import numpy as np
import polars as pl

from seqpress.analysis.evaluation import Evaluation
from seqpress.analysis.inputs import count_entities
from seqpress.analysis.reporting.segment_cards import Activity, SegmentCard
from seqpress.errors import listing
from seqpress.inputs.static import STATIC
from seqpress.io.words import counted, share_words
from seqpress.preprocessing.plain_table import PlainTable

SCALES = {
    "AUC": "An AUC of 0.5 is guessing, and 1 is perfect.",
    "accuracy": "Accuracy is the share of right answers.",
    "R²": "An R² of 0 is guessing, and 1 is perfect.",
}
DRIVERS = 3


def _enumerated(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def _dates(tables: list[PlainTable]) -> str:
    clocks = [x.clock for x in tables if x.clock and x.is_dated and len(x.rows)]
    if not clocks:
        return ""
    ends = np.array([min(x.times.min() for x in clocks), max(x.times.max() for x in clocks)])
    first, last = clocks[0].reading.datetimes(ends).dt.strftime("%-d %B %Y")
    return f" on {first}" if first == last else f" from {first} to {last}"


def about_the_data(keys: pl.DataFrame, tables: dict[str, PlainTable]) -> str:
    entities = count_entities(keys)
    whole = [table.by_entity() for table in tables.values() if table.kind != STATIC]
    if not whole:
        return f"This report covers {counted(len(keys), 'row')}."
    is_series = whole[0].kind == "series"
    subject = f"{entities:,} series" if is_series else counted(entities, "entity")
    events = counted(sum(len(x.rows) for x in whole), "step" if is_series else "event")
    sentence = f"This report covers {subject}, with {events}{_dates(whole)}"
    if len(tables) > 1:
        sentence += f", in the tables {_enumerated(list(tables))}"
    if entities < len(keys):
        sentence += f". They are seen at several moments, which makes {counted(len(keys), 'row')}"
    return sentence + "."


def _in_brief(card: SegmentCard) -> str:
    subject = f"Segment {card.number} holds {share_words(card.share)} of all"
    if not card.traits:
        return f"{subject}."
    name, inside, outside = card.traits[0].in_words()
    return f'{subject}, and stands out in "{name}": {inside}, against {outside} elsewhere.'


def about_the_segments(cards: list[SegmentCard]) -> str:
    if len(cards) == 1:
        return "They are too alike, or too few, to fall into segments."
    opening = f"They fall into {len(cards)} segments."
    rated = sorted(((x.rate, x) for x in cards if x.rate), key=lambda pair: pair[0].inside)
    if not rated:
        return f"{opening} {_in_brief(cards[0])}"
    low, lowest = rated[0]
    high, highest = rated[-1]
    inside, overall = high.figures()
    if len({rate.subject for rate, _ in rated}) > 1:
        contrast = f"is {inside} in segment {highest.number}, against {overall} overall"
    else:
        contrast = (
            f"is {overall} overall, and ranges from {low.figures()[0]} in segment {lowest.number} "
            f"to {inside} in segment {highest.number}"
        )
    return f"{opening} The {high.subject} {contrast}. {_in_brief(highest)}"


def about_the_forecast(activity: Activity) -> str:
    chances = activity.chances
    return (
        f"The forecast expects {share_words(chances.mean())} to be active within the next "
        f"{activity.horizon}. {np.count_nonzero(chances < 0.5):,} of {len(chances):,} are likelier "
        "to stay away than to return."
    )


def about_the_label(name: str, evaluation: Evaluation) -> str:
    return (
        f'How well can "{name}" be predicted, from the model\'s vectors and from hand-made '
        f"aggregates? {evaluation.verdict} {SCALES[evaluation.metric]}"
    )


def field_names(importance: pl.DataFrame, tables: dict[str, PlainTable]) -> list[str]:
    """In words, for each row of what `importance` gives."""
    names = []
    for table, field in importance.select(pl.col("table").fill_null(""), "field").rows():
        if field == tables[table].time_name:
            field = (
                "having a row"
                if tables[table].kind == STATIC
                else "the number and timing of events"
            )
        names.append(f"{field} in {table}" if table else field)
    return names


def about_the_drivers(subject: str, names: list[str], shares: pl.Series) -> str:
    parts = [f"{x} ({share_words(y)})" for x, y in zip(names[:DRIVERS], shares, strict=False)]
    return f"{subject} rests most on {_enumerated(parts)}."


def about_the_drift(drift: pl.DataFrame) -> str:
    if columns := drift.filter("drifted")["column"].to_list():
        return (
            f"Take these figures with care: the data differs from what the model learned from, "
            f"in {listing(columns, 5)}. See Drift, under Diagnostics."
        )
    return "The data looks like what the model learned from."

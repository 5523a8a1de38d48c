"""The segments in the report, each with one rate beside that of all entities."""

from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from seqpress.analysis.reporting.page import Section, grid, table
from seqpress.analysis.segments import Segments
from seqpress.analysis.traits import Trait
from seqpress.inputs.labels import UNNAMED, Labels
from seqpress.io.words import number_words, share_words


class Rate(NamedTuple):
    subject: str
    inside: float
    overall: float
    is_share: bool = True

    def figures(self) -> tuple[str, str]:
        words = share_words if self.is_share else number_words
        return words(self.inside), words(self.overall)


class SegmentCard(NamedTuple):
    number: int
    size: int
    share: float
    rate: Rate | None
    traits: list[Trait]


class Activity(NamedTuple):
    """The forecast."""

    horizon: str
    chances: np.ndarray  # of each entity


def label_name(labels: Labels) -> str:
    return "label" if labels.name == UNNAMED else labels.name


def _label_rate(labels: Labels, members: np.ndarray) -> Rate | None:
    """Of two classes, that of the second. Of more, that of the segment's commonest."""
    inside = labels.values[members & labels.known]
    overall = labels.values[labels.known]
    name = label_name(labels)
    if not len(inside):
        return None
    if labels.classes is None:
        return Rate(f"median of {name}", np.median(inside), np.median(overall), is_share=False)
    code = 1 if len(labels.classes) == 2 else int(np.bincount(inside.astype(int)).argmax())
    return Rate(
        f"share with {name} = {labels.classes[code]}",
        np.mean(inside == code),
        np.mean(overall == code),
    )


def segment_cards(
    segments: Segments, labels: Labels | None, activity: Activity | None
) -> list[SegmentCard]:
    cards = []
    assigned = segments.membership[:, -1].to_numpy()
    for (number,), own in segments.description.group_by("segment", maintain_order=True):
        members = assigned == number
        rate = labels and _label_rate(labels, members)
        if activity and not labels and members.any():
            chances = activity.chances
            subject = f"share expected to be active within {activity.horizon}"
            rate = Rate(subject, chances[members].mean(), chances.mean())
        traits = [Trait(*row) for row in own.drop("segment", "entities").drop_nulls().rows()]
        cards.append(SegmentCard(number, members.sum(), members.mean(), rate or None, traits))
    return cards


def _body(card: SegmentCard) -> Markup:
    parts = []
    if card.rate:
        line = Markup("<p>The {} is <strong>{}</strong>, against {} overall.</p>")
        parts.append(line.format(card.rate.subject, *card.rate.figures()))
    lines = [trait.in_words() for trait in card.traits]
    nothing = Markup("<p>Nothing stands out.</p>")
    return Markup().join([*parts, table(["", "Here", "Elsewhere"], lines) if lines else nothing])


def segments_section(cards: list[SegmentCard]) -> Section:
    titled = ((f"Segment {x.number}: {share_words(x.share)} ({x.size:,})", _body(x)) for x in cards)
    lead = (
        "What sets each apart. A share is the mean over its members, and any other figure is "
        "their median."
    )
    return Section("Segments", lead, grid(titled))

"""Every size and constant of a network. This module needs no PyTorch."""

from dataclasses import dataclass, replace
from typing import Any

from seqpress.embedding.latest import LatestEvents
from seqpress.kernels.filters import GROUP
from seqpress.persistence.records import stored_as
from seqpress.ragged import Layout

EXACT = 512  # the largest vocabulary that trains on the full softmax
RANK = 64  # the width that a larger one's softmax reads
EMBEDDING = 32
EVENT_HIDDEN = 96
SERIES_HIDDEN = 64
SERIES_SEGMENTS = 4
SHAPE_VALUES = 2048  # the most numbers in a series' shape
LATEST_EVENTS = 8
# A vector of so many numbers has no room for them, and a larger one gives a quarter of the rest.
FULL_DIM = 64
FULL_JOINT_DIM = 256  # of several tables, which have more to say
CONTEXT = 128  # the least width of a decoder's code


@stored_as(
    "decoder dim hidden_size layers bidirectional dropout noise decoder_dropout embedding_widths "
    "head_ranks product_width filters filter_width segments decoder_hidden_size context_size "
    "waves confidence never_logit grid latest_events shared_table frozen_table"
)
@dataclass(frozen=True, kw_only=True)
class SequenceConfig:
    decoder: str  # "positional", "state" or "text"
    dim: int
    hidden_size: int
    layers: int
    bidirectional: bool
    dropout: float
    noise: float  # the share of events that are masked, and of those that are deleted
    decoder_dropout: float  # the share of the decoder's own inputs that are hidden from it
    embedding_widths: list[int]  # per category field
    head_ranks: list[int | None]  # per category field: the width that its softmax reads, if less
    product_width: int = 16  # of the category x number products
    filters: int = 0
    filter_width: int = 48  # the LSTM reads so many mixtures of the filters' responses
    segments: int = 0
    decoder_hidden_size: int
    context_size: int
    waves: int = 8  # that tell the decoder its position
    confidence: float = 0.5  # a less likely prediction is fed back as unknown
    never_logit: float = -20.0  # of what the fitted data never showed
    grid: int = 0  # the steps of a series' shape
    latest_events: int | None = None  # that an event log's vector keeps, if it keeps anything
    shared_table: bool = False  # the encoder, the decoder and its softmax use one token table
    frozen_table: bool = False

    @property
    def directions(self) -> int:
        return 1 + self.bidirectional


def _lstm_sizes(parameters: dict[str, Any], hidden_size: int) -> dict[str, Any]:
    names = ("dim", "layers", "bidirectional", "dropout", "noise", "decoder_dropout")
    decoder_hidden_size = hidden_size * (1 + parameters["bidirectional"])
    return {name: parameters[name] for name in names} | {
        "hidden_size": hidden_size,
        "decoder_hidden_size": decoder_hidden_size,
        "context_size": max(CONTEXT, decoder_hidden_size),
    }


def _latest_events(layout: Layout, room: int) -> int | None:
    counts = range(LATEST_EVENTS + 1)
    return max((x for x in counts if LatestEvents.of(layout, x).width <= room), default=None)


def event_config(
    layout: Layout, kind: str, parameters: dict[str, Any], tables: int = 1
) -> SequenceConfig:
    """For a new fit of one of so many `tables`, from the estimator's parameters."""
    hidden_size = parameters["hidden_size"] or (SERIES_HIDDEN if kind == "series" else EVENT_HIDDEN)
    config = SequenceConfig(
        decoder="positional",
        embedding_widths=[min(size, EMBEDDING) for size in layout.categories],
        head_ranks=[RANK if size > EXACT else None for size in layout.categories],
        **_lstm_sizes(parameters, hidden_size),
    )
    if kind == "series":
        grid = min(layout.length, max(SHAPE_VALUES // layout.values, 1))
        config = replace(
            config,
            filters=-(-parameters["filters"] // GROUP) * GROUP,
            segments=SERIES_SEGMENTS,
            grid=grid if parameters["profile"] else 0,
        )
    if kind == "events" and parameters["profile"] and (layout.categories or layout.numbers):
        room = (config.dim - (FULL_DIM if tables == 1 else FULL_JOINT_DIM)) // 4 // tables
        config = replace(config, latest_events=_latest_events(layout, room))
    if parameters["vector"] == "pooled":
        return config
    return replace(
        config,
        decoder="state",
        hidden_size=config.dim,
        decoder_hidden_size=config.dim,
        context_size=config.layers * 2 * config.dim,
    )


def text_config(
    embedding_width: int, parameters: dict[str, Any], pretrained: bool
) -> SequenceConfig:
    return SequenceConfig(
        decoder="text",
        embedding_widths=[embedding_width],
        head_ranks=[embedding_width],
        confidence=0.0,  # a text reads all its own tokens
        shared_table=parameters["share_weights"],
        frozen_table=pretrained and parameters["freeze_word_vectors"],
        **_lstm_sizes(parameters, parameters["hidden_size"]),
    )


@stored_as("categories numbers optional widths tied activation code_activation cross_entropy")
@dataclass(frozen=True, kw_only=True)
class DenseConfig:
    categories: list[int]  # codes per field; the last two mean unknown and missing
    numbers: int
    optional: list[int]  # the numbers that were ever missing, and so have a flag
    widths: list[int]  # of the hidden layers, then of the code
    tied: bool
    activation: str
    code_activation: str
    cross_entropy: bool

    @property
    def inputs(self) -> int:
        """Numbers, their missing flags, then one indicator per code."""
        return self.numbers + len(self.optional) + sum(self.categories)

    @property
    def activations(self) -> list[str]:
        return [self.activation] * (len(self.widths) - 1) + [self.code_activation]

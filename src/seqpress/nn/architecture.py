"""The choices that fix a sequence model's shape."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Architecture:
    dim: int
    hidden: int
    layers: int
    bidirectional: bool
    dropout: float
    noise: float  # the share of events that are masked, and of those that are deleted
    decoder_dropout: float  # the share of the decoder's own inputs that are hidden from it
    profile: bool
    filters: int
    cell: bool  # the final cell state is the vector, and the encoder's state starts the decoder
    embedding: int | None = None  # the width of every category field's table, if not by its size
    grouping_fields: int = 0  # the most category fields that have statistics per category

    @property
    def decoder_hidden(self) -> int:
        return self.hidden * (2 if self.bidirectional and not self.cell else 1)

"""The sequence encoder: events, or a series' filter responses, through an LSTM to pooled states."""

import numpy as np
import torch
from torch import Tensor, nn

from seqpress.embedding.filters import WIDTH, Responses
from seqpress.kernels.interpolation import resample
from seqpress.nn.architecture import Architecture
from seqpress.nn.events import EventEncoder
from seqpress.nn.layers import Inputs, device_of, to_device
from seqpress.nn.lstm import LAST, SEGMENTS, Output, RaggedLSTM, final
from seqpress.ragged import Layout, Ragged, ranges

SERIES_SEGMENTS = 4
TABLE_SCALE = 0.5  # the deviation of an event log's embeddings at the start


def stride_down(batch: Ragged, offsets: np.ndarray) -> Ragged:
    """Shorten to `offsets`: numbers are averaged, and categories are sampled."""
    codes = np.empty((offsets[-1], 0), np.int32)
    lengths = np.diff(offsets)
    if batch.codes.shape[1]:
        steps = ranges(np.zeros_like(lengths), lengths)
        ratios = np.repeat(batch.lengths / np.maximum(lengths, 1), lengths)
        firsts = np.repeat(batch.offsets[:-1], lengths)
        codes = batch.codes[firsts + ((steps + 0.5) * ratios).astype(np.int64)]
    return Ragged(codes, resample(batch.numbers, batch.offsets, offsets), offsets)


class Encoder(nn.Module):
    def __init__(self, layout: Layout, shape: Architecture, filters: int) -> None:
        super().__init__()
        self.events = EventEncoder(
            layout.categories, layout.numbers, layout.decoded, layout.values, shape.embedding
        )
        self.filters = nn.Linear(filters, WIDTH, bias=False) if filters else None
        width = self.events.width + (WIDTH if filters else 0)
        self.lstm = RaggedLSTM(
            width, shape.hidden, shape.layers, shape.bidirectional, shape.dropout
        )
        self.segments = SERIES_SEGMENTS if layout.series else 0
        self.width = (SEGMENTS - LAST + self.segments) * self.lstm.directions * shape.hidden

    def forward(
        self,
        batch: Ragged,
        responses: Responses | None,
        rng: np.random.Generator | None = None,
        states: bool = False,
    ) -> Output:
        device = device_of(self)
        if responses is not None:
            batch = stride_down(batch, responses.offsets)
        inputs = self.events(batch.codes, to_device(batch.numbers, device))
        if responses is not None:
            dense = torch.cat([inputs.dense, to_device(responses.strided, device)], 1)
            inputs = Inputs(inputs.lookups, dense)
        return self.lstm(inputs, batch.offsets, segments=self.segments, states=states, rng=rng)

    @torch.no_grad()
    def start_for_events(self, length: int, informative_fields: list[int]) -> None:
        """Give the units memories from one event to `length`, and quieten the embeddings."""
        for field, table in enumerate(self.events.tables):
            table *= TABLE_SCALE if field in informative_fields else 0.0
        for field, table in enumerate(self.events.factors):
            table *= (field in informative_fields) * (
                len(self.events.factors) / len(informative_fields)
            ) ** 0.5
        spans = torch.linspace(0, np.log(max(length, 4)), self.lstm.hidden)
        for cell in self.lstm.cells:  # the input gate's bias, then the forget gate's
            cell.get_parameter("bias_ih_l0")[: 2 * len(spans)] = torch.cat([-spans, spans])

    def pooled(self, output: Tensor) -> Tensor:
        """The top layer's last, mean and max states and segment means: (sequences, width)."""
        return output[:, -1, :, LAST:].flatten(1)

    @staticmethod
    def final(output: Tensor) -> Tensor:
        """Final states and cells, averaged over directions: (sequences, layers, 2, hidden)."""
        return final(output).mean(2)

"""The encoder as it trains: events, or a series' filter responses, through an LSTM."""

from typing import Any

import numpy as np
import torch
from torch import nn

from seqpress.embedding.filters import FilterBank, Responses, respond
from seqpress.embedding.lstm import Output
from seqpress.embedding.lstm_blocks import encoder_inputs
from seqpress.kernels.lstm import LAST, SEGMENTS
from seqpress.nn.config import SequenceConfig
from seqpress.nn.events import EventEncoder
from seqpress.nn.layers import TORCH, to_device
from seqpress.nn.lstm import RaggedLSTM
from seqpress.ragged import Layout, Ragged


class Encoder(nn.Module):
    def __init__(self, layout: Layout, config: SequenceConfig) -> None:
        super().__init__()
        self.events = EventEncoder(layout, config, layout.numbers, multiplied=layout.values)
        inputs = self.events.width
        self.filter_mix = None
        if config.filters:
            self.filter_mix = nn.Linear(config.filters, config.filter_width, bias=False)
            inputs += config.filter_width
        self.lstm = RaggedLSTM(
            inputs, config.hidden_size, config.layers, config.bidirectional, config.dropout
        )
        self.segments = config.segments
        self.width = (SEGMENTS - LAST + config.segments) * config.directions * config.hidden_size

    def stored(self) -> dict[str, Any]:
        return {
            "events": self.events.stored(),
            "filter_mix": self.filter_mix and self.filter_mix.weight,
            "layers": self.lstm.stored(),
        }

    def _responses(self, bank: FilterBank, events: Ragged) -> Responses:
        """The kernel mixes the responses itself, unless the mixing needs a gradient."""
        assert self.filter_mix
        mixing = self.filter_mix.weight
        if not torch.is_grad_enabled():
            responses = respond(bank, events, mixing.numpy(force=True))
            return responses._replace(strided=to_device(responses.strided, mixing.device))
        responses = respond(bank, events)
        return responses._replace(strided=to_device(responses.strided, mixing.device) @ mixing.T)

    def forward(
        self,
        events: Ragged,
        bank: FilterBank | None,
        rng: np.random.Generator | None = None,
        states: bool = False,
    ) -> Output:
        responses = self._responses(bank, events) if bank else None
        optional = self.events.optional
        inputs, offsets = encoder_inputs(TORCH, self.stored(), optional, events, responses)
        return self.lstm(inputs, offsets, segments=self.segments, states=states, rng=rng)

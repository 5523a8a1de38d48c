"""The LSTM decoder. Its context is a code given at every step, or a state to start from."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from seqpress.model.architecture import Architecture
from seqpress.model.events import EventEncoder
from seqpress.model.heads import Heads
from seqpress.model.layers import Inputs, Lookup, dropout
from seqpress.model.lstm import CELL, LAST, Output, RaggedLSTM
from seqpress.ragged import Layout, Ragged, offsets_of

CODE, WAVES = 128, 8
SURE = 0.5  # a less likely prediction is fed back as unknown, so that one error breeds no others


class Target(NamedTuple):
    """A stretch of each sequence, and where it lies in the whole."""

    events: Ragged
    starts: np.ndarray
    lengths: np.ndarray  # of the whole sequences


def _positions(steps: np.ndarray, lengths: np.ndarray, device: torch.device) -> Tensor:
    """Where each step lies: near the start, near the end, and as waves over the whole."""
    step, length = (torch.as_tensor(x, device=device).float()[:, None] for x in (steps, lengths))
    waves = torch.cos((step + 0.5) / length * torch.pi * torch.arange(1, WAVES + 1, device=device))
    return torch.cat([1 / (1 + step), 1 / (length - step), waves], 1)


class Decoder(nn.Module):
    def __init__(self, layout: Layout, shape: Architecture) -> None:
        super().__init__()
        self.layout, self.shape = layout, shape
        self.context = shape.layers * 2 * shape.hidden if shape.cell else CODE
        self.events = EventEncoder(layout.categories, layout.decoded, layout.decoded, 0)
        width = self.events.width + (0 if shape.cell else CODE + WAVES + 2)
        self.lstm = RaggedLSTM(width, shape.hidden, shape.layers, dropout=shape.dropout)
        self.heads = Heads(layout, shape.hidden)
        # What holds for a whole sequence, such as its country, need not pass through the LSTM.
        self.direct = None if shape.cell else nn.Linear(CODE, shape.hidden)

    def _run(
        self, context: Tensor, previous: Ragged, steps: np.ndarray, lengths: np.ndarray,
        state: Tensor | None = None, rng: np.random.Generator | None = None,
    ) -> Output:  # fmt: skip
        """`previous` holds the event before each step. `state` continues an earlier run."""
        numbers = torch.as_tensor(previous.numbers, device=context.device)
        if self.shape.cell and state is None:
            state = context.view(len(context), self.shape.layers, 2, self.shape.hidden)
            # The first input is the encoder's last output, projected as the decoder's own are.
            real = np.flatnonzero(previous.lengths)
            firsts = torch.as_tensor(previous.offsets[real], device=context.device)
            numbers = numbers.index_copy(0, firsts, self.heads.numbers(state[real, -1, 0])[0])
        inputs = self.events(previous.codes, numbers)
        if not self.shape.cell:
            positions = _positions(steps, lengths[previous.owners], context.device)
            lookups = [*inputs.lookups, Lookup(context, previous.owners)]
            inputs = Inputs(lookups, torch.cat([inputs.dense, positions], 1))
        states, pooled = self.lstm(inputs, previous.offsets, states=True, initial=state, rng=rng)
        if self.direct:
            states = states + Lookup(self.direct(context), previous.owners).gather()
        return Output(states, pooled)

    def _blank(self, offsets: np.ndarray) -> Ragged:
        codes = np.tile(self.layout.unknown, (offsets[-1], 1))
        return Ragged(
            codes, np.full((offsets[-1], self.layout.decoded), np.nan, np.float32), offsets
        )

    def loss(
        self, context: Tensor, target: Target, hidden: np.ndarray | bool, with_numbers: bool,
        rng: np.random.Generator | None = None,
    ) -> Tensor:  # fmt: skip
        """Each event's loss, given the event before it except where `hidden`: (events,)."""
        truth = target.events
        previous, shown = (
            self._blank(truth.offsets),
            np.flatnonzero(truth.steps * ~np.array(hidden)),
        )
        previous.codes[shown] = truth.codes[shown - 1]
        if with_numbers:
            previous.numbers[shown] = truth.numbers[shown - 1, : self.layout.decoded]
        steps = truth.steps + target.starts[truth.owners]
        states = self._run(context, previous, steps, target.lengths, rng=rng).states
        return self.heads.loss(dropout(states, self.shape.dropout, rng), truth, rng)

    @property
    def reads_numbers(self) -> bool:
        """Whether decoding feeds numbers back. Without them it gives the least squared error."""
        return self.shape.decoder_dropout == 0

    def generate(self, context: Tensor, lengths: np.ndarray) -> Ragged:
        """Decode sequences of these lengths from their contexts alone."""
        out = self._blank(offsets_of(lengths))
        if not self.reads_numbers and not self.layout.categories:
            states = self._run(context, out, out.steps, lengths).states
            return Ragged(out.codes, self.heads.predict(states)[2], out.offsets)

        order = np.argsort(-lengths, kind="stable")
        context, lengths, firsts = context[order], lengths[order], out.offsets[order]
        active = len(order) - np.bincount(lengths).cumsum()[:-1]
        previous, state = self._blank(np.arange(len(order) + 1)), None
        for step, count in enumerate(active):
            previous = Ragged(
                previous.codes[:count], previous.numbers[:count], np.arange(count + 1)
            )
            state = None if state is None else state[:count]
            states, pooled = self._run(
                context[:count], previous, np.full(count, step), lengths, state
            )
            state = pooled[:, :, 0, [LAST, CELL]]
            codes, confidence, numbers = self.heads.predict(states)
            out.codes[firsts[:count] + step], out.numbers[firsts[:count] + step] = codes, numbers
            if self.reads_numbers:
                previous.codes[:], previous.numbers[:] = codes, numbers
            else:
                previous.codes[:] = np.where(confidence > SURE, codes, self.layout.unknown)
        return out

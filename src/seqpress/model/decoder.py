"""The LSTM decoder. Its context is a code given at every step, or a state to start from."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from seqpress.model.architecture import Architecture
from seqpress.model.events import EventEncoder
from seqpress.model.heads import Heads
from seqpress.model.layers import Inputs, Lookup, dropout, send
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
    step, length = (send(x, device).float()[:, None] for x in (steps, lengths))
    waves = torch.cos((step + 0.5) / length * torch.pi * torch.arange(1, WAVES + 1, device=device))
    return torch.cat([1 / (1 + step), 1 / (length - step), waves], 1)


class Decoder(nn.Module):
    def __init__(self, layout: Layout, shape: Architecture) -> None:
        super().__init__()
        self.layout, self.shape = layout, shape
        hidden = shape.decoder_hidden
        self.context = shape.layers * 2 * hidden if shape.cell else max(CODE, hidden)
        self.events = EventEncoder(
            layout.categories, layout.decoded, layout.decoded, 0, shape.embedding
        )
        self.knows_length = not (shape.cell or layout.text)
        width = (
            self.events.width + self.context * (not shape.cell) + (WAVES + 2) * self.knows_length
        )
        self.lstm = RaggedLSTM(width, hidden, shape.layers, dropout=shape.dropout)
        self.heads = Heads(layout, hidden, shape.embedding)
        # What holds for a whole sequence, such as its country, need not pass through the LSTM.
        self.direct = None if shape.cell else nn.Linear(self.context, hidden)

    def _run(
        self, context: Tensor, previous: Ragged, steps: np.ndarray, lengths: np.ndarray,
        state: Tensor | None = None, rng: np.random.Generator | None = None,
    ) -> Output:  # fmt: skip
        """`previous` holds the event before each step. `state` continues an earlier run."""
        numbers = send(previous.numbers, context.device)
        if self.shape.cell and state is None:
            state = context.view(len(context), self.shape.layers, 2, self.shape.hidden)
            # The first input is the encoder's last output, projected as the decoder's own are.
            real = np.flatnonzero(previous.lengths)
            firsts = send(previous.offsets[real], context.device)
            numbers = numbers.index_copy(
                0, firsts, self.heads.numbers(state[send(real, context.device), -1, 0])[0]
            )
        inputs = self.events(previous.codes, numbers)
        if not self.shape.cell:
            inputs.lookups.append(Lookup(context, previous.owners))
        if self.knows_length:
            positions = _positions(steps, lengths[previous.owners], context.device)
            inputs = Inputs(inputs.lookups, torch.cat([inputs.dense, positions], 1))
        states, pooled = self.lstm(inputs, previous.offsets, states=True, initial=state, rng=rng)
        if self.direct:
            states = states + Lookup(self.direct(context), previous.owners).gather()
        return Output(states, pooled)

    def _blank(self, offsets: np.ndarray) -> Ragged:
        """Inputs that tell nothing but, for a text, where it starts."""
        codes = np.tile(self.layout.unknown, (offsets[-1], 1))
        if self.layout.text:
            codes[offsets[:-1][np.diff(offsets) > 0]] += 1
        return Ragged(
            codes, np.full((offsets[-1], self.layout.decoded), np.nan, np.float32), offsets
        )

    def target(
        self, data: Ragged, rows: np.ndarray, starts: np.ndarray, kept: np.ndarray
    ) -> Target:
        """Stretches of `rows` to decode; a text that is there in full gains its end symbol."""
        events, lengths = data.crop(rows, starts, kept), data.lengths[rows]
        if self.layout.text:
            ends = kept == lengths
            codes = np.insert(events.codes, events.offsets[1:][ends], self.layout.unknown + 1, 0)
            events = Ragged(codes, np.empty((len(codes), 0), np.float32), offsets_of(kept + ends))
        return Target(events, starts, lengths)

    def whole(self, data: Ragged) -> Target:
        if not self.layout.text:
            return Target(data, np.zeros(len(data), int), data.lengths)
        return self.target(data, np.arange(len(data)), np.zeros(len(data), int), data.lengths)

    def states(
        self, context: Tensor, target: Target, hidden: np.ndarray | bool, with_numbers: bool,
        rng: np.random.Generator | None = None,
    ) -> Tensor:  # fmt: skip
        """What the heads read for each event, given the one before it except where `hidden`."""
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
        return dropout(states, self.shape.dropout, rng)

    @property
    def reads_numbers(self) -> bool:
        """Whether decoding feeds numbers back. Without them it gives the least squared error."""
        return self.shape.decoder_dropout == 0

    def generate(self, context: Tensor, lengths: np.ndarray) -> Ragged:
        """Decode from contexts alone, greedily. A text may stop sooner, at its end symbol."""
        out = self._blank(offsets_of(lengths))
        if not self.reads_numbers and not self.layout.categories:
            states = self._run(context, out, out.steps, lengths).states
            return Ragged(out.codes, self.heads.predict(states)[2], out.offsets)

        # A text reads all its own tokens; a decoder that was trained on no input reads none.
        sure = np.inf if self.shape.decoder_dropout == 1 else 0.0 if self.layout.text else SURE
        alive, ends, state = np.flatnonzero(lengths), lengths.copy(), None
        previous = self._blank(np.arange(len(alive) + 1))
        for step in range(lengths.max(initial=0)):
            steps, rows = np.full(len(alive), step), out.offsets[alive] + step
            states, pooled = self._run(context[alive], previous, steps, lengths[alive], state)
            codes, confidence, numbers = self.heads.predict(states)
            out.codes[rows], out.numbers[rows] = codes, numbers
            if self.layout.text:
                ends[alive[codes[:, 0] > self.layout.unknown]] = step
            if not self.reads_numbers:
                codes = np.where(confidence > sure, codes, self.layout.unknown)
                numbers = np.full_like(numbers, np.nan)
            if not len(going := np.flatnonzero(ends[alive] > step + 1)):
                break
            alive, state = alive[going], pooled[going][:, :, 0, [LAST, CELL]]
            previous = Ragged(codes[going], numbers[going], np.arange(len(going) + 1))
        return out.keep(out.steps < ends[out.owners])

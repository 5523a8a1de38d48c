"""The LSTM decoder. Its context is a code given at every step, or a state to start from."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from seqpress.nn.architecture import Architecture
from seqpress.nn.events import EventEncoder
from seqpress.nn.heads import Heads
from seqpress.nn.layers import Inputs, Lookup, Stepwise, dropout, to_device
from seqpress.nn.lstm import Output, RaggedLSTM, final
from seqpress.ragged import Layout, Ragged, offsets_of

CODE = 128
WAVES = 8
SURE = 0.5  # a less likely prediction is fed back as unknown, so that one error breeds no others


class Target(NamedTuple):
    """A stretch of each sequence, and where it lies in the whole."""

    events: Ragged
    starts: np.ndarray
    lengths: np.ndarray  # of the whole sequences


class Context(NamedTuple):
    code: Tensor  # (sequences, context)
    direct: Tensor | None  # what it adds to each state of its sequence
    stepwise: Stepwise | None


def _positions(steps: np.ndarray, lengths: np.ndarray, device: torch.device) -> Tensor:
    """Where each step lies: near the start, near the end, and as waves over the whole."""
    step, length = (to_device(x, device).float()[:, None] for x in (steps, lengths))
    waves = torch.cos((step + 0.5) / length * torch.pi * torch.arange(1, WAVES + 1, device=device))
    return torch.cat([1 / (1 + step), 1 / (length - step), waves], 1)


class Decoder(nn.Module):
    def __init__(self, layout: Layout, shape: Architecture) -> None:
        super().__init__()
        self.layout = layout
        self.shape = shape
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
        self,
        context: Context,
        owners: np.ndarray,
        previous: Ragged,
        steps: np.ndarray,
        lengths: np.ndarray,
        state: Tensor | None = None,
        rng: np.random.Generator | None = None,
    ) -> Output:
        """For each event: its sequence, the event before it, and its step.

        `state` continues an earlier run.
        """
        code = context.code
        device = context.code.device
        numbers = to_device(previous.numbers, device)
        if self.shape.cell and state is None:
            real = np.flatnonzero(previous.lengths)
            state = code.view(len(code), self.shape.layers, 2, self.shape.hidden)
            # The first input is the encoder's last output, projected as the decoder's own are.
            firsts = to_device(previous.offsets[real], device)
            numbers = numbers.index_copy(
                0, firsts, self.heads.numbers(state[to_device(real, device), -1, 0])[0]
            )
        lookups, dense, _ = self.events(previous.codes, numbers)
        if not self.shape.cell:
            lookups.append(Lookup(code, owners))
        if self.knows_length:
            dense = torch.cat([dense, _positions(steps, lengths[owners], device)], 1)
        inputs = Inputs(lookups, dense, context.stepwise)
        states, pooled = self.lstm(inputs, previous.offsets, states=True, initial=state, rng=rng)
        if context.direct is not None:
            states = Lookup(context.direct, owners).gather().add_(states)
        return Output(states, pooled)

    def _context(self, code: Tensor, stepwise: Stepwise | None = None) -> Context:
        return Context(code, self.direct(code) if self.direct else None, stepwise)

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
        events = data.crop(rows, starts, kept)
        lengths = data.lengths[rows]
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
        self,
        context: Tensor,
        target: Target,
        hidden: np.ndarray | bool,
        with_numbers: bool,
        rng: np.random.Generator | None = None,
    ) -> Tensor:
        """What the heads read for each event, given the one before it except where `hidden`."""
        truth = target.events
        previous = self._blank(truth.offsets)
        shown = np.flatnonzero(truth.steps * ~np.array(hidden))
        previous.codes[shown] = truth.codes[shown - 1]
        if with_numbers:
            previous.numbers[shown] = truth.numbers[shown - 1, : self.layout.decoded]
        steps = truth.steps + target.starts[truth.owners]
        states, _ = self._run(
            self._context(context), truth.owners, previous, steps, target.lengths, rng=rng
        )
        return dropout(states, self.shape.dropout, rng)

    @property
    def reads_numbers(self) -> bool:
        """Whether decoding feeds numbers back. Without them it gives the least squared error."""
        return self.shape.decoder_dropout == 0

    def generate(self, context: Tensor, lengths: np.ndarray) -> Ragged:
        """Decode from contexts alone, greedily. A text may stop sooner, at its end symbol."""
        out = self._blank(offsets_of(lengths))
        if not self.reads_numbers and not self.layout.categories:
            states, _ = self._run(self._context(context), out.owners, out, out.steps, lengths)
            return Ragged(out.codes, self.heads.predict(states)[2], out.offsets)

        # A text reads all its own tokens; a decoder that was trained on no input reads none.
        sure = np.inf if self.shape.decoder_dropout == 1 else 0.0 if self.layout.text else SURE
        some = np.flatnonzero(lengths)
        ends = lengths.copy()
        state = None
        shared = self._context(context[some], Stepwise(int(lengths.sum())))
        wanted = lengths[some]
        owners = np.arange(len(some))
        previous = self._blank(np.arange(len(some) + 1))
        for step in range(lengths.max(initial=0)):
            alive = some[owners]
            steps = np.full(len(owners), step)
            states, pooled = self._run(shared, owners, previous, steps, wanted, state)
            rows = out.offsets[alive] + step
            codes, confidence, numbers = self.heads.predict(states)
            out.codes[rows] = codes
            out.numbers[rows] = numbers
            if self.layout.text:
                ends[alive[codes[:, 0] > self.layout.unknown]] = step
            if not self.reads_numbers:
                codes = np.where(confidence > sure, codes, self.layout.unknown)
                numbers = np.full_like(numbers, np.nan)
            if not len(going := np.flatnonzero(ends[alive] > step + 1)):
                break
            owners = owners[going]
            state = final(pooled)[:, :, 0]
            if len(going) < len(state):
                state = state.index_select(0, to_device(going, state.device))
            previous = Ragged(codes[going], numbers[going], np.arange(len(going) + 1))
        return out.keep(out.steps < ends[out.owners])

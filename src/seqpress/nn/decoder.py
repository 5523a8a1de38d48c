"""The LSTM decoders. Each reads a context: a code given at every step, or a state to start from."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from seqpress.embedding.event_inputs import Inputs, Lookup, Stepwise
from seqpress.embedding.latest import Commonest
from seqpress.embedding.lstm import Output, final_states
from seqpress.nn.config import SequenceConfig
from seqpress.nn.events import EventEncoder
from seqpress.nn.heads import Heads
from seqpress.nn.layers import TORCH, dropout, stored_linear, to_device
from seqpress.nn.lstm import RaggedLSTM
from seqpress.ragged import Layout, Ragged, offsets_of


class Target(NamedTuple):
    """A stretch of each sequence, and where it lies in the whole."""

    events: Ragged
    starts: np.ndarray
    lengths: np.ndarray  # of the whole sequences


class Context(NamedTuple):
    code: Tensor  # (sequences, context)
    direct: Tensor | None  # what it adds to each state of its sequence
    stepwise: Stepwise | None


class Steps(NamedTuple):
    """The events to decode in one run."""

    previous: Ragged  # the event before each
    owners: np.ndarray  # each one's sequence in the context
    positions: np.ndarray
    lengths: np.ndarray  # of the context's sequences


class Decoder(nn.Module):
    """What all decoders share. A subclass says in `_run` how the context enters."""

    def __init__(self, layout: Layout, config: SequenceConfig, further_inputs: int) -> None:
        super().__init__()
        self.layout = layout
        self.config = config
        self.events = EventEncoder(layout, config, layout.decoded, multiplied=0)
        self.lstm = RaggedLSTM(
            inputs=self.events.width + further_inputs,
            hidden=config.decoder_hidden_size,
            layers=config.layers,
            dropout=config.dropout,
        )
        self.heads = Heads(layout, config)

    def stored(self) -> dict[str, Any]:
        return {
            "events": self.events.stored(),
            "layers": self.lstm.stored(),
            "heads": self.heads.stored(),
        }

    def _context(self, code: Tensor, stepwise: Stepwise | None = None) -> Context:
        return Context(code, None, stepwise)

    def _run(
        self,
        context: Context,
        steps: Steps,
        state: Tensor | None = None,
        rng: np.random.Generator | None = None,
    ) -> Output:
        """`state` continues an earlier run."""
        raise NotImplementedError

    def _blank(self, offsets: np.ndarray) -> Ragged:
        """Inputs that tell nothing."""
        codes = np.tile(self.layout.unknown, (offsets[-1], 1))
        numbers = np.full((offsets[-1], self.layout.decoded), np.nan, np.float32)
        return Ragged(codes, numbers, offsets)

    def _ends(self, codes: np.ndarray) -> np.ndarray:
        """Which of these predictions end their sequence before its length."""
        return np.zeros(len(codes), bool)

    def target(
        self, data: Ragged, rows: np.ndarray, starts: np.ndarray, kept: np.ndarray
    ) -> Target:
        """Stretches of `rows` to decode."""
        return Target(data.crop(rows, starts, kept), starts, data.lengths[rows])

    def full_target(self, data: Ragged) -> Target:
        return Target(data, np.zeros(len(data), int), data.lengths)

    def reconstruction_lengths(self, data: Ragged, longest: int) -> np.ndarray:
        return data.lengths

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
        positions = truth.steps + target.starts[truth.owners]
        steps = Steps(previous, truth.owners, positions, target.lengths)
        states, _ = self._run(self._context(context), steps, rng=rng)
        return dropout(states, self.config.dropout, rng)

    @property
    def reads_numbers(self) -> bool:
        """Whether decoding feeds numbers back. Without them it gives the least squared error."""
        return self.config.decoder_dropout == 0

    def generate(
        self, context: Tensor, lengths: np.ndarray, commonest: Commonest | None = None
    ) -> Ragged:
        """Decode greedily. A prediction must be likelier than the `commonest` code, to stand."""
        out = self._blank(offsets_of(lengths))
        if not self.reads_numbers and not self.layout.categories:
            steps = Steps(out, out.owners, out.steps, lengths)
            states, _ = self._run(self._context(context), steps)
            return Ragged(out.codes, self.heads.predict(states)[2], out.offsets)

        # A decoder that was trained on none of its own inputs reads none.
        threshold = np.inf if self.config.decoder_dropout == 1 else self.config.confidence
        nonempty = np.flatnonzero(lengths)
        ends = lengths.copy()
        shared = self._context(context[nonempty], Stepwise(int(lengths.sum())))
        wanted = lengths[nonempty]
        owners = np.arange(len(nonempty))
        previous = self._blank(np.arange(len(nonempty) + 1))
        state = None
        for step in range(lengths.max(initial=0)):
            alive = nonempty[owners]
            steps = Steps(previous, owners, np.full(len(owners), step), wanted)
            states, pooled = self._run(shared, steps, state)
            codes, confidence, numbers = self.heads.predict(states)
            rows = out.offsets[alive] + step
            out.codes[rows] = codes
            if commonest:
                is_likelier = confidence > commonest.shares[alive]
                out.codes[rows] = np.where(is_likelier, codes, commonest.codes[alive])
            out.numbers[rows] = numbers
            ends[alive[self._ends(codes)]] = step
            if not self.reads_numbers:
                codes = np.where(confidence > threshold, codes, self.layout.unknown)
                numbers = np.full_like(numbers, np.nan)
            going = np.flatnonzero(ends[alive] > step + 1)
            if not len(going):
                break
            owners = owners[going]
            state = final_states(pooled)[:, :, 0]
            if len(going) < len(state):
                state = state.index_select(0, to_device(going, state.device))
            previous = Ragged(codes[going], numbers[going], np.arange(len(going) + 1))
        return out.keep(out.steps < ends[out.owners])


class StateDecoder(Decoder):
    """The textbook decoder: it starts from the encoder's states, and hears no more of them."""

    def __init__(self, layout: Layout, config: SequenceConfig) -> None:
        super().__init__(layout, config, further_inputs=0)

    def _run(
        self,
        context: Context,
        steps: Steps,
        state: Tensor | None = None,
        rng: np.random.Generator | None = None,
    ) -> Output:
        code = context.code
        previous = steps.previous
        numbers = to_device(previous.numbers, code.device)
        if state is None:
            state = code.view(len(code), self.config.layers, 2, self.config.hidden_size)
            # The first input is the encoder's last output, projected as the decoder's own are.
            nonempty = np.flatnonzero(previous.lengths)
            firsts = to_device(previous.offsets[nonempty], code.device)
            outputs = state[to_device(nonempty, code.device), -1, 0]
            numbers = numbers.index_copy(0, firsts, self.heads.numbers(outputs)[0])
        inputs = self.events(previous.codes, numbers)._replace(stepwise=context.stepwise)
        return self.lstm(inputs, previous.offsets, states=True, initial=state, rng=rng)


class CodeDecoder(Decoder):
    """Reads the code at every step."""

    def __init__(self, layout: Layout, config: SequenceConfig, further_inputs: int = 0) -> None:
        super().__init__(layout, config, config.context_size + further_inputs)
        # What holds for a whole sequence, such as its country, need not pass through the LSTM.
        self.direct = nn.Linear(config.context_size, config.decoder_hidden_size)

    def stored(self) -> dict[str, Any]:
        return super().stored() | {"direct": stored_linear(self.direct)}

    def _context(self, code: Tensor, stepwise: Stepwise | None = None) -> Context:
        return Context(code, self.direct(code), stepwise)

    def _dense(self, events: Tensor, steps: Steps) -> Tensor:
        return events

    def _run(
        self,
        context: Context,
        steps: Steps,
        state: Tensor | None = None,
        rng: np.random.Generator | None = None,
    ) -> Output:
        previous = steps.previous
        events = self.events(previous.codes, to_device(previous.numbers, context.code.device))
        inputs = Inputs(
            lookups=[*events.lookups, Lookup(context.code, steps.owners)],
            dense=self._dense(events.dense, steps),
            stepwise=context.stepwise,
        )
        states, pooled = self.lstm(inputs, previous.offsets, states=True, initial=state, rng=rng)
        assert context.direct is not None
        return Output(TORCH.gather(context.direct, steps.owners).add_(states), pooled)


class PositionalDecoder(CodeDecoder):
    """For event logs and series: it knows each sequence's length, and where each step lies."""

    def __init__(self, layout: Layout, config: SequenceConfig) -> None:
        super().__init__(layout, config, further_inputs=2 + config.waves)

    def _dense(self, events: Tensor, steps: Steps) -> Tensor:
        """With nearness to the start and to the end, and waves over the whole."""
        step = to_device(steps.positions, events.device).float()[:, None]
        length = to_device(steps.lengths[steps.owners], events.device).float()[:, None]
        frequencies = torch.arange(1, self.config.waves + 1, device=events.device)
        waves = torch.cos((step + 0.5) / length * torch.pi * frequencies)
        return torch.cat([events, 1 / (1 + step), 1 / (length - step), waves], 1)


class TextDecoder(CodeDecoder):
    """The code for "missing" starts a text, and ends it."""

    def _blank(self, offsets: np.ndarray) -> Ragged:
        blank = super()._blank(offsets)
        blank.codes[offsets[:-1][np.diff(offsets) > 0]] += 1
        return blank

    def _ends(self, codes: np.ndarray) -> np.ndarray:
        return codes[:, 0] > self.layout.unknown

    def target(
        self, data: Ragged, rows: np.ndarray, starts: np.ndarray, kept: np.ndarray
    ) -> Target:
        """A text that is there in full gains its end symbol."""
        texts, _, lengths = super().target(data, rows, starts, kept)
        is_full = kept == lengths
        codes = np.insert(texts.codes, texts.offsets[1:][is_full], self.layout.unknown + 1, 0)
        numbers = np.empty((len(codes), 0), np.float32)
        return Target(Ragged(codes, numbers, offsets_of(kept + is_full)), starts, lengths)

    def full_target(self, data: Ragged) -> Target:
        return self.target(data, np.arange(len(data)), np.zeros(len(data), int), data.lengths)

    def reconstruction_lengths(self, data: Ragged, longest: int) -> np.ndarray:
        return np.full(len(data), longest)


DECODERS = {"positional": PositionalDecoder, "state": StateDecoder, "text": TextDecoder}

"""What trains an event log's encoder besides the decoder: every state predicts what follows.

Reconstructing a history rewards memory of its accidents. Predicting it rewards what lasts, and that
is what a churn model needs. These heads are not stored.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, mse_loss, pad

from seqpress.embedding.categories import CategoryShares
from seqpress.nn.config import EXACT, SequenceConfig
from seqpress.nn.heads import CategoryHeads, squared_errors
from seqpress.nn.layers import TORCH, dropout, to_device
from seqpress.ragged import Layout, Ragged
from seqpress.training.solvers import principal_axes

STATES = 1024  # that are put to the test in one step
HORIZON = 0.3  # of a typical length: how far ahead the later event may lie
NUMBER_WEIGHT = 4.0
PAIR_WEIGHT = 3.0
DROPOUT = 0.2
PAIR_AXES = 16
SLOPES = 64  # the most pairs of a number and a category field on which its forecast depends
SLOPE_ROWS = 512  # the most categories of such a field, times the numbers


class EventHead(nn.Module):
    """An event's categories, and its numbers given those categories."""

    def __init__(self, layout: Layout, config: SequenceConfig, fields: list[int]) -> None:
        super().__init__()
        self.layout = layout
        sizes = layout.categories
        hidden = config.hidden_size
        self.categories = CategoryHeads(layout, config, hidden, fields)
        self.numbers = nn.Linear(hidden, max(layout.decoded, 1))
        few = [i for i in fields if layout.values and sizes[i] * layout.values <= SLOPE_ROWS]
        few = few[: SLOPES // max(layout.values, 1)]
        self.slopes = nn.ParameterDict(
            {str(i): torch.zeros(sizes[i], layout.values * (hidden + 1)) for i in few}
        )

    def loss(
        self, states: Tensor, data: Ragged, events: np.ndarray, rng: np.random.Generator
    ) -> Tensor:
        """Summed over `events`, which are rows of `data`."""
        values = self.layout.values
        decoded = self.layout.decoded
        codes = to_device(data.codes[events], states.device).long()
        truth = to_device(data.numbers[events, :decoded], states.device)
        guess = self.numbers(states)[:, :decoded]
        affine = pad(states, (0, 1), value=1.0)
        for field, table in self.slopes.items():
            slopes = embedding(codes[:, int(field)], table).unflatten(1, (values, -1))
            guess = guess + pad((slopes * affine[:, None]).sum(2), (0, decoded - values))
        loss = NUMBER_WEIGHT * squared_errors(guess, truth).sum()
        for losses in self.categories.losses(states, data.codes[events], rng):
            loss = loss + losses.sum()
        return loss


class Forecaster(nn.Module):
    """From a state: the next event, a later one, how many follow, and the step just taken."""

    def __init__(
        self, data: Ragged, layout: Layout, config: SequenceConfig, fields: list[int]
    ) -> None:
        super().__init__()
        self.data = data
        self.layout = layout
        hidden = config.hidden_size
        self.hidden = hidden
        small = [field for field in fields if layout.categories[field] <= EXACT]
        self.next = EventHead(layout, config, small)
        self.later = EventHead(layout, config, fields)
        self.counts = nn.Linear(hidden, 2)
        self.pair = nn.Linear(hidden, PAIR_AXES)
        fresh = np.ones(len(data.codes))
        if layout.clock:
            fresh = data.numbers[:, layout.values + layout.clock.index("fresh")]
        self.distinct_times = fresh.cumsum(dtype=np.int64)
        self.pairs: list[tuple[np.ndarray, Tensor]] = []

    @torch.no_grad()
    def prepare(
        self,
        fitted: Ragged,
        sample: Ragged,
        ordered: list[CategoryShares],
        rng: np.random.Generator,
    ) -> None:
        """`ordered` are the transitions of the fields in which they say more than the shares."""
        self.next.categories.prepare(fitted)
        self.later.categories.prepare(fitted)
        self.counts.bias[:] = float(np.log1p(fitted.lengths / 2).mean())
        for transitions in ordered:
            field = transitions.parameters["field"]
            sparse = transitions.shares_of(sample.codes[:, field], sample.offsets)
            shares = torch.from_numpy(sparse.toarray())
            axes, _ = principal_axes(shares - shares.mean(0), PAIR_AXES, rng)
            axes /= (shares.square().mean(0) @ axes.square()).sqrt() * len(ordered) ** 0.5
            axes = pad(axes, (0, PAIR_AXES - axes.shape[1]))
            self.pairs.append((transitions.columns_of(self.data.codes[:, field]), axes))

    def loss(
        self, states: Tensor, events: np.ndarray, rng: np.random.Generator, training: bool
    ) -> Tensor:
        """`events` are the rows of the data that the states have just read."""
        data = self.data
        picked = rng.permutation(len(events))[:STATES]
        states = TORCH.gather(states[:, : self.hidden], picked)
        events = events[picked]
        states = dropout(states, DROPOUT, rng if training else None)
        lasts = data.offsets[data.owners[events] + 1] - 1
        to_come = np.log1p(
            [lasts - events, self.distinct_times[lasts] - self.distinct_times[events]]
        ).T
        loss = mse_loss(self.counts(states), to_device(to_come.astype(np.float32), states.device))
        if self.pairs:
            steps = torch.stack([axes[columns[events]] for columns, axes in self.pairs])
            loss = loss + PAIR_WEIGHT * mse_loss(
                self.pair(states), to_device(steps.sum(0), states.device)
            )
        going = np.flatnonzero(events < lasts)
        states = TORCH.gather(states, going)
        nexts = events[going] + 1
        reach = np.minimum(lasts[going] + 1 - nexts, max(4, round(HORIZON * self.layout.length)))
        ahead = self.next.loss(states, data, nexts, rng)
        ahead = ahead + self.later.loss(states, data, nexts + rng.integers(reach), rng)
        return loss + ahead / max(len(going), 1)

    def directions(self) -> Tensor:
        """The weights (hidden, forecasts) that read counts and numbers from a state."""
        numbers = [head.numbers.weight[: self.layout.decoded] for head in (self.next, self.later)]
        return torch.cat([self.counts.weight, *numbers]).detach().T.cpu()

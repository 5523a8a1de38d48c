"""What trains an event log's encoder besides the decoder: every state tells what is to come.

Giving a history back rewards memory of its accidents. Foretelling it rewards what lasts, and that
is what a churn model needs. These heads are not stored.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, mse_loss, pad

from seqpress.embedding.profile import FEW, Profile
from seqpress.nn.heads import EXACT, CategoryHead
from seqpress.nn.layers import Lookup, dropout, principal_axes, to_device
from seqpress.ragged import Layout, Ragged

STATES = 1024  # that are put to the test in one step
HORIZON = 0.3  # of a typical length: how far ahead the later event may lie
NUMBER_WEIGHT = 4.0
PAIR_WEIGHT = 3.0
DROPOUT = 0.2
PAIR_AXES = 16
SLOPES = 64  # the most pairs of a number and a category field on which its forecast depends


class EventHead(nn.Module):
    """An event's categories, and its numbers given those categories."""

    def __init__(self, layout: Layout, hidden: int, fields: list[int]) -> None:
        super().__init__()
        self.layout = layout
        sizes = layout.categories
        self.categories = nn.ModuleDict(
            {str(i): CategoryHead(hidden, sizes[i], None) for i in fields}
        )
        self.numbers = nn.Linear(hidden, max(layout.decoded, 1))
        few = [i for i in fields if layout.values and sizes[i] * layout.values <= 4 * FEW]
        few = few[: SLOPES // max(layout.values, 1)]
        self.slopes = nn.ParameterDict(
            {str(i): torch.zeros(sizes[i], layout.values * (hidden + 1)) for i in few}
        )

    def prepare(self, data: Ragged) -> None:
        for field, head in self.categories.items():
            head.prepare(data.codes[:, int(field)])  # type: ignore[operator]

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
        miss = (guess - truth.nan_to_num(0.0)).masked_fill(truth.isnan(), 0)
        loss = NUMBER_WEIGHT * miss.square().sum()
        for field, head in self.categories.items():
            loss = loss + head.loss(states, codes[:, int(field)], rng).sum()  # type: ignore[operator]
        return loss


class Forecaster(nn.Module):
    """From a state: the next event, a later one, how many follow, and the step just taken."""

    def __init__(self, data: Ragged, layout: Layout, hidden: int, fields: list[int]) -> None:
        super().__init__()
        self.data = data
        self.layout = layout
        self.hidden = hidden
        small = [field for field in fields if layout.categories[field] <= EXACT]
        self.next = EventHead(layout, hidden, small)
        self.later = EventHead(layout, hidden, fields)
        self.counts = nn.Linear(hidden, 2)
        self.pair = nn.Linear(hidden, PAIR_AXES)
        fresh = np.ones(len(data.codes))
        if layout.clock:
            fresh = data.numbers[:, layout.values + layout.clock.index("fresh")]
        self.moments = fresh.cumsum(dtype=np.int64)
        self.pairs: list[tuple[np.ndarray, Tensor]] = []

    @torch.no_grad()
    def prepare(
        self, own: Ragged, sample: Ragged, ordered: list[int], rng: np.random.Generator
    ) -> None:
        """`ordered` are the fields whose transitions say more than their shares."""
        self.next.prepare(own)
        self.later.prepare(own)
        self.counts.bias[:] = float(np.log1p(own.lengths / 2).mean())
        profile = Profile(self.layout)
        for field in ordered:
            shares = profile.root_shares(
                sample.codes[:, field], sample.offsets, field, 2
            ).to_dense()
            axes, _ = principal_axes(shares - shares.mean(0), PAIR_AXES, rng)
            axes /= (shares.square().mean(0) @ axes.square()).sqrt() * len(ordered) ** 0.5
            axes = pad(axes, (0, PAIR_AXES - axes.shape[1]))
            self.pairs.append((profile.columns(self.data.codes[:, field], field, 2), axes))

    def loss(
        self, states: Tensor, events: np.ndarray, rng: np.random.Generator, training: bool
    ) -> Tensor:
        """`events` are the rows of the data that the states have just read."""
        data = self.data
        picked = rng.permutation(len(events))[:STATES]
        states = Lookup(states[:, : self.hidden], picked).gather()
        events = events[picked]
        states = dropout(states, DROPOUT, rng if training else None)
        lasts = data.offsets[data.owners[events] + 1] - 1
        to_come = np.log1p([lasts - events, self.moments[lasts] - self.moments[events]]).T
        loss = mse_loss(self.counts(states), to_device(to_come.astype(np.float32), states.device))
        if self.pairs:
            steps = torch.stack([axes[columns[events]] for columns, axes in self.pairs])
            loss = loss + PAIR_WEIGHT * mse_loss(
                self.pair(states), to_device(steps.sum(0), states.device)
            )
        going = np.flatnonzero(events < lasts)
        states = Lookup(states, going).gather()
        nexts = events[going] + 1
        reach = np.minimum(lasts[going] + 1 - nexts, max(4, round(HORIZON * self.layout.length)))
        ahead = self.next.loss(states, data, nexts, rng)
        ahead = ahead + self.later.loss(states, data, nexts + rng.integers(reach), rng)
        return loss + ahead / max(len(going), 1)

    def directions(self) -> Tensor:
        """The weights (hidden, forecasts) that read counts and numbers from a state."""
        numbers = [head.numbers.weight[: self.layout.decoded] for head in (self.next, self.later)]
        return torch.cat([self.counts.weight, *numbers]).detach().T.cpu()

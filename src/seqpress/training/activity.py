"""A log labels itself: cut it at earlier moments, and learn what followed."""

from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from seqpress.embedding.named import Forecast, NamedFeatures, features_of
from seqpress.inputs.name_hints import is_amount
from seqpress.inputs.named_tables import qualified
from seqpress.nn.weights import seeded
from seqpress.preprocessing.events import EventPreprocessor
from seqpress.ragged import AGE, GAP, RaggedDict, unscaled_name
from seqpress.training.checkpoints import CheckpointCallback
from seqpress.training.loop import TrainConfig, train_on_split
from seqpress.training.named_pool import BASICS, DURATIONS
from seqpress.training.pca import LIMIT

EXAMPLES = 16_384
EVENTS = 2_000_000  # in all examples together
FEWEST = 100  # entities
FILTERED = 5  # the highest minimum of events that is taken for a filter on the log
EARLIEST = 0.9  # of the span: how far back a cut-off may lie
TAIL = 0.001  # of each feature's values, beyond which the forecast does not extrapolate
LATE = 6  # the power that draws cut-offs towards the end, where the future is most alike
AMOUNTS = 8
HIDDEN = 32
TOTAL_WEIGHT = 0.2  # of the totals' loss, beside that of being active
RARE = 0.02  # a share of active or of silent entities that leaves nothing to forecast
SKILL = 0.55  # the least AUC
TRAINING = TrainConfig(
    steps=300, batch_size=256, learning_rate=0.01, weight_decay=0.3, validate_every=50
)


class NoForecast(Exception):
    """Says why."""


class Total(NamedTuple):
    table: str
    number: int
    name: str


class Examples(NamedTuple):
    inputs: np.ndarray
    totals: np.ndarray  # (examples, outputs): the events, then each amount
    recency: np.ndarray
    entities: np.ndarray  # ascending


def in_words(days: float) -> str:
    return f"{days:g} days" if days >= 2 else f"{days * 24:g} hours"


def default_horizon(span: float) -> float:
    """The longest round duration within a quarter of the span, in days."""
    return max((days for days, _ in DURATIONS.values() if days <= span / 4), default=span / 4)


def _counts(inputs: RaggedDict) -> np.ndarray:
    """(entities, 2): the events, and the distinct times, summed over the tables."""
    counts = np.zeros((len(inputs), 2))
    for events in inputs.by_name.values():
        later_times = np.bincount(events.owners, ~np.isnan(events.numbers[:, GAP]), len(events))
        counts += np.c_[events.lengths, later_times + (events.lengths > 0)]
    return counts


class Heads(nn.Module):
    """Two small networks, whose outputs are averaged: one reads the basics alone, and one all.

    The second learns more, and the first holds up better when the times change.
    """

    def __init__(self, blocks: list[NamedFeatures], outputs: int) -> None:
        super().__init__()
        is_basic = torch.cat([torch.arange(block.width) < BASICS for block in blocks])
        self.masks = torch.stack([is_basic, torch.ones_like(is_basic)]).float()[:, None]
        inputs = len(is_basic)
        self.hidden = nn.Parameter(
            torch.randn(2, inputs, HIDDEN) / self.masks.sum(2, True).sqrt() / 2
        )
        self.hidden_bias = nn.Parameter(torch.randn(2, 1, HIDDEN) / 2)
        self.direct = nn.Parameter(torch.zeros(2, inputs, outputs))
        self.output = nn.Parameter(torch.zeros(2, HIDDEN, outputs))
        self.output_bias = nn.Parameter(torch.zeros(2, 1, outputs))

    def forward(self, x: Tensor) -> Tensor:
        """(examples, inputs) -> (2, examples, outputs)"""
        x = x * self.masks
        units = (x @ self.hidden + self.hidden_bias).tanh()
        return x @ self.direct + units @ self.output + self.output_bias

    def merged(self) -> dict[str, np.ndarray]:
        """As one network of twice the width."""
        weights = {
            "hidden": (self.hidden.mT * self.masks).flatten(0, 1),
            "hidden_bias": self.hidden_bias.flatten(),
            "output": torch.cat([(self.direct * self.masks.mT).sum(0), *self.output]).T / 2,
            "output_bias": self.output_bias.mean(0)[0],
        }
        return {name: np.ascontiguousarray(x.numpy(force=True)) for name, x in weights.items()}


class ActivityFit:
    def __init__(
        self,
        tables: dict[str, EventPreprocessor],
        inputs: RaggedDict,
        horizon: float | None,
        rng: np.random.Generator,
    ) -> None:
        """`tables` are those whose times are dates. `horizon` is in days."""
        self.rng = rng
        self.inputs = RaggedDict({x: inputs[x] for x in map(unscaled_name, tables)})
        self.amounts = [
            Total(unscaled_name(name), i, qualified(name, f"{field.name}_sum", "_"))
            for name, table in tables.items()
            for i, field in enumerate(table.fields.numbers)
            if is_amount(field.name) and field.within is None
        ][:AMOUNTS]
        self.tenure = np.fmax.reduce(self._ages(self.inputs, last=False))
        # A cut-off long after the last event is no sign that everybody has left.
        self.end = float(np.nanmin(self._ages(self.inputs, last=True)))
        self.span = float(np.quantile(self.tenure, 0.995)) - self.end
        self.fewest = _counts(self.inputs).min(0).clip(max=FILTERED)
        self.horizon = horizon or default_horizon(self.span)

    @staticmethod
    def _ages(inputs: RaggedDict, last: bool) -> np.ndarray:
        """(tables, entities): of the first or the last event; NaN without one."""
        ages = np.full((len(inputs.by_name), len(inputs)), np.nan)
        for own, events in zip(ages, inputs.by_name.values(), strict=True):
            present = events.lengths > 0
            rows = events.offsets[1:] - 1 if last else events.offsets[:-1]
            own[present] = events.numbers[rows[present], AGE]
        return ages

    def _examples(self, blocks: list[NamedFeatures], nearest: float, farthest: float) -> Examples:
        """Entities as they were, each at a cut-off between so many days before the end."""
        count = 2 * EXAMPLES if farthest > nearest else len(self.tenure)
        entities = np.arange(count) % len(self.tenure)
        shifts = self.end + nearest + (farthest - nearest) * self.rng.random(count) ** LATE
        known = np.flatnonzero(self.tenure[entities] > shifts)
        lengths = np.sum([x.lengths for x in self.inputs.by_name.values()], axis=0)
        room = max(lengths[entities[known]].cumsum().searchsorted(EVENTS), FEWEST)
        known = known[: min(room, EXAMPLES)]
        known = known[np.argsort(entities[known], kind="stable")]

        whole = self.inputs.take(entities[known])
        totals = np.zeros((len(known), 1 + len(self.amounts)))
        past = {}
        for name, events in whole.by_name.items():
            ages = events.numbers[:, AGE] - shifts[known][events.owners].astype(np.float32)
            ahead = np.flatnonzero((ages <= 0) & (ages > -self.horizon))
            totals[:, 0] += np.bincount(events.owners[ahead], minlength=len(known))
            for column, amount in enumerate(self.amounts, 1):
                if amount.table == name:
                    values = np.nan_to_num(events.numbers[ahead, amount.number])
                    totals[:, column] = np.bincount(events.owners[ahead], values, len(known))
            events.numbers[:, AGE] = ages
            past[name] = events.keep(ages > 0)
        # In a log of repeat customers, whoever has come once is sure to come again.
        fair = np.flatnonzero((_counts(RaggedDict(past)) >= self.fewest).all(1))
        if len(np.unique(entities[known][fair])) < FEWEST:
            raise NoForecast(f"fewer than {FEWEST} entities have events early enough to learn from")
        histories = RaggedDict(past).take(fair)
        return Examples(
            inputs=features_of(blocks, histories),
            totals=totals[fair].clip(min=0),
            recency=np.fmin.reduce(self._ages(histories, last=True)),
            entities=entities[known][fair],
        )

    def _train(self, examples: Examples, blocks: list[NamedFeatures]) -> dict[str, Any]:
        """The parameters of a `Forecast`. Other entities than it trains on decide when it stops."""
        x = torch.from_numpy(examples.inputs)
        is_active = examples.totals[:, 0] > 0
        if not is_active.any():
            raise NoForecast("no entity came back after an earlier cut-off")
        totals = examples.totals.clip(max=np.quantile(examples.totals[is_active], 0.999, axis=0))
        scale = totals[is_active].mean(0).clip(min=1e-30)
        targets = torch.from_numpy(totals / scale).float()
        active = torch.from_numpy(is_active).float()
        with seeded(int(self.rng.integers(2**63))):
            heads = Heads(blocks, outputs=1 + len(scale))
        heads.output_bias.data[..., 0] = active.mean().logit(1e-3)

        def loss(rows: np.ndarray, *_: Any) -> Tensor:
            own = torch.from_numpy(rows)
            values = heads(x[own])
            logarithms = values[..., 1:].clamp(max=10)
            poisson = (logarithms.exp() - targets[own] * logarithms).mean(2) * active[own]
            entropy = binary_cross_entropy_with_logits(values[..., 0], active[own].expand(2, -1))
            return entropy + TOTAL_WEIGHT * poisson.mean()

        split = int(examples.entities.searchsorted(examples.entities[len(x) * 7 // 8])) or len(x)
        callback = CheckpointCallback(verbose=False)
        train_on_split("forecast", heads, loss, split, len(x), TRAINING, self.rng, callback)
        return heads.merged() | {
            "bounds": np.quantile(examples.inputs, [TAIL, 1 - TAIL], axis=0).astype(np.float32),
            "largest": float(np.log(max(float(targets.max()), 1.0))),
            "scale": np.r_[1.0, scale],
        }

    def _check(self, blocks: list[NamedFeatures]) -> str:
        """Learn from all but the last stretch, and forecast that."""
        last = self._examples(blocks, self.horizon, self.horizon)
        active = last.totals[:, 0] > 0
        stretch = f"the last {in_words(self.horizon)}"
        if not RARE <= active.mean() <= 1 - RARE:
            raise NoForecast(
                f"{active.mean():.1%} of the earlier entities were active in {stretch}"
            )
        by_recency = roc_auc_score(active, -last.recency)
        if by_recency < 0.45:
            raise NoForecast(
                "the longer an entity was silent, the likelier it came back, as in a log that "
                "holds only recently active entities"
            )
        earlier = self._examples(blocks, 2 * self.horizon, EARLIEST * self.span)
        logits = Forecast(**self._train(earlier, blocks)).logarithms(last.inputs)[:, 0]
        auc = roc_auc_score(active, logits)
        if auc < SKILL:
            raise NoForecast(f"it could not tell who was active in {stretch} (AUC {auc:.2f})")
        expected = torch.from_numpy(logits).sigmoid().numpy()
        tenths = np.array_split(np.argsort(expected), 10)
        error = np.mean([abs(expected[x].mean() - active[x].mean()) for x in tenths])
        return (
            f"Forecast of any event within {in_words(self.horizon)}, checked on {stretch}: AUC "
            f"{auc:.3f}, where recency alone gives {by_recency:.3f}. It expected "
            f"{expected.mean():.1%} of {len(active):,} entities to be active, and "
            f"{active.mean():.1%} were; the calibration error is {error:.3f}."
        )

    def fit(self, blocks: list[NamedFeatures], width: int) -> tuple[Forecast, str]:
        """A forecast whose first `width` outputs join the vector, and how it did in its check."""
        if 2 * self.horizon >= 0.9 * EARLIEST * self.span:
            raise NoForecast(
                f"the events span {in_words(round(self.span, 1))}, too little to learn and check "
                f"a horizon of {in_words(self.horizon)}"
            )
        note = self._check(blocks)
        examples = self._examples(blocks, self.horizon, EARLIEST * self.span)
        within = f"within {in_words(self.horizon)}"
        outputs = ["active", "events", *(amount.name for amount in self.amounts)]
        meanings = [f"chance of any event {within}", *(f"{x} {within}" for x in outputs[1:])]
        columns = [
            {"name": f"forecast_{name}", "meaning": f"forecast: {meaning}"}
            for name, meaning in zip(outputs, meanings, strict=True)
        ]
        block = Forecast(
            blocks[0].table,
            **self._train(examples, blocks),
            features={block.table: block.parameters for block in blocks},
            outputs=outputs,
            columns=columns[:width],
            horizon=self.horizon,
        )
        values = block.logarithms(features_of(blocks, self.inputs))[:, :width]
        scales = {"mean": values.mean(0), "deviation": values.std(0).clip(min=1e-3), "limit": LIMIT}
        return block.replaced(**scales), note

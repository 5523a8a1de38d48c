"""The one training loop. It knows nothing of the model but its parameters and two losses."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np
import torch
from torch import Tensor, nn

from seqpress.errors import SeqpressError

WARM_UP = 10  # steps
STAND_INS, VALIDATION_BATCH = 512, 256

# The loss of some examples. The generator draws their noise; the flag is true while training.
Loss = Callable[[np.ndarray, np.random.Generator, bool], Tensor]


@dataclass(frozen=True)
class Plan:
    """Training ends at the first of the three limits that is set, or when patience runs out."""

    steps: int | None
    epochs: float | None
    seconds: float | None
    batch_size: int
    optimizer: str
    learning_rate: float
    weight_decay: float
    clip_norm: float | None
    validate_every: int
    patience: int | None

    def total_steps(self, examples: int) -> int | None:
        limits = [] if self.steps is None else [self.steps]
        if self.epochs is not None:
            limits.append(math.ceil(self.epochs * math.ceil(examples / self.batch_size)))
        return min(limits, default=None)

    def split(self, share: float, examples: int) -> tuple[Self, Self]:
        """Two plans that together keep to this one's budget; the first has `share` of it."""
        steps, seconds = self.total_steps(examples), self.seconds
        first = None if steps is None else math.ceil(steps * share)
        second = None if steps is None else steps - math.ceil(steps * share)
        return (
            replace(self, steps=first, epochs=None, seconds=seconds and seconds * share),
            replace(self, steps=second, epochs=None, seconds=seconds and seconds * (1 - share)),
        )


class Record(NamedTuple):
    stage: str
    step: int
    train_loss: float | None  # the mean since the record before; None at step 0
    validation_loss: float


class Observer(Protocol):
    def advanced(self, done: float) -> None:
        """After every step, with the share of the stage's budget that is spent."""

    def validated(self, record: Record) -> None: ...


def _batches(examples: int, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    while True:
        yield from np.array_split(rng.permutation(examples), math.ceil(examples / size))


def _optimizer(parameters: list[nn.Parameter], plan: Plan) -> torch.optim.Optimizer:
    kind = torch.optim.AdamW if plan.optimizer == "adam" else torch.optim.SGD
    return kind(parameters, lr=plan.learning_rate, weight_decay=plan.weight_decay, fused=True)


def _finite(value: float, step: int) -> float:
    if not math.isfinite(value):
        raise SeqpressError(
            f"The loss was no longer finite by step {step}, so no model was kept. "
            "Lower learning_rate, or set clip_norm."
        )
    return value


@torch.enable_grad()
def train(
    stage: str, module: nn.Module, loss: Callable[[np.ndarray], Tensor],
    validation_loss: Callable[[], Tensor], examples: int, plan: Plan, rng: np.random.Generator,
    observer: Observer,
) -> None:  # fmt: skip
    """Minimise `loss` over batches of example indices; leave `module` at its best validation."""
    parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
    optimizer, total = _optimizer(parameters, plan), plan.total_steps(examples)
    best, best_weights, stale = math.inf, [], 0
    recent: list[Tensor] = []  # read only at validation, so that a GPU never waits for the host
    cooling = False  # a high rate hides progress, so it is wound down before an early stop
    done, started = float(total == 0), None

    for step, batch in enumerate(_batches(examples, plan.batch_size, rng)):
        if step % plan.validate_every == 0 or done >= 1:
            with torch.no_grad():
                trained = _finite(torch.stack(recent).mean().item(), step) if recent else None
                score = _finite(validation_loss().item(), step)
            observer.validated(Record(stage, step, trained, score))
            recent, stale = [], stale + 1
            if score < best:
                best, best_weights, stale = score, [p.detach().clone() for p in parameters], 0
            if done >= 1 or cooling:
                break
            cooling = stale == plan.patience

        rate = plan.learning_rate * min((step + 1) / WARM_UP, 1, 2 * (1 - done) + 0.02)
        if cooling:
            rate *= 1 - step % plan.validate_every / plan.validate_every
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        value = loss(batch)
        value.backward()
        if plan.clip_norm is not None:
            nn.utils.clip_grad_norm_(parameters, plan.clip_norm, foreach=True)
        optimizer.step()
        recent.append(value.detach())

        started = started or time.monotonic()  # after the first step, which may compile kernels
        done = (step + 1) / total if total else 0.0
        if plan.seconds is not None:
            done = max(done, (time.monotonic() - started) / plan.seconds)
        observer.advanced(min(done, 1.0))

    optimizer.zero_grad()
    with torch.no_grad():
        for parameter, weights in zip(parameters, best_weights, strict=True):
            parameter.copy_(weights)


def train_on_split(
    stage: str, module: nn.Module, loss: Loss, split: int, examples: int, plan: Plan,
    rng: np.random.Generator, observer: Observer,
) -> None:  # fmt: skip
    """Train on the examples before `split`. If none come after it, the first ones validate."""
    held_out = np.arange(split, examples) if split < examples else np.arange(min(split, STAND_INS))
    parts = np.array_split(held_out, math.ceil(len(held_out) / VALIDATION_BATCH))

    def validation_loss() -> Tensor:
        same_noise = np.random.default_rng(0)
        return torch.stack([loss(part, same_noise, False) for part in parts]).mean()

    train(stage, module, lambda x: loss(x, rng, True), validation_loss, split, plan, rng, observer)

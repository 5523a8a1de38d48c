"""The one training loop. It knows nothing of the model but its parameters and two losses."""

import math
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import torch
from torch import Tensor, nn

from seqpress.errors import SeqpressError

WARM_UP = 10  # steps
STAND_INS = 512
VALIDATION_BATCH = 256

State = dict[str, Any]
# The loss of some examples. The generator draws their noise; the flag is true while training.
Loss = Callable[[np.ndarray, np.random.Generator, bool], Tensor]


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """Training ends at the first of the three limits that is set, or when patience runs out."""

    steps: int | None
    epochs: float | None = None
    seconds: float | None = None
    batch_size: int = 64
    optimizer: str = "adam"
    learning_rate: float = 0.001
    weight_decay: float = 0.0
    clip_norm: float | None = 1.0
    validate_every: int = 100
    patience: int | None = None

    def total_steps(self, examples: int) -> int | None:
        limits = [] if self.steps is None else [self.steps]
        if self.epochs is not None:
            limits.append(math.ceil(self.epochs * math.ceil(examples / self.batch_size)))
        return min(limits, default=None)

    def split(self, share: float, examples: int) -> tuple[Self, Self]:
        """Two configs that together keep to this one's budget; the first has `share` of it."""
        steps = self.total_steps(examples)
        seconds = self.seconds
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


class Callback(Protocol):
    @property
    def stopping(self) -> bool:
        """True once the user has asked for training to end."""

    def resumed(self, stage: str) -> State | None:
        """What `reached` was last given for this stage, in the run that this one continues."""

    def advanced(self, done: float) -> None:
        """After every step, with the share of the stage's budget that is spent."""

    def reached(self, record: Record, state: Callable[[], State], last: bool) -> None:
        """After every validation. The state is JSON values and arrays."""


@dataclass
class Progress:
    step: int = 0
    done: float = 0.0  # the share of the budget that is spent
    best: float = sys.float_info.max
    stale: int = 0  # validations since the best
    cooling: bool = False  # a high rate hides progress, so it is wound down before an early stop
    over: bool = False


def _optimizer(parameters: list[nn.Parameter], config: TrainConfig) -> torch.optim.Optimizer:
    kind = torch.optim.AdamW if config.optimizer == "adam" else torch.optim.SGD
    return kind(parameters, lr=config.learning_rate, weight_decay=config.weight_decay, fused=True)


def _finite(value: float, step: int) -> float:
    if not math.isfinite(value):
        raise SeqpressError(
            f"The loss was no longer finite by step {step}, so no model was kept. "
            "Lower learning_rate, or set clip_norm."
        )
    return value


def _arrays(tensors: Iterable[Tensor]) -> list[np.ndarray]:
    return [tensor.detach().cpu().numpy().copy() for tensor in tensors]


class Trainer:
    """Minimises a loss over batches of example indices, and ends at the best validation."""

    def __init__(
        self, module: nn.Module, examples: int, config: TrainConfig, rng: np.random.Generator
    ) -> None:
        self.examples = examples
        self.config = config
        self.rng = rng
        self.parameters = [
            parameter for parameter in module.parameters() if parameter.requires_grad
        ]
        self.optimizer = _optimizer(self.parameters, config)
        self.total = config.total_steps(examples)
        self.progress = Progress(done=float(self.total == 0))
        self.order = rng.permutation(examples)
        self.best_weights: list[Tensor] = []

    def state(self) -> State:
        moments = self.optimizer.state_dict()["state"]
        return {
            "progress": asdict(self.progress),
            "order": self.order,
            "generator": self.rng.bit_generator.state,
            "weights": _arrays(self.parameters * (not self.progress.over)),
            "best_weights": _arrays(self.best_weights),
            "moments": [
                (i, list(x), _arrays(x.values()))
                for i, x in moments.items()
                if not self.progress.over
            ],
        }

    def resume(self, state: State) -> None:
        self.progress = Progress(**state["progress"])
        self.order = state["order"]
        self.rng.bit_generator.state = state["generator"]
        self.best_weights = [torch.tensor(x) for x in state["best_weights"]]
        self._assign(map(torch.tensor, state["weights"]))
        moments = {
            i: dict(zip(keys, map(torch.tensor, x), strict=True)) for i, keys, x in state["moments"]
        }
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})

    @torch.no_grad()
    def _assign(self, weights: Iterable[Tensor]) -> None:
        for parameter, values in zip(self.parameters, weights, strict=False):
            parameter.copy_(values)

    def _judge(self, score: float, stopping: bool) -> None:
        progress = self.progress
        progress.stale += 1
        if score < progress.best:
            progress.best = score
            progress.stale = 0
            self.best_weights = [parameter.detach().clone() for parameter in self.parameters]
        progress.over = progress.done >= 1 or progress.cooling or stopping
        progress.cooling = progress.stale == self.config.patience

    def _step(self, loss: Callable[[np.ndarray], Tensor]) -> Tensor:
        config = self.config
        progress = self.progress
        rate = config.learning_rate * min(
            (progress.step + 1) / WARM_UP, 1, 2 * (1 - progress.done) + 0.02
        )
        if progress.cooling:
            rate *= 1 - progress.step % config.validate_every / config.validate_every
        self.optimizer.param_groups[0]["lr"] = rate

        batches = math.ceil(self.examples / config.batch_size)
        index = progress.step % batches
        (size, larger) = divmod(self.examples, batches)
        value = loss(self.order[index * size + min(index, larger) :][: size + (index < larger)])
        value.backward()
        if config.clip_norm is not None:
            nn.utils.clip_grad_norm_(self.parameters, config.clip_norm, foreach=True)
        self.optimizer.step()
        self.optimizer.zero_grad()
        progress.step += 1
        if index == batches - 1:
            self.order = self.rng.permutation(self.examples)
        return value.detach()

    @torch.enable_grad()
    def run(
        self,
        stage: str,
        loss: Callable[[np.ndarray], Tensor],
        validation_loss: Callable[[], Tensor],
        callback: Callback,
    ) -> None:
        recent: list[Tensor] = []  # read only at validation, so that a GPU need not wait each step

        @torch.no_grad()
        def validate() -> None:
            step = self.progress.step
            trained = _finite(torch.stack(recent).mean().item(), step) if recent else None
            record = Record(stage, step, trained, _finite(validation_loss().item(), step))
            recent.clear()
            self._judge(record.validation_loss, callback.stopping)
            callback.reached(record, self.state, self.progress.over)

        if state := callback.resumed(stage):
            self.resume(state)
        else:
            validate()
        progress = self.progress
        seconds = self.config.seconds
        started = None
        while not progress.over:
            recent.append(self._step(loss))
            # The clock starts after the first step, which may compile kernels.
            started = started or time.monotonic() - progress.done * (seconds or 0)
            progress.done = progress.step / self.total if self.total else 0.0
            if seconds is not None:
                progress.done = max(progress.done, (time.monotonic() - started) / seconds)
            callback.advanced(min(progress.done, 1.0))
            if (
                progress.step % self.config.validate_every == 0
                or progress.done >= 1
                or callback.stopping
            ):
                validate()
        self._assign(self.best_weights)


def train_on_split(
    stage: str,
    module: nn.Module,
    loss: Loss,
    split: int,
    examples: int,
    config: TrainConfig,
    rng: np.random.Generator,
    callback: Callback,
) -> None:
    """Train on the examples before `split`. If none come after it, the first ones validate."""
    held_out = np.arange(split, examples) if split < examples else np.arange(min(split, STAND_INS))
    parts = np.array_split(held_out, math.ceil(len(held_out) / VALIDATION_BATCH))

    def validation_loss() -> Tensor:
        same_noise = np.random.default_rng(0)
        return torch.stack([loss(part, same_noise, False) for part in parts]).mean()

    trainer = Trainer(module, split, config, rng)
    trainer.run(stage, lambda rows: loss(rows, rng, True), validation_loss, callback)

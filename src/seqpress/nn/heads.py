"""From decoder states to fields: one loss and one prediction per field."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import (
    binary_cross_entropy_with_logits,
    cross_entropy,
    embedding,
    linear,
    pad,
)

from seqpress.kernels import softmax, threads
from seqpress.kernels.runtime import aligned
from seqpress.kernels.simd import LANES, PANEL
from seqpress.nn.config import EXACT, SequenceConfig
from seqpress.nn.layers import stored_linear, to_device
from seqpress.ragged import Layout, Ragged

NEGATIVES = 256
LOGITS = 2**20  # that are held at once,
FEWEST = 128  # unless that is fewer events


def _suits_kernel(states: Tensor) -> bool:
    return states.is_cpu and not torch.is_grad_enabled() and len(states) >= LANES


def _choose(states: Tensor, weight: Tensor, prior: Tensor, given: Tensor) -> tuple[Tensor, Tensor]:
    """The likeliest codes, and the log probabilities of the `given` ones, or else of those."""
    (events, width) = states.shape
    workers = threads.workers(len(states) // PANEL)
    head = softmax.Head(weight.numpy(force=True).ravel(), prior.numpy())
    totals, lags = np.zeros((2, events), np.float32)
    out = softmax.Choices(np.empty(events, np.int64), totals, given.contiguous().numpy(), lags)
    scratch = aligned(workers, softmax.STATES + width * PANEL)
    threads.run(softmax.choose, workers, states.contiguous().numpy(force=True), head, out, scratch)
    log_shares = -np.log(totals) - (lags if len(given) else 0)
    return torch.from_numpy(out.codes), torch.from_numpy(log_shares)


class CategoryHead(nn.Module):
    """A softmax that starts at the categories' frequencies, and is sampled if they are many."""

    prior: Tensor

    def __init__(self, hidden: int, size: int, rank: int | None) -> None:
        super().__init__()
        self.narrowing = nn.Linear(hidden, rank) if rank else None
        self.weight = nn.Parameter(torch.randn(size, rank or hidden) * 0.02)
        self.register_buffer("prior", torch.zeros(size))
        self._events = max(LOGITS // size, FEWEST)

    def stored(self) -> dict[str, Any]:
        narrowing = stored_linear(self.narrowing)
        return {"narrowing": narrowing, "weight": self.weight, "prior": self.prior}

    def prepare(self, codes: np.ndarray, never_logit: float) -> None:
        shares = torch.from_numpy(np.bincount(codes, minlength=len(self.prior)) / len(codes))
        self.prior[:] = shares.log().clamp(min=never_logit)

    def narrow(self, states: Tensor) -> Tensor:
        return self.narrowing(states) if self.narrowing else states

    def _logits(self, states: Tensor) -> Iterator[Tensor]:
        """For a few events at a time."""
        return (linear(part, self.weight, self.prior) for part in states.split(self._events))

    def loss(self, states: Tensor, codes: Tensor, rng: np.random.Generator | None) -> Tensor:
        """Cross-entropy per event; with `rng`, a large vocabulary's is estimated from a sample."""
        size = len(self.prior)
        states = self.narrow(states)
        if rng is None or size <= EXACT:
            if _suits_kernel(states):
                return -_choose(states, self.weight, self.prior, codes)[1]
            parts = zip(self._logits(states), codes.split(self._events), strict=True)
            return torch.cat([cross_entropy(x, y, reduction="none") for x, y in parts])
        # Rare categories are drawn more often than they occur, and each logit is corrected by the
        # number of draws that its category can expect.
        log_draws = (self.prior / 2).log_softmax(0) + float(np.log(NEGATIVES))
        offset = self.prior - log_draws
        points = torch.arange(NEGATIVES, device=states.device).float() + rng.random()
        rivals = torch.searchsorted(log_draws.exp().cumsum(0), points).clamp(max=size - 1)
        right = (states * embedding(codes, self.weight)).sum(1) + self.prior[codes]
        wrong = linear(states, embedding(rivals, self.weight), offset[rivals])
        wrong = wrong.masked_fill(rivals == codes[:, None], -torch.inf)
        return cross_entropy(
            torch.cat([right[:, None], wrong], 1), torch.zeros_like(codes), reduction="none"
        )

    def predict(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """The likeliest code's probability, and that code."""
        if _suits_kernel(states := self.narrow(states)):
            codes, log_shares = _choose(states, self.weight, self.prior, torch.arange(0))
            return log_shares.exp(), codes
        best = [logits.softmax(1).max(1) for logits in self._logits(states)]
        return torch.cat([b.values for b in best]), torch.cat([b.indices for b in best])


class CategoryHeads(nn.Module):
    """A head for each of some category fields."""

    def __init__(
        self, layout: Layout, config: SequenceConfig, hidden: int, fields: Iterable[int]
    ) -> None:
        super().__init__()
        self.never_logit = config.never_logit
        self.by_field = {
            field: CategoryHead(hidden, layout.categories[field], config.head_ranks[field])
            for field in fields
        }
        self.heads = nn.ModuleList(self.by_field.values())

    def prepare(self, data: Ragged) -> None:
        for field, head in self.by_field.items():
            head.prepare(data.codes[:, field], self.never_logit)

    def losses(
        self, states: Tensor, codes: np.ndarray, rng: np.random.Generator | None
    ) -> list[Tensor]:
        """For each of the fields, its loss per event."""
        truth = to_device(codes, states.device).long()
        return [head.loss(states, truth[:, field], rng) for field, head in self.by_field.items()]


def squared_errors(guess: Tensor, truth: Tensor) -> Tensor:
    """Zero where the truth is missing."""
    return (guess - truth.nan_to_num(0.0)).masked_fill(truth.isnan(), 0).square()


class Heads(nn.Module):
    missing_prior: Tensor

    def __init__(self, layout: Layout, config: SequenceConfig) -> None:
        super().__init__()
        hidden = config.decoder_hidden_size
        self.categories = CategoryHeads(layout, config, hidden, range(len(layout.categories)))
        self.values = layout.values
        self.decoded = layout.decoded
        self.never_logit = config.never_logit
        # The numbers, then the logits of each number field being missing.
        self.weight = nn.Parameter(torch.randn(self.decoded + self.values, hidden) * 0.02)
        self.bias = nn.Parameter(torch.zeros(self.decoded + self.values))
        self.register_buffer("missing_prior", torch.zeros(self.values))

    def stored(self) -> dict[str, Any]:
        return {
            "categories": [head.stored() for head in self._category_heads()],
            "weight": self.weight,
            "bias": self.bias,
            "missing_prior": self.missing_prior,
        }

    def _category_heads(self) -> list[CategoryHead]:
        return list(self.categories.by_field.values())

    def prepare(self, data: Ragged) -> None:
        self.categories.prepare(data)
        missing = torch.from_numpy(np.isnan(data.numbers[:, : self.values]).mean(0))
        self.missing_prior[:] = missing.logit().clamp(self.never_logit, -self.never_logit)

    @torch.no_grad()
    def silence_values(self) -> None:
        """Predict zero for every number field, as the start of learning a correction."""
        self.weight[: self.values] = self.bias[: self.values] = 0

    def numbers(self, states: Tensor) -> tuple[Tensor, Tensor]:
        out = linear(states, self.weight, self.bias)
        return out[:, : self.decoded], out[:, self.decoded :] + self.missing_prior

    def loss(self, states: Tensor, truth: Ragged, rng: np.random.Generator | None) -> Tensor:
        """(events, fields): the loss of each number, of the gap, then of each category."""
        target = to_device(truth.numbers[:, : self.decoded], states.device)
        numbers, missing = self.numbers(states)
        flags = target[:, : self.values].isnan().float()
        flag_losses = binary_cross_entropy_with_logits(missing, flags, reduction="none")
        flag_losses = flag_losses * (self.missing_prior > self.never_logit)
        losses = squared_errors(numbers, target) + pad(flag_losses, (0, self.decoded - self.values))
        return torch.column_stack([losses, *self.categories.losses(states, truth.codes, rng)])

    def usual_losses(self) -> Tensor:
        """What each field costs with nothing amiss: for a category, its entropy."""
        entropies = [-(head.prior.exp() @ head.prior).item() for head in self._category_heads()]
        return torch.tensor([0.0] * self.decoded + entropies, dtype=torch.float32)

    def predict(self, states: Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Codes, their probabilities, and numbers with NaN where one is likely missing."""
        numbers, missing = self.numbers(states)
        numbers[:, : self.values][missing > 0] = torch.nan
        codes = np.empty((len(states), len(self.categories.by_field)), np.int32)
        confidence = np.empty(codes.shape, np.float32)
        for field, head in enumerate(self._category_heads()):
            confidence[:, field], codes[:, field] = (x.cpu().numpy() for x in head.predict(states))
        return codes, confidence, numbers.cpu().numpy()

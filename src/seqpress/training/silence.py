"""What teaches the encoder about churn: after an event and some silence, does another follow?"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from seqpress.nn.layers import TORCH, to_device
from seqpress.ragged import Ragged

CUTOFFS = 256  # in one step
WEIGHT = 4.0


class SilenceHead(nn.Module):
    """The state knows nothing of the cut-off, so the silence enters here. This is not stored."""

    def __init__(self, data: Ragged, ages: np.ndarray, horizon: float, hidden: int) -> None:
        super().__init__()
        self.horizon = horizon
        self.hidden = hidden
        self.waits = -np.diff(ages, append=0)  # until each event's successor
        self.waits[data.offsets[1:] - 1] = np.inf
        # A cut-off after an event must leave a whole horizon before the end of the data.
        self.room = np.minimum(self.waits, ages - horizon).clip(min=0).astype(np.float64)
        self.read_out = nn.Linear(hidden, 2)  # a level, and how it falls with the silence

    def loss(self, states: Tensor, events: np.ndarray, rng: np.random.Generator) -> Tensor:
        """`events` are the rows of the data that the states have just read."""
        room = self.room[events]
        if not room.any():
            return states.new_zeros(())
        picked = rng.choice(len(events), CUTOFFS, p=room / room.sum())
        silence = room[picked] * rng.random(CUTOFFS)
        active = self.waits[events[picked]] - silence < self.horizon
        terms = np.c_[np.ones(CUTOFFS), np.log1p(4 * silence / self.horizon)].astype(np.float32)
        factors = self.read_out(TORCH.gather(states[:, : self.hidden], picked))
        logits = (factors * to_device(terms, states.device)).sum(1)
        targets = to_device(active, states.device).to(torch.float32)
        return WEIGHT * binary_cross_entropy_with_logits(logits, targets)

"""Bring a model of an earlier format to the present one, with its results unchanged."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqpress.model.sequence import SequenceModel


def upgrade_state(content: dict[str, Any]) -> None:
    if content["format"] >= 3 or content["estimator"] != "SequenceAutoencoder":
        return
    state = content["state"]
    if content["format"] == 1:
        state["labelled"] = np.zeros(0)
    # Every field had statistics for one category at least, whatever that cost.
    state["architecture"]["grouping_fields"] = len(state["schema"]["fields"]["categories"])


def upgrade_weights(content: dict[str, Any], network: Any, weights: dict[str, Tensor]) -> None:
    """Format 1 scores anomalies from the whole vector, and gives recent values no weight."""
    if content["format"] > 1 or not isinstance(network, SequenceModel):
        return
    weights.update(network.common.state_dict(prefix="common."))
    if network.bottleneck:
        for name in ("bottleneck.mean", "bottleneck.limit", "bottleneck.weights"):
            stored = weights[name]
            at = len(stored) - len(network.sample.summary)
            zeros = stored.new_zeros(len(network.bottleneck.mean) - len(stored), *stored.shape[1:])
            weights[name] = torch.cat([stored[:at], zeros, stored[at:]])

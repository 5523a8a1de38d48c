"""Bring a model of an earlier format to the present one, with its results unchanged."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqpress.nn.sequence import SequenceModel

QUARTER_HOUR = 900 * 10**6  # microseconds
DAY = 96 * QUARTER_HOUR
NEWEST_PERCENT = -2.33  # as a normal score


def _ending(clock: dict[str, Any]) -> dict[str, Any]:
    """How the fitted data ended, as far as the quantiles of its events' ages tell."""
    calendar = clock["reading"]["calendar"]
    scaler = clock["scalers"]["age" if calendar else "time"]
    ages = scaler["knots"][0] if calendar else clock["end"] - scaler["knots"][0]
    normal_scores = scaler["levels"][0] * (1 if calendar else -1)
    ending = {
        "cutoff": None,
        "tolerance": 0.0,
        "limit": 0.0,
        "entities": None,
        "latest": np.zeros(0),
    }
    if ages.min() > 0:
        # The fit had an as_of, or else its sample lacked the last event. Only a round time tells
        # that it was the former, which excludes an event at that very moment too.
        end = clock["end"]
        is_round = calendar and end % QUARTER_HOUR == 0
        return ending | {"cutoff": end if is_round else np.nextafter(end, np.inf)}
    older = ages[(normal_scores > NEWEST_PERCENT) & (ages > 0)]
    tolerance = older.min() if len(older) else 0.0
    return ending | {"tolerance": tolerance, "limit": tolerance}


def _restate_parameters(parameters: dict[str, Any], state: dict[str, Any]) -> None:
    """The file has the parameters that were last set, which the fit may never have seen."""
    shape = state["architecture"]
    parameters["dim"] = shape["widths"][-1] if "widths" in shape else shape["dim"]
    if "schema" not in state:
        return
    clock = state["schema"]["clock"]
    if not clock or clock["lookback"] is None:
        parameters["lookback"] = None
    elif clock["reading"]["calendar"]:
        days, rest = divmod(clock["lookback"], DAY)
        parameters["lookback"] = f"{clock['lookback'] / 10**6:f}s" if rest else f"{days:.0f}d"
    else:
        parameters["lookback"] = clock["lookback"]


def upgrade_state(content: dict[str, Any]) -> None:
    if content["format"] >= 3:
        return
    state = content["state"]
    _restate_parameters(content["parameters"], state)
    if content["estimator"] == "TextAutoencoder":
        state["id_type"] = None
    if content["estimator"] != "SequenceAutoencoder":
        return
    if content["format"] == 1:
        state["labelled"] = np.zeros(0)
    # Every field had statistics for one category at least, whatever that cost.
    state["architecture"]["grouping_fields"] = len(state["schema"]["fields"]["categories"])
    if clock := state["schema"]["clock"]:
        clock["ending"] = _ending(clock)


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

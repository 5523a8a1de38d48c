"""Format 2's flat lists of weights, as format 3's trees and configs. Its constants are frozen."""

from itertools import count, takewhile
from typing import Any

import numpy as np

Stored = dict[str, Any]

CELL = {
    "input": "weight_ih_l0",
    "recurrent": "weight_hh_l0",
    "input_bias": "bias_ih_l0",
    "recurrent_bias": "bias_hh_l0",
}


def numbered(weights: Stored, pattern: str) -> list[np.ndarray]:
    names = takewhile(weights.__contains__, map(pattern.format, count()))
    return [weights[name] for name in names]


def _linear(weights: Stored, name: str) -> Stored | None:
    if f"{name}.weight" not in weights:
        return None
    return {"weight": weights[f"{name}.weight"], "bias": weights[f"{name}.bias"]}


def _events(weights: Stored, owner: str) -> Stored:
    return {
        "embeddings": numbered(weights, owner + ".events.tables.{}"),
        "factors": numbered(weights, owner + ".events.factors.{}"),
        "number_mix": weights.get(f"{owner}.events.mix.weight"),
    }


def _layers(weights: Stored, owner: str, directions: int) -> list[list[Stored]]:
    total = len(numbered(weights, owner + ".lstm.cells.{}.weight_ih_l0"))
    cells = [
        {name: weights[f"{owner}.lstm.cells.{i}.{old}"] for name, old in CELL.items()}
        for i in range(total)
    ]
    return [cells[i : i + directions] for i in range(0, total, directions)]


def encoder(weights: Stored, architecture: Stored) -> Stored:
    return {
        "events": _events(weights, "encoder"),
        "filter_mix": weights.get("encoder.filters.weight"),
        "layers": _layers(weights, "encoder", 1 + architecture["bidirectional"]),
    }


def _decoder(weights: Stored) -> Stored:
    priors = numbered(weights, "decoder.heads.categories.{}.prior")
    categories = [
        {
            "narrowing": _linear(weights, f"decoder.heads.categories.{i}.narrow"),
            "weight": weights[f"decoder.heads.categories.{i}.weight"],
            "prior": prior,
        }
        for i, prior in enumerate(priors)
    ]
    heads = {name: weights[f"decoder.heads.{name}"] for name in ("weight", "bias", "missing_prior")}
    return {
        "events": _events(weights, "decoder"),
        "layers": _layers(weights, "decoder", directions=1),
        "heads": heads | {"categories": categories},
        "direct": _linear(weights, "decoder.direct"),
    }


def sequence_network(weights: Stored, architecture: Stored, series: bool, values: int) -> Stored:
    dim = architecture["dim"]
    decoder = _decoder(weights)
    no_shape = {"weight": np.zeros((0, dim), np.float32), "bias": np.zeros(0, np.float32)}
    tree = {
        "decoder": decoder,
        "whitening": _linear(weights, "whiten"),
        "bridge": _linear(weights, "bridge"),
        "to_length": _linear(weights, "to_length"),
        "to_shape": _linear(weights, "bottleneck.to_shape") or no_shape,
        "to_leading": _linear(weights, "common"),
        "length_range": weights["length_range"],
    }
    is_text = "shared" in architecture
    heads = decoder["heads"]["categories"]
    same = ("dim", "layers", "bidirectional", "dropout", "noise", "decoder_dropout")
    config = {name: architecture[name] for name in same} | {
        "decoder": "text" if is_text else "state" if architecture["cell"] else "positional",
        "hidden_size": architecture["hidden"],
        "embedding_widths": [table.shape[1] for table in decoder["events"]["embeddings"]],
        "head_ranks": [head["narrowing"] and head["weight"].shape[1] for head in heads],
        "product_width": 16,
        "filters": weights["bank.mix"].shape[1] if "bank.mix" in weights else 0,
        "filter_width": 48,
        "segments": 4 if series else 0,
        "decoder_hidden_size": decoder["heads"]["weight"].shape[1],
        "context_size": len(weights["bridge.bias"]),
        "waves": 8,
        "confidence": 0.0 if is_text else 0.5,
        "never_logit": -20.0,
        "grid": len(weights.get("bottleneck.to_shape.bias", [])) // max(values, 1),
        "shared_table": architecture.get("shared", False),
        "frozen_table": architecture.get("frozen", False),
    }
    return {"config": config, "weights": tree}


def dense_network(weights: Stored, architecture: Stored) -> Stored:
    tree = {name: weights[name] for name in ("low", "high", "code_mean", "code_unit")} | {
        "weights": numbered(weights, "weights.{}"),
        "untied_weights": numbered(weights, "untied.{}") or None,
        "biases": numbered(weights, "biases.{}"),
        "decoder_biases": numbered(weights, "decoder_biases.{}"),
    }
    return {"config": architecture, "weights": tree}

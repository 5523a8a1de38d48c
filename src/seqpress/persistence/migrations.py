"""Bring the content of an earlier model file to the present format, with its results unchanged.

Each step is a pure function from dict to dict. None looks at the present model code.
"""

from typing import Any

import numpy as np

from seqpress.persistence import format2_blocks as blocks
from seqpress.persistence import format2_networks as networks
from seqpress.persistence import format2_preprocessors as preprocessors

Stored = dict[str, Any]

FILTERS = 384  # the default, which an event log's model now keeps to


def from_format_1(content: Stored) -> Stored:
    """Format 1 has no labels and no recency features, and scores anomalies from whole vectors."""
    state = content["state"] | {"labelled": np.zeros(0), "has_recency": False}
    weights = dict(content["weights"])
    if dim := state["architecture"].get("dim"):
        weights["common.weight"] = np.eye(dim, dtype=np.float32)
        weights["common.bias"] = np.zeros(dim, np.float32)
    return content | {"format": 2, "state": state, "weights": weights}


def _events(state: Stored, weights: Stored) -> tuple[Stored, Stored]:
    schema = state["schema"]
    architecture = state["architecture"]
    values = len(schema["fields"]["numbers"])
    own = blocks.event_blocks(weights, architecture, schema, state.get("has_recency", True))
    parts = {
        "preprocessor": preprocessors.events(schema),
        "embedder": blocks.projected(own, weights, architecture["dim"], repeats_summary=True),
        "network": networks.sequence_network(weights, architecture, schema["series"], values),
    }
    parameters = {
        "lookback": preprocessors.lookback(schema["clock"]),
        "profile": architecture["profile"],
    }
    if not schema["series"] and architecture["filters"]:
        parameters["filters"] = FILTERS
    return parts, parameters


def _texts(state: Stored, weights: Stored) -> tuple[Stored, Stored]:
    architecture = state["architecture"]
    own = blocks.text_blocks(weights, architecture)
    parts = {
        "preprocessor": preprocessors.texts(state["tokens"]),
        "embedder": blocks.projected(own, weights, architecture["dim"], repeats_summary=False),
        "network": networks.sequence_network(weights, architecture, series=False, values=0),
    }
    return parts, {}


def _rows(state: Stored, weights: Stored) -> tuple[Stored, Stored]:
    network = networks.dense_network(weights, state["architecture"])
    parts = {
        "preprocessor": preprocessors.rows(state["columns"]),
        "embedder": blocks.dense_embedder(network),
        "network": network,
    }
    return parts, {}


def from_format_2(content: Stored) -> Stored:
    """Format 2 saved the parameters that were last set, which the fit may never have seen."""
    kinds = {"SequenceAutoencoder": _events, "TextAutoencoder": _texts, "DenseAutoencoder": _rows}
    parts, parameters = kinds[content["estimator"]](content["state"], content["weights"])
    parameters["dim"] = len(parts["embedder"]["columns"])
    return parts | {
        "format": 3,
        "estimator": content["estimator"],
        "parameters": content["parameters"] | parameters,
        "history": content["history"],
        "checksum": content["checksum"],
        "labelled": content["state"].get("labelled", np.zeros(0)),
    }


def _format_4_block(block: Stored) -> Stored:
    parameters = block["parameters"]
    if bank := parameters.get("bank"):
        parameters = parameters | {"bank": bank | {"views": 1}}
    return block | {"table": "", "parameters": parameters}


def from_format_3(content: Stored) -> Stored:
    """Format 3 has one table, one view of a series, and no text, vector or named features."""
    preprocessor = content["preprocessor"]
    network = content["network"]
    if content["estimator"] == "SequenceAutoencoder":
        roles = preprocessor["roles"] | {"text": [], "vectors": [], "dates": []}
        table = preprocessor | {"roles": roles, "texts": [], "vectors": [], "keeps_unscaled": False}
        preprocessor = {"id": roles["id"], "tables": {"": table}}
    if content["estimator"] != "DenseAutoencoder":
        weights = network["weights"] | {"usual_score": np.array([0, 1], np.float32)}
        network = network | {"weights": weights}
    own = [_format_4_block(block) for block in content["embedder"]["blocks"]]
    unnamed = {"direct": [], "meanings": [], "forecast_note": ""}
    return {name: value for name, value in content.items() if name != "network"} | {
        "format": 4,
        "preprocessor": preprocessor,
        "embedder": content["embedder"] | {"blocks": own} | unnamed,
        "networks": {"": network},
    }


def from_format_4(content: Stored) -> Stored:
    """Format 4 keeps no latest events, and counts a series' rows as consecutive steps."""
    preprocessor = content["preprocessor"]
    if content["estimator"] == "SequenceAutoencoder":
        tables = {
            name: table | {"time": table["time"] and table["time"] | {"step": None}}
            for name, table in preprocessor["tables"].items()
        }
        preprocessor = preprocessor | {"tables": tables}
    networks = content["networks"]
    if content["estimator"] != "DenseAutoencoder":
        networks = {
            name: network | {"config": network["config"] | {"latest_events": None}}
            for name, network in networks.items()
        }
    return content | {"format": 5, "preprocessor": preprocessor, "networks": networks}


def from_format_5(content: Stored) -> Stored:
    """Format 5 has no baselines, category vectors or spellings, and is known by its checksum."""
    added: Stored = {"baselines": None, "category_vectors": None}
    preprocessor = content["preprocessor"]
    if content["estimator"] == "SequenceAutoencoder":
        spelling = dict.fromkeys(
            ("day_first", "time_format", "time_unit", "time_origin", "missing")
        )
        tables = {
            name: table | {"roles": table["roles"] | {"spelling": spelling}}
            for name, table in preprocessor["tables"].items()
        }
        added["preprocessor"] = preprocessor | {"tables": tables}
    return content | added | {"format": 6, "fingerprint": content["checksum"][:16]}


STEPS = {1: from_format_1, 2: from_format_2, 3: from_format_3, 4: from_format_4, 5: from_format_5}


def upgrade(content: Stored) -> Stored:
    while content["format"] in STEPS:
        content = STEPS[content["format"]](content)
    return content

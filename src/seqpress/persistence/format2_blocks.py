"""The feature blocks that format 2 left unsaid. The constants of that release are frozen here."""

from typing import Any

import numpy as np

from seqpress.persistence.format2_networks import encoder

Stored = dict[str, Any]

SHARES = 2048
TRANSITIONS = 4096
BY_CATEGORY = 3072
FEW = 128
HALF_LIVES = [2, 8]
PHASES = 6
OLDEST = 4.0
SERIES_STEPS = 24
STRONGEST = 4.0
COUNT = {"name": "count", "statistic": "log_count"}


def block(name: str, width: int, **parameters: Any) -> Stored:
    return {"name": name, "version": 1, "table": "input", "parameters": parameters, "width": width}


def _allot(wants: list[int], budget: int) -> list[int]:
    given = [0] * len(wants)
    for place, i in enumerate(sorted(range(len(wants)), key=wants.__getitem__)):
        given[i] = min(wants[i], max(budget // (len(wants) - place), 1))
        budget -= given[i]
    return given


def _time_columns(schema: Stored) -> dict[str, int]:
    clock = schema["clock"]
    if not clock:
        return {}
    waves = ["day_sin", "day_cos", "week_sin", "week_cos"] * clock["reading"]["calendar"]
    names = [*clock["scalers"], "fresh", *waves]
    return {name: len(schema["fields"]["numbers"]) + i for i, name in enumerate(names)}


def _summary(schema: Stored) -> Stored:
    time = _time_columns(schema)
    of_time = [
        ("recency", "last", "age"),
        ("moments", "log_sum", "fresh"),
        ("span", "last", "elapsed"),
        ("tenure", "first", "age"),
        ("end", "last", "time"),
        ("start", "first", "time"),
    ]
    columns: list[Stored] = [COUNT]
    for name, statistic, source in of_time:
        if source in time:
            empty = {"if_empty": OLDEST} if name == "recency" else {}
            columns.append({"name": name, "statistic": statistic, "number": time[source]} | empty)
    columns += [
        {"name": f"{field['name']}_{statistic}", "statistic": statistic, "number": i}
        for statistic in ("mean", "last", "spread")
        for i, field in enumerate(schema["fields"]["numbers"])
    ]
    return block("summary", len(columns), columns=columns)


def _profile(schema: Stored, has_recency: bool) -> list[Stored]:
    sizes = [len(field["vocabulary"]) + 2 for field in schema["fields"]["categories"]]
    values = len(schema["fields"]["numbers"])
    time = _time_columns(schema)
    numbers = values + len(time)
    widths = {1: _allot(sizes, SHARES), 2: _allot([x * x for x in sizes], TRANSITIONS)}
    wants = [size - 2 if size - 2 <= FEW and values else 0 for size in sizes]
    blocks = [block("number_statistics", 7 * numbers, numbers=numbers), _summary(schema)]
    recent = []
    for field, groups in enumerate(_allot(wants, BY_CATEGORY // (6 * max(values, 1)))):
        for order in (1, 2):
            width = widths[order][field]
            own = {"field": field, "codes": sizes[field], "order": order, "columns": width}
            blocks.append(block("category_shares", width, **own))
        grouping = {"field": field, "groups": groups, "numbers": values}
        blocks.append(block("category_statistics", 6 * groups * values, **grouping))
        recent.append(block("category_deviations", 4 * groups * values, **grouping, phases=PHASES))
    decoded = values + bool(time)
    activity = block(
        "recent_activity",
        3 * (decoded + 2 * ("age" in time)),
        numbers=decoded,
        half_lives=HALF_LIVES,
        phases=PHASES,
        age=time.get("age"),
        fresh=time.get("fresh"),
    )
    return [x for x in blocks + [*recent, activity] * has_recency if x["width"]]


def _lstm(weights: Stored, architecture: Stored, **parameters: Any) -> Stored:
    hidden = architecture["hidden"]
    parameters["weights"] = encoder(weights, architecture)
    if architecture["cell"]:
        return block("lstm_cell", hidden, **parameters)
    width = (3 + parameters["segments"]) * (1 + architecture["bidirectional"]) * hidden
    return block("lstm_states", width, **parameters)


def event_blocks(
    weights: Stored, architecture: Stored, schema: Stored, has_recency: bool
) -> list[Stored]:
    values = len(schema["fields"]["numbers"])
    bank = None
    if "bank.mix" in weights:
        bank = {x: weights[f"bank.{x}"] for x in ("mix", "taps", "thresholds", "dilations")}
        bank |= {"stride": -(-schema["length"] // SERIES_STEPS), "limit": STRONGEST}
    optional = values + bool(schema["clock"])
    segments = 4 if schema["series"] else 0
    blocks = [_lstm(weights, architecture, optional=optional, segments=segments, bank=bank)]
    if not architecture["profile"]:
        return blocks
    blocks += _profile(schema, has_recency and not schema["series"])
    if bank:
        mixing = weights["encoder.filters.weight"]
        blocks.append(
            block("filter_statistics", 10 * mixing.shape[1], bank=bank, filter_mix=mixing)
        )
    if shape := len(weights["bottleneck.to_shape.bias"]):
        blocks.append(block("series_shape", shape, grid=shape // values, channels=values))
    return blocks


def text_blocks(weights: Stored, architecture: Stored) -> list[Stored]:
    vectors = weights["encoder.events.tables.0"] if architecture["pretrained"] else None
    content = block(
        "text_content",
        weights["bag.table"].shape[1] + (0 if vectors is None else vectors.shape[1]),
        table=weights["bag.table"],
        word_rows=weights["bag.slots"],
        pairs=weights["bag.pairs"],
        rarity=weights["bag.rarity"],
        word_vectors=vectors,
        vector_weight=1.5,
    )
    blocks = [_lstm(weights, architecture, optional=0, segments=0, bank=None), content]
    if vectors is not None:
        centres = weights["topics.centres"]
        mean = weights["topics.mean"]
        blocks.append(block("topics", len(centres), mean=mean, centres=centres, threshold=0.2))
    return [*blocks, block("summary", 1, columns=[COUNT])]


def projected(blocks: list[Stored], weights: Stored, dim: int, repeats_summary: bool) -> Stored:
    """The embedder. With `repeats_summary`, the summary's columns came again before any shape."""
    if "bottleneck.weights" not in weights:
        return {"blocks": blocks, "projection": None, "columns": [str(i) for i in range(dim)]}
    arrays = {name: weights[f"bottleneck.{name}"] for name in ("mean", "limit", "weights")}
    edges = np.cumsum([0, *(x["width"] for x in blocks)])
    summaries = [i for i, x in enumerate(blocks) if x["name"] == "summary"]
    if repeats_summary and summaries:
        first = slice(*edges[summaries[0] : summaries[0] + 2])
        start = edges[-2] if blocks[-1]["name"] == "series_shape" else edges[-1]
        again = slice(start, start + first.stop - first.start)
        passing = arrays["weights"][again]
        arrays = {name: np.delete(array, again, axis=0) for name, array in arrays.items()}
        arrays["weights"][first] += passing
    if len(arrays["mean"]) != edges[-1]:
        raise ValueError("its projection does not fit its features")
    projection = [
        {name: array[edges[i] : edges[i + 1]] for name, array in arrays.items()}
        for i in range(len(blocks))
    ]
    candidates = [column for i in summaries for column in blocks[i]["parameters"]["columns"]]
    columns = [candidates[i]["name"] for i in weights["bottleneck.summary"] if i >= 0]
    columns += [str(i) for i in range(dim - len(columns))]
    return {"blocks": blocks, "projection": projection, "columns": columns}


def dense_embedder(network: Stored) -> Stored:
    config = network["config"]
    tree = network["weights"]
    activations = [config["activation"]] * (len(config["widths"]) - 1) + [config["code_activation"]]
    layers = zip(tree["weights"], tree["biases"], activations, strict=True)
    code = block(
        "dense_code",
        config["widths"][-1],
        categories=config["categories"],
        optional=config["optional"],
        layers=[{"weight": x, "bias": bias, "activation": name} for x, bias, name in layers],
        mean=tree["code_mean"],
        unit=tree["code_unit"],
    )
    return projected([code], {}, code["width"], repeats_summary=False)

"""Check an estimator's parameters, with one rule per name for all estimators."""

import datetime as dt
import math
import os
import re
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from seqpress.embedding.dense_block import ACTIVATIONS
from seqpress.errors import SeqpressError, listing
from seqpress.io.time_units import UNITS

Names = str | Sequence[str] | dict[str, Any] | None
Rule = tuple[Callable[[Any], bool], str]


def _whole(low: int, high: float = math.inf) -> Rule:
    def accepts(x: Any) -> bool:
        return isinstance(x, Integral) and not isinstance(x, bool) and low <= int(x) <= high

    return accepts, f"a whole number from {low}" + (f" to {high:,}" if high < math.inf else "")


def _real(accepts: Callable[[float], bool], expected: str) -> Rule:
    return lambda x: isinstance(x, Real) and math.isfinite(x) and accepts(float(x)), expected


def _one_of(*choices: str) -> Rule:
    return lambda x: isinstance(x, str) and x in choices, f"one of {listing(choices)}"


def _optional(rule: Rule) -> Rule:
    return lambda x: x is None or rule[0](x), rule[1]


def _is_encoding(name: Any) -> bool:
    try:
        "a".encode(name)
    except (LookupError, TypeError):
        return False
    return True


def names(value: Any) -> list[str]:
    """One column name, several or none, as a list. A dict gives the columns of each table."""
    if isinstance(value, dict):
        return [f"{table}.{name}" for table, own in value.items() for name in names(own)]
    return [] if value is None else [value] if isinstance(value, str) else list(value)


def seed_of(random_state: Any) -> int | None:
    """A generator gives a new seed each time, as it does in scikit-learn."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4), "little")
    return random_state


FLAG: Rule = (lambda x: isinstance(x, bool | np.bool_), "True or False")
NAME: Rule = (lambda x: isinstance(x, str), "a string")
NAMES: Rule = (
    lambda x: (x is None or hasattr(x, "__len__")) and all(isinstance(n, str) for n in names(x)),
    "a column name or a list of them",
)
WIDTH = _whole(1, 8192)
POSITIVE = _real(lambda x: x > 0, "a number above 0")
SHARE = _real(lambda x: 0 <= x < 1, "a number from 0 to below 1")

RULES: dict[str, Rule] = {
    **dict.fromkeys(("label", "length"), _optional(NAME)),
    **dict.fromkeys(
        ("id", "time", "text", "fields", "ignore", "categorical", "numeric", "sequence"), NAMES
    ),
    **dict.fromkeys(
        (
            "wide",
            "bidirectional",
            "profile",
            "tied",
            "resume",
            "warm_start",
            "greedy",
            "share_weights",
            "freeze_word_vectors",
        ),
        FLAG,
    ),
    **dict.fromkeys(("window", "stride", "patience", "max_length"), _optional(_whole(1))),
    **dict.fromkeys(
        ("batch_size", "validate_every", "vocabulary_size", "min_frequency"), _whole(1)
    ),
    **dict.fromkeys(("dropout", "noise", "validation_fraction"), SHARE),
    **dict.fromkeys(("clip_norm", "max_epochs", "max_seconds"), _optional(POSITIVE)),
    "max_steps": _optional(_whole(0)),
    "random_state": _optional(
        (
            lambda x: isinstance(x, np.random.RandomState | np.random.Generator) or _whole(0)[0](x),
            "a whole number from 0, or a NumPy RandomState",
        )
    ),
    "device": (
        lambda x: bool(re.fullmatch(r"auto|cpu(:\d+)?|cuda(:\d+)?", str(x))),
        '"auto", "cpu", "cuda" or "cuda:N"',
    ),
    "causes": _whole(0),
    "top": _optional(_whole(1)),
    "k": _optional(_whole(1, 1000)),
    "folds": _whole(2, 100),
    "log_dir": _optional((lambda x: isinstance(x, str | os.PathLike), "a folder's path")),
    "dim": WIDTH,
    "hidden_size": _optional(WIDTH),
    "layers": _whole(1, 16),
    "filters": _whole(0, 8192),
    "decoder_dropout": _real(lambda x: 0 <= x <= 1, "a number from 0 to 1"),
    "learning_rate": POSITIVE,
    **dict.fromkeys(
        ("weight_decay", "label_weight", "sparsity", "checkpoint_seconds"),
        _real(lambda x: x >= 0, "a number from 0"),
    ),
    "optimizer": _one_of("adam", "sgd"),
    "kind": _one_of("auto", "events", "series"),
    "label_kind": _one_of("auto", "classes", "number"),
    "vector": _one_of("pooled", "cell"),
    "time_unit": _optional(_one_of(*UNITS)),
    "prefix": NAME,
    **dict.fromkeys(("day_first", "header"), _optional(FLAG)),
    "decimal": _optional(_one_of(".", ",")),
    "encoding": _optional((_is_encoding, "a text encoding, such as gbk or utf-16")),
    "hidden": _optional(
        (
            lambda x: hasattr(x, "__len__") and len(x) <= 16 and all(map(WIDTH[0], x)),
            "a list of layer widths",
        )
    ),
    **dict.fromkeys(("activation", "code_activation"), _one_of(*ACTIVATIONS)),
    "loss": _one_of("squared", "cross_entropy"),
    "noise_kind": _one_of("mask", "gaussian"),
    "scale": _one_of("auto", "standard", "range", "shared"),
}


def check(parameters: dict[str, Any]) -> None:
    if str(parameters.get("time_unit")) in ("D", "h", "m"):
        raise SeqpressError("For days, hours or minutes, pass time_unit to seqpress.read.")
    for name, value in parameters.items():
        if name in RULES and not RULES[name][0](value):
            raise SeqpressError(f"{name} must be {RULES[name][1]}; got {value!r}.")


def storable(value: Any) -> Any:
    """A parameter as a JSON value."""
    if isinstance(value, dt.timedelta | np.timedelta64):
        return f"{np.timedelta64(value) / np.timedelta64(1, 's'):f}s"
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, dict):
        return names(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    # A matrix of word vectors lives on in the weights.
    return [storable(x) for x in value] if all(np.isscalar(x) for x in value) else None

"""Check an estimator's parameters, with one rule per name for all estimators."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from seqpress.data.times import UNITS
from seqpress.errors import SeqpressError, listing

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


def names(value: Any) -> list[str]:
    """One column name, several or none, as a list."""
    return [] if value is None else [value] if isinstance(value, str) else list(value)


FLAG: Rule = (lambda x: isinstance(x, bool | np.bool_), "True or False")
NAME: Rule = (lambda x: isinstance(x, str), "a string")
NAMES: Rule = (
    lambda x: (x is None or hasattr(x, "__len__")) and all(isinstance(n, str) for n in names(x)),
    "a column name or a list of them",
)
POSITIVE = _real(lambda x: x > 0, "a number above 0")
SHARE = _real(lambda x: 0 <= x < 1, "a number from 0 to below 1")

RULES: dict[str, Rule] = {
    **dict.fromkeys(("id", "label"), _optional(NAME)),
    **dict.fromkeys(("time", "fields", "ignore", "categorical"), NAMES),
    **dict.fromkeys(("wide", "bidirectional", "profile"), FLAG),
    **dict.fromkeys(("window", "stride", "patience"), _optional(_whole(1))),
    **dict.fromkeys(("batch_size", "validate_every"), _whole(1)),
    **dict.fromkeys(("dropout", "noise", "validation_fraction"), SHARE),
    **dict.fromkeys(("clip_norm", "max_epochs", "max_seconds"), _optional(POSITIVE)),
    **dict.fromkeys(("max_steps", "random_state"), _optional(_whole(0))),
    "dim": _whole(1, 8192),
    "hidden_size": _optional(_whole(1, 8192)),
    "layers": _whole(1, 16),
    "filters": _whole(0, 8192),
    "decoder_dropout": _real(lambda x: 0 <= x <= 1, "a number from 0 to 1"),
    "learning_rate": POSITIVE,
    "weight_decay": _real(lambda x: x >= 0, "a number from 0"),
    "optimizer": _one_of("adam", "sgd"),
    "kind": _one_of("auto", "events", "series"),
    "vector": _one_of("pooled", "cell"),
    "time_unit": _optional(_one_of(*UNITS)),
    "prefix": NAME,
}


def check(parameters: dict[str, Any]) -> None:
    for name, value in parameters.items():
        if name in RULES and not RULES[name][0](value):
            raise SeqpressError(f"{name} must be {RULES[name][1]}; got {value!r}.")

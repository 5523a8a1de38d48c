"""From events to an LSTM's inputs, with or without gradients."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from seqpress.embedding.array_ops import Array, ArrayOps


class Lookup(NamedTuple):
    table: Array  # (rows, width)
    rows: np.ndarray  # (events,)


@dataclass
class Stepwise:
    """Joins the calls that run an LSTM a step at a time, with the same weights and tables."""

    events: int  # of all the calls together
    folded: Any = None  # what the first call has prepared for the others


class Inputs(NamedTuple):
    """An LSTM's input per event: its row of each table, then its dense values, side by side."""

    lookups: list[Lookup]
    dense: Array  # (events, width)
    stepwise: Stepwise | None = None


def event_inputs(
    ops: ArrayOps, weights: dict[str, Any], optional: int, codes: np.ndarray, numbers: Array
) -> Inputs:
    """An embedding per category field; numbers with missing flags; category x number products.

    codes: (events, fields). numbers: (events, numbers), of which the first `optional` may be NaN.
    """
    lookups = [Lookup(table, codes[:, i]) for i, table in enumerate(weights["embeddings"])]
    known = ops.fill_missing(numbers)
    parts = [known, ops.flag_missing(numbers[:, :optional])]
    if weights["factors"]:
        factors = ops.gather(weights["factors"][0], codes[:, 0])
        for field, table in enumerate(weights["factors"][1:], 1):
            factors += ops.gather(table, codes[:, field])
        mix = weights["number_mix"]
        parts.append(factors * ops.linear(known[:, : mix.shape[1]], mix))
    return Inputs(lookups, ops.concat(parts, 1))

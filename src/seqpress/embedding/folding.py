"""Fold embeddings into a table of gates, so that the LSTM kernel looks them up with no product."""

from typing import NamedTuple

import numpy as np
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from seqpress.kernels.simd import LANES
from seqpress.nn.layers import Lookup, joined


class Folded(NamedTuple):
    """A cell's input weights, with those of some lookups multiplied into their tables."""

    table: Tensor  # (rows, 4 * padded hidden): gates, with the bias
    firsts: dict[int, int]  # for each of those lookups, its first row
    incoming: Tensor  # for the other lookups, then the dense inputs


def used_rows(lookup: Lookup) -> Lookup:
    """Without the rows that no event looks up, if that makes the table worth folding."""
    if 4 * len(lookup.table) > len(lookup.rows):
        used, positions = np.unique(lookup.rows, return_inverse=True)
        if 2 * len(used) <= min(len(lookup.rows), len(lookup.table)):
            return Lookup(Lookup(lookup.table, used).gather(), positions)
    return lookup


def fold(cell: nn.LSTM, tables: list[Tensor], events: int) -> Folded:
    """Projecting a table pays when its rows are looked up more than once or twice each."""
    weight, _, bias_ih, bias_hh = cell.all_weights[0]
    widths = [table.shape[1] for table in tables]
    spare = -cell.hidden_size % LANES
    weights = weight.split_with_sizes([*widths, weight.shape[1] - sum(widths)], 1)
    firsts = {}
    gates = list[Tensor]()
    bias = bias_ih + bias_hh
    rows = 0
    for i, table in enumerate(tables):
        if 2 * len(table) <= events:
            firsts[i] = rows
            rows += len(table)
            gates.append(linear(table, weights[i], None if gates else bias))
    table = joined(gates or [bias[None]], 0)
    table = pad(table.unflatten(1, (4, -1)), (0, spare)) if spare else table
    return Folded(table, firsts, joined([x for i, x in enumerate(weights) if i not in firsts], 1))

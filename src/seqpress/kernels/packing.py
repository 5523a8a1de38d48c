"""From the layout of `nn.LSTM`'s weights to the panels that the kernel multiplies by, and back.

`recurrent` is (4 * units, units) and `incoming` is (4 * units, width), gate after gate. The kernel
pads the units to a multiple of LANES, and reads [state, dense inputs] as one row. Each function
handles the LANES units from `unit` on, so that workers can share the job.
"""

import numpy as np

from seqpress.kernels.simd import LANES, PANEL, add_to, copy, fill, helper, inline, load
from seqpress.kernels.transpose import transpose_block


@inline
def _sizes(recurrent: np.ndarray, unit: int) -> tuple[int, int, int]:
    """The units, the same with padding, and how many of them lie in this panel."""
    units = recurrent.shape[1]
    return units, units + -units % LANES, min(LANES, units - unit)


@helper
def pack_gates(recurrent: np.ndarray, incoming: np.ndarray, unit: int, panels: np.ndarray) -> None:
    """panels: (4 * hidden / PANEL, hidden + width, PANEL), for the forward pass."""
    (units, hidden, lanes) = _sizes(recurrent, unit)
    width = incoming.shape[1]
    own = 4 * unit * (hidden + width)
    if hidden > units:
        fill(panels, own, (hidden + width) * PANEL, 0.0)
    for gate in range(4):
        row = gate * units + unit
        to = own + gate * LANES
        transpose_block(panels, to, PANEL, recurrent.reshape(-1), row * units, units, lanes, units)
        to += hidden * PANEL
        transpose_block(panels, to, PANEL, incoming.reshape(-1), row * width, width, lanes, width)


@helper
def pack_inputs(
    recurrent: np.ndarray, incoming: np.ndarray, unit: int, panels: np.ndarray, row: np.ndarray
) -> None:
    """panels: (columns / PANEL, 4 * hidden, PANEL), for the backward pass. `row` is scratch."""
    units, hidden, lanes = _sizes(recurrent, unit)
    columns = len(panels) // (4 * hidden)
    for gate in range(4):
        fill(row, 0, columns, 0.0)
        for lane in range(lanes):
            copy(row, 0, recurrent[gate * units + unit + lane], 0, units)
            copy(row, hidden, incoming[gate * units + unit + lane], 0, incoming.shape[1])
            for column in range(0, columns, PANEL):
                to = column * 4 * hidden + (4 * unit + gate * LANES + lane) * PANEL
                copy(panels, to, row, column, PANEL)
        for column in range(0, columns, PANEL):
            to = column * 4 * hidden + (4 * unit + gate * LANES + lanes) * PANEL
            fill(panels, to, (LANES - lanes) * PANEL, 0.0)


@helper
def unpack_gates(recurrent: np.ndarray, incoming: np.ndarray, unit: int, sums: np.ndarray) -> None:
    """The inverse of `pack_gates`, of the total of the rows of `sums`; the first row holds it."""
    (units, hidden, lanes) = _sizes(recurrent, unit)
    width = incoming.shape[1]
    own = 4 * unit * (hidden + width)
    total = sums[0]
    for other in sums[1:]:
        for at in range(own, own + (hidden + width) * PANEL, LANES):
            add_to(total, at, load(other, at))
    for gate in range(4):
        row = gate * units + unit
        at = own + gate * LANES
        transpose_block(recurrent.reshape(-1), row * units, units, total, at, PANEL, units, lanes)
        at += hidden * PANEL
        transpose_block(incoming.reshape(-1), row * width, width, total, at, PANEL, width, lanes)

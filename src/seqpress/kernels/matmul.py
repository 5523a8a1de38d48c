"""The one matrix product behind the LSTM's forward pass and both of its gradients."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from seqpress.kernels.simd import LANES, LINE, ROWS, Memory, emit_fma, helper

# A tile of so few rows waits for its right side, which is therefore fetched so many rows ahead.
FEW, AHEAD = 2, 8

# A strided matrix inside a flat array: (array, first index, step per row, step per column).
Matrix = tuple[Any, int, int, int]


def _emit_tile(builder: Any, rows: int, depth: Any, c: Any, a: Any, b: Any) -> None:
    """Keep `rows` x 4 accumulators in registers across the whole sum."""
    number = depth.type

    def at(matrix: Any, row: Any, column: Any) -> Any:
        _, first, row_step, column_step = matrix
        offset = builder.add(builder.mul(row, row_step), builder.mul(column, column_step))
        return builder.add(first, offset)

    def quarter(matrix: Any, row: Any, j: int) -> Any:
        return builder.add(at(matrix, row, number(0)), number(j * LANES))

    cells = [(i, j) for j in range(4) for i in range(rows)]
    places = {(i, j): quarter(c, number(i), j) for i, j in cells}
    sums = {cell: cgutils.alloca_once_value(builder, c[0].load(places[cell])) for cell in cells}
    with cgutils.for_range(builder, depth) as loop:
        left = [a[0].broadcast(at(a, number(i), loop.index)) for i in range(rows)]
        right = [b[0].load(quarter(b, loop.index, j)) for j in range(4)]
        if rows <= FEW:
            for j in range(0, 4, LINE // LANES):
                b[0].prefetch(quarter(b, builder.add(loop.index, number(AHEAD)), j))
        for i, j in cells:
            total = emit_fma(builder, left[i], right[j], builder.load(sums[i, j]))
            builder.store(total, sums[i, j])
    for cell in cells:
        c[0].store(places[cell], builder.load(sums[cell]))


@intrinsic
def _multiply_tile(_: Any, c: Any, a: Any, b: Any, rows: Any, depth: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        matrices = []
        for kind, value in zip((c, a, b), args, strict=False):
            array, *steps = cgutils.unpack_tuple(builder, value)
            matrices.append((Memory(context, builder, kind[0], array), *steps))
        for count in range(1, ROWS + 1):
            with builder.if_then(builder.icmp_signed("==", args[3], args[3].type(count))):
                _emit_tile(builder, count, args[4], *matrices)

    return types.void(c, a, b, types.intp, types.intp), emit


@helper
def multiply(c: Matrix, a: Matrix, b: Matrix, rows: int, depth: int) -> None:
    """c (rows, PANEL) += a (rows, depth) @ b (depth, PANEL); the rows of b and c are contiguous."""
    row = 0
    while row < rows:
        left = rows - row
        count = ROWS if left > ROWS + FEW else left if left <= ROWS else left // 2
        c_rows = (c[0], c[1] + row * c[2], c[2], c[3])
        a_rows = (a[0], a[1] + row * a[2], a[2], a[3])
        _multiply_tile(c_rows, a_rows, b, count, depth)
        row += count

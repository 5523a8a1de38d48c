"""The one matrix product behind all the kernels."""

from functools import cache
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from seqpress.kernels.simd import LANES, LINE, ROWS, Memory, emit_fma, helper

# A tile of so few rows waits for its right side, which is therefore fetched so many rows ahead.
FEW = 2
AHEAD = 8

# A strided matrix inside a flat array: (array, first index, step per row, step per column).
Matrix = tuple[Any, int, int, int]


def _emit_tile(builder: Any, rows: int, vectors: int, depth: Any, c: Any, a: Any, b: Any) -> None:
    """Keep `rows` x `vectors` accumulators in registers across the whole sum."""
    number = depth.type

    def at(matrix: Any, row: Any, column: Any) -> Any:
        _, first, row_step, column_step = matrix
        offset = builder.add(builder.mul(row, row_step), builder.mul(column, column_step))
        return builder.add(first, offset)

    def part(matrix: Any, row: Any, j: int) -> Any:
        return builder.add(at(matrix, row, number(0)), number(j * LANES))

    cells = [(i, j) for j in range(vectors) for i in range(rows)]
    if rows > ROWS:  # the left side no longer fits in the spare registers, so the right side stays
        cells.sort()
    places = {(i, j): part(c, number(i), j) for i, j in cells}
    sums = {cell: cgutils.alloca_once_value(builder, c[0].load(places[cell])) for cell in cells}
    with cgutils.for_range(builder, depth) as loop:
        left = cache(lambda i: a[0].broadcast(at(a, number(i), loop.index)))
        right = cache(lambda j: b[0].load(part(b, loop.index, j)))
        if rows <= FEW:
            for j in range(0, vectors, LINE // LANES):
                b[0].prefetch(part(b, builder.add(loop.index, number(AHEAD)), j))
        for i, j in cells:
            total = emit_fma(builder, left(i), right(j), builder.load(sums[i, j]))
            builder.store(total, sums[i, j])
    for cell in cells:
        c[0].store(places[cell], builder.load(sums[cell]))


def _product(vectors: int) -> Any:
    """c (rows, width) += a (rows, depth) @ b (depth, width), at a width of so many registers.

    The rows of b and c are contiguous.
    """
    most = min(4 * ROWS // vectors, 8)

    @intrinsic
    def tile(_: Any, c: Any, a: Any, b: Any, rows: Any, depth: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
            matrices = []
            for kind, value in zip((c, a, b), args, strict=False):
                array, *steps = cgutils.unpack_tuple(builder, value)
                matrices.append((Memory(context, builder, kind[0], array), *steps))
            for count in range(1, most + 1):
                with builder.if_then(builder.icmp_signed("==", args[3], args[3].type(count))):
                    _emit_tile(builder, count, vectors, args[4], *matrices)

        return types.void(c, a, b, types.intp, types.intp), emit

    def product(c: Matrix, a: Matrix, b: Matrix, rows: int, depth: int) -> None:
        row = 0
        while row < rows:
            left = rows - row
            count = min(most, left // 2 if most < left <= most + FEW else left)
            c_rows = (c[0], c[1] + row * c[2], c[2], c[3])
            a_rows = (a[0], a[1] + row * a[2], a[2], a[3])
            tile(c_rows, a_rows, b, count, depth)
            row += count

    # Linked code is told apart by name, and a cached kernel may come from another process.
    product.__qualname__ = f"product_{vectors}"
    return helper(product)


NARROW = 3 * LANES
multiply, multiply_narrow, multiply_lanes = map(_product, (4, 3, 1))  # PANEL, NARROW or LANES wide

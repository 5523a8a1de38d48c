"""A Numba type that lives in one SIMD register, and the host's register geometry.

Loads and stores take a flat float32 array and an index. They are checked only under
NUMBA_BOUNDSCHECK=1.
"""

import math
import operator
import platform
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, njit, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model


def _geometry() -> tuple[int, int]:
    """Floats in a register, and how many rows of four accumulators the registers can hold."""
    features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    enabled = features.split(",")
    if "+avx512f" in enabled:
        return 16, 6
    if "+avx" in enabled:
        return 8, 3
    # Every 64-bit Arm processor has NEON, but LLVM may report no features at all, as on macOS.
    has_neon = "+neon" in enabled or platform.machine().lower() in ("arm64", "aarch64")
    return 4, 6 if has_neon else 2


LANES, ROWS = _geometry()
PANEL = 4 * LANES
LINE = 16  # floats in a cache line
ROUNDER = 1.5 * 2**23  # a float32 of this size has no fraction

Vector = Any  # exists in compiled code only
LLVM_VECTOR = ir.VectorType(ir.FloatType(), LANES)

# Without reference counting, handing an array to a helper costs nothing. Python calls none of them.
_INNER = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
inline = njit(forceinline=True, error_model="numpy", **_INNER)
helper = njit(error_model="numpy", **_INNER)


class VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"Float32x{LANES}")


vector = VectorType()


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, LLVM_VECTOR)


class Memory:
    """Emits reads and writes of one flat array."""

    def __init__(self, context: Any, builder: Any, array_type: Any, array: Any) -> None:
        self.context = context
        self.builder = builder
        self.array = context.make_array(array_type)(context, builder, array)

    def place(self, index: Any, size: Any) -> Any:
        builder = self.builder
        if self.context.enable_boundscheck:
            for position in (index, builder.sub(builder.add(index, size), size.type(1))):
                cgutils.do_boundscheck(self.context, builder, position, self.array.nitems)
        return builder.gep(self.array.data, [index])

    def _address(self, index: Any, kind: Any) -> Any:
        first = self.place(index, index.type(getattr(kind, "count", 1)))
        return self.builder.bitcast(first, kind.as_pointer())

    def load(self, index: Any) -> Any:
        return self.builder.load(self._address(index, LLVM_VECTOR), align=4)

    def store(self, index: Any, value: Any) -> None:
        self.builder.store(value, self._address(index, LLVM_VECTOR), align=4)

    def prefetch(self, index: Any) -> None:
        """A hint, which is harmless beyond the array's end."""
        builder = self.builder
        flag = ir.IntType(32)
        address = builder.bitcast(builder.gep(self.array.data, [index]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, flag(0), flag(3), flag(1)])  # to be read, soon, as data

    def broadcast(self, index: Any) -> Any:
        return emit_spread(self.builder, self.builder.load(self._address(index, ir.FloatType())))


def emit_spread(builder: Any, scalar: Any) -> Any:
    undefined = ir.Constant(LLVM_VECTOR, ir.Undefined)
    first = builder.insert_element(undefined, scalar, ir.IntType(32)(0))
    lane_zero = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
    return builder.shuffle_vector(first, undefined, lane_zero)


def emit_fma(builder: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(LLVM_VECTOR, [LLVM_VECTOR] * 3)
    name = f"llvm.fmuladd.v{LANES}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return Memory(context, builder, array, args[0]).load(args[1])

    return vector(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        Memory(context, builder, array, args[0]).store(*args[1:])

    return types.void(array, types.intp, vector), emit


@intrinsic
def copy(_: Any, target: Any, to: Any, source: Any, at: Any, size: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        with builder.if_then(builder.icmp_signed(">", args[4], args[4].type(0))):
            ends = (target, *args[:2]), (source, *args[2:4])
            places = [Memory(context, builder, *x[:2]).place(x[2], args[4]) for x in ends]
            cgutils.raw_memcpy(builder, *places, args[4], 4)

    return types.void(target, types.intp, source, types.intp, types.intp), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        Memory(context, builder, array, args[0]).prefetch(args[1])

    return types.void(array, types.intp), emit


@intrinsic
def transpose(_: Any, target: Any, to: Any, step: Any, source: Any, at: Any, gap: Any) -> Any:
    """LANES x LANES values, whose rows are `gap` apart in the source and `step` in the target."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        def place(first: Any, distance: Any, row: int) -> Any:
            return builder.add(first, builder.mul(distance, distance.type(row)))

        reader = Memory(context, builder, source, args[3])
        half = LANES // 2
        rows = [reader.load(place(args[4], args[5], i)) for i in range(LANES)]
        zips = [[x + i // 2 + i % 2 * LANES for i in range(LANES)] for x in (0, half)]
        masks = [ir.Constant(ir.VectorType(ir.IntType(32), LANES), x) for x in zips]
        for _ in range(LANES.bit_length() - 1):
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [builder.shuffle_vector(*pair, mask) for pair in pairs for mask in masks]
        for i, row in enumerate(rows):
            Memory(context, builder, target, args[0]).store(place(args[1], args[2], i), row)

    return types.void(target, types.intp, types.intp, source, types.intp, types.intp), emit


def _lanewise(signature: Any, emit: Callable[..., Any]) -> Any:
    """An intrinsic of one, two or three operands."""
    typed = signature, lambda _context, builder, _signature, args: emit(builder, *args)
    by_arity = (lambda _, a: typed, lambda _, a, b: typed, lambda _, a, b, c: typed)
    return intrinsic(by_arity[len(signature.args) - 1])


def _operator(symbol: Callable[..., Any], emit: Callable[..., Any]) -> None:
    apply = _lanewise(vector(vector, vector), emit)

    @overload(symbol, jit_options={"forceinline": True})
    def _(a, b):  # type: ignore[no-untyped-def]
        return (lambda a, b: apply(a, b)) if a == vector and b == vector else None


def _pick(comparison: str) -> Any:
    return _lanewise(
        vector(vector, vector), lambda ir, a, b: ir.select(ir.fcmp_ordered(comparison, a, b), a, b)
    )


def _keep_if(comparison: str) -> Any:
    zero = ir.Constant(LLVM_VECTOR, None)
    return _lanewise(
        vector(vector, vector, vector),
        lambda ir, value, a, b: ir.select(ir.fcmp_ordered(comparison, a, b), value, zero),
    )


def _emit_power_of_two(builder: Any, whole: Any) -> Any:
    integers = ir.VectorType(ir.IntType(32), LANES)
    exponent = builder.add(builder.fptosi(whole, integers), ir.Constant(integers, [127] * LANES))
    return builder.bitcast(builder.shl(exponent, ir.Constant(integers, [23] * LANES)), LLVM_VECTOR)


_operator(operator.add, ir.IRBuilder.fadd)
_operator(operator.sub, ir.IRBuilder.fsub)
_operator(operator.mul, ir.IRBuilder.fmul)
_operator(operator.truediv, ir.IRBuilder.fdiv)
_power_of_two = _lanewise(vector(vector), _emit_power_of_two)
spread = _lanewise(vector(types.float32), emit_spread)
fma = _lanewise(vector(vector, vector, vector), emit_fma)
# a NaN in the second operand comes through
larger = _pick(">")
smaller = _pick("<")
# (value, a, b): else zero
keep_if_above = _keep_if(">")
keep_if_equal = _keep_if("==")


@inline
def add_to(array: Any, index: int, value: Vector) -> None:
    store(array, index, load(array, index) + value)


@inline
def fill(target: Any, to: int, size: int, value: float) -> None:
    """`size` is a multiple of LANES."""
    for j in range(0, size, LANES):
        store(target, to + j, spread(value))


@inline
def clamp(x: Vector, low: float, high: float) -> Vector:
    return smaller(spread(high), larger(spread(low), x))


@inline
def exp(x: Vector) -> Vector:
    """Of x <= 0, good to 3e-6 of itself down to 1e-30, where it stays."""
    x = larger(spread(-100.0), x * spread(math.log2(math.e)))
    whole = (x + spread(ROUNDER)) - spread(ROUNDER)
    rest = (x - whole) * spread(math.log(2))
    power = spread(1 / 720)
    for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        power = fma(power, rest, spread(coefficient))
    return power * _power_of_two(whole)


# tanh(x) is x * P(x^2) / Q(x^2), a minimax fit on [-7, 7] that is good to 2e-6. It stays below 1,
# so no cell grows without bound.
P0 = 1.0
P1 = 0.123217058
P2 = 2.29267533e-3
P3 = 3.99374416e-6
Q0 = 1.0
Q1 = 0.45654368
Q2 = 2.11498822e-2
Q3 = 1.4393676e-4


@inline
def _monic(q: Vector, c0: float, c1: float, c2: float, c3: float) -> Vector:
    """A cubic over its leading coefficient, which trades a multiplication for an addition."""
    return fma(q, fma(q, q + spread(c2 / c3), spread(c1 / c3)), spread(c0 / c3))


@inline
def tanh(x: Vector) -> Vector:
    x = clamp(x, -7.0, 7.0)
    q = x * x
    return x * spread(P3 / Q3) * _monic(q, P0, P1, P2, P3) / _monic(q, Q0, Q1, Q2, Q3)


@inline
def sigmoid(x: Vector) -> Vector:
    """(1 + tanh(x / 2)) / 2, with the halves folded into the coefficients."""
    x = clamp(x, -14.0, 14.0)
    q = x * x
    ratio = x * _monic(q, 64 * P0, 16 * P1, 4 * P2, P3) / _monic(q, 64 * Q0, 16 * Q1, 4 * Q2, Q3)
    return fma(ratio, spread(P3 / Q3 / 4), spread(0.5))

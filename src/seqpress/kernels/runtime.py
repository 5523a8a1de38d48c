"""Compilation and memory for the kernels."""

import ctypes
import math
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np

from seqpress.kernels.cache import KernelCache
from seqpress.kernels.simd import LANES


def _compiled(parallel: bool) -> Callable[[Callable[..., Any]], Any]:
    """Cached beside the source, or else in the user's cache folder, if either can be written."""

    def decorate(function: Callable[..., Any]) -> Any:
        kernel = numba.njit(
            nogil=True, error_model="numpy", parallel=parallel, no_cfunc_wrapper=True
        )(function)
        with suppress(RuntimeError, OSError):
            kernel._cache = KernelCache(function)
        return kernel

    return decorate


serial = _compiled(parallel=False)
parallel = _compiled(parallel=True)

# Fresh memory costs a page fault per 4 KB, so a few buffers of each middling size are kept. For
# larger ones NumPy asks for huge pages, which torch does not.
_spare: dict[int, deque[np.ndarray]] = {2**bits: deque(maxlen=3) for bits in range(16, 24)}


def _memory(size: int) -> np.ndarray:
    room = 1 << (size - 1).bit_length()
    if room not in _spare:
        return np.empty(size, np.float32)
    try:
        buffer = _spare[room].pop()
    except IndexError:
        buffer = np.empty(room, np.float32)
    lent = np.frombuffer(buffer.data, np.float32, size)  # every view of this keeps it alive
    weakref.finalize(lent, _spare[room].append, buffer)
    return lent


def aligned(*shape: int) -> np.ndarray:
    """Uninitialised float32 memory that starts on a register boundary."""
    size = int(math.prod(shape))
    memory = _memory(size + LANES)
    skip = -(ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) // 4) % LANES
    return memory[skip : skip + size].reshape(shape)

"""Threads and memory for the kernels."""

import ctypes
import math
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np

from seqpress.kernels.simd import LANES


def _compiled(parallel: bool) -> Callable[[Callable[..., Any]], Any]:
    """Cached beside the source, or else in the user's cache folder, if either can be written."""

    def decorate(function: Callable[..., Any]) -> Any:
        kernel = numba.njit(nogil=True, error_model="numpy", parallel=parallel)(function)
        with suppress(RuntimeError):
            kernel.enable_caching()
        return kernel

    return decorate


serial, parallel = _compiled(parallel=False), _compiled(parallel=True)

# Numba's fallback thread pool aborts the process when two threads enter it at once.
_pool = threading.Lock()


def run(kernel: Callable[..., None], workers: int, *arguments: Any) -> None:
    """Call a parallel kernel whose first argument is the number of shares to cut its work into."""
    with _pool:
        before = numba.get_num_threads()
        if workers >= before:
            return kernel(workers, *arguments)
        numba.set_num_threads(workers)
        try:
            kernel(workers, *arguments)
        finally:
            numba.set_num_threads(before)


def aligned(*shape: int) -> np.ndarray:
    """Uninitialised float32 memory that starts on a register boundary."""
    size = math.prod(shape)
    memory = np.empty(size + LANES, np.float32)
    skip = -(ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) // 4) % LANES
    return memory[skip : skip + size].reshape(shape)


class Buffers:
    """Large buffers, kept for reuse: fresh ones cost a page fault per 4 KB."""

    def __init__(self) -> None:
        self._free: list[np.ndarray] = []
        self._lock = threading.Lock()

    def take(self, size: int) -> np.ndarray:
        with self._lock:
            buffer = self._free.pop() if self._free else None
        return buffer if buffer is not None and len(buffer) >= size else aligned(size + size // 4)

    def give(self, buffer: np.ndarray) -> None:
        with self._lock:
            self._free.append(buffer)

    def clear(self) -> None:
        with self._lock:
            self._free.clear()

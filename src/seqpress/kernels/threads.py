"""Run parallel kernels on as many threads as the user allows."""

import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import numba

# Numba's fallback thread pool, which is all that macOS has, aborts when two threads enter it.
_pool = threading.Lock()


def _torch_threads() -> int | None:
    count = getattr(sys.modules.get("torch"), "get_num_threads", None)
    return count() if count else None


def available() -> int:
    """As many as PyTorch uses, if it is loaded; else OMP_NUM_THREADS, or every core."""
    stated = os.environ.get("OMP_NUM_THREADS", "")
    own = int(stated) if stated.isdigit() else 0
    return _torch_threads() or own or numba.config.NUMBA_NUM_THREADS


def workers(tasks: int) -> int:
    return max(1, min(available(), tasks))


def run(kernel: Callable[..., None], workers: int, *arguments: Any) -> None:
    """Call a parallel kernel whose first argument is the number of shares to cut its work into."""
    torch_threads = _torch_threads()
    with _pool:
        before = numba.get_num_threads()
        if workers < before:
            numba.set_num_threads(workers)
        try:
            kernel(workers, *arguments)
        finally:
            if workers < before:
                numba.set_num_threads(before)
    # Numba and torch share one OpenMP pool, whose size Numba resets when it starts.
    if torch_threads and _torch_threads() != torch_threads:
        sys.modules["torch"].set_num_threads(torch_threads)

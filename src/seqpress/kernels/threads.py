"""Run parallel kernels on as many threads as the user allows."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, TypeVar

import numba

# Numba's fallback thread pool, which is all that macOS has, aborts when two threads enter it.
_pool = threading.Lock()
_own = threading.local()  # in a thread of `map_batches`, its `share` of the threads

IN_FLIGHT = 8  # batches in flight, which bounds the memory

T = TypeVar("T")
R = TypeVar("R")


def _torch_threads() -> int | None:
    count = getattr(sys.modules.get("torch"), "get_num_threads", None)
    return count() if count else None


def available() -> int:
    """As many as PyTorch uses, if it is loaded; else OMP_NUM_THREADS, or every core."""
    stated = os.environ.get("OMP_NUM_THREADS", "")
    own = int(stated) if stated.isdigit() else 0
    return _torch_threads() or own or numba.config.NUMBA_NUM_THREADS


def workers(tasks: int) -> int:
    return max(1, min(getattr(_own, "share", 0) or available(), tasks))


def run(kernel: Callable[..., None], workers: int, *arguments: Any) -> None:
    """Call a parallel kernel whose first argument is the number of shares to cut its work into."""
    if hasattr(_own, "share"):
        numba.set_num_threads(min(workers, numba.config.NUMBA_NUM_THREADS))
        kernel(workers, *arguments)
        return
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


def _is_reentrant() -> bool:
    """Whether Numba's pool has started, and lets several threads in."""
    try:
        return numba.threading_layer() != "workqueue"
    except ValueError:
        return False


def map_batches(function: Callable[[T], R], batches: Iterable[T]) -> Iterator[R]:
    """`map`, with a thread for each batch, so that the steps between kernels also use all cores."""
    count = min(available(), IN_FLIGHT)
    others = iter(batches)
    if not _is_reentrant():
        yield from map(function, islice(others, 1))  # which starts the pool
    first = list(islice(others, 2))
    batches = chain(first, others)
    if count == 1 or len(first) < 2 or not _is_reentrant():
        yield from map(function, batches)
        return
    share = (_own, "share", available() // count)
    with ThreadPoolExecutor(count, initializer=setattr, initargs=share) as threads:
        pending: deque[Future[R]] = deque()
        for batch in batches:
            pending.append(threads.submit(function, batch))
            if len(pending) > count + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

"""Run the kernels on as many threads as torch uses."""

from collections.abc import Callable
from typing import Any

import torch

from seqpress.kernels import runtime


def workers(sequences: int) -> int:
    return max(1, min(torch.get_num_threads(), sequences))


def run(kernel: Callable[..., None], workers: int, *arguments: Any) -> None:
    # Numba and torch share one OpenMP pool, whose size Numba resets when it starts.
    threads = torch.get_num_threads()
    runtime.run(kernel, workers, *arguments)
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)

"""Divide sequences among the workers of the LSTM kernel."""

import numpy as np

from seqpress.kernels.runtime import serial

STEP = 0.7  # what a step costs beyond its events, in events


@serial
def assign_workers(
    lengths: np.ndarray, order: np.ndarray, workers: int, tile: int
) -> tuple[np.ndarray, np.ndarray]:
    """Regroup `order`, which has the longest first, by worker; and where each one's share starts.

    A step of few rows is dear, so the longest sequences go to one worker, as far as they fit.
    """
    loads = np.zeros(workers)
    shares = np.zeros(workers + 1, np.int64)
    owners = np.empty(len(order), np.int64)
    fair = 0.0
    for i, sequence in enumerate(order):
        if i % (workers * tile) == 0:  # a tile each at a time, so that all get a like mix
            for coming in order[i : i + workers * tile]:
                fair += lengths[coming] / workers
            fair += STEP * lengths[sequence] / workers * (i == 0)
        owner = 0
        for worker in range(workers):
            if loads[worker] + lengths[sequence] <= fair:
                owner = worker
                break
            owner = worker if loads[worker] < loads[owner] else owner
        loads[owner] += lengths[sequence] * (1 if loads[owner] else 1 + STEP)
        owners[i] = owner
        shares[owner + 1] += 1
    for worker in range(workers):
        shares[worker + 1] += shares[worker]
    grouped = np.empty_like(order)
    ends = shares.copy()
    for i, sequence in enumerate(order):
        grouped[ends[owners[i]]] = sequence
        ends[owners[i]] += 1
    return grouped, shares

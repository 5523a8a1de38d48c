"""A hash of byte strings that is the same on every host and in every release."""

import numpy as np

from seqpress.kernels.runtime import serial


@serial
def hash_bytes(data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """One number in [0, 1) per string: FNV-1a, then a mix so that like strings land far apart."""
    out = np.empty(len(offsets) - 1)
    for i in range(len(out)):
        state = np.uint64(0xCBF29CE484222325)
        for at in range(offsets[i], offsets[i + 1]):
            state = (state ^ np.uint64(data[at])) * np.uint64(0x100000001B3)
        for _ in range(2):
            state = (state ^ state >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
        out[i] = (state >> np.uint64(11)) / 2.0**53
    return out

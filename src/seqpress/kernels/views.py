"""Further views of a series, which do not depend on its amplitude."""

import numpy as np

from seqpress.kernels.runtime import serial

VIEWS = 3
FLAT = 1e-6  # a smaller deviation is rounding error


@serial
def self_scaled_views(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """(steps, channels) -> (steps, 3 * channels): as given, standardised, and standardised changes.

    The channels of a series share one unit in each view, so that they keep their proportions.
    """
    channels = values.shape[1]
    out = np.empty((len(values), VIEWS * channels), np.float32)
    means = np.empty(channels)
    for i in range(len(offsets) - 1):
        own = values[offsets[i] : offsets[i + 1]]
        views = out[offsets[i] : offsets[i + 1]]
        means[:] = 0
        for step in range(len(own)):
            for channel in range(channels):
                means[channel] += own[step, channel] / len(own)
        squares = 0.0
        changes = 0.0
        for step in range(len(own)):
            for channel in range(channels):
                squares += (own[step, channel] - means[channel]) ** 2
                changes += (own[step, channel] - own[max(step - 1, 0), channel]) ** 2
        scale = 1 / (np.sqrt(squares / own.size) + FLAT)
        change_scale = 1 / (np.sqrt(changes / own.size) + FLAT)
        for step in range(len(own)):
            for channel in range(channels):
                value = own[step, channel]
                change = value - own[max(step - 1, 0), channel]
                views[step, channel] = value
                views[step, channels + channel] = (value - means[channel]) * scale
                views[step, 2 * channels + channel] = change * change_scale
    return out

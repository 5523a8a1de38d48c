"""Numbers that stand for calendar time: Unix time, and dates packed into digits."""

import numpy as np
import polars as pl

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
MICROSECONDS = {"D": 864e8, "h": 36e8, "m": 6e7} | {x: 1e6 / y for x, y in PER_SECOND.items()}
UNITS = (*PER_SECOND, "date", "step")
PLAUSIBLE = 631_152_000, 4_102_444_800  # Unix seconds from 1990 to 2100
PLACEHOLDER = 2 * 86_400  # seconds; a smaller Unix time stands for "unknown" in some zone
PACKED_DIGITS = 8, 10, 12, 14  # from YYYYMMDD to YYYYMMDDhhmmss


def unpack_dates(column: pl.Series) -> pl.Series:
    """20240501 or 20240501183000 as a datetime; null where the digits are no date."""
    digits = column.cast(pl.Int64, strict=False).cast(pl.String)
    usable = digits.str.len_bytes().is_in(PACKED_DIGITS)
    padded = digits.set(~usable.fill_null(False), None).str.pad_end(14, "0")
    return padded.str.to_datetime("%Y%m%d%H%M%S", time_unit="us", strict=False)


def _is_packed(column: pl.Series, low: float, high: float) -> bool:
    scales = [10 ** (digits - 4) for digits in PACKED_DIGITS]
    if not any(1900 * scale <= low <= high < 2100 * scale for scale in scales):
        return False
    # Unix seconds of the 2030s lie in this range too, and the first few of them show it.
    return not any(unpack_dates(x).has_nulls() for x in (column.head(20), column.unique()))


def _is_unix(values: np.ndarray, low: float, high: float, per_second: int) -> bool:
    earliest = PLAUSIBLE[0] * per_second
    if not earliest <= high < PLAUSIBLE[1] * per_second:
        return False
    if low >= earliest:
        return True
    early = values[values < earliest]
    return bool(2 * len(early) <= len(values) and abs(early).max() < PLACEHOLDER * per_second)


def guess_unit(column: pl.Series) -> str:
    """One of `UNITS`, for a column of numbers with none missing."""
    values = column.cast(pl.Float64).to_numpy()
    low = values.min(initial=np.inf)
    high = values.max(initial=-np.inf)
    if _is_packed(column, low, high):
        return "date"
    for unit, per_second in PER_SECOND.items():
        if _is_unix(values, low, high, per_second):
            return unit
    return "step"

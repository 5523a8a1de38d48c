"""Tell integer codes from quantities by their values.

Close quantities behave alike, and close codes do not. In doubt, a column stays a number.
"""

import numpy as np

FEWEST_CODES = 4
MANY_CODES = 24
FEWEST_PAIRS = 100  # of events, to compare with chance
EXAMINED = 200_000  # rows
ROUND_ENDINGS = [0, 5, 9]  # of prices and pack sizes


def _are_scattered(distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Long numbers of one width that keep recurring, with nothing in between: a catalogue."""
    if distinct[0] < 1000 or len(str(distinct[0])) != len(str(distinct[-1])):
        return False
    gaps = np.diff(distinct)
    unit = np.gcd.reduce(gaps)
    repeats = np.sum(counts * (counts - 1))
    adjacent = np.sum((counts[:-1] * counts[1:])[gaps == unit])
    is_sparse = gaps.sum() > 10 * unit * len(gaps)
    is_even = len(distinct) >= MANY_CODES and gaps.std() < 0.5 * gaps.mean()  # as a sensor's steps
    return bool(is_sparse and not is_even and counts.mean() >= 2 and adjacent < 0.1 * repeats)


def _drift(places: np.ndarray, owners: np.ndarray) -> bool:
    """Whether an entity's next value tends to lie near its last, as a measurement's does."""
    changes = (owners[1:] == owners[:-1]) & (places[1:] != places[:-1])
    if changes.sum() < FEWEST_PAIRS:
        return False
    by_chance = np.abs(places - np.random.default_rng(0).permutation(places)).mean()
    jumps = np.abs(np.diff(places))[changes]
    return bool(jumps.mean() < 0.6 * by_chance or np.mean(jumps == 1) > 0.6)


def _have_no_trend(distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Numbers in a row whose frequencies differ widely, and are no nearer for neighbours."""
    if len(distinct) < MANY_CODES or np.ptp(distinct) > 1.5 * len(distinct):
        return False
    sizes = np.log(counts)
    noise = np.mean(1 / counts)
    if sizes.var() < 5 * noise:
        return False
    return all(abs(np.corrcoef(sizes[:-lag], sizes[lag:])[0, 1]) < 0.3 for lag in (1, 2))


def _have_favourites(places: np.ndarray, counts: np.ndarray, owners: np.ndarray) -> bool:
    """Entities return to the very same values, and no more to those beside them than by chance."""
    pairs = owners[2:] == owners[:-2]
    steps = np.abs(places[2:] - places[:-2])[pairs]
    shares = counts / counts.sum()
    if len(steps) < FEWEST_PAIRS:
        return False
    expected = len(steps) * (shares @ shares)
    returns = np.count_nonzero(steps == 0)
    if returns < 2 * expected + 5 * expected**0.5:
        return False
    dedupe_names = np.mean(steps == 1) / (2 * shares[1:] @ shares[:-1])
    return bool(dedupe_names - 1 < 0.15 * (returns / expected - 1))


def look_like_codes(values: np.ndarray, owners: np.ndarray | None) -> bool:
    """`values` are integers, each entity's in their order; `owners` says whose each is."""
    if values.min() < -1:
        return False
    # A run of one value counts once, so that a level that merely lasts is no evidence.
    starts = np.r_[True, values[1:] != values[:-1]]
    if owners is not None:
        starts[1:] |= owners[1:] != owners[:-1]
    given = np.flatnonzero(starts & (values > 0))[:EXAMINED]  # 0 and -1 often stand for "none"
    distinct, places, counts = np.unique(values[given], return_inverse=True, return_counts=True)
    if len(distinct) < FEWEST_CODES or counts.max() == 1:
        return False
    if np.isin(distinct % 10, ROUND_ENDINGS).mean() > 0.7:
        return False
    if owners is not None and _drift(places, owners[given]):
        return False
    if _are_scattered(distinct, counts) or _have_no_trend(distinct, counts):
        return True
    # Amounts thin out towards the top, and a favourite product's price recurs as its code does.
    middle = np.median(distinct)
    is_skewed = distinct[-1] - middle > 4 * (middle - distinct[0])
    if owners is None or len(distinct) < 2 * FEWEST_CODES:
        return False
    if is_skewed and np.median(np.diff(distinct)) > 1:
        return False
    return _have_favourites(places, counts, owners[given])

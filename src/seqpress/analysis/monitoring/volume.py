"""Find the days and weeks with far fewer or more events than the fit leads one to expect.

An input may be a sample of the log, so the fit gives only the pattern. The level comes from the
input's own neighbouring days.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.special import betainc

from seqpress.analysis.monitoring.values import MEND, Finding
from seqpress.io.times import DAY, TimeReading
from seqpress.io.words import counted, number_words
from seqpress.preprocessing.volume import ENTITIES, EVENTS, HOUR, SQUARES, Volume

CYCLES = 8  # the fit's last weeks, which stand for all later ones
NEIGHBOURS = 35  # periods that set the level
FEWEST = 3
RATIOS = {1: 4.0, 7: 1.8}  # for a run of so many periods, the least factor that counts
MARGIN = 3  # standard errors that are taken off the level before a fall counts
DOUBT = 10  # independent events that are added to the level before a rise counts


class Pattern(NamedTuple):
    """What the fit expects in each period: (3, periods) each, as a `Volume`'s counts."""

    low: np.ndarray
    usual: np.ndarray
    high: np.ndarray
    weight: np.ndarray  # (periods,): how many fitted periods stand behind each


class Oddity(NamedTuple):
    place: int
    run: int
    events: float
    expected: float


def _running(counts: np.ndarray, run: int) -> np.ndarray:
    """The sum of each period and those before it."""
    totals = np.pad(counts.cumsum(-1), [(0, 0)] * (counts.ndim - 1) + [(run, 0)])
    return totals[..., run:] - totals[..., :-run]


def _pattern(fitted: Volume, first: int, stop: int, run: int) -> Pattern:
    """A period that the fit saw is expected as it was, and any other as its weekday was lately."""
    cycle = 24 if fitted.period == HOUR else 7
    start = max(fitted.first + 1, fitted.start or fitted.first) + run - 1
    seen = np.flatnonzero(fitted.counts[EVENTS])
    end = fitted.first + (seen[-1] + 1 if len(seen) else 0)
    counts = np.pad(_running(fitted.counts, run), ((0, 0), (0, 1)))
    periods = np.arange(first, stop)
    cycles = min(CYCLES, max((end - start) // cycle, 1))
    alike = end - 1 - (end - 1 - periods[:, None]) % cycle - cycle * np.arange(cycles)
    is_seen = (periods >= start) & (periods < end)
    alike[is_seen] = periods[is_seen, None]
    values = counts[:, np.where(alike >= fitted.first, alike - fitted.first, -1)]
    return Pattern(
        low=np.quantile(values, 0.25, axis=2, method="lower"),
        usual=values.mean(2),
        high=values.max(2),
        weight=np.where(is_seen, 1, cycles),
    )


def _neighbours(values: np.ndarray, run: int) -> tuple[np.ndarray, np.ndarray]:
    """Sums over the periods before each run, or after it where too few are before; their count."""
    totals = np.r_[0, values.cumsum()]
    places = np.arange(len(values))
    stops = (places + 1 - run).clip(min=0)
    is_early = stops < 7
    starts = np.where(is_early, places + 1, (stops - NEIGHBOURS).clip(min=0))
    stops = np.where(is_early, (starts + NEIGHBOURS).clip(max=len(values)), stops)
    return totals[stops] - totals[starts], stops - starts


def _bursts(counts: np.ndarray) -> np.ndarray:
    """How many events come together: in each period, or in general if that is more."""
    general = counts[SQUARES].sum() / max(counts[EVENTS].sum(), 1)
    return np.maximum(counts[SQUARES] / np.maximum(counts[EVENTS], 1), max(general, 1))


def _chance(few: np.ndarray, others: np.ndarray, odds: np.ndarray) -> np.ndarray:
    """Of so few or fewer, where each of all is among them at these odds."""
    return betainc(np.maximum(others, 1e-9), few + 1, 1 / (1 + odds))


def _oddities(now: Volume, fitted: Volume, first: int, run: int, evidence: float) -> list[Oddity]:
    counts = now.between(first, now.stop)
    single = _pattern(fitted, first, now.stop, 1).usual
    pattern = _pattern(fitted, first, now.stop, run)
    sums = _running(counts, run)
    is_odd = np.zeros(counts.shape[1], bool)
    for row in (ENTITIES, EVENTS):
        # An entity may come back on each day of a run, so those days are not independent.
        burst = run * (1.0 if row == ENTITIES else np.maximum(_bursts(sums), _bursts(pattern.high)))
        seen = sums[row] / burst
        around, neighbours = _neighbours(counts[row], run)
        usual = np.maximum(_neighbours(single[row], run)[0], 1)

        floor = np.maximum(around - MARGIN * np.sqrt(around * burst), 0) / usual
        low = pattern.low[row] / burst
        chance = _chance(seen, low * pattern.weight, floor / pattern.weight)
        is_low = (seen * RATIOS[run] < floor * low) & (chance < np.exp(-evidence))

        ceiling = (around + DOUBT * burst) / usual
        high = np.maximum(pattern.high[row] / burst, 1)
        chance = _chance(high, seen, 1 / ceiling)
        earlier = maximum_filter1d(sums[row], NEIGHBOURS, origin=NEIGHBOURS // 2, mode="constant")
        is_record = sums[row] > np.r_[np.zeros(run), earlier][: len(seen)]
        is_high = (seen > RATIOS[run] * ceiling * high) & (chance < np.exp(-evidence)) & is_record

        is_odd |= (is_low | is_high) & (neighbours >= FEWEST * run)
    expected = around / usual * pattern.usual[EVENTS]
    places = np.flatnonzero(is_odd)
    return [Oddity(first + i, run, sums[EVENTS, i], expected[i]) for i in places[places >= run - 1]]


def _period_words(place: int, period: float, reading: TimeReading) -> str:
    if not reading.calendar:
        return f"time {place:,}"
    moment = np.datetime64(int(place * period), "us")
    return str(moment.astype("datetime64[D]" if period == DAY else "datetime64[m]"))


def volume_finding(
    now: Volume, fitted: Volume, reading: TimeReading, evidence: float
) -> Finding | None:
    """The latest odd period, or else the latest odd run of them."""
    first = max(now.first + 1, now.start or now.first)  # the first may be incomplete
    if now.stop <= first:
        return None
    noun = {DAY: "day", HOUR: "hour"}.get(int(now.period), "step")
    for run in RATIOS:
        if found := _oddities(now, fitted, first, run, evidence + np.log(now.stop - first)):
            last = found[-1]
            when = _period_words(last.place, now.period, reading)
            preposition = "on" if noun == "day" else "at"
            when = f"in the {run} {noun}s up to {when}" if run > 1 else f"{preposition} {when}"
            events = counted(last.events, "event") if last.events else "no events"
            reason = f"{events} {when}, where about {number_words(last.expected)} were expected"
            others = f"; {len(found):,} {noun}s are odd" if run == 1 < len(found) else ""
            return Finding(reason + others, MEND)
    return None

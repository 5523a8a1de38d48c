"""Format 2's descriptions of the input, as format 3 has them. Its constants are frozen here."""

from typing import Any

import numpy as np

Stored = dict[str, Any]

QUARTER_HOUR = 900 * 10**6  # microseconds
DAY = 96 * QUARTER_HOUR
CYCLES = {"day": DAY, "week": 7 * DAY}
NEWEST_PERCENT = -2.33  # as a normal score
TAIL = 10.0
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
WORD = rf" ?[\p{{L}}\p{{M}}&&[^{UNSPACED}]]+| ?\p{{N}}+| ?\S"
LONGEST_WORD = 100


def _ending(clock: dict[str, Any]) -> dict[str, Any]:
    """How the fitted data ended, as far as the quantiles of its events' ages tell."""
    calendar = clock["reading"]["calendar"]
    scaler = clock["scalers"]["age" if calendar else "time"]
    ages = scaler["knots"][0] if calendar else clock["end"] - scaler["knots"][0]
    normal_scores = scaler["levels"][0] * (1 if calendar else -1)
    ending = {
        "cutoff": None,
        "tolerance": 0.0,
        "limit": 0.0,
        "entities": None,
        "latest": np.zeros(0),
    }
    if ages.min() > 0:
        # The fit had an as_of, or else its sample lacked the last event. Only a round time tells
        # that it was the former, which excludes an event at that very moment too.
        end = clock["end"]
        is_round = calendar and end % QUARTER_HOUR == 0
        return ending | {"cutoff": end if is_round else np.nextafter(end, np.inf)}
    older = ages[(normal_scores > NEWEST_PERCENT) & (ages > 0)]
    tolerance = older.min() if len(older) else 0.0
    return ending | {"tolerance": tolerance, "limit": tolerance}


def _time(clock: Stored) -> Stored:
    fitted = {name: clock[name] for name in ("start", "end", "lookback")}
    fitted["reading"] = clock["reading"] | {"unit_is_given": False}
    fitted["ending"] = _ending(clock)
    cycles = CYCLES if clock["reading"]["calendar"] else {}
    return {"fitted": fitted, "scalers": clock["scalers"], "cycles": cycles}


def events(schema: Stored) -> Stored:
    return {
        "roles": schema["roles"] | {"id_type": None, "steps": None},
        "fields": schema["fields"],
        "time": schema["clock"] and _time(schema["clock"]),
        "kind": "series" if schema["series"] else "events",
        "length": schema["length"],
        "form": schema["form"],
        "notes": schema["notes"],
    }


def texts(tokens: Stored) -> Stored:
    upgraded = {
        "vocabulary": tokens["vocabulary"],
        "tokenizer": tokens["spec"],
        "word_pattern": WORD,
        "longest_word": LONGEST_WORD,
    }
    return {"tokens": upgraded, "id_type": None}


def rows(columns: Stored) -> Stored:
    return columns | {"id_type": None, "tail": TAIL}


def lookback(clock: Stored | None) -> Any:
    """As a parameter."""
    if not clock or clock["lookback"] is None:
        return None
    if not clock["reading"]["calendar"]:
        return clock["lookback"]
    days, rest = divmod(clock["lookback"], DAY)
    return f"{clock['lookback'] / 10**6:f}s" if rest else f"{days:.0f}d"

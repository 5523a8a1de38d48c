"""Numbers and durations as a reader wants them: rounded, and in a unit of their size."""

import math

UNITS = (("day", 1), ("hour", 24), ("minute", 1440), ("second", 86_400))


def number_words(value: float) -> str:
    if math.isnan(value):
        return "missing"
    return f"{value:,.0f}" if 99.5 <= abs(value) < 1e15 else f"{value + 0.0:.3g}"


def counted(count: float, noun: str) -> str:
    number = number_words(count)
    plural = noun[:-1] + "ies" if noun.endswith("ty") else noun + "s"
    return f"{number} {noun if number == '1' else plural}"


def times_words(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"


def share_words(share: float) -> str:
    if 0 < share < 0.0005:
        return "<0.1%"
    return f"{share:.1%}" if 0 < share < 0.0995 or 0.995 <= share < 1 else f"{share:.0%}"


def duration_words(days: float) -> str:
    if math.isnan(days):
        return "missing"
    fitting = ((name, days * per_day) for name, per_day in UNITS if abs(days) * per_day >= 1)
    name, count = next(fitting, ("second", days * 86_400) if days else ("day", 0))
    return counted(round(count, 0 if abs(count) >= 10 else 1 if abs(count) >= 1 else 6), name)

"""Made-up logs whose label has one known cause."""

import numpy as np
import polars as pl

END = np.datetime64("2024-07-01", "us")
DAY = np.timedelta64(86_400_000_000, "us")
CAUSES = {  # with their field, and what a reason must say to name their value
    "rare category": ("action", "refund"),
    "rare category among 500": ("action", "refund"),
    "silence": ("at", "no event for"),
    "silence of one value": ("action", "login"),
    "adjacent order": ("action", "reset|upgrade"),
    "distant order": ("action", "reset|upgrade"),
}


def planted_log(cause, users=3000, seed=0):
    """Events, and each user's label. A quarter are positive, or a tenth for a rare category."""
    rng = np.random.default_rng(seed)
    label = rng.random(users) < (0.1 if cause.startswith("rare") else 0.25)
    lengths = rng.integers(15, 60, users)
    user = np.repeat(np.arange(users), lengths)
    starts = lengths.cumsum() - lengths
    ages = rng.uniform(0, 1, len(user)) * rng.uniform(80, 180, users)[user]
    ages = ages[np.lexsort((-ages, user))]
    names = np.array(["login", *(f"act{i}" for i in range(39))], "U8")
    weights = 1 / np.arange(1, 41)
    action = rng.choice(names, len(user), p=weights / weights.sum())
    first = starts + rng.integers(lengths // 2)
    if cause.endswith("500"):
        action = rng.choice([f"item{i}" for i in range(500)], len(user))
    if cause.startswith("rare"):
        action[(starts + rng.integers(lengths))[label]] = "refund"
    elif cause == "silence":
        ages += (label * rng.uniform(20, 40, users))[user]
    elif cause == "silence of one value":
        action[starts + lengths - rng.integers(1, 3, users)] = "login"
        action[label[user] & (ages < 40) & (action == "login")] = "act0"
    else:
        if cause == "adjacent order":  # among many values, the vectors hardly keep one pair's order
            action = rng.choice(names[:6], len(user))
        second = first + (1 if cause == "adjacent order" else rng.integers(1, lengths // 2))
        action[first] = np.where(label, "reset", "upgrade")
        action[second] = np.where(label, "upgrade", "reset")
    events = {
        "user": user,
        "at": END - (ages + 1e-6) * DAY,
        "action": action,
        "device": rng.choice(["phone", "tablet", "desktop"], len(user)),
        "minutes": rng.lognormal(2, 0.6, len(user)),
    }
    return pl.DataFrame(events), label

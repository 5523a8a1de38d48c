"""How often `drift` raises a false alarm, and whether it catches four faults.

Usage: python benchmarks/monitoring.py DATA_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

from seqpress import SequenceAutoencoder, drift

SAMPLES = 100
LOGS = {  # with a number and a category
    "online_retail": ("price", "product"),
    "oulad": ("clicks", "site"),
    "ga4_store": ("engaged_seconds", "page"),
    "codeforces": ("rank", "contest"),
    "cdnow": ("dollars", None),
}


def alarms(model, events, column=None):
    table = drift(model, events).filter("drifted")
    return column in table["column"] if column else bool(len(table))


def false_alarms(model, events):
    """In samples of entities, and of rows, from one entity's worth to the whole log."""
    ids = events["id"].unique().sort()
    counts = [0, 0]
    for seed, share in enumerate(np.geomspace(1 / len(ids), 1, SAMPLES)):
        chosen = ids.sample(round(share * len(ids)), seed=seed)
        counts[0] += alarms(model, events.join(chosen.to_frame(), "id", "semi"))
        counts[1] += alarms(model, events.sample(round(share * len(events)), seed=seed))
    return counts


def missing_days(model, events):
    day = pl.col("time").dt.date()
    days = events.select(day).to_series().unique().sort()[1:-1]
    days = days.sample(min(len(days), 20), seed=0)
    return f"{sum(alarms(model, events.filter(day != x), 'time') for x in days)} of {len(days)}"


if __name__ == "__main__":
    print("| Data set | False alarms: entities, rows | Units | Null | New items | Days |")
    print("|---|---|---|---|---|---|")
    for name, (number, category) in LOGS.items():
        events = pl.read_parquet(Path(sys.argv[1], name, "events.parquet"))
        # What drift compares with does not depend on the training.
        model = SequenceAutoencoder("id", "time", max_steps=0, verbose=False).fit(events)
        faults = [pl.col(number) * 100, pl.lit(None).alias(number)]
        if category:
            is_new = pl.int_range(pl.len()) % 3 == 0
            faults.append(
                pl.col(category).cast(str) + pl.when(is_new).then(pl.lit("x")).otherwise(pl.lit(""))
            )
        caught = [alarms(model, events.with_columns(x), x.meta.output_name()) for x in faults]
        cells = [
            false_alarms(model, events),
            *caught,
            *[""] * (not category),
            missing_days(model, events),
        ]
        print(f"| {name} | " + " | ".join(map(str, cells)) + " |", flush=True)

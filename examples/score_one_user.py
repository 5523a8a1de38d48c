"""Score one user from JSON records, as a web server would.

Training needs all of seqpress. `score` needs only the scoring install, and works in a forked
worker.
"""

import datetime as dt
import json
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import seqpress


def score(model, body):
    """From a request's body, which holds one user's events, to that user's vector."""
    vectors = model.transform(json.loads(body), as_of="now")
    return vectors.row(0)[1:]  # the first column is the id


rng = np.random.default_rng(0)
today = dt.datetime.now(dt.UTC)
events = pl.DataFrame(
    {
        "user": rng.integers(200, size=4000),
        "at": [today - dt.timedelta(days=age) for age in rng.uniform(1, 90, 4000)],
        "action": rng.choice(["view", "cart", "buy"], 4000),
    }
)

with tempfile.TemporaryDirectory() as folder:
    file = Path(folder, "model.seqpress")
    seqpress.SequenceAutoencoder("user", "at", dim=16, max_steps=20).fit(events).save(file)
    model = seqpress.load(file, verbose=False)  # once, when the server starts

records = [
    {"user": 7, "at": (today - dt.timedelta(hours=5)).isoformat(), "action": "view"},
    {"user": 7, "at": (today - dt.timedelta(hours=4)).isoformat(), "action": "buy"},
]
vector = score(model, json.dumps(records))
print(f"{len(vector)} numbers, the first of which is {vector[0]:.3f}")

"""featuretools on all tables of a data set. It needs pandas 2, so give it its own environment.

Usage: python benchmarks/deep_feature_synthesis.py DATA_SET_FOLDER
"""

import json
import sys
import time
import warnings
from pathlib import Path

import featuretools
import numpy as np
import pandas as pd
from probe import DataSet

CATEGORIES = 20  # the most values of a field that each get features of their own
SETTINGS = {
    "Default primitives": {},
    "With recency, and features by category": {
        "agg_primitives": [
            "count",
            "sum",
            "mean",
            "std",
            "min",
            "max",
            "skew",
            "num_unique",
            "mode",
            "time_since_last",
            "time_since_first",
            "avg_time_between",
        ],
        "where_primitives": ["count", "sum", "mean"],
    },
}


def entity_set(data, by_category):
    about = json.loads((data.folder / "about.json").read_text(encoding="utf-8"))
    fields = {"events": about, "static": about["static"]} | about["tables"]
    entities = featuretools.EntitySet()
    for name in ("static", "events", *about["tables"]):
        frame = pd.read_parquet(data.folder / f"{name}.parquet")
        types = dict.fromkeys(fields[name]["categorical"], "Categorical")
        if name == "static":
            entities.add_dataframe(frame, name, index="id", logical_types=types)
            continue
        entities.add_dataframe(
            frame, name, index="row", make_index=True, time_index="time", logical_types=types
        )
        entities.add_relationship("static", "id", name, "id")
        few = [x for x in types if by_category and frame[x].nunique() <= CATEGORIES]
        if few:
            values = {x: frame[x].dropna().unique().tolist() for x in few}
            entities.add_interesting_values(dataframe_name=name, values=values)
    return entities


def features(data, settings):
    entities = entity_set(data, by_category=bool(settings))
    end = entities["events"]["time"].max() + pd.Timedelta(days=1)
    matrix, definitions = featuretools.dfs(
        entityset=entities, target_dataframe_name="static", cutoff_time=end, **settings
    )
    matrix, _ = featuretools.encode_features(matrix, definitions, top_n=CATEGORIES)
    values = matrix.sort_index().astype(float).replace([np.inf, -np.inf], np.nan)
    values = np.sign(values) * np.log1p(values.abs())  # which helps the linear probe
    return values.fillna(values.mean()).fillna(0).to_numpy()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    data = DataSet(Path(sys.argv[1]))
    for name, settings in SETTINGS.items():
        start = time.perf_counter()
        values = features(data, settings)
        seconds = time.perf_counter() - start
        linear, trees = data.linear_and_trees(values)
        scores = f"{max(linear, trees):.4f} | {trees:.4f}"
        print(f"| {name} | {scores} | {values.shape[1]} | {seconds:.0f} |")

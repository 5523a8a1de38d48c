"""Save a model of every kind, with its input and results: python tests/stored/make.py FOLDER

Run it once for each new model format, with the release that writes that format.
"""

import datetime as dt
import json
import sys
from pathlib import Path

import numpy as np
import polars as pl

from seqpress import DenseAutoencoder, SequenceAutoencoder, TextAutoencoder

COMMON = {"dim": 8, "max_steps": 12, "verbose": False, "device": "cpu"}
SMALL = COMMON | {"hidden_size": 8}
WORDS = np.array(
    "tea jam milk bread my the lost card where is refund 面包 cards".split()  # noqa: SIM905
)


def results(model, data, arguments):
    """What a stored model must go on giving. `arguments` are those of `transform`."""
    if isinstance(arguments.get("as_of"), dict):
        arguments = arguments | {"as_of": pl.DataFrame(arguments["as_of"])}
    vectors = model.transform(data, **arguments)
    decoded = model.inverse_transform(vectors)
    is_named = isinstance(decoded, dict)
    decoded = pl.concat(decoded.values(), how="diagonal") if is_named else pl.DataFrame(decoded)
    decoded = decoded.with_columns(pl.selectors.duration().dt.total_seconds(fractional=True))
    scores = model.anomaly_score(data, **arguments)
    found = {"vectors": vectors, "scores": scores, "decoded": decoded}
    if model.embedder_.forecast:
        found["forecast"] = model.forecast(data, **arguments)
    return found


def event_log(rng, rows=400, users=24):
    """The amount's scale depends on the variable."""
    variable = rng.integers(4, size=rows)
    minutes = rng.integers(200 * 1440, size=rows) * np.timedelta64(1, "m")
    return pl.DataFrame(
        {
            "user": rng.integers(users, size=rows),
            "at": np.datetime64("2024-01-01", "us") + minutes,
            "variable": np.array(["pulse", "weight", "age", "salt"])[variable],
            "amount": 10.0**variable * rng.lognormal(0, 0.2, rows),
        }
    )


def with_outliers(table, column):
    values = table[column].clone().scatter([0, 1, 2], [1e12, -1e9, None])
    return table.with_columns(values)


def sequence_models(rng):
    log = event_log(rng)
    moments = {"user": [0, 0, 1, 99], "as_of": ["2023-01-01", "2024-04-01"] * 2}
    model = SequenceAutoencoder("user", "at", **SMALL).fit(log)
    yield "outliers_and_empty", model, with_outliers(log, "amount"), {"as_of": moments}

    zoned = log.with_columns(pl.col("at").dt.convert_time_zone("Europe/Berlin"))
    model = SequenceAutoencoder("user", "at", lookback="60d", **SMALL)
    yield "zone_and_lookback", model.fit(zoned, as_of="2024-05-01"), zoned, {"as_of": "2024-06-01"}

    labels = {user: user % 2 for user in range(16)}
    model = SequenceAutoencoder("user", "at", label_weight=1.0, **SMALL)
    yield "labels", model.fit(log, labels), log, {}

    model = SequenceAutoencoder("user", "at", layers=2, bidirectional=True, **SMALL)
    yield "two_layers", model.fit(log), log, {}

    model = SequenceAutoencoder.plain("user", "at", layers=2, bidirectional=True, **COMMON)
    yield "plain_two_layers", model.fit(log), log, {}

    large = event_log(rng, rows=3000, users=100).with_columns(
        item=pl.Series(rng.permutation(3000) % 2100).cast(pl.String),
        shop=pl.Series(rng.integers(128, size=3000)).cast(pl.String),
        street=pl.Series(rng.permutation(3000) % 129).cast(pl.String),
    )
    large = large.hstack(pl.DataFrame(rng.normal(size=(3000, 4)).round(2)))
    model = SequenceAutoencoder("user", "at", **SMALL | {"dim": 4}).fit(large)
    yield "many_categories", model, large.filter(pl.col("user") < 8), {}

    broad = pl.DataFrame({"user": rng.integers(12, size=60)})
    broad = broad.hstack(pl.DataFrame(rng.normal(size=(60, 40)).round(2)))
    broad = broad.with_columns(pl.Series(f"c{i}", rng.choice(["a", "b"], 60)) for i in range(14))
    yield "many_fields", SequenceAutoencoder("user", **SMALL | {"dim": 4}).fit(broad), broad, {}


def joint_models(rng):
    log = event_log(rng, rows=3000, users=300)
    log = log.filter(pl.col("at").dt.ordinal_day() < 60 + pl.col("user"))
    model = SequenceAutoencoder("user", "at", horizon="30d", **SMALL | {"dim": 32}).fit(log)
    yield (
        "forecast",
        model,
        log.filter(pl.col("user") < 30),
        {"as_of": ["2024-04-01", "2024-08-01"]},
    )

    notes = event_log(rng, rows=40).select("at", shop=pl.col("user") % 2, user=pl.col("user") // 2)
    notes = notes.with_columns(
        note=pl.Series([" ".join(rng.choice(WORDS[:6], 4)) for _ in range(40)]),
        embedding=pl.Series(rng.normal(size=(40, 3)).round(2)),
    )
    model = SequenceAutoencoder(["shop", "user"], "at", text="note", **SMALL | {"dim": 4})
    yield "rich_fields", model.fit(notes), notes, {}

    users = pl.DataFrame({"user": range(30), "plan": rng.choice(["a", "b"], 30)})
    tables = {
        "visits": event_log(rng),
        "orders": event_log(rng, rows=30).rename({"user": "buyer"}),
        "users": users.with_columns(joined=pl.date(2023, 1 + pl.col("user") % 12, 1)),
    }
    model = SequenceAutoencoder(["user", "orders.buyer"], "at", **SMALL | {"dim": 16})
    yield "tables", model.fit(tables), tables, {"as_of": "2024-06-01"}


def wide_vector_models(rng):
    log = event_log(rng, rows=600)
    model = SequenceAutoencoder("user", "at", **SMALL | {"dim": 128}).fit(log)
    yield "latest_events", model, log.filter(pl.col("user") < 8), {}


def series_models(rng):
    days = pl.date_range(dt.date(2024, 1, 1), dt.date(2024, 4, 1), eager=True)
    daily = pl.DataFrame({"day": days, "sales": rng.normal(size=len(days)).cumsum()})
    model = SequenceAutoencoder(time="day", window=14, stride=5, filters=16, **SMALL)
    yield "windows", model.fit(daily), with_outliers(daily, "sales"), {}

    gappy = daily.filter(pl.col("day").dt.day() % 9 > 0)
    model = SequenceAutoencoder(time="day", window=14, stride=5, filters=16, **SMALL)
    yield "missing_days", model.fit(gappy), gappy, {}

    walks = rng.normal(size=(10, 800, 3)).cumsum(1).round(1).reshape(-1, 3)
    ids, steps = np.divmod(np.arange(len(walks)), 800)
    long = pl.DataFrame({"id": ids, "step": steps}).hstack(pl.DataFrame(walks))
    model = SequenceAutoencoder("id", "step", filters=32, **SMALL).fit(long)
    yield "long_channels", model, long.head(1200), {}

    wide = pl.DataFrame(rng.normal(size=(20, 12)).round(2)).with_row_index("shop")
    yield "wide", SequenceAutoencoder("shop", wide=True, filters=16, **SMALL).fit(wide), wide, {}


def other_models(rng):
    texts = [" ".join(rng.choice(WORDS, rng.integers(0, 7))) for _ in range(40)]
    table = pl.DataFrame({"id": range(40), "text": texts})
    model = TextAutoencoder("text", "id", layers=2, share_weights=False, **SMALL)
    yield "text_two_layers", model.fit(table), table, {}

    vectors = (rng.normal(size=(len(WORDS), 6)), WORDS.tolist())
    model = TextAutoencoder("text", "id", word_vectors=vectors, **SMALL)
    yield "pretrained", model.fit(table), table, {}

    rows = event_log(rng, rows=60).drop("at", "user").with_row_index("id")
    rows = with_outliers(rows.with_columns(size=rng.normal(size=60)), "size")
    model = DenseAutoencoder(hidden=(12, 10), tied=False, id="id", **COMMON)
    yield "dense_untied", model.fit(rows), with_outliers(rows, "amount"), {}
    yield "dense_classic", DenseAutoencoder.classic(id="id", **COMMON).fit(rows), rows, {}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    kinds = (sequence_models, joint_models, wide_vector_models, series_models, other_models)
    for models in kinds:
        for name, model, data, arguments in models(np.random.default_rng(0)):
            model.save(folder / f"{name}.seqpress")
            for table, rows in data.items() if isinstance(data, dict) else [("", data)]:
                rows.write_parquet(folder / f"{name}.input{table and '-'}{table}.parquet")
            if arguments:
                (folder / f"{name}.arguments.json").write_text(json.dumps(arguments))
            for kind, result in results(model, data, arguments).items():
                result.write_parquet(folder / f"{name}.{kind}.parquet")

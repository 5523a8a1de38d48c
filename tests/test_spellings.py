"""Each way to write a log gives its clean twin's vectors, and each refusal's advice works."""

import bz2
import datetime as dt
import gzip
import io
import json
import lzma
import re
import shlex
import sys
import zipfile
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from samples import assert_same, make_series, quick

from seqpress import DenseAutoencoder, SeqpressError, evaluate, load, read, scratch
from seqpress.cli import main
from seqpress.inputs import partitions
from seqpress.io import archives

RNG = np.random.default_rng(0)
CLEAN = pl.DataFrame(
    {
        "user": RNG.integers(12, size=90),
        "at": np.datetime64("2024-01-01", "us")
        + RNG.integers(180, size=90) * np.timedelta64(1, "D"),
        "item": RNG.choice(["tea", "jam", "rye"], 90),
        "amount": RNG.lognormal(3, 1, 90).round(2),
    }
).with_columns(amount=pl.when(pl.int_range(90) % 9 > 0).then("amount"))
RECORDS = CLEAN.with_columns(pl.col("at").cast(str)).to_dicts()
AT = pl.col("at")
AS_OF = "2024-05-01"


def zipped(data):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export/log", data)
        archive.writestr("__MACOSX/._log", b"\0")
        archive.writestr("README.md", "notes")
    return file.getvalue()


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": archives.zstd.compress,
    "zip": zipped,
}
TIME_SPELLINGS = [
    *("%b %-d %Y", "%B %d, %Y", "%d%b%Y", "%d%b%Y:%H:%M:%S", "%a, %d %b %Y %H:%M:%S GMT"),
    *("[%d/%b/%Y:%H:%M:%S +0000]", "%a %b %e %H:%M:%S %Y", "%a %b %d %H:%M:%S +0000 %Y"),
    *("%A, %B %-d, %Y at %I:%M%p", "%Y-%m-%d"),
]


@pytest.fixture(scope="module")
def twin():
    model = quick("user", "at", max_steps=0).fit(CLEAN, as_of=AS_OF)
    return model, model.transform(CLEAN, as_of=AS_OF)


def check(twin, source):
    assert_same(twin[0].transform(source, as_of=AS_OF), twin[1])


def as_text(table, separator=",", **options):
    rows = table.with_columns(pl.col(pl.Datetime).dt.date()).write_csv(separator="\x02", **options)
    return rows.replace("\x02", separator)


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@settings(max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    separator=st.sampled_from([",", "\x01", "::", " ", "~", "¦", "<SEP>"]),
    spelling=st.sampled_from([*TIME_SPELLINGS, "%y%m%d", "%d.%m.%y"]),
    mark=st.sampled_from(["?", ".", "-999", "n.a."]),
    currency=st.sampled_from(["{}", "${}", "{}€"]),
    packer=st.sampled_from([None, *PACKERS]),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from([None, "utf-16"]),
)
def test_any_mixture(twin, tmp_path, separator, spelling, mark, currency, packer, ending, encoding):
    times = AT.dt.strftime(spelling)
    is_quoted = separator in (",", " ", "::")
    table = CLEAN.with_columns(
        pl.format('"{}"', times).alias("at") if is_quoted else times,
        pl.format(currency, "amount").fill_null(mark).alias("amount"),
    )
    text = as_text(table, separator * (3 if separator == " " else 1), quote_style="never")
    data = text.replace("\n", ending).encode(encoding or "utf-8")
    path = tmp_path / f"log.dat.{packer or 'txt'}"
    path.write_bytes(PACKERS[packer](data) if packer else data)
    time_format = None if spelling in TIME_SPELLINGS else spelling
    check(
        twin,
        read(path, separator=separator, missing=mark, time_format=time_format, encoding=encoding),
    )


def days_from(origin):
    return (AT - pl.lit(origin).str.to_datetime()).dt.total_days()


REFUSED = {
    "double colons": (as_text(CLEAN, "::"), '--separator "::"'),
    "dots": (as_text(CLEAN, null_value="."), '--missing "."'),
    "short years": (
        as_text(CLEAN.with_columns(AT.dt.strftime("%m/%d/%y %H:%M"))),
        '--time-format "%m/%d/%y %H:%M"',
    ),
    "packed": (as_text(CLEAN.with_columns(AT.dt.strftime("%y%m%d"))), '--time-format "%y%m%d"'),
    "Excel": (
        as_text(CLEAN.with_columns(days_from("1899-12-30") * 1.0)),
        "--time-unit D --time-origin 1899-12-30",
    ),
    "SAS seconds": (
        as_text(CLEAN.with_columns(days_from("1960-01-01") * 86_400)),
        "--time-unit s --time-origin 1960-01-01",
    ),
    "no id": (as_text(CLEAN) + ",2024-01-05,tea,1\nNA,2024-01-05,tea,1\n", "--skip-incomplete"),
    "no time": (as_text(CLEAN) + "3,,tea,1\n", "--skip-incomplete"),
    "some zones": (
        as_text(CLEAN.with_columns(AT.cast(str) + pl.Series(["Z", ""] * 45))),
        "--time-zone UTC",
    ),
}


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(line):
        monkeypatch.setattr(sys, "argv", ["seqpress", *shlex.split(line)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code or "".join(capsys.readouterr())

    return command


EMBED = f"--id user --time at --as-of {AS_OF} --dim 32 --hidden-size 16 --max-steps 0 -o v.parquet"


@pytest.mark.parametrize("name", REFUSED)
def test_following_a_refusals_advice_works(twin, command, name):
    text, options = REFUSED[name]
    Path("log.csv").write_text(text)
    refusal = command(f"embed log.csv {EMBED}")
    assert refusal.startswith("Error")
    assert all(option in refusal for option in re.findall(r"--[\w-]+", options))
    assert "Wrote" in command(f"embed log.csv {EMBED} {options} --model m")
    assert_same(pl.read_parquet("v.parquet"), twin[1])
    is_remembered = "--time-" in options.replace("--time-zone", "") or "--missing" in options
    assert "Wrote" in command(
        f"transform m log.csv --as-of {AS_OF} -o w.parquet {options * (not is_remembered)}"
    )
    assert_same(pl.read_parquet("w.parquet"), twin[1])


def nested(record):
    amount = {"string_value": None, "double_value": record["amount"]}
    pairs = [{"key": "amount", "value": amount}] * (record["amount"] is not None)
    who = {"user": record["user"], "groups": {}}
    return {
        "who": who,
        "at": record["at"],
        "what": {"is": {"item": record["item"]}},
        "params": pairs,
    }


PLAIN_FILES = {
    "log.json": json.dumps(RECORDS, indent=2),
    "array": json.dumps(RECORDS),
    "log.jsonl": json_lines(x | {"amount": x["amount"] or float("nan")} for x in RECORDS),
    "000000_0": as_text(CLEAN, "\x01", null_value="\\N"),
    "aligned.txt": "  " + as_text(CLEAN, "   ", null_value="NA"),
    "trailing.csv": as_text(CLEAN).replace("\n", ",\n").replace(",\n", "\n", 1),
    "r.tsv": as_text(
        CLEAN.with_row_index("n").cast({"n": str}), "\t", null_value="NA", quote_style="non_numeric"
    ).partition("\t")[2],
    "money.csv": as_text(CLEAN.with_columns(pl.format("+ ${}", "amount").alias("amount"))),
    "inches.csv": as_text(CLEAN.with_columns(note=pl.lit('a 12" pan')), quote_style="never"),
}


@pytest.mark.parametrize("name", PLAIN_FILES)
@pytest.mark.parametrize("packer", [None, "zst", "zip"])
def test_no_option_is_needed(twin, tmp_path, name, packer):
    data = PLAIN_FILES[name].encode()
    path = tmp_path / (f"{name}.{packer}" if packer else name)
    path.write_bytes(PACKERS[packer](data) if packer else data)
    check(twin, path)


@pytest.mark.parametrize("form", ["jsonl", "parquet", "records"])
def test_nested_objects_and_lists_of_keys(twin, tmp_path, form):
    records = [nested(record) for record in RECORDS]
    source = tmp_path / f"log.{form}"
    source.write_text(json_lines(records))
    if form == "parquet":
        table = pl.read_ndjson(source)
        table.with_columns(who=pl.struct(pl.col("who").struct.field("user"))).write_parquet(source)
    source = records if form == "records" else source
    model = quick("who.user", "at", max_steps=0).fit(source, as_of=AS_OF)
    assert model.preprocessor_.field_names == ["what.is.item", "params.amount"]
    vectors = model.transform(source, as_of=AS_OF)
    np.testing.assert_allclose(vectors, twin[1], atol=1e-4)
    assert len(model.transform([x for x in records if not x["params"]], as_of="latest"))
    ignoring = quick("who.user", "at", ignore="params", max_steps=0).fit(source)
    assert ignoring.preprocessor_.field_names == ["what.is.item"]


def test_a_jobs_folder(twin, tmp_path):
    lacking = [{k: v for k, v in x.items() if v is not None} for x in RECORDS]
    Path(tmp_path, "part-00000").write_text(json_lines(x for x in lacking if "amount" not in x))
    Path(tmp_path, "part-00001.json").write_text("")
    Path(tmp_path, "part-00002.json.gz").write_bytes(
        gzip.compress(json_lines(x for x in lacking if "amount" in x).encode())
    )
    Path(tmp_path, "_SUCCESS").touch()
    check(twin, tmp_path)


@pytest.mark.parametrize("name", ["log.csv.bz2", "log.jsonl.zst"])
def test_large_compressed_files_are_read_in_parts(twin, tmp_path, monkeypatch, caplog, name):
    monkeypatch.setattr(scratch, "IN_MEMORY", 100)
    monkeypatch.setattr(partitions, "LARGE", 50)
    monkeypatch.setattr(partitions, "EVENTS", 40)
    records = [*RECORDS, RECORDS[0] | {"user": None}]
    text = pl.DataFrame(records).write_csv() if "csv" in name else json_lines(records)
    Path(tmp_path, name).write_bytes(PACKERS[name.rpartition(".")[2]](text.encode()))
    with caplog.at_level("INFO", "seqpress"):
        check(twin, read(tmp_path / name, skip_incomplete=True))
    assert "Done with part 2" in caplog.text
    assert caplog.text.count("Left out 1 of 91 rows") == 1


def test_a_file_for_each_entity(twin, command):
    Path("units").mkdir()
    for (user,), rows in CLEAN.group_by("user"):
        rows.drop("user").write_csv(f"units/{user}.csv")
    assert "Wrote" in command(f"embed units {EMBED} --id-from-file")
    assert_same(pl.read_parquet("v.parquet"), twin[1])
    check(twin, read("units/*.csv", id_from_file=True))


def test_a_model_remembers_the_order_of_its_dates(tmp_path):
    written = CLEAN.with_columns(AT.dt.strftime("%d/%m/%Y"))
    quick("user", "at").fit(written).save(tmp_path / "m")
    model = load(tmp_path / "m", verbose=False)
    night = written.head(3).with_columns(at=pl.lit("03/07/2024"))
    expected = model.transform(night.with_columns(at=dt.date(2024, 7, 3)), as_of="2024-08-01")
    assert_same(model.transform(night, as_of="01/08/2024"), expected)
    with pytest.raises(SeqpressError, match="--day-first"):
        quick("user", "at").fit(CLEAN, as_of="01/05/2024")
    settled = quick("user", "at", day_first=True).fit(CLEAN, as_of="01/05/2024")
    assert settled.preprocessor_.fitted_time.reading.show(
        settled.preprocessor_.fitted_time.end
    ).startswith(AS_OF)


def test_each_table_has_its_own_options():
    tokyo = CLEAN.with_columns(AT.dt.replace_time_zone("Asia/Tokyo"))
    months = CLEAN.with_columns(AT.dt.month_start())
    model = quick("user", "at").fit({"a": tokyo, "b": months})
    tables = {
        "a": read(CLEAN, time_zone="+09:00"),
        "b": read(months.with_columns(AT.dt.strftime("%Y%m").cast(int)), time_format="%Y%m"),
    }
    expected = model.transform({"a": tokyo, "b": months}, as_of=AS_OF)
    assert_same(model.transform(tables, as_of=AS_OF), expected)
    for spelled in (
        months.with_columns(AT.dt.strftime("%Y-%m")),
        months.to_pandas().astype({"at": "period[M]"}),
    ):
        assert_same(pl.DataFrame(model.transform(tables | {"b": spelled}, as_of=AS_OF)), expected)


def test_skipped_rows_leave_labels_and_row_numbers_right(customers, tmp_path):
    events, labels, model = customers
    rows = events.join(labels, "user").with_columns(
        user=pl.when(pl.int_range(pl.len()) > 1).then("user")
    )
    assert evaluate(model, read(rows, skip_incomplete=True), label="stays", folds=2).entities == 300
    rows[4, "amount"] = np.inf
    with pytest.raises(SeqpressError, match="first in row 5"):
        model.transform(read(rows, skip_incomplete=True))
    flat = read(
        labels.with_columns(pl.col("user").replace(3, -1)), missing=-1, skip_incomplete=True
    )
    assert (
        len(DenseAutoencoder(2, id="user", max_steps=1, verbose=False).fit_transform(flat)) == 299
    )


def test_containers(twin):
    check(twin, duckdb.from_arrow(CLEAN.to_arrow()))
    series = make_series(6, 10)
    model = quick(max_steps=0).fit(series)
    expected = model.transform(series)
    assert_same(model.transform(pd.DataFrame({"value": list(map(pd.Series, series))})), expected)
    long = pd.Series(
        series.ravel(), pd.MultiIndex.from_product([range(6), range(10)], names=["k", "t"])
    )
    assert quick("k", "t", max_steps=0).fit_transform(long)["k"].tolist() == list(range(6))


def test_channels_first():
    series = np.stack([make_series(8, 60, seed) for seed in range(3)], 1)
    with pytest.raises(SeqpressError, match="channels_first=True"):
        quick().fit(series)
    expected = quick(max_steps=0).fit_transform(series.swapaxes(1, 2))
    assert_same(quick(max_steps=0).fit_transform(read(series, channels_first=True)), expected)
    assert "length 3" in quick(max_steps=0).fit(read(series, channels_first=False)).describe()


@pytest.mark.parametrize("form", ["ts", "arff", "channels.ts", "channels.arff"])
@pytest.mark.parametrize("wide", [True, False])
def test_series_archives(tmp_path, form, wide):
    series = make_series(40, 12).round(3)
    channels = series.reshape(40, -1, 6) if "channels" in form else series[:, None]
    rows = [[",".join(map(str, own)) for own in each] for each in channels]
    steps = "".join(f"@attribute t{i} numeric\n" for i in range(channels.shape[2]))
    head = "#note\n@classLabel true a b\n"
    lines = [":".join([*row, "ab"[i % 2]]) for i, row in enumerate(rows)]
    if form == "arff":
        head = f"@relation r\n{steps}@attribute label {{a,b}}\n"
        lines = [line.replace(":", ",") for line in lines]
        wide = True
    elif form == "channels.arff":
        head = f"@relation r\n@attribute x relational\n{steps}@end x\n@attribute label {{a,b}}\n"
        lines = ["'{}\\n{}',{}".format(*line.split(":")) for line in lines]
    path = tmp_path / f"series.{form}"
    path.write_text(head + "@data\n" + "\n".join(lines))
    model = quick(wide=wide, max_steps=0).fit(path)
    assert_same(model.transform(path), quick(max_steps=0).fit_transform(channels.swapaxes(1, 2)))
    if wide:
        assert evaluate(model, path, label="label", folds=2).entities == 40


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"<?xml version='1.0'?>\n<log xes.version='1.0'>", "it is XES"),
        (b"SQLite format 3\0", "SQLite"),
        (b'{"a":' * 100_000, "deeper than the limit of 32"),
        (gzip.compress(b"a,b\n1,2\n" * 1000)[:30], "Cannot read"),
        (archives.zstd.compress(as_text(CLEAN).encode() * 2000)[:-40], "ended before"),
        (b"user at amount\n" + b"1 2 3\n" * 60 + b"1  3\n", "line 62 has fewer than 3 cells"),
        (b"user,at,amount\n1,2,$3\n1,3,4 EUR\n", "another currency"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named(tmp_path, content, words):
    Path(tmp_path, "log").write_bytes(content)
    with pytest.raises(SeqpressError, match=words):
        quick("user", "at").fit(tmp_path / "log")


@pytest.mark.parametrize("packer", PACKERS)
def test_a_file_that_unpacks_too_far_is_refused(tmp_path, monkeypatch, packer):
    monkeypatch.setattr(archives, "FREE_BYTES", 2**16)
    Path(tmp_path, "log").write_bytes(PACKERS[packer](b"1,1\n" * 2**20))
    with pytest.raises(SeqpressError, match="over 200 times its size"):
        read(tmp_path / "log")


@pytest.mark.parametrize(
    "options",
    [
        {"separator": ";"},
        {"time_origin": "1960-01-01"},
        {"time_zone": "Mars"},
        {"time_unit": "W"},
        {"channels_first": True},
    ],
    ids=lambda options: next(iter(options)),
)
def test_an_option_that_cannot_apply_is_refused(options):
    with pytest.raises(SeqpressError):
        read(CLEAN, **options)


@pytest.mark.parametrize(
    ("written", "options"),
    [
        (lambda x: x.dt.epoch("d") + 25_569, {"time_unit": "D", "time_origin": "1899-12-30"}),
        (lambda x: x.dt.epoch("s") + 315_619_200, {"time_unit": "s", "time_origin": "1960-01-01"}),
        (lambda x: x.dt.strftime("%y%m%d").cast(int), {"time_format": "%y%m%d"}),
        (lambda x: x.dt.strftime("day %j of %Y"), {"time_format": "day %j of %Y"}),
    ],
)
def test_further_dates_in_a_stated_spelling_do_not_leak(written, options):
    log = CLEAN.with_columns(final=AT.max().over("user"))
    people = log.group_by("user").agg(first=AT.min()).sort("user")

    def vectors(spelled, **options):
        tables = {
            "log": read(log.with_columns(spelled(pl.col("at", "final"))), **options),
            "people": read(people.with_columns(spelled(pl.col("first"))), **options),
        }
        return quick(id="user", time="at").fit_transform(tables, as_of=AS_OF)

    assert_same(vectors(written, **options), vectors(lambda x: x))

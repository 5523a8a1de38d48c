"""Files as people save them give the vectors of their clean twin, or a message with the cause."""

import gzip
import io
import json
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from samples import assert_same, make_events, make_series, quick

from seqpress import DenseAutoencoder, SeqpressError, anomalies, evaluate, load
from seqpress.io.numbers import as_numbers
from seqpress.io.table import Dialect, Table

AT = pl.col("at")
AMOUNT = pl.col("amount")
seeded = settings(
    max_examples=60,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("e.tsv", lambda frame, path: frame.write_csv(path, separator="\t")),
        ("e.arrow", pl.DataFrame.write_ipc),
        ("e.jsonl", pl.DataFrame.write_ndjson),
        ("e.xlsx", lambda frame, path: frame.write_excel(path, position="A3")),
        (
            "e.csv.gz",
            lambda frame, path: path.write_bytes(gzip.compress(frame.write_csv().encode())),
        ),
        (
            "e.jsonl.gz",
            lambda frame, path: path.write_bytes(gzip.compress(frame.write_ndjson().encode())),
        ),
        ("000000_0", pl.DataFrame.write_parquet),
        ("indexed.csv", lambda frame, path: frame.to_pandas().to_csv(path)),
        ("indexed.parquet", lambda frame, path: frame.to_pandas().to_parquet(path, index=True)),
    ],
)
def test_formats(model, events, tmp_path, name, write):
    write(events, tmp_path / name)
    assert_same(quick("user", "at").fit_transform(tmp_path / name), model.transform(events))


def test_json_lines_with_a_stray_word_or_a_broken_line(tmp_path):
    good = '{"user": 1, "n": 2.5}\n{"user": 1, "n": "3.5"}\n{"user": 2, "n": 4}\n'
    for last, message in (
        ('{"user": 2, "n": "many"}', "holds text.* row 4"),
        ("{,", "line 4 is not"),
    ):
        (tmp_path / "e.jsonl").write_text(good + last)
        with pytest.raises(SeqpressError, match=message):
            quick("user").fit(tmp_path / "e.jsonl")


def test_standard_input(model, events, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(events.write_csv().encode())))
    assert_same(quick("user", "at").fit_transform("-"), model.transform(events))


def test_a_label_on_standard_input(customers, monkeypatch):
    events, labels, model = customers
    text = events.join(labels, "user").write_csv()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert evaluate(model, "-", label="stays", folds=2).scores["score"][0] > 0.8


def test_partitions_are_fields_only_if_asked_for(model, events, tmp_path):
    for (member, month), part in events.group_by("member", AT.dt.month()):
        folder = tmp_path / f"member={str(member).lower()}" / f"month={month}"
        folder.mkdir(parents=True)
        part.drop("member").write_parquet(folder / "part-0.parquet")
        (folder / "_SUCCESS").touch()
    assert "member  a partition: not a field" in quick("user", "at").fit(tmp_path).describe()
    asked = quick("user", "at", fields=["item", "member", "amount"])
    for source in (tmp_path, f"{tmp_path}/*/*/*"):
        assert_same(model.transform(source), model.transform(events))
        assert "member  category of 2" in asked.fit(source).describe()


@st.composite
def spellings(draw):
    """A clean table, the bytes of one way to save it, and their encoding."""
    clean = make_events(6, draw(st.integers(0, 99))).with_columns((AMOUNT * 300 + 0.5).round(2))
    separator, decimal = draw(st.sampled_from([",.", ";,", "\t.", ";.", "|.", ",,"]))
    grouping = draw(st.sampled_from(["", ",."[decimal == ","], " ", "'"]))
    missing = draw(st.sampled_from(["", "NA", "NULL", "NaN", r"\N"]))
    marks = str.maketrans({",": grouping, ".": decimal})
    amounts = [missing if x is None else f"{x:,.2f}".translate(marks) for x in clean["amount"]]
    times = "%Y-%m-%d %H:%M:%S", "%Y/%-m/%-d %H:%M", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p", "%s"
    frame = clean.with_columns(
        AT.dt.to_string(draw(st.sampled_from(times))),
        pl.col("member").cast(pl.String).str.to_titlecase(),
        amount=pl.Series(amounts),
    )
    frame = frame.select(draw(st.permutations(frame.columns)))
    frame = frame.rename(draw(st.sampled_from([str, str.upper, " {} ".format])))
    quoting = draw(st.sampled_from(["necessary", "always"]))
    lines = frame.write_csv(
        separator=separator, quote_style=quoting, null_value=draw(st.sampled_from(["", r"\N"]))
    ).splitlines()
    for _ in range(draw(st.integers(0, 2))):
        lines.insert(draw(st.integers(1, len(lines))), draw(st.sampled_from(["", separator * 4])))
    lines[:0] = draw(
        st.sampled_from([[], ["Orders 订单"], ["Orders" + separator * 4, ""], ["", "Sales, 2024"]])
    )
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "gbk"]))
    text = draw(st.sampled_from(["\n", "\r\n", "\r"])).join(lines)
    return clean, text.encode(encoding), None if "8" in encoding else encoding


@seeded
@given(spellings())
def test_any_spelling_gives_the_vectors_of_the_clean_table(model, tmp_path, spelling):
    clean, content, encoding = spelling
    (tmp_path / "e.csv").write_bytes(content)
    try:
        if encoding:
            with pytest.raises(SeqpressError, match="--encoding"):
                model.transform(tmp_path / "e.csv")
        assert_same(
            model.set_params(encoding=encoding).transform(tmp_path / "e.csv"),
            model.transform(clean),
        )
    finally:
        model.set_params(encoding=None)


@settings(seeded, max_examples=300)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 400),
            st.integers(0, 30),
            st.binary(max_size=3) | st.sampled_from([x.encode() for x in '",;\n\r-:[ ']),
        )
    )
)
def test_a_mangled_file_gives_vectors_or_a_message(model, events, tmp_path, edits):
    content = bytearray(events.head(8).write_csv().encode())
    for at, size, new in edits[:4]:
        content[at : at + size] = new
    (tmp_path / "e.csv").write_bytes(content)
    try:
        vectors = model.transform(tmp_path / "e.csv", as_of="latest")
    except SeqpressError as error:
        assert len(str(error)) < 1000  # noqa: PT017
    else:
        assert np.isfinite(vectors[:, 1:].to_numpy()).all()


@pytest.mark.parametrize(
    ("cells", "separator", "decimal", "expected"),
    [
        (["1,234", "5"], ",", None, [1234, 5]),
        (["1,234", "5,5"], "\t", None, [1.234, 5.5]),
        (["1.234", "1.234.567"], ";", None, [1234, 1234567]),
        (["0.125", "1.234"], ";", None, [0.125, 1.234]),
        (["1.234", "\u22125"], ";", ",", [1234, -5]),
        (["1.234", "5"], ";", None, "--decimal"),
        (["1,234", "5"], "\t", None, "--decimal"),
        (["1,5", "2.5", "3.5"], ";", None, r'row 1 \("1,5"\)'),
        (["12,34,5", "1"], ",", None, "formatted numbers"),
    ],
)
def test_decimal_marks(cells, separator, decimal, expected):
    arguments = (
        pl.Series("x", cells),
        pl.Series([1, 2, 3][: len(cells)]),
        Table(dialect=Dialect(decimal=decimal), separator=separator),
    )
    if isinstance(expected, str):
        with pytest.raises(SeqpressError, match=expected):
            as_numbers(*arguments)
    else:
        assert as_numbers(*arguments).tolist() == expected


def test_day_or_month_first_is_asked_for(events):
    early = events.filter(AT.dt.day() <= 12)
    for first, pattern in ((True, "%d/%m/%Y %H:%M"), (False, "%m/%d/%Y %H:%M")):
        written = early.with_columns(AT.dt.to_string(pattern))
        with pytest.raises(SeqpressError, match=r"(?s)two different dates.*--day-first"):
            quick("user", "at").fit(written)
        assert_same(
            quick("user", "at", day_first=first).fit_transform(written),
            quick("user", "at").fit_transform(early),
        )


def test_what_comes_after_a_million_rows_counts(tmp_path):
    rows = "".join(f"{i},{i % 7}\n" for i in range(1000)) * 1001
    (tmp_path / "a.csv").write_text("user,n\n" + rows + "5000,2.5\n")
    (tmp_path / "b.csv").write_text("user,n\n" + rows + "5000,many\n")
    model = quick("user", max_steps=0).fit(tmp_path / "a.csv")
    assert (
        model.reconstruct(pl.read_csv(tmp_path / "a.csv", infer_schema_length=None).tail(1))["n"][0]
        == 2.5
    )
    with pytest.raises(SeqpressError, match=r'row 1,001,001 of .*b\.csv \("many"\)'):
        quick("user", max_steps=0).fit(tmp_path / "b.csv")


def test_an_error_names_the_file_among_several(model, events, tmp_path):
    events.write_parquet(tmp_path / "a.parquet")
    events.with_columns(events["amount"].clone().scatter(2, np.inf)).write_parquet(
        tmp_path / "b.parquet"
    )
    with pytest.raises(SeqpressError, match=r"infinite in 1 of .* row 3 of .*b\.parquet"):
        model.transform(tmp_path)


def test_codes_constants_and_serial_numbers(model, events, tmp_path):
    row = pl.int_range(pl.len())
    table = events.with_columns(
        hero_id=row % 9, paid=row % 7, shop=1, order=row + 5000, token=pl.format("t{}", row)
    )
    table.write_csv(tmp_path / "e.csv")
    for data in (table, tmp_path / "e.csv"):
        lines = dict(
            line.split(None, 1) for line in quick("user", "at").fit(data).describe().splitlines()
        )
        assert lines["hero_id"].startswith("category of 9 values; named like a code")
        assert lines["paid"] == "number"
        assert lines["shop"] == "constant: not a field"
        assert lines["order"] == lines["token"] == "different in every row: not a field"
    assert "hero_id  number" in quick("user", "at", numeric="hero_id").fit(table).describe()
    assert_same(
        quick("user", "at").fit(table.drop("hero_id", "paid")).transform(events),
        model.transform(events),
    )
    distinct = np.random.default_rng(0).permutation(10**7)[: len(events)]
    assert (
        "cents   number" in quick("user", "at").fit(events.with_columns(cents=distinct)).describe()
    )


SERIES = [row[: 20 + i].round(3) for i, row in enumerate(make_series(30))]


@pytest.mark.parametrize("separator", ["\t", ","])
def test_the_ucr_archives_files(tmp_path, separator):
    path = tmp_path / "train.tsv"
    path.write_text(
        "".join(separator.join(map(str, [i % 3, *row])) + "\n" for i, row in enumerate(SERIES))
    )
    model = quick(wide=True).fit(path)
    assert_same(model.transform(path), quick().fit_transform(SERIES))
    assert "label: not a field" in model.describe()

    for text, header, rows in (
        ("0.0,0.5,1.0\n7.5,2,9\n", None, 1),
        ("a,1\nb,1,2,3\nc,4,5,6\n", False, 3),
    ):
        path.write_text(text)
        assert (
            len(quick("1" if rows == 3 else None, wide=True, header=header).fit_transform(path))
            == rows
        )

    path.write_text("3,1,4,1\n5,9,2,6\n")
    with pytest.raises(SeqpressError, match=r"--label 1 .* --no-header"):
        quick(wide=True).fit(path)
    assert quick(wide=True, header=False).fit(path).reconstruct(path).shape == (2, 4)
    assert quick(wide=True, label="1").fit(path).reconstruct(path).shape == (2, 3)


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("style", ["spaces", "json"])
def test_a_whole_sequence_in_a_cell(tmp_path, style, channels):
    arrays = [np.c_[row, row * 2][:, :channels] for row in SERIES]
    padded = [np.r_[x, np.zeros((3, channels))] for x in arrays]

    def cell(x):
        if style == "json":
            return json.dumps((x if channels == 2 else x[:, 0]).tolist())
        return " ".join(":".join(map(str, step)) for step in x)

    expected = quick().fit_transform(arrays)
    assert_same(quick().fit_transform(pl.DataFrame({"curve": list(map(cell, arrays))})), expected)
    table = pl.DataFrame(
        {"id": range(30), "curve": list(map(cell, padded)), "n": list(map(len, arrays))}
    )
    table.write_csv(tmp_path / "c.csv")
    quick("id", length="n").fit(tmp_path / "c.csv").save(tmp_path / "m")
    assert_same(load(tmp_path / "m").transform(table).drop("id").to_numpy(), expected)
    with pytest.raises(SeqpressError, match="not a length that its row can hold"):
        load(tmp_path / "m").transform(table.with_columns(n=999))


def test_tokens_in_a_cell():
    tokens = [["tea", "jam", "milk"][: 1 + i % 3] * (1 + i % 4) for i in range(30)]
    expected = quick().fit_transform(tokens)
    assert_same(quick(sequence="s").fit_transform({"s": [" ".join(x) for x in tokens]}), expected)
    assert_same(quick().fit_transform({"s": [json.dumps(x) for x in tokens]}), expected)
    for cells, message in ((["1:2 3:4", "1:2 3"], "without 2 channels"), (["[1]", "[1,"], "JSON")):
        with pytest.raises(SeqpressError, match=f"{message}.* first in row 2"):
            quick(sequence="s").fit({"s": cells})


@settings(seeded, max_examples=150)
@given(st.lists(st.text('0123456789 :[],."-ea', max_size=12), min_size=1, max_size=3))
def test_any_cells_give_sequences_or_a_message(cells):
    from seqpress.inputs.packed import unpack

    try:
        table = unpack(Table(pl.LazyFrame({"s": cells})), ["s"]).frame.collect()
    except SeqpressError as error:
        assert 'Column "s"' in str(error)  # noqa: PT017
    else:
        assert (len(table), {dtype.base_type() for dtype in table.dtypes}) == (
            len(cells),
            {pl.List},
        )


def test_limits(tmp_path, monkeypatch):
    (tmp_path / "wide.csv").write_text(",".join(f"c{i}" for i in range(100_001)) + "\n")
    with pytest.raises(SeqpressError, match="100,001 columns, and the limit is 100,000"):
        quick(wide=True).fit(tmp_path / "wide.csv")
    with pytest.raises(SeqpressError, match="2,001 fields, and the limit is 2,000"):
        quick("column_0").fit(pl.DataFrame(np.zeros((2, 2002))))
    monkeypatch.setattr("seqpress.io.delimited.LINE_LIMIT", 1000)
    with pytest.raises(SeqpressError, match="line 1 is over the limit"):
        quick(wide=True).fit(tmp_path / "wide.csv")


@pytest.mark.parametrize(
    ("caption", "separator", "decimal"), [("Total", ",", "."), ("", ",", "."), ("Summe", ";", ",")]
)
@pytest.mark.parametrize("estimator", ["dense", "wide", "events"])
def test_a_row_of_totals_is_named(tmp_path, estimator, caption, separator, decimal):
    values = np.random.default_rng(0).lognormal(size=(30, 3)).round(2)
    table = pl.DataFrame(np.vstack([values, values.sum(0).round(2)]), ["a", "b", "c"], orient="row")
    table = table.with_columns(user=pl.Series([*(f"u{i}" for i in range(30)), caption]))
    model = {
        "dense": DenseAutoencoder(id="user", dim=2, max_steps=1, verbose=False),
        "wide": quick("user", wide=True, max_steps=1),
        "events": quick("user", max_steps=1),
    }[estimator]
    for name, rows in {"clean.csv": table[:-1], "totals.csv": table}.items():
        rows.write_csv(tmp_path / name, separator=separator, decimal_comma=decimal == ",")
    assert len(model.fit_transform(tmp_path / "clean.csv")) == 30
    for method in (model.transform, model.fit):
        with pytest.raises(SeqpressError, match=r'\(row 31\) holds the totals of "a", "b", "c"'):
            method(tmp_path / "totals.csv")


@pytest.mark.parametrize(
    "values", [[1, 1, 1, 3], [1, -1] * 20 + [1, 1], [1] * 11 + [12], [10] * 10 + [100]]
)
def test_a_sum_by_chance_is_no_total(tmp_path, values):
    pl.DataFrame({"value": values}).write_csv(tmp_path / "rows.csv")
    model = DenseAutoencoder(dim=1, max_steps=1, verbose=False)
    assert len(model.fit_transform(tmp_path / "rows.csv")) == len(values)


@pytest.mark.parametrize("name", ["*", "^.*$"])
def test_a_name_is_never_a_pattern(events, name):
    lists = events.sort("at", maintain_order=True).group_by("user").agg("item", "amount")
    model = quick("user", max_steps=1)
    vectors = (model.fit_transform(x).to_numpy() for x in (lists.rename({"item": name}), lists))
    assert_same(*vectors)
    rows = events.select("member", pl.col("amount").alias("x")).rename({"x": name})
    model = DenseAutoencoder(dim=1, max_steps=1, verbose=False).fit(rows)
    assert name in anomalies(model, rows)["field"]


def test_a_sheets_numbers_are_not_rounded(tmp_path):
    doses = [1.5e-12, 0.1234567890123, 7.0]
    table = pl.DataFrame({"user": ["007", "007", "8"], "dose": doses})
    table.write_excel(tmp_path / "e.xlsx")
    rows = quick("user", max_steps=0).fit(table).reconstruct(tmp_path / "e.xlsx")
    assert rows.select("user", "dose").equals(table)


@pytest.mark.parametrize("time", ["at", None])
@pytest.mark.parametrize("item", ["tea", "Total"])
def test_a_row_with_an_id_and_a_time_is_data(events, tmp_path, time, item):
    amounts = [*range(1, 11), 55]
    batch = events.head(11).with_columns(amount=pl.Series(amounts), item=pl.lit(item))
    batch.write_csv(tmp_path / "e.csv")
    model = quick("user", time, fields=["item", "amount"], max_steps=0).fit(events)
    assert sorted(model.reconstruct(tmp_path / "e.csv")["amount"]) == amounts

"""No row of a text table is lost, joined to another or made up."""

import csv
import datetime as dt

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import assert_same, make_series, quick

from seqpress import SeqpressError
from seqpress.io.files import open_files
from seqpress.io.table import ROW, Dialect, silent


def read(path, text=None, **dialect):
    if text is not None:
        path.write_text(text, newline="")
    table = open_files([path], Dialect(**dialect), silent)
    return table.collect(table.schema).drop(ROW)


@pytest.mark.parametrize(
    "text",
    [
        "1\toat\t28.46\n1\tjam\t17.14\n2\toat\t19.81\n",
        "u1,2024-01-03,tea\nu1,2024-01-04,jam\nu2,2024-01-04,jam\n",
        '"1","oat",""\n"1","jam","17.14"\n"2","oat","19.81"\n',
        "7,2024-01-03 10:00:00,3.5\n8,2024-01-04 10:00:00,1\n9,2024-01-04 11:00:00,2\n",
        "3 17 42\n5 6\n7 8 9 1\n",
    ],
)
def test_a_first_row_of_data_is_kept(tmp_path, text):
    rows = read(tmp_path / "t.csv", text)
    assert (rows.columns[0], len(rows)) == ("1", 3)


@pytest.mark.parametrize("text", ["1,oat,28.5\n1,jam,17\n2,rye,19\n", "u1,oat\nu1,jam\nu2,oat\n"])
def test_a_first_row_that_may_be_either_is_asked_about(tmp_path, text):
    with pytest.raises(SeqpressError, match=r"--no-header .* --header"):
        read(tmp_path / "t.csv", text)
    assert len(read(tmp_path / "t.csv", header=False)) == 3
    assert len(read(tmp_path / "t.csv", header=True)) == 2


DAYS = [dt.date(2023, 12, 20) + dt.timedelta(days) for days in range(50)]
MONTHS = [dt.date(2020 + month // 12, month % 12 + 1, 1) for month in range(50)]


@pytest.mark.parametrize(
    "names",
    [
        [f"{day:%Y%m%d}" for day in DAYS],
        [f"{day:%Y-%m-%d}" for day in DAYS],
        [f"{month:%Y%m}" for month in MONTHS],
        [str((month - dt.date(1899, 12, 30)).days) for month in MONTHS],
        [f"{400 * 1.01**i:.1f}" for i in range(50)],
    ],
    ids=lambda names: names[0],
)
@pytest.mark.parametrize("id", [None, "shop"])
def test_a_wide_header_of_dates_is_no_series(tmp_path, names, id):
    table = pl.DataFrame(make_series().round(3), names, orient="row")
    if id:
        table.insert_column(0, pl.Series(id, [f"s{i}" for i in range(40)]))
    table.write_csv(tmp_path / "t.csv")
    model = quick(id, wide=True, max_steps=0)
    assert_same(model.fit_transform(tmp_path / "t.csv"), model.fit_transform(table))


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("before", [0, 100])
@pytest.mark.parametrize(
    "items",
    [['"best nails', "tea", 'pipe 12"'], ['12" pizza', "tea", '9" pizza'], ['"a" b', "c", "d"]],
    ids=str,
)
def test_stray_quotes_join_no_rows(tmp_path, separator, items, before):
    items = ["jam"] * before + items
    rows = [["user", "item", "amount"], *([str(i), x, "2.5"] for i, x in enumerate(items))]
    text = "".join(separator.join(row) + "\n" for row in rows)
    assert read(tmp_path / "t.csv", text)["item"].to_list() == items


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.text('ab", \n\t\\', max_size=6).map("a{}b".format), min_size=1, max_size=4),
    st.sampled_from([",", "\t"]),
)
def test_standard_quotes_come_back(tmp_path_factory, items, separator):
    path = tmp_path_factory.getbasetemp() / "quoted.csv"
    with path.open("w", newline="") as file:
        rows = [("user", "item", "amount"), *((i, x, 2.5) for i, x in enumerate(items))]
        csv.writer(file, delimiter=separator).writerows(rows)
    assert read(path)["item"].to_list() == items


def test_sparks_escapes_come_back(tmp_path):
    text = 'user,item,n\n1,"say \\"hi\\", then go",1\n2,"12\\"",2\n3,"a\\\\b, c",3\n4,c:\\d,4\n'
    assert read(tmp_path / "t.csv", text).rows() == [
        ("1", 'say "hi", then go', "1"),
        ("2", '12"', "2"),
        ("3", "a\\b, c", "3"),
        ("4", "c:\\d", "4"),
    ]


def test_a_quote_that_is_never_closed_is_named(tmp_path):
    with pytest.raises(SeqpressError, match="quotes do not pair up, from line 3"):
        read(tmp_path / "t.csv", 'user,item,n\n1,a,1\n2,"b, c,2\n3,d,3\n')


@pytest.mark.parametrize(
    "text",
    [
        " user | item\n------+------\n    1 |  tea\n    2 |  jam\n(2 rows)\n\n",
        "+----+----+\n|user|item|\n+----+----+\n|   1| tea|\n|   2| jam|\n+----+----+\n"
        "2 rows in set (0.00 sec)\n",
        "```\r\n| user | item |\r\n|---:|:---|\r\n| 1 | tea |\r\n| 2 | jam |\r\n```\r\n",
        "user,item\n----,----\n1,tea\n2,jam\n\n(2 rows affected)\n",
    ],
)
def test_a_consoles_rules_are_no_rows(tmp_path, text):
    rows = read(tmp_path / "t.txt", text)
    assert rows.to_dict(as_series=False) == {"user": ["1", "2"], "item": ["tea", "jam"]}

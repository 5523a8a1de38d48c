"""Which columns are categories, numbers or dates, and which are set aside."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import assert_same, quick

from seqpress import DenseAutoencoder, SeqpressError

ROWS = 3000
RNG = np.random.default_rng(0)
USERS = np.sort(RNG.integers(100, size=ROWS))
HOURS = np.arange(ROWS) * 7 % ROWS * np.timedelta64(1, "h")
LOG = pl.DataFrame(
    {
        "user": USERS,
        "at": np.datetime64("2024-01-01", "us") + HOURS,
        "minutes": RNG.gamma(2, 10, ROWS).round(2),
    }
).sort("user", "at")
AT = pl.col("at")


def role(table, name, time="at", **settings):
    described = quick("user", time, max_steps=0, dim=4, **settings).fit(table).describe()
    return dict(line.strip().split("  ", 1) for line in described.splitlines()[1:])[name].strip()


@pytest.mark.parametrize(
    "name",
    [
        "hero",
        "product",
        "Store",
        "mcc",
        "itemid",
        "ITEMID",
        "item_id:token",
        "store_nbr",
        "zipcode",
    ],
)
def test_integers_named_like_a_code(name):
    table = LOG.with_columns(pl.Series(name, np.arange(ROWS) % 30))
    assert role(table, name).startswith("category of 30 values")


@pytest.mark.parametrize(
    "name", ["num_keys", "nTypes", "items", "paid", "price_per_item", "time_on_page", "tokens"]
)
def test_integers_named_like_a_quantity(name):
    assert role(LOG.with_columns(pl.Series(name, np.arange(ROWS) % 30)), name) == "number"


def favourites(rng):
    own = rng.integers(1, 120, size=(100, 5))
    return own[USERS, rng.integers(5, size=ROWS)]


@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        (favourites, "category"),
        (lambda rng: rng.choice([5411, 5812, 4111, 5912, 7832, 5541], ROWS), "category"),
        (lambda rng: rng.choice(rng.integers(10**4, 10**5, 60), ROWS), "category"),
        (lambda rng: rng.choice(60, ROWS, p=rng.dirichlet(np.full(60, 1.0))), "category"),
        (lambda rng: rng.poisson(rng.gamma(3, 4, 100)[USERS]), "number"),
        (lambda rng: rng.integers(1, 100, ROWS), "number"),
        (lambda rng: rng.choice([1, 2, 3, 4, 6, 10, 12, 24, 48, 96], ROWS), "number"),
        (lambda rng: rng.choice([1099, 1250, 1999, 2495, 4999, 7900], ROWS), "number"),
        (lambda rng: rng.lognormal(7, 1, 120).astype(int)[favourites(rng)], "number"),
        (lambda rng: 1500 + rng.integers(-9, 10, ROWS).cumsum(), "number"),
        (lambda rng: rng.integers(18, 80, 100)[USERS], "number"),
        (lambda rng: rng.integers(20_000, 90_000, 100)[USERS], "number"),
    ],
)
def test_under_a_neutral_name_the_values_decide(draw, expected):
    assert role(LOG.with_columns(x=draw(np.random.default_rng(1))), "x").startswith(expected)


def test_pandas_categories():
    frame = LOG.to_pandas()
    frame["x"] = pd.Categorical(np.arange(ROWS) % 30)
    frame["band"] = pd.cut(frame["minutes"], [0, 10, 20])
    frame["user"] = frame["user"].astype("category")
    assert role(frame, "x").startswith("category of 30 values")
    assert role(frame, "band") == "category of 2 values"
    dense = DenseAutoencoder(id="user", max_steps=0, verbose=False)
    assert dense.fit_transform(frame)["user"].tolist() == USERS.tolist()


@pytest.mark.parametrize("cell", ["00", "05"])
def test_one_padded_cell_leaves_a_column_numbers(tmp_path, cell):
    table = LOG.with_columns(x=LOG["minutes"].clone().scatter(0, float(cell)))
    table.with_columns(table["x"].cast(pl.String).scatter(0, cell)).write_csv(tmp_path / "e.csv")
    model = quick("user", "at", max_steps=0)
    assert_same(model.fit_transform(tmp_path / "e.csv"), model.fit_transform(table))


def test_padded_digits_are_a_category(tmp_path):
    LOG.with_columns(x=(pl.col("user") % 7 * 400).cast(pl.String).str.zfill(4)).write_csv(
        tmp_path / "e.csv"
    )
    assert role(tmp_path / "e.csv", "x").startswith("category of 7 values")


@pytest.mark.parametrize("spelling", ["+ ${}", "{} EUR", "R$ {}", "USD {}", "({} €)", "{}元"])
def test_money_is_never_a_category(tmp_path, spelling):
    table = LOG.with_columns(x=pl.format(spelling, "minutes"))
    table.write_csv(tmp_path / "e.csv")
    for data in (table, tmp_path / "e.csv"):
        assert role(data, "x").startswith("number")
    assert role(table, "x", categorical="x").startswith("category")


def test_what_differs_in_every_row_is_a_number_unless_it_counts_the_rows():
    rng = np.random.default_rng(0)
    table = LOG.with_columns(
        a=rng.integers(1, 9, ROWS).cumsum(),  # each user's meter
        b=rng.permutation(40_000)[:ROWS],  # prices in cents
        c=AT.rank("ordinal") * 17,  # order numbers
        d=rng.permutation(ROWS),
    )
    assert [role(table, name) for name in "ab"] == ["number"] * 2
    assert [role(table, name) for name in "cd"] == ["different in every row: not a field"] * 2
    lone = table.with_columns(user=1, a=rng.integers(1, 3, ROWS).cumsum()).with_columns(AT.sort())
    assert role(lone, "a") == "number"


LAST = AT.max().over("user")


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("last_login", LAST.dt.epoch("s")),
        ("x", LAST.dt.epoch("ms")),
        ("x", LAST.dt.epoch("s").cast(pl.Float64) * (pl.col("user") % 3 > 0)),
        ("x", LAST.dt.to_string("%Y%m%d").cast(pl.Int64)),
        ("x", LAST.dt.to_string("%d %b %Y %H:%M")),
        ("x", LAST.dt.to_string("%m/%d/%y")),
        ("closed_at", LAST.dt.to_string("%y%m%d").cast(pl.Int64)),
        ("close_date", (LAST - dt.datetime(1899, 12, 30)).dt.total_days()),
    ],
    ids=str,
)
def test_a_further_date_never_passes_the_cutoff(name, column, tmp_path):
    LOG.with_columns(column.alias(name)).write_csv(tmp_path / "e.csv")
    model = quick("user", "at", max_steps=0)
    expected = model.fit_transform(LOG, as_of="2024-03-01")
    assert_same(model.fit_transform(tmp_path / "e.csv", as_of="2024-03-01"), expected)
    assert "a further date" in model.describe()


def test_large_numbers_are_no_dates():
    sizes = np.random.default_rng(0).integers(10**9, 3 * 10**9, ROWS)
    assert role(LOG.with_columns(x=sizes), "x") == "number"


def test_the_only_dates_must_be_the_time_or_be_ignored():
    with pytest.raises(SeqpressError, match=r"Pass --time at .* or --ignore at"):
        role(LOG, "at", time=None)
    assert role(LOG, "at", time=None, ignore="at") == "ignored"
    assert role(LOG.with_columns(LAST), "at", time=None) == "a further date: not a field"


def test_series_in_the_cells_of_an_event_log_are_never_dropped():
    table = LOG.with_columns(trace=pl.format("{} 0.5 {}", "minutes", pl.int_range(ROWS)))
    with pytest.raises(SeqpressError, match=r"(?s)a series in each cell.*--ignore trace"):
        role(table, "trace")


@pytest.mark.parametrize(
    ("header", "separator"), [(False, " "), (False, "  "), (False, "::"), (True, "::")]
)
def test_a_file_with_another_separator_is_no_category(tmp_path, separator, header):
    text = LOG.drop("at").write_csv(include_header=header).replace(",", separator)
    (tmp_path / "e.txt").write_text(text)
    dense = DenseAutoencoder(verbose=False)
    for model in (quick(window=10), quick("user"), quick(wide=True), dense):
        with pytest.raises(SeqpressError, match="Pass its separator"):
            model.fit(tmp_path / "e.txt")

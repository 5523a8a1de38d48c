"""The named columns hold what their names say, and every column has a meaning."""

import datetime as dt
import re

import numpy as np
import polars as pl
import pytest
from samples import assert_same, make_customers, make_series, make_tables, quick
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

import seqpress
from seqpress import DenseAutoencoder, TextAutoencoder
from seqpress.embedding.named import measure, plan_columns
from seqpress.ragged import ONLY_TABLE, unscaled_name
from seqpress.training.named_pool import Pool

CUT = dt.datetime(2024, 3, 20)


def by_polars(column, table):
    """A column's definition, as a user would write it."""
    names = [*(field.name for field in table.fields.numbers), "age", "gap"]
    chosen = pl.col("age") <= column.get("window", np.inf)
    if "field" in column:
        field = table.fields.categories[column["field"]]
        if column["statistic"] == "distinct":
            return pl.col(field.name).n_unique()
        chosen &= pl.col(field.name).cast(pl.String).eq_missing(field.vocabulary[column["code"]])
    value = pl.col(names[column.get("number", 0)]).filter(chosen).drop_nulls()
    return {
        "count": chosen.sum(),
        "times": pl.col("at").filter(chosen).n_unique(),
        "days": pl.col("age").filter(chosen).ceil().clip(1).n_unique(),
        "share": chosen.mean(),
        "sum": value.sum(),
        "mean": value.mean(),
        "spread": value.std(ddof=0),
        "lowest": value.min(),
        "highest": value.max(),
        "first": value.first(),
        "last": value.last(),
    }[column["statistic"]]


def test_the_whole_pool_against_polars(model, events):
    dataset = model.encode(events, as_of=CUT)
    table = model.preprocessor_.tables[ONLY_TABLE]
    unscaled = dataset.batch(slice(None))[unscaled_name(ONLY_TABLE)]
    pool = Pool(table, unscaled)
    columns = [*pool.basics(), *(column for family in pool.families() for column in family)]
    ours = measure(unscaled, plan_columns(columns, table.layout.categories))

    def days(span):
        return span.dt.total_seconds() / 86_400

    rows = dataset.tables[ONLY_TABLE].originals()
    rows = rows.with_columns(
        age=days(CUT - pl.col("at")), gap=days(pl.col("at").diff().over("user")).replace(0, None)
    )
    expressions = (
        by_polars(x, table).cast(pl.Float64).alias(str(i)) for i, x in enumerate(columns)
    )
    expected = rows.group_by("user", maintain_order=True).agg(expressions).drop("user")
    assert len(columns) > 80
    np.testing.assert_allclose(ours, expected.to_numpy(), rtol=1e-4, atol=1e-4)


@pytest.fixture(scope="module")
def shop():
    events, _ = make_customers()
    return events, quick("user", "at", dim=128).fit(events)


def test_about_half_have_names_and_rise_with_what_they_name(shop):
    events, model = shop
    described = model.describe_columns()
    assert described["column"].to_list() == list(model.get_feature_names_out())
    is_learned = described["meaning"].str.starts_with("learned: follows")
    assert 64 <= is_learned.sum() <= 90
    assert is_learned.equals(described["column"].str.contains(r"^seq_\d+$").alias("meaning"))
    name = described.filter(meaning="days since the last event with item = tea")["column"].item()
    last = events.filter(item="tea").group_by("user").agg(pl.col("at").max())
    both = model.transform(events).join(last, "user")
    assert both.select(pl.corr(name, "at", method="spearman")).item() < -0.999


def test_names_are_legal_and_distinct(events):
    odd = events.rename({"amount": "unit price [$]"}).with_columns(
        pl.col("item").replace({"tea": 'a,b: {"c"}', "milk": "A<B = (c)", "jam": "a.b `c`"})
    )
    names = quick("user", "at", dim=128).fit(odd).get_feature_names_out()
    assert all(re.fullmatch(r"\w+", name) for name in names)
    assert len({name.lower() for name in names}) == 128


def test_a_continued_fit_keeps_the_named_columns(shop, tmp_path):
    events, model = shop
    model.save(tmp_path / "model")
    later = seqpress.load(tmp_path / "model", verbose=False).set_params(warm_start=True)
    assert later.describe_columns().equals(model.describe_columns())
    later.fit(make_customers(seed=1)[0], as_of=events["at"].max())
    assert list(later.get_feature_names_out()) == list(model.get_feature_names_out())
    plain = pl.col(r"^seq_item_.*$")
    vectors = (x.transform(events, as_of=CUT).select(plain) for x in (later, model))
    assert_same(*vectors)


def test_every_estimator_describes_its_columns():
    rng = np.random.default_rng(0)
    settings = {"dim": 4, "max_steps": 5, "verbose": False}
    table = pl.DataFrame({"height": rng.normal(size=99), "colour": rng.choice(["red", "blue"], 99)})
    texts = [" ".join(rng.choice(["tea", "jam", "milk"], 3)) for _ in range(50)]
    for model, word in [
        (DenseAutoencoder(**settings).fit(table), "height|colour = "),
        (TextAutoencoder(**settings).fit(texts), "tea|jam|milk|tokens"),
        (quick().fit(make_series()), "value|events"),
        (quick("user", "at").fit(make_tables()), "visits: |orders: |users: "),
    ]:
        described = model.describe_columns()
        assert described.columns == ["column", "meaning"]
        assert len(described) == model.dim
        assert described["meaning"].str.contains(word).all()


def test_the_command(run, shop):
    shop[1].save("model")
    code, printed = run("columns model")
    assert code == 0
    assert len(printed.splitlines()) == 128
    assert re.search(r"seq_recency +days since the last event\n", printed)


@pytest.mark.parametrize(("common", "rare"), [(30, 1), (1000, 1), (3000, 10)])
def test_rare_categories_are_not_lost(common, rare):
    rng = np.random.default_rng(0)
    chances = 1 / np.arange(1, common + 1)
    has_rare = rng.random(1000) < 0.1
    items = rng.choice(common, (1000, 30), p=chances / chances.sum())
    count = min(rare, 3)
    items[has_rare, 10 : 10 + count] = common + rng.integers(rare, size=(has_rare.sum(), count))
    model = quick(dim=256, max_steps=0)
    vectors = model.fit_transform(items.astype(str).tolist())
    probe = LogisticRegression(C=0.1)
    assert cross_val_score(probe, vectors, has_rare, cv=3, scoring="roc_auc").mean() > 0.97
    if common == 30:
        column = list(model.get_feature_names_out()).index("seq_value_30_group")
        assert np.corrcoef(vectors[:, column], has_rare)[0, 1] > 0.9

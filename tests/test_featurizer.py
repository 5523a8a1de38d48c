"""Ids in, features out, inside scikit-learn."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import assert_same, make_customers, make_tables, quick
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from seqpress import EntityFeaturizer, SeqpressError
from seqpress.inputs import partitions

CUT = dt.datetime(2024, 3, 1)


@pytest.fixture(scope="module")
def tables():
    return make_tables()


@pytest.fixture(scope="module")
def joint(tables):
    return quick("user", "at").fit(tables)


def rows_of(vectors, users):
    return np.concatenate([vectors.filter(user=x).select(r"^seq_.*$").to_numpy() for x in users])


@pytest.mark.parametrize(
    "form",
    [
        list,
        np.array,
        pd.Series,
        lambda x: np.array(x)[:, None],
        lambda x: pl.DataFrame({"user": x}),
    ],
)
def test_one_row_per_row_of_x(joint, tables, form):
    users = [7, 100, 3, 7]
    features = EntityFeaturizer(joint, tables).fit_transform(form(users))
    assert_same(np.asarray(features), rows_of(joint.transform(tables), users))


@pytest.mark.parametrize("in_parts", [False, True])
def test_cutoffs_an_index_and_unknown_ids(joint, tables, in_parts, monkeypatch):
    given = tables
    if in_parts:
        monkeypatch.setattr(partitions, "LARGE", 50)
        given = {name: table.lazy() for name, table in tables.items()}
    X = pd.DataFrame({"as_of": CUT, "user": ["9", "2", "999", "9"], "other": 1}, index=[5, 3, 8, 1])
    X.loc[1, "as_of"] = dt.datetime(2024, 2, 1)
    features = EntityFeaturizer(joint, given).fit_transform(X)
    assert features.index.equals(X.index)
    assert list(features.columns) == list(joint.get_feature_names_out())
    for row, (moment, user, _) in zip(features.to_numpy(), X.to_numpy(), strict=True):
        expected = joint.transform(tables, as_of=pl.DataFrame({"user": [user], "as_of": moment}))
        assert_same(row, expected[0, 2:].to_numpy()[0])
    same_moment = EntityFeaturizer(joint, given, as_of=CUT).fit_transform([9, 2, 999])
    assert_same(same_moment, features.to_numpy()[:3])


@pytest.mark.parametrize("with_cutoffs", [False, True])
def test_a_fit_sees_its_own_fold_alone(tables, with_cutoffs):
    X = pl.DataFrame({"user": range(20)})
    X = X.with_columns(as_of=CUT) if with_cutoffs else X
    is_hidden = (pl.col("user") >= 20) | ((pl.col("at") >= CUT) & with_cutoffs)
    spoiled = tables["visits"].with_columns(
        item=pl.when(is_hidden).then(pl.lit("secret")).otherwise("item"),
        amount=pl.when(is_hidden).then(1e6).otherwise("amount"),
    )
    model = quick("user", "at")
    features = EntityFeaturizer(model, tables | {"visits": spoiled}).fit_transform(X)
    assert_same(features, EntityFeaturizer(model, tables).fit_transform(X))
    assert not hasattr(model, "embedder_")


def test_a_clone_shares_the_tables_and_keeps_a_fitted_model(joint, tables):
    twin = clone(make_pipeline(EntityFeaturizer(joint, tables)))[0]
    assert twin.tables is tables
    assert twin.fit([1]).model_.embedder_ is joint.embedder_
    twin.set_params(model__prefix="other_")
    assert joint.prefix == "seq_"
    assert "visits" in repr(twin)
    assert len(repr(twin)) < 300


def test_in_a_search_beside_other_columns():
    events, labels = make_customers(200)
    X = labels.select("user", as_of=dt.date(2024, 4, 1), noise=pl.col("user") % 7).to_pandas()
    columns = ColumnTransformer(
        [("events", EntityFeaturizer(quick("user", "at"), events), ["user", "as_of"])],
        remainder="passthrough",
    )
    grid = {"columntransformer__events__model__dim": [8, 16]}
    search = GridSearchCV(make_pipeline(columns, LogisticRegression()), grid, cv=2)
    search.fit(X, labels["stays"])
    assert search.best_score_ > 0.75
    names = search.best_estimator_[0].get_feature_names_out()
    assert len(names) == search.best_params_["columntransformer__events__model__dim"] + 1
    copy = pickle.loads(pickle.dumps(search))
    assert (copy.predict(X) == search.predict(X)).all()


def test_newer_tables_for_scoring(tables):
    older = {name: x.filter(pl.col("at") < CUT) if "at" in x else x for name, x in tables.items()}
    step = EntityFeaturizer(quick("user", "at"), older).fit(range(40))
    step.set_params(tables=tables)
    with pytest.raises(SeqpressError, match="Pass as_of"):
        step.transform([3, 4])
    expected = rows_of(step.model_.transform(tables, as_of="latest"), [3, 4])
    assert_same(step.set_params(as_of="latest").transform([3, 4]), expected)


def test_labels_reach_a_supervised_model():
    events, labels = make_customers(100)
    model = quick("user", "at", label_weight=1)
    step = EntityFeaturizer(model, events).fit(labels["user"].reverse(), labels["stays"].reverse())
    expected = model.fit_transform(events, labels.drop("spend"))
    assert_same(step.transform(labels["user"]), expected.drop("user").to_numpy())


def test_set_output_and_a_model_without_time(events):
    step = EntityFeaturizer(quick("user", ignore="at"), events).set_output(transform="polars")
    features = clone(step).fit_transform(pl.DataFrame({"user": [5, 1, 999, *range(10)]}))
    assert features.shape == (13, 32)
    assert features.row(0) == features.row(8)


def test_mistakes(joint, tables, events):
    with pytest.raises(SeqpressError, match='no column "user" in X'):
        EntityFeaturizer(joint, tables).fit(pd.DataFrame({"key": [1]}))
    with pytest.raises(SeqpressError, match="leave the parameter as_of"):
        EntityFeaturizer(joint, tables, as_of=CUT).fit(pl.DataFrame({"user": [1], "as_of": CUT}))
    with pytest.raises(SeqpressError, match="needs a model with id"):
        EntityFeaturizer(quick(), events).fit([1])
    with pytest.raises(SeqpressError, match="EntityFeaturizer"):
        make_pipeline(quick("user", "at"), LogisticRegression()).fit(events, events["member"])

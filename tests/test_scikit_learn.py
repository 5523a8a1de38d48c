"""In scikit-learn's pipelines and unions, no id is a feature and no row changes its place."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import make_series, quick
from sklearn import config_context
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks

from seqpress import DenseAutoencoder, SeqpressError, TextAutoencoder, load

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "id": RNG.permutation(40),
        "x": RNG.normal(size=40),
        "y": RNG.normal(size=40),
        "note": RNG.choice(["good tea", "bad jam"], 40),
    },
    index=np.arange(100, 140),
)
SMALL = {"dim": 4, "max_steps": 1, "verbose": False}


@pytest.fixture(params=["dense", "text"])
def rowwise(request):
    if request.param == "dense":
        return DenseAutoencoder(id="id", **SMALL)
    return TextAutoencoder("note", "id", **SMALL)


def test_a_long_table_in_a_pipeline_is_refused(model, events):
    for steps in (
        make_pipeline(quick("user", "at"), LogisticRegression()),
        make_pipeline(make_pipeline(quick("user", "at")), KMeans(2)),
        make_pipeline(FrozenEstimator(model), LogisticRegression()),
        make_union(quick("user", "at")),
    ):
        with pytest.raises(SeqpressError, match="pair those with the wrong labels"):
            steps.fit_transform(events) if hasattr(steps, "transform") else steps.fit(
                events, np.arange(40) % 2
            )


def test_a_pipelines_last_step_keeps_its_ids(model, events):
    steps = make_pipeline(FunctionTransformer(), quick("user", "at"))
    assert steps.fit_transform(events).equals(model.transform(events))
    assert steps.transform(events).equals(model.transform(events))


def test_the_id_of_a_row_is_no_feature(rowwise):
    steps = make_pipeline(rowwise, LogisticRegression()).fit(ROWS, ROWS["note"] == "bad jam")
    vectors = rowwise.transform(ROWS)
    assert vectors["id"].equals(ROWS["id"])
    assert steps[-1].n_features_in_ == 4
    assert np.array_equal(steps.predict(ROWS), steps[-1].predict(vectors.to_numpy()[:, 1:]))


def test_a_union_keeps_its_rows(rowwise):
    with config_context(transform_output="pandas"):
        joined = make_union(rowwise, FunctionTransformer(lambda x: x[["x"]])).fit_transform(ROWS)
        split = make_column_transformer((rowwise, list(ROWS.columns))).fit_transform(ROWS)
    assert joined.index.equals(ROWS.index)
    assert split.index.equals(ROWS.index)
    assert (joined.shape[1], split.shape[1]) == (5, 4)


def test_the_global_output_holds_for_sequences(model, events):
    series = pd.Series(list(make_series()), index=ROWS.index)
    with config_context(transform_output="pandas"):
        assert quick().fit_transform(series).index.equals(ROWS.index)
        assert isinstance(model.transform(events), pd.DataFrame)
    with config_context(transform_output="polars"):
        assert isinstance(quick().fit_transform(series), pl.DataFrame)


OUTPUT_CHECKS = [
    "check_set_output_transform",
    "check_set_output_transform_pandas",
    "check_set_output_transform_polars",
    "check_global_output_transform_pandas",
    "check_global_set_output_transform_polars",
    "check_get_feature_names_out_error",
]
NAME_CHECKS = [
    "check_transformer_get_feature_names_out",
    "check_transformer_get_feature_names_out_pandas",
]


@pytest.mark.parametrize("check", OUTPUT_CHECKS + NAME_CHECKS)
def test_scikit_learns_checks_of_the_dense_model(check):
    getattr(estimator_checks, check)("DenseAutoencoder", DenseAutoencoder(**SMALL))


@pytest.mark.parametrize("check", OUTPUT_CHECKS)
def test_scikit_learns_checks_of_the_sequence_model(check):
    getattr(estimator_checks, check)("SequenceAutoencoder", quick(wide=True, max_steps=0))


def test_a_random_state_seeds_a_fit(rowwise, tmp_path):
    first, same, other = (
        rowwise.set_params(random_state=np.random.RandomState(seed)).fit_transform(ROWS)
        for seed in (1, 1, 2)
    )
    assert first.equals(same)
    assert not first.equals(other)
    rowwise.save(tmp_path / "m")
    assert load(tmp_path / "m").transform(ROWS).equals(other)
    assert len(quick(random_state=np.random.RandomState(0)).fit_transform(make_series())) == 40

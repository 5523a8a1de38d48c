"""The ways to turn a data set into vectors that the quality benchmark compares."""

from unittest import mock

import numpy as np
import polars as pl
from peers import as_panel, minirocket
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from seqpress import SequenceAutoencoder, aggregates
from seqpress.analysis.curves import CURVES, make_curves
from seqpress.embedding.block import Batch
from seqpress.embedding.lstm_blocks import LstmStates
from seqpress.training import event_fit

DIM = 256
COMMON_TRANSITIONS = 400


def fit(data, seed, build=SequenceAutoencoder, y=None, **settings):
    return build("id", "time", random_state=seed, verbose=False, **settings).fit(data.fitted, y)


def vectors(model, data):
    return model.transform(data.inputs).drop("id").to_numpy()


def reduced(x, data, seed):
    """Standardised, then at most 256 principal components, rotated as seqpress's own are."""
    own = data.train if data.has_split else slice(None)
    x = StandardScaler().fit(x[own]).transform(x)
    x = PCA(min(DIM, *x[own].shape), random_state=seed).fit(x[own]).transform(x)
    return x @ np.linalg.qr(np.random.default_rng(seed).normal(size=(DIM, x.shape[1]))).Q.T


def pooled_states(model, data, seed):
    """The LSTM's pooled states with nothing beside them."""
    block = model.embedder_.block(LstmStates)
    states = [block.compute(Batch(x[block.table])) for x in model.encode(data.inputs).batches()]
    return reduced(np.concatenate(states), data, seed)


def profile_alone(data, seed):
    weights = event_fit.EVENT_WEIGHTS | {"lstm_states": 0.0}
    with mock.patch.multiple(event_fit, EVENT_WEIGHTS=weights, SERIES_STATES=0.0):
        return vectors(fit(data, seed, max_steps=0), data)


def hand_made(model, data):
    table = aggregates(model, data.inputs).drop("id")
    return table.fill_null(strategy="mean").fill_null(0).to_numpy()


def transition_shares(data):
    """Of the commonest transitions in each category field."""
    events = data.inputs.sort("id", "time", maintain_order=True)
    ids = data.table.select("id")
    blocks = []
    for name in events.select(pl.col(pl.String)).columns:
        steps = events.select("id", step=pl.col(name).shift().over("id") + ">" + pl.col(name))
        ranked = steps["step"].drop_nulls().value_counts().sort("count", "step", descending=True)
        shares = steps.group_by("id").agg(
            (pl.col("step") == step).mean().alias(str(i))
            for i, step in enumerate(ranked["step"].head(COMMON_TRANSITIONS))
        )
        blocks.append(ids.join(shares, "id", maintain_order="left").drop("id").fill_null(0))
    return np.concatenate([np.zeros((len(ids), 0)), *blocks], 1)


def rocket(data, seed):
    train = as_panel(data.fitted)
    return minirocket(seed).fit(train).transform(as_panel(data.inputs, train.shape[2]))


def with_dice(data, seed):
    """Five more columns, each of 100 categories drawn at random."""
    throws = np.random.default_rng(seed).integers(100, size=(5, len(data.inputs))).astype(str)
    events = data.inputs.with_columns(pl.Series(f"dice_{i}", x) for i, x in enumerate(throws))
    model = SequenceAutoencoder("id", "time", random_state=seed, verbose=False)
    return model.fit_transform(events).drop("id").to_numpy()


def on_fresh_curves(model, data, seed):
    """The accuracy of the usual probe on 20,000 curves that are made anew."""
    curves, kinds = make_curves(20_000 // 3 + 1, 0.5, seed)
    events = pl.DataFrame({"value": curves[:20_000]}).with_row_index("id").explode("value")
    fresh = model.transform(events.with_columns(time=pl.int_range(pl.len()).over("id"))).drop("id")
    probe = make_pipeline(StandardScaler(), RidgeClassifierCV(alphas=np.logspace(-3, 4, 15)))
    probe.fit(vectors(model, data)[data.train], data.table["label"].filter(data.train))
    return probe.score(fresh.to_numpy(), np.array(list(CURVES))[kinds[:20_000]])


def supervised(data, seed):
    """With the training split's labels."""
    y = data.table.filter(data.train).select("id", "label")
    return vectors(fit(data, seed, y=y, label_weight=1.0, label_kind="classes"), data)

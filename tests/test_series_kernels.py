"""The filter, pooling and interpolation kernels against NumPy, on empty, one-step and odd sizes."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array
from scipy.special import ndtr

from seqpress.embedding.dense_block import ACTIVATIONS
from seqpress.embedding.filters import respond
from seqpress.embedding.linear import LinearMap
from seqpress.embedding.projection import BlockProjection, Projection
from seqpress.io.cells import stable_hash
from seqpress.kernels import threads
from seqpress.kernels.filters import GROUP, HELD, SHARPNESS, SLOTS
from seqpress.kernels.interpolation import fill_gaps, resample
from seqpress.kernels.pooling import (
    describe,
    recent_counts,
    recent_means,
    root_shares,
    share_columns,
)
from seqpress.kernels.ties import order_ties
from seqpress.kernels.transpose import transpose_matrix
from seqpress.kernels.views import FLAT
from seqpress.preprocessing.scaling import Scaler
from seqpress.ragged import Layout, Ragged, offsets_of
from seqpress.training.filter_bank import STRONGEST, fit_bank

OFFSETS = offsets_of(np.array([0, 1, 2, 7, 0, 101, 60]))
SPANS = [slice(*pair) for pair in pairwise(OFFSETS)]
VALUES = np.random.default_rng(0).normal(size=(OFFSETS[-1], 3)).astype(np.float32)
GAPPY = np.where(np.random.default_rng(1).random(VALUES.shape) < 0.3, np.nan, VALUES)
CODES = np.random.default_rng(2).integers(5, size=OFFSETS[-1], dtype=np.int32)
MIXING = np.random.default_rng(3).normal(size=(48, 48)).astype(np.float32)


def test_filters():
    batch = Ragged(CODES[:, None][:, :0], VALUES, OFFSETS)
    bank = fit_bank(batch, Layout([], 3, [], 60), 48, np.random.default_rng(0))
    strided, offsets, pooled = respond(bank | {"limit": np.inf}, batch, pool=True)
    expected = strided.clip(-STRONGEST, STRONGEST) @ MIXING.T
    np.testing.assert_allclose(respond(bank, batch, MIXING).strided, expected, atol=1e-4)
    assert strided.max() > STRONGEST
    mix, taps, thresholds, dilations = (bank[x] for x in ("mix", "taps", "thresholds", "dilations"))
    np.testing.assert_allclose(taps.sum(0), 0, atol=1e-4)
    for i, span in enumerate(SPANS):
        if not (length := len(VALUES[span])):
            assert not pooled[i].any()
            continue
        own = VALUES[span]
        views = own - own.mean(0), np.diff(own, axis=0, prepend=own[:1])
        views = [x / (np.sqrt(np.mean(x**2)) + FLAT) for x in views]
        signal = np.pad(np.hstack([own, *views]) @ mix, ((200, 200), (0, 0)))
        steps = np.arange(length)[:, None]
        response = sum(
            tap * np.take_along_axis(signal, 200 + steps + (k - 4) * dilations.repeat(GROUP), 0)
            for k, tap in enumerate(taps)
        )
        peaks = np.maximum.reduceat(response, np.arange(0, length, bank["stride"]))
        np.testing.assert_allclose(strided[offsets[i] : offsets[i + 1]], peaks, atol=1e-4)
        above = ((response[:, None] - thresholds) * SHARPNESS).clip(-0.5, 0.5).repeat(2, 0)
        expected = np.vstack(
            [above[:length].mean(0), above[length:].mean(0), response.max(0), response.min(0)]
        )
        np.testing.assert_allclose(pooled[i].reshape(SLOTS, -1), expected, atol=1e-4)


def test_a_long_series_is_narrowed_in_parts_to_the_same_values():
    values = np.random.default_rng(0).normal(size=(1010, 2)).astype(np.float32)
    batch = Ragged(np.zeros((1010, 0), np.int32), values, np.array([0, 10, 1010]))
    bank = fit_bank(batch, Layout([], 2, [], 10), 48, np.random.default_rng(0))
    strided, _, pooled = respond(bank, batch, pool=True)
    ours = respond(bank, batch, MIXING, pool=True)
    assert strided.size > HELD
    np.testing.assert_allclose(ours.strided, strided @ MIXING.T, atol=1e-4)
    np.testing.assert_array_equal(ours.pooled, pooled)


def test_statistics_per_group():
    described = describe(GAPPY, CODES, 4, OFFSETS)
    for (i, group, column), _ in np.ndenumerate(described[:, 0]):
        x = GAPPY[SPANS[i], column][CODES[SPANS[i]] == group]
        x = x[~np.isnan(x)]
        expected = [x.mean(), x.std(), x.min(), x.max(), x[0], x[-1]] if len(x) else [np.nan] * 6
        np.testing.assert_allclose(described[i, :, group, column], [*expected, len(x)], atol=1e-5)


def test_shares_of_codes_and_transitions():
    def shares(order, size):
        columns = share_columns(CODES, 5, order, size)
        present, roots, starts = root_shares(columns, order - 1, size, OFFSETS)
        return csr_array((roots, present, starts), shape=(len(SPANS), size)).toarray() ** 2

    single = shares(1, 5)
    pairs = shares(2, 25)
    hashed = shares(2, 7)
    for i, span in enumerate(SPANS):
        codes = CODES[span]
        for ours, keys in ((single[i], codes), (pairs[i], codes[:-1] * 5 + codes[1:])):
            np.testing.assert_allclose(
                ours, np.bincount(keys, minlength=len(ours)) / max(len(keys), 1), atol=1e-6
            )
    np.testing.assert_allclose(hashed.sum(1), pairs.sum(1), atol=1e-5)


def test_recent_means_and_counts():
    values = np.array([[1], [np.nan], [3], [5]], np.float32)
    offsets = np.array([0, 4, 4])
    means = recent_means(values, np.array([0, 0, 0, 1], np.int32), 2, offsets, np.full(2, 0.5))
    expected = [[(3 / 2 + 1 / 8) / (1 / 2 + 1 / 8 + 0.2), 5 / 1.2], [0, 0]]
    np.testing.assert_allclose(means[..., 0], expected, rtol=1e-6)
    ages, fresh = np.array([[0, 0, -30, -30], [1, 0, 1, 1]], np.float32)
    faded = 0.5 ** np.array([[1], [3], [9]])  # at the median age
    counts = np.expm1(recent_counts(ages, fresh, offsets))
    np.testing.assert_allclose(counts, [2 + faded * [2, 1], np.zeros((3, 2))], rtol=1e-5)


def test_gaps_are_bridged_within_each_sequence():
    filled = GAPPY.copy()
    fill_gaps(filled, OFFSETS)
    for span in SPANS:
        for given, ours in zip(GAPPY[span].T, filled[span].T, strict=True):
            known = np.flatnonzero(~np.isnan(given))
            expected = np.interp(np.arange(len(given)), known, given[known]) if len(known) else 0
            np.testing.assert_allclose(ours, expected, atol=1e-5)


def test_resampling():
    np.testing.assert_array_equal(resample(GAPPY, OFFSETS, OFFSETS), GAPPY)
    stretched = resample(VALUES, OFFSETS, np.arange(8) * 303).reshape(7, 303, 3)
    assert np.isnan(stretched[0]).all()
    assert (stretched[1] == VALUES[0]).all()
    np.testing.assert_allclose(stretched[5, 1::3], VALUES[SPANS[5]], atol=1e-5)
    alternating = np.resize(np.float32([1, -1]), (100, 1))
    assert np.abs(resample(alternating, np.array([0, 100]), np.array([0, 10]))).max() < 0.1


@pytest.mark.parametrize("linear", [True, False])
@pytest.mark.parametrize(
    "values", [[], [3.0], [0.0] * 99 + [1.0], np.exp(5 * VALUES[:, 0])], ids=len
)
def test_scaling_ascends_and_inverts(values, linear):
    values = np.array(values, float)
    scaler = Scaler.fit(values, linear)
    scaled = scaler.scale(np.r_[-1e308, np.unique(values), 1e308, np.nan])
    assert (np.diff(scaled[:-1]) > 0).all()
    assert np.abs(scaled[:-1]).max() < 100
    assert np.isnan(scaled[-1])
    np.testing.assert_allclose(scaler.restore(scaler.scale(values)), values, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("distinct", [3, 1000])
def test_each_group_is_mapped_through_its_own_knots(distinct):
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=1000, dtype=np.int32)
    scaler = Scaler.fit(rng.integers(distinct, size=1000) * (groups + 1.0), False, groups)
    values = rng.uniform(-distinct, 4 * distinct, 1000)
    for group, (knots, levels) in enumerate(zip(scaler.knots[:3], scaler.levels, strict=False)):
        own = values[groups == group]
        beyond = own - own.clip(knots[0], knots[-1])
        tail = np.sign(beyond) * np.log1p(abs(beyond) / scaler.tails[group])
        expected = np.interp(own, knots, levels) + tail
        np.testing.assert_allclose(scaler.scale(values, groups)[groups == group], expected)


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (16, 32), (301, 47)])
def test_transposing(shape):
    source = np.arange(np.prod(shape), dtype=np.float32)
    target = np.empty(shape[::-1], np.float32)
    threads.run(transpose_matrix, threads.workers(2), source.reshape(shape), target)
    np.testing.assert_array_equal(target, source.reshape(shape).T)


def test_the_hash_of_an_id_depends_on_its_spelling_alone():
    hashes = stable_hash(pl.Series(["", "好", *map(str, range(1000))]))
    np.testing.assert_array_equal(hashes[2:], stable_hash(pl.Series(range(1000))))
    assert np.histogram(hashes, 10, (0, 1))[0].min() > 70


def test_ties_are_ordered_as_a_sort_orders_them():
    rng = np.random.default_rng(0)
    tied = np.r_[False, rng.random(999) < 0.95]
    codes = rng.integers(3, size=(1000, 2), dtype=np.int32)
    values = rng.choice([0, 1, np.nan], (1000, 2)).astype(np.float32)
    expected = np.lexsort([*values.T[::-1], *codes.T[::-1], (~tied).cumsum()])
    assert order_ties(tied, codes, values).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("rows", "columns", "outputs"), [(0, 3, 2), (1, 1, 1), (5, 200, 64), (600, 113, 70)]
)
def test_a_projection_centres_clips_and_multiplies(rows, columns, outputs):
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(rows, columns + 9)).astype(np.float32)
    mean, limit = rng.normal(size=(2, columns)).astype(np.float32)
    limit = abs(limit)
    weights = rng.normal(size=(columns, outputs)).astype(np.float32)
    x = np.where(wide > 1.5, np.nan, wide)[:, 4 : 4 + columns]
    expected = np.nan_to_num(x - mean).clip(-limit, limit) @ weights
    np.testing.assert_allclose(LinearMap(weights, mean, limit)(x, 2.0), expected + 2, atol=1e-4)

    few = np.where(x > 0.5, x, 0)
    expected += (few - mean).clip(-limit, limit) @ weights
    projection = Projection([BlockProjection(mean, limit, weights)] * 2)
    np.testing.assert_allclose(projection([x, csr_array(few)]), expected, atol=1e-4)


def test_gelu():
    x = np.linspace(-8, 8, 1000, dtype=np.float32).reshape(10, 100)
    np.testing.assert_allclose(ACTIVATIONS["gelu"](x.copy()), x * ndtr(x), atol=1e-5)

"""How many rows the weights stand for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from gaussmix import GaussianMixture, Stream

RNG = np.random.default_rng(0)
VALUES = np.r_[RNG.normal(20, 0.5, 4000), RNG.normal(35, 4, 1000)]
FORMS = {
    "shares": lambda counts: counts / counts.sum(),
    "float32 shares": lambda counts: (counts / counts.sum()).astype(np.float32),
    "percent": lambda counts: 100 * counts / counts.sum(),
    "density": lambda counts: counts / counts.sum() / 0.4713,
    "of the peak": lambda counts: counts / counts.max(),
}


def histogram(bins):
    counts, edges = np.histogram(VALUES, bins)
    return (edges[1:] + edges[:-1])[:, None] / 2, counts


def assert_same(X, weights, counts, k=2):
    ours, counted = (GaussianMixture(k).fit(X, sample_weight=w) for w in (weights, counts))
    assert ours.n_rows_ == counts.sum()
    assert_allclose(ours.covariances_, counted.covariances_)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("background", [0, 37])
def test_a_histograms_heights_are_its_counts(form, background):
    X, counts = histogram(60)
    assert_same(X, FORMS[form](counts + background), counts + background)


def test_so_are_those_of_two_columns_without_their_empty_cells():
    rows = np.c_[VALUES, RNG.normal(size=len(VALUES))]
    counts, *edges = np.histogram2d(*rows.T, 30)
    X = np.c_[tuple(edge[at] for edge, at in zip(edges, np.nonzero(counts), strict=True))]
    assert_same(X, FORMS["density"](counts[counts > 0]), counts[counts > 0])


def test_shares_of_counts_need_no_grid_and_no_memory():
    X, counts = histogram(np.geomspace(15, 55, 50))
    shares = FORMS["shares"](counts)
    assert_same(X, shares, counts)
    stream = Stream([(X[:20], shares[:20]), (X[20:], shares[20:])])
    assert GaussianMixture(2).fit(stream).n_rows_ == counts.sum()


def test_a_smooth_curve_gives_back_its_peaks():
    x = np.linspace(10, 60, 101)
    model = GaussianMixture(2).fit(
        x[:, None], sample_weight=0.97 * norm.pdf(x, 20, 0.6) + 0.03 * norm.pdf(x, 35, 4)
    )
    assert_allclose(model.spreads_.ravel(), [0.6, 4], rtol=0.01)


@pytest.mark.parametrize("whole_values", [False, True])
@pytest.mark.parametrize("normalised", [False, True])
def test_a_surveys_rounded_weights_are_not_counts(whole_values, normalised):
    X = (np.rint(VALUES) if whole_values else VALUES)[::10, None]
    weights = np.random.default_rng(1).uniform(0.4, 2.5, len(X)).round(2)
    model = GaussianMixture(1).fit(X, sample_weight=weights / (weights.sum() if normalised else 1))
    assert model.n_rows_ == pytest.approx(weights.sum() ** 2 / (weights @ weights))


@pytest.mark.parametrize("case", ["strata", "one tiny", "years"])
def test_other_weights_that_look_like_counts_are_not(case):
    X, weights = VALUES[:300, None], np.where(np.arange(300) < 100, 1.0, 10.0)
    if case == "one tiny":
        weights = np.r_[1e-6, np.ones(299)]
    if case == "years":
        X, weights = np.arange(1990.0, 2024)[:, None], np.random.default_rng(0).uniform(0.5, 2, 34)
    model = GaussianMixture(1).fit(X, sample_weight=weights / weights.sum())
    assert model.n_rows_ == pytest.approx(weights.sum() ** 2 / (weights @ weights))

"""Curves, sheets and lines, which a mixture covers with many components."""

import numpy as np
import pytest
from scipy.stats import ortho_group
from sklearn.datasets import make_s_curve, make_swiss_roll
from sklearn.metrics import adjusted_rand_score as ari

from gaussmix import MixtureClustering
from gaussmix.grouping.dips import Dips, depth


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def along(rng, shape, width, n=600):
    return rng.normal(np.column_stack(shape(rng.random(n))), width)


UNBROKEN = {
    "a Swiss roll": lambda rng: make_swiss_roll(1500, noise=0.2, random_state=0)[0],
    "an S": lambda rng: make_s_curve(1000, noise=0.05, random_state=0)[0],
    "a line": lambda rng: along(rng, lambda t: (t, 2 * t), 0.01),
    "a ring": lambda rng: along(rng, lambda t: (np.cos(6.283 * t), np.sin(6.283 * t)), 0.05),
    "waves": lambda rng: along(rng, lambda t: [np.sin(j * t + j) for j in range(2, 8)], 0.03),
}


@pytest.mark.parametrize("name", UNBROKEN)
def test_one_unbroken_shape_is_one_group(name, rng):
    assert MixtureClustering().fit(UNBROKEN[name](rng)).n_clusters_ == 1


def test_two_strands_in_four_columns_stay_whole(rng):
    turn, truth = rng.uniform(0, 10, 800), rng.integers(2, size=800)
    angle = turn + np.pi * truth
    X = rng.normal(np.c_[np.cos(angle), np.sin(angle), turn / 3, np.sin(turn / 2)], 0.05)
    assert ari(truth, MixtureClustering().fit_predict(X)) == 1


@pytest.mark.parametrize("d", [2, 5])
def test_gaussians_along_a_curve_are_groups(d, rng):
    truth = np.arange(8).repeat(120)
    means = np.c_[np.cos(0.7 * truth), np.sin(0.7 * truth), np.zeros((960, d - 2))]
    X = rng.normal(7 * means) @ ortho_group.rvs(d, random_state=rng)
    assert ari(truth, MixtureClustering().fit_predict(X)) > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_many_small_gaussians_are_no_thin_shape(seed):
    """So few rows show no dip."""
    rng, truth = np.random.default_rng(seed), np.arange(12).repeat(20)
    steps = rng.normal([2, 0, 0, 0], size=(12, 4))
    means = (5.5 * steps / np.linalg.norm(steps, axis=1, keepdims=True)).cumsum(axis=0)
    assert MixtureClustering().fit(rng.normal(means[truth])).n_clusters_ > 5


@pytest.mark.parametrize("d", [1, 2, 5])
@pytest.mark.parametrize(("k", "size"), [(10, 15), (15, 30)])
def test_many_small_groups_in_a_row_are_no_line(k, size, d, rng):
    truth = np.arange(k).repeat(size)
    X = rng.normal(8 * np.outer(truth, np.ones(d)) / d**0.5)
    assert ari(truth, MixtureClustering().fit_predict(X)) > 0.99


def test_a_chain_of_touching_gaussians_is_no_curve():
    rng = np.random.default_rng(6)
    steps = rng.normal([1.5, 0, 0], size=(12, 3))
    means = (4 * steps / np.linalg.norm(steps, axis=1, keepdims=True)).cumsum(axis=0)
    assert MixtureClustering().fit(rng.normal(means.repeat(100, axis=0))).n_clusters_ > 9


@pytest.mark.parametrize("degrees", [(45, 135), (20, 60), (0, 60, 120)])
@pytest.mark.parametrize("n", [500, 3000])
def test_evenly_filled_lines_that_cross_are_told_apart(degrees, n, rng):
    ways = np.c_[np.cos(np.radians(degrees)), np.sin(np.radians(degrees))]
    truth, place = rng.integers(len(ways), size=n), rng.uniform(-1, 1, n)
    model = MixtureClustering().fit(rng.normal(place[:, None] * ways[truth], 0.04))
    clear = np.abs(place) > 0.25
    assert model.n_clusters_ == len(ways) and ari(truth[clear], model.labels_[clear]) > 0.95


def test_a_fall_that_chance_explains_is_no_dip():
    chain, labels = np.array([[0, 1, 2], [1, 2, 3]]), np.array([0, 0, 1, 1])
    dips = Dips.of(np.zeros(4), np.ones(4), chain, np.array([0.0, -1.5, 0.0]))
    assert dips.around(labels, 0.5) == pytest.approx([depth(2, 1.0)] * 2)
    assert not dips.around(labels, 1.5).any()

"""A search spends its work where it pays. Work is counted, so none of this is timed."""

import numpy as np
import pytest
from sklearn import mixture
from sklearn.metrics import adjusted_rand_score

from gaussmix import GaussianMixture, select
from gaussmix.data.block import Block
from gaussmix.fitting import local_moves
from gaussmix.fitting.effort import FREE
from gaussmix.fitting.moves import Moves
from gaussmix.fitting.search import Search
from gaussmix.fitting.starts import Starts
from gaussmix.fitting.view import one_hot
from gaussmix.model.model import Model
from gaussmix.model.parts.gaussian import Gaussian


def lattice(side, each):
    rng, truth = np.random.default_rng(0), np.arange(side**2).repeat(each)
    return 9.0 * np.column_stack(np.divmod(truth, side)) + rng.normal(size=(len(truth), 2)), truth


def overlapping(n, d, k):
    rng = np.random.default_rng(0)
    return (
        rng.normal(size=(n, d)) + 3 / np.sqrt(d) * rng.normal(size=(k, d))[rng.integers(k, size=n)]
    )


def explored(X, k):
    model = Model(k, (Gaussian.suited_to(block := Block(X)),))
    search = Search(model, Starts(block), np.random.default_rng(0), 500)
    search.explore()
    return search


@pytest.mark.parametrize("seed", range(3))
def test_each_of_a_hundred_groups_gets_one_component(seed):
    X, truth = lattice(10, 60)
    model = GaussianMixture(100, covariance_type="diag", random_state=seed).fit(X)
    assert adjusted_rand_score(truth, model.predict(X)) > 0.995


def test_local_moves_mend_several_faults_at_once():
    X, truth = lattice(4, 80)
    wrong = truth.copy()
    for joined, halved in (1, 4), (9, 7), (13, 15):
        wrong[truth == joined] = joined - 1
        wrong[np.flatnonzero(truth == halved)[::2]] = joined
    model = Model(16, (Gaussian.suited_to(block := Block(X)),))
    moves = Moves(one_hot(wrong, 16), Starts(block), np.random.default_rng(0))
    (mended,) = local_moves.rearranged(model, moves, 16, 1.0)
    assert adjusted_rand_score(truth, mended.argmax(axis=1)) > 0.995


def test_a_search_stops_soon_where_k_means_is_right():
    assert explored(overlapping(6000, 12, 4), 4).spent < 1.5 * FREE


def test_a_short_search_still_finds_groups_that_k_means_cannot():
    rng, truth = np.random.default_rng(0), np.arange(6000) % 4
    crossing = np.einsum(
        "nij,nj->ni", rng.normal(size=(4, 12, 12))[truth], rng.normal(size=(6000, 12))
    )
    assert adjusted_rand_score(truth, GaussianMixture(4).fit_predict(crossing)) > 0.95


@pytest.mark.parametrize(("n", "d", "k"), [(6000, 10, 12), (25_000, 6, 10), (3000, 60, 3)])
def test_a_brisk_fit_is_as_likely_as_scikit_learns_on_any_threads(n, d, k):
    X = overlapping(n, d, k)
    one, three = (GaussianMixture(k, n_jobs=jobs).fit(X) for jobs in (1, 3))
    assert np.array_equal(one.means_, three.means_)
    assert one.converged_
    assert one.score(X) > mixture.GaussianMixture(k, random_state=0).fit(X).score(X) - 1e-3


def test_a_brisk_comparison_finds_the_true_model_on_any_threads():
    X = overlapping(6000, 12, 4)
    one, three = (select(X, n_jobs=jobs) for jobs in (1, 3))
    assert one.table.equals(three.table)
    assert (one.best.covariance_type_, one.best.n_components_) == ("EEI", 4)
    for model, stated in zip(one.models[::9], one.table.bic[::9], strict=True):
        assert model.bic(X) == pytest.approx(stated)
    assert one.best.bic(X) <= GaussianMixture(4, covariance_type="EEI").fit(X).bic(X) + 0.1


@pytest.mark.parametrize("seed", [2, 3, 5])
def test_small_groups_do_not_share_a_component_while_a_large_one_has_two(seed):
    rng, truth = np.random.default_rng(seed), np.arange(12).repeat([5000] * 8 + [400] * 4)
    X = rng.normal(size=(len(truth), 12))
    for own in (truth == group for group in range(12)):
        X[own] *= np.exp(rng.normal(0, 0.45, 12))
        X[own] = X[own] @ np.linalg.qr(rng.normal(size=(12, 12)))[0] + rng.normal(size=12)
    labels = GaussianMixture(12).fit_predict(X)
    assert len({np.bincount(labels[truth == group]).argmax() for group in range(12)}) == 12

"""Missing cells, fixed parameters, known labels and priors."""

import numpy as np
import pandas as pd
import pytest
from mixtures import CORNERS, agreement, groups, log_densities, with_holes
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

import gaussmix
from gaussmix import BayesianGaussianMixture, FactorMixture, GaussianMixture, StudentMixture, load
from gaussmix.model.parts.structures import CODES


@pytest.mark.parametrize("family", [GaussianMixture(2), StudentMixture(2, dof="shared")], ids=repr)
def test_the_missing_data_fit_is_the_maximum_of_the_observed_likelihood(family):
    X = groups([[0, 0], [6, 4]], 60)[0] @ [[1, 0.5], [0, 1]]
    X = with_holes(X + np.random.default_rng(1).standard_t(2.5, X.shape) * 0.5, 0.25)
    student = isinstance(family, StudentMixture)

    def loss(free):
        roots = np.zeros((2, 2, 2))
        roots[:, [0, 1, 1], [0, 0, 1]] = free[5:11].reshape(2, 3)
        weights, dof = expit([free[0], -free[0]]), np.exp([free[11]] * 2) if student else None
        return -log_densities(X, weights, free[1:5].reshape(2, 2), roots @ roots.mT, dof).sum()

    best = minimize(loss, [0, 0, 0, 6, 7, 1, 0, 1, 1, 0, 1, 1.5], method="L-BFGS-B", tol=1e-12)
    model = family.set_params(means_init=[[0, 0], [6, 7]]).fit(X)
    assert model.log_likelihood_ == pytest.approx(-best.fun, abs=1e-3)
    np.testing.assert_allclose(model.means_.ravel(), best.x[1:5], atol=5e-3)


@pytest.mark.parametrize("code", CODES)
def test_every_structure_takes_gaps(code):
    X = groups([[0, 0, 0], [6, 6, 6]], 200)[0]
    model = GaussianMixture(2, covariance_type=code, n_init=2).fit(with_holes(X, 0.3))
    assert np.diff(model.history_).min() > -1e-8
    np.testing.assert_allclose(model.spreads_, 1, atol=0.2)


@pytest.mark.parametrize("rows", [1500, 30_000])
def test_cells_missing_because_of_another_column_do_not_bias_the_mean(rows):
    X = groups([[0, 0]], rows)[0] @ [[1, 0.8], [0, 0.6]]
    X[X[:, 0] > 0.3, 1] = np.nan
    assert np.nanmean(X[:, 1]) < -0.4
    np.testing.assert_allclose(GaussianMixture(1).fit(X).means_, 0, atol=0.08)


def test_impute_keeps_the_frame_and_its_observed_cells():
    frame = pd.DataFrame(
        with_holes(groups()[0] + 9, 0.1), columns=["a", "b"], index=range(900, 0, -2)
    )
    filled = GaussianMixture(3, log_columns=["a"]).fit(frame).impute(frame)
    assert filled.notna().all(axis=None)
    pd.testing.assert_frame_equal(filled.where(frame.notna()), frame, check_exact=True)


def test_fixed_values_keep_their_components_and_are_not_counted():
    X, labels = groups()
    model = GaussianMixture(
        3, fixed_means={0: [11, 2]}, fixed_covariances={2: np.eye(2)}, fixed_weights={1: 0.3}
    ).fit(X)
    assert (model.means_[0].tolist(), model.weights_[1]) == ([11, 2], 0.3)
    np.testing.assert_array_equal(model.covariances_[2], np.eye(2))
    assert model.weights_.sum() == pytest.approx(1)
    assert model.n_parameters_ == 17 - 2 - 3 - 1
    assert agreement(model, X, labels) == 1
    own = X[labels == 2] - [11, 2]
    np.testing.assert_allclose(model.covariances_[0], own.T @ own / len(own), atol=1e-6)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"fixed_means": {3: [0, 0]}}, "from 0 to 2"),
        ({"fixed_means": {0: [0]}}, "shape"),
        ({"fixed_weights": {0: 0.6, 1: 0.6}}, "sum to 1.2"),
        ({"fixed_covariances": {0: [[1, 2], [2, 1]]}}, "positive definite"),
        ({"fixed_covariances": {0: [[2, 1], [1, 2]]}, "covariance_type": "diag"}, "diagonal"),
        ({"prior": {"strength": 3}}, "strength"),
    ],
)
def test_impossible_knowledge_is_refused(options, words):
    with pytest.raises(ValueError, match=words):
        GaussianMixture(3, **options).fit(groups()[0])


@pytest.mark.parametrize("rows", [150, 6000])
def test_a_few_labels_name_the_components(rows):
    X, labels = groups(sizes=rows)
    known = np.where(np.arange(len(X)) < 12, 2 - labels, -1)
    np.testing.assert_allclose(
        GaussianMixture(3).fit(X, labels=known).means_, CORNERS[::-1], atol=0.25
    )


def test_with_every_label_known_the_fit_is_each_groups_own():
    X, labels = groups(widths=6)
    model = GaussianMixture(3).fit(X, labels=labels)
    np.testing.assert_allclose(
        model.covariances_, [np.cov(X[labels == c].T, bias=True) for c in range(3)]
    )


def test_the_prior_gives_the_textbook_posterior_mode():
    X, centre, scale = (
        groups([[1, 2]], 30)[0],
        np.array([5.0, 5.0]),
        np.array([[4.0, 1.0], [1.0, 2.0]]),
    )
    model = GaussianMixture(
        1, prior={"mean": centre, "shrinkage": 2, "dof": 6, "scale": scale}
    ).fit(X)
    gap = X.mean(axis=0) - centre
    scatter = scale + 30 * np.cov(X.T, bias=True) + 2 * 30 / 32 * np.outer(gap, gap)
    np.testing.assert_allclose(model.means_[0], (X.sum(axis=0) + 2 * centre) / 32)
    np.testing.assert_allclose(model.covariances_[0], scatter / (6 + 30 + 2 + 2))


def test_a_total_column_gives_missing_cells_away():
    X = groups()[0]
    wide = np.c_[X, X.sum(axis=1)]
    wide[:100, 0] = wide[100:200, 2] = np.nan
    model = GaussianMixture(3).fit(wide)
    np.testing.assert_allclose(model.means_[:, :2], GaussianMixture(3).fit(X).means_, atol=1e-6)
    np.testing.assert_allclose(model.impute(wide)[:, :2], X, atol=1e-4)


EVERY_FAMILY = [GaussianMixture(3), StudentMixture(3), BayesianGaussianMixture(3), FactorMixture(3)]


@pytest.mark.parametrize("family", [*EVERY_FAMILY, BayesianGaussianMixture(7)], ids=repr)
@pytest.mark.parametrize("missing", [0.0, 0.05])
def test_every_family_takes_labels_and_fixed_values(family, missing, tmp_path):
    X, labels = groups()
    X, known = with_holes(X, missing), np.where(np.arange(len(X)) < 12, 2 - labels, -1)
    np.testing.assert_allclose(
        clone(family).fit(X, labels=known).means_[:3], CORNERS[::-1], atol=0.3
    )

    free = clone(family).fit(X)
    model = clone(family).set_params(fixed_means={0: [10.5, 1]}, fixed_weights={1: 0.3}).fit(X)
    assert model.means_[0].tolist() == [10.5, 1]
    assert (model.weights_[1], model.weights_.sum()) == pytest.approx((0.3, 1))
    assert model.n_parameters_ == free.n_parameters_ - 3
    assert np.diff(model.history_).min() > -1e-8
    assert adjusted_rand_score(model.predict(X), free.predict(X)) > 0.95
    model.save(tmp_path / "model.json")
    np.testing.assert_array_equal(load(tmp_path / "model.json").predict(X), model.predict(X))


@pytest.mark.parametrize("missing", [0.0, 0.1])
def test_factors_around_a_fixed_mean_reach_the_gaussians_likelihood(missing):
    """In two columns, one factor can give any covariance."""
    X = with_holes(groups([[0, 0]], 300)[0] @ [[1, 0.7], [0, 1]], missing)
    fits = [kind(1, fixed_means={0: [1, -1]}).fit(X) for kind in (FactorMixture, GaussianMixture)]
    assert fits[0].log_likelihood_ == pytest.approx(fits[1].log_likelihood_, abs=0.01)


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
def test_a_bayesian_mixture_keeps_a_fixed_covariance(kind):
    X, labels = groups(widths=[[1], [1], [0.2]])
    model = BayesianGaussianMixture(5, covariance_type=kind, fixed_covariances={1: 0.04}).fit(X)
    np.testing.assert_array_equal(model.covariance_matrices_[1], 0.04 * np.eye(2))
    np.testing.assert_allclose(model.means_[1], CORNERS[2], atol=0.1)
    assert agreement(model, X, labels) == 1
    assert np.diff(model.history_).min() > -1e-8


def test_three_labels_among_very_many_rows_still_name_the_components():
    X, labels = groups(sizes=40_000)
    known = np.full(len(X), -1)
    for seed in range(3):
        known[[np.argmax(labels == c) for c in range(3)]] = numbers = np.roll([2, 0, 1], seed)
        model = GaussianMixture(3, random_state=seed).fit(X, labels=known)
        np.testing.assert_allclose(model.means_[numbers], CORNERS, atol=0.1)


def test_numbers_that_a_bayesian_fit_skips_are_no_clusters():
    X = groups()[0]
    model = BayesianGaussianMixture(6, fixed_means={5: CORNERS[0]}).fit(X)
    assert (model.n_active_, gaussmix.diagnose(model, X)) == (3, [])
    assert gaussmix.merge(model, X, method="entropy").n_clusters_ == 3

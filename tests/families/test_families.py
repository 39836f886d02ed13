"""What is particular to the Student-t, noise, Bayesian, factor and merged models."""

import numpy as np
import pytest
from mixtures import CORNERS, agreement, groups, with_holes
from scipy import stats
from scipy.special import multigammaln
from sklearn import datasets, decomposition, mixture

import gaussmix
from gaussmix import BayesianGaussianMixture, FactorMixture, GaussianMixture, StudentMixture, merge


@pytest.mark.parametrize("seed", range(3))
def test_outliers_do_not_move_the_means(seed):
    X = groups(sizes=400, seed=seed)[0]
    wild = X.mean(axis=0) + np.random.default_rng(seed).uniform(-5, 5, (63, 2)) * np.ptp(X, axis=0)
    noisy = GaussianMixture(3, noise=True).fit(np.r_[X, wild])
    for model in (noisy, StudentMixture(3).fit(np.r_[X, wild])):
        np.testing.assert_allclose(model.means_, CORNERS, atol=0.2)
    assert np.mean(noisy.predict(wild) == -1) > 0.95
    assert noisy.noise_weight_ == pytest.approx(0.05, abs=0.005)
    assert noisy.predict([[1e6, 1e6]]) == -1


def test_noise_is_found_beside_constant_and_copied_columns():
    X = np.r_[groups()[0], np.random.default_rng(0).uniform(-60, 60, (30, 2))]
    wide = np.c_[X, np.ones(len(X)), X[:, 0]]
    plain, model = (GaussianMixture(3, noise=True).fit(rows) for rows in (X, wide))
    np.testing.assert_allclose(model.predict_proba(wide), plain.predict_proba(X), atol=1e-3)


def test_one_student_t_matches_scipys_fit():
    x = stats.t.rvs(4, 2, 3, size=2000, random_state=0)
    model = StudentMixture(1).fit(x[:, None])
    np.testing.assert_allclose(
        [*model.dof_, *model.means_[0], *model.spreads_[0]], stats.t.fit(x), rtol=2e-3
    )


def test_each_component_gets_its_own_tails():
    truth = StudentMixture.from_parameters([0.5, 0.5], [0, 40], [1, 1], dof=[2, 12])
    np.testing.assert_allclose(
        StudentMixture(2).fit(truth.sample(9000)[0]).dof_, [2, 12], rtol=0.25
    )


@pytest.mark.parametrize(("k", "gap"), [(1, 8), (2, 8), (5, 8), (8, 8), (4, 1000)])
def test_the_bayesian_mixture_finds_the_true_number(k, gap):
    X, labels = groups(gap * np.indices((2, 2, 2)).reshape(3, -1).T[:k], 80)
    model = BayesianGaussianMixture(20).fit(X)
    assert model.n_active_ == k
    assert set(model.predict(X)) == set(range(k))
    assert agreement(model, X, labels) > 0.99


def test_with_one_component_the_bound_is_the_evidence():
    X, scale = groups([[1, 2]], 25)[0], np.array([[2.0, 0.5], [0.5, 1.0]])
    priors = {
        "mean_prior": [0, 0],
        "mean_precision_prior": 0.5,
        "degrees_of_freedom_prior": 4,
        "covariance_prior": scale,
    }
    model = BayesianGaussianMixture(
        1, weight_concentration_prior_type="dirichlet_distribution", **priors
    ).fit(X)
    after = (
        scale
        + 25 * np.cov(X.T, bias=True)
        + 0.5 * 25 / 25.5 * np.outer(X.mean(axis=0), X.mean(axis=0))
    )
    evidence = multigammaln(14.5, 2) - multigammaln(2, 2) - 25 * np.log(np.pi) + np.log(0.5 / 25.5)
    evidence += 2 * np.linalg.slogdet(scale)[1] - 14.5 * np.linalg.slogdet(after)[1]
    assert model.history_[-1] == pytest.approx(evidence)
    predictive = stats.multivariate_t(X.sum(axis=0) / 25.5, after * 26.5 / (25.5 * 28), df=28)
    np.testing.assert_allclose(model.score_samples(X), predictive.logpdf(X))


def test_with_the_same_priors_the_posterior_is_scikit_learns():
    X = groups(sizes=[100, 150, 200], widths=2)[0]
    priors = {
        "mean_precision_prior": 1.0,
        "covariance_prior": np.eye(2),
        "weight_concentration_prior_type": "dirichlet_distribution",
    }
    ours = BayesianGaussianMixture(3, **priors).fit(X)
    theirs = mixture.BayesianGaussianMixture(
        n_components=3, tol=1e-10, max_iter=999, random_state=0, **priors
    ).fit(X)
    order = theirs.means_[:, 0].argsort()
    for name in (
        "weights_",
        "means_",
        "covariances_",
        "degrees_of_freedom_",
        "mean_precision_",
        "weight_concentration_",
    ):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name)[order], 1e-3, 1e-3)


def test_unsupported_combinations_are_refused_by_name():
    X = groups()[0]
    with pytest.raises(ValueError, match="does not take covariance_type='VEV'"):
        BayesianGaussianMixture(2, covariance_type="VEV").fit(X)
    with pytest.raises(ValueError, match="does not take BayesianGaussianMixture"):
        gaussmix.select(X, estimator=BayesianGaussianMixture())
    with pytest.raises(ValueError, match="does not work with noise"):
        GaussianMixture(2, noise=True).partial_fit(X)


def factor_rows(n, d, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, 2)) @ rng.normal(size=(2, d)) + rng.normal(
        size=(n, d)
    ) * rng.uniform(0.5, 1, d)


def test_one_factor_analyser_matches_scikit_learn():
    X = factor_rows(400, 9)
    ours, theirs = (
        FactorMixture(1, 2).fit(X),
        decomposition.FactorAnalysis(2, tol=1e-8, svd_method="lapack").fit(X),
    )
    assert ours.score(X) == pytest.approx(theirs.score(X), abs=1e-5)
    np.testing.assert_allclose(np.abs(ours.transform(X)), np.abs(theirs.transform(X)), atol=0.01)
    spherical = FactorMixture(1, 2, isotropic=True).fit(X)
    assert spherical.score(X) == pytest.approx(decomposition.PCA(2).fit(X).score(X), abs=1e-4)


@pytest.mark.parametrize("missing", [0.0, 0.1])
def test_far_more_columns_than_rows(missing):
    shift = np.random.default_rng(2).normal(size=500)
    X = with_holes(np.r_[factor_rows(45, 500), factor_rows(45, 500, seed=1) + shift], missing)
    labels = np.repeat([0, 1], 45)
    assert agreement(FactorMixture(2, 2).fit(X[::3].copy()), X, labels) == 1


def crosses():
    sizes = [[3, 0.4], [0.4, 3], [3, 0.4], [0.4, 3], [1, 1]]
    X, components = groups([[0, 0], [0, 0], [20, 0], [20, 0], [10, 15]], 150, sizes)
    return X, components // 2


def log_normals():
    X, labels = groups([[0, 0], [0, 0]], 400, 0.6)
    return np.exp(X) + 7 * labels[:, None], labels


@pytest.mark.parametrize(
    "table", [crosses, log_normals, lambda: datasets.make_moons(700, noise=0.07, random_state=1)]
)
def test_merging_finds_odd_shapes(table, tmp_path):
    X, labels = table()
    model = GaussianMixture("auto").fit(X)
    merged = merge(model, X)
    assert model.n_components_ > merged.n_clusters_ == labels.max() + 1
    assert agreement(merged, X, labels) > 0.97
    np.testing.assert_allclose(
        merged.predict_proba(X)[:, 0], model.predict_proba(X)[:, merged.clusters_ == 0].sum(axis=1)
    )
    merged.save(tmp_path / "merged.json")
    np.testing.assert_array_equal(
        gaussmix.load(tmp_path / "merged.json").predict_proba(X), merged.predict_proba(X)
    )


def test_merging_by_entropy_to_a_given_number_or_not_at_all():
    X, labels = crosses()
    model = GaussianMixture(5).fit(X)
    assert agreement(merge(model, X, method="entropy"), X, labels) > 0.99
    assert [merge(model, X, count).n_clusters_ for count in (1, 4, 5)] == [1, 4, 5]
    X = groups()[0]
    for each in (GaussianMixture(3, noise=True), BayesianGaussianMixture(6), FactorMixture(3)):
        assert [
            merge(each.fit(X), X, method=method).n_clusters_ for method in ("dip", "entropy")
        ] == [3, 3]


FAMILIES = [
    GaussianMixture(3),
    GaussianMixture(3, noise=True),
    StudentMixture(3),
    BayesianGaussianMixture(3),
    FactorMixture(3),
]


@pytest.mark.parametrize("model", FAMILIES, ids=repr)
def test_copies_far_from_all_groups_are_a_group(model):
    X, labels = groups(CORNERS[:2], 300)
    X, labels = np.r_[X, np.tile(CORNERS[2], (100, 1))], np.r_[labels, [2] * 100]
    assert agreement(model.fit(X), X, labels) > 0.97


def test_copies_add_to_the_weight_of_their_group_but_not_to_its_spread():
    X, labels = groups(np.c_[CORNERS, [0, 0, 0]], [10, 150, 150])
    model = GaussianMixture(3).fit(np.r_[X, np.tile([0.2, 0.4, 0.1], (290, 1))])
    assert agreement(model, X, labels) == 1
    np.testing.assert_allclose(model.weights_, [0.5, 0.25, 0.25], atol=1e-3)
    own = np.r_[X[labels == 0], [[0.2, 0.4, 0.1]]]
    np.testing.assert_allclose(model.spreads_[0], own.std(axis=0), rtol=0.05)


@pytest.mark.parametrize(("k", "seed"), [(2, 5), (2, 7), (3, 0)])
def test_returns_with_holidays_get_no_spike(k, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(900, 1)) * 0.8 + rng.normal(size=(900, 4)) * 0.5
    X *= np.sqrt(5 / rng.chisquare(5, (900, 1)))
    X[:13], X[13:26, :3] = 0.0, 0.0
    assert StudentMixture(k).fit(X).spreads_.min() > 0.05


@pytest.mark.parametrize("ties", [50, 80, 110, 140, "zeros"])
@pytest.mark.parametrize("model", FAMILIES, ids=repr)
def test_no_family_collapses_onto_ties(model, ties):
    (X, labels), rng = groups(np.c_[CORNERS, [0, 0, 0]]), np.random.default_rng(0)
    if ties != "zeros":
        X[np.flatnonzero(labels == 0)[:ties]] = [0.2, 0.4, 0.1]
    else:
        X[:, 2] = rng.gamma(4, 25, len(X)) * (rng.random(len(X)) > 0.35)
    assert agreement(model.fit(X), X, labels) > 0.97


def test_a_small_clean_table_is_not_called_noise():
    X = groups(np.random.default_rng(0).normal(size=(3, 5)) * 6, 20)[0]
    assert GaussianMixture(3, noise=True).fit(X).noise_weight_ < 0.05
    assert GaussianMixture(2, noise=True).fit(groups(np.zeros((1, 8)), 20)[0]).noise_weight_ < 0.5


def test_isotropic_noise_is_not_set_by_a_column_in_large_units():
    X = groups(np.c_[CORNERS[:2], np.zeros((2, 3))], 300)[0] * [1e6, 1, 1, 1, 1]
    model = FactorMixture(2, isotropic=True, n_init=1).fit(X)
    assert model.converged_
    np.testing.assert_allclose(model.noise_variances_, 1, rtol=0.15)


def test_selection_sees_past_copies_too():
    X, labels = groups(np.c_[CORNERS, [0, 0, 0]], [10, 150, 150])
    copied = np.r_[X, np.tile([0.2, 0.4, 0.1], (290, 1))]
    assert agreement(GaussianMixture([2, 3]).fit(copied), X, labels) == 1


@pytest.mark.parametrize("estimator", [gaussmix.GMMHMM(), gaussmix.MixtureClassifier()], ids=repr)
def test_what_is_no_mixture_is_refused_by_name(estimator):
    for function in (gaussmix.select, gaussmix.bootstrap_test):
        with pytest.raises(ValueError, match=type(estimator).__name__):
            function(groups()[0], estimator=estimator)


@pytest.mark.parametrize("options", [{}, {"n_init": 2, "init_params": "random_from_data"}])
def test_the_bayesian_upper_bound_may_pass_the_distinct_rows(options):
    X = np.repeat([[0.0], [1.0], [30.0], [31.0]], 50, axis=0)
    model = BayesianGaussianMixture(10, **options).fit(X)
    assert len(model.weights_) == 10 and 2 <= model.n_active_ <= 4


@pytest.mark.parametrize(
    ("d", "gap", "n", "k"), [(30, 20, 400, 2), (60, 12, 300, 2), (15, 10, 300, 4)]
)
def test_the_bayesian_mixture_sees_far_groups_in_many_columns(d, gap, n, k):
    axes = np.linalg.qr(np.random.default_rng(3).normal(size=(d, k)))[0].T
    X, labels = groups(axes * gap / np.sqrt(2), n // k)
    assert agreement(BayesianGaussianMixture(10).fit(X), X, labels) == 1
    assert BayesianGaussianMixture(10).fit(X[labels == 0]).n_active_ == 1


@pytest.mark.parametrize("kind", ["full", "diag"])
@pytest.mark.parametrize("narrow", [[0.05], [0.05] * 6, [0.05, 8, 8]], ids=str)
def test_a_narrow_group_keeps_its_spread_beside_a_wide_one(narrow, kind):
    d = len(narrow)
    X, labels = groups(np.outer([0, 50], np.ones(d)), 200, [narrow, [8] * d])
    model = BayesianGaussianMixture(5, covariance_type=kind).fit(X)
    np.testing.assert_allclose(model.spreads_[:2], [X[labels == c].std(0) for c in (0, 1)], 0.1)


def test_a_column_of_mostly_zeros_does_not_leave_the_bayesian_mixture_one_cluster():
    rng, labels = np.random.default_rng(1), np.arange(600) % 3
    X = np.random.default_rng(1).normal(size=(600, 3)) + 6 * labels[:, None]
    X = np.c_[X, np.where(rng.random(600) < 0.7, 0, rng.exponential(3, 600))]
    assert BayesianGaussianMixture(10).fit(X).n_active_ >= 3

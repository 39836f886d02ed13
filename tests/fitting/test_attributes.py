"""Fitted attributes can be edited by hand, as scikit-learn's can."""

import copy
import pickle
from itertools import permutations

import numpy as np
import pytest
from mixtures import KINDS, groups
from numpy.testing import assert_allclose
from sklearn import mixture
from sklearn.exceptions import NotFittedError

import gaussmix
from gaussmix import BayesianGaussianMixture, FactorMixture, GaussianMixture, StudentMixture

X = groups(sizes=[80, 150, 220], widths=[[1, 2], [2, 0.5], [1.5, 1.5]])[0] @ [[1, 0.4], [0, 1]]
NAMES = ("weights_", "means_", "covariances_", "precisions_cholesky_")
ORDER = [2, 0, 1]


@pytest.mark.parametrize("kind", ["full", "diag", "spherical", "VEV"])
@pytest.mark.parametrize("predict_between", [False, True])
def test_components_can_be_reordered_in_any_order(kind, predict_between):
    fitted = GaussianMixture(3, covariance_type=kind).fit(X)
    for names in permutations((*NAMES, "precisions_")):
        model = copy.deepcopy(fitted)
        for name in names:
            setattr(model, name, getattr(model, name)[ORDER])
            if predict_between:
                model.predict(X[:1])
        assert_allclose(model.predict_proba(X), fitted.predict_proba(X)[:, ORDER], atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_parameters_can_be_assigned_in_any_order(kind):
    theirs = mixture.GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    for names in [*permutations(NAMES), NAMES[:3], (*NAMES[:2], NAMES[3])]:
        ours = GaussianMixture(3, covariance_type=kind)
        for name in names:
            setattr(ours, name, getattr(theirs, name))
        assert ours.bic(X) == pytest.approx(theirs.bic(X), abs=1e-7)
    assert_allclose(ours.covariances_, theirs.covariances_)


def move_a_mean(model):
    model.means_[0] += 1


def widen_in_place(model):
    model.precisions_cholesky_ /= 2
    model.covariances_ *= 4


def swap_in_place(model):
    for name in NAMES:
        getattr(model, name)[[0, 1]] = getattr(model, name)[[1, 0]]


def delete_a_component(model):
    for name in NAMES:
        setattr(model, name, getattr(model, name)[1:])
    model.weights_ /= model.weights_.sum()
    model.n_components = 2


@pytest.mark.parametrize("edit", [move_a_mean, widen_in_place, swap_in_place, delete_a_component])
def test_an_edit_gives_scikit_learns_density_and_is_saved(edit, tmp_path):
    ours = GaussianMixture(3).fit(X)
    theirs = ours.to_sklearn()
    edit(ours), edit(theirs)
    ours.save(tmp_path / "model.json")
    for model in (ours, gaussmix.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(ours))):
        assert_allclose(model.score_samples(X), theirs.score_samples(X))
        assert model.bic(X) == pytest.approx(theirs.bic(X))


def test_covariances_alone_change_the_model():
    model = GaussianMixture(3).fit(X)
    before = model.spreads_
    model.covariances_ = 4 * model.covariances_
    assert_allclose(model.spreads_, 2 * before)


@pytest.mark.parametrize(
    ("model", "own"),
    [
        (StudentMixture(3), (*NAMES, "dof_")),
        (BayesianGaussianMixture(3), (*NAMES, "mean_precision_", "degrees_of_freedom_")),
        (FactorMixture(3), ("weights_", "means_", "loadings_", "noise_variances_")),
    ],
)
def test_other_families_can_be_reordered_and_assigned(model, own):
    expected, blank = model.fit(X).predict_proba(X)[:, ORDER], type(model)(3)
    blank.mean_precision_prior_ = getattr(model, "mean_precision_prior_", None)
    for name in own:
        setattr(blank, name, value := getattr(model, name)[ORDER])
        setattr(model, name, value)
    for each in (model, blank):
        assert_allclose(each.predict_proba(X), expected, atol=1e-9)


def test_an_unfinished_edit_is_named():
    model = GaussianMixture(3).fit(X)
    model.means_ = model.means_[:2]
    with pytest.raises(ValueError, match=r"covariances_|weights_"):
        model.predict(X)
    blank = GaussianMixture(1)
    blank.means_, blank.covariances_ = [[0.0]], [[[1.0]]]
    with pytest.raises(NotFittedError, match="weights_"):
        blank.predict([[0.0]])


def test_the_sticks_give_the_weights():
    model = BayesianGaussianMixture(6).fit(X)
    a, b = model.weight_concentration_
    weights = a / (a + b) * np.r_[1, np.cumprod(b / (a + b))[:-1]]
    assert_allclose(weights / weights.sum(), model.weights_)


def test_with_a_ridge_components_may_outnumber_the_distinct_rows():
    rows = np.repeat([[0.0, 0.0], [1.0, 1.0]], 5, axis=0)
    labels = GaussianMixture(4, reg_covar=1e-6).fit_predict(rows)
    assert len({*labels[:5]}) == len({*labels[5:]}) == 1 and labels[0] != labels[5]


def test_an_edit_is_saved_whole_or_refused(tmp_path):
    model = BayesianGaussianMixture(6).fit(X)
    for name in (*NAMES, "mean_precision_"):
        setattr(model, name, getattr(model, name)[:2])
    with pytest.raises(ValueError, match="sum to 1"):
        model.save(tmp_path / "model.json")
    model.weights_ /= model.weights_.sum()
    model.save(tmp_path / "model.json")
    assert_allclose(gaussmix.load(tmp_path / "model.json").score_samples(X), model.score_samples(X))

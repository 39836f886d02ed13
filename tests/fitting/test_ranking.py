"""One model has one answer, by whichever route it is fitted."""

import copy
import re

import numpy as np
import pytest
from mixtures import CORNERS, groups
from sklearn.datasets import load_breast_cancer, load_wine

import gaussmix
from gaussmix import BayesianGaussianMixture, FactorMixture, GaussianMixture, StudentMixture, select

WINE = load_wine().data


def score(model):
    return model.log_likelihood_ - model.penalty_


def ratings(seed):
    """Means of four answers on a scale from 1 to 4, which pile up at its ends."""
    rng = np.random.default_rng(seed)
    traits = rng.normal(2.7, 0.7, (500, 1, 1)) + rng.normal(0, 0.5, (500, 3, 1))
    return np.rint(traits + rng.normal(0, 0.3, (500, 3, 4))).clip(1, 4).mean(axis=2)


def repeated(count):
    X, labels = groups(np.c_[CORNERS, [0, 0, 0]])
    X[np.flatnonzero(labels == 0)[:count]] = [0.2, 0.4, 0.1]
    return X


def holidays(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(900, 1)) * 0.8 + rng.normal(size=(900, 4)) * 0.5
    X *= np.sqrt(5 / rng.chisquare(5, (900, 1)))
    X[:13], X[13:26, :3] = 0.0, 0.0
    return X


@pytest.mark.parametrize(("X", "k"), [(WINE, 3), (load_breast_cancer().data[:200, :20], 2)])
def test_fit_and_select_give_one_answer_where_rows_are_few(X, k):
    alone, chosen = GaussianMixture(k).fit(X), select(X, [k], "full").best
    np.testing.assert_array_equal(alone.predict(X), chosen.predict(X))
    assert score(chosen) == pytest.approx(score(alone), abs=1e-3)


@pytest.mark.parametrize("X", [WINE, ratings(0)], ids=["wine", "ratings"])
def test_the_winner_of_a_grid_scores_no_lower_than_its_own_fit(X):
    best = select(X, range(1, 6)).best
    alone = GaussianMixture(best.n_components, covariance_type=best.covariance_type).fit(X)
    assert score(best) > score(alone) - 0.05


@pytest.mark.parametrize("seed", [0, 1, 2, 5, 11, 18])
def test_another_component_never_fits_ratings_worse(seed):
    table = select(ratings(seed), range(1, 6), ["EEI", "VVI", "EEE", "VVV"]).table
    grid = table.pivot(index="n_components", columns="covariance_type", values="log_likelihood")
    assert (grid - grid.cummax()).min().min() > -3


@pytest.mark.parametrize(
    ("model", "X"),
    [
        (GaussianMixture(3), WINE),
        (GaussianMixture(4), ratings(0)),
        *((GaussianMixture(3), repeated(count)) for count in (80, 140)),
        (GaussianMixture(3, noise=True), repeated(110)),
        (StudentMixture(3), repeated(110)),
        (BayesianGaussianMixture(5), repeated(110)),
        (BayesianGaussianMixture(6), groups(sizes=[50, 300, 100], widths=2.5)[0]),
        (FactorMixture(3), repeated(140)),
        *((StudentMixture(k), holidays(seed)) for k, seed in [(2, 5), (3, 0)]),
    ],
)
def test_a_converged_fit_stays_put_under_a_warm_start(model, X):
    again = copy.deepcopy(model.fit(X)).set_params(warm_start=True).fit(X)
    assert model.converged_
    assert again.log_likelihood_ == pytest.approx(model.log_likelihood_, abs=0.02)
    np.testing.assert_allclose(again.predict_proba(X), model.predict_proba(X), atol=0.02)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("count", [100, 110, 120])
def test_noise_that_has_died_away_can_grow_back(count, seed):
    """Copies narrow one component until its edge is noise, by whichever route it is fitted."""
    X, labels = groups(np.c_[CORNERS, [0, 0, 0]], seed=seed)
    X[np.flatnonzero(labels == 0)[:count]] = [0.2, 0.4, 0.1]
    model = GaussianMixture(3, noise=True, warm_start=True).fit(X)
    assert model.noise_weight_ > 1e-9
    before = model.log_likelihood_
    assert model.fit(X).log_likelihood_ == pytest.approx(before, abs=0.02)


def test_the_penalty_ignores_units_and_is_saved(tmp_path):
    model = GaussianMixture(3).fit(WINE)
    assert GaussianMixture(3).fit(WINE * 1000).penalty_ == pytest.approx(model.penalty_, abs=0.01)
    model.save(tmp_path / "model.json")
    assert gaussmix.load(tmp_path / "model.json").penalty_ == model.penalty_


def test_an_alternative_that_is_called_about_as_likely_is_so():
    square = groups([[0, 0], [0, 9], [9, 0], [9, 9]], 100)[0]
    said = 0
    for X, k in [(np.r_[square, square[:, ::-1]], 2), (WINE, 2), (WINE, 3), (WINE, 4)]:
        model = GaussianMixture(k).fit(X)
        for finding in gaussmix.diagnose(model, X):
            if finding.kind == "alternative":
                other, likely = (
                    model.alternatives_[finding.alternative],
                    "as likely" in str(finding),
                )
                measure = (lambda fit: fit.log_likelihood_) if likely else score
                assert abs(measure(other) - measure(model)) <= 5
                said += bool(re.search("about as likely", finding.evidence))
    assert said

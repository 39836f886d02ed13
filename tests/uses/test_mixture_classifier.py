"""`MixtureClassifier`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.datasets import load_digits, load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import train_test_split
from sklearn.utils.estimator_checks import parametrize_with_checks

from gaussmix import MixtureClassifier, load

IRIS, SPECIES = load_iris(return_X_y=True)


def chequers(n, seed):
    rng = np.random.default_rng(seed)
    corners = rng.integers(2, size=(n, 2))
    return rng.normal(5.0 * corners), np.where(corners[:, 0] == corners[:, 1], "same", "other")


@parametrize_with_checks([MixtureClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_one_gaussian_a_class_is_bayes_rule():
    priors = [0.7, 0.2, 0.1]
    model = MixtureClassifier(1, covariance_type="full", priors=priors).fit(IRIS, SPECIES)
    rows = [IRIS[c == SPECIES] for c in range(3)]
    for seen in ([0, 1, 2, 3], [0, 3]):
        parts = [
            multivariate_normal(r[:, seen].mean(0), np.cov(r[:, seen].T, ddof=0)) for r in rows
        ]
        joints = np.log(priors) + np.column_stack([part.logpdf(IRIS[:, seen]) for part in parts])
        X = np.where(np.isin(range(4), seen), IRIS, np.nan)
        assert_allclose(model.predict_proba(X), softmax(joints, axis=1), atol=1e-8)
    assert_allclose(model.predict_proba([[np.nan] * 4]), [priors])


@pytest.mark.parametrize("labelled", [dict, pd.Series])
def test_options_with_labels_are_matched_to_the_classes(labelled, tmp_path):
    counts, priors = labelled({2: 1, 0: 2, 1: 1}), labelled({2: 0.7, 0: 0.2, 1: 0.1})
    model = MixtureClassifier(counts, covariance_type="diag", priors=priors).fit(IRIS, SPECIES)
    model.save(tmp_path / "model.json")
    for each in (model, load(tmp_path / "model.json").fit(IRIS, SPECIES)):
        assert (each.n_components_, each.priors_.tolist()) == ([2, 1, 1], [0.2, 0.1, 0.7])


def test_bic_finds_the_parts_of_each_class():
    model, (X, y) = MixtureClassifier().fit(*chequers(600, 0)), chequers(3000, 1)
    assert model.n_components_ == [2, 2]
    assert model.score(X, y) > 0.98  # the best possible is 0.988
    assert abs(model.predict_proba(X).max(axis=1).mean() - model.score(X, y)) < 0.01


def test_without_the_blend_it_is_its_distributions():
    model = MixtureClassifier([1, 2, 1], covariance_type=["diag", "tied", "full"]).fit(
        IRIS, SPECIES
    )
    assert (model.n_components_, model.covariance_types_) == ([1, 2, 1], ["diag", "tied", "full"])
    joints = np.column_stack([each.logpdf(IRIS) for each in model.distributions_]) - np.log(3)
    assert_allclose(model.predict_joint_log_proba(IRIS), joints)


def test_gaps_in_training_even_a_whole_column_of_one_class():
    X = np.where(np.random.default_rng(0).random(IRIS.shape) < 0.15, np.nan, IRIS)
    X[SPECIES == 1, 0] = np.nan
    assert MixtureClassifier().fit(X, SPECIES).score(IRIS, SPECIES) > 0.93


def test_columns_that_are_constant_in_a_class_do_not_overrule_the_rest():
    X, new, y, truth = train_test_split(
        *load_digits(return_X_y=True), train_size=400, random_state=0
    )
    ours = MixtureClassifier(1, covariance_type="full").fit(X, y).score(new, truth)
    assert ours > LinearDiscriminantAnalysis().fit(X, y).score(new, truth)


def against_lda(X, y):
    """Our accuracy on held-out rows, and that of linear discriminant analysis."""
    filled = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    ours = MixtureClassifier().fit(X[:400], y[:400]).score(X[400:], y[400:])
    return ours, LinearDiscriminantAnalysis().fit(filled[:400], y[:400]).score(
        filled[400:], y[400:]
    )


SPARSE = {
    "flags": lambda rng, X, y: rng.random((len(X), 20)) < 0.02,
    "amounts": lambda rng, X, y: rng.lognormal(0, 2, (len(X), 8)) * (rng.random((len(X), 8)) < 0.1),
    "categories": lambda rng, X, y: np.eye(8)[rng.choice(8, len(X), p=[0.79] + [0.03] * 7)],
    "gaps": lambda rng, X, y: rng.choice([0, 3, np.nan], (len(X), 8), p=[0.87, 0.03, 0.1]),
    "derived": lambda rng, X, y: X * (X > [3.3, 1.5]),
    "telling": lambda rng, X, y: rng.random((len(X), 5)) < 0.02 + 0.3 * y[:, None],
}


@pytest.mark.parametrize("sparse", SPARSE.values(), ids=SPARSE)
def test_mostly_zero_columns_cost_no_more_than_they_cost_lda(sparse):
    rng, y = np.random.default_rng(0), np.arange(4000) % 2
    X = rng.normal(size=(4000, 2)) + np.outer(y, [2, 0])
    ours, theirs = against_lda(np.column_stack([X, sparse(rng, X, y)]), y)
    assert ours > theirs - 0.015


def test_a_table_of_only_mostly_zero_columns():
    rng, y = np.random.default_rng(0), np.arange(4000) % 2
    ours, theirs = against_lda(
        1.0 * (rng.random((4000, 9)) < 0.03 + np.outer(y, [0.3, 0, 0] * 3)), y
    )
    assert ours > theirs - 0.015


def test_mixtures_keep_their_lead_beside_mostly_zero_columns(tmp_path):
    (X, y), rng = chequers(3000, 0), np.random.default_rng(1)
    X = np.column_stack([X, rng.exponential(size=(3000, 8)) * (rng.random((3000, 8)) < 0.05)])
    model = MixtureClassifier(blend=False).fit(X[:600], y[:600])
    assert model.n_components_ == [2, 2] and model.score(X[600:], y[600:]) > 0.97
    joints = np.column_stack([each.logpdf(X) for each in model.distributions_])
    model.save(tmp_path / "model.json")
    for each in (model, load(tmp_path / "model.json")):
        assert_allclose(each.predict_joint_log_proba(X), joints + np.log(model.priors_))


def test_a_flag_that_reverses_another_column_stays_in_the_mixtures():
    rng, y = np.random.default_rng(0), np.arange(4000) % 2
    flags = rng.random((4000, 6)) < [0.2, *[0.03] * 5]
    X = np.column_stack([rng.normal(4.0 * (y ^ flags[:, 0])), flags])
    assert against_lda(X, y)[0] > 0.96  # the best possible is about 0.98


def test_units_and_a_constant_column_change_nothing():
    keep = np.r_[0:20, 50:70, 100]  # the last class has one row
    X = np.column_stack([IRIS * [1e-6, 1, 1e5, 3] + [0, 1e6, 0, 0], np.zeros(150)])
    first, second = (MixtureClassifier().fit(rows[keep], SPECIES[keep]) for rows in (IRIS, X))
    X[:, 4] = 2.0
    assert_allclose(second.predict_proba(X), first.predict_proba(IRIS), atol=1e-4)
    assert_array_equal(first.predict(IRIS[keep]), SPECIES[keep])


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({"priors": [0.5, 0.5]}, SPECIES, "priors must have shape"),
        ({"priors": {"a": 1.0}}, SPECIES, "the classes as its keys"),
        ({"n_components": [1, 2]}, SPECIES, "one for each class"),
        ({"n_components": 60}, SPECIES, "Class 0: .* only 50 distinct rows"),
        ({"covariance_type": "round"}, SPECIES, "covariance_type must be"),
        ({}, SPECIES[1:], "149 labels"),
        ({}, np.array(["a", None] * 75), "no blanks"),
    ],
)
def test_bad_input_is_named(options, y, message):
    with pytest.raises(ValueError, match=message):
        MixtureClassifier(**options).fit(IRIS, y)

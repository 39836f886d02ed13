import io
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from mixtures import CORNERS, KINDS, groups
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

from gaussmix import GaussianMixture, progress
from gaussmix.fitting.search import Search


@pytest.fixture
def frame():
    return pd.DataFrame(groups()[0], columns=["height", "mass"])


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        (np.inf, "infinity in column 'mass'"),
        (-1e200, "beyond 1e.150 in column 'mass'"),
        ("heavy", "text in column 'mass' .'heavy'"),
    ],
)
def test_a_bad_cell_is_named_by_its_column(frame, cell, words):
    frame = frame.astype(object if isinstance(cell, str) else float)
    frame.loc[7, "mass"] = cell
    with pytest.raises(ValueError, match=words):
        GaussianMixture(2).fit(frame)


@pytest.mark.parametrize(
    ("X", "words"),
    [
        (np.empty((0, 2)), "no rows"),
        (np.tile(CORNERS, (4000, 1)), "more than the 3 distinct rows"),
        (np.arange(9.0), "Reshape your data"),
        (np.c_[np.arange(9.0), np.full(9, np.nan)], "no values in column 1"),
        (
            pd.DataFrame({"day": pd.date_range("2020", periods=9), "x": range(9)}),
            "dates or times in column 'day'",
        ),
        (np.random.default_rng(0).normal(size=(9, 8000)), "past the limit"),
    ],
)
def test_tables_that_cannot_be_fitted(X, words):
    with pytest.raises(ValueError, match=words):
        GaussianMixture(4).fit(X)


@pytest.mark.parametrize(
    ("weights", "words"),
    [
        (-np.ones(450), "negative in row 0"),
        (np.zeros(450), "zero"),
        (np.ones(3), "450 rows"),
        (np.full(450, np.nan), "NaN"),
    ],
)
def test_bad_weights(frame, weights, words):
    with pytest.raises(ValueError, match=words):
        GaussianMixture(2).fit(frame, sample_weight=weights)


@pytest.mark.parametrize(
    "options",
    [
        *({"n_components": value} for value in (0, 2.5, "two")),
        {"covariance_type": "round"},
        {"tol": -1},
        {"reg_covar": "none"},
        {"max_iter": 1.5},
        {"n_init": 0},
        {"init_params": "guess"},
        {"n_jobs": 0},
        {"weights_init": [0.5]},
        {"means_init": [[1.0]]},
        {"precisions_init": [[[1.0, 2.0], [2.0, 1.0]]]},
        {"assignment": "firm"},
        {"log_columns": ["age"]},
    ],
)
def test_a_bad_option_is_named(frame, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        GaussianMixture(**options).fit(frame)


def test_columns_are_kept_and_checked(frame):
    model = GaussianMixture(3).fit(frame)
    assert model.feature_names_in_.tolist() == ["height", "mass"]
    with pytest.raises(ValueError, match="age"):
        model.predict(frame.rename(columns={"mass": "age"}))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["mass", "height"]])
    with pytest.raises(ValueError, match="has 3 features"):
        GaussianMixture(3).fit(frame.to_numpy()).predict(np.ones((2, 3)))


def test_a_failed_fit_leaves_the_last_one(frame):
    model = GaussianMixture(3).fit(frame)
    before = model.predict(frame)
    with pytest.raises(ValueError, match="distinct"):
        model.fit(np.ones((5, 7)))
    np.testing.assert_array_equal(model.predict(frame), before)


def test_nullable_and_masked_cells_are_missing(frame):
    frame.iloc[3, 0] = np.nan
    expected = GaussianMixture(3).fit(frame).means_
    for X in (frame.convert_dtypes(), np.ma.masked_equal(frame.fillna(-99).to_numpy(), -99)):
        np.testing.assert_array_equal(GaussianMixture(3).fit(X).means_, expected)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
def test_the_callers_arrays_are_never_written(dtype):
    X, weights = (groups(sizes=1000)[0] * 20).astype(dtype), np.full(3000, 0.25)
    X.flags.writeable = weights.flags.writeable = False
    before, model = X.copy(), GaussianMixture(3).fit(X, sample_weight=weights)
    np.testing.assert_allclose(model.score_samples(X), model.score_samples(X.astype(float)))
    np.testing.assert_array_equal(X, before)


def test_fractional_weights_count_as_kishs_sample_size():
    X, weights = groups()[0], np.random.default_rng(0).dirichlet(np.ones(450))
    model = GaussianMixture(1).fit(X, sample_weight=weights)
    assert model.n_rows_ == pytest.approx(1 / (weights @ weights))
    np.testing.assert_allclose(model.covariances_[0], np.cov(X.T, aweights=weights, bias=True))
    assert model.log_likelihood_ == pytest.approx(model.n_rows_ * weights @ model.score_samples(X))


@pytest.mark.parametrize("kind", KINDS)
def test_from_parameters_infers_the_type(kind):
    X = groups()[0]
    fitted = GaussianMixture(3, covariance_type=kind).fit(X)
    built = GaussianMixture.from_parameters(fitted.weights_, fitted.means_, fitted.covariances_)
    assert built.covariance_type == kind
    assert built.bic(X) == fitted.bic(X)


def test_from_parameters_in_one_column_and_its_errors():
    model = GaussianMixture.from_parameters([0.25, 0.75], [0, 4], [1, 9])
    expected = 0.25 * stats.norm.pdf(1) + 0.75 * stats.norm.pdf(1, 4, 3)
    assert np.exp(model.score([[1.0]])) == pytest.approx(expected)
    np.testing.assert_allclose(model.mahalanobis([[1.0]]), [[1, 1]])
    for arguments, words in [
        (([0.5, 0.6], [0, 4], [1, 9]), "sum to 1"),
        (([0.5, 0.5], [0, 4], [1, -9]), "positive definite"),
        (([0.5, 0.5], np.eye(2), np.eye(2) + 1), "tied or diag"),
    ]:
        with pytest.raises(ValueError, match=words):
            GaussianMixture.from_parameters(*arguments)


def test_samples_are_shuffled_fresh_and_seeded(frame):
    model, twin = (GaussianMixture(3).fit(frame) for _ in range(2))
    (first, labels), (second, _) = model.sample(900), model.sample(900)
    assert np.mean(labels[1:] != labels[:-1]) > 0.6
    assert not np.isin(first, second).any()
    np.testing.assert_array_equal(twin.sample(900)[0], first)


def test_an_empty_component_restarts():
    model = GaussianMixture(
        3,
        weights_init=np.ones(3) / 3,
        means_init=[[0, 0], [8, 6], [1e6, 1e6]],
        precisions_init=np.tile(np.eye(2), (3, 1, 1)),
    )
    means = model.fit(groups()[0]).means_
    np.testing.assert_allclose(means[means[:, 0].argsort()], CORNERS, atol=0.25)


def test_a_singular_fit_without_regularisation_says_what_to_do():
    with pytest.raises(ValueError, match="reg_covar"):
        GaussianMixture(2, reg_covar=0).fit(np.c_[np.arange(50.0), np.zeros(50)])


def test_max_iter_bounds_the_search_and_warns():
    with pytest.warns(ConvergenceWarning, match="2 steps"):
        assert GaussianMixture(3, max_iter=2).fit(groups(widths=4)[0]).n_iter_ == 2


def test_only_verbose_prints(frame, capsys):
    GaussianMixture(3).fit(frame)
    assert "Searching" not in capsys.readouterr().err
    GaussianMixture(3, verbose=True).fit(frame)
    printed = capsys.readouterr()
    assert "Searching" in printed.err
    assert not printed.out


def test_log_columns_give_a_log_normal():
    X = np.exp(groups([[0.0], [3.0]], 500, 0.4)[0])
    model, plain = GaussianMixture(2, log_columns=[0]).fit(X), GaussianMixture(2).fit(np.log(X))
    laws = zip(plain.weights_, plain.means_[:, 0], plain.spreads_[:, 0], strict=True)
    expected = np.log(sum(w * stats.lognorm.pdf(X[:, 0], s, scale=np.exp(m)) for w, m, s in laws))
    np.testing.assert_allclose(model.score_samples(X), expected)
    assert model.log_likelihood_ == pytest.approx(expected.sum())
    assert model.sample(500)[0].min() > 0
    with pytest.raises(ValueError, match="-1 in column 0"):
        model.predict([[-1.0]])
    assert np.isfinite(GaussianMixture(2, log_columns=[0]).fit(np.r_[X, [[0.0]]]).score([[0.0]]))


def test_a_series_is_one_column(frame):
    mass = frame.mass.mask(frame.index == 3)
    model, framed = GaussianMixture(2).fit(mass), GaussianMixture(2).fit(mass.to_frame())
    np.testing.assert_array_equal(model.score_samples(mass), framed.score_samples(mass.to_frame()))
    assert list(model.feature_names_in_) == ["mass"]
    pd.testing.assert_series_equal(model.impute(mass), framed.impute(mass.to_frame()).mass)
    assert model.bic_ == pytest.approx(model.bic(mass))


def test_an_option_too_large_for_a_float_is_refused(frame):
    with pytest.raises(ValueError, match="max_iter must be"):
        GaussianMixture(max_iter=10**400).fit(frame)


@pytest.mark.parametrize(("terminal", "verbose", "seen"), [(1, 0, 1), (0, 0, 0), (1, -1, 0)])
def test_a_slow_fit_shows_a_status_line_to_a_person(frame, monkeypatch, terminal, verbose, seen):
    class Screen(io.StringIO):
        def isatty(self):
            return bool(terminal)

        def write(self, text):
            written.set()
            return super().write(text)

    def slow(*arguments, **options):
        written.wait(10 if seen else 0.2)
        return explore(*arguments, **options)

    written, explore = threading.Event(), Search.explore
    GaussianMixture(3).fit(frame)  # so that nothing is left to compile
    monkeypatch.setattr(sys, "stderr", screen := Screen())
    monkeypatch.setattr(progress, "PATIENCE", 0.0)
    monkeypatch.setattr(Search, "explore", slow)
    GaussianMixture(3, verbose=verbose).fit(frame)
    assert screen.getvalue().startswith("\rgaussmix: ") == seen
    assert not screen.getvalue() or screen.getvalue().endswith(" \r")

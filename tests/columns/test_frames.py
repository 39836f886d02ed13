"""Frames of pandas and other libraries keep their types, their names and their order."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from table_helpers import printed

import gaussmix

N = 200
RNG = np.random.default_rng(3)
GROUP = np.arange(N) % 2
X = pd.DataFrame({"a": RNG.normal(7 * GROUP), "b": RNG.normal(50, 9, N)})
LISTS = {"a": X.a.tolist(), "n": [None, *(3 * GROUP[1:] + RNG.integers(3, size=N - 1)).tolist()]}
LISTS["side"] = [None, *np.where(GROUP[1:], "right", "left").tolist()]


@pytest.mark.parametrize("lowest", [0, 1, 10])
def test_an_ordered_categorical_of_numbers_is_a_rating(lowest):
    plain = X.assign(q=lowest + 2 * GROUP + RNG.integers(3, size=N))
    typed = gaussmix.TableMixture(2).fit(plain.assign(q=pd.Categorical(plain.q, ordered=True)))
    told = gaussmix.TableMixture(2, kinds={"q": "rating"}).fit(plain)
    assert typed.log_likelihood_ == pytest.approx(told.log_likelihood_)


def test_bands_stay_the_same_bands():
    banded = X.assign(band=pd.cut(X.b, [0, 45, 55, 100]).mask(X.index < 12))
    filled = gaussmix.TableMixture(1).fit(banded).impute(banded)
    assert filled.band.dtype == banded.band.dtype and filled.band.notna().all()


def test_an_enum_has_no_order():
    pl = pytest.importorskip("polars")
    words = RNG.choice(["oak", "ash", "elm"], N)
    frame = pl.DataFrame({"tree": pl.Series(words, dtype=pl.Enum(["oak", "ash", "elm"])), "a": X.a})
    assert gaussmix.TableMixture(1).fit(frame).kinds_["tree"] == "category"


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_impute_returns_the_same_kind_of_frame(library):
    frame = (
        pa.table(LISTS) if library == "pyarrow" else pytest.importorskip(library).DataFrame(LISTS)
    )
    filled = gaussmix.TableMixture(2).fit(frame).impute(frame)
    assert type(filled) is type(frame) and filled.schema == frame.schema
    first, *rest = pa.table(filled).to_pylist()
    assert first["side"] == "left" and first["n"] in range(3)
    assert rest == pa.table(LISTS).to_pylist()[1:]


def test_polars_works_without_pyarrow():
    pytest.importorskip("polars")
    program = (
        "import sys; sys.modules['pyarrow'] = None; import gaussmix, polars;"
        f"X = polars.DataFrame({LISTS}); gaussmix.TableMixture(1).fit(X).impute(X)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_columns_go_by_name_and_an_array_by_position():
    numbered = X.set_axis([1, 0], axis=1)
    model = gaussmix.TableMixture(2).fit(numbered)
    for same in numbered[[0, 1]], numbered.to_numpy():
        assert_allclose(model.score_samples(same), model.score_samples(numbered))


def test_covariates_in_a_pipeline():
    pipeline = make_pipeline(FunctionTransformer(), gaussmix.TableMixture(2, covariates=["b"]))
    assert pd.crosstab(pipeline.fit(X).predict(X), GROUP).max().sum() == N


def test_a_regression_with_categories_and_a_code_matches_least_squares():
    site, dosed = RNG.choice(["north", "south", "west"], N), RNG.integers(2, size=N)
    y = RNG.normal(0.5 * X.b + 3 * (site == "west") - 2 * dosed)
    given = pd.DataFrame({"y": X.b.mask(X.index < 20, -999), "site": site, "dosed": dosed})
    model = gaussmix.RegressionMixture(1).fit(given, y)
    design = np.c_[X.b, pd.get_dummies(site), dosed][20:].astype(float)
    assert model.n_features_in_ == 3
    assert_allclose(model.predict(given[20:]), design @ np.linalg.lstsq(design, y[20:])[0], 1e-3)


def test_a_classifier_takes_a_code_as_a_blank():
    coded, blank = (X.assign(a=X.a.mask(X.index < 20, cell)) for cell in (-999, np.nan))
    found = [gaussmix.MixtureClassifier(1).fit(S, GROUP).predict_proba(S) for S in (coded, blank)]
    assert_allclose(*found)


def test_known_classes_have_one_spelling(tmp_path):
    X.assign(side=np.resize(["Left", "Right", "LEFT", "right "], N)).to_csv(tmp_path / "t.csv")
    printed("fit", tmp_path / "t.csv", "--known", "side", "-o", tmp_path / "out", "--no-report")
    assert pd.read_csv(tmp_path / "out/labels.csv").cluster_name.nunique() == 2


def test_a_regression_fills_its_response_and_no_predictor():
    whole = X.assign(y=2 * X.b + RNG.normal(0, 0.01, N))
    gappy = whole.assign(y=whole.y.mask(X.index < 5), a=X.a.mask(X.index == 9))
    filled = gaussmix.RegressionMixture(1).fit(whole).impute(gappy)
    assert_allclose(filled.y, whole.y, atol=0.05)
    assert filled.a.isna().sum() == 1


def test_the_pool_of_rare_levels_fills_no_cell():
    rare = [f"own words {i}" for i in range(N // 2 - 30)]
    frame = X.assign(why=None)
    frame.loc[GROUP == 0, "why"] = [None] * 10 + ["cost"] * 20 + rare
    frame.loc[GROUP == 1, "why"] = "time"
    assert {*gaussmix.TableMixture(2).fit(frame).impute(frame).why[:20:2]} == {"cost"}


def test_a_lopsided_amount_is_judged_by_its_logarithm():
    frame = X.assign(bytes=RNG.lognormal(8, 1.5, N))
    new = frame[:3].assign(bytes=np.exp([8, 11, 1]))
    assert gaussmix.MixtureAnomalyDetector(0.01).fit(frame).predict(new).tolist() == [1, 1, -1]


def test_a_wide_table_has_codes_too():
    wide = pd.DataFrame(RNG.normal(10 + GROUP[:, None], 1, (N, 60))).add_prefix("gene")
    model = gaussmix.MixtureClustering(2).fit(wide.assign(gene7=wide.gene7.mask(X.index < 30, -99)))
    assert model.mixture_.missing_codes_ == {"gene7": [-99]}
    assert pd.crosstab(model.labels_, GROUP).max().sum() == N

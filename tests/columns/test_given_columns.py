"""Predictors, covariates and outcomes are read as any column is, and arrays get no guess."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from table_helpers import ROOT, summary

import gaussmix
from gaussmix import RegressionMixture, TableMixture

N = 300
RNG = np.random.default_rng(8)
GROUP, AGE = np.arange(N) % 2, RNG.uniform(20, 80, N).round()
X = pd.DataFrame({"age": AGE, "site": RNG.choice(["Leeds", "York", "Hull"], N)})
Y = RNG.normal(100 + (7 * GROUP - 2) * AGE + 40 * (X.site == "York"), 10)
SIZES = pd.DataFrame(RNG.normal(6 * GROUP[:, None], 1, (N, 2)), columns=["a", "b"])


@pytest.mark.parametrize("role", ["--response cost", "--covariates age"])
def test_a_blank_loses_one_row_and_not_the_report(role, tmp_path):
    table = SIZES.assign(age=X.age.mask(X.index == 3), cost=Y)
    table.to_csv(tmp_path / "t.csv", index=False)
    said = summary("fit", tmp_path / "t.csv", "-k", 2, "-o", tmp_path / "out", *role.split())
    assert said["table_notes"] == ["Left 1 row out of the fit, for lack of age."]


def test_a_mostly_blank_predictor_costs_no_rows():
    why = np.where(X.index < 40, RNG.choice(["moved", "price"], N), None)
    model = RegressionMixture(1).fit(X.assign(why=why), Y)
    assert (model.n_rows_, model.left_out_) == (N, {"why": "mostly blank"})


def test_an_array_has_no_codes_and_a_frame_names_its_own():
    rows = np.c_[AGE, np.where(GROUP, -999, AGE**2)]
    assert RegressionMixture(1).fit(rows, Y).n_rows_ == N
    model = gaussmix.MixtureClassifier(1).fit(pd.DataFrame(rows, columns=["a", "b"]), AGE > 50)
    assert model.missing_codes_ == {"b": [-999]}


@pytest.mark.filterwarnings("ignore:.*never saw")
def test_a_new_level_gets_the_mean_effect():
    model = RegressionMixture(1).fit(X, Y)
    assert model.predict(X[:1].assign(site="Bath")) == pytest.approx(
        model.predict(X.assign(age=AGE[0])).mean()
    )


def test_a_response_under_another_name_is_not_ignored():
    with pytest.raises(ValueError, match="lacks the model's response"):
        RegressionMixture(1).fit(X, Y).score(X.assign(cost=Y))


def test_a_regression_without_names_goes_by_position():
    rows = np.c_[AGE, SIZES.a, Y]
    years, model = pd.DataFrame(rows, columns=[2020, 2021, 2022]), RegressionMixture(1).fit(rows)
    for other in RegressionMixture(1).fit(years), RegressionMixture(1).fit(years.iloc[:, :2], Y):
        assert other.bic(years) == pytest.approx(model.bic(years))
        assert_allclose(other.predict(years.iloc[:, :2]), model.predict(rows[:, :2]))
    assert RegressionMixture(1, response="x0").fit(rows).response_ == 0


def test_a_regression_takes_truth_values_and_has_a_distribution():
    model = RegressionMixture(1).fit(X[["age"]], AGE > 50)
    assert model.coef_[0, 0] == pytest.approx(np.polyfit(AGE, AGE > 50, 1)[0], rel=1e-3)
    assert [*model.distribution_.columns] == ["age", "y"]


def test_a_resample_may_lack_a_small_level():
    whole = X.assign(site=X.site.mask(X.index < 2, "Bath"), cost=Y)
    errors = gaussmix.bootstrap(RegressionMixture(2).fit(whole), whole, 30).standard_errors
    assert (errors.weights < 0.06).all()


def test_covariates_keep_their_order_and_one_rare_answer_stops_nothing():
    table = SIZES.join(X.assign(site=X.site.mask(X.index == 0, "Bath")))
    model = TableMixture(2, warm_start=True).fit(table)
    terms = model.set_params(covariates=["site", "age"]).fit(table).coefficients_.term
    assert [term[:3] for term in terms] == ["int", "sit", "sit", "sit", "age"]


def test_an_outcome_of_category_codes_is_not_averaged():
    arm = pd.Series(pd.Categorical(np.where(GROUP, RNG.choice([1, 3], N), 2)), name="arm")
    tests = gaussmix.compare_outcomes(TableMixture(2).fit(SIZES), SIZES, arm).tests
    assert tests.dof[0] == 2 and tests.p_value[0] < 1e-9


def test_an_index_of_keys_is_not_shown():
    keyed = SIZES.set_axis(700_001 + 10 * np.arange(N))
    page = gaussmix.report(TableMixture(2).fit(keyed), keyed, findings=False).html
    assert not any(f">{key}<" in page for key in keyed.index)


def test_a_model_of_version_2_still_takes_na_as_missing():
    model = gaussmix.load(ROOT / "tests/saved/detector-v2.json")
    scores = model.score_samples(pd.DataFrame({"spend": 100.0, "channel": ["Na", None]}))
    assert scores[0] == scores[1]

"""Each kind's fit and likelihood, against SciPy and closed forms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn.metrics import adjusted_rand_score

from gaussmix import GaussianMixture, TableMixture
from gaussmix.data.block import Block
from gaussmix.model.parts.censored import SIDES, Censored
from gaussmix.model.parts.elliptical import Ellipsoids


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def one(values, kind, k=1, **options):
    return TableMixture(k, kinds={"x": kind}, **options).fit(pd.DataFrame({"x": values}))


def density(model, values):
    return np.exp(model.score_samples(pd.DataFrame({"x": values})))


def test_the_published_latent_classes_of_role_conflict():
    """Stouffer and Toby's (1951) 216 answers, whose two classes are in Goodman (1974)."""
    counts = [42, 23, 6, 25, 6, 24, 7, 38, 1, 4, 1, 6, 2, 9, 2, 20]
    X = pd.DataFrame(list(np.ndindex(2, 2, 2, 2)), columns=list("ABCD"))
    model = TableMixture(2, smoothing=0).fit(X, sample_weight=counts)
    assert model.log_likelihood_ == pytest.approx(-504.468, abs=0.001)
    assert model.n_parameters_ == 9
    assert_allclose(np.sort(model.weights_), [0.279, 0.721], atol=0.001)


def test_latent_classes_with_blanks_reach_a_direct_optimum(rng):
    truth = rng.random(400) < 0.4
    cells = (rng.random((400, 5)) < np.where(truth[:, None], 0.8, 0.25)) * 1.0
    cells[rng.random(cells.shape) < 0.2] = np.nan

    def deviance(logits):
        chances = special.expit(logits[1:]).reshape(2, 1, 5)
        each = np.nansum(stats.bernoulli.logpmf(cells, chances), axis=2)
        return -special.logsumexp(each.T + special.log_softmax([0, logits[0]]), axis=1).sum()

    best = optimize.minimize(deviance, np.r_[0, [1] * 5, [-1] * 5])
    model = TableMixture(2, smoothing=0).fit(cells)
    assert model.log_likelihood_ == pytest.approx(-best.fun, abs=1e-3)


def test_smoothing_adds_rows_spread_as_the_table_is_and_stays_out_of_the_likelihood():
    X = pd.DataFrame({name: ["a"] * 30 + ["b"] * 10 for name in "pqrstuvw"})
    model = TableMixture(2, smoothing=4).fit(X)
    assert_allclose(model.probabilities_["p"]["a"], [33 / 34, 3 / 14], atol=1e-4)
    assert model.log_likelihood_ == pytest.approx(model.score_samples(X).sum())


def test_a_count_is_the_likeliest_negative_binomial(rng):
    x = rng.negative_binomial(1.5, 0.2, 2000)
    best = optimize.minimize_scalar(
        lambda size: -stats.nbinom.logpmf(x, size, size / (size + x.mean())).sum(), bounds=(0.1, 9)
    )
    model = one(x, "count")
    assert model.log_likelihood_ == pytest.approx(-best.fun, abs=1e-3)
    assert density(model, np.arange(2000)).sum() == pytest.approx(1)
    assert (np.diff(density(model, x.max() + np.array([1, 10, 100]))) < 0).all()


def test_a_count_narrows_onto_no_inner_value_and_a_rating_is_free_to(rng):
    x = np.r_[np.full(300, 3), rng.integers(7, size=300)]
    X = pd.DataFrame({"x": x, "y": rng.normal(np.arange(600) // 300 * 9)})
    assert TableMixture(2, kinds={"x": "count"}).fit(X).probabilities_["x"][3].max() < 0.96
    assert TableMixture(2, kinds={"x": "rating"}).fit(X).probabilities_["x"][3].max() > 0.99


def test_a_rating_keeps_each_groups_mean_and_spread(rng):
    x = np.r_[
        rng.choice(7, 500, p=[0.3, 0.1, 0.05, 0.1, 0.05, 0.1, 0.3]), rng.binomial(6, 0.7, 500)
    ]
    X = pd.DataFrame({"y": rng.normal(np.arange(1000) // 500 * 20), "x": x})
    table = TableMixture(2, smoothing=0).fit(X).probabilities_["x"].to_numpy()
    for power in 1, 2:
        assert_allclose(table @ np.arange(7) ** power, (x.reshape(2, -1) ** power).mean(axis=1))


def test_an_amount_with_zeros_is_a_point_mass_and_a_lognormal(rng):
    x = rng.lognormal(3, 1, 1000) * (rng.random(1000) < 0.7)
    model, logs, zero = one(x, "auto"), np.log(x[x > 0]), (x == 0).mean()
    law = stats.lognorm(logs.std(), scale=np.exp(logs.mean()))
    assert model.scale_names_ == ["log(x)"]
    assert_allclose(density(model, [0, 5.0]), [zero, (1 - zero) * law.pdf(5)], rtol=1e-4)
    assert model.cdf("x", 50) == pytest.approx(zero + (1 - zero) * law.cdf(50), rel=1e-4)
    assert 0 <= density(model, [-40.0]) < 1e-20


@pytest.mark.parametrize(("power", "name"), [(0, "log(x)"), (0.5, "sqrt(x)"), (1, "x")])
def test_the_power_is_that_within_the_groups(power, name, rng):
    z = np.r_[rng.normal(4, 1, 1800), rng.normal(16, 3, 200)]
    assert one(
        special.inv_boxcox(z / 3, power) if power == 0 else z ** (1 / power), "amount", 2
    ).scale_names_ == [name]


def test_an_amount_stays_correlated_with_a_measurement(rng):
    z = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 3000)
    X = pd.DataFrame({"age": 40 + z[:, 0], "pay": np.exp(z[:, 1]) * (rng.random(3000) < 0.5)})
    assert TableMixture().fit(X).covariances_[0, 0, 1] == pytest.approx(0.8, abs=0.06)


def test_a_shares_masses_and_density_sum_to_one(rng):
    x = np.r_[np.zeros(100), np.ones(50), special.expit(rng.normal(1, 1.5, 850))]
    model = one(x, "auto")
    assert_allclose(density(model, [0, 1]), [0.1, 0.05])
    assert density(model, np.arange(0.5, 20_000) / 20_000).mean() == pytest.approx(0.85, abs=1e-3)


def test_rare_levels_share_one_probability_by_their_counts():
    model = one(["a"] * 9000 + ["b"] * 984 + ["c"] * 9 + ["d"] * 5 + ["e", "g"], "auto")
    assert model.schema_.columns[0].rare == (2, 3, 4)
    assert_allclose(density(model, list("abcde")), np.array([9000, 984, 9, 5, 2]) / 10_000)
    assert set(model.sample(100_000)[0]["x"]) == {*"abcd", "(other)"}


def test_censored_cells_give_scipys_estimates(rng):
    x = rng.normal(10, 3, 500).round(3)
    below, above = x < 8, x > 14
    cells = np.where(below, "<8", np.where(above, "> 14", x.astype(str)))
    data = stats.CensoredData(x[~below & ~above], left=[8] * below.sum(), right=[14] * above.sum())
    model = one(cells, "measurement")
    assert_allclose([model.means_[0, 0], model.spreads_[0, 0]], stats.norm.fit(data), atol=2e-3)
    law = stats.norm(model.means_[0, 0], model.spreads_[0, 0])
    assert_allclose(density(model, ["<= 7", "≥9", "9"]), [law.cdf(7), law.sf(9), law.pdf(9)])


def test_censored_cells_far_into_both_tails(rng):
    limits = np.r_[-np.geomspace(200, 0.01, 40), np.geomspace(0.01, 200, 40)][:, None]
    part, law = Censored("diag"), Ellipsoids(np.zeros((1, 1)), np.ones((1, 1)))
    block = Block(limits, extras={SIDES: np.ones(limits.shape)})
    assert_allclose(part.log_density(law, block), stats.norm.logsf(limits), 1e-12, 1e-13)
    hazards = np.sqrt(2 / np.pi) / special.erfcx(limits.clip(-30) / np.sqrt(2))
    assert_allclose(part.known_cells(law, 0, block), hazards, 1e-11, 1e-13)
    squares = part.stats(law, block, np.eye(len(limits))[:, [45]])[0, -1]
    assert squares == pytest.approx(stats.truncnorm(limits[45, 0], np.inf).moment(2))


def test_a_censored_row_does_not_depend_on_the_rows_beside_it(rng):
    roots, sides = rng.normal(size=(2, 6, 9)), rng.choice([0, 0, 1, -1], (70, 6))
    law, rows = Ellipsoids(rng.normal(size=(2, 6)), roots @ roots.mT), rng.normal(size=(70, 6))
    rows[(rng.random(rows.shape) < 0.2) & (sides == 0)] = np.nan
    part, block = Censored("full"), Block(rows, gaps=True, extras={SIDES: sides})
    alone = np.vstack([part.log_density(law, block[[i]]) for i in range(len(rows))])
    assert_allclose(part.log_density(law, block), alone, 1e-10)


def test_censored_cells_in_correlated_columns(rng):
    covariance = [[1, 0.7, 0.5], [0.7, 1, 0.3], [0.5, 0.3, 1]]
    z = rng.multivariate_normal(np.zeros(3), covariance, 4000)
    X = pd.DataFrame(z, columns=list("abc")).astype(object)
    X.loc[z[:, 0] < 0, "a"], X.loc[z[:, 1] < -0.3, "b"] = "<0", "<-0.3"
    X.loc[::5, "c"] = None
    model = TableMixture(covariance_type="full").fit(X)
    assert_allclose(model.covariances_[0], covariance, atol=0.07)
    assert_allclose(model.means_[0], 0, atol=0.06)
    law = stats.multivariate_normal(model.means_[0, :2], model.covariances_[0, :2, :2])
    both = pd.DataFrame({"a": ["<0"], "b": ["<-0.3"], "c": [None]})
    assert np.exp(model.score_samples(both)[0]) == pytest.approx(law.cdf([0, -0.3]), rel=0.02)


def test_a_model_of_plain_numbers_takes_censored_cells_later(rng):
    model = one(rng.normal(size=200), "measurement")
    assert density(model, ["<0.5"]) == pytest.approx(model.cdf("x", 0.5))


def test_plain_measurements_are_fitted_as_by_gaussian_mixture(rng):
    X = rng.normal(size=(300, 3)) + 4 * rng.integers(2, size=(300, 1))
    ours, theirs = TableMixture(2).fit(X), GaussianMixture(2, covariance_type="auto").fit(X)
    assert_allclose(ours.score_samples(X), theirs.score_samples(X))
    assert ours.bic_ == pytest.approx(theirs.bic_)


def test_a_copied_column_beside_a_category_changes_no_label(rng):
    truth = rng.integers(2, size=300)
    X = pd.DataFrame(rng.normal(size=(300, 2)) + 2.0 * truth[:, None], columns=["cm", "kg"])
    X["club"] = np.where(rng.random(300) < 0.2 + 0.6 * truth, "in", "out")
    plain = TableMixture(2, covariance_type="full").fit_predict(X)
    copied = TableMixture(2, covariance_type="full").fit_predict(X.assign(inch=X["cm"] / 2.54))
    assert adjusted_rand_score(plain, copied) == 1


@pytest.mark.parametrize("code", ["full", "diag"])
@pytest.mark.parametrize("share", [0.05, 0.5])
def test_censored_sums_are_those_of_the_rows_alone(code, share, rng):
    roots, sides = rng.normal(size=(2, 4, 9)), -1 * (rng.random((50, 4)) < share)
    covariances = roots @ roots.mT if code == "full" else (roots**2).sum(axis=2)
    law, rows = Ellipsoids(rng.normal(size=(2, 4)), covariances), rng.normal(size=(50, 4))
    rows[(rng.random(rows.shape) < 0.2) & (sides == 0)] = np.nan
    block = Block(rows, rng.uniform(0.5, 2, 50), gaps=True, extras={SIDES: sides})
    part, resp = Censored(code, floor=np.full((2, 4), 1e-9)), rng.dirichlet([1, 1], 50)
    alone = sum(part.stats(law, block[[i]], resp[[i]]) for i in range(50))
    found, expected = (part.maximize(law, own) for own in (part.stats(law, block, resp), alone))
    assert_allclose(found.means, expected.means, 1e-10)
    assert_allclose(found.covariances, expected.covariances, 1e-10)

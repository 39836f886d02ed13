"""`MixtureAnomalyDetector`: ranking, calibration and reasons."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from gaussmix import Mixture, MixtureAnomalyDetector, load
from gaussmix.anomalies.counting import quantiles
from gaussmix.anomalies.ensemble import Member
from gaussmix.data.block import Block

SHAPE = 0.9 ** np.abs(np.subtract.outer(range(6), range(6)))
ORDINARY = Mixture([5, 3, 2], np.outer([0, 6, -6], [1, -1] * 3), [SHAPE, SHAPE / 2, np.eye(6) / 4])


@pytest.fixture(scope="module")
def detector():
    return MixtureAnomalyDetector(0.01).fit(ORDINARY.rvs(2000, 0))


@parametrize_with_checks([MixtureAnomalyDetector(), MixtureAnomalyDetector(novelty=False)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_beats_isolation_forest_on_contaminated_rows():
    rng, X, odd = np.random.default_rng(0), ORDINARY.rvs(1500, 0), np.arange(1500) < 90
    X[:60] += rng.normal(size=(60, 6))
    X[60:90] = rng.normal(7, 0.1, (30, 6))  # a clump that one mixture would give a component
    ours = MixtureAnomalyDetector(novelty=False).fit(X).training_scores_
    forest = IsolationForest(random_state=0).fit(X).score_samples(X)
    assert roc_auc_score(odd, -ours) > max(roc_auc_score(odd, -forest), 0.95)


@pytest.mark.parametrize(
    ("rule", "related", "missing"),
    [
        (lambda X: X[:, 1:4].sum(axis=1), 4, 0),
        (lambda X: X[:, 1], 2, 0.05),
        (lambda X: X[:, 1] ** 2, 2, 0),
    ],
    ids=["a total", "a copy, among gaps", "a curve"],
)
def test_ordinary_cells_that_break_a_relation_are_flagged(rule, related, missing):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (3000, 6))
    X[:, 0] = rule(X) + rng.normal(0, 0.05, len(X))
    X[::50, 0] = np.roll(X[::50, 0], 1)  # another row's cell, in the training rows too
    broken = np.abs(X[:, 0] - rule(X)) > 0.6
    X[:, 2:][rng.random((len(X), 4)) < missing] = np.nan
    detector, X, broken = MixtureAnomalyDetector().fit(X[:1000]), X[1000:], broken[1000:]
    flagged = detector.predict(X) == -1
    assert flagged[broken].mean() > 0.9 and flagged[~broken].mean() < 0.06
    assert np.mean(np.nanargmax(np.abs(detector.explain(X[broken])), axis=1) < related) > 0.9


def directions(rng, n, d):
    rows = rng.normal(size=(n, d))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def alarms(detector, X):
    return np.mean(detector.predict(X) == -1)


@pytest.mark.parametrize(
    ("d", "shares", "apart", "missing"),
    [
        (1, [0.08], 16, 0),
        (2, [0.03], 16, 0),
        (2, [0.2], 16, 0),
        (3, [0.05, 0.1], 3000, 0),
        (6, [0.08], 16, 0.1),
        (8, [0.03] * 5, 16, 0),
        (20, [0.06], 20, 0),
    ],
)
def test_minority_modes_do_not_hide_far_rows(d, shares, apart, missing):
    rng, k = np.random.default_rng(0), len(shares)
    centres = np.vstack([np.zeros(d), apart * np.linalg.qr(rng.normal(size=(d, d)))[0][:k]])
    X = Mixture([1 - sum(shares), *shares], centres, [np.eye(d)] * (k + 1)).rvs(6000, 0)
    X = np.where(rng.random(X.shape) < missing, np.nan, X).reshape(-1, d)
    detector = MixtureAnomalyDetector(0.02).fit(X[:1500])
    assert alarms(detector, centres[1] / 2 + rng.normal(0, 0.3, (100, d))) > 0.95
    for centre in centres:
        assert alarms(detector, centre + 8 * directions(rng, 100, d)) > 0.95
    assert 0.008 < alarms(detector, X[1500:]) < 0.035


@pytest.mark.parametrize(
    ("columns", "share", "spread", "missing"),
    [(1, 0.02, 0, 0), (20, 0.02, 0, 0), (1, 0.08, 1, 0), (8, 0.03, 1, 0.1), (2, 0.2, 2, 0)],
    ids=["a flag", "many flags", "an amount", "amounts among gaps", "long tails"],
)
def test_mostly_zero_columns_do_not_hide_far_rows(columns, share, spread, missing):
    rng, shape = np.random.default_rng(0), (6000, columns)
    sparse = (rng.random(shape) < share) * rng.lognormal(3, spread, shape)
    sparse[rng.random(shape) < missing] = np.nan
    X = np.column_stack([rng.normal(size=(6000, 3)), sparse])
    detector, far = MixtureAnomalyDetector(0.02).fit(X[:1500]), X[-300:].copy()
    far[:, 0] = 8
    assert alarms(detector, far) > 0.95
    assert np.mean(np.nanargmax(np.abs(detector.explain(far)), axis=1) == 0) > 0.95
    assert 0.008 < alarms(detector, X[1500:]) < 0.035
    assert alarms(detector, [[0, 0, 0, *10 * np.nanmax(sparse, axis=0)]]) == 1


def test_a_total_of_a_mostly_zero_column_is_still_checked():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1600, 4))
    X[:, 2] = (rng.random(1600) < 0.2) * rng.exponential(size=1600)
    X[:, 0] = X[:, 1] + X[:, 2] + rng.normal(0, 0.05, 1600)
    assert alarms(MixtureAnomalyDetector().fit(X[100:]), X[:100] + np.eye(4)[0] * 0.6) > 0.95


def test_stray_rows_rank_below_a_minority_and_that_below_the_majority():
    X = np.random.default_rng(0).normal(size=(2000, 4))
    X[:20] *= 1e4
    X[20:40] += 6
    X[40:140] += 12
    order = np.argsort(MixtureAnomalyDetector(novelty=False).fit(X).training_scores_)
    assert set(order[:20]) == set(range(20)) and set(order[20:40]) == set(range(20, 40))
    assert set(order[:200]) >= set(range(140))


def test_quantiles_are_numpys_of_the_repeated_values():
    rng, shares = np.random.default_rng(0), np.linspace(0, 1, 41)
    values, counts = np.r_[rng.normal(size=30), np.nan], rng.integers(1, 5, 31)
    assert_allclose(
        quantiles(values, counts, shares), np.nanquantile(values.repeat(counts), shares)
    )


@pytest.mark.parametrize("novelty", [True, False])
def test_counts_are_repeats_and_zero_drops_a_row(novelty):
    rng, X = np.random.default_rng(0), ORDINARY.rvs(400, 0)
    counts = np.r_[150, rng.integers(0, 4, 399)]
    X[rng.random(X.shape) < 0.05] = np.nan
    X[counts == 0] *= 100
    weighted = MixtureAnomalyDetector(novelty=novelty).fit(X, sample_weight=counts)
    repeated = MixtureAnomalyDetector(novelty=novelty).fit(rng.permutation(X.repeat(counts, 0)))
    assert weighted.offset_ == pytest.approx(repeated.offset_)
    assert_allclose(weighted.training_scores_, repeated.score_samples(X))
    assert_allclose(weighted.p_values(X), repeated.p_values(X))


@pytest.mark.parametrize("n", [3000, 25_000])
def test_relative_weights_set_the_population_whatever_their_scale(n):
    """Rows from a wide Gaussian are weighted to stand for a standard one."""
    X = np.random.default_rng(0).normal(0, 2, (n, 2))
    weights = np.exp(-3 / 8 * (X**2).sum(axis=1))
    first, second = (
        MixtureAnomalyDetector().fit(X, sample_weight=weights * scale) for scale in (1e-6, 77.0)
    )
    new = np.random.default_rng(1).normal(size=(10_000, 2))
    assert_allclose(first.p_values(new), second.p_values(new), atol=1e-6)
    assert np.abs(first.p_values(new) - stats.chi2(2).sf((new**2).sum(axis=1))).mean() < 0.03
    assert 0.035 < alarms(first, new) < 0.065


def test_training_rows_are_ranked_by_their_share_of_the_weight():
    X, weights = ORDINARY.rvs(500, 0), np.random.default_rng(0).uniform(0.1, 1, 500)
    detector = MixtureAnomalyDetector(0.1, novelty=False)
    odd = detector.fit_predict(X, sample_weight=weights) == -1
    scores, shares = detector.training_scores_, weights / weights.sum()
    assert shares[odd].sum() == pytest.approx(0.1, abs=shares.max())
    assert_allclose(detector.p_values(X), (scores <= scores[:, None]) @ shares)


def test_copies_of_every_row_do_not_raise_false_alarms():
    X = np.random.default_rng(0).normal(size=(4300, 10))
    detector = MixtureAnomalyDetector().fit(X[:300], sample_weight=np.full(300, 1000))
    assert 0.02 < alarms(detector, X[300:]) < 0.08


def test_a_weighted_detector_is_saved_and_its_counts_are_checked(tmp_path):
    X, path = ORDINARY.rvs(200, 0), tmp_path / "model.json"
    detector = MixtureAnomalyDetector().fit(X, sample_weight=np.linspace(0, 1, 200))
    detector.save(path)
    assert_array_equal(load(path).p_values(3 * X), detector.p_values(3 * X))
    document = json.loads(path.read_text())
    document["fitted"]["reference_counts"][0] = -1
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="is damaged"):
        load(path)


def test_rows_without_weight_do_not_count_as_data():
    with pytest.raises(ValueError, match="at least 5 rows"):
        MixtureAnomalyDetector().fit(np.eye(9), sample_weight=[1] * 4 + [0] * 5)
    with pytest.raises(ValueError, match="no values in column 1"):
        MixtureAnomalyDetector().fit([[1, np.nan]] * 8 + [[1, 2]], sample_weight=[1] * 8 + [0])


def test_p_values_of_new_rows_are_uniform_and_agree_with_predict(detector):
    X = ORDINARY.rvs(20_000, 1)
    p = detector.p_values(X)
    assert stats.kstest(p, "uniform").statistic < 0.05
    assert 0.005 < np.mean(p < 0.01) < 0.016
    assert_array_equal(detector.predict(X) == -1, p < 0.01)
    far = detector.p_values(np.outer([20, 1e3, 1e300], np.ones(6)))
    assert far[0] < 1 / 2001 and (np.diff(far) < 0).all()


@pytest.mark.parametrize("d", [20, 40])  # just enough rows for a sharp member, and too few
def test_few_rows_for_the_columns_do_not_raise_false_alarms(d):
    rng = np.random.default_rng(0)
    detector = MixtureAnomalyDetector(0.05).fit(rng.normal(size=(200, d)))
    assert 0.01 < np.mean(detector.predict(rng.normal(size=(4000, d))) == -1) < 0.08


def test_a_large_table_is_calibrated_on_the_rows_left_over():
    X = ORDINARY.rvs(25_000, 0)
    X[1:, 5] = np.nan
    new = ORDINARY.rvs(20_000, 1)
    new[:, 5] = np.nan
    assert 0.007 < np.mean(MixtureAnomalyDetector(0.01).fit(X).predict(new) == -1) < 0.013


def test_a_rate_finer_than_the_rows_resolve_is_extrapolated():
    detector, X = MixtureAnomalyDetector(1e-4).fit(ORDINARY.rvs(200, 0)), ORDINARY.rvs(5000, 1)
    X[:20] *= np.linspace(1, 10, 20)[:, None]
    assert_array_equal(detector.predict(X) == -1, detector.p_values(X) < 1e-4)
    assert detector.predict(X)[19] == -1 and (detector.predict(X)[20:] == -1).sum() <= 2


@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_gaps_make_a_row_neither_odd_nor_ordinary(scale):
    X = ORDINARY.rvs(6000, 0) * scale
    X[np.random.default_rng(0).random(X.shape) < 0.15] = np.nan
    p, absent = MixtureAnomalyDetector().fit(X[:1000]).p_values(X[1000:]), np.isnan(X[1000:]).sum(1)
    for count in range(3):
        assert 0.02 < np.mean(p[absent == count] < 0.05) < 0.09


def test_explain_points_to_the_altered_cell(detector):
    X, rows = ORDINARY.rvs(300, 2), np.arange(300)
    columns, signs = rows % 6, np.where(rows % 12 < 6, 1, -1)
    assert 0.7 < detector.explain(X).std() < 1.6
    X[rows, columns] += 3 * signs
    X[rows[::5], (columns[::5] + 3) % 6] = np.nan
    z = detector.explain(X)
    assert_array_equal(np.isnan(z), np.isnan(X))
    assert np.mean(np.nanargmax(np.abs(z), axis=1) == columns) > 0.9
    assert_array_equal(np.sign(z[rows, columns]), signs)


def test_a_members_z_scores_are_those_of_the_conditionals():
    row, one = np.array([0.5, np.nan, -1, 2, np.nan, 0]), Mixture([1], np.zeros((1, 6)), [SHAPE])
    z = Member(one._fitted).surprises(Block(row[None], gaps=True))
    for j in (0, 2, 3, 5):
        rest = one.condition({i: row[i] for i in range(6) if i != j})
        assert_allclose(z[0, j], (row[j] - rest.mean()) / rest.std())


def test_the_training_rows_are_judged_at_their_own_quantile():
    X, detector = ORDINARY.rvs(400, 0), MixtureAnomalyDetector(0.05, novelty=False)
    flagged = detector.fit_predict(X) == -1
    assert flagged.sum() == 20
    assert_array_equal(detector.p_values(X) <= 0.05, flagged)
    assert not hasattr(detector, "predict") and not hasattr(MixtureAnomalyDetector(), "fit_predict")


@settings(derandomize=True, deadline=None, max_examples=4)
@given(st.lists(st.integers(-8, 8), min_size=6, max_size=6), st.integers(1, 3))
def test_units_row_order_and_threads_change_nothing(powers, threads):
    X = ORDINARY.rvs(300, 0)
    moved = (X[::-1] + 100) * 10.0 ** np.array(powers)
    first, second = (
        MixtureAnomalyDetector().fit(X),
        MixtureAnomalyDetector(n_jobs=threads).fit(moved),
    )
    assert_allclose(second.decision_function(moved)[::-1], first.decision_function(X), atol=1e-6)


def test_constant_columns_sentinels_and_ties():
    X = np.column_stack([ORDINARY.rvs(300, 0), np.full(300, 7.0), np.arange(300) % 2])
    X[:3, 0] = 1e30
    detector = MixtureAnomalyDetector().fit(X)
    assert set(np.argsort(detector.training_scores_)[:3]) == {0, 1, 2}
    changed = X[[np.argmax(detector.training_scores_)]] + np.eye(8)[6]
    assert detector.predict(changed) == -1 and np.abs(detector.explain(changed)).argmax() == 6
    same = MixtureAnomalyDetector().fit(np.ones((50, 2)))
    assert_array_equal(same.predict([[1, 1], [1, 2]]), [1, -1])


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"contamination": 0.7}, np.eye(9), "at most 0.5"),
        ({"contamination": "auto"}, np.eye(9), "must be a number"),
        ({}, np.eye(3), "at least 5 rows"),
        ({}, [[1, np.nan]] * 9, "no values in column 1"),
        ({}, [[1, np.inf]] * 9, "infinity in column 1"),
    ],
)
def test_bad_input_is_named(options, X, message):
    with pytest.raises(ValueError, match=message):
        MixtureAnomalyDetector(**options).fit(X)

"""Tables whose groups are plain, or that plainly have none, as people record them."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.mixture import GaussianMixture
from table_helpers import ROOT, printed

import gaussmix
from gaussmix import MixtureClustering
from gaussmix.columns.points import prepare
from gaussmix.data.schema import Schema
from gaussmix.grouping import choice, score


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def three(rng, n=600):
    truth = rng.integers(3, size=n)
    return pd.DataFrame(rng.normal(20 + 6 * np.eye(3)[truth]), columns=[*"abc"]).round(2), truth


@pytest.mark.parametrize("seed", range(5))
def test_overlapping_gaussians_get_the_plain_em_fit(seed):
    rng, truth = np.random.default_rng(seed), np.repeat([0, 1, 2], [500, 350, 250])
    X = rng.normal(
        np.array([[0, 0], [4.5, 1], [1, 5]])[truth], np.array([[1], [1.4], [0.7]])[truth]
    )
    model = MixtureClustering().fit(X)
    assert model.n_clusters_ == model.mixture_.n_components_ == 3
    kind = {"VVV": "full", "VVI": "diag"}[model.mixture_.fitted_.summary.covariance_type]
    peer = GaussianMixture(3, covariance_type=kind, tol=1e-9, max_iter=999, random_state=0).fit(X)
    order = np.argsort(-peer.weights_)
    assert_allclose(model.weights_, peer.weights_[order], atol=1e-3)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X)[:, order], atol=0.01)


def rounded_to_fives(rng):
    X = rng.normal([70, 165], [13, 10], (2000, 2)).round()
    return np.where(rng.random((2000, 1)) < 0.4, (X / 5).round() * 5, X)


def below_a_limit(rng):
    first, second = np.exp(rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 500)).T
    return pd.DataFrame({"a": ["<0.6" if v < 0.6 else f"{v:.2f}" for v in first], "b": second})


ONE_GROUP = {
    "whole years": lambda rng: (20 + rng.gamma(2, 9, (800, 1))).round(),
    "flat": lambda rng: rng.random((700, 1)),
    "rounded to fives": rounded_to_fives,
    "below a limit": below_a_limit,
    "one trait": lambda rng: (
        rng.normal(rng.normal(3, 1, (600, 1)), 0.8, (600, 10)).round().clip(1, 5)
    ),
    "a category": lambda rng: pd.DataFrame(
        {"x": rng.normal(size=400), "c": rng.choice([*"abc"], 400)}
    ),
    "a long tail": lambda rng: rng.lognormal(size=(60_000, 1)),
}


@pytest.mark.parametrize("name", ONE_GROUP)
def test_recording_makes_no_groups(name, rng):
    model = MixtureClustering().fit(ONE_GROUP[name](rng))
    assert model.n_clusters_ == 1
    assert 2 <= model.steadiest_ <= 6


def test_columns_that_say_nothing_are_named_and_stay_in_the_model(rng, tmp_path, monkeypatch):
    (sheet, truth), town = three(rng), rng.integers(6, size=600)
    sheet.insert(0, "all", sheet.sum(axis=1).round(2))
    sheet["town"], sheet["county"] = np.array([*"uvwxyz"])[town], np.array([*"PQR"])[town // 2]
    sheet["noise"] = rng.normal(size=600)
    model = MixtureClustering().fit(sheet)
    assert ari(truth, model.labels_) > 0.98
    reasons = {name: why.split()[0] for name, why in model.unused_columns_.items()}
    assert reasons == {"all": "worked", "town": "one", "county": "restating", "noise": "one"}
    assert [*model.sample(2)[0]] == [*sheet]
    monkeypatch.chdir(tmp_path)
    sheet.to_csv("t.csv", index=False)
    assert "(worked out from other columns): all" in printed("fit", "t.csv", "-o", "o")
    assert "No part in finding the groups" in (tmp_path / "o/report.html").read_text("utf-8")
    assert gaussmix.load("o/model.json").unused_columns_ == model.unused_columns_


def test_dummies_are_one_category(rng):
    sheet, truth = three(rng)
    sheet = sheet.join(pd.get_dummies(rng.choice([*"vwxyz"], 600), dtype=int))
    assert ari(truth, MixtureClustering().fit_predict(sheet)) > 0.98


def test_midnight_parts_no_group(rng):
    truth = rng.integers(2, size=500)
    sheet = pd.DataFrame({"hour": rng.normal(12 * truth, 1.4) % 24, "x": rng.normal(truth)})
    assert ari(truth, MixtureClustering().fit_predict(sheet)) > 0.98


def test_a_rare_group_survives_the_sample(rng):
    truth = np.r_[np.full(40, 2), rng.integers(2, size=80_000)]
    labels = MixtureClustering().fit_predict(rng.normal(12 * np.eye(4)[truth]))
    assert np.array_equal(labels == 2, truth == 2)


def test_a_wild_cell_is_in_no_cluster(rng, tmp_path, monkeypatch):
    sheet, truth = three(rng)
    sheet.loc[0, "a"] *= 100
    monkeypatch.chdir(tmp_path)
    sheet.to_csv("t.csv", index=False)
    assert "1 row could not come from any cluster" in printed("fit", "t.csv", "-o", "o")
    labels = pd.read_csv("o/labels.csv").cluster
    assert labels[0] == -1 and ari(truth[1:], labels[1:]) > 0.98


def test_slices_of_one_lump_are_even_and_called_unstable(rng, tmp_path, monkeypatch):
    X = rng.normal(size=(800, 4))
    sliced, plain = MixtureClustering(3).fit(X), MixtureClustering().fit(three(rng)[0])
    assert sliced.stability_.max() < 0.75 and plain.stability_.min() > 0.9
    assert sliced.weights_.min() > 0.1
    assert "were cut into 3 clusters." in gaussmix.report(sliced, X).html
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(X).add_prefix("x").to_csv("t.csv", index=False)
    assert "gives the steadiest" in printed("fit", "t.csv", "-o", "o", "--no-report")


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.floats(-4, 4), st.floats(-100, 100))
def test_the_points_depend_on_no_unit_or_origin(power, shift):
    rng, schema = np.random.default_rng(0), Schema.of_numbers("abc")
    X = np.c_[rounded_to_fives(rng), rng.lognormal(size=2000).clip(0.5).round(2)]
    first, second = (
        prepare(schema, x, np.random.default_rng(0)) for x in (X, (X + shift) * 10**power)
    )
    assert_allclose(first.even, second.even, atol=1e-5)


def test_the_weights_can_be_fitted_again(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "training")
    import fit_score

    asked = fit_score.questions([fit_score.simulated(number) for number in (0, 4, 20, 21, 26, 30)])
    weights, shipped = fit_score.fit(asked), json.loads(score.WEIGHTS.read_text())
    assert len(weights) == len(shipped) <= 15
    fitted, unfitted = (
        np.mean([fit_score.outcome(question, own) for question in asked.itertuples()])
        for own in (weights, 0 * weights)
    )
    assert fitted > unfitted


@pytest.mark.parametrize("n", [24, 200])
def test_uneven_weights_make_no_groups(n, rng):
    X = rng.normal(7 * (truth := np.arange(n) % 2)[:, None], size=(n, 2))
    for weights in rng.lognormal(0, 1.5, n), rng.integers(1, 10, n):
        assert ari(truth, MixtureClustering().fit_predict(X, sample_weight=weights)) == 1


def test_a_break_among_a_few_whole_numbers_parts_groups(rng):
    truth = rng.integers(2, size=400)
    X = np.c_[rng.integers(1, 4, 400) + 7 * truth, rng.normal(size=400)]
    assert ari(truth, MixtureClustering().fit_predict(X)) == 1


def test_equal_rows_stay_together_so_that_no_cluster_is_empty():
    X = np.repeat([1, 2, 3, 4, 5], [20, 40, 60, 40, 20])[:, None]
    assert len({*MixtureClustering(4).fit_predict(X)}) == 4


def test_the_tree_reaches_the_steadiest_count(rng):
    model = MixtureClustering().fit(rng.random((300, 1)))
    assert model.cut(model.steadiest_).n_clusters_ == model.steadiest_


def test_a_tiny_table_may_have_a_flag():
    sheet = pd.DataFrame({"x": [1.2, 3.4, 2.2, 9.1, 8.7], "f": [0, 1, 0, 1, 1]})
    assert len(MixtureClustering(2).fit_predict(sheet)) == 5


def test_a_detection_limit_hides_no_groups(rng):
    readings = rng.lognormal(4 * (truth := rng.integers(2, size=400)), 0.45)
    sheet = pd.DataFrame({"level": ["<0.8" if v < 0.8 else f"{v:.2f}" for v in readings]})
    assert ari(truth, MixtureClustering().fit_predict(sheet)) > 0.98


def test_rows_move_to_the_group_that_the_likely_candidates_put_them_with():
    truth = np.repeat([0, 1, 2], [60, 60, 5])
    astray = np.where(np.arange(125) < 6, 1, truth)
    merged, split = truth.clip(max=1), np.where(np.arange(125) % 2 * (truth == 0), 3, truth)
    found = choice._polished(astray, [astray, merged, split], np.array([0.3, 0.35, 0.35]))
    assert found.tolist() == truth.tolist()


def test_one_plain_group_is_stable(rng):
    model = MixtureClustering().fit(rng.normal(size=(300, 20)) @ rng.normal(size=(20, 20)))
    assert model.stability_.tolist() == [pytest.approx(1, abs=0.1)]


def test_a_cluster_that_the_model_gives_no_rows_is_not_called_stable():
    """Poisson components cannot keep such close counts apart."""
    counts = {"a": [2, 5, 3, 3, 1, 3, 2, 3], "b": [4, 2, 1, 2, 2, 2, 4, 2]}
    model = MixtureClustering(5, kinds=dict.fromkeys(counts, "count")).fit(pd.DataFrame(counts))
    assert ((model.stability_ > 0) == (np.bincount(model.labels_, minlength=5) > 0)).all()


@pytest.mark.parametrize("share", [0.7, 0.95])
def test_a_related_category_leaves_curved_groups_whole(rng, share):
    X, truth = make_moons(600, noise=0.06, random_state=1)
    kinds = np.where((rng.random(600) < share) == truth, "a", "b")
    labels = MixtureClustering().fit_predict(pd.DataFrame(X, columns=["x", "y"]).assign(kind=kinds))
    assert ari(truth, labels) > 0.98


@pytest.mark.parametrize("k", [3, 4, 5])
def test_segments_of_one_count_all_get_rows(k, rng):
    sheet = pd.DataFrame({"visits": rng.poisson(3, 500)})
    model = MixtureClustering(k).fit(sheet)
    assert np.bincount(model.labels_, minlength=k).min() > 10
    assert (model.sample(50)[0].visits % 1 == 0).all()


@pytest.mark.parametrize("skipped", [0.05, 0.2])
def test_amounts_that_are_zero_at_random_make_no_groups(skipped, rng):
    truth = rng.integers(2, size=500)
    amounts = np.exp(rng.normal(3 + 3 * truth[:, None] * [1, -1, 1, 0], 0.6)).round(2)
    labels = MixtureClustering().fit_predict(amounts * (rng.random((500, 4)) > skipped))
    assert labels.max() == 1 and ari(truth, labels) > 0.9


def test_zeros_that_go_together_are_a_group(rng):
    idle = rng.random(500) < 0.3
    amounts = np.exp(rng.normal(rng.normal(3, 0.5, (500, 1)), 0.4, (500, 4))).round(2)
    amounts[idle, :3] = 0
    assert ari(idle, MixtureClustering(2).fit_predict(amounts)) > 0.9


def test_curved_groups_stay_whole_in_columns_that_repeat_their_plane(rng):
    X, truth = make_moons(600, noise=0.06, random_state=0)
    X = np.c_[X, rng.normal(X @ [[1, 1, -2], [1, -1, 1]], 0.1)]
    assert ari(truth, MixtureClustering().fit_predict(X)) > 0.98


@pytest.mark.parametrize("means", [[[30, 25], [60, 45], [90, 65]], [[60, 40]] * 2])
def test_the_rows_that_spend_nothing_are_a_group(means, rng):
    """They may lie between the others, or be just like them in the other columns."""
    truth = rng.integers(len(means), size=600)
    X = rng.normal(np.array(means)[truth], 4)
    spend = np.where(truth == 1, 0, rng.normal(5 * X[:, 0], 12)).round(2)
    assert ari(truth, MixtureClustering(len(means)).fit_predict(np.c_[X, spend])) > 0.98


def test_groups_across_a_thin_plane_are_found(rng):
    first, second = rng.integers(2, size=(2, 400))
    X = np.c_[rng.normal(8 * first), rng.normal(0, 3, 400)] @ rng.normal(size=(2, 8))
    X = rng.normal(X / X.std(axis=0) + 0.2 * np.outer(second, [1, -1] * 4), 0.02)
    assert ari(2 * first + second, MixtureClustering().fit_predict(X)) > 0.98


@pytest.mark.parametrize(("degrees", "width"), [(90, 0.1), (90, 0.15), (50, 0.1)])
def test_gaussians_that_cross_are_told_apart(degrees, width, rng):
    ways = np.array([[np.cos(t), np.sin(t)] for t in np.radians([20, 20 + degrees])])
    X = rng.normal(rng.normal(size=(600, 1)) * ways[rng.integers(2, size=600)], width)
    nearer_line = np.abs(X @ ways.T).argmax(axis=1)  # which is Bayes' rule here
    assert ari(nearer_line, MixtureClustering().fit_predict(X)) > 0.85


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("blank", [0.75, 0.9])
def test_a_mostly_blank_column_adds_no_groups(rng, count, blank):
    X = rng.normal(size=(600, 3)) + 6 * np.eye(3, k=-1)[np.arange(600) % count]
    X[rng.random(600) < blank, 2] = np.nan
    model = MixtureClustering().fit(pd.DataFrame(X, columns=[*"abc"]))
    assert model.n_clusters_ == count
    assert model.unused_columns_ == {"c": "mostly blank"}


def test_censored_gaussians_get_one_component_each(rng):
    """The groups are found with guesses for those cells, and the model need not copy the errors."""
    truth = rng.integers(4, size=1500)
    X = pd.DataFrame(rng.normal(20 + 5 * np.c_[np.eye(4), np.eye(4)[:, :2]][truth]).round(2))
    for j, limit in enumerate(X.median()[:3]):
        X[j] = X[j].astype(str).mask(X[j] < limit, f"<{limit}")
    model = MixtureClustering().fit(X.add_prefix("x"))
    assert model.mixture_.n_components_ == 4
    assert ari(truth, model.labels_) > 0.97

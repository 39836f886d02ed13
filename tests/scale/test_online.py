import json
from pathlib import Path

import numpy as np
import pytest
from mixtures import CORNERS, KINDS, agreement, groups, with_holes
from scipy.spatial.distance import cdist

import gaussmix
from gaussmix import GaussianMixture, StudentMixture


def streamed(model, X, size):
    for start in range(0, len(X), size):
        model.partial_fit(X[start : start + size])
    return model


@pytest.mark.parametrize("kind", KINDS)
def test_one_pass_comes_close_to_the_batch_fit(kind):
    X = with_holes(groups(sizes=20_000, widths=[[2, 3], [3, 1], [2, 2]])[0] + 1e7, 0.02)
    online, batch = (
        streamed(GaussianMixture(3, covariance_type=kind), X, 1000),
        GaussianMixture(3, covariance_type=kind).fit(X),
    )
    assert batch.score(X) - online.score(X) < 0.002
    assert online.n_rows_ == len(X)


@pytest.mark.parametrize("seed", range(3))
def test_a_tiny_first_chunk_is_no_trap(seed):
    X = groups(np.random.default_rng(seed).normal(size=(8, 3)) * 5, 3000, seed=seed)[0]
    assert GaussianMixture(8).fit(X).score(X) - streamed(GaussianMixture(8), X, 40).score(X) < 0.01


def test_forgetting_follows_drift():
    X = groups(sizes=10_000)[0] + np.linspace(0, 4, 30_000)[:, None]
    forgetful, faithful = (
        streamed(GaussianMixture(3, half_life=life), X, 300) for life in (500, None)
    )
    np.testing.assert_allclose(forgetful.means_, CORNERS + 4, atol=0.25)
    assert (faithful.means_ < CORNERS + 3.5).all()


@pytest.mark.parametrize("stop", [100, 3000])
def test_a_saved_model_carries_on_where_it_stopped(stop, tmp_path):
    X = groups(sizes=2000, widths=3)[0]
    streamed(GaussianMixture(3), X[:stop], 100).save(tmp_path / "model.json")
    resumed = streamed(gaussmix.load(tmp_path / "model.json"), X[stop:], 100)
    np.testing.assert_array_equal(
        resumed.covariances_, streamed(GaussianMixture(3), X, 100).covariances_
    )


def test_updates_after_a_batch_fit_weigh_in_proportion():
    X = groups([[0.0]], 300)[0]
    model = GaussianMixture(1).fit(X[:200]).partial_fit(X[200:])
    np.testing.assert_allclose(
        [model.means_[0, 0], model.covariances_[0, 0, 0]], [X.mean(), X.var()]
    )


def arranged(X, labels, how):
    rng, last = np.random.default_rng(0), labels == labels.max()
    keys = {
        "by group": labels,
        "by group, backwards": -labels,
        "by value": X[:, 0],
        "late": np.where(last, rng.uniform(0.7, 1, len(X)), rng.random(len(X))),
        "at random": rng.random(len(X)),
    }
    order = keys[how].argsort(kind="stable")
    return X[order], labels[order]


@pytest.mark.parametrize(
    "how", ["by group", "by group, backwards", "by value", "late", "at random"]
)
@pytest.mark.parametrize("last", [5000, 40])
def test_any_order_finds_what_fit_finds(how, last):
    X, labels = arranged(*groups(np.c_[CORNERS, [0, 0, 4]], [5000, 5000, last]), how)
    X = X * [1e4, 1, 1e-3] + [1e9, 0, 0]
    online, batch = streamed(GaussianMixture(3), X, 500), GaussianMixture(3).fit(X)
    assert agreement(online, X, labels) > 0.999
    assert batch.score(X) - online.score(X) < 0.001
    np.testing.assert_allclose(np.sort(online.weights_), np.sort(batch.weights_), rtol=0.05)


@pytest.mark.parametrize(
    ("d", "kind", "missing"), [(12, "full", 0), (30, "diag", 0), (4, "full", 0.1)]
)
def test_so_do_sorted_rows_of_many_columns_or_with_gaps(d, kind, missing):
    X, labels = arranged(*groups(7 * np.eye(3, d), 3000), "by group")
    online = streamed(GaussianMixture(3, covariance_type=kind), with_holes(X, missing), 1000)
    assert agreement(online, X, labels) > 0.995


@pytest.mark.parametrize("how", ["by group", "at random"])
def test_student_t_finds_its_tails_in_one_pass(how):
    truth = StudentMixture.from_parameters([0.5, 0.5], [[0, 0], [20, 9]], [np.eye(2)] * 2, dof=3)
    X = arranged(*truth.sample(12_000), how)[0]
    online = streamed(StudentMixture(2), X, 1000)
    assert StudentMixture(2).fit(X).score(X) - online.score(X) < 0.003
    np.testing.assert_allclose(online.dof_, 3, rtol=0.2)


def test_student_t_carries_on_from_a_batch_fit():
    X = np.random.default_rng(0).standard_t(4, (6000, 1))
    model = StudentMixture(1).fit(X[:5000])
    before = model.dof_
    np.testing.assert_allclose(model.partial_fit(X[5000:5010]).dof_, before, rtol=0.01)


def test_the_file_stays_small_and_holds_no_row(tmp_path):
    X, sizes = groups(sizes=20_000)[0], []
    X[::5000] += 40 * np.random.default_rng(0).normal(size=(12, 2))  # each gets a cloud to itself
    for rows in (X[:6000], X):
        streamed(GaussianMixture(3), rows, 1000).save(tmp_path / "model.json")
        sizes.append((tmp_path / "model.json").stat().st_size)
    assert sizes[1] < 1.3 * sizes[0]
    clouds = json.loads((tmp_path / "model.json").read_text())["fitted"]["online"]["clouds"]
    assert cdist(clouds["means"], X[::5000]).min() > 1e-3


def test_a_file_from_before_the_sketch_carries_on():
    model = gaussmix.load(Path(__file__).parent.parent / "saved" / "online-v1.json")
    before, seen = model.means_.copy(), model.n_rows_
    model.partial_fit(model.sample(2000)[0])
    assert model.n_rows_ == seen + 2000
    np.testing.assert_allclose(model.means_, before, atol=0.4)


def test_thin_directions_and_narrow_groups_keep_their_widths():
    X = groups(sizes=500)[0]
    X = np.c_[X, X.sum(axis=1) + np.random.default_rng(1).normal(0, 0.02, len(X))]
    thinnest = np.linalg.eigvalsh(streamed(GaussianMixture(3), X, 150).covariances_)[:, 0]
    np.testing.assert_allclose(np.sqrt(3 * thinnest), 0.02, rtol=0.15)
    X = groups(12 * CORNERS, 500, [[0.05], [10], [10]])[0]
    assert streamed(GaussianMixture(3), X, 10).spreads_.min() == pytest.approx(0.05, rel=0.15)


def test_weights_keep_one_scale_from_chunk_to_chunk(tmp_path):
    X, labels = arranged(*groups(sizes=500), "by group")
    model = GaussianMixture(3)
    for c, weight in [(0, 0.1), (1, 0.0), (1, 0.9), (2, 0.9)]:
        model.partial_fit(X[labels == c], sample_weight=np.full(500, weight)).save(tmp_path / "m")
        model = gaussmix.load(tmp_path / "m")
    np.testing.assert_allclose(np.sort(model.weights_), np.array([1, 9, 9]) / 19, atol=1e-3)
    assert not hasattr(model, "bic_")


def test_a_coarse_chunk_does_not_widen_an_earlier_fit():
    model = GaussianMixture(3).fit(groups()[0])
    model.partial_fit(np.tile(CORNERS[:2], (5, 1)))
    np.testing.assert_allclose(model.spreads_, 1, atol=0.2)

import os
import subprocess
import sys
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from mixtures import log_joints, random_covariances, with_holes
from scipy.special import logsumexp, softmax
from sklearn import mixture

from gaussmix import GaussianMixture
from gaussmix.data.block import Block
from gaussmix.kernels import em_pass
from gaussmix.kernels.compile import REGISTER_BITS
from gaussmix.model import passes
from gaussmix.model.parts.elliptical import NONE, Ellipsoids, as_components
from gaussmix.model.parts.structures import as_matrices
from gaussmix.model.stats import ExpandedStats

SHAPES = [
    *[(1, 1, 1), (1, 5, 3), (7, 2, 300), (255, 3, 2), (256, 4, 5), (257, 6, 4)],
    *[(1031, 7, 3), (1100, 1, 40), (1025, 16, 2), (300, 39, 3), (70, 130, 2)],
]


def components(weights, means, covariances, dof=None):
    with np.errstate(divide="ignore"):
        return as_components(
            Ellipsoids(means, covariances, NONE if dof is None else dof), np.log(weights)
        )


def case(n, d, k, diagonal):
    rng = np.random.default_rng([n, d, k])
    means, weights = rng.normal(size=(k, d)), rng.dirichlet(np.full(k, 5.0))
    covariances = rng.uniform(0.5, 2, (k, d)) if diagonal else random_covariances(k, d, rng)
    X = means[rng.integers(k, size=n)] + rng.normal(size=(n, d))
    return (
        X,
        rng.uniform(0, 3, n),
        (weights, means, as_matrices(covariances)),
        components(weights, means, covariances),
    )


def check_sums(stats, X, shares, means, diagonal, tolerance):
    d, diff = X.shape[1], X[None] - means[:, None]
    second = (diff * shares.T[:, :, None]).mT @ diff
    second = second.diagonal(0, 1, 2) if diagonal else np.tril(second).reshape(len(means), -1)
    expected = np.hstack([np.einsum("nk,knd->kd", shares, diff), second])
    scale = tolerance * len(X)
    np.testing.assert_allclose(stats.counts, shares.sum(axis=0), rtol=0, atol=scale)
    np.testing.assert_allclose(stats.sums[:, em_pass.FIRST :], expected, rtol=0, atol=scale * d)


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 3e-6)])
@pytest.mark.parametrize("shape", SHAPES)
def test_sums_match_numpy(shape, dtype, tolerance, diagonal):
    X, counts, parameters, mix = case(*shape, diagonal)
    X = X.astype(dtype)
    joints = log_joints(X.astype(float), *parameters)
    stats = passes.accumulate(mix, Block(X, counts))
    assert stats.log_likelihood == pytest.approx(counts @ logsumexp(joints, axis=1), rel=tolerance)
    check_sums(stats, X, softmax(joints, axis=1) * counts[:, None], mix.means, diagonal, tolerance)


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_each_task_matches_numpy(shape, diagonal):
    X, _, parameters, mix = case(*shape, diagonal)
    joints, diff = log_joints(X, *parameters), X[None] - mix.means[:, None]
    expected = {
        em_pass.JOINTS: joints,
        em_pass.DENSITIES: logsumexp(joints, axis=1),
        em_pass.POSTERIORS: softmax(joints, axis=1),
        em_pass.LABELS: joints.argmax(axis=1),
        em_pass.DISTANCES: (diff @ np.linalg.inv(parameters[2]) * diff).sum(axis=2).T,
    }
    for task, answer in expected.items():
        np.testing.assert_allclose(passes.evaluate(mix, Block(X), task), answer, 1e-10, 1e-12)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-5)])
@pytest.mark.parametrize("shape", [(1100, 16, 5), (1031, 39, 12), (1025, 130, 9)])
def test_skipping_rows_of_no_share_matches_numpy(shape, dtype, tolerance):
    X, counts, (weights, means, covariances), _ = case(*shape, False)
    labels = np.random.default_rng(0).integers(len(means), size=len(X))
    far = 8 * means
    far[1] = far[0] + 0.1  # one pair shares its rows
    X = (X - X.mean(axis=0) + far[labels]).astype(dtype)
    shares = softmax(log_joints(X.astype(float), weights, far, covariances), axis=1)
    assert (shares < 1e-25).mean() > 0.6
    stats = passes.accumulate(components(weights, far, covariances), Block(X, counts))
    check_sums(stats, X, shares * counts[:, None], far, False, tolerance)


def wide_case(n, d, k, tied, offset=0.0, spacing=1.0):
    rng = np.random.default_rng([n, d, k])
    means, weights = spacing * rng.normal(size=(k, d)) / 2 + offset, rng.dirichlet(np.full(k, 5.0))
    covariances = rng.uniform(0.5, 2, (k, d))
    if tied:
        covariances = random_covariances(1, d, rng).repeat(k, axis=0)
    X = means[rng.integers(k, size=n)] + rng.normal(size=(n, d))
    return X, rng.uniform(0, 3, n), weights, means, covariances


def check_wide(X, counts, weights, means, covariances, tolerance):
    tied = covariances.ndim == 3
    mix = components(weights, means, covariances)
    stats = passes.accumulate(mix, Block(X, counts), pooled=tied)
    joints = log_joints(X.astype(float), weights, means, as_matrices(covariances))
    assert stats.log_likelihood == pytest.approx(counts @ logsumexp(joints, axis=1), rel=tolerance)
    shares, diff, d = softmax(joints, axis=1) * counts[:, None], X - means[:, None], X.shape[1]
    if not tied:
        check_sums(stats, X, shares, means, True, tolerance)
        return stats
    close = partial(np.testing.assert_allclose, rtol=0, atol=tolerance * len(X) * d)
    first, second = np.split(stats.sums[:, em_pass.FIRST :], [d], axis=1)
    close(stats.counts, shares.sum(axis=0))
    close(first, np.einsum("nk,knd->kd", shares, diff))
    close(second.sum(axis=0), np.tril(((diff * shares.T[..., None]).mT @ diff).sum(axis=0)).ravel())
    return stats


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 3e-6)])
@pytest.mark.parametrize("shape", [(2601, 4, 21), (2100, 7, 15), (1031, 39, 6), (1025, 130, 4)])
def test_expanded_sums_match_numpy(shape, dtype, tolerance, tied):
    X, *rest = wide_case(*shape, tied)
    assert isinstance(check_wide(X.astype(dtype), *rest, tolerance), ExpandedStats)


def test_float32_expands_in_large_units_too():
    X, counts, weights, means, variances = wide_case(2601, 4, 21, False)
    mix = components(weights, 1e6 * means, 1e12 * variances)
    rows = (1e6 * X).astype(np.float32)
    single, double = (passes.accumulate(mix, Block(r, counts)) for r in (rows, rows.astype(float)))
    assert 0 < abs(single.log_likelihood / double.log_likelihood - 1) < 1e-6


@pytest.mark.parametrize("tied", [False, True])
def test_expansion_keeps_its_digits_on_timestamps_and_yields_where_it_would_not(tied):
    assert isinstance(check_wide(*wide_case(2100, 8, 12, tied, 1.7e9), 1e-12), ExpandedStats)
    apart = check_wide(*wide_case(2100, 8, 12, tied, 1.7e9, spacing=1e5), 1e-12)
    assert not isinstance(apart, ExpandedStats)


@pytest.mark.parametrize("tied", [False, True])
def test_a_row_that_overflows_the_expansion_is_summed_exactly(tied):
    X, counts, *parameters = wide_case(2100, 8, 12, tied)
    X[7, 3] = 1e25
    mix, rows = components(*parameters), X.astype(np.float32)
    found = passes.accumulate(mix, Block(rows, counts), pooled=tied)
    assert np.isfinite(found.sums).all()
    assert found.counts.sum() == pytest.approx(counts.sum())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", ["diag", "tied"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_variance_that_collapses_in_one_step_is_not_lost_to_the_expansion(kind, dtype):
    rng = np.random.default_rng(0)
    means, spreads = np.c_[20 * np.eye(5, 7) / 4, [0, 50, 0, 0, 0]], np.array([1] * 7 + [0])
    X = (means[rng.integers(5, size=8000)] + rng.normal(size=(8000, 8)) * spreads).astype(dtype)
    means[:, :7] *= 2  # so that no row is shared
    wide = np.array([1] * 7 + [0.01])
    start = {"means_init": means, "weights_init": [0.2] * 5, "tol": 0, "max_iter": 1}
    start["precisions_init"] = np.diag(wide) if kind == "tied" else np.tile(wide, (5, 1))
    ours, theirs = (
        cls(5, covariance_type=kind, reg_covar=1e-6, **start)
        for cls in (GaussianMixture, mixture.GaussianMixture)
    )
    ours.fit(X), theirs.fit(X.astype(float))
    np.testing.assert_allclose(ours.covariances_[..., -1], theirs.covariances_[..., -1], 1e-2, 1e-8)


def test_blocks_add_up_whichever_way_each_was_summed():
    X, counts, *parameters = wide_case(4300, 8, 12, False)
    mix, block = components(*parameters), Block(X, counts)
    a, b, c = (passes.accumulate(mix, block[i:j]) for i, j in pairwise([0, 2100, 4200, 4300]))
    for total in (a + b + c, c + a + b):
        np.testing.assert_allclose(total.sums, passes.accumulate(mix, block).sums, atol=1e-10)


@pytest.mark.parametrize("bits", sorted({128, 256, 512} - {REGISTER_BITS}))
def test_other_lane_widths(bits):
    command = [sys.executable, "-m", "pytest", "-n0", "-q", __file__, "-k", "numpy"]
    environment = os.environ | {"GAUSSMIX_REGISTER_BITS": str(bits)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-2000:]


def test_every_memory_layout_gives_the_same_bits():
    X, _, _, mix = case(600, 5, 3, False)
    padded = np.zeros((1200, 11))
    padded[::2, 1::2] = X
    packed = np.zeros(600, [("flag", "u1"), ("x", "f8", 5)])
    packed["x"] = X
    expected = passes.accumulate(mix, Block(X)).sums
    for rows in (
        np.asfortranarray(X),
        padded[::2, 1::2],
        X[::-1].copy()[::-1],
        packed["x"],
        X.astype(">f8"),
    ):
        np.testing.assert_array_equal(passes.accumulate(mix, Block(rows)).sums, expected)


def test_offsets_hard_and_given_responsibilities():
    X, counts, parameters, mix = case(333, 3, 4, False)
    offsets = np.random.default_rng(0).normal(size=(333, 4))
    offsets[::3, 1:] = -np.inf
    joints = log_joints(X, *parameters) + offsets
    soft, hard = softmax(joints, axis=1), np.eye(4)[joints.argmax(axis=1)]
    for task, given, shares in [
        (em_pass.SOFT, offsets, soft),
        (em_pass.HARD, offsets, hard),
        (em_pass.GIVEN, soft, soft),
    ]:
        stats = passes.accumulate(mix, Block(X, counts, given), task)
        check_sums(stats, X, shares * counts[:, None], mix.means, False, 1e-12)


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("dof", [None, np.array([0.7, 4.0, 150.0])])
@pytest.mark.parametrize("missing", [0.0, 0.3])
def test_gaps_and_tails_match_scipy(missing, dof, diagonal):
    X, _, parameters, mix = case(700, 5, 3, diagonal)
    X = with_holes(X, missing)
    X[100:300, 1] = X[5] = np.nan if missing else 0.0  # a long run, and an empty row
    mix = (
        mix
        if dof is None
        else components(
            *parameters[:2], parameters[2].diagonal(0, 1, 2) if diagonal else parameters[2], dof
        )
    )
    found = passes.evaluate(mix, Block(X, gaps=bool(missing)), em_pass.JOINTS)
    np.testing.assert_allclose(found, log_joints(X, *parameters, dof), rtol=1e-10, atol=1e-11)


def test_a_wild_row_adds_nothing_to_other_components():
    mix = components(np.array([0.5, 0.5]), np.array([[0.0], [1e120]]), np.ones((2, 1)))
    stats = passes.accumulate(mix, Block(np.array([[2.0], [1e120]])))
    np.testing.assert_allclose(stats.sums[:, [em_pass.COUNT, -1]], [[1, 4], [1, 0]])


def test_float32_gives_way_to_float64_where_it_would_fail():
    rng = np.random.default_rng(0)
    for centre, scale in [(3e6, 1.0), (0.0, 1e25), (0.0, 1e-25)]:
        X = (centre + scale * rng.normal(size=(3000, 2))).astype(np.float32)
        mix = components(
            np.ones(1), np.full((1, 2), centre + 0.1 * scale), np.full((1, 2), scale**2)
        )
        single, double = (passes.accumulate(mix, Block(rows)) for rows in (X, X.astype(float)))
        np.testing.assert_array_equal(single.sums, double.sums)

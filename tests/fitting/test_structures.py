import numpy as np
import pytest
from mixtures import groups, random_covariances
from scipy.linalg import expm
from scipy.optimize import minimize
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris

from gaussmix import GaussianMixture
from gaussmix.data.block import Block
from gaussmix.data.memory import Memory
from gaussmix.fitting import em
from gaussmix.model.model import Model
from gaussmix.model.parts.gaussian import Gaussian
from gaussmix.model.parts.structures import CODES, as_matrices, structure

K, D = 3, 3


def build(code, free):
    """Covariances as volume x rotation x shape, from as many free numbers as they need."""
    numbers = iter(free)

    def draw(letter, size):
        rows = {"I": 0, "E": 1, "V": K}[letter]
        values = [[next(numbers) for _ in range(size)] for _ in range(rows)] or [[0.0] * size]
        return np.broadcast_to(values, (K, size))

    volumes, shapes, angles = (
        draw(letter, size) for letter, size in zip(code, (1, D - 1, 3), strict=True)
    )
    spreads = np.exp(volumes + np.c_[shapes, -shapes.sum(axis=1)])
    turns = expm(np.cross(np.eye(3), angles[:, None]))
    return turns * spreads[:, None] @ turns.mT, len(list(numbers))


@pytest.mark.parametrize("code", CODES)
def test_the_m_step_is_the_numerical_maximum_with_that_many_parameters(code):
    shape, counts = structure(code), np.array([30.0, 50.0, 120.0])
    scatter = random_covariances(K, D, np.random.default_rng(0)) * [[[1]], [[2]], [[0.5]]]

    def loss(covariances):
        traces = np.trace(np.linalg.solve(covariances, scatter), axis1=1, axis2=2)
        return counts @ (np.linalg.slogdet(covariances)[1] + traces) / counts.sum()

    ours = None
    for _ in range(20):
        previous, ours = ours, (scatter.diagonal(0, 1, 2) if shape.diagonal else scatter).copy()
        shape.maximize(ours, counts, previous, np.zeros((2, D)), 0.0)
    starts = np.random.default_rng(1).normal(0, 0.5, (3, shape.n_parameters(K, D)))
    assert build(code, starts[0])[1] == 0
    best = min(minimize(lambda free: loss(build(code, free)[0]), start).fun for start in starts)
    assert loss(as_matrices(ours)) == pytest.approx(best, abs=1e-5)


@pytest.mark.parametrize("code", CODES)
def test_floor_and_shrinkage_keep_the_structure(code):
    X = np.round(groups([[0, 0, 0], [9, 0, 4], [0, 9, 9]], [4, 30, 60], [1, 0.2, 3])[0])
    covariances = GaussianMixture(3, covariance_type=code).fit(X).covariances_
    spreads = np.linalg.eigvalsh(covariances)
    volumes = spreads.prod(axis=1, keepdims=True) ** (1 / 3)
    for letter, values in [(code[0], volumes), (code[1], spreads / volumes)]:
        if letter != "V":
            np.testing.assert_allclose(
                values, np.ones_like(values) * (values[0] if letter == "E" else 1)
            )
    if code[2] != "V":
        np.testing.assert_allclose(
            covariances @ covariances[0], covariances[0] @ covariances, atol=1e-8
        )


@pytest.mark.parametrize("code", CODES)
def test_the_compiled_loop_takes_the_same_rising_steps_as_the_interpreted(code):
    X, labels = load_iris(return_X_y=True)
    model, block = Model(3, (Gaussian(code, floor=np.zeros((2, 4)), ridge=0.0),)), Block(X)
    start = model.start(block, np.eye(3)[labels])
    compiled, interpreted = (
        em.climb(model, data, start, em.Stop(15, 0.0, plain=True))
        for data in (block, Memory(block))
    )
    np.testing.assert_allclose(compiled.trace, interpreted.trace, rtol=1e-12)
    assert np.diff(compiled.trace).min() > -1e-9


@pytest.mark.parametrize(
    ("name", "code", "shape"),
    [("tied_diag", "EEI", (2,)), ("tied_spherical", "EII", ()), ("full", "VVV", (3, 2, 2))],
)
def test_names_are_codes(name, code, shape):
    named, coded = (
        GaussianMixture(3, covariance_type=kind).fit(groups()[0]) for kind in (name, code)
    )
    assert named.covariances_.shape == shape
    np.testing.assert_array_equal(named.covariance_matrices_, coded.covariances_)


def test_hard_equal_spheres_are_k_means():
    X = load_iris().data
    theirs = KMeans(3, init=X[[0, 60, 70]], n_init=1, tol=0).fit(X)
    options = {"covariance_type": "EII", "assignment": "hard", "equal_weights": True}
    ours = GaussianMixture(3, means_init=X[[0, 60, 70]], **options).fit(X)
    np.testing.assert_allclose(ours.means_, theirs.cluster_centers_)
    searched = GaussianMixture(3, **options).fit(X)
    assert ((X - searched.means_[searched.predict(X)]) ** 2).sum() == pytest.approx(
        78.8514, abs=1e-3
    )
    assert searched.log_likelihood_ == pytest.approx(searched.score(X) * 150)

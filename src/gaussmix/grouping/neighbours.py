"""A map of rows with many columns, in which a curved group becomes a compact one."""

import numpy as np
from scipy import sparse

from gaussmix import progress
from gaussmix.checks import Array
from gaussmix.grouping.kernels.layout import pull_and_push
from gaussmix.grouping.kernels.nearest import search
from gaussmix.kernels import threads

_NEIGHBOURS, _EPOCHS = 15, 150
_TILE, _QUERIES = 64, 512  # points and queries that are compared at once


def nearest(points: Array, queries: Array, k: int) -> tuple[Array, Array]:
    """The distances and places of each query's k nearest points, the nearest first.

    scikit-learn's search starts OpenMP threads, which `n_jobs` does not bind and a fork loses.
    """
    (n, d), queries = points.shape, np.array(queries, float, order="C")
    padded = np.vstack([points, np.full((-n % _TILE, d), np.inf)])
    tiles = np.array(padded.reshape(-1, _TILE, d).mT, order="C")
    squares, places = np.full((len(queries), k), np.inf), np.zeros((len(queries), k), np.intp)

    def of_some(first: int) -> None:
        some = slice(first, first + _QUERIES)
        search(tiles, queries[some], squares[some], places[some], np.empty(_TILE))

    threads.run(of_some, range(0, len(queries), _QUERIES))
    return np.sqrt(squares), places


def neighbour_edges(points: Array, count: int) -> tuple[Array, Array]:
    """The ends (2, edges) of each row's links to its nearest, both ways, and weights up to 1.

    A weight depends on the neighbour's rank alone, so sparse and dense groups hold alike.
    """
    n, k = len(points), min(count, len(points) - 1)
    near = nearest(points, points, k + 1)[1]
    near = np.where((near == np.arange(n)[:, None]).cumsum(axis=1)[:, :k], near[:, 1:], near[:, :k])
    weights = np.tile(np.arange(1.0, k + 1) ** -0.7, n)
    links = sparse.csr_array((weights, near.ravel(), np.arange(0, n * k + 1, k)), (n, n))
    both = (links + links.T - links * links.T).tocoo()
    return np.array(both.coords, np.intp), both.data


def neighbour_map(points: Array, d: int, seed: int) -> Array:
    """The rows in d dimensions. `points` are principal components, the widest first."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(points))  # sorted rows would be swept along together
    points, placed = points[order], rng.normal(0, 1e-3, (len(points), d))
    placed[:, : points.shape[1]] += 2 * points[:, :d] / (points[:, 0].std() or 1.0)
    if len(points) < 3:
        return placed[np.argsort(order)]
    ends, weights = neighbour_edges(points, _NEIGHBOURS)
    with progress.track("Mapping rows", _EPOCHS) as advance:
        for epoch in range(_EPOCHS):
            pull_and_push(placed, ends, weights, epoch, _EPOCHS, seed % 2**31)
            advance(1)
    return placed[np.argsort(order)]

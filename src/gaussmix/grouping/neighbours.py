"""A map of rows with many columns, in which a curved group becomes a compact one."""

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from gaussmix import progress
from gaussmix.checks import Array
from gaussmix.grouping.kernels.layout import pull_and_push

_NEIGHBOURS, _EPOCHS = 15, 150


def neighbour_edges(points: Array, count: int = _NEIGHBOURS) -> tuple[Array, Array]:
    """The ends (2, edges) of each row's links to its nearest, both ways, and weights up to 1.

    A weight depends on the neighbour's rank alone, so sparse and dense groups hold alike.
    """
    n, k = len(points), min(count, len(points) - 1)
    near = NearestNeighbors(n_neighbors=k, algorithm="brute").fit(points).kneighbors()[1]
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
    ends, weights = neighbour_edges(points)
    with progress.track("Mapping rows", _EPOCHS) as advance:
        for epoch in range(_EPOCHS):
            pull_and_push(placed, ends, weights, epoch, _EPOCHS, seed % 2**31)
            advance(1)
    return placed[np.argsort(order)]

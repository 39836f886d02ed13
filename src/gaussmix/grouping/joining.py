"""Which components belong to one cluster. Each method joins them two groups at a time."""

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np
from scipy.special import entr, expit

from gaussmix.kernels.compile import Array

SHALLOW = 0.4  # a saddle above this share of the lower peak does not part two clusters
_RIDGE = np.r_[0.0, expit(np.linspace(-9, 9, 73)), 1.0]
_NEIGHBOURS = 8


def _ridgeline(means: Array, covariances: Array) -> Array:
    """The curve that holds every mode and saddle of two Gaussians (Ray and Lindsay 2005)."""
    if covariances.ndim == 2:
        first, second = _RIDGE[:, None] * covariances[0], (1 - _RIDGE[:, None]) * covariances[1]
        return means[0] + first / (first + second) * (means[1] - means[0])
    blends = _RIDGE[:, None, None] * covariances[0] + (1 - _RIDGE[:, None, None]) * covariances[1]
    pulls = np.linalg.solve(blends, (means[1] - means[0])[None, :, None])[:, :, 0]
    return means[0] + _RIDGE[:, None] * pulls @ covariances[0]


def by_dip(
    means: Array,
    covariances: Array,
    sizes: Array,
    distances: Array,
    log_density: Callable[[Array], Array],
) -> Iterator[tuple[Array, float]]:
    """Join the groups with the shallowest dip between their peaks (after Hennig 2010).

    Yields each component's group after each join, and the saddle's share of the lower peak.
    `distances` (K, K) are from each mean to each component; only near pairs are traced.
    """
    k, peaks = len(means), log_density(means)
    saddles, near = np.full((k, k), -1e300), np.argsort(np.minimum(distances, distances.T))
    for i, j in {(min(a, b), max(a, b)) for a in range(k) for b in near[a, : _NEIGHBOURS + 1]}:
        if i != j:
            path = log_density(_ridgeline(means[[i, j]], covariances[[i, j]]))
            saddles[i, j] = saddles[j, i] = path.min()
    groups = np.arange(k)
    for _ in range(k - 1):
        tops = np.array([peaks[groups == group].max() for group in groups])
        rows = np.array([sizes[groups == group].sum() for group in groups])
        # A peak of few rows is uncertain by about this much, so its dip must be deeper.
        slack = 2 / np.sqrt(np.maximum(np.minimum.outer(rows, rows), 1.0))
        depths = saddles - np.minimum.outer(tops, tops) + slack
        depths[groups[:, None] == groups] = -np.inf
        i, j = np.unravel_index(depths.argmax(), depths.shape)
        groups = np.where(groups == groups[j], groups[i], groups)
        yield groups, float(np.exp(min(depths[i, j], 0.0)))


def by_entropy(shares: Array, weights: Array) -> Iterator[tuple[Array, float]]:
    """Join the groups whose union removes the most entropy (Baudry et al. 2010).

    Yields each component's group after each join, and the entropy that is left.
    """
    groups, columns = np.arange(shares.shape[1]), dict(enumerate(shares.T))
    while len(columns) > 1:
        own = {group: weights @ entr(column) for group, column in columns.items()}
        gains = {
            (i, j): own[i] + own[j] - weights @ entr(columns[i] + columns[j])
            for i, j in combinations(columns, 2)
        }
        i, j = max(gains, key=gains.__getitem__)
        columns[i] = columns[i] + columns.pop(j)
        groups = np.where(groups == j, i, groups)
        yield groups, float(sum(own.values()) - gains[i, j])


def entropy_joins(entropies: Array, rows: float) -> int:
    """How many joins to make: the break of a two-piece line through the entropy after each."""
    steps = np.arange(len(entropies))
    if entropies[0] < 0.01 * rows:  # the components hardly overlap
        return 0

    def misfit(part: slice) -> float:
        x, y = steps[part], entropies[part]
        return float(((np.polyval(np.polyfit(x, y, 1), x) - y) ** 2).sum())

    breaks = range(1, len(entropies) - 1)
    return min(breaks, key=lambda b: misfit(slice(b + 1)) + misfit(slice(b, None)), default=0)

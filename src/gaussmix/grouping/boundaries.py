"""How well the neighbouring groups of a partition are parted."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph, csr_array
from scipy.spatial.distance import cdist

from gaussmix.checks import Array
from gaussmix.columns.histogram import deepest
from gaussmix.columns.points import Points
from gaussmix.fitting.view import one_hot
from gaussmix.grouping.kernels.lines import LANES, add_products, tally

_FOLDS = 3
_BINS, _MARGIN = 32, 11  # between the two groups' means, and beyond each


class Boundaries(NamedTuple):
    """The edges of the tree that joins the groups where they are least parted."""

    ends: Array  # (2, K - 1)
    dips: Array  # of the density along Fisher's line, as z-scores
    gaps: Array  # between the means on that line, in standard deviations


def whitening(points: Array, labels: Array) -> tuple[Array, Array]:
    """The groups' means, and what takes their pooled covariance to the identity."""
    sums = one_hot(labels, labels.max() + 1).T @ points
    means = sums / np.bincount(labels)[:, None]
    pooled = (points.T @ points - means.T @ sums) / len(points) + 0.01 * np.eye(points.shape[1])
    return means, np.linalg.cholesky(np.linalg.inv(pooled))


def _neighbours(points: Array, labels: Array, k: int) -> Array:
    """Each group's two nearest, in two metrics, and enough pairs to connect them all."""
    near, (means, turn) = np.zeros((k, k), bool), whitening(points, labels)
    for apart in (cdist(own, own) for own in (means, means @ turn)):
        near[np.arange(k)[:, None], np.argsort(apart, axis=1)[:, 1:3]] = True
    if k > 5:  # fewer groups are connected already
        near |= csgraph.minimum_spanning_tree(csr_array(1 + apart)).toarray() > 0
    return np.array(np.nonzero(np.triu(near | near.T, 1)))


class Spaces:
    """The points, laid out for judging the boundaries of many partitions."""

    def __init__(self, points: Points) -> None:
        self.weighted, (each, self.owners) = points.weighted, points.spaces
        self.d = d = each[0].shape[1]
        self.rows = np.zeros((len(each), len(points), d + 1 + -(d + 1) % LANES))
        self.rows[..., :d], self.rows[..., d] = each, 1.0

    def _lines(self, labels: Array, first: Array, second: Array) -> Array:
        """Fisher's line for each space, pair and fold: 0 at the first mean and 1 at the second.

        With many columns some line parts any two sets, so a fold's line is of the other folds.
        """
        (spaces, _, width), d = self.rows.shape, self.d
        sums = np.zeros((spaces, labels.max() + 1, _FOLDS, width, width))
        add_products(self.rows, labels, sums)
        sums = sums.sum(axis=2, keepdims=True) - sums
        sizes = sums[..., d, d, None].clip(1e-9)
        means = sums[..., d, :d] / sizes
        scatter = sums[..., :d, :d] - (sizes * means)[..., None] * means[..., None, :]
        rows, shifts = sizes[:, first] + sizes[:, second], means[:, second] - means[:, first]
        pooled = (scatter[:, first] + scatter[:, second]) / rows[..., None]
        variances = pooled.diagonal(0, 3, 4).clip(0)
        ridge = (1e-3 + d / rows) * (variances + 0.02 * shifts**2 + 1e-9)
        # Any one discrete column has gaps, so the most telling does not count.
        if q := len(owners := self.owners):
            telling = (shifts**2 / (variances + 1e-3)).sum(axis=2)[..., -q:].argmax(axis=2)
            ridge[..., -q:] += 1e6 * (owners == owners[telling, None, None])
        pooled[..., np.arange(d), np.arange(d)] += ridge
        slopes = np.linalg.solve(pooled, shifts[..., None])[..., 0]
        slopes /= (slopes * shifts).sum(axis=3, keepdims=True) + 1e-300
        lines = np.zeros((*slopes.shape[:3], width))
        lines[..., :d], lines[..., d] = slopes, -(slopes * means[:, first]).sum(axis=3)
        return lines

    def _dips_and_gaps(self, labels: Array, ends: Array) -> tuple[Array, Array]:
        """Each is judged in the space that shows it best."""
        lines = _BINS * self._lines(labels, *ends)
        lines[..., self.d] += _MARGIN + 1
        shape, bins = lines.shape[:2], _BINS + 2 * _MARGIN + 2
        counts, moments = np.zeros((*shape, bins)), np.zeros((*shape, 2, 3))
        tally(self.rows, labels, ends, lines, counts, moments)
        dips = deepest(counts.reshape(-1, bins)[:, 1:-1], (4, 8, 14)).reshape(shape)
        sizes, sums, squares = moments.T
        centres = sums / sizes
        spreads = np.sqrt((squares / sizes - centres**2).clip(1e-6))
        return dips.max(axis=0), (2 * (centres[1] - centres[0]) / spreads.sum(axis=0)).max(axis=1)

    def boundaries(self, labels: Array) -> Boundaries:
        if (k := labels.max() + 1) == 1:
            return Boundaries(np.zeros((2, 0), np.intp), np.zeros(0), np.zeros(0))
        first, second = ends = _neighbours(self.weighted, labels, k)
        dips, gaps = self._dips_and_gaps(np.array(labels, np.intp), ends)
        parted = np.zeros((k, k))
        parted[first, second] = 1 + dips.clip(0, 6) + 0.3 * gaps.clip(0, 20)
        kept = csgraph.minimum_spanning_tree(csr_array(parted)).toarray() if k > 2 else parted
        order = np.argsort(-parted[first, second])
        order = order[(kept + kept.T)[first, second][order] > 0]
        return Boundaries(ends[:, order], dips[order], gaps[order])

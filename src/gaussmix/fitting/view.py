"""Rows in one metric, and their partitions by k-means and by Ward's tree."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy
from scipy.spatial.distance import cdist

from gaussmix.checks import Array
from gaussmix.data.arrays import like, namespace, to_host
from gaussmix.data.memory import chunk_slices
from gaussmix.kernels.kmeans import (
    PADDING,
    TensorKMeans,
    lloyd,
    lloyd_in_threads,
    merge_closest,
    seed,
)

WARD_ROWS = 400
_THREADED = _WORTH_A_GPU = 5e6  # multiply-adds in a round of k-means
_BIRTHPLACES = 16_384  # rows among which new centres are drawn

Map = Callable[[Array], Any]  # of rows: to other coordinates, or to a device as `place` is


def one_hot(labels: Array, k: int) -> Array:
    resp = np.zeros((len(labels), k))
    resp[np.arange(len(labels)), labels] = 1.0
    return resp


class Clusters(NamedTuple):
    cost: float  # the weighted sum of squared distances
    centres: Array
    labels: Array


class View:
    """Rows in one metric."""

    def __init__(self, rows: Array, weights: Array, place: Map | None = None) -> None:
        n, d = rows.shape
        self.rows, self._place = rows, place
        self._cuts: dict[int, Array] = {}  # of Ward's tree, by the number of groups
        self._columns, self._weights = np.zeros((d, n + -n % PADDING)), np.zeros(n + -n % PADDING)
        self._columns[:, :n], self._weights[:n] = rows.T, weights

    @cached_property
    def _on_device(self) -> TensorKMeans:
        assert self._place
        rows = self._place(self.rows)
        return TensorKMeans(namespace(rows), rows, self._place(self._weights[: len(rows)]))

    def _is_placed(self, k: int) -> bool:
        return self._place is not None and k * self.rows.size > _WORTH_A_GPU

    def seeds(self, k: int, rng: np.random.Generator, trials: int = 0) -> Array:
        """k-means++ seeds, each the best of `trials`."""
        draws = rng.random((k, trials or 2 + int(np.log(k))))
        if self._is_placed(k):
            return to_host(self._on_device.seeds(like(self._on_device.rows, draws)))
        centres = np.empty((k, len(self._columns)))
        seed(self._columns, self._weights, draws, centres, np.empty((3, len(self._weights))))
        return centres

    def lloyd(self, centres: Array, rounds: int) -> Clusters:
        """At most so many rounds of Lloyd's method."""
        if self._is_placed(len(centres)):
            cost, *found = self._on_device.lloyd(like(self._on_device.rows, centres), rounds)
            return Clusters(cost, *(to_host(tensor).copy() for tensor in found))
        centres, labels = (
            np.array(centres, float, order="C"),
            np.full((2, len(self._weights)), -1.0),
        )
        (d, n), given = self._columns.shape, (self._columns, self._weights, rounds, centres)
        if n * d * len(centres) > _THREADED:
            cost = lloyd_in_threads(*given, chunk_slices(n, d, 2 * centres.size), labels)
        else:
            cost = lloyd(*given, np.zeros((len(centres), d + 1)), labels)
        return Clusters(cost, centres, labels[0, : len(self.rows)].astype(np.intp))

    def kmeans(self, k: int, rng: np.random.Generator, rounds: int, trials: int = 0) -> Array:
        """Labels from `seeds` and `lloyd`."""
        return self.lloyd(self.seeds(k, rng, trials), rounds).labels

    def thorough(self, k: int, rng: np.random.Generator, breaths: int, rounds: int) -> Clusters:
        """k-means, which then tries so many times to move its least useful centres."""
        best = self.lloyd(self.seeds(k, rng), rounds)
        for breath in range(breaths):
            tried = self.lloyd(self._breathe(best, k // (2 + breath) + 1, rng), rounds)
            best = min(best, tried, key=lambda found: found.cost)
        return best

    def _breathe(self, clusters: Clusters, extra: int, rng: np.random.Generator) -> Array:
        """Centres after `extra` more have been added, and the closest merged by Ward's cost.

        For a large K, plain seeds always leave some group without a centre, and another with two.
        This follows breathing k-means (Fritzke 2020).
        """
        weights = self._weights[: len(self.rows)]
        some = slice(None, None, 1 + len(weights) // _BIRTHPLACES)
        gaps = self.rows[some] - clusters.centres[clusters.labels[some]]
        errors = (weights[some] * np.einsum("ij,ij->i", gaps, gaps)).cumsum()
        born = self.rows[some][errors[:-1].searchsorted(errors[-1] * rng.random(extra))]
        _, centres, labels = self.lloyd(np.vstack([clusters.centres, born]), 4)
        sizes = np.bincount(labels, weights, len(centres)) + 1e-9
        merge_closest(centres, sizes, cdist(centres, centres, "sqeuclidean"), extra)
        return centres[sizes > 0]

    def nearest(self, centres: Array) -> Array:
        return self.lloyd(centres, 0).labels

    @cached_property
    def _tree(self) -> tuple[Array, Array]:
        spaced = np.linspace(0, len(self.rows) - 1, min(len(self.rows), WARD_ROWS)).astype(int)
        return self.rows[spaced], scipy.cluster.hierarchy.ward(self.rows[spaced])

    def ward(self, k: int) -> Array:
        """Labels from Ward's tree, which is grown on a few hundred rows."""
        if k not in self._cuts:
            self._cuts[k] = self._cut(k)
        return self._cuts[k]

    def _cut(self, k: int) -> Array:
        rows, tree = self._tree
        # SciPy's own cut spends ten times as long on checking the tree.
        joins, roots = tree[: max(len(rows) - k, 0), :2].astype(np.intp), np.arange(2 * len(rows))
        roots[joins] = len(rows) + np.arange(len(joins))[:, None]
        for _ in range(len(rows).bit_length()):
            roots = roots[roots]
        labels = np.unique(roots[: len(rows)], return_inverse=True)[1]
        if len(rows) == len(self.rows):
            return labels
        resp = one_hot(labels, labels.max() + 1)
        return self.nearest(resp.T @ rows / resp.sum(axis=0)[:, None])

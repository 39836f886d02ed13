"""Weighted k-means with greedy k-means++ seeds (Arthur and Vassilvitskii 2007), for starts."""

from typing import Any

import numpy as np

from gaussmix.kernels import threads
from gaussmix.kernels.compile import Array, kernel, part
from gaussmix.kernels.vector import Pointer, at, lanes, load, minimum, splat, store, total, where

PADDING = 32  # rows must come in multiples of this: the widest vector
_SETTLED = 1e-4  # Lloyd's method ends with a round that saves less of the cost


@part
def _try_seed(out: Pointer, columns: Array, row: int, nearest: Pointer, weights: Array) -> float:
    """Write the distances to the nearest seed if this row were one too, and return their sum."""
    (d, n), costs = columns.shape, splat(out, 0.0)
    for r in range(0, n, lanes(out)):
        squares = splat(out, 0.0)
        for j in range(d):
            gap = load(columns, j * n + r) - columns[j, row]
            squares += gap * gap
        squares = minimum(squares, load(nearest, r))
        store(out, r, squares)
        costs += squares * load(weights, r)
    return total(costs)


@part
def _draw(weights: Array, nearest: Pointer, left: float) -> int:
    """The row at which the running sum of weighted distances passes `left`, or else 0."""
    first = 0
    for first in range(0, len(weights), lanes(nearest)):
        mass = total(load(weights, first) * load(nearest, first))
        if mass > left:
            break
        left -= mass
    for r in range(first, first + lanes(nearest)):
        left -= weights[r] * nearest[r]
        if left < 0.0:
            return r
    return 0


@kernel
def seed(columns: Array, weights: Array, draws: Array, centres: Array, work: Array) -> None:
    """Fill `centres` (K, d) with rows of `columns` (d, n), each the best of its `draws`.

    `draws` (K, trials) are uniform numbers, and `work` is (3, n).
    """
    d, n = columns.shape
    nearest, trial, best = at(work, 0), at(work, n), at(work, 2 * n)
    cost = 0.0
    for r in range(n):
        nearest[r], trial[r] = np.inf, 1.0
        cost += weights[r]
    for c in range(len(centres)):
        lowest, chosen = np.inf, 0
        for t in range(draws.shape[1] if c else 1):
            row = _draw(weights, nearest if c else trial, draws[c, t] * cost)
            own = _try_seed(trial, columns, row, nearest, weights)
            if own < lowest or not t:
                lowest, chosen, trial, best = own, row, best, trial
        nearest, best, cost = best, nearest, lowest
        for j in range(d):
            centres[c, j] = columns[j, chosen]


@part
def _count(sums: Array, c: int, columns: Array, row: int, weight: float) -> None:
    (d, n), own = columns.shape, at(sums, c * sums.shape[1])
    own[d] += weight
    for j in range(d):
        own[j] += weight * at(columns, row)[j * n]


@kernel
def assign(
    columns: Array, weights: Array, centres: Array, sums: Array, labels: Array, start: int, end: int
) -> float:
    """Write the nearest of `centres` (K, d) to each of these rows into `labels[0]`.

    Returns the weighted sum of squared distances. `sums` (K, d + 1) holds each centre's weighted
    total of rows, and then of weights. Few rows change sides, so only those are moved in it, and
    `labels[1]` says where each row is counted, or -1 at first.
    """
    (d, n), k, costs = columns.shape, len(centres), splat(labels, 0.0)
    for r in range(start, end, lanes(labels)):
        least, label = splat(labels, np.inf), splat(labels, 0.0)
        for c in range(0, k, 2):  # two at a time, so that neither sum waits for the other
            other = min(c + 1, k - 1)
            first = second = splat(labels, 0.0)
            for j in range(d):
                x = load(columns, j * n + r)
                a, b = x - centres[c, j], x - centres[other, j]
                first, second = first + a * a, second + b * b
            label, least = where(first < least, c, label), minimum(first, least)
            label, least = where(second < least, other, label), minimum(second, least)
        store(labels, r, label)
        costs += least * load(weights, r)
        if total(where(label == load(labels, n + r), 0.0, 1.0)):
            for row in range(r, r + lanes(labels)):
                if labels[0, row] != labels[1, row]:
                    if labels[1, row] >= 0.0:
                        _count(sums, int(labels[1, row]), columns, row, -weights[row])
                    _count(sums, int(labels[0, row]), columns, row, weights[row])
            store(labels, n + r, label)
    return total(costs)


@kernel
def move(centres: Array, sums: Array, cost: float, before: float) -> bool:
    """Move each centre to the mean of its rows, unless the cost has settled."""
    if cost > before * (1.0 - _SETTLED):
        return False
    empty = 0.0  # what rounding may leave of a centre's weight when all its rows have gone
    for c in range(len(centres)):
        empty += 1e-12 * sums[c, -1]
    for c in range(len(centres)):
        for j in range(centres.shape[1] if sums[c, -1] > empty else 0):
            centres[c, j] = sums[c, j] / sums[c, -1]
    return True


@kernel
def lloyd(
    columns: Array, weights: Array, rounds: int, centres: Array, sums: Array, labels: Array
) -> float:
    """At most so many rounds of `assign` and `move`. Returns the last cost."""
    cost, start = np.inf, np.intp(0)
    for turn in range(rounds + 1):
        before, cost = cost, assign(columns, weights, centres, sums, labels, start, len(weights))
        if turn == rounds or not move(centres, sums, cost, before):
            break
    return cost


@kernel
def merge_closest(centres: Array, sizes: Array, squares: Array, merges: int) -> None:
    """So many times, join the pair whose Ward's cost is least. One of the two gets a size of 0.

    `squares` (K, K) holds the squared distances between the centres.
    """
    k, d = centres.shape
    for _ in range(merges):
        least, a, b = np.inf, 0, 0
        for i in range(k):
            for j in range(i if sizes[i] else 0):
                both = sizes[i] + sizes[j]
                if sizes[j] and squares[i, j] * sizes[i] * sizes[j] < least * both:
                    least, a, b = squares[i, j] * sizes[i] * sizes[j] / both, j, i
        share, between = sizes[b] / (sizes[a] + sizes[b]), squares[a, b]
        sizes[a], sizes[b] = sizes[a] + sizes[b], 0.0
        for j in range(d):
            centres[a, j] += share * (centres[b, j] - centres[a, j])
        for i in range(k):  # by Stewart's theorem
            mixed = (1 - share) * (squares[a, i] - share * between) + share * squares[b, i]
            squares[a, i] = squares[i, a] = mixed


def lloyd_in_threads(
    columns: Array, weights: Array, rounds: int, centres: Array, chunks: list[slice], labels: Array
) -> float:
    """The same, a chunk of rows at a time."""
    cost, sums = np.inf, np.zeros((len(chunks), len(centres), len(columns) + 1))

    def of_chunk(i: int) -> float:
        return assign(columns, weights, centres, sums[i], labels, chunks[i].start, chunks[i].stop)

    for turn in range(rounds + 1):
        before, cost = cost, sum(threads.run(of_chunk, range(len(chunks))))
        if turn == rounds or not move(centres, sums.sum(axis=0), cost, before):
            break
    return cost


class TensorKMeans:
    """`seed` and `lloyd` for tensors, by matrix products. The rows should be centred."""

    def __init__(self, xp: Any, rows: Any, weights: Any) -> None:
        self.xp, self.rows, self.weights = xp, rows, weights
        self._squares = xp.sum(rows * rows, axis=1)

    def _distances(self, centres: Any) -> Any:
        own = self.xp.sum(centres * centres, axis=1, keepdims=True)
        return abs(own + self._squares - (2 * centres) @ self.rows.mT)

    def seeds(self, draws: Any) -> Any:
        xp, chosen, nearest = self.xp, list[Any](), None
        for own in draws:
            ends = xp.cumsum(self.weights if nearest is None else self.weights * nearest, 0)
            own = own[:1] if nearest is None else own
            tried = self.rows[xp.searchsorted(ends[:-1], own * ends[-1], side="right")]
            each = self._distances(tried)
            each = each if nearest is None else xp.minimum(each, nearest)
            best = xp.argmin(each @ self.weights)[None]
            nearest, chosen = each[best][0], [*chosen, tried[best]]
        return xp.concat(chosen)

    def lloyd(self, centres: Any, rounds: int) -> tuple[float, Any, Any]:
        """The cost, the centres and the labels."""
        xp, cost, numbers = self.xp, np.inf, self.xp.arange(len(centres), device=centres.device)
        for turn in range(rounds + 1):
            labels = xp.argmin(distances := self._distances(centres), axis=0)
            before, cost = cost, float(xp.min(distances, axis=0) @ self.weights)
            if turn == rounds or cost > before * (1.0 - _SETTLED):
                break
            shares = (labels == numbers[:, None]) * self.weights
            sizes = xp.sum(shares, axis=1, keepdims=True)
            centres = xp.where(sizes > 0, shares @ self.rows / sizes, centres)
        return cost, centres, labels

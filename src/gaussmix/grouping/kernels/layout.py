"""Lays out a graph, so that neighbours lie together and other points apart."""

import numpy as np

from gaussmix.kernels.compile import Array, kernel

_STRANGERS = 5  # that push a point away, for each neighbour that pulls it
_TIGHTNESS = 1.9


@kernel
def pull_and_push(
    points: Array, ends: Array, weights: Array, epoch: int, epochs: int, seed: int
) -> None:
    """One epoch of stochastic descent, as in UMAP (McInnes, Healy and Melville 2018).

    An edge is visited in a share of the epochs that equals its weight.
    """
    (n, d), rate = points.shape, 1.0 - epoch / epochs
    state = np.uint64(seed) * np.uint64(epochs) + np.uint64(epoch)
    for edge in range(len(weights)):
        if int((epoch + 1) * weights[edge]) == int(epoch * weights[edge]):
            continue
        i, j = ends[0, edge], ends[1, edge]
        for turn in range(_STRANGERS + 1):
            square = 0.0
            for axis in range(d):
                square += (points[i, axis] - points[j, axis]) ** 2
            force = 2.0 * rate / (1.0 + _TIGHTNESS * square)
            force *= 1.0 / (0.01 + square) if turn else -_TIGHTNESS
            for axis in range(d):
                move = min(4.0, max(-4.0, force * (points[i, axis] - points[j, axis])))
                points[i, axis] += move
                if not turn:
                    points[j, axis] -= move
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            j = np.intp(((state >> np.uint64(32)) * np.uint64(n)) >> np.uint64(32))

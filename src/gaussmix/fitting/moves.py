"""Ways out of a local optimum. Each turns responsibilities (n, K) into other responsibilities."""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import count

import numpy as np
from scipy.linalg import lapack

from gaussmix.checks import Array
from gaussmix.fitting.starts import Starts
from gaussmix.kernels import threads

_LONG = 8000  # rows, past which threads pay


def _favour_first(n: int, rng: np.random.Generator) -> int:
    """An index below n, the low ones far more often."""
    return min(int((n + 1) ** rng.random()) - 1, n - 1)


@lru_cache(16)
def _pairs(k: int) -> tuple[Array, ...]:
    return np.triu_indices(k, 1)


def joined(resp: Array, first: int, second: int) -> Array:
    """The responsibilities with a later component, the `second`, added to the `first`."""
    fewer = np.delete(resp, second, axis=1)
    fewer[:, first] += resp[:, second]
    return fewer


class Moves:
    """Proposals around one partition."""

    def __init__(self, resp: Array, starts: Starts, rng: np.random.Generator) -> None:
        self.resp, self.starts, self.rng = resp, starts, rng
        self.k, self.shares = resp.shape[1], np.ascontiguousarray(resp.T)  # (K, n)

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """Pairs to merge, those that share the most rows first."""
        weighted = self.shares * self.starts.weights
        common, sizes = weighted @ self.resp, weighted.sum(axis=1) + 1e-9
        centres = weighted @ self.starts.standard.rows / sizes[:, None]
        i, j = _pairs(self.k)
        # Where nothing overlaps, Ward's cost decides.
        ward = ((centres[i] - centres[j]) ** 2).sum(axis=1) / (1 / sizes[i] + 1 / sizes[j])
        closeness = (common[i, j] + 0.05) / np.minimum(sizes[i], sizes[j]) / (1 + ward) ** 0.1
        order = np.argsort(-closeness, kind="stable")
        return list(zip(i[order].tolist(), j[order].tolist(), strict=True))

    def _centred(self, share: Array, rows: Array) -> tuple[Array, Array]:
        weights = share * self.starts.weights + 1e-300
        weights /= weights.sum()
        return rows - weights @ rows, weights

    def _long_axis(self, share: Array) -> tuple[Array, float]:
        """Which side of a component's long axis each row is on, and how two-humped it is."""
        own, everywhere = np.flatnonzero(share >= 0.05 * share.max()), np.zeros(len(share), bool)
        weights = share[own] * self.starts.weights[own] + 1e-300
        weights /= weights.sum()
        rows = self.starts.standard.rows[own]
        rows -= weights @ rows
        last = rows.shape[1]  # LAPACK alone can find one axis, and with little overhead
        axis = lapack.dsyevx((rows.T * weights) @ rows, range="I", il=last, iu=last)[1][:, 0]
        along = rows @ (axis if axis[np.abs(axis).argmax()] > 0 else -axis)
        everywhere[own] = side = along > 0
        explained = (weights @ np.abs(along)) ** 2 / 4 / (weights @ along**2 + 1e-300)
        part = weights @ side
        return everywhere, explained / (part * (1 - part) + 1e-3)

    @cached_property
    def halves(self) -> list[tuple[int, Array]]:
        """Components to split along their long axes, the most promising first."""
        workers = None if len(self.resp) > _LONG else 1
        sides, humps = zip(*threads.run(self._long_axis, [*self.shares], workers), strict=True)
        sizes = self.shares @ self.starts.weights
        promise = sizes * (np.maximum(np.array(humps) - 0.66, 0.0) + 0.01)
        return [(c, sides[c]) for c in np.argsort(-promise, kind="stable").tolist()]

    def _random_part(self, share: Array) -> Array:
        """Some of a component's rows: one side of a plane, its core, a patch or a band."""
        views, kind = self.starts.views, self.rng.random()
        rows, weights = self._centred(share, views[self.rng.integers(len(views))].rows)
        if kind < 0.25:
            return rows @ self.rng.normal(size=rows.shape[1]) > 0
        rows, size = rows / np.sqrt(weights @ (rows * rows) + 1e-12), 0.5
        if kind > 0.33:
            a, b = weights.cumsum()[:-1].searchsorted(self.rng.random(2))
            rows, size = rows - rows[a], self.rng.uniform(0.05, 0.35)
            if kind > 0.6 and rows.shape[1] > 1:  # distances from the line through two rows
                rows = rows - (rows @ rows[b])[:, None] * (rows[b] / (rows[b] @ rows[b] + 1e-300))
        distances = np.einsum("ij,ij->i", rows, rows)
        order = distances.argsort()
        last = weights[order].cumsum()[:-1].searchsorted(size)
        return distances <= distances[order[last]] + 1e-9

    def merged(self, rank: int) -> Array:
        """One component fewer."""
        return joined(self.resp, *self.pairs[rank])

    def split(self, rank: int) -> Array:
        """One component more. Past K, the ranks are random splits."""
        c, part = self.halves[rank % self.k]
        if rank >= self.k:
            part = self._random_part(self.resp[:, c])
        resp = np.column_stack([self.resp, self.resp[:, c] * part])
        resp[:, c] *= ~part
        return resp

    def _merge_and_split(self, pair: int, target: int, at_random: bool) -> Array:
        (i, j), (c, part) = self.pairs[pair], self.halves[target]
        resp = self.resp.copy()
        resp[:, i] += resp[:, j]
        if c in (i, j):
            c, at_random = i, True
        if at_random:
            part = self._random_part(resp[:, c])
        resp[:, j] = resp[:, c] * part
        resp[:, c] *= ~part
        return resp

    def _shaken(self) -> Array:
        """A part of the rows, handed to components at random."""
        resp, n = self.resp.copy(), len(self.resp)
        moved = np.flatnonzero(self.rng.random(n) < self.rng.uniform(0.05, 0.4))
        resp[moved] = self.resp[self.rng.integers(n, size=len(moved))]
        return resp

    def proposals(self, fresh: bool) -> Iterator[Array]:
        """Partitions of the same K without end. If `fresh`, the likeliest moves come first."""
        for pair, target in [(0, 0), (0, 1), (1, 0), (1, 1), (0, 2), (2, 0)] if fresh else []:
            if pair < len(self.pairs) and target < self.k:
                yield self._merge_and_split(pair, target, False)
        for turn in count():
            if turn % 5 == 4:
                yield self._shaken()
            else:
                pair = _favour_first(len(self.pairs), self.rng)
                yield self._merge_and_split(pair, int(self.rng.integers(self.k)), turn % 5 != 0)

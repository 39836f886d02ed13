"""How deep the dips in a density are. Rows and components are both joined by this code."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_matrix, csgraph

from gaussmix.checks import Array

# A saddle's height is known only from the rows near it, so more than these add little certainty.
_NEARBY_ROWS = 150.0


def depth(rows: float, rise: float) -> float:
    """The dip below a mode of so many rows, whose log density is on average `rise` above it.

    The square root steadies the variance of a count, so this is roughly a z-score.
    """
    return -math.expm1(-max(rise, 0.0) / 2) / math.sqrt(1 / max(rows, 1e-9) + 1 / _NEARBY_ROWS)


def pieces(ends: Array, n: int) -> Array:
    """The connected piece that each of n points is in, under edges with these ends (2, edges)."""
    graph = coo_matrix((np.ones(ends.shape[1]), tuple(ends)), (n, n))
    return csgraph.connected_components(graph, directed=False)[1]


@dataclass(frozen=True)
class Dips:
    """A spanning tree along a density's ridges. It is cut at its edges in their order."""

    ends: Array  # (2, n - 1)
    depths: Array
    sizes: Array  # the rows of the smaller mode
    saddles: Array  # the log density at each edge's lowest
    heights: Array  # and at each point

    @staticmethod
    def of(heights: Array, sizes: Array, ends: Array, saddles: Array) -> "Dips":
        """Join points along a connected graph from its highest edge down; the deepest dip is first.

        `heights` and `saddles` are log densities. Where two modes meet, the dip is that of the
        lesser, as in the persistence clustering of Chazal, Guibas, Oudot and Skraba (2013).
        """
        n, order = len(heights), np.argsort(-saddles, kind="stable")
        ranks = coo_matrix((np.arange(1.0, len(order) + 1), tuple(ends[:, order])), (n, n))
        kept = order[np.sort(csgraph.minimum_spanning_tree(ranks).data).astype(np.intp) - 1]
        modes, rows, totals = list(range(n)), sizes.tolist(), (sizes * heights).tolist()

        def mode(point: int) -> int:
            while modes[point] != point:
                modes[point] = modes[modes[point]]
                point = modes[point]
            return point

        ends, saddles, (depths, smaller) = ends[:, kept], saddles[kept], np.empty((2, len(kept)))
        for i, (a, b, saddle) in enumerate(zip(*ends.tolist(), saddles, strict=True)):
            a, b = mode(a), mode(b)
            depths[i] = min(depth(rows[h], totals[h] / rows[h] - saddle) for h in (a, b))
            smaller[i] = min(rows[a], rows[b])
            modes[b], rows[a], totals[a] = a, rows[a] + rows[b], totals[a] + totals[b]
        found = Dips(ends, depths, smaller, saddles, heights)
        return found.reordered(np.lexsort((saddles, -depths)))

    def reordered(self, order: Array) -> "Dips":
        edges = self.depths[order], self.sizes[order], self.saddles[order]
        return Dips(self.ends[:, order], *edges, self.heights)

    def modes(self, count: int) -> Array:
        """Each point's mode, when the tree is cut at its first `count - 1` edges."""
        return pieces(self.ends[:, count - 1 :], len(self.heights))

    def around(self, labels: Array, chance: float | Array = 0.0) -> Array:
        """Each group's dip, at its highest pass to any other group, past a fall due to chance.

        A column of such falls gives a row of dips for each.
        """
        sizes, sides = np.bincount(labels), labels[self.ends]
        passes = np.full(len(sizes), np.inf if len(sizes) == 1 else -np.inf)
        cut = np.flatnonzero(sides[0] != sides[1])
        np.maximum.at(passes, sides[:, cut].ravel(), np.tile(self.saddles[cut], 2))
        rises = np.bincount(labels, self.heights) / sizes - passes
        return np.vectorize(depth, [float])(sizes, rises - chance)

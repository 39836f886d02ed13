"""How deep the dips in a density are. Rows and components are both joined by this code."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import coo_matrix, csgraph

from gaussmix.checks import Array

# A saddle's height is known only from the rows near it, so more than these add little certainty.
_NEARBY_ROWS = 150.0


def depth(rows: float, rise: float) -> float:
    """The dip below a hill of so many rows, whose log density is on average `rise` above it.

    The square root steadies the variance of a count, so this is roughly a z-score.
    """
    return -math.expm1(-max(rise, 0.0) / 2) / math.sqrt(1 / max(rows, 1e-9) + 1 / _NEARBY_ROWS)


@dataclass(frozen=True)
class Dips:
    """A spanning tree along a density's ridges. It is cut at its edges in their order."""

    ends: Array  # (2, n - 1)
    depths: Array
    sizes: Array  # the rows of the smaller hill
    saddles: Array  # the log density at each edge's lowest
    heights: Array  # and at each point

    @staticmethod
    def of(heights: Array, sizes: Array, ends: Array, saddles: Array) -> "Dips":
        """Join points along a connected graph from its highest edge down; the deepest dip is first.

        `heights` and `saddles` are log densities. Where two hills meet, the dip is that of the
        lesser, as in the persistence clustering of Chazal, Guibas, Oudot and Skraba (2013).
        """
        n, order = len(heights), np.argsort(-saddles, kind="stable")
        ranks = coo_matrix((np.arange(1.0, len(order) + 1), tuple(ends[:, order])), (n, n))
        kept = order[np.sort(csgraph.minimum_spanning_tree(ranks).data).astype(np.intp) - 1]
        hills, rows, totals = list(range(n)), sizes.tolist(), (sizes * heights).tolist()

        def hill(point: int) -> int:
            while hills[point] != point:
                hills[point] = hills[hills[point]]
                point = hills[point]
            return point

        depths, smaller = np.empty((2, len(kept)))
        for i, (a, b, saddle) in enumerate(
            zip(*ends[:, kept].tolist(), saddles[kept], strict=True)
        ):
            a, b = hill(a), hill(b)
            depths[i] = min(depth(rows[h], totals[h] / rows[h] - saddle) for h in (a, b))
            smaller[i] = min(rows[a], rows[b])
            hills[b], rows[a], totals[a] = a, rows[a] + rows[b], totals[a] + totals[b]
        found = Dips(ends[:, kept], depths, smaller, saddles[kept], heights)
        return found.reordered(np.lexsort((saddles[kept], -depths)))

    def reordered(self, order: Array) -> "Dips":
        edges = self.depths[order], self.sizes[order], self.saddles[order]
        return Dips(self.ends[:, order], *edges, self.heights)

    @cached_property
    def n_points(self) -> int:
        return len(self.depths) + 1

    def hills(self, count: int) -> Array:
        """Each point's hill, when the tree is cut at its first `count - 1` edges."""
        ends, n = self.ends[:, count - 1 :], self.n_points
        graph = coo_matrix((np.ones(ends.shape[1]), tuple(ends)), (n, n))
        return csgraph.connected_components(graph, directed=False)[1]

    def rise_between(self, first: Array, second: Array) -> float:
        """How far the lower of two sets' summits stands above the highest pass between them."""
        sides = np.zeros(self.n_points, np.int8)
        sides[first], sides[second] = 1, -1
        crossing = sides[self.ends].prod(axis=0) < 0
        summit = min(np.quantile(self.heights[own], 0.8) for own in (first, second))
        return float(summit - self.saddles[crossing].max(initial=-np.inf))


def along_line(places: Array, weights: Array, second: Array) -> float:
    """The depth of the dip between two sets of rows on a line. `second` marks one of them."""
    sides = (~second, second)
    means = [np.average(places[own], weights=weights[own]) for own in sides]
    width = np.sqrt(np.average((places - np.where(second, *means[::-1])) ** 2, weights=weights))
    if width <= 1e-9 * abs(means[1] - means[0]):
        return depth(min(weights[own].sum() for own in sides), math.inf)
    grid = np.linspace(means[0], means[1], 33)
    density = np.exp(-0.5 * ((grid[:, None] - places) / (0.4 * width)) ** 2) @ weights + 1e-300
    peaks = np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1]
    saddle = int((density / np.minimum(*peaks)).argmin())
    each = zip(sides, peaks, strict=True)
    return min(
        depth(weights[own].sum(), np.log(top[saddle] / density[saddle])) for own, top in each
    )

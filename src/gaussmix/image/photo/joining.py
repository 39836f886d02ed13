"""From superpixels to regions: neighbours join, the most alike across the weakest border first."""

from collections.abc import Iterator

import numpy as np

from gaussmix.checks import Array
from gaussmix.image.photo.miniature import EDGE_UNITS, blurred, steepness
from gaussmix.image.photo.superpixels import Superpixels

_SIZE_POWER = 0.8  # a little under Ward's 1, so that a small, distinct object can outlast others
_BLUR = 2.5  # in cells: enough to even out a texture


def joins(pieces: Superpixels, counts: Array, colours: Array) -> Iterator[tuple[Array, float]]:
    """Each superpixel's region, for every number of regions from all of them down to one,
    and what the last join cost, as if the picture's area were 1.

    `counts` are the superpixels' totals of the codebooks' posteriors, and `colours` each cell's
    posteriors for colour. Joining two regions costs

        size x difference of their mixtures x gradient x (change of local mixture) ** 2,

    with the last two averaged along their border. An edge within a texture has only the first.
    """
    planes = colours.T.astype(np.float32, order="C").reshape(-1, *pieces.small.shape)
    change = steepness(np.sqrt(blurred(planes, _BLUR) + np.float32(1e-3)))
    gradient = steepness(blurred(pieces.small.lab * EDGE_UNITS, 0.8))
    n, first, second = pieces.count, pieces.first, pieces.second
    borders = np.zeros((n, n, 3))
    borders[first, second] = borders[second, first] = np.column_stack(
        [pieces.lengths, pieces.along_borders(gradient), pieces.along_borders(change)]
    )
    counts, areas = counts.copy(), pieces.areas + 1e-9

    def cost(a: Array | int, b: Array) -> Array:
        own, other = counts[a] / areas[a, None], counts[b] / areas[b, None]
        chi_squared = ((own - other) ** 2 / (own + other + 1e-6)).sum(axis=1) / 2
        length, slope, shift = borders[a, b].T
        size = (areas[a] * areas[b] / (areas[a] + areas[b])) ** _SIZE_POWER
        return size * (chi_squared + 0.1) * (slope / length + 1) * (shift / length + 0.01) ** 2

    costs, regions = np.full((n, n), np.inf), np.arange(n)
    costs[first, second] = costs[second, first] = cost(first, second)
    yield regions, 0.0
    for _ in range(n - 1):
        kept, gone = divmod(int(costs.argmin()), n)
        paid = costs[kept, gone] / pieces.areas.sum() ** _SIZE_POWER
        counts[kept] += counts[gone]
        areas[kept] += areas[gone]
        borders[kept] += borders[gone]
        borders[kept, [kept, gone]] = borders[:, gone] = 0
        borders[:, kept] = borders[kept]
        costs[gone] = costs[:, gone] = np.inf
        near = np.flatnonzero(borders[kept, :, 0])
        costs[kept, near] = costs[near, kept] = cost(kept, near)
        regions = np.where(regions == gone, kept, regions)
        yield regions, paid

"""The rows that groups are looked for in. Each of them counts as one observation."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist
from sklearn.neighbors import kneighbors_graph

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.data.sample import take_sample
from gaussmix.fitting.dataset import Dataset, arranged
from gaussmix.fitting.view import View

_FEW = 30  # distinct rows, of which even the rarest may have been seen many times
_HEAP = 0.02, 10  # a row with this share of the weight, and so many times the usual one
_WILD, _WILD_ROWS = 0.7, 3  # spans of the other cells beyond them; more such rows may be a group
_CENTRES, _ROWS_A_CENTRE, _RARE_ROWS = 20, 25, (15, 100)


def weight_of_a_row(block: Block) -> tuple[float, bool]:
    """The weight that stands for one observation, and whether repeats are observations too.

    They are where few different rows are possible, as with a few answers. Otherwise they are
    copies or survey weights, which must not make a chance bump look certain.
    """
    places = [np.unique(column, return_inverse=True)[1] for column in block.rows.T]
    chances = [((np.bincount(own, block.counts) / block.total) ** 2).sum() for own in places]
    unit = min(np.quantile(block.counts, 0.02), np.inf if len(block) > _FEW else 1)
    counted = np.max(places) < _FEW / 2 < len(block) and np.allclose(block.counts % unit, 0)
    if counted or -np.log(chances).sum() < np.log(20 * len(block)):
        return float(unit), True
    return float(np.median(block.counts)), False


def observations(block: Block, most: int, rng: np.random.Generator) -> Block:
    """Distinct rows, each as often as it was observed, with no weights and in a random order."""
    unit, repeated = weight_of_a_row(block)
    copies = block.counts / unit
    if not repeated:
        heaps = (block.counts > _HEAP[0] * block.total) & (copies > _HEAP[1])
        copies = np.where(heaps, copies, copies.clip(max=1))
    copies *= min(most / copies.sum(), 1)
    times = np.diff((np.r_[0, copies.cumsum()] + rng.uniform(0.01, 0.99)).astype(int))
    return replace(block[rng.permutation(np.arange(len(block)).repeat(times))], weights=None)


def wild_rows(numbers: Array) -> Array:
    """Marks the few rows with a cell that is far beyond its column's others."""
    wild = np.zeros(len(numbers), bool)
    for column in numbers.T:
        if len(seen := np.sort(column[~np.isnan(column)])) >= 10 * _WILD_ROWS:
            low, high = seen[_WILD_ROWS], seen[-1 - _WILD_ROWS]
            wild |= np.abs(column - (low + high) / 2) > (_WILD + 0.5) * ((high - low) or np.inf)
    return wild & (wild.mean() < 0.2)


def _clumps(points: Array, usual: Array) -> Iterator[Array]:
    """Sets of points that are further from other sets and the `usual` than from each other."""
    links = kneighbors_graph(points, _RARE_ROWS[0], mode="distance")
    clumps = csgraph.connected_components(links.minimum(links.T), directed=False)[1]
    large = np.bincount(clumps) >= _RARE_ROWS[0]
    for own in (clumps == clump for clump in np.flatnonzero(large)):
        gap = cdist(points[own], np.vstack([usual, points[large[clumps] & ~own]])).min(initial=1e9)
        # On a line, chance leaves wider gaps.
        if gap > (1 + 2 / points.shape[1] ** 2) * np.median(links[own].max(axis=1).toarray()):
            yield np.flatnonzero(own)


def rare_groups(data: Dataset, sample: Block, columns: list[int]) -> list[Block]:
    """Some rows of each clump that lies apart, and is too rare to show in the sample."""
    cells, rng = np.ma.masked_invalid(sample.rows[:, columns]), np.random.default_rng(data.seed)
    centre, widths = cells.mean(axis=0).filled(0), cells.std(axis=0).filled(0) + 1e-300
    view = View(((cells - centre) / widths).filled(0), np.ones(len(sample)))
    _, centres, labels = view.lloyd(view.seeds(_CENTRES, rng), 10)
    within = np.cov((view.rows - centres[labels]).T) + 1e-3 * np.eye(len(columns))
    whitening = np.linalg.cholesky(np.linalg.inv(within))
    centres = centres[np.bincount(labels, minlength=_CENTRES) >= _ROWS_A_CENTRE] @ whitening

    def placed(block: Block) -> Array:
        return np.nan_to_num((block.on_host().rows[:, columns] - centre) / widths) @ whitening

    def distances(block: Block) -> Array:
        return cdist(centres, placed(block), "sqeuclidean").min(axis=0, initial=1e300)

    limit = np.quantile(distances(sample), 0.98)
    outer = arranged(data.rows, lambda block: block.on_host()[distances(block) > limit], False)
    outer = replace(take_sample(outer, len(sample) // 2, data.seed).block, weights=None)
    usual = placed(sample)[distances(sample) <= limit]
    found = _clumps(placed(outer), usual) if len(outer) > _RARE_ROWS[0] else ()
    return [outer[rng.permutation(own)[: _RARE_ROWS[1]]] for own in found]

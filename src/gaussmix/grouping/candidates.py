"""The partitions to choose from: of the mixtures, their consensus and joins, and the ridges."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, islice

import numpy as np

from gaussmix.checks import Array
from gaussmix.fitting.em import Stop
from gaussmix.fitting.moves import joined
from gaussmix.fitting.quick import quick_fit
from gaussmix.fitting.view import View
from gaussmix.grouping.boundaries import Boundaries, whitening
from gaussmix.grouping.dips import pieces
from gaussmix.grouping.evidence import Evidence
from gaussmix.kernels import threads

_COMPARED_ROWS = 2000
_JOINED = 8, 13  # the sizes from which groups are joined
_FAINT = 0.3  # a dip's depth
_IN_LINE, _AFTER_A_JOIN = 0.3, Stop(6, 0.5, plain=True)  # log-likelihood lost for each row joined
_SETTLING_ROWS = 1000


def numbered(labels: Array) -> Array:
    """The same groups, numbered from 0 with none empty."""
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]


def unparted(labels: Array, twins: Array) -> Array:
    """Equal rows go where most of them are, since no model could part them."""
    votes = np.bincount(twins * (k := labels.max() + 1) + labels, minlength=len(twins) * k)
    return numbered(votes.reshape(-1, k).argmax(axis=1)[twins])


def coarser(labels: Array, between: Boundaries) -> Iterator[Array]:
    """From two groups up to all of them, parted at the strongest boundaries first."""
    for count in range(2, labels.max() + 2):
        yield pieces(between.ends[:, count - 1 :], labels.max() + 1)[labels]


def of_ridges(evidence: Evidence, wanted: int) -> Iterator[Array]:
    if dips := evidence.dips:
        near = range(evidence.n_modes - 3, evidence.n_modes + 6)
        counts = sorted({2, 3, 4, wanted, *near, *evidence.counts})
        yield from (dips.modes(k) for k in counts if 1 < k <= 1 + (dips.depths > _FAINT).sum())


def of_consensus(evidence: Evidence, wanted: int, seed: int) -> list[Array]:
    """k-means on the rows' profiles, and the modes cut until there are as many as are wanted."""
    view = View(evidence.profiles, np.ones(n := len(evidence.points)))

    def by_kmeans(k: int) -> list[Array]:
        rng = np.random.default_rng([seed, k])
        tries = (view.thorough(k, rng, k // 5, 15) for _ in range(2))
        return [numbered(min(tries, key=lambda found: found.cost).labels)]

    def by_cuts() -> list[Array]:
        if (count := evidence.n_modes if evidence.n_modes < wanted else 1) >= wanted:
            return []
        start = evidence.dips.modes(count) if evidence.dips else np.zeros(n, np.intp)
        cuts = evidence.finer(unparted(start, evidence.points.twins), seed)
        return [*islice((own for own in cuts if own.max() + 1 == wanted), 1)]

    counts = evidence.counts[:0:-1]  # the dearest first
    jobs = [partial(by_kmeans, k) for k in counts]
    return [*chain(*threads.together(by_cuts, *jobs)[::-1])]


def between_sizes(evidence: Evidence, seed: int) -> Iterator[Array]:
    """For the counts that the ensemble skips: joins of its mixtures, and k-means if many."""
    points, last = evidence.points, len(evidence.families) - 1
    for family, _, resp in evidence.members:
        if resp.shape[1] in _JOINED and family in (1, last):
            labels = numbered(resp.argmax(axis=1))
            joins = coarser(labels, evidence.spaces.boundaries(labels))
            yield from islice(joins, (_JOINED[0] - 1) * (resp.shape[1] > _JOINED[0]), None)
    if _JOINED[1] < evidence.most:
        labels = numbered(evidence.members[-1].resp.argmax(axis=1))
        view = View(points.weighted @ whitening(points.weighted, labels)[1], np.ones(len(points)))
        for k in range(max(evidence.n_modes, _JOINED[1]), evidence.most):
            yield numbered(view.thorough(k, np.random.default_rng(seed), k // 5, 10).labels)


def _cheapest_join(rows: Array, resp: Array) -> Array | None:
    """The responsibilities with two Gaussians made one, unless every such join loses much.

    The loss is in classification likelihood, as in Banfield and Raftery (1993).
    """
    (n, d), (first, second) = rows.shape, np.triu_indices(k := resp.shape[1], 1)
    rows = np.c_[rows, np.ones(n)]
    moments = (resp.T[:, None] * rows.T) @ rows + 0.01 * np.eye(d + 1)
    moments = np.r_[moments, moments[first] + moments[second]]
    sizes = moments[:, d, d]
    costs = sizes * (np.linalg.slogdet(moments / sizes[:, None, None])[1] / 2 - np.log(sizes))
    losses = (costs[k:] - costs[first] - costs[second]) / sizes[k:]
    if losses[best := losses.argmin()] > _IN_LINE:
        return None
    return joined(resp, first[best], second[best])


def of_lines(evidence: Evidence) -> Iterator[Array]:
    """The best full mixtures, with pieces joined that lie in line. No start finds an X whole."""
    last = len(evidence.families) - 1
    for place, _, resp in evidence.favourites:
        family = evidence.families[place]
        if family.code != "VVV" or place <= last - len(evidence.points.scales):
            continue
        rows, block = family.numbers[:_SETTLING_ROWS], family.block[:_SETTLING_ROWS]
        while resp.shape[1] > 2 and (start := _cheapest_join(rows, resp[: len(rows)])) is not None:
            if not (fit := quick_fit(family.model(start.shape[1]), block, [start], _AFTER_A_JOIN)):
                break
            resp = fit.model.responsibilities(fit.end.params, family.block)
            yield numbered(resp.argmax(axis=1))


def marks_of(partitions: list[Array], rows: int | None = None) -> Array:
    """An indicator for each group of each partition, side by side."""
    each = [own[:rows] == np.arange(own.max() + 1)[:, None] for own in partitions]
    return np.vstack(each, dtype=np.float32).T


class Overlaps:
    """How many rows each group of some partitions shares with each other group."""

    def __init__(self, partitions: list[Array]) -> None:
        self.counts = np.array([labels.max() + 1 for labels in partitions])
        self.firsts = np.cumsum([0, *self.counts[:-1]])
        self.owners = np.arange(len(partitions)).repeat(self.counts)
        marks = marks_of(partitions, _COMPARED_ROWS)
        self.shared, n = marks.T @ marks, len(marks)
        self.sizes = self.shared.diagonal().clip(1)
        pairs = np.add.reduceat(self.shared * (self.shared - 1), self.firsts, axis=1, dtype=float)
        pairs = np.add.reduceat(pairs, self.firsts)
        chance = np.outer(own := pairs.diagonal(), own) / max(n * (n - 1), 1)
        room = (own[:, None] + own) / 2 - chance
        # The adjusted Rand index of each pair of partitions.
        self.rand = np.where(room > 0, (pairs - chance) / room.clip(1e-9), 1.0)
        # For each group, its best Jaccard index with a group of each partition.
        jaccard = self.shared / (self.sizes[:, None] + self.sizes - self.shared)
        self.matches = np.maximum.reduceat(jaccard, self.firsts, axis=1)
        self.worst = np.minimum(worst := np.minimum.reduceat(self.matches, self.firsts), worst.T)

    def groups(self, partition: int) -> slice:
        return slice(self.firsts[partition], self.firsts[partition] + self.counts[partition])

"""Grows the tree of groups from the top, and says how many of its splits are real.

docs/groups.md states the method, and the data that guided its constants.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np

from gaussmix.checks import Array
from gaussmix.grouping.evidence import Evidence
from gaussmix.grouping.ridges import CLEAR_DIP, FAINT_DIP
from gaussmix.grouping.splits import Proposal

AGREED, _CHANCE_AGREEMENT = 0.8, 0.55  # adjusted Rand indices
_AGREED_LEVELS, _AGREED_DIPS, _SIMPLER = 0.9, 0.65, 0.05
_FEW_GROUPS = 8  # with more, the panel's quick fits may count a Gaussian too many
_TILING = 1.3  # components for each group
_LOOK_AHEAD, _SPARE = 9, 3  # splits past the clear ones: to judge, and to keep past those chosen
_SHALLOW = 0.9  # a dip that could be chance, but seldom is
_LARGE_HILL = 150  # rows
_TOSS_UP = 0.05  # in agreement


class Split(NamedTuple):
    """The i-th split takes the new group i + 1 out of `parent`."""

    parent: int
    dip: float  # how deep the density's dip between the two is; from 2, it is beyond chance
    agreement: float  # of the panel with all the groups that there are after it
    clear: bool  # whether a dip shows that it is real


@dataclass(frozen=True)
class Tree:
    splits: tuple[Split, ...]
    count: int  # how many groups there are, by the evidence

    @property
    def n_leaves(self) -> int:
        return len(self.splits) + 1

    def groups(self, count: int) -> Array:
        """Each leaf's group, when there are `count` of them."""
        groups = np.arange(self.n_leaves)
        for leaf in range(count, self.n_leaves):
            groups[leaf] = groups[self.splits[leaf - 1].parent]
        return groups

    def nearest(self, allowed: Sequence[int] | None) -> int:
        """The allowed count that is nearest to the evidence's."""
        return min(allowed or [self.count], key=lambda count: abs(count - self.count))

    @property
    def defensible(self) -> list[int]:
        """The other counts that dips support, or on which the panel agrees about as well."""
        own = self.splits[self.count - 2].agreement if self.count > 1 else 1.0
        least = min(own - _TOSS_UP, AGREED + _TOSS_UP)
        counts = range(max(self.count - _SPARE, 2), self.count)
        fewer = [count for count in counts if self.splits[count - 2].agreement >= least]
        later = self.splits[self.count - 1 :] if self.count > 1 else ()
        more = takewhile(
            lambda split: split.agreement >= least and split.dip >= _SHALLOW / 2, later
        )
        return fewer + [self.count + i for i, _ in enumerate(more, 1)]


def _at_dips(evidence: Evidence, first: int, last: int, labels: Array) -> Iterator[Split]:
    """Cut the ridges, from `first` groups up to `last`. `labels` change as the splits are made."""
    for count in range(first, last) if evidence.dips else ():
        assert evidence.dips is not None
        hills = evidence.hills(count + 1)
        sides = [
            hills == hills[evidence.nodes == end][0] for end in evidence.dips.ends[:, count - 1]
        ]
        parent = int(labels[sides[0]][0])
        labels[min(sides, key=lambda side: evidence.weights[side].sum())] = count
        depth = float(evidence.dips.depths[count - 1])
        yield Split(parent, depth, evidence.panel.agreement(labels), count < evidence.n_hills)


def _by_panel(evidence: Evidence, labels: Array, seed: int) -> Iterator[Split]:
    """Take the panel's proposals: first those with a dip, and else those that it is surest of."""

    def proposal(group: int) -> Proposal:
        rows = np.flatnonzero(labels == group)
        return Proposal.of(evidence, rows, np.random.default_rng([seed, len(rows)]))

    waiting = [proposal(group) for group in range(labels.max() + 1)]
    while True:
        parent = max(range(len(waiting)), key=lambda g: (waiting[g].clear, waiting[g].gain))
        if not (best := waiting[parent]).gain:
            return
        labels[best.rows[best.second]] = len(waiting)
        waiting[parent], waiting[len(waiting) :] = proposal(parent), [proposal(len(waiting))]
        yield Split(parent, best.dip, evidence.panel.agreement(labels), best.clear)


def _tiled(evidence: Evidence, count: int) -> bool:
    """Whether BIC needs so many Gaussians for these groups that they must have other shapes."""
    return evidence.flat and evidence.panel.likeliest.k > _TILING * count + 1


def _count(evidence: Evidence, tree: Tree) -> int:
    """The groups that dips part, or more if the panel finds that they overlap with no dip."""
    panel, hills = evidence.panel, evidence.n_hills
    agreement = [0.0, 0.0, *(split.agreement for split in tree.splits)]  # by count
    parted = 1 + next((i for i, s in enumerate(tree.splits) if not s.clear), len(tree.splits))
    least = _AGREED_LEVELS if evidence.n_discrete else _AGREED_DIPS
    gaussians = panel.likeliest.k
    if _tiled(evidence, parted):
        parted = hills  # a line can always part the pieces of a shape
    while parted > hills and agreement[parted] < max(least, agreement[hills] - _TOSS_UP):
        parted -= 1
    for split in tree.splits[parted - 1 : min(gaussians, _FEW_GROUPS) - 1]:
        shallow = split.dip >= _SHALLOW and split.agreement >= max(least, AGREED + _TOSS_UP)
        if not shallow or parted == 1 or _tiled(evidence, parted + 1):
            break
        parted += (
            1  # such a dip counts if BIC has room for it, and nearly all the models part there
        )
    if evidence.flat and parted > 1:
        gaussians -= evidence.n_halos
        close = parted < gaussians <= min(parted + 2, tree.n_leaves, _FEW_GROUPS)
        return gaussians if close and agreement[gaussians] >= AGREED else parted
    most = max(parted, min(int(np.median(panel.best_counts)), tree.n_leaves))
    most = max(parted, min(most, gaussians + 1)) if evidence.flat else most
    count = max(range(parted, most + 1), key=lambda k: agreement[k] - _SIMPLER * np.log(k))
    if parted > 1:
        return count if agreement[count] >= _AGREED_DIPS else parted
    if gaussians == 1 or (evidence.flat and gaussians > count + 1):
        return 1
    return count if agreement[count] >= (AGREED if evidence.one_group else _CHANCE_AGREEMENT) else 1


def _large_hills(evidence: Evidence) -> int:
    """On a map. With so many rows, neighbours know a curved group better than the panel does."""
    if not (evidence.mapped and evidence.dips):
        return 0
    large = (evidence.dips.depths > CLEAR_DIP) & (evidence.dips.sizes >= _LARGE_HILL)
    return int(np.flatnonzero(large).max(initial=-1)) + 2


def grow(evidence: Evidence, allowed: Sequence[int] | None, seed: int) -> tuple[Tree, Array]:
    """The tree, which reaches an `allowed` count if the rows suffice, and each row's leaf."""
    labels, hills = np.zeros(len(evidence.weights), np.intp), evidence.n_hills
    splits = list(_at_dips(evidence, 1, hills, labels))
    finer = labels.copy()
    proposed, more = _by_panel(evidence, finer, seed), list[Split]()
    for split in proposed:
        more.append(split)
        if sum(not each.clear for each in more) >= _LOOK_AHEAD or len(more) > 2 * hills + 20:
            break
    count = _count(evidence, Tree((*splits, *more), 0))
    large = _large_hills(evidence)
    count = hills if large > hills > 1 else count
    needed = max(count, Tree((), count).nearest(allowed)) + _SPARE
    if large > hills > 1:
        splits += _at_dips(evidence, hills, min(needed, large), labels)
    elif evidence.dips and count == hills > 1 and _tiled(evidence, count):
        # The groups are no Gaussians, so the ridges know better than the panel where they are thin.
        visible = 1 + int((evidence.dips.depths >= FAINT_DIP).sum())
        splits += _at_dips(evidence, hills, min(needed, visible), labels)
    splits += islice(_by_panel(evidence, labels, seed), needed - 1 - len(splits))
    return Tree(tuple(splits), count), labels

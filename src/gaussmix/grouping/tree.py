"""The tree of groups: how the chosen ones nest, and how they would be split further."""

from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from gaussmix.checks import Array
from gaussmix.columns.relevance import TWO_MODES
from gaussmix.grouping.candidates import Overlaps, coarser
from gaussmix.grouping.measures import Field


class Split(NamedTuple):
    """The i-th split takes the new group i + 1 out of `parent`."""

    parent: int
    dip: float  # how deep the density's dip between the two is; from 3, it is beyond chance
    agreement: float  # of the ensemble with all the groups that there are after it
    clear: bool  # whether a dip shows that it is real


@dataclass(frozen=True)
class Tree:
    splits: tuple[Split, ...]
    count: int  # how many groups there are, by the score
    defensible: tuple[int, ...]  # the other counts that score about as well
    steadiest: int | None = None  # if there are no groups, the count whose segments vary least

    @property
    def n_leaves(self) -> int:
        return len(self.splits) + 1

    def groups(self, count: int) -> Array:
        """Each leaf's group, when there are `count` of them."""
        groups = np.arange(self.n_leaves)
        for leaf in range(count, self.n_leaves):
            groups[leaf] = groups[self.splits[leaf - 1].parent]
        return groups


def grow(field: Field, labels: Array, spare: int, seed: int) -> tuple[tuple[Split, ...], Array]:
    """The splits that lead to these groups and `spare` further, and each row's leaf."""
    evidence, between = field.evidence, field.evidence.spaces.boundaries(labels)
    apart = evidence.dips.around(labels) if evidence.dips else np.zeros(labels.max() + 1)
    dips = np.maximum(between.dips, apart[between.ends].min(axis=0))
    levels = [*zip(coarser(labels, between), dips, strict=True)]
    for finer in islice(evidence.finer(labels, seed), spare):
        between = evidence.spaces.boundaries(finer)
        levels.append((finer, between.dips[(between.ends == finer.max()).any(axis=0)].min()))
    voters = [field.partitions[place] for place in field.voters]
    rand = Overlaps([*voters, *(finer for finer, _ in levels), labels]).rand
    agreements = field.vote(rand[len(voters) :, : len(voters)]).tolist()
    leaves, splits = np.zeros_like(labels), list[Split]()
    for count, (finer, dip) in enumerate(levels, 1):
        parents, parts = np.divmod(np.unique(leaves * (count + 1) + finer), count + 1)
        parent = int(np.bincount(parents).argmax())  # the leaf that lies in two parts
        leaves[finer == min(parts[parents == parent], key=np.bincount(finer).__getitem__)] = count
        splits.append(Split(parent, float(dip), agreements[count - 1], bool(dip > TWO_MODES)))
    return tuple(splits), leaves

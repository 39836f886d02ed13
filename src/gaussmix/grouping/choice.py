"""The groups that the score chooses, and how far to trust them."""

from typing import NamedTuple

import numpy as np

from gaussmix.checks import Array
from gaussmix.grouping import score
from gaussmix.grouping.candidates import commonest
from gaussmix.grouping.measures import Field
from gaussmix.grouping.tree import Tree, grow

STEADY = 0.75  # the stability from which a cluster can be relied on (Hennig 2007)
_DEFENSIBLE = 0.25  # of the odds of the chosen count
# With odds this flat, a group's mean match among the candidates is about that in fresh fits to
# resampled rows, at a fraction of their cost. benchmarks/stability.py compares the two.
_AS_RESAMPLED = 0.3
_SEGMENTS, _SPARE = 6, 3  # that are suggested at most; splits past those that were chosen


class Choice(NamedTuple):
    tree: Tree
    k: int
    leaves: Array  # of the rows
    stability: Array  # of the groups


def _voted(field: Field, labels: Array, places: Array, odds: Array) -> Array:
    """Each row goes where most of the odds put it, over the candidates with as many groups."""
    votes = np.zeros((len(labels), k := labels.max() + 1))
    for other, weight in zip(map(field.partitions.__getitem__, places), odds, strict=True):
        if other.max() + 1 >= k and weight > 0.005:
            votes[np.arange(len(labels)), commonest(labels, other)] += weight
    voted = votes.argmax(axis=1)
    return voted if (np.bincount(voted, minlength=k) > np.bincount(labels) / 2).all() else labels


def choose(field: Field, wanted: int | None, seed: int) -> Choice:
    """With this many groups, or with as many as there are."""
    table, scores = field.table, score.scores(field.table)
    counts, likeness = table.k.to_numpy(), field.likeness

    def best(among: Array) -> int:
        own = np.flatnonzero(among)
        return own[score.safest(scores[own], likeness[np.ix_(own, own)], counts[own])]

    among = counts == wanted if wanted else counts > 0
    if not among.any():
        raise ValueError(f"n_clusters={wanted} is more than the rows can be split into.")
    found, chosen = int(counts[best(counts > 0)]), best(among)
    odds = np.bincount(counts, score.odds(scores))
    others = tuple(int(k) for k in np.flatnonzero(odds >= _DEFENSIBLE * odds[found]) if k != found)
    few = [best(counts == k) for k in range(2, _SEGMENTS + 1) if found == 1 and k in counts]
    steadiest = int(counts[table.repeats[few].idxmax()]) if few else None
    labels, overlaps = field.partitions[place := table.place[chosen]], field.overlaps
    matches = overlaps.matches[overlaps.groups(place), table.place[among]]
    stability = matches @ (rivals := score.odds(scores[among], _AS_RESAMPLED))
    labels = _voted(field, labels, table.place[among], rivals)
    splits, leaves = grow(field, labels, max(_SPARE, (steadiest or 0) - counts[chosen]), seed)
    tree = Tree(splits, found, others, steadiest)
    firsts = np.unique(tree.groups(counts[chosen])[leaves], return_index=True)[1]
    return Choice(tree, int(counts[chosen]), leaves, stability[labels[firsts]].clip(max=1))

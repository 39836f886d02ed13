"""The groups that the score chooses, and how far to trust them."""

from typing import NamedTuple

import numpy as np

from gaussmix.checks import Array
from gaussmix.grouping import score
from gaussmix.grouping.candidates import marks_of
from gaussmix.grouping.evidence import SEGMENTS
from gaussmix.grouping.measures import Field
from gaussmix.grouping.tree import Tree, grow

STEADY = 0.75  # the stability from which a cluster can be relied on (Hennig 2007)
_DEFENSIBLE = 0.25  # of the odds of the chosen count
# With odds this flat, a group's mean match among the candidates is about that in fresh fits to
# resampled rows, at a fraction of their cost. benchmarks/stability.py compares the two.
_AS_RESAMPLED = 0.3
_MOVES, _UNLIKELY = 6, 0.002  # rounds of moving rows; odds that are not worth counting
_SPARE = 3  # splits past those that were chosen


class Choice(NamedTuple):
    tree: Tree
    k: int
    leaves: Array  # of the rows
    stability: Array  # of the groups


def _polished(labels: Array, others: list[Array], odds: Array) -> Array:
    """Each row joins the group whose rows it is most often with, in others of these odds."""
    marks, least = marks_of(others), np.bincount(labels) / 2
    odds = odds.repeat([own.max() + 1 for own in others]).astype(np.float32)
    for _ in range(_MOVES):
        shares = marks_of([labels]).T @ marks / np.bincount(labels).astype(np.float32)[:, None]
        moved = (marks @ (shares * odds).T).argmax(axis=1)
        if (moved == labels).all() or (np.bincount(moved, minlength=len(least)) <= least).any():
            break
        labels = moved
    return labels


def choose(field: Field, wanted: int | None, seed: int) -> Choice:
    """With this many groups, or with as many as there are."""
    table, scores = field.table, score.scores(field.table)
    counts, likeness = table.k.to_numpy(), field.likeness

    def best(among: Array) -> tuple[int, Array]:
        safest, odds = score.safest(scores[among], likeness[np.ix_(among, among)], table[among])
        return np.flatnonzero(among)[safest], odds

    if not (among := counts == wanted if wanted else counts > 0).any():
        raise ValueError(f"n_clusters={wanted} is more than the rows can be split into.")
    chosen, chances = best(among)
    found = int(counts[best(counts > 0)[0] if wanted else chosen])
    odds = np.bincount(counts, score.odds(scores))
    others = tuple(int(k) for k in np.flatnonzero(odds >= _DEFENSIBLE * odds[found]) if k != found)
    few = [best(counts == k)[0] for k in range(2, SEGMENTS + 1) if found == 1 and k in counts]
    steadiest = int(counts[table.repeats[few].idxmax()]) if few else None
    labels, overlaps = field.partitions[place := table.place[chosen]], field.overlaps
    matches = overlaps.matches[overlaps.groups(place), table.place[among]]
    stability = matches @ score.odds(scores[among], _AS_RESAMPLED if labels.any() else 1.0)
    if labels.any():
        likely = [field.partitions[i] for i in table.place[among][chances > _UNLIKELY]]
        labels = _polished(labels, likely, chances[chances > _UNLIKELY])
    splits, leaves = grow(field, labels, max(_SPARE, (steadiest or 0) - counts[chosen]), seed)
    tree = Tree(splits, found, others, steadiest)
    firsts = np.unique(tree.groups(counts[chosen])[leaves], return_index=True)[1]
    return Choice(tree, int(counts[chosen]), leaves, stability[labels[firsts]].clip(max=1))

"""Many merges and splits at once, each judged on the rows of the components that it touches.

With K components, such a trial costs about 1 / K**2 of one on all the rows.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.fitting.dataset import by_columns
from gaussmix.fitting.em import Stop, climb
from gaussmix.fitting.moves import Moves
from gaussmix.kernels import threads
from gaussmix.model.model import Model

STEPS = 6
_SLIGHT = 0.1  # a row with less of a share in the components is left out


def suit(model: Model[Any], block: Block) -> bool:
    """Whether some of a model's components can be fitted without the rest."""
    bound = model.pinned or model.gate.noise or model.gate.by_row or block.offsets is not None
    return model.n_components >= 6 and not bound


class _Trial(NamedTuple):
    advantage: float  # how much better two components score than one
    own: Array  # the rows that they share
    shares: Array  # (rows, 2)


def _trial(model: Model[Any], block: Block, own: Array, shares: Array) -> _Trial:
    """One component against two, on some rows. The two start from these `shares` of them."""
    if len(own) < 2:
        return _Trial(0.0, own, shares)
    share, rows = shares.sum(axis=1, keepdims=True), block[own]
    rows = by_columns(replace(rows, weights=rows.counts * share[:, 0]))
    one, two = replace(model, n_components=1), replace(model, n_components=2)
    whole = climb(one, rows, one.start(rows, np.ones((len(own), 1))), Stop(0, 0.0))
    parts = climb(two, rows, two.start(rows, shares / share), Stop(STEPS, 0.1))
    if not np.isfinite(advantage := parts.score - whole.score):
        return _Trial(0.0, own, shares)
    return _Trial(advantage, own, two.responsibilities(parts.params, rows) * share)


def rearranged(model: Model[Any], moves: Moves, trials: int, least: float) -> list[Array]:
    """The partition after each merge whose loss some split repays by `least`, if there is any.

    So many splits are tried, and a third as many of the likeliest merges. A component that holds
    several small groups seldom looks promising, so it takes a trial to find it.
    """
    block, shares = moves.starts.block, moves.shares
    pairs: list[tuple[int, int]] = []
    paired: set[int] = set()
    likeliest, halves = threads.together(lambda: moves.pairs, lambda: moves.halves)
    for i, j in likeliest:
        if 3 * len(pairs) < trials and not paired & {i, j}:
            pairs.append((i, j))
            paired |= {i, j}

    def merge(pair: tuple[int, int]) -> tuple[float, int, int]:
        own = np.flatnonzero(shares[pair[0]] + shares[pair[1]] > _SLIGHT)
        return _trial(model, block, own, shares[np.ix_(np.array(pair), own)].T).advantage, *pair

    def split(half: tuple[int, Array]) -> tuple[_Trial, int]:
        c, side = half
        own = np.flatnonzero(shares[c] > _SLIGHT)
        return _trial(model, block, own, (shares[c, own] * [side[own], ~side[own]]).T), c

    jobs = [partial(merge, pair) for pair in pairs], [partial(split, h) for h in halves[:trials]]
    done = threads.together(*jobs[0], *jobs[1])
    merges, splits = done[: len(pairs)], done[len(pairs) :]
    result, used = moves.resp, set[int]()
    for (gain, own, parted), c in sorted(splits, key=lambda split: -split[0].advantage):
        free = [merge for merge in merges if not (used | {c}) & set(merge[1:])]
        if c not in used and free and gain > min(free)[0] + least:
            _, i, j = min(free)
            result = result if used else result.copy()
            result[:, i] += result[:, j]
            result[:, j] = 0.0
            result[np.ix_(own, [c, j])] = parted
            used |= {c, i, j}
    return [result] if used else []

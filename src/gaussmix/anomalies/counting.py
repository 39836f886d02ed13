"""Rows that count more than once: their quantiles, and how they are dealt into folds."""

import numpy as np
from numpy.typing import ArrayLike

from gaussmix.checks import Array
from gaussmix.data.block import Block

_FEWEST_CARDS = 200  # so that a table of a few often repeated rows has each of them in every fold


def quantiles(values: Array, counts: Array, shares: ArrayLike) -> Array:
    """What `np.nanquantile` gives when each value is repeated. Counts need not be whole."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    values, counts = values[order], counts[order]
    firsts = counts.cumsum() - counts
    places = np.column_stack([firsts, firsts + np.maximum(counts - 1, 0)]).ravel()
    return np.interp(np.multiply(shares, places[-1]), places, values.repeat(2))


def deal(block: Block, rng: np.random.Generator) -> tuple[Array, Array]:
    """The rows as a shuffled pack of cards: the position of each card's row, and its count.

    Equal rows are merged first, so it does not matter how rows are ordered, or whether they are
    repeated or weighted. A typical row makes one card that counts once, so that no fold is scored
    by a model that saw its copies. A row that is much more common than the rest makes several
    cards, because new rows will repeat it too.
    """
    order = np.lexsort(block.rows.T[::-1])
    order = order[block.counts[order] > 0]
    same = np.ones(len(order) - 1, bool)
    for column in block.rows.T:
        cells = column[order]
        same &= (cells[1:] == cells[:-1]) | (np.isnan(cells[1:]) & np.isnan(cells[:-1]))
    firsts = np.flatnonzero(np.r_[True, ~same])
    counts = np.add.reduceat(block.counts[order], firsts)
    counts /= max(counts.sum() / max(len(counts), _FEWEST_CARDS), 1)
    cards = np.maximum((counts + 1e-9).astype(int), 1)
    shuffled = rng.permutation(np.arange(len(cards)).repeat(cards))
    return order[firsts][shuffled], (counts / cards)[shuffled]

"""The rows that groups are looked for in, and how much each of them counts."""

from dataclasses import replace

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.block import Block

_HEAVIEST = 5.0  # times the median weight
_WILD, _WILD_ROWS = 4.0, 5  # spans of the bulk beyond it; and more such rows may be a group


def _possible_rows(block: Block) -> float:
    """The log of about how many different rows the columns' values can make."""
    total = 0.0
    for column in block.rows.T:
        places = np.unique(column, return_inverse=True)[1]
        shares = np.bincount(places, block.counts) / block.total
        total -= float(np.log(shares @ shares))
    return total


def weight_of_a_row(block: Block) -> tuple[float, float]:
    """The weight that stands for one observed row, and the most that a distinct row may count.

    Where few different rows are possible, as with a few answers, repeats are evidence. Otherwise
    they are copies or survey weights, which must not make a chance bump look certain.
    """
    if _possible_rows(block) < np.log(20 * len(block)):
        return float(np.quantile(block.counts, 0.02)), np.inf
    most = _HEAVIEST * float(np.median(block.counts))
    return float(np.minimum(block.counts, most).mean()), most


def as_observed(block: Block) -> Block:
    """Distinct rows, with weights that count observations."""
    unit, most = weight_of_a_row(block)
    return replace(block, weights=np.minimum(block.counts, most) / unit)


def wild_rows(columns: Array) -> Array:
    """Marks a few rows that are so far from the rest that they would set the scale."""
    wild = np.zeros(len(columns), bool)
    for column in columns.T if len(columns) >= 10 * _WILD_ROWS else ():
        if len(seen := np.sort(column[~np.isnan(column)])) > 4 * _WILD_ROWS:
            low, high = seen[_WILD_ROWS - 1], seen[-_WILD_ROWS]
            wild |= np.abs(column - (low + high) / 2) > (_WILD + 0.5) * ((high - low) or np.inf)
    return wild & (wild.mean() < 0.1)

"""Weighted distinct rows, as the observations that they are evidence of."""

from dataclasses import replace

import numpy as np

from gaussmix.data.block import Block

_FEW = 30  # distinct rows, of which even the rarest may have been seen many times
_LEVELS = 15  # of a column of answers
_HEAP = 0.02, 10  # a row with this share of the weight, and so many times the usual one


def _on_a_lattice(block: Block) -> bool:
    """Whether equal rows could come about by chance, since the columns have few values."""
    whole, gaps = not (block.counts % 1).any(), np.diff(np.unique(block.rows[:, 0]))
    if len(block) <= _FEW / 3 and np.median(block.counts) >= 5:
        return True
    if block.rows.shape[1] == 1:  # the bins of a histogram, or a scale
        even = len(gaps) and np.nanmedian(gaps) < 1.01 * np.nanmin(gaps)
        return bool(even and (whole or len(block) <= _FEW))
    sizes = [np.unique(column, return_counts=True)[1] for column in block.rows.T]
    possible = -sum(np.log(own @ own / len(block) ** 2) for own in sizes)
    most = max(map(len, sizes))
    answers = most <= _LEVELS and whole and block.counts.min() == 1
    return bool(most <= len(block) / 2 and (answers or possible < np.log(20 * len(block))))


def weight_of_a_row(block: Block) -> tuple[float, bool]:
    """The weight that stands for one observation, and whether repeats are observations too.

    They are where few different rows are possible, as with a few answers. Otherwise they are
    copies or survey weights, which must not make a chance bump look certain.
    """
    if not _on_a_lattice(block):
        return float(np.median(block.counts)), False
    return float(min(np.quantile(block.counts, 0.02), np.inf if len(block) > _FEW else 1)), True


def observations(block: Block, most: int, rng: np.random.Generator) -> Block:
    """Distinct rows, each as often as it was observed, with no weights and in a random order."""
    unit, repeated = weight_of_a_row(block)
    copies = block.counts / unit
    if not repeated:  # but among rows that weigh the same, a heap of equal ones may be a group
        heaps = (block.counts > _HEAP[0] * block.total) & (copies > _HEAP[1])
        copies = np.where(heaps & ((copies == 1).mean() > 0.5), copies, copies.clip(max=1))
    copies *= min(most / copies.sum(), 1)
    times = np.diff((np.r_[0, copies.cumsum()] + rng.uniform(0.01, 0.99)).astype(int))
    return replace(block[rng.permutation(np.arange(len(block)).repeat(times))], weights=None)

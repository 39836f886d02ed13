"""How alike two partitions are."""

import numpy as np

from gaussmix.checks import Array


def rand_index(a: Array, b: Array, weights: Array) -> float:
    """The adjusted Rand index (Hubert and Arabie 1985) of labels from 0, on weighted rows."""
    width = int(b.max()) + 1
    table = np.bincount(a * width + b, weights, (int(a.max()) + 1) * width).reshape(-1, width)
    both, first, second, every = (
        float((counts * (counts - 1)).sum())
        for counts in (table, table.sum(axis=1), table.sum(axis=0), table.sum())
    )
    chance = first * second / every if every > 0 else 0.0
    room = (first + second) / 2 - chance
    return (both - chance) / room if room > 0 else 1.0

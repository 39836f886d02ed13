"""The two passes over the rows that place them on the line between two groups.

`rows` (spaces, n, width) end with a one, and then zeros up to whole vectors. Row i is in the
fold `i % folds`.
"""

from gaussmix.kernels.compile import REGISTER_BITS, Array, kernel
from gaussmix.kernels.vector import accessors, at, total

LANES = REGISTER_BITS // 64
_load, _store, _, _splat = accessors(1)


@kernel
def add_products(rows: Array, labels: Array, sums: Array) -> None:
    """Add each row's outer product to `sums` (spaces, groups, folds, width, width)."""
    (spaces, n, width), folds = rows.shape, sums.shape[2]
    for space in range(spaces):
        for i in range(n):
            row, own = rows[space, i], sums[space, labels[i], i % folds]
            for first in range(0, width, LANES):
                cells = _load(row, first)
                for j in range(first, width):
                    line = at(own, j * width + first)
                    _store(line, 0, _load(line, 0) + cells * row[j])
        for group in range(sums.shape[1]):
            for fold in range(folds):
                own = sums[space, group, fold]
                for j in range(width):
                    for other in range(j):
                        own[other, j] = own[j, other]


@kernel
def tally(
    rows: Array, labels: Array, ends: Array, lines: Array, counts: Array, moments: Array
) -> None:
    """Place the rows of both `ends` (2, pairs) by `lines` (spaces, pairs, folds, width).

    A place is in bins. `counts` (spaces, pairs, bins) gains the histograms, whose outer bins take
    all that is beyond them, and `moments` (spaces, pairs, 2, 3) each end's sums of 1, x and x^2.
    """
    (spaces, n, width), folds, bins = rows.shape, lines.shape[2], counts.shape[2]
    for i in range(n):
        for pair in range(ends.shape[1]):
            end = int(ends[1, pair] == labels[i])
            for space in range(spaces if ends[end, pair] == labels[i] else 0):
                row, line, products = rows[space, i], lines[space, pair, i % folds], _splat(rows, 0)
                for first in range(0, width, LANES):
                    products += _load(row, first) * _load(line, first)
                place = min(max(total(products), -1.5 * bins), 2.5 * bins)
                counts[space, pair, int(min(max(place, 0.0), bins - 1.0))] += 1.0
                own = moments[space, pair, end]
                own[0], own[1], own[2] = own[0] + 1.0, own[1] + place, own[2] + place * place

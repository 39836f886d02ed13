"""One mean-field step of a Potts prior, on a grid of any shape that is laid out flat."""

from gaussmix.kernels.compile import Array, kernel
from gaussmix.kernels.elementary import exp
from gaussmix.kernels.vector import lanes, load, maximum, splat, store

PADDING = 64  # ranges must come in multiples of this: the widest vector


@kernel
def potts_step(
    evidence: Array,
    present: Array,
    shares: Array,
    updated: Array,
    offsets: Array,
    couplings: Array,
    stride: float,
    start: int,
    stop: int,
    work: Array,
) -> None:
    """Move cells `start` to `stop` toward softmax(evidence + the neighbours' coupled shares).

    Parameters
    ----------
    evidence, shares, updated : (K, n)
        Log joint densities; the posteriors so far; and where the new ones go.
    present : (n,)
        1 for a pixel, and 0 for a cell that is masked out or lies in the border.
    offsets, couplings : (m,)
        Each cell has neighbours `offsets` before and after it, which must lie in the arrays.
    stride : float
        How far to move, from 0 to 1.
    work : (K * PADDING,)
    """
    k, n = shares.shape
    width = lanes(work)
    for r in range(start, stop, width):
        top = splat(work, -3e38)
        for c in range(k):
            cell = c * n + r
            field = load(evidence, cell)
            for i in range(len(offsets)):
                pair = load(shares, cell - offsets[i]) + load(shares, cell + offsets[i])
                field += pair * couplings[i]
            store(work, c * width, field)
            top = maximum(field, top)
        mass = splat(work, 0.0)
        for c in range(k):
            odds = exp(load(work, c * width) - top)
            store(work, c * width, odds)
            mass += odds
        scale = load(present, r) * stride / mass
        for c in range(k):
            kept = load(shares, c * n + r) * (1.0 - stride)
            store(updated, c * n + r, kept + load(work, c * width) * scale)

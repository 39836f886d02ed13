"""How many rows a caller's `sample_weight` stands for.

Whole numbers are counts, and so are their shares. Other weights, such as a survey's, are rescaled
to sum to Kish's effective sample size.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gaussmix.data.block import Block, Data
from gaussmix.kernels.compile import Array

_MOST_COUNTS = 1e12  # past this, the lightest row is no plausible unit
_CURVE_ROWS = 10_000  # what a table of bins stands for if its weights are no counts at all


def check_weights(sample_weight: Any, n: int, rows: Array | None = None) -> Array | None:
    """The weights, rescaled. With the `rows`, a table of bins is recognised too."""
    if sample_weight is None:
        return None
    try:
        weights = np.asarray(sample_weight, np.float64)
    except (TypeError, ValueError):
        raise ValueError("sample_weight must hold numbers.") from None
    if weights.ndim == 0:
        weights = np.full(n, weights)
    if weights.shape != (n,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n} rows.")
    factor = weight_factor(Block(np.empty((n, 0)), weights))
    if factor != 1 and rows is not None and _are_bins(rows):
        least = weights[weights > 0].min()
        units = (least / times for times in range(1, 1000 * (least * _MOST_COUNTS > weights.sum())))
        unit = next((unit for unit in units if _whole(weights / unit)), None)
        factor = 1 / unit if unit else max(_CURVE_ROWS, n) / weights.sum()
    return weights if factor == 1 else rescaled(factor, Block(weights, weights)).weights


def rescaled(factor: float, block: Block) -> Block:
    weights = block.counts * factor
    return replace(block, weights=np.rint(weights) if _whole(weights) else weights)


def _whole(numbers: Array) -> bool:
    """To the precision of float32, in which shares are often stored."""
    nearest = np.rint(numbers)
    return bool((np.abs(numbers - nearest) <= np.minimum(3e-7 * nearest, 0.05)).all())


def _are_bins(rows: Array) -> bool:
    """Whether the rows are the cells of a regular grid, each listed once, as a histogram's are.

    Rows that were sampled from so few cells would have repeats.
    """
    cells = 1.0
    for column in rows.T:
        if len(gaps := np.diff(np.unique(column).astype(float))):
            steps = gaps / gaps.min()
            cells *= steps.sum() + 1
            if not (np.abs(steps - np.rint(steps)).max() < 0.02 and cells < len(rows) ** 2 / 5):
                return False
    return len(np.unique(rows, axis=0)) == len(rows)


def _sums(block: Block) -> list[tuple[float, ...]]:
    """The largest and the least weight, the sums of the first two powers of the weights over the
    largest (so that nothing overflows), and whether all are whole."""
    weights = block.counts
    for bad, what in [(~np.isfinite(weights), "NaN or infinite"), (weights < 0, "negative")]:
        if bad.any():
            raise ValueError(f"sample_weight is {what} in row {bad.argmax()}.")
    largest, least = weights.max(initial=0.0), weights.min(initial=np.inf, where=weights > 0)
    scaled, whole = weights / (largest or 1), (weights == np.rint(weights)).all()
    return [(largest, least, scaled.sum(), (scaled**2).sum(), whole and largest < 2.0**53)]


def _misfits(unit: float, block: Block) -> int:
    return not _whole(block.counts / unit)


def weight_factor(data: Data) -> float:
    """What to multiply all the weights by."""
    largest, least, first, second, whole = np.array(data.map(_sums)).T
    if not largest.any():
        raise ValueError("Every sample_weight is zero.")
    if whole.all():
        return 1.0
    scale, unit = largest / largest.max(), float(least.min())
    shares = np.isclose(first @ scale, np.array([1, 100]) / largest.max()).any()
    if shares and unit * _MOST_COUNTS > 100 and not data.map(partial(_misfits, unit)):
        return 1 / unit
    return float(first @ scale / (second @ scale**2) / largest.max())

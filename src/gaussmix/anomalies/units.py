"""The units in which an ensemble sees each column."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gaussmix.anomalies.counting import quantiles
from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.model.floor import find_floor

FARTHEST = 1e5  # training cells are clipped here, so that covariances can be factorised


def overall_spread(shifts: Array, counts: Array) -> float:
    """The standard deviation after clipping the tails, or with them if nothing else varies.

    It is at most ten times `group_spread`, so that groups which are very far apart keep a shape.
    """
    clipped = shifts.clip(*quantiles(shifts, counts, [0.025, 0.975]))
    cells = clipped if clipped.any() else shifts
    variance = np.average((cells - np.average(cells, weights=counts)) ** 2, weights=counts)
    return min(variance**0.5, 10 * group_spread(shifts, counts) or np.inf)


def group_spread(shifts: Array, counts: Array) -> float:
    """About the standard deviation within a group, however far apart the groups are.

    A column that is mostly one value has none. It gets the spread at which a Gaussian finds a
    large one of its other values about as rare as those values are.
    """
    other = shifts != 0
    if mostly_zero(shifts, counts):
        large = quantiles(np.abs(shifts[other]), counts[other], 0.9)
        return float(large / np.sqrt(-2 * np.log(counts[other].sum() / counts.sum())))
    spans = np.diff(quantiles(shifts, counts, np.linspace(0.025, 0.975, 20)))
    return float(np.median(spans[spans > 0]) * np.count_nonzero(spans) / 3) if spans.any() else 0.0


def mostly_zero(shifts: Array, counts: Array) -> Array:
    """Whether more than half of a column's cells are zero, of those that it has."""
    return counts @ (shifts == 0) > counts @ (np.abs(shifts) > 0) * (1 + 1e-9)


def _shifts(cells: Array, centre: Array) -> Array:
    """Distances from the centre, in which rounding error counts as none."""
    return np.where(np.abs(cells - centre) <= 1e-15 * np.abs(centre), 0.0, cells - centre)


@dataclass(frozen=True)
class Units:
    """Each column's median and spread, and its least variance in those units."""

    centre: Array
    scale: Array
    floor: Array

    @staticmethod
    def of(block: Block, spread: Callable[[Array, Array], float]) -> "Units":
        """`spread` is given a column's distances from its median, and their counts."""
        centre = np.array([quantiles(cells, block.counts, 0.5) for cells in block.rows.T])
        shifts = _shifts(block.rows, centre)
        scale = 1e-3 * np.where(centre == 0, 1.0, np.abs(centre))  # any change to a constant is odd
        for j in np.flatnonzero((np.abs(shifts) > 0).any(axis=0)):
            seen = ~np.isnan(shifts[:, j])
            scale[j] = spread(shifts[seen, j], block.counts[seen]) or scale[j]
        steps = find_floor(replace(block, rows=(shifts / scale).clip(-FARTHEST, FARTHEST))).steps
        return Units(centre, scale, np.minimum(steps**2, 1.0) / 3)

    def apply(self, block: Block, farthest: float = 1e100) -> Block:
        with np.errstate(over="ignore"):
            rows = _shifts(block.rows, self.centre) / self.scale
        return replace(block, rows=rows.clip(-farthest, farthest))

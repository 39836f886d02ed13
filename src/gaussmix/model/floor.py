"""The least variance that a column's recording can show."""

import math
from dataclasses import dataclass

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.arrays import local_spread
from gaussmix.data.block import Block
from gaussmix.kernels import threads

CONSTANT_VARIANCE = 1e-6
_LONG = 8000  # rows, past which threads pay
_EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True)
class Floor:
    variances: Array  # (2, d): the floor, and the least that shrinkage aims at
    steps: Array  # the recording step of a column on a grid, or 0
    origins: Array  # a value on that grid


def _plain_column(values: Array) -> tuple[float, float, float, bool, bool] | None:
    """What `_column` gives for complete rows of weight 1, far more quickly, if none is tied."""
    values = np.sort(values)
    gaps = np.diff(values)
    if not len(gaps) or not (gaps > 4 * _EPSILON * np.abs(values[1:])).all():
        return None
    place = max(math.ceil(0.1 * len(gaps)) - 1, 0)
    return values.var(), np.partition(gaps, place)[place], values[0], False, False


def _column(values: Array, weights: Array) -> tuple[float, float, float, bool, bool]:
    """A column's variance, small gap and commonest value; whether it has ties, and whether it
    is coarse: on a grid of that gap, or tied almost everywhere."""
    seen = ~np.isnan(values)
    order = np.argsort(values[seen])
    values, weights = values[seen][order], weights[seen][order]
    gaps = np.diff(values)
    apart = gaps > 4 * _EPSILON * np.abs(values[1:])  # 0.1 + 0.2 is a tie with 0.3
    if not apart.any():
        return 0.0, 0.0, 0.0, False, False
    firsts = np.flatnonzero(np.r_[True, apart])
    counts, gaps = np.add.reduceat(weights, firsts), gaps[apart]
    variance = np.average((values - np.average(values, weights=weights)) ** 2, weights=weights)
    # A low quantile and not the minimum: one imputed value must not hide the grid.
    order = np.argsort(gaps, kind="stable")
    gaps, support = gaps[order], np.cumsum(np.minimum(counts[1:], counts[:-1])[order])
    gap = gaps[np.searchsorted(support, 0.1 * support[-1])]
    multiples = gaps[: np.searchsorted(support, 0.6 * support[-1]) + 1] / gap
    on_grid = np.mean(np.abs(multiples - np.rint(multiples)) < 0.03) > 0.8
    tied = len(firsts) < len(values) or counts.max() >= 2
    coarse = tied and (on_grid or len(firsts) < len(values) / 2)
    return variance, gap, values[firsts[counts.argmax()]], tied, coarse


def find_floor(block: Block) -> Floor:
    """Each column's floor, from distinct rows with their weights.

    A coarse column gets `min(step^2, variance) / 3`. Stray ties get only enough to keep a
    spike finite, and a column without ties only what rounding error needs.
    """
    plain = not block.gaps and (block.counts == 1).all()

    def of_column(values: Array) -> tuple[float, float, float, bool, bool]:
        return (plain and _plain_column(values)) or _column(values, block.counts)

    found = threads.run(of_column, [*block.rows.T], None if len(block) > _LONG else 1)
    variance, gap, origins, tied, coarse = map(np.array, zip(*found, strict=True))
    spacing = np.where(variance > 0, np.minimum(gap**2, variance) / 3, CONSTANT_VARIANCE)
    stray = np.where(tied, 1e-4, 1e-16)
    floor = np.where(coarse | (variance == 0), spacing, stray * spacing)
    if block.gaps and len(block) > 1:  # completing a row inverts part of the precision
        floor = np.maximum(floor, 1e-8 * np.minimum(local_spread(block.rows) ** 2, variance))
    floor = np.maximum(floor, (_EPSILON * np.abs(origins)) ** 2)
    variances = np.maximum([floor, np.maximum(spacing, floor)], 1e-300)
    return Floor(variances, np.where(coarse, gap, 0.0), origins)


def tie_penalty(counts: Array, seen: Array, used: Array, usual: Array) -> float:
    """`kernels.regularise`'s charge for narrowing onto ties, for families with their own M-step.

    Components' rows have the variances `seen` (K, d), where the model's stop at `used`.
    """
    lift = np.clip(1 - seen / used, 0.0, 1.0)
    return float(counts @ (lift * (1 + np.log(np.maximum(usual / used, 1.0)))).sum(axis=1)) / 2


def grid_excess(floor: Floor, weights: Array, means: Array, covariances: Array) -> float:
    """The log of the sum of density x cell size over the grid, which would ideally be 0.

    Narrow components centred on grid points lift it. Subtracting it from each row's log
    density gives cell probabilities. By Poisson summation, keeping the lowest frequencies.
    """
    on = np.flatnonzero(floor.steps)
    phases = (means[:, on] - floor.origins[on]) / floor.steps[on]
    if covariances.ndim == 2:
        spreads = covariances[:, on] / floor.steps[on] ** 2
    else:
        scaled = covariances[:, on][:, :, on] / np.outer(floor.steps[on], floor.steps[on])
        own, (i, j) = scaled.diagonal(0, 1, 2), np.triu_indices(len(on), 1)
        pairs = [own[:, i] + own[:, j] + sign * 2 * scaled[:, i, j] for sign in (1, -1)]
        spreads = np.hstack([own, *pairs])
        phases = np.hstack([phases, phases[:, i] + phases[:, j], phases[:, i] - phases[:, j]])
    # Only set-aside and very coarse columns are narrower than the usual floor of a third.
    ripples = 2 * np.exp(-2 * np.pi**2 * np.maximum(spreads, 0.25)) * np.cos(2 * np.pi * phases)
    return float(np.log1p(weights @ ripples.sum(axis=1).clip(-0.5)))

"""Finds the few directions among many columns in which groups can lie."""

import numpy as np
from scipy.special import ndtri
from sklearn.utils.extmath import randomized_svd

from gaussmix.checks import Array
from gaussmix.data.arrays import compact
from gaussmix.data.block import Block
from gaussmix.data.schema import Schema
from gaussmix.model.transforms.projection import Projection, compressed

_MOST_AXES, _FEWEST_AXES = 30, 4
_SCREENED_ROWS, _SCREENED_COLUMNS = 1500, 20_000
_FALSE_COLUMNS = 0.02  # the share of pure noise that the screen lets through
_TWO_HUMPS = 1.55  # a kurtosis that is below even the uniform's 1.8
_MOSTLY_ZERO = 0.8  # a column's mean on the log scale, where a typical positive value is about 2
_LONG_TAIL = 5  # the largest value of a typical column, over the mean of its positive ones


def _telling(columns: Array) -> Array:
    """Marks the centred columns that go with another by more than chance, or have two humps.

    Groups that differ in several columns make those columns correlate. Noise would bury them.
    """
    n, spreads = len(columns), columns.std(axis=0)
    some = np.argsort(-spreads, kind="stable")[:_SCREENED_COLUMNS]
    unit = columns[:, some] / np.where(spreads[some] > 0, spreads[some], 1) / np.float32(np.sqrt(n))
    strongest = np.empty(len(some))
    for start in range(0, len(some), 1000):
        links = np.abs(unit[:, start : start + 1000].T @ unit)
        np.fill_diagonal(links[:, start:], 0)
        strongest[start : start + 1000] = links.max(axis=1)
    chance = np.tanh(-ndtri(_FALSE_COLUMNS / 2 / len(some)) / np.sqrt(max(n - 3, 1)))
    kurtosis, telling = n * (unit**4).sum(axis=0), np.zeros(len(spreads), bool)
    many_values = (np.diff(np.sort(unit, axis=0), axis=0) > 0).sum(axis=0) >= 9
    lumpy = many_values & (kurtosis < _TWO_HUMPS)
    telling[some] = (strongest > chance) | lumpy
    return telling if telling.sum() >= _FEWEST_AXES else spreads > 0


def _has_long_tails(values: Array) -> bool:
    """Whether these are counts or amounts, in which a few cells would outweigh the rest."""
    some = values[:_SCREENED_ROWS]
    if np.fmin.reduce(values, None) < 0:
        return False
    tops, means = np.fmax.reduce(some), np.nansum(some, axis=0) / (some > 0).sum(axis=0).clip(1)
    if (some > 0).mean() < 0.5:  # each column has too few values to show its own tail
        tops = np.where(tops > 0, np.nanmax(tops), 0)
    return bool(np.median(tops[tops > 0] / means[tops > 0]) > _LONG_TAIL)


def _mostly_zero(knees: Array, centre: Array) -> bool:
    return bool(knees.any() and np.median(centre) < _MOSTLY_ZERO)


def find_projection(schema: Schema, block: Block, seed: int, most: int = _MOST_AXES) -> Projection:
    """The principal axes of the continuous columns that tell anything. The rows are shuffled.

    Each column is scaled by its range. That ignores its unit, and unlike its standard deviation
    does not blow up a pixel that is nearly always dark.
    """
    values = block.rows[:, schema.continuous]
    values = compact(values) if values.size > 4e6 else np.asarray(values, float)
    logged = _has_long_tails(values)
    knees = np.nansum(values, axis=0) / (values > 0).sum(axis=0).clip(1) / 4 * logged
    values = compressed(values, knees.astype(values.dtype))
    seen = ~np.isnan(values)
    centre = np.nansum(values, axis=0, dtype=float) / seen.sum(axis=0).clip(1)
    ranges = np.nan_to_num(np.fmax.reduce(values) - np.fmin.reduce(values)).astype(float)
    scales = np.where(ranges > 0, ranges, 1.0)
    values = np.nan_to_num(
        (values - centre.astype(values.dtype)) / scales.astype(values.dtype), copy=False
    )
    if _mostly_zero(knees, centre):  # where two rare columns often go together by chance
        kept = ranges > 0
    else:
        kept = _telling(values[:_SCREENED_ROWS].astype(np.float32))
    variances, (n, d) = values.var(axis=0).astype(float), (len(values), int(kept.sum()))
    most = max(min(most, d, n // 4), 1)
    _, singular, axes = randomized_svd(values[:, kept], most, n_iter=5, random_state=seed % 2**31)
    along = singular.astype(float) ** 2 / n
    # Axes of pure noise reach no further than the edge of Marchenko and Pastur's law.
    rest = (variances[kept].sum() - along.cumsum()) / np.maximum(d - 1 - np.arange(most), 1)
    count = max(int((along > rest * (1 + np.sqrt(d / n)) ** 2).sum()), min(_FEWEST_AXES, most))
    basis = np.zeros((len(kept), count))
    basis[kept] = np.linalg.qr(axes[:count].T.astype(float))[0]
    noise = np.maximum(np.where(kept, rest[count - 1], variances), 1e-6)
    return Projection(schema, knees.astype(float), centre, scales, basis, noise)


def comparable(projection: Projection, axes: Array) -> Array:
    """The rows' axes, as groups are to be looked for in them.

    In a table of counts that are mostly zero, a row's total is a cell's depth of reading or a
    text's length. There only a row's direction from the empty row counts.
    """
    axes = np.nan_to_num(axes)
    if not _mostly_zero(projection.knees, projection.centre):
        return axes
    axes = axes + (projection.centre / projection.scales) @ projection.basis
    axes /= np.linalg.norm(axes, axis=1, keepdims=True).clip(1e-12)
    return axes - axes.mean(axis=0)

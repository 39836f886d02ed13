"""Finds the few directions among many columns in which groups can lie."""

import numpy as np
from numpy.ma import masked_invalid, masked_where
from scipy.special import ndtri
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from gaussmix.checks import Array
from gaussmix.data.arrays import compact
from gaussmix.data.block import Block
from gaussmix.data.schema import Schema
from gaussmix.model.transforms.projection import Projection, compressed

_MOST_AXES, _FEWEST_AXES = 30, 4
_SCREENED_ROWS, _SCREENED_COLUMNS = 1500, 20_000
_FALSE_COLUMNS = 0.02  # the share of pure noise that the screen lets through
_TWO_MODES = 4.4  # standard deviations between a column's two parts; a uniform one's are 3.5 apart
_MOSTLY_ZERO = 0.8  # a column's mean on the log scale, where a typical positive value is about 2
_LONG_TAIL = 5  # the largest value of a typical column, over the mean of its positive ones


def _gaps(columns: Array) -> Array:
    """The empty stretch at each column's best single cut, or 0 unless that parts two modes."""
    cells = masked_invalid(np.sort(columns if len(columns) > 1 else columns[[0, 0]], axis=0))
    steps, below = np.diff(cells, axis=0).filled(0), np.arange(1, len(cells))[:, None]
    sums, distinct = (cells - cells.mean(0)).filled(0).cumsum(0)[:-1], (steps > 0).cumsum(0)
    # A mode has five values or more, so that neither codes nor a few strays make one.
    allowed = (steps > 0) & (distinct >= 5) & (distinct <= distinct[-1] - 4)
    cut = (allowed * sums**2 / (below * (cells.count(0) - below)).clip(1)).argmax(0)
    low, high = masked_where(below > cut + 1, cells[:-1]), masked_where(below <= cut, cells[1:])
    two = high.mean(0) - low.mean(0) > _TWO_MODES * (low.std(0) + high.std(0)) / 2
    return (steps * allowed)[cut, np.arange(len(cut))] * two.filled(False)


def _telling(columns: Array) -> tuple[Array, Array]:
    """Marks the centred columns that correlate beyond chance or have two modes; and their gaps."""
    unit, (strongest, gaps) = np.nan_to_num(columns), np.zeros((2, columns.shape[1]))
    some = np.argsort(-unit.std(axis=0), kind="stable")[:_SCREENED_COLUMNS]
    unit = normalize(unit[:, some], axis=0)
    for part in (slice(i, i + 1000) for i in range(0, len(some), 1000)):
        links = np.abs(unit[:, part].T @ unit)
        np.fill_diagonal(links[:, part], 0)
        strongest[some[part]], gaps[some[part]] = links.max(axis=1), _gaps(columns[:, some[part]])
    chance = np.tanh(-ndtri(_FALSE_COLUMNS / 2 / len(some)) / np.sqrt(max(len(unit) - 3, 1)))
    telling = (strongest > chance) | (gaps > 0)
    return telling | (telling.sum() < _FEWEST_AXES), gaps


def _are_counts(values: Array) -> bool:
    """Whether these are counts or amounts, in which a few cells would outweigh the rest."""
    some = values[:_SCREENED_ROWS]
    if (signed := np.fmin.reduce(values, None) < 0) or (some == 0).mean() > 0.9:
        return not signed  # A table of nearly all zeros holds counts, however short its tails.
    tops, means = np.fmax.reduce(some), np.nansum(some, axis=0) / (some > 0).sum(axis=0).clip(1)
    if (some == 0).mean() > 0.5:  # each column has too few values to show its own tail
        tops = np.where(tops > 0, np.nanmax(tops), 0)
    return bool(np.median(tops[tops > 0] / means[tops > 0]) > _LONG_TAIL)


def _mostly_zero(knees: Array, centre: Array) -> bool:
    return bool(knees.any() and np.median(centre) < _MOSTLY_ZERO)


def find_projection(schema: Schema, block: Block, seed: int, most: int = _MOST_AXES) -> Projection:
    """The principal axes of the continuous columns that tell anything. The rows are shuffled."""
    values = block.rows[:, schema.continuous]
    values = compact(values) if values.size > 4e6 else np.asarray(values, float)
    knees = np.nansum(values, axis=0) / (values > 0).sum(axis=0).clip(1) / 4 * _are_counts(values)
    values, blank = compressed(values, knees.astype(values.dtype)), np.isnan(values)
    centre = np.nansum(values, axis=0, dtype=float) / (~blank).sum(axis=0).clip(1)
    ranges = np.nan_to_num(np.fmax.reduce(values) - np.fmin.reduce(values)).astype(float)
    values, scales = values - centre.astype(values.dtype), np.where(ranges > 0, ranges, 1.0)
    if rare := _mostly_zero(knees, centre):  # A count's noise grows as the root of its mean.
        kept, scales = ranges > 0, np.sqrt(centre / centre.mean() + 1) * np.median(scales)
    else:  # Unlike a standard deviation, a range does not blow up a pixel that is mostly dark.
        kept, gaps = _telling((values[:_SCREENED_ROWS] / scales).astype(np.float32))
        # The gap between two modes is signal, so it is no part of the range.
        kept, scales = kept & (ranges > 0), scales * (1 - gaps.clip(0, 0.5))
    values = np.nan_to_num(values / scales.astype(values.dtype), copy=False)
    noise, values, blank = values.var(axis=0).astype(float), values[:, kept], blank[:, kept]
    if rare:  # Rows count alike, or the noise of each long text would make an axis.
        values = normalize(values) * float(np.sqrt(noise.sum()))
    (n, d), shown, seed = values.shape, 1 - blank.mean(), seed % 2**31
    most = max(min(most, d, n // 4), 1)
    # Blanks are filled from ever weaker axes, so that their own pattern never makes one.
    for bar in [*(0.8 ** np.arange(1, 11) if shown < 0.99 else ()), 0]:
        left, sizes, axes = randomized_svd(values, most, n_iter=1 if bar else 5, random_state=seed)
        along, total = sizes.astype(float) ** 2 / n, np.square(values).sum(dtype=float) / n
        # Axes of pure noise reach no further than the edge of Marchenko and Pastur's law.
        rest = (total - along.cumsum()) / np.maximum(d - 1 - np.arange(most), 1) / shown
        real = along > rest * (1 + np.sqrt(d / n)) ** 2
        if bar:
            values[blank] = (left * sizes * (real & (sizes > bar * sizes[0])) @ axes)[blank]
    basis = np.zeros((len(kept), count := max(int(real.sum()), min(_FEWEST_AXES, most))))
    basis[kept], noise[kept] = np.linalg.qr(axes[:count].T.astype(float))[0], rest[count - 1]
    return Projection(schema, knees.astype(float), centre, scales, basis, noise.clip(1e-6))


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

"""One column's numbers, freed of the marks that their recording left on them.

Nothing here depends on a column's unit or origin, so z-scores have the groups of the raw values.
"""

import numpy as np
from scipy.special import ndtri

from gaussmix.checks import Array

_POPULAR = 4  # values
_SHIFTS = np.geomspace(1e-4, 2, 12)  # of a logarithm's origin, in standard deviations
_SKEWED, _WORTH_A_LOG = 0.6, 0.05  # a skewness, and a gain in log-likelihood on each row


def standard(values: Array) -> Array:
    values = values - np.nanmean(values, axis=0)
    return values / (np.nanstd(values, axis=0) + 1e-300)


def normal_scores(values: Array) -> Array:
    """Of each column's ranks. A blank stays blank."""
    ranks = np.argsort(np.argsort(values, axis=0), axis=0) + 0.5
    blank = np.isnan(values)
    return np.where(blank, np.nan, ndtri(ranks / (~blank).sum(axis=0).clip(1)))


def unwrapped(angles: Array, turn: float) -> Array:
    """The circle, cut open where it is emptiest."""
    starts = np.linspace(0, turn, 36, endpoint=False)
    crowds = np.nansum(np.exp(8 * np.cos((angles - starts[:, None]) * 2 * np.pi / turn)), axis=1)
    return (angles - starts[crowds.argmin()]) % turn


def has_a_break(values: Array) -> bool:
    """Whether one gap between the values is several times as wide as those on both its sides."""
    gaps = np.diff(np.unique(values[~np.isnan(values)]))
    return bool((gaps[1:-1] > 2.5 * np.maximum(gaps[2:], gaps[:-2])).any())


def at_limits(values: Array) -> Array:
    """-1 or 1 for the cells that are heaped at the lowest or the highest value, and else 0."""
    levels, sizes = np.unique(values[~np.isnan(values)], return_counts=True)
    sides = np.zeros(len(values))
    for side, order in (-1, slice(None)), (1, slice(None, None, -1)):
        if len(sizes) > 4 and sizes[order][0] >= 5 + 3 * sizes[order][1:4].mean():
            sides[values == levels[order][0]] = side
    return sides


def unrounded(values: Array, rng: np.random.Generator) -> Array:
    """Tied values, spread up to their nearer neighbour, or further at popular round numbers."""
    levels, places, sizes = np.unique(values, return_inverse=True, return_counts=True)
    gaps = np.r_[np.inf, np.diff(levels), np.inf]
    nearer = np.fmin(gaps[1:], gaps[:-1])
    nearer = np.where((sizes > 1) & np.isfinite(nearer), nearer, 0.0)
    widths, among = np.zeros(len(levels)), ~np.isnan(levels)
    # If people round, the values that stand out most are round, and their least gap is the unit.
    beside = np.r_[0, sizes[among], 0]
    leads = sizes[among] - np.maximum(beside[2:], beside[:-2])
    popular = levels[np.argsort(-leads, kind="stable")[:_POPULAR]]
    unit = np.diff(np.sort(popular)).min(initial=np.inf)
    for width in (unit / 2, unit) if len(popular) > 1 and unit < np.nanstd(values) else ():
        multiples = (levels - popular[0]) / width
        on = among & (np.abs(multiples - multiples.round()) < 1e-4)
        others = sizes[among & ~on]
        expected = on.sum() * others.mean() if len(others) else 0
        if sizes[on].sum() > 1.3 * expected + 4 * np.sqrt(expected):
            widths[on & (sizes > 1)], among = width, on
    exact = (widths == 0) & ~np.isnan(levels)  # as many rows of a heap were not rounded
    usual = np.interp(levels, levels[exact], sizes[exact]) if exact.any() else 0.0
    rounded = rng.random(len(values)) > (usual / sizes)[places]
    return values + np.where(rounded, widths[places], nearer[places]) * rng.uniform(
        -0.5, 0.5, len(values)
    )


def closed_up(values: Array) -> Array:
    """No gap stays wider than the rest of the column, so that far groups hide no near ones."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    gaps, closed = np.diff(values[order]), values.copy()
    rest = np.sort(gaps)[: len(gaps) - min(len(gaps) // 20, 10)].sum()
    closed[order] = np.r_[0, np.minimum(gaps, rest or np.inf).cumsum()]
    return closed


def past_limits(values: Array, sides: Array, guesses: Array) -> Array:
    """Cells at a limit, spread over a normal tail beyond it in the order of `guesses`."""
    values, n = values.copy(), np.count_nonzero(~np.isnan(values))
    inner = values[(sides == 0) & ~np.isnan(values)]
    for side in (side for side in (-1, 1) if len(inner) and side in sides):
        own = np.flatnonzero(sides == side)
        own, edge = own[np.argsort(-side * guesses[own])], ndtri(len(own) / n)
        width = np.ptp(np.quantile(inner, [0.5 + 0.3 * side, 0.5 + 0.5 * side]))
        slope = width / (ndtri((len(own) + 0.2 * len(inner)) / n) - edge)
        values[own] += side * slope * (edge - ndtri((np.arange(len(own)) + 0.5) / n))
    return values


def is_skewed(values: Array) -> bool:
    return bool(len(values) and abs(np.nanmean(standard(values) ** 3)) > _SKEWED)


def _from_steeper_end(values: Array) -> tuple[float, Array]:
    """The sign of the skewness, and each value's distance from the end that has no tail."""
    side = np.sign(np.nanmean(standard(values) ** 3))
    return side, side * values - np.nanmin(side * values)


def logged(values: Array) -> Array:
    """For values whose steeper end is cut off, so that no likelihood can place the origin."""
    side, rising = _from_steeper_end(values)
    return side * np.log(rising + np.quantile(rising[rising > 0], 0.3))


def least_skewed(values: Array) -> Array:
    """A logarithm from just beyond the steeper end, if that makes the column more normal."""
    if not is_skewed(values := standard(values)):
        return values
    side, rising = _from_steeper_end(values)
    logs = np.log(rising[~np.isnan(rising)] + _SHIFTS[:, None])
    gains = -logs.mean(axis=1) - np.log(logs.std(axis=1) + 1e-300)
    if gains.max() < _WORTH_A_LOG + 3 / logs.shape[1]:
        return values
    return side * np.log(rising + _SHIFTS[gains.argmax()])

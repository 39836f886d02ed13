"""The passes and the M-step for columns whose cells are levels, numbered from 0.

All columns share one table, with a line for each level: column j has the lines from
`starts[j]` up to `starts[j + 1]`. A pass's table has one more line, for missing cells, and its
width is the number of components, rounded up to whole vectors. The kernels return a number
only so that the compiled step can call them by address.
"""

import math
from functools import cache
from typing import Any

from numba.core import types

from gaussmix.kernels.compile import REGISTER_BITS, Array, kernel, part
from gaussmix.kernels.vector import Pointer, accessors, at

CATEGORY, RATING, COUNT = range(3)  # how a column's probabilities are tied to each other
LANES = REGISTER_BITS // 64
_load, _store, _, _splat = accessors(1)


@kernel
def pass_levels(
    cells: Array, starts: Array, table: Array, each: Array, adding: bool, lines: Array
) -> float:
    """Write each row's sum of its levels' lines to `each` (n, width) or, if `adding`, add each
    row of `each` to those lines."""
    (n, d), width, blank = cells.shape, table.shape[1], starts[-1]
    for i in range(n):
        for j in range(d):
            cell = cells[i, j]
            known = 0.0 <= cell < starts[j + 1] - starts[j]
            lines[j] = (starts[j] + int(cell) if known else blank) * width
        for c in range(0, width, LANES):
            if adding:
                shares = _load(each, i * width + c)
                for j in range(d):
                    _store(table, lines[j] + c, _load(table, lines[j] + c) + shares)
            else:
                total = _splat(table, 0.0)
                for j in range(d):
                    total += _load(table, lines[j] + c)
                _store(each, i * width + c, total)
    return 0.0


_MATRIX, _WHOLE = types.float64[:, ::1], types.intp[::1]
PASS_TYPES: tuple[Any, ...] = (
    types.Array(types.float64, 2, "A", readonly=True),
    _WHOLE,
    _MATRIX,
    _MATRIX,
)
PASS_TYPES += types.boolean, _WHOLE


@cache
def level_pass() -> Any:
    """`pass_levels`, compiled once for cells in any layout."""
    return pass_levels.compile(PASS_TYPES)


@part
def _tilt(out: Pointer, usual: Pointer, m: int, slope: float, bend: float) -> float:
    """`usual`, times exp(slope x + bend x^2) at each level x. Returns the log normaliser."""
    top, total = -math.inf, 0.0
    for level in range(m):
        x = level - (m - 1) / 2
        top = max(top, slope * x + bend * x * x)
    for level in range(m):
        x = level - (m - 1) / 2
        out[level] = usual[level] * math.exp(slope * x + bend * x * x - top)
        total += out[level]
    for level in range(m):
        out[level] /= total
    return top + math.log(total)


@part
def _moment(shares: Pointer, m: int, order: int) -> float:
    total = 0.0
    for level in range(m):
        total += shares[level] * (level - (m - 1) / 2) ** order
    return total


@part
def _fit_rating(shares: Pointer, usual: Pointer, m: int) -> None:
    """Replace `shares` by the likeliest tilt of `usual`, by Newton's method.

    The bend is bounded, at that of a normal curve whose spread is 0.6 of a level or an eighth of
    the scale, so a component cannot narrow onto a level inside the scale.
    """
    first, second = _moment(shares, m, 1), _moment(shares, m, 2)
    least = -0.5 / max(0.6, (m - 1) / 8) ** 2
    slope = bend = 0.0
    height = -_tilt(shares, usual, m, slope, bend)
    for _ in range(60):
        mean, square = _moment(shares, m, 1), _moment(shares, m, 2)
        a, b = square - mean * mean + 1e-10, _moment(shares, m, 3) - mean * square
        c = _moment(shares, m, 4) - square * square + 1e-10
        by_bend = (a * (second - square) - b * (first - mean)) / max(a * c - b * b, 1e-20)
        by_bend = max(by_bend, least - bend)
        by_slope = (first - mean - b * by_bend) / a
        if not by_slope * (first - mean) + by_bend * (second - square) > 1e-13:
            return
        length = min(1.0, 4.0 / (abs(by_slope) + abs(by_bend)))
        for _ in range(20):
            to_slope, to_bend = slope + length * by_slope, bend + length * by_bend
            reached = to_slope * first + to_bend * second
            reached -= _tilt(shares, usual, m, to_slope, to_bend)
            if reached >= height - 1e-14:
                break
            length /= 2
        slope, bend, height = to_slope, to_bend, reached


@part
def _fit_count(shares: Pointer, m: int) -> None:
    """Replace `shares` by the likeliest negative binomial. The last level is the whole tail."""
    mean = 1e-12
    for level in range(m):
        mean += shares[level] * level
    low, high = math.log(1e-3), math.log(1e5)  # of the size; the upper end is as good as Poisson
    for _ in range(30):
        size, above, score = math.exp((low + high) / 2), 0.0, 0.0
        for level in range(m - 1, 0, -1):
            above += shares[level]
            score += above / (size + level - 1)
        if score > math.log1p(mean / size):
            low = (low + high) / 2
        else:
            high = (low + high) / 2
    log, left, ratio = -size * math.log1p(mean / size), 1.0, 0.0
    for level in range(m - 1):
        shares[level], ratio = math.exp(log), (level + size) / (level + 1) * mean / (mean + size)
        log, left = log + math.log(ratio), left - shares[level]
    # A very thin tail is lost in the subtraction, and is all but geometric.
    shares[m - 1] = left if left > 1e-9 else math.exp(log) / max(1 - ratio, 1e-3)


@kernel
def maximize(
    sums: Array, starts: Array, families: Array, usual: Array, probabilities: Array, means: Array
) -> float:
    """The M-step, from each component's rows at each level, of shape (K, levels)."""
    for c in range(len(sums)):
        for j in range(len(families)):
            first, m, total = starts[j], starts[j + 1] - starts[j], 0.0
            shares = at(probabilities, c * sums.shape[1] + first)
            for level in range(m):
                total += sums[c, first + level]
            for level in range(m):
                shares[level] = sums[c, first + level] / total
            if families[j] == RATING and m > 2:
                _fit_rating(shares, at(usual, first), m)
            elif families[j] == COUNT:
                _fit_count(shares, m)
            means[c, j] = 0.0
            for level in range(m):
                means[c, j] += shares[level] * level
    return 0.0


@kernel
def log_table(probabilities: Array, starts: Array, table: Array) -> float:
    """Fill a pass's table. An accelerated step can overshoot zero, and is reflected there."""
    for c in range(len(probabilities)):
        for j in range(len(starts) - 1):
            total = 0.0
            for line in range(starts[j], starts[j + 1]):
                total += abs(probabilities[c, line])
            for line in range(starts[j], starts[j + 1]):
                table[line, c] = math.log(max(abs(probabilities[c, line]) / total, 1e-100))
    return 0.0

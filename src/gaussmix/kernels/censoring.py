"""Rows with censored cells, under Gaussians.

A row's hidden cells, missing or censored, are first conditioned on its plain ones. Each censored
cell then truncates that Gaussian in turn, and the result is taken as the Gaussian with the same
moments. That is exact for one censored cell, and for several that are independent given the
plain ones.

Each row has a lane of a vector, and lists its own hidden cells. A short list is padded with
column d, which is independent of the others and changes nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import erfcx

from gaussmix.kernels.compile import REGISTER_BITS, Array, kernel, part
from gaussmix.kernels.elementary import exp, log
from gaussmix.kernels.vector import Vector, accessors, maximum, minimum, sqrt, total, where

_LANES = 2 * REGISTER_BITS // 64
_load, _store, _, _splat = accessors(2)
_ROOT_TWO_PI, _KNEE = math.sqrt(2 * math.pi), 5.0


def _scaled_mills(t: Any) -> Any:
    """Mills' ratio times 1 + x, which is smooth in t = (x - knee) / (x + knee) for all x >= 0."""
    x = _KNEE * (1 + t) / (1 - t)
    return (1 + x) * erfcx(x / math.sqrt(2)) * _ROOT_TWO_PI / 2


_MILLS = np.polynomial.chebyshev.cheb2poly(
    np.polynomial.chebyshev.chebinterpolate(_scaled_mills, 22)
)


class Lanes(NamedTuple):
    """Scratch for a vector of rows. The last axis of each array has the lanes."""

    cells: Array  # (d + 1): the plain ones, or NaN
    shifts: Array  # (d + 1): the rows less a component's mean
    pulls: Array  # (d + 1): the precision times the plain shifts
    columns: Array  # (d + 1): those of the hidden cells, to which the rest belong
    sides: Array
    limits: Array
    centres: Array
    spare: Array
    matrix: Array  # (m * m): their precision, and then their covariance

    @staticmethod
    def of(d: int) -> "Lanes":
        cells, shifts, pulls, *hidden = np.zeros((7, d + 1, _LANES))
        columns, matrix = np.zeros((d + 1, _LANES), np.uint32), np.zeros((d * d, _LANES))
        return Lanes(cells, shifts, pulls, columns, *hidden, matrix)  # type: ignore[call-arg]


@part
def _get(lines: Array, line: int) -> Vector:
    return _load(lines, line * _LANES)


@part
def _set(lines: Array, line: int, value: Vector) -> None:
    _store(lines, line * _LANES, value)


@part
def _normal_tail(z: Vector) -> tuple[Vector, Vector]:
    """The log of the standard normal's probability below z, and its density at z over that."""
    x = minimum(maximum(z, 0.0 - z), 1e150)
    t = (x - _KNEE) / (x + _KNEE)
    mills = t * _MILLS[-1] + _MILLS[-2]
    for power in range(len(_MILLS) - 3, -1, -1):
        mills = mills * t + _MILLS[power]
    mills, exponent = mills / (1.0 + x), -0.5 * x * x
    density = exp(exponent) / _ROOT_TWO_PI
    rest = where(z < 0.0, mills / _ROOT_TWO_PI, 1.0 - mills * density)
    return log(rest) + where(z < 0.0, exponent, 0.0), where(
        z < 0.0, 1 / _ROOT_TWO_PI, density
    ) / rest


@part
def _list_hidden(own: Lanes, rows: Array, sides: Array, first: int) -> int:
    """Take the rows from the `first`, and return the most hidden cells that any of them has."""
    (n, d), most = rows.shape, 0
    for lane in range(_LANES):
        i, m = min(first + lane, n - 1), 0
        for j in range(d):  # without a branch, which would be mispredicted
            hidden = (sides[i, j] != 0) | math.isnan(rows[i, j])
            own.cells[j, lane] = np.nan if hidden else rows[i, j]
            own.columns[m, lane], own.sides[m, lane] = j, sides[i, j]
            own.limits[m, lane] = rows[i, j]
            m += hidden
        for a in range(m, d):
            own.columns[a, lane], own.sides[a, lane] = d, np.nan
        most = max(most, m)
    return most


@part
def _invert(matrix: Array, m: int) -> Vector:
    """By Gauss-Jordan elimination. Returns the log determinant."""
    log_determinant = _splat(matrix, 0.0)
    for p in range(m):
        pivot = _get(matrix, p * m + p)
        log_determinant += where(pivot > 0.0, log(pivot), np.nan)
        _set(matrix, p * m + p, _splat(matrix, 1.0))
        inverse = 1.0 / pivot
        for b in range(m):
            _set(matrix, p * m + b, _get(matrix, p * m + b) * inverse)
        for a in range(m):
            if a != p:
                factor = _get(matrix, a * m + p)
                _set(matrix, a * m + p, _splat(matrix, 0.0))
                for b in range(m):
                    _set(
                        matrix,
                        a * m + b,
                        _get(matrix, a * m + b) - factor * _get(matrix, p * m + b),
                    )
    return log_determinant


@part
def _given_plain(own: Lanes, m: int, mean: Array, precision: Array) -> Vector:
    """Find the hidden cells' centres and covariance. Returns the plain cells' log density."""
    d, square = len(mean), _splat(mean, 0.0)
    for j in range(d):
        cell = _get(own.cells, j)
        _set(own.shifts, j, where(cell == cell, cell - mean[j], 0.0))
    for j in range(d):
        pull = _splat(mean, 0.0)
        for other in range(d):
            pull += _get(own.shifts, other) * precision[j, other]
        _set(own.pulls, j, pull)
        square += pull * _get(own.shifts, j)
    for a in range(m):
        for lane in range(_LANES):
            own.spare[a, lane] = own.pulls[own.columns[a, lane], lane]
        for b in range(m):
            for lane in range(_LANES):
                own.matrix[a * m + b, lane] = precision[own.columns[a, lane], own.columns[b, lane]]
    plain = _splat(mean, d)
    for a in range(m):
        listed = _get(own.sides, a) < 2.0
        _set(own.matrix, a * m + a, where(listed, _get(own.matrix, a * m + a), 1.0))
        plain -= where(listed, 1.0, 0.0)
    log_determinant = _invert(own.matrix, m)
    for a in range(m):
        centre = _splat(mean, 0.0)
        for b in range(m):
            centre -= _get(own.matrix, a * m + b) * _get(own.spare, b)
        _set(own.centres, a, centre)
        square += centre * _get(own.spare, a)
    return -0.5 * (square + log_determinant) - plain * math.log(_ROOT_TWO_PI)


@part
def _truncate(own: Lanes, m: int, p: int, mean: Array) -> Vector:
    """Cut the hidden cells' Gaussian at the p-th one's limit. Returns the log of what is left."""
    side, width = _get(own.sides, p), sqrt(_get(own.matrix, p * m + p))
    censored = side * side > 0.0
    for lane in range(_LANES):
        own.spare[p, lane] = own.limits[p, lane] - mean[min(own.columns[p, lane], len(mean) - 1)]
    z = where(censored, side * (_get(own.centres, p) - _get(own.spare, p)) / width, 0.0)
    chance, hazard = _normal_tail(z)
    # Far out, hazard + z loses its digits, and its first term is enough.
    loss = where(z < -1e3, 1.0 - 1.0 / (z * z), hazard * (hazard + z))
    loss = where(censored, minimum(maximum(loss, 0.0), 1 - 1e-9), 0.0)
    push = where(censored, side * hazard, 0.0)
    for a in range(m):
        _set(own.spare, a, _get(own.matrix, a * m + p) / width)
    for a in range(m):
        slope = _get(own.spare, a)
        _set(own.centres, a, _get(own.centres, a) + push * slope)
        for b in range(m):
            lost = loss * slope * _get(own.spare, b)
            _set(own.matrix, a * m + b, _get(own.matrix, a * m + b) - lost)
    return where(censored, chance, 0.0)


@part
def _add_moments(own: Lanes, m: int, shares: Array, moments: Array) -> None:
    """Of the completed shifts with a one after them, plus their covariance: the lower triangle."""
    d = len(moments) - 1
    for lane in range(_LANES):
        own.spare[0, lane] = shares[lane] if lane < len(shares) else 0.0
    for a in range(m):
        for b in range(a + 1):
            for lane in range(_LANES):
                spread = own.spare[0, lane] * own.matrix[a * m + b, lane]
                moments[own.columns[a, lane], own.columns[b, lane]] += spread
    _set(own.shifts, d, _splat(moments, 1.0))
    for j in range(d + 1):
        weighted = _get(own.shifts, j) * _get(own.spare, 0)
        for other in range(j + 1):
            moments[j, other] += total(weighted * _get(own.shifts, other))


@kernel
def condition(
    rows: Array,
    sides: Array,
    means: Array,
    precisions: Array,
    shares: Array,
    out: Array,
    own: Lanes,
) -> None:
    """A side of -1 or 1 says that a cell is below or above its value.

    `precisions` (K, d + 1, d + 1) end with zeros. What `out` gets depends on `shares`:

    - If they are (K, n), it is (K, d + 1, d + 1), and gains each component's weighted moments.
    - If there are none, it is (K, 1 or d + 1, n), and gets the rows' log likelihoods, less half
      the precision's log determinant, and then their expected shifts from the mean.
    """
    for first in range(0, len(rows), _LANES):
        m, real = _list_hidden(own, rows, sides, first), min(_LANES, len(rows) - first)
        for c in range(len(means)):
            logs = _given_plain(own, m, means[c], precisions[c])
            for p in range(m):
                logs += _truncate(own, m, p, means[c])
            for a in range(m):
                for lane in range(_LANES):
                    own.shifts[own.columns[a, lane], lane] = own.centres[a, lane]
            if len(shares):
                _add_moments(own, m, shares[c, first : first + real], out[c])
                continue
            _set(own.spare, 0, logs)
            for line in range(out.shape[1]):
                found = own.shifts[line - 1] if line else own.spare[0]
                for lane in range(real):
                    out[c, line, first + lane] = found[lane]

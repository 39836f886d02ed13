"""Rows with censored cells, under one Gaussian.

A row's hidden cells, missing or censored, are first conditioned on its plain ones. Each censored
cell then truncates that Gaussian in turn, and the result is taken as the Gaussian with the same
moments. That is exact for one censored cell, and for several that are independent given the
plain ones.
"""

import math

from gaussmix.kernels.compile import Array, kernel, part

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


@part
def _log_normal_cdf(z: float) -> float:
    if z > -30.0:
        return math.log(0.5 * math.erfc(-z / math.sqrt(2.0)))
    return -0.5 * z * z - _LOG_ROOT_TWO_PI - math.log(-z) + math.log1p((3 / z**2 - 1) / z**2)


@part
def _invert(matrix: Array, m: int) -> float:
    """Invert the leading m x m block by Gauss-Jordan elimination. Returns its log determinant."""
    log_determinant = 0.0
    for p in range(m):
        pivot = matrix[p, p]
        log_determinant += math.log(pivot)
        matrix[p, p] = 1.0
        for b in range(m):
            matrix[p, b] /= pivot
        for a in range(m):
            if a != p:
                factor, matrix[a, p] = matrix[a, p], 0.0
                for b in range(m):
                    matrix[a, b] -= factor * matrix[p, b]
    return log_determinant


@part
def _list_hidden(shifts: Array, sides: Array, i: int, hidden: Array) -> int:
    m = 0
    for j in range(shifts.shape[1]):
        if sides[i, j] != 0 or math.isnan(shifts[i, j]):
            hidden[m] = j
            m += 1
    return m


@kernel
def condition(
    shifts: Array,
    sides: Array,
    precision: Array,
    shares: Array,
    logs: Array,
    spread: Array,
    work: Array,
    hidden: Array,
) -> None:
    """Replace the hidden cells of `shifts`, rows less the mean, by their expected values.

    A side of -1 or 1 says that a cell is below or above its value. `logs` gets each row's log
    likelihood, less half the precision's log determinant. `spread` gains the hidden cells'
    covariance, times each row's share. `work` is (d + 2, d).
    """
    n, d = shifts.shape
    for i in range(n):
        m = _list_hidden(shifts, sides, i, hidden)
        for a in range(m):
            work[d, a] = shifts[i, hidden[a]]
            shifts[i, hidden[a]] = 0.0
        square = 0.0
        for j in range(d):
            pull = 0.0
            for other in range(d):
                pull += precision[j, other] * shifts[i, other]
            work[d + 1, j], square = pull, square + pull * shifts[i, j]
        for a in range(m):
            for b in range(m):
                work[a, b] = precision[hidden[a], hidden[b]]
        log = -0.5 * _invert(work, m) - (d - m) * _LOG_ROOT_TWO_PI
        for a in range(m):
            for b in range(m):
                shifts[i, hidden[a]] -= work[a, b] * work[d + 1, hidden[b]]
            square += shifts[i, hidden[a]] * work[d + 1, hidden[a]]
        for p in range(m):
            side = sides[i, hidden[p]]
            if side == 0:
                continue
            width = math.sqrt(work[p, p])
            z = side * (shifts[i, hidden[p]] - work[d, p]) / width
            chance = _log_normal_cdf(z)
            hazard = math.exp(-0.5 * z * z - _LOG_ROOT_TWO_PI - chance)
            if z < -30.0:  # where that difference loses its digits
                hazard = -z - 1 / z
            loss, log = min(max(hazard * (hazard + z), 0.0), 1 - 1e-9), log + chance
            for a in range(m):
                work[d + 1, a] = work[a, p] / width
            for a in range(m):
                shifts[i, hidden[a]] += side * hazard * work[d + 1, a]
                for b in range(m):
                    work[a, b] -= loss * work[d + 1, a] * work[d + 1, b]
        logs[i] = log - 0.5 * square
        for a in range(m):
            for b in range(m):
                spread[hidden[a], hidden[b]] += shares[i] * work[a, b]

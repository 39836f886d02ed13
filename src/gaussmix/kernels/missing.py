"""Missing cells: complete a tile with one component's conditional means.

With precision P and missing columns M, the completed row has the Mahalanobis distance of the
observed cells, the conditional covariance is inv(P[M, M]), and its determinant corrects the
normaliser. So the usual E and M stages run unchanged, and a pattern costs |M|^3, not d^3.

The pass calls this module by address, so that complete tables never wait for it to compile.
"""

import math
from functools import cache

import numpy as np
from numba.core import types

from gaussmix.kernels.compile import address, callee, part
from gaussmix.kernels.linalg import add_scaled, clear, gram, inner, whitener
from gaussmix.kernels.tile import pitch
from gaussmix.kernels.vector import Pointer, at, lanes, load, splat, store, total

_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


@callee
def find_runs(runs: Pointer, tile: Pointer, n: int, d: int, dims: Pointer) -> float:
    """List the runs of rows that miss the same cells, and count each row's observed cells.

    A run takes d + 3 integers: its first row, its end, how many cells it misses, and which.
    """
    step, count, run = pitch(tile), 0, runs
    for r in range(n):
        missed, same = 0, r > 0
        for j in range(d):
            hole = math.isnan(tile[j * step + r])
            missed += hole
            same &= hole == math.isnan(tile[j * step + max(r - 1, 0)])
        dims[r] = d - missed
        if missed and not same:
            run, count = at(runs, count * (d + 3)), count + 1
            run[0], run[2] = r, 0
            for j in range(d):
                if math.isnan(tile[j * step + r]):
                    run[3 + run[2]] = j
                    run[2] += 1
        if missed:
            run[1] = r + 1
    return float(count)


@part
def _complete_together(
    tile: Pointer, run: Pointer, d: int, mean: Pointer, precision: Pointer, spare: Pointer
) -> None:
    """Fill a long run column by column, from each one's regression on the observed columns."""
    step, width, m, columns = pitch(tile), lanes(tile), run[2], at(run, 3)
    slopes = at(spare, d * d)
    for a in range(m):
        clear(slopes, d)
        for b in range(m):
            add_scaled(slopes, at(precision, columns[b] * d), -spare[a * m + b], d)
        for b in range(m):
            slopes[columns[b]] = 0.0
        for first in range(run[0], run[1], width):
            r, value = min(first, run[1] - width), splat(tile, 0.0)
            for j in range(d):
                if slopes[j] != 0.0:
                    value += (load(tile, j * step + r) - mean[j]) * slopes[j]
            store(tile, columns[a] * step + r, value + mean[columns[a]])


@part
def _complete_singly(
    tile: Pointer, run: Pointer, d: int, mean: Pointer, precision: Pointer, spare: Pointer
) -> None:
    """Fill a short run row by row, which saves working out the regressions."""
    step, m, columns, whole = pitch(tile), run[2], at(run, 3), d - d % lanes(tile)
    shifts, pulls = at(spare, d * d), at(spare, d * d + d)
    for r in range(run[0], run[1]):
        for j in range(d):
            shifts[j] = tile[j * step + r] - mean[j]
        for a in range(m):
            shifts[columns[a]] = 0.0
        for a in range(m):
            row, products = at(precision, columns[a] * d), splat(tile, 0.0)
            for j in range(0, whole, lanes(tile)):
                products += load(row, j) * load(shifts, j)
            pulls[a] = total(products) + inner(at(row, whole), at(shifts, whole), d - whole)
        for a in range(m):
            tile[columns[a] * step + r] = mean[columns[a]] - inner(at(spare, a * m), pulls, m)


@part
def complete(
    tile: Pointer, run: Pointer, d: int, mean: Pointer, precision: Pointer, spare: Pointer
) -> float:
    """Fill a run's cells, and return what its log densities lack.

    Leaves the conditional covariance at the start of `spare`, which holds d (2d + 1) numbers.
    """
    m, columns, block = run[2], at(run, 3), at(spare, d * d)
    for a in range(m):
        for b in range(m):
            block[a * m + b] = precision[columns[a] * d + columns[b]]
    log_det = whitener(block, m)
    gram(spare, block, m)
    if run[1] - run[0] >= lanes(tile):
        _complete_together(tile, run, d, mean, precision, spare)
    else:
        _complete_singly(tile, run, d, mean, precision, spare)
    return m * _HALF_LOG_2PI - 0.5 * log_det


@part
def complete_diagonal(tile: Pointer, run: Pointer, mean: Pointer, factor: Pointer) -> float:
    """`complete` for independent columns."""
    lack = 0.0
    for a in range(run[2]):
        j = run[3 + a]
        lack += _HALF_LOG_2PI - math.log(factor[j])
        for r in range(run[0], run[1]):
            tile[j * pitch(tile) + r] = mean[j]
    return lack


@part
def student_lack(dof: float, d: int, missed: int) -> float:
    """What a t density on fewer columns lacks, beyond what `complete` returns."""
    gammas = math.lgamma((dof + d - missed) / 2) - math.lgamma((dof + d) / 2)
    return gammas + missed / 2 * math.log(dof / 2)


@part
def _digamma_less_log(x: float) -> float:
    value = math.log1p(8.0 / x)
    for i in range(8):
        value -= 1.0 / (x + i)
    s = 1.0 / ((x + 8.0) * (x + 8.0))
    return value - 0.5 / (x + 8.0) - s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s / 240)))


@part
def student_log_lack(dof: float, d: int, missed: int) -> float:
    """How E[log u] - log E[u] on fewer columns differs from its value on all of them."""
    return _digamma_less_log((dof + d - missed) / 2) - _digamma_less_log((dof + d) / 2)


@part
def add_uncertainty(
    second: Pointer, run: Pointer, d: int, root: Pointer, spread: Pointer, diagonal: bool
) -> float:
    """Add a run's conditional covariance, given by the factor or by what `complete` left.

    Returns the run's share.
    """
    m, columns, share = run[2], at(run, 3), 0.0
    for r in range(run[0], run[1]):
        share += root[r] * root[r]
    for a in range(m):
        if diagonal:
            second[columns[a]] += share / (spread[columns[a]] * spread[columns[a]])
        else:
            for b in range(a + 1):
                second[columns[a] * d + columns[b]] += share * spread[a * m + b]
    return share


@callee
def complete_runs(
    tile: Pointer, runs: Pointer, count: int, d: int, mean: Pointer, factor: Pointer,
    precision: Pointer, spare: Pointer, diagonal: bool, dof: float, line: Pointer,
    second: Pointer, adding: bool,
) -> float:  # fmt: skip
    """Complete a tile for one component, whose `dof` is 0 if it is Gaussian.

    For the E-step, this writes what each row's log density lacks into `line`. When `adding` for the
    M-step, `line` holds the roots of the shares; it adds the conditional covariances to `second`,
    and returns what the sum of E[log u] lacks.
    """
    lacking = 0.0
    if not (diagonal or precision[0]):  # the pass marks it as not yet worked out
        gram(precision, factor, d)
    for i in range(count):
        run = at(runs, i * (d + 3))
        if diagonal:
            lack = complete_diagonal(tile, run, mean, factor)
        else:
            lack = complete(tile, run, d, mean, precision, spare)
        if adding:
            share = add_uncertainty(second, run, d, line, factor if diagonal else spare, diagonal)
            if dof:
                lacking += share * student_log_lack(dof, d, run[2])
            continue
        if dof:
            lack += student_lack(dof, d, run[2])
        for r in range(run[0], run[1]):
            line[r] = lack
    return lacking


@cache
def addresses() -> tuple[int, int]:
    """Those of `find_runs` and `complete_runs`."""
    real, runs, whole = types.CPointer(types.float64), types.CPointer(types.intp), np.intp(0)
    return (
        address(find_runs, runs, real, whole, whole, real),
        address(
            complete_runs, real, runs, whole, whole, *[real] * 4, False, 0.0, real, real, False
        ),
    )

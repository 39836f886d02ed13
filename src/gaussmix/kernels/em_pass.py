"""The one pass over rows, E and M fused, that serves every fit and every score."""

import math

import numpy as np
from numba.core import types

from gaussmix.kernels import expectation, missing, moments
from gaussmix.kernels.compile import Array, call, kernel, part
from gaussmix.kernels.threads import scratch
from gaussmix.kernels.tile import (
    PITCH_BYTES,
    aligned,
    drain,
    fill,
    fill_weights,
    height,
    pitch,
    set_line,
)
from gaussmix.kernels.vector import at, lanes

# What a pass does. The first three add to `sums`; the others write a row of `out` for each row.
SOFT, HARD, GIVEN, DENSITIES, POSTERIORS, LABELS, JOINTS, DISTANCES = range(8)

# A row of `sums`: three scalars, d first moments, then d or d x d second moments.
COUNT, MASS, LOG_MASS, FIRST = range(4)

_GROUP = 8  # diagonal components that take turns at a piece of the tile
# From this many columns, a component's moments skip the rows with this little of its share.
_WIDE, _NEGLIGIBLE = 16, 1e-22


def workspace(k: int, d: int, dtype: type, student: bool, gaps: bool, diagonal: bool) -> Array:
    """Scratch for `em_pass`, which aligns it."""
    lines = 2 * d + (4 if student else 2) * (k + 1) + 8
    matrices = (k + 3) * d * d if gaps and not diagonal else 0
    return scratch(lines * PITCH_BYTES // np.dtype(dtype).itemsize + matrices, dtype)


def run_table(d: int, gaps: bool) -> Array:
    """The addresses of the kernels for missing cells, then scratch for their runs; or no rows."""
    table = np.empty((1 + PITCH_BYTES // 8 if gaps else 0, d + 3), np.intp)
    if gaps:
        table[0, :2] = missing.addresses()
    return table


@part
def _dof(dof: Array | None, c: int) -> float:
    return 0.0 if dof is None else dof[c]


@kernel
def em_pass(
    rows: Array,
    weights: Array,
    offsets: Array,
    means: Array,
    factors: Array,
    bias: Array,
    dof: Array | None,
    runs: Array,
    task: int,
    sums: Array,
    out: Array,
    work: Array,
) -> float:
    """Do `task` on the rows, and return their weighted log-likelihood.

    Parameters
    ----------
    rows, weights, offsets : (n, d), (n, 1) and (n, len(bias)), in any layout
        The last two may have no rows. Under GIVEN, the offsets are the responsibilities.
    means, factors : (K, d), and (K, d) or (K, d * d)
    bias : (K,), or (K + 1,) when a last component has the same density everywhere
    dof : (K,) for Student's t, or None
    runs : a `run_table`
    """
    k, d = means.shape
    size, count, step = factors.shape[1], len(bias), pitch(work)
    diagonal = size == d
    listed, group = at(runs, d + 3), 1 if len(runs) else _GROUP  # with gaps, tiles differ
    tile = aligned(work)
    scaled, lines = at(tile, d * step), at(tile, (2 * d + 3) * step)
    extra, weight = at(lines, count * step), at(lines, 2 * count * step)
    result, dims, stretch = at(weight, step), at(weight, 2 * step), at(weight, 3 * step)
    logs = at(stretch, k * step)
    precisions = stretch if dof is None else at(logs, k * step)
    spare = at(precisions, k * size)
    set_line(at(scaled, d * step), 3 * step, 0.0)
    set_line(dims, height(work), float(d))
    for c in range(k if len(runs) and not diagonal else 0):
        precisions[c * size] = 0.0

    log_likelihood, n_runs = 0.0, 0
    for start in range(0, len(rows), height(work)):
        real = min(height(work), len(rows) - start)
        n = real + -real % lanes(work)
        fill(tile, rows, start, real, n)
        fill_weights(weight, weights, start, real, n)
        if len(runs):
            n_runs = int(call(runs[0, 0], (listed, tile, n, d, dims)))

        for c in range(0 if task == GIVEN else k):  # E
            line, mean, factor = at(lines, c * step), at(means, c * d), at(factors, c * size)
            if n_runs:
                set_line(result, n, 0.0)
                own = mean, factor, at(precisions, c * size), spare, diagonal, _dof(dof, c)
                call(runs[0, 1], (tile, listed, n_runs, d, *own, result, at(sums, 0), False))
            if not diagonal:
                expectation.full_distances(line, tile, n, d, mean, factor, scaled)
            elif c % group == 0:
                expectation.diagonal_distances(line, tile, n, d, mean, factor, min(group, k - c))
            if task == DISTANCES:
                continue
            if dof is None:
                expectation.gaussian_density(line, n, bias[c])
            else:
                expectation.student_density(
                    line, n, bias[c], dof[c], dims, at(stretch, c * step), at(logs, c * step)
                )
            if n_runs:
                expectation.add_lines(line, result, np.intp(1), n)
        if count > k:
            set_line(at(lines, k * step), n, bias[k])
        if len(offsets):
            fill(lines if task == GIVEN else extra, offsets, start, real, n)
            if task != GIVEN:
                expectation.add_lines(lines, extra, count, n)

        if task == GIVEN:
            expectation.take_roots(lines, count, n, weight)
        elif task == HARD or task == LABELS:  # noqa: SIM109
            log_likelihood += expectation.assign(lines, count, n, weight, result)
        elif task < JOINTS:
            log_likelihood += expectation.share(lines, count, n, weight, result)
        if task == POSTERIORS:
            moments.square(lines, count, n)
        if task >= DENSITIES:
            drain(out, start, real, result if task == DENSITIES or task == LABELS else lines)  # noqa: SIM109
            continue

        for c in range(count):  # M
            root, row = at(lines, c * step), at(sums, c * sums.shape[1])
            share = moments.dot(root, root, n)
            row[COUNT] += share
            if c == k or (share == 0.0 and not diagonal):
                continue
            mean, first, second = at(means, c * d), at(row, FIRST), at(row, FIRST + d)
            if n_runs:
                own = (
                    mean,
                    at(factors, c * size),
                    at(precisions, c * size),
                    spare,
                    diagonal,
                    _dof(dof, c),
                )
                row[LOG_MASS] += call(
                    runs[0, 1], (tile, listed, n_runs, d, *own, root, second, True)
                )
            if dof is not None:
                row[LOG_MASS] += moments.student_weights(
                    root, n, dof[c], dims, at(stretch, c * step), at(logs, c * step), n_runs > 0
                )
                share = moments.dot(root, root, n)
            row[MASS] += share
            if not diagonal:
                some, kept = tile, 0
                if dof is None and d >= _WIDE:  # a t's far rows count despite small weights
                    least = math.sqrt(_NEGLIGIBLE * share)
                    kept = moments.keep_rows(scaled, result, tile, root, n, d, least)
                if kept:
                    some, root = scaled, result
                moments.full_moments(first, second, some, kept or n, d, mean, root, scaled)
            elif (c + 1) % group == 0 or c + 1 == k:
                back, width = c % group, sums.shape[1]
                moments.diagonal_moments(
                    at(first, -back * width), width, tile, n, d,
                    at(mean, -back * d), at(root, -back * step), back + 1,
                )  # fmt: skip
    return log_likelihood


def signature(dtype: type, student: bool) -> tuple[types.Type, ...]:
    """Argument types wide enough that one compiled pass takes tables of every layout."""
    real = types.float32 if dtype == np.float32 else types.float64
    table, matrix = (types.Array(real, 2, layout, readonly=True) for layout in "AC")
    vector = types.Array(types.float64, 1, "C", readonly=True)
    return (
        *(table, table, table, matrix, matrix, vector),
        vector if student else types.none,
        types.intp[:, ::1],
        *(types.intp, types.float64[:, ::1], types.float64[:, ::1], real[::1]),
    )

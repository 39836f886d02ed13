"""The pass as two matrix products, for log densities that are linear in features of a row.

The features are `z = x - centre`, then `z * z` unless the covariance is tied, then 1.
`model.expanded` says when that is as precise as `em_pass`.
"""

import numpy as np
from numba.core import types

from gaussmix.kernels.compile import Array, kernel, part
from gaussmix.kernels.elementary import exp, log
from gaussmix.kernels.moments import add_products, full_moments
from gaussmix.kernels.threads import scratch
from gaussmix.kernels.tile import PITCH_BYTES, aligned, fill, fill_weights, height, pitch, set_line
from gaussmix.kernels.vector import (
    REGISTERS,
    Pointer,
    Vector,
    at,
    lanes,
    load,
    maximum,
    splat,
    sqrt,
    store,
    total,
)

SIDE = 4  # components and features are padded to multiples of this, the side of a register tile


def workspace(k: int, features: int, dtype: type) -> Array:
    """Scratch for `expanded_pass`, from the padded sizes."""
    return scratch((k + features + 6) * PITCH_BYTES // np.dtype(dtype).itemsize, dtype)


@part
def _joints(
    lines: Pointer, features: Pointer, slopes: Pointer, k: int, count: int, one: int
) -> Vector:
    """`slopes @ features` for one vector of rows, four components at a time. Returns the top."""
    step, top = pitch(lines), splat(lines, -np.inf)
    for c in range(0, k, SIDE):
        own = at(slopes, c * count)
        y0, y1 = splat(lines, own[one]), splat(lines, own[count + one])
        y2, y3 = splat(lines, own[2 * count + one]), splat(lines, own[3 * count + one])
        for f in range(one):
            v = load(features, f * step)
            y0, y1 = y0 + v * own[f], y1 + v * own[count + f]
            y2, y3 = y2 + v * own[2 * count + f], y3 + v * own[3 * count + f]
        store(lines, c * step, y0)
        store(lines, (c + 1) * step, y1)
        store(lines, (c + 2) * step, y2)
        store(lines, (c + 3) * step, y3)
        top = maximum(maximum(maximum(y0, y1), maximum(y2, y3)), top)
    return top


@part
def _exponentiate(lines: Pointer, k: int, top: Vector) -> Vector:
    """Turn one vector's log densities into shares of the top one, and return their sum."""
    norm = splat(lines, 0.0)
    for i in range(0, k * pitch(lines), pitch(lines)):
        share = exp(load(lines, i) - top)
        store(lines, i, share)
        norm += share
    return norm


@kernel
def expanded_pass(
    rows: Array, weights: Array, centre: Array, slopes: Array, k: int, sums: Array,
    scatter: Array, work: Array,
) -> float:  # fmt: skip
    """Add each component's weighted features to `sums`, and return the log-likelihood.

    `slopes` and `sums` have a row for each of k components and a column for each feature, padded
    with zeros and with components of no density. A tied pass is given a `scatter` of
    d x d + d numbers, for the moments of all of z.
    """
    d, count, step, tied = len(centre), slopes.shape[1], pitch(work), len(scatter) > 0
    features = aligned(work)
    lines = at(features, (count + 3) * step)
    weight = at(lines, len(slopes) * step)
    one, tall = d if tied else 2 * d, height(work)
    # Either side of the second product can carry the weights and the normaliser.
    scaled, scaled_lines = (lines, k) if tied or k <= one else (features, one + 1)
    set_line(at(features, one * step), (count + 3 - one) * step, 0.0)
    log_likelihood = 0.0
    for start in range(0, len(rows), tall):
        real = min(tall, len(rows) - start)
        n = real + -real % lanes(work)
        fill(features, rows, start, real, n)
        fill_weights(weight, weights, start, real, n)
        set_line(at(features, one * step), tall, 1.0)
        for r in range(0, n, lanes(work)):
            for j in range(d):
                z = load(features, j * step + r) - centre[j]
                store(features, j * step + r, z)
                if not tied:
                    store(features, (d + j) * step + r, z * z)
            top = _joints(at(lines, r), at(features, r), at(slopes, 0), k, count, one)
            norm = _exponentiate(at(lines, r), len(slopes), top)
            log_likelihood += total((top + log(norm)) * load(weight, r))
            scale = load(weight, r) / norm
            for i in range(r, r + scaled_lines * step, step):
                store(scaled, i, load(scaled, i) * scale)
        for c in range(0, k, SIDE):
            for f in range(0, count, REGISTERS):
                left, right = at(lines, c * step), at(features, f * step)
                add_products(at(sums, c * count + f), count, SIDE, left, right, n)
        if tied:
            for r in range(0, n, lanes(work)):
                store(weight, r, sqrt(load(weight, r)))
            origin = at(features, (d + 2) * step)  # a line of zeros
            full_moments(
                at(scatter, d * d), at(scatter, 0), features, n, d, origin, weight, features
            )
    return log_likelihood


def signature(dtype: type) -> tuple[types.Type, ...]:
    real = types.float32 if dtype == np.float32 else types.float64
    table, wide = types.Array(real, 2, "A", readonly=True), types.float64
    return table, table, real[::1], real[:, ::1], types.intp, wide[:, ::1], wide[::1], real[::1]

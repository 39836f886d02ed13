"""Gaussians that are seen through each row's known errors (Bovy, Hogg and Roweis 2011).

With V a component's covariance, P the inverse of V plus the errors', and r a row less the mean,
the row's true value has the mean V P r and the covariance V - V P V.
"""

from collections.abc import Iterator

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.block import ERRORS, Block
from gaussmix.kernels.convolved import convolved
from gaussmix.kernels.em_pass import COUNT, FIRST, MASS
from gaussmix.kernels.threads import scratch
from gaussmix.model.parts.elliptical import Ellipsoids
from gaussmix.model.parts.moments import squared
from gaussmix.model.parts.structures import as_matrices, from_lower, variances

_LANES = 32  # a whole number of vectors, on any CPU
_NUMBERS = 1 << 17  # that a call of the kernel writes, so that they stay in the cache


def _lines(table: Array, width: int) -> Array:
    lines = np.zeros((table.shape[1], width))
    lines[:, : len(table)] = table.T
    return lines


def _passes(params: Ellipsoids, block: Block, moments: bool) -> Iterator[tuple[slice, Array]]:
    """For each piece of the rows, the kernel's lines. The next piece overwrites them."""
    means = np.array(params.means, order="C")
    matrices = np.array(as_matrices(params.covariances), order="C")
    (k, d), errors = means.shape, block.extras[ERRORS]
    lines = 1 + moments * d * (d + 3) // 2
    step = max(_NUMBERS // (k * lines) // _LANES, 1) * _LANES
    for own in (slice(start, start + step) for start in range(0, len(block), step)):
        width = (n := len(rows := block.rows[own])) + -n % _LANES
        size = k * lines * width
        out, work = np.split(scratch(size + d * (d + 2) * _LANES, np.float64), [size])
        out = out.reshape(k, lines, width)
        convolved(_lines(rows, width), _lines(errors[own], width), means, matrices, out, work)
        yield own, out[:, :, :n]


def log_density(params: Ellipsoids, block: Block) -> Array:
    logs = np.empty((len(block), len(params.means)))
    for own, out in _passes(params, block, False):
        logs[own] = out[:, 0].T
    return logs


def stats(params: Ellipsoids, block: Block, resp: Array) -> Array:
    """A Gaussian's sums, of the rows' true values."""
    (k, d), matrices = params.means.shape, as_matrices(params.covariances)
    shares = np.ascontiguousarray(resp.T * block.counts)
    totals = np.zeros((k, d * (d + 3) // 2, 1))
    for own, out in _passes(params, block, True):
        totals += out[:, 1:] @ shares[:, own, None]
    sums = np.zeros((k, FIRST))
    sums[:, [COUNT, MASS]] = counts = shares.sum(axis=1, keepdims=True)
    second = matrices @ from_lower(totals[:, d:, 0], d) @ matrices + counts[:, None] * matrices
    second = variances(second) if params.covariances.ndim == 2 else second.reshape(k, -1)
    return np.c_[sums, (matrices @ totals[:, :d])[..., 0], second]


def denoised(params: Ellipsoids, block: Block, resp: Array) -> tuple[Array, Array]:
    """The mean and covariance of each row's true value, over the components."""
    (n, d), matrices = block.rows.shape, as_matrices(params.covariances)[:, None]
    values, covariances = np.empty((n, d)), np.empty((n, d, d))
    for own, out in _passes(params, block, True):
        shifts, shares = out[:, 1 : 1 + d].mT @ matrices[:, 0], resp[own].T
        within = matrices + matrices @ from_lower(out[:, 1 + d :].mT, d) @ matrices
        values[own] = np.einsum("kn,knd->nd", shares, means := shifts + params.means[:, None])
        between = squared(means - values[own], False) - squared(shifts, False)
        covariances[own] = np.einsum("kn,knde->nde", shares, within + between)
    return values, covariances

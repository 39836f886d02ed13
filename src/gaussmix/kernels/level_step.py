"""A whole EM step for discrete columns, alone or beside a Gaussian, as `gaussian_step` is."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from gaussmix.kernels import gaussian_step, levels
from gaussmix.kernels.compile import Array, address, call, part
from gaussmix.kernels.em_pass import GIVEN, POSTERIORS
from gaussmix.kernels.gaussian_step import StepArguments, view
from gaussmix.kernels.gaussian_step import gaussian_step as step_gaussian
from gaussmix.kernels.linalg import clear
from gaussmix.kernels.softmax import normalise
from gaussmix.kernels.vector import at


class LevelStep(NamedTuple):
    """The Gaussian's step, which is given its responsibilities; and then as `StepArguments`."""

    gaussian: StepArguments  # of no columns, if there is no Gaussian
    kernels: Array
    columns: Array
    weights: Array  # (n, 1)
    starts: Array
    families: Array
    usual: Array
    smoothing: float
    table: Array
    each: Array
    densities: Array
    sums: Array
    lines: Array


@cache
def _addresses() -> Array:
    vector, matrix, whole = np.empty(1), np.empty((1, 1)), np.empty(1, np.intp)
    return np.array(
        [
            address(levels.log_table, matrix, whole, matrix),
            address(levels.pass_levels, *levels.PASS_TYPES),
            address(normalise, matrix, vector),
            address(levels.maximize, matrix, whole, whole, vector, matrix, matrix),
        ]
    )


def arguments(
    gaussian: StepArguments | None, cells: Array, weights: Array, k: int, model: tuple
) -> LevelStep:
    """`model` is `(starts, families, usual, smoothing)`."""
    (n, d), lines, width = cells.shape, len(model[2]), k + -k % levels.LANES
    none, rule = np.empty((0, 1)), np.empty(0, np.intp)
    gaussian = gaussian or gaussian_step.arguments(
        rule, (np.empty((1, 0)), none, none), False, k, 0, (GIVEN, False, rule, none, 0.0)
    )
    gaussian = gaussian._replace(task=GIVEN, weights=none, offsets=np.empty((n, k)))
    given = np.array(cells.T, float, order="C"), np.array(weights, float)[:, None]
    scratch = (
        levels.aligned_zeros(lines + 1, width),
        np.zeros((n, width)),
        np.empty(n),
        np.empty((k, lines)),
    )
    lines_of_tile = np.empty((d, levels.TILE), np.int32)
    return LevelStep._make((gaussian, _addresses(), *given, *model, *scratch, lines_of_tile))


@part
def _share_out(step: LevelStep, point: Array) -> float:
    """From the levels' log densities to weighted responsibilities. Returns the log-likelihood."""
    own = step.gaussian
    (n, k), d, resp = own.offsets.shape, len(own.columns), own.offsets
    if d:
        means = view(at(point, k), (k, d))
        covariances = view(at(point, k + k * d), own.factors.shape)
        factorised = call(own.kernels[0], (point[:k], covariances, d, own.factors, own.bias))
        if math.isnan(factorised):
            return np.nan
        given = own.columns.T, step.weights, step.each[:, :k], means, own.factors, own.bias, None
        wanted = POSTERIORS, own.sums, resp, own.tile_work
        return call(own.kernels[1], (*given, own.runs, *wanted))
    for c in range(k):
        if not point[c] >= 0.0:
            return np.nan
        own.bias[c] = math.log(max(point[c], 1e-300))
    for i in range(n):
        for c in range(k):
            resp[i, c] = step.each[i, c] + own.bias[c]
    call(step.kernels[2], (resp, step.densities))
    log_likelihood = 0.0
    for i in range(n):
        log_likelihood += step.weights[i, 0] * step.densities[i]
        for c in range(k):
            resp[i, c] *= step.weights[i, 0]
    return log_likelihood


@part
def level_step(step: LevelStep, point: Array, following: Array) -> float:
    """As `gaussian_step`. After the Gaussian's, a point has mean levels and probabilities."""
    log_table, look_up, _, maximize = step.kernels
    own, (k, lines), d = step.gaussian, step.sums.shape, len(step.families)
    first = k + k * len(own.columns) + own.factors.size
    call(log_table, (view(at(point, first + k * d), (k, lines)), step.starts, step.table))
    prior = 0.0
    for line in range(lines):
        for c in range(k):
            prior += step.usual[line] * (step.table[line, c] - math.log(step.usual[line]))
    clear(at(step.table, lines * step.table.shape[1]), step.table.shape[1])
    call(look_up, (step.columns.T, step.starts, step.table, step.each, False, step.lines))
    log_likelihood = _share_out(step, point)
    if math.isnan(log_likelihood):
        return np.nan

    clear(at(following, 0), k)
    for i in range(len(step.each)):
        for c in range(k):
            step.each[i, c] = own.offsets[i, c]
            following[c] += own.offsets[i, c]
    clear(at(step.table, 0), step.table.size)
    call(look_up, (step.columns.T, step.starts, step.table, step.each, True, step.lines))
    total = 0.0
    for c in range(k):
        total += following[c] + 1e-12
        for line in range(lines):
            step.sums[c, line] = step.table[line, c] + max(step.smoothing, 1e-12) * step.usual[line]
    clear(at(step.table, 0), step.table.size)
    means = view(at(following, first), (k, d))
    chances = view(at(following, first + k * d), (k, lines))
    call(maximize, (step.sums, step.starts, step.families, step.usual, chances, means))
    for c in range(k):
        following[c] = (following[c] + 1e-12) / total
    following[-1] = 0.0
    if len(own.columns):
        step_gaussian(own, point, following)
    return log_likelihood + step.smoothing * prior

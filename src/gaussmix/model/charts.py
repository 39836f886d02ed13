"""Coordinates around a fit's parameters, and the score's slope in them.

Each slope is that of EM's expected log-likelihood, which by Fisher's identity is the score's own.
So it needs only a pass's sums, whether cells are blank, censored or seen. A coordinate of 1 is a
change of about one spread.
"""

from collections.abc import Callable
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag, helmert
from scipy.sparse import csr_array
from scipy.special import digamma

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.kernels.em_pass import COUNT, FIRST
from gaussmix.kernels.levels import CATEGORY, FREE, RATING
from gaussmix.model.gates import Weights
from gaussmix.model.logit import TERMS, Logit
from gaussmix.model.parts.discrete import Discrete, Probabilities
from gaussmix.model.parts.elliptical import Ellipsoids
from gaussmix.model.parts.gaussian import Gaussian
from gaussmix.model.parts.regression import Lines, Regression
from gaussmix.model.parts.structures import Structure, as_matrices, variances
from gaussmix.model.parts.student import DOF_RANGE, Student

_NO_ROWS = 0.02  # a level that a component expects so few rows at is taken as impossible there
_POISSON = 1e3  # the size from which a negative binomial is taken as Poisson
FIXED, OWN, SHARED = range(3)


class NoErrors(ValueError, AttributeError):
    """The model, or its weights, allow no standard errors. An attribute that has them is absent."""


class Chart(NamedTuple):
    roles: Array  # (K, q): whether each coordinate is FIXED, a component's OWN, or SHARED by all
    at: Callable[[Array], Any]  # the parameters at such coordinates
    slope: Callable[[Any, Array], Array]  # (K, q), from parameters and the sums under them
    aside: slice = slice(0)  # the coordinates of covariances, which are many and not reported


def whitener(moments: Array) -> Array:
    """The symmetric W with W M W = I. Terms such as a year and its square need such coordinates."""
    values, axes = np.linalg.eigh(moments)
    return (axes / np.sqrt(values.clip(1e-14))[..., None, :]) @ axes.mT


@singledispatch
def chart(owner: Any, params: Any, sizes: Array, block: Block) -> Chart:
    """For a gate or a part, whose components have these numbers of rows."""
    raise NoErrors("Such a model has no standard errors; use gaussmix.bootstrap.")


@chart.register
def _of_weights(gate: Weights, weights: Array, sizes: Array, block: Block) -> Chart:
    """Log weights, against the noise or else the largest. The sums have a row for any noise."""
    free, k = np.isin(np.arange(len(weights)), [*gate.fixed], invert=True), len(weights)
    stray = (1 - weights.sum()) * bool(gate.noise)
    roles, total = np.where(free, SHARED if gate.equal else OWN, FIXED), weights @ free + stray
    if not gate.noise:
        roles[slice(None) if gate.equal else (weights * free).argmax()] = FIXED

    def at(moves: Array) -> Array:
        own = weights * np.exp(moves[:, 0])
        return np.where(free, own * total / (own @ free + stray or 1.0), weights)

    def slope(own: Array, sums: Array) -> Array:
        rows = sums[:k, COUNT] @ free + sums[k:, COUNT].sum()
        return (sums[:k, COUNT] - rows * own / (total or 1.0))[:, None]

    return Chart(roles[:, None], at, slope)


@chart.register
def _of_logit(gate: Logit, params: Array, sizes: Array, block: Block) -> Chart:
    """The log odds of all the components against any noise, and then the coefficients."""
    roles, k, inside = np.full(params.shape, OWN), len(params), params[:, 0].sum()
    roles[0], roles[:, 0] = FIXED, SHARED if gate.noise else FIXED
    terms = np.nan_to_num(block.extras[TERMS])
    units = whitener(terms.T * block.counts @ terms / block.total)

    def at(moves: Array) -> Array:
        factor = np.exp(moves[0, 0]) / (1 + inside * np.expm1(moves[0, 0]))
        return np.c_[params[:, 0] * factor, params[:, 1:] + moves[:, 1:] @ units]

    def slope(own: Array, sums: Array) -> Array:
        pulls = sums[:k, sums.shape[1] - gate.n_stats(k) :][:, : gate.n_terms]
        return np.c_[sums[:k, COUNT] - sums[:, COUNT].sum() * own[:, 0], pulls @ units]

    return Chart(roles, at, slope)


def _tail_roles(tails: Student | None, dof: Array, k: int) -> Array:
    """For the log of the degrees of freedom, which is fixed at the ends of its range."""
    if tails is None or tails.dof is not None:
        return np.full(k, FIXED)
    return np.where(np.isin(dof, DOF_RANGE), FIXED, SHARED if tails.shared else OWN)


def _tail_slope(dof: Array, counts: Array, gaps: Array) -> Array:
    return dof / 2 * (counts * (np.log(dof / 2) - digamma(dof / 2)) - gaps)


def _roots(shape: Structure, matrices: Array) -> tuple[Array, Array]:
    """R with R R' = each covariance; and how far a turn of each pair of R's axes moves it."""
    if shape.diagonal or shape.code[1] == shape.code[2]:
        return np.linalg.cholesky(matrices), np.ones(matrices.shape)
    common = np.linalg.eigh(matrices.T @ np.sqrt(np.arange(2, len(matrices) + 2)))[1]
    axes = np.linalg.eigh(matrices)[1] if shape.free_orientation else common[None]
    widths = np.sqrt(variances(axes.mT @ matrices @ axes))[:, None]
    return axes * widths, widths / widths.mT - widths.mT / widths


@chart.register
def _of_ellipsoids(part: Gaussian, params: Ellipsoids, sizes: Array, block: Block) -> Chart:
    """The means, then each covariance's volume, shape and orientation, and then its tails.

    With M symmetric, a covariance is R (I + M) R'. A structure shares or fixes parts of M.
    """
    (k, d), shape = params.means.shape, part.structure
    tails = part if isinstance(part, Student) else None
    roots, turns = _roots(shape, as_matrices(params.covariances))
    (rows, columns), axes = np.tril_indices(0 if shape.diagonal else d, -1), helmert(d, full=True)
    aspects = [{"I": FIXED, "E": SHARED}.get(letter, OWN) for letter in shape.code]
    roles = np.tile(np.repeat([OWN, *aspects], [d, 1, d - 1, len(rows)]), (k, 1))
    turns = turns[:, rows, columns]

    def at(moves: Array) -> Ellipsoids:
        inner = as_matrices(1 + moves[:, d : 2 * d] @ axes)
        inner[:, rows, columns] = inner[:, columns, rows] = moves[:, 2 * d : -1] * turns
        moved, means = roots @ inner @ roots.mT, params.means + (roots @ moves[:, :d, None])[..., 0]
        dof = params.dof * np.exp(moves[:, -1]) if tails else params.dof
        return Ellipsoids(means, variances(moved).copy() if shape.diagonal else moved, dof)

    def slope(own: Ellipsoids, sums: Array) -> Array:
        first, second = np.split(sums[:, FIRST:], [d], axis=1)
        second = as_matrices(second) if shape.diagonal else np.tril(second.reshape(k, d, d))
        second, matrices = second + np.tril(second, -1).mT, as_matrices(own.covariances)
        pulls = np.linalg.solve(matrices, roots)
        inner = pulls.mT @ (second - sums[:, COUNT, None, None] * matrices) @ pulls / 2
        means, widths = (first[:, None] @ pulls)[:, 0], variances(inner) @ axes.T
        last = _tail_slope(own.dof, sums[:, COUNT], tails.gaps(own, sums)) if tails else np.zeros(k)
        return np.c_[means, widths, 2 * inner[:, rows, columns] * turns, last]

    return Chart(np.c_[roles, _tail_roles(tails, params.dof, k)], at, slope, slice(d, -1))


@chart.register
def _of_lines(part: Regression, params: Lines, sizes: Array, block: Block) -> Chart:
    """The slopes, with the line's height in the response's place; the log variance; the tails."""
    (k, d), j = params.means.shape, part.response
    height, sigmas = np.arange(d) == j, np.sqrt(params.variances)[:, None]
    spreads = np.where(height, 1.0, np.sqrt(variances(params.scatters)))[:, :, None]
    alike = np.where(height | height[:, None], np.eye(d), params.scatters / spreads / spreads.mT)
    units = sigmas[:, None] * whitener(alike) / spreads.mT
    roles = np.tile([*[OWN] * d, SHARED if part.tied else OWN], (k, 1))

    def at(moves: Array) -> Lines:
        steps = (moves[:, None, :d] @ units)[:, 0]
        dof = params.dof * np.exp(moves[: len(params.dof), -1])
        own = params.means + steps * height, params.slopes + steps * ~height
        return Lines(*own, params.variances * np.exp(moves[:, d]), params.scatters, dof)

    def slope(own: Lines, sums: Array) -> Array:
        scales = np.r_[1, part.spreads]
        moments = sums[:, 2:].reshape(k, d + 1, d + 1) * np.outer(scales, scales)
        residual = np.c_[np.zeros(k), height - own.slopes]
        products = (moments @ residual[..., None])[..., 0] / own.variances[:, None]
        spread = ((products * residual).sum(axis=1) - sums[:, 0]) / 2
        last = _tail_slope(own.dof, *sums.T[:2]) if part.tails else np.zeros(k)
        pulls = np.where(height, products[:, :1], products[:, 1:])
        return np.c_[(units @ pulls[..., None])[..., 0], spread, last]

    return Chart(np.c_[roles, _tail_roles(part.tails, params.dof, k)], at, slope)


def _level_moves(family: int, chances: Array, size: float) -> tuple[Array, Array]:
    """The directions (levels, q) of one component's log probabilities, and their roles."""
    levels, possible = np.arange(m := len(chances)), chances * size > _NO_ROWS
    if family in (CATEGORY, FREE) or (family == RATING and m <= 3):
        return np.eye(m), np.where(possible & (levels != chances.argmax()), OWN, FIXED)
    mean = chances @ levels
    excess = chances @ (levels - mean) ** 2 - mean
    poisson = family != RATING and excess * _POISSON <= mean**2
    parabola = family == RATING or poisson
    second = (levels - mean) ** 2 if parabola else digamma(levels + mean**2 / excess)
    moves = np.c_[levels, second] - chances @ np.c_[levels, second]
    spread = chances @ moves[:, 0] ** 2 + 1e-3
    moves[:, 1] -= moves[:, 0] * (chances @ moves.prod(axis=1)) / spread
    moves /= np.sqrt(chances @ moves**2 + 1e-3)
    roles = np.where([possible.sum() > 1, possible.sum() > 2 and not poisson], OWN, FIXED)
    if family != RATING:
        return moves, roles
    # The overall shares, which the components tilt, are estimated too.
    return np.c_[moves, np.eye(m)[:, 3:]], np.r_[roles, np.full(m - 3, SHARED)]


@chart.register
def _of_levels(part: Discrete, params: Probabilities, sizes: Array, block: Block) -> Chart:
    columns = [*zip(part.families, part.tables(params), strict=True)]
    each = [
        [_level_moves(own, table[c], size) for own, table in columns]
        for c, size in enumerate(sizes)
    ]
    moves = [csr_array(block_diag(*(own for own, _ in line))) for line in each]

    def at(steps: Array) -> Probabilities:
        logs = [own @ step for own, step in zip(moves, steps, strict=True)]
        chances = params.probabilities * np.exp(logs)
        return params._replace(probabilities=chances / part.column_totals(chances))

    def slope(own: Probabilities, sums: Array) -> Array:
        rows = sums[:, 1:] + part.smoothing * part.usual
        surplus = rows - part.column_totals(rows) * own.probabilities
        return np.array([line @ turn for line, turn in zip(surplus, moves, strict=True)])

    return Chart(np.array([np.hstack([roles for _, roles in line]) for line in each]), at, slope)

"""Formulas for one Gaussian or Student-t component. `dof` is None for a Gaussian."""

import math
from typing import Any

import numpy as np
from scipy import special

from gaussmix.checks import Array

_LOG_2PI = math.log(2 * math.pi)


def log_density(distance: Any, d: int, dof: Array | None) -> Array:
    """At a squared Mahalanobis distance, for a scale matrix of determinant 1."""
    if dof is None:
        return -0.5 * (distance + d * _LOG_2PI)
    # The beta function keeps the digits that a difference of log gammas loses at a large dof.
    gammas = special.gammaln(d / 2) - special.betaln(dof / 2, d / 2)
    return gammas - d / 2 * np.log(np.pi * dof) - (dof + d) / 2 * np.log1p(distance / dof)


def lower_tail(z: Array, dof: Array | float | None) -> Array:
    return special.ndtr(z) if dof is None else special.stdtr(dof, z)


def quantile(p: Array, dof: Array | None) -> Array:
    """For p up to one half."""
    if dof is None:
        return special.ndtri(p)
    # SciPy's stdtrit gives up in the far tail, where the inverse beta function does not.
    return -np.sqrt(dof * (1 / np.maximum(special.betaincinv(dof / 2, 0.5, 2 * p), 1e-290) - 1))


def mean_gap(z: Array, dof: Array | None) -> Array:
    """The mean of max(z - Z, 0) (McNeil, Frey and Embrechts 2005, section 2.2.4)."""
    density = np.exp(log_density(z * z, 1, dof))
    if dof is None:
        return z * lower_tail(z, dof) + density
    with np.errstate(divide="ignore", invalid="ignore"):
        gap = z * lower_tail(z, dof) + density * (dof + z * z) / (dof - 1)
    return np.where(dof > 1, gap, np.inf)


def entropy(d: int, dof: Array | None) -> Any:
    """For a scale matrix of determinant 1."""
    if dof is None:
        return d / 2 * (1 + _LOG_2PI)
    spread = special.digamma((dof + d) / 2) - special.digamma(dof / 2)
    return (dof + d) / 2 * spread - log_density(0.0, d, dof)


def inflation(dof: Array | None) -> Any:
    """The ratio of the covariance to the scale matrix."""
    if dof is None:
        return 1.0
    with np.errstate(divide="ignore"):
        return np.where(dof > 2, dof / (dof - 2), np.inf)


def noise(rng: np.random.Generator, shape: tuple[int, ...], dof: Array | None) -> Array:
    """Draws with mean 0 and the identity as scale matrix, along the last axis."""
    draws = rng.standard_normal(shape)
    return draws if dof is None else draws * np.sqrt(dof / rng.chisquare(dof))[..., None]


def half_log_determinants(roots: Array) -> Array:
    """Of the matrices that have these Cholesky factors."""
    return np.log(roots.diagonal(0, -2, -1)).sum(axis=-1)


def mixed_mean(weights: Array, means: Array, dof: Array | None) -> Array:
    """The mean of mixtures with weights (..., K). It is NaN where it does not exist."""
    exists = True if dof is None else ((dof > 1) | (weights == 0)).all(axis=-1, keepdims=True)
    return np.where(exists, np.einsum("...k,...kd->...d", weights, means), np.nan)


def mixed_covariance(weights: Array, means: Array, scales: Array, dof: Array | None) -> Array:
    """Their covariance. Heavy tails make the variances infinite, and the rest NaN."""
    gaps = means - mixed_mean(weights, means, dof)[..., None, :]
    with np.errstate(invalid="ignore"):
        shares = np.where(weights > 0, weights * inflation(dof), 0.0)
        within = np.einsum("...k,...kij->...ij", shares, scales)
    covariance = within + np.einsum("...k,...ki,...kj->...ij", weights, gaps, gaps)
    undefined = np.isinf(covariance) & ~np.eye(means.shape[-1], dtype=bool)
    return np.where(undefined, np.nan, covariance)

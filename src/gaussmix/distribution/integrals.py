"""What a mixture has in no closed form: corner probabilities, entropy and density levels."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from scipy import special, stats

from gaussmix.checks import Array
from gaussmix.distribution import elliptical
from gaussmix.distribution.line import Line

if TYPE_CHECKING:
    from gaussmix.distribution.mixture import Mixture

_LOG2_POINTS = 15


def below(corner: Array, correlations: Array, dof: float | None) -> float:
    """The probability that one standardised component is below the corner in every column.

    Each call seeds SciPy afresh, so a point's result does not depend on the others asked for.
    """
    if (corner == -np.inf).any():
        return 0.0
    bounded = corner < np.inf
    corner, correlations = corner[bounded], correlations[np.ix_(bounded, bounded)]
    if len(corner) < 2:
        return float(elliptical.lower_tail(corner, dof).prod())
    if dof is None:
        normal = stats.multivariate_normal(None, correlations, allow_singular=True, seed=0)
        return normal.cdf(corner)
    if dof >= 1:
        student = stats.multivariate_t(None, correlations, dof, allow_singular=True)
        return student.cdf(corner, maxpts=10_000 * len(corner), random_state=0)
    # SciPy's is wrong below one degree of freedom, so average Gaussians over the t's scale.
    z = np.linspace(-5, 5, 81)
    scales = np.sqrt(special.chdtri(dof, special.ndtr(z)) / dof)
    each = [below(scale * corner, correlations, None) for scale in scales]
    return float(np.average(each, weights=np.exp(-z * z / 2)))


def _spread(mixture: "Mixture") -> Iterator[tuple[float, Array, Array]]:
    """For each component: its weight, and at evenly spread points of it, its own weighted log
    density and the mixture's log density."""
    d, sobol = mixture.dim, stats.qmc.Sobol(mixture.dim + 1, rng=0)
    cube = sobol.random_base2(_LOG2_POINTS) + 2.0 ** -(sobol.bits + 1)
    normal = special.ndtri(cube[:, 1:])
    directions = normal / np.linalg.norm(normal, axis=1, keepdims=True)
    # The radius matters most, so it has the best-spread coordinate to itself.
    gaussian = special.chdtri(d, cube[:, 0])
    sizes = elliptical.half_log_determinants(mixture.roots)
    for c in np.flatnonzero(mixture.weights):
        dof = None if mixture.dof is None else mixture.dof[c]
        distances = gaussian if dof is None else d * special.fdtri(d, dof, cube[:, 0])
        points = mixture.means[c] + (directions * np.sqrt(distances)[:, None]) @ mixture.roots[c].T
        own = np.log(mixture.weights[c]) + elliptical.log_density(distances, d, dof) - sizes[c]
        yield mixture.weights[c], own, mixture.logpdf(points)


def _confusion(line: Line) -> float:
    """The entropy of the label given the point, by Gauss-Legendre between many quantiles."""
    knots = line.knots(8, 33)
    nodes, heights = np.polynomial.legendre.leggauss(12)
    total = 0.0
    for node, height in zip((nodes + 1) / 2, heights / 2, strict=True):
        joints = line.joints(knots[:-1] + node * np.diff(knots))
        entropies = special.entr(special.softmax(joints, axis=1)).sum(axis=1)
        total += height * np.diff(knots) @ (np.exp(joints).sum(axis=1) * entropies)
    return total


def entropy(mixture: "Mixture") -> float:
    """H(X) = H(X | label) + H(label) - H(label | X), of which the first two are exact."""
    own = elliptical.entropy(mixture.dim, mixture.dof)
    apart = mixture.weights @ (own + elliptical.half_log_determinants(mixture.roots))
    if mixture.dim == 1:
        confusion = _confusion(mixture.line("entropy"))
    else:
        confusion = sum(weight * np.mean(whole - part) for weight, part, whole in _spread(mixture))
    return float(apart + special.entr(mixture.weights).sum() - confusion)


def log_levels(mixture: "Mixture", masses: Array) -> Array:
    """The log densities that a random point exceeds with these probabilities."""
    weights, _, densities = zip(*_spread(mixture), strict=True)
    shares = np.repeat(weights, 2**_LOG2_POINTS)
    return np.quantile(np.concatenate(densities), 1 - masses, weights=shares, method="inverted_cdf")

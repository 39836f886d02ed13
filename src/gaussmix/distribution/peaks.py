"""A mixture's modes and, in one dimension, the intervals around them."""

from typing import TYPE_CHECKING

import numpy as np
import scipy
from scipy import special

from gaussmix.checks import Array
from gaussmix.distribution import elliptical
from gaussmix.distribution.line import find_root

if TYPE_CHECKING:
    from gaussmix.distribution.mixture import Mixture

_MOST_STEPS = 1000
_NEIGHBOURS = 6  # components with which each one's crossing is tried as a start
_SAME = 1e-3  # in local standard deviations


class _Surface:
    """A mixture's log density and its derivatives."""

    def __init__(self, mixture: "Mixture") -> None:
        self.means, self.dof, self.d = mixture.means, mixture.dof, mixture.dim
        factors = np.linalg.inv(mixture.roots)
        self.precisions = factors.mT @ factors
        with np.errstate(divide="ignore"):
            self.bias = np.log(mixture.weights) - elliptical.half_log_determinants(mixture.roots)

    def _each(self, x: Array) -> tuple[Array, Array, Array]:
        """Each component's weighted log density, squared distance and pull toward its mean."""
        pulls = np.einsum("kij,kj->ki", self.precisions, self.means - x)
        distances = np.einsum("ki,ki->k", pulls, self.means - x)
        return self.bias + elliptical.log_density(distances, self.d, self.dof), distances, pulls

    def height(self, x: Array) -> float:
        return np.logaddexp.reduce(self._each(x)[0])

    def shape(self, x: Array) -> tuple[Array, Array, Array]:
        """A matrix W that whitens the components near x, and in its units the gradient and the
        Hessian."""
        joints, distances, pulls = self._each(x)
        shares = np.exp(joints - np.logaddexp.reduce(joints))
        grip, bend = np.ones(len(shares)), 1.0
        if self.dof is not None:
            grip, bend = (self.dof + self.d) / (self.dof + distances), 1 + 2 / (self.dof + self.d)
        white = np.linalg.cholesky(np.einsum("k,kij->ij", shares * grip, self.precisions)).T
        slopes = (grip[:, None] * pulls) @ np.linalg.inv(white)
        gradient = shares @ slopes
        curvature = (slopes.T * (shares * bend)) @ slopes - np.outer(gradient, gradient)
        return white, gradient, curvature - np.eye(self.d)

    def starts(self) -> list[Array]:
        """The means, and the points where neighbours cross, at which extra modes arise."""
        present, pairs = np.flatnonzero(self.bias > -np.inf), set()
        for a in present:
            distances = self._each(self.means[a])[1][present]
            nearest = present[np.argsort(distances)[: _NEIGHBOURS + 1]]
            pairs |= {(min(a, b), max(a, b)) for b in nearest}
        p, means = self.precisions, self.means
        return [
            means[a] + np.linalg.solve(p[a] + p[b], p[b] @ (means[b] - means[a]))
            for a, b in sorted(pairs)
        ]

    def ascend(self, x: Array) -> Array | None:
        """The mode above x, or None at a saddle.

        It takes mean-shift steps (Carreira-Perpinan 2000), and Newton's where they gain more.
        """
        for _ in range(_MOST_STEPS):
            white, gradient, hessian = self.shape(x)
            flattest, step = np.linalg.eigvalsh(hessian)[-1], gradient
            if flattest < 0:
                newton = -np.linalg.solve(hessian, gradient)
                newton /= max(float(np.linalg.norm(newton)), 1.0)  # stay on this hill
                low, high = (self.height(x + np.linalg.solve(white, s)) for s in (step, newton))
                step = newton if high >= low - 1e-14 * (1 + abs(low)) else step
            x, last = x + np.linalg.solve(white, step), x
            if np.linalg.norm(white @ (x - last)) < 1e-11:
                break
        return x if flattest < 1e-8 else None


def modes(mixture: "Mixture") -> Array:
    """The modes, highest first, of shape (modes, d)."""
    surface, found = _Surface(mixture), []  # type: ignore[var-annotated]
    for start in surface.starts():
        if (peak := surface.ascend(start)) is None:
            continue
        white = surface.shape(peak)[0]
        if all(np.linalg.norm(white @ (peak - other)) > _SAME for other in found):
            found.append(peak)
    return np.array(sorted(found, key=surface.height, reverse=True))


class Profile:
    """A one-dimensional density, cut at its turning points into stretches that rise or fall."""

    def __init__(self, mixture: "Mixture") -> None:
        self.line = line = mixture.line("highest_density_intervals")
        knots = line.knots(8.5, 69)
        slopes = self._slope(knots)
        turns = np.flatnonzero(np.sign(slopes[:-1]) != np.sign(slopes[1:]))
        turning = find_root(self._slope, (knots[turns], knots[turns + 1])).x
        self.knots = np.unique(np.r_[knots, turning])
        self.heights = line.logpdf(self.knots)

    def _slope(self, x: Array) -> Array:
        line = self.line
        z = line.standardise(x)
        grip = 1.0 if line.dof is None else (line.dof + 1) / (line.dof + z * z)
        return -(special.softmax(line.joints(x), axis=-1) * grip * z / line.scales).sum(axis=-1)

    def intervals(self, log_level: float) -> Array:
        """Where the log density is above a level, as rows of (low, high)."""
        above = self.heights > log_level
        above[[0, -1]] = False
        edges = np.flatnonzero(above[:-1] != above[1:])
        if not len(edges):
            return np.empty((0, 2))
        bracket = self.knots[edges], self.knots[edges + 1]
        return find_root(lambda x: self.line.logpdf(x) - log_level, bracket).x.reshape(-1, 2)

    def log_level(self, mass: float) -> float:
        def excess(level: float) -> float:
            return float(np.diff(self.line.cdf(self.intervals(level))).sum() - mass)

        lowest = self.heights[[0, -1]].max()
        if excess(lowest) <= 0:
            return lowest
        return scipy.optimize.brentq(excess, lowest, self.heights.max(), xtol=1e-13)

"""`Mixture`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.data.memory import Memory
from gaussmix.distribution import conditional, elliptical, integrals, peaks
from gaussmix.distribution.columns import ColumnNames
from gaussmix.distribution.line import Distribution, Line
from gaussmix.distribution.parameters import checked
from gaussmix.kernels.threads import thread_count
from gaussmix.model.fitted import Fitted
from gaussmix.model.parts.elliptical import Ellipsoids
from gaussmix.model.parts.gaussian import Gaussian
from gaussmix.model.parts.student import Student


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Mixture(Distribution):
    """A frozen mixture of Gaussians or of Student's t, with SciPy's method names.

    Parameters
    ----------
    weights : (K,)
        They are scaled to sum to 1.
    means : (K, d), or (K,) in one dimension
    covariances : (K, d, d), or variances of shape (K,) in one dimension
        For Student's t, the scale matrices.
    dof : number or (K,), optional
        Degrees of freedom, for Student's t.
    columns : sequence of str, optional
        Names, which methods then take as well as positions.

    Examples
    --------
    >>> from gaussmix import Mixture
    >>> returns = Mixture([0.8, 0.2], [0.1, -0.2], [0.5, 4.0])
    >>> round(float(returns.value_at_risk(0.99)), 3)
    3.49
    """

    weights: Array
    means: Array
    covariances: Array
    dof: Array | None
    columns: tuple[str, ...] | None

    def __init__(
        self, weights: Any, means: Any, covariances: Any, dof: Any = None, columns: Any = None
    ) -> None:
        vars(self).update(checked(weights, means, covariances, dof, columns))
        vars(self).update(_columns=ColumnNames(self.dim, self.columns))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.weights, self.means, self.covariances, self.dof, self.columns)

    def __repr__(self) -> str:
        family = "Gaussian" if self.dof is None else "Student-t"
        return f"Mixture({len(self.weights)} {family}, columns={self.columns or self.dim})"

    @property
    def dim(self) -> int:
        """The number of columns."""
        return self.means.shape[1]

    @cached_property
    def _fitted(self) -> Fitted[Ellipsoids]:
        shapes = Ellipsoids(self.means, self.covariances)
        if self.dof is None:
            return Fitted.of(self.weights, Gaussian(), shapes)
        return Fitted.of(self.weights, Student(), shapes._replace(dof=self.dof))

    @cached_property
    def roots(self) -> Array:
        return np.linalg.cholesky(self.covariances)

    def line(self, method: str) -> Line:
        self._columns.require_one(method)
        return Line(self.weights, self.means[:, 0], self.roots[:, 0, 0], self.dof)

    def _scalars(self, x: Any) -> Array:
        return self._columns.points(x)[..., 0]

    def logpdf(self, x: Any) -> Array:
        """The log density at points of shape (..., d), or of any shape in one dimension.

        With several columns, a NaN cell is integrated out.
        """
        if self.dim == 1:
            return self.line("logpdf").logpdf(self._scalars(x))[()]
        points = self._columns.points(x)
        rows = points.reshape(-1, self.dim)
        block = Block(rows, gaps=bool(np.isnan(rows).any()))
        in_memory = Memory(block, thread_count(None))
        densities = in_memory.collect(self._fitted.log_density, self._fitted.cost)
        densities[np.isinf(rows).any(axis=1)] = -np.inf
        return densities.reshape(points.shape[:-1])[()]

    def cdf(self, x: Any) -> Array:
        """The probability that every column is at or below x.

        With several columns this is SciPy's numerical integral, good to about 1e-5.
        """
        return super().cdf(x) if self.dim == 1 else self._corner(x, 1.0)

    def sf(self, x: Any) -> Array:
        """The probability that every column is above x. In one dimension that is `1 - cdf`."""
        return super().sf(x) if self.dim == 1 else self._corner(x, -1.0)

    def _corner(self, x: Any, sign: float) -> Array:
        points = self._columns.points(x)
        rows = points.reshape(-1, self.dim)
        known, total = ~np.isnan(rows).any(axis=1), np.zeros(len(rows))
        for c in np.flatnonzero(self.weights):
            # SciPy judges singularity by eigenvalues, so it must not see the columns' units.
            widths = np.sqrt(self.covariances[c].diagonal())
            shape = self.covariances[c] / np.outer(widths, widths)
            dof = None if self.dof is None else self.dof[c]
            corners = sign * (rows[known] - self.means[c]) / widths
            total[known] += [self.weights[c] * integrals.below(z, shape, dof) for z in corners]
        return np.where(known, total.clip(0, 1), np.nan).reshape(points.shape[:-1])[()]

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        """Random points, of shape (*size, d), or `size` in one dimension."""
        rng = np.random.default_rng(random_state)
        shape = np.broadcast_shapes(() if size is None else size)
        chosen = rng.choice(len(self.weights), shape, p=self.weights).ravel()
        dof = None if self.dof is None else self.dof[chosen]
        rows = elliptical.noise(rng, (len(chosen), self.dim), dof)
        for c, root in enumerate(self.roots):
            own = chosen == c
            rows[own] = rows[own] @ root.T + self.means[c]
        return self._squeezed(rows.reshape(*shape, self.dim))

    def cov(self) -> Array:
        """The covariance, of shape (d, d). It is not finite if some `dof` is 2 or less."""
        return elliptical.mixed_covariance(self.weights, self.means, self.covariances, self.dof)

    def entropy(self) -> float:
        """The differential entropy in nats.

        Only the components' overlap is integrated numerically: by quadrature in one dimension,
        and otherwise on fixed Sobol points, to about 1e-3.
        """
        return integrals.entropy(self)

    def marginal(self, columns: Any) -> "Mixture":
        """The mixture of one column or several, in the order given."""
        kept = self._columns.marginal(columns)
        covariances, names = self.covariances[:, kept][:, :, kept], self._columns.only(kept).names
        return Mixture(self.weights, self.means[:, kept], covariances, self.dof, names)

    def condition(self, given: Any) -> "Mixture | conditional.Conditional":
        """The mixture of the other columns, given `{column: value}`.

        With arrays for values, a DataFrame or one of its columns, the result is a `Conditional`,
        which has a mixture for each row. A NaN value is not conditioned on.
        """
        if not hasattr(given, "keys"):
            raise ValueError("condition takes {column: value} or a DataFrame.")
        if self._columns.is_one_column(given):
            given = {given.name: given}
        keys = list(given.keys())
        positions = self._columns.positions(keys)
        if len(positions) == self.dim:
            raise ValueError("Every column is given, so none is left to describe.")
        if not positions:
            return self
        values = np.stack(np.broadcast_arrays(*(np.asarray(given[key], float) for key in keys)), -1)
        if values.ndim > 2 or np.isinf(values).any():
            raise ValueError("Each given value must be a finite number, or a flat array of them.")
        each = conditional.condition(self, positions, np.atleast_2d(values))
        return each if values.ndim == 2 else each[0]

    def project(self, weights: Any) -> "Mixture":
        """The mixture of `X @ weights`, such as a portfolio's return.

        `weights` is (d,), (d, m), or `{column: weight}` with 0 for the columns left out.
        """
        named = hasattr(weights, "keys")
        matrix = np.zeros(self.dim) if named else np.asarray(weights, float)
        if named:
            keys = list(weights.keys())
            matrix[self._columns.positions(keys)] = [weights[key] for key in keys]
        if matrix.shape[:1] != (self.dim,) or matrix.ndim > 2 or not np.isfinite(matrix).all():
            raise ValueError(f"weights must hold a finite number for each of {self.dim} columns.")
        matrix = matrix.reshape(self.dim, -1)
        roots = matrix.T @ self.roots
        lengths = np.linalg.norm(roots[0], axis=1, keepdims=True)
        if not lengths.all() or np.linalg.matrix_rank(roots[0] / lengths) < len(lengths):
            raise ValueError("These weights are all zero, or one column of them repeats others.")
        return Mixture(self.weights, self.means @ matrix, roots @ roots.mT, self.dof)

    def modes(self) -> Array:
        """The peaks of the density, highest first: (modes, d), or (modes,) in one dimension.

        There can be fewer than components, or more.
        """
        return self._squeezed(peaks.modes(self))

    def density_level(self, mass: Any) -> Array:
        """The density on the edge of the smallest region that holds this probability.

        These are the levels at which to draw contours (Hyndman 1996). They are exact in one
        dimension, and otherwise found on fixed Sobol points, to about 1e-3 in probability.
        """
        masses = _masses(mass)
        if self.dim > 1:
            return np.exp(integrals.log_levels(self, masses))[()]
        profile = peaks.Profile(self)
        return np.exp(np.vectorize(profile.log_level, otypes=[float])(masses))[()]

    def highest_density_intervals(self, mass: float) -> Array:
        """The shortest set that holds this probability, as rows of (low, high)."""
        self._columns.require_one("highest_density_intervals")
        profile = peaks.Profile(self)
        return profile.intervals(profile.log_level(float(_masses(mass))))


def _masses(mass: Any) -> Array:
    masses = np.asarray(mass, float)
    if not ((masses > 0) & (masses < 1)).all():
        raise ValueError(f"mass must be above 0 and below 1; got {mass!r}.")
    return masses

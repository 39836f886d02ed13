"""Mixtures in one dimension, and the methods that `Mixture` and `Conditional` share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import logsumexp, ndtr

from gaussmix.checks import Array
from gaussmix.distribution import elliptical
from gaussmix.distribution.columns import ColumnNames

_EPSILON = float(np.finfo(float).eps)
_SMALLEST = float(np.finfo(float).smallest_subnormal)


def find_root(*arguments: Any, **options: Any) -> Any:
    from scipy.optimize import elementwise  # which a model that only predicts need not import

    return elementwise.find_root(*arguments, **options)


@dataclass(frozen=True)
class Line:
    """Every field has the shape (K,), or every field (n, K). Arguments broadcast with (n,)."""

    weights: Array
    means: Array
    scales: Array
    dof: Array | None

    def mirrored(self) -> "Line":
        """The mixture of -X, whose lower tail is this one's upper tail."""
        return replace(self, means=-self.means)

    def _rows(self, index: Array) -> "Line":
        if self.weights.ndim == 1:
            return self
        dof = None if self.dof is None else self.dof[index]
        return Line(self.weights[index], self.means[index], self.scales[index], dof)

    def knots(self, reach: float, count: int) -> Array:
        """Sorted quantiles of all the components, as far out as `reach` standard deviations of a
        Gaussian, with `count` on each side of each."""
        z = elliptical.quantile(ndtr(np.linspace(-reach, 0, count))[:, None], self.dof)
        return np.unique(self.means + self.scales * np.vstack([z, -z]))

    def standardise(self, x: Array) -> Array:
        return (x[..., None] - self.means) / self.scales

    def joints(self, x: Array) -> Array:
        """Each component's log weight plus log density, along a new last axis."""
        with np.errstate(divide="ignore", over="ignore"):
            densities = elliptical.log_density(self.standardise(x) ** 2, 1, self.dof)
            return np.log(self.weights) - np.log(self.scales) + densities

    def logpdf(self, x: Array) -> Array:
        return logsumexp(self.joints(x), axis=-1)

    def cdf(self, x: Array) -> Array:
        tails = elliptical.lower_tail(self.standardise(x), self.dof)
        return (self.weights * tails).sum(axis=-1) / self.weights.sum(axis=-1)

    def ppf(self, p: Array) -> Array:
        """Quantiles, each solved in its nearer tail, where probabilities have all their digits."""
        batch = self.weights.shape[:-1]
        p, rows = np.broadcast_arrays(p, np.arange(batch[0]) if batch else 0)
        out = np.select([p == 0, p == 1], [-np.inf, np.inf], np.nan)
        if (low := (p > 0) & (p <= 0.5)).any():
            out[low] = self._rows(rows[low]).solve(p[low])
        if (high := (p > 0.5) & (p < 1)).any():
            out[high] = -self._rows(rows[high]).mirrored().solve(1 - p[high])
        return out

    def solve(self, p: Array) -> Array:
        """The quantile lies between the components' own, whatever the weights."""
        z = elliptical.quantile(p[:, None], self.dof)
        own = self.means + self.scales * z
        slack = 1e-3 * self.scales * (1 + np.abs(z)) + 4 * _EPSILON * np.abs(self.means)

        def excess(x: Array, index: Array) -> Array:
            return np.log(np.maximum(self._rows(index).cdf(x), _SMALLEST) / p[index])

        bracket = (own - slack).min(axis=1), (own + slack).max(axis=1)
        with np.errstate(over="ignore", invalid="ignore"):
            found = find_root(
                excess, bracket, args=(np.arange(len(p)),), tolerances={"fatol": _EPSILON}
            )
        return found.x

    def tail_mean(self, p: Array) -> Array:
        """The mean below the quantile at p."""
        edge = self.ppf(p)
        gaps = self.scales * elliptical.mean_gap(self.standardise(edge), self.dof)
        return edge - (self.weights * np.where(self.weights > 0, gaps, 0.0)).sum(axis=-1) / p


class Distribution(ABC):
    """One mixture, or one for each of many rows. `cdf` and later methods need one dimension."""

    weights: Array
    means: Array
    dof: Array | None
    _columns: ColumnNames

    @abstractmethod
    def line(self, method: str) -> Line:
        """Raises ValueError, naming the method, if there are several columns."""

    @abstractmethod
    def _scalars(self, x: Any) -> Array:
        """A caller's values of the one column."""

    @abstractmethod
    def logpdf(self, x: Any) -> Array: ...

    @abstractmethod
    def cov(self) -> Array: ...

    def _squeezed(self, values: Array) -> Array:
        return values[..., 0][()] if self._columns.count == 1 else values

    def pdf(self, x: Any) -> Array:
        """The density. See `logpdf`."""
        return np.exp(self.logpdf(x))

    def mean(self) -> Array:
        """Each column's mean, or a number in one dimension. NaN if some `dof` is 1 or less."""
        return self._squeezed(elliptical.mixed_mean(self.weights, self.means, self.dof))

    def var(self) -> Array:
        """Each column's variance, or a number in one dimension."""
        return self._squeezed(self.cov().diagonal(0, -2, -1))

    def std(self) -> Array:
        """The standard deviations."""
        return np.sqrt(self.var())

    def cdf(self, x: Any) -> Array:
        """The probability of a value at or below x."""
        return self.line("cdf").cdf(self._scalars(x))[()]

    def sf(self, x: Any) -> Array:
        """The probability of a value above x. It keeps its digits where `1 - cdf` is 0."""
        return self.line("sf").mirrored().cdf(-self._scalars(x))[()]

    def ppf(self, q: Any) -> Array:
        """The quantile function, the inverse of `cdf`. As in SciPy, it is NaN outside [0, 1]."""
        return self.line("ppf").ppf(np.asarray(q, float))[()]

    def isf(self, q: Any) -> Array:
        """The inverse of `sf`."""
        return -self.line("isf").mirrored().ppf(np.asarray(q, float))[()]

    def median(self) -> Array:
        """The quantile at one half."""
        return self.line("median").ppf(np.array(0.5))[()]

    def interval(self, confidence: Any) -> tuple[Array, Array]:
        """The ends of the interval that holds this probability, with equal tails."""
        line, tail = self.line("interval"), (1 - np.asarray(confidence, float)) / 2
        if not ((tail >= 0) & (tail <= 0.5)).all():
            raise ValueError(f"confidence must be between 0 and 1; got {confidence!r}.")
        return line.ppf(tail)[()], -line.mirrored().ppf(tail)[()]

    def value_at_risk(self, level: Any = 0.99) -> Array:
        """The loss that is exceeded with probability `1 - level`.

        The mixture is of returns or profits, and a loss is positive.
        """
        return -self.line("value_at_risk").ppf(_tail(level))[()]

    def expected_shortfall(self, level: Any = 0.99) -> Array:
        """The mean loss, given that it exceeds `value_at_risk(level)`. It is in closed form."""
        return -self.line("expected_shortfall").tail_mean(_tail(level))[()]


def _tail(level: Any) -> Array:
    tail = 1 - np.asarray(level, float)
    # Elsewhere 0.01 can mean the 1% tail. Taken as a confidence, it would report a gain.
    if not ((tail > 0) & (tail <= 0.5)).all():
        raise ValueError(
            f"level is a confidence from 0.5 to below 1, such as 0.99 for the worst 1%; "
            f"got {level!r}."
        )
    return np.asarray(tail)

"""Conditional mixtures, one for each of many rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import logsumexp, softmax

from gaussmix.checks import Array
from gaussmix.distribution import elliptical
from gaussmix.distribution.columns import ColumnNames
from gaussmix.distribution.line import Distribution, Line

if TYPE_CHECKING:
    from gaussmix.distribution.mixture import Mixture


@dataclass(frozen=True, eq=False, repr=False)
class Conditional(Distribution):
    """What `Mixture.condition` returns for arrays: n mixtures over the remaining m columns.

    Each method gives a result for each row, and arguments broadcast against (n,). When one
    column remains, results have no axis for it. `conditional[i]` is row i's `Mixture`, and
    `mean()` is the regression of the remaining columns on those given.
    """

    weights: Array  # (n, K)
    means: Array  # (n, K, m)
    dof: Array | None  # (n, K)
    roots: Array  # (patterns, K, m, m): rows that miss the same cells share Cholesky factors
    _patterns: Array  # (n,)
    _stretch: Array  # (n, K): Student's t widens with the distance of what is given
    _columns: ColumnNames
    _frozen: "type[Mixture]"

    def __len__(self) -> int:
        return len(self.weights)

    def __repr__(self) -> str:
        return f"Conditional({len(self)} rows, columns={self.columns or self._columns.count})"

    def __getitem__(self, row: int) -> "Mixture":
        if not isinstance(row, Integral):
            raise TypeError(
                "A Conditional takes one row's position; for several, condition on them."
            )
        roots = self.roots[self._patterns[row]] * self._stretch[row, :, None, None]
        dof = None if self.dof is None else self.dof[row]
        return self._frozen(self.weights[row], self.means[row], roots @ roots.mT, dof, self.columns)

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self._columns.names

    @cached_property
    def _widths(self) -> Array:
        return np.linalg.norm(self.roots, axis=-1)[self._patterns] * self._stretch[..., None]

    def line(self, method: str) -> Line:
        self._columns.require_one(method)
        return Line(self.weights, self.means[..., 0], self._widths[..., 0], self.dof)

    def _scalars(self, x: Any) -> Array:
        own = np.shape(x) == (len(self), 1) or hasattr(x, "keys")
        return self._columns.points(x)[..., 0] if own else np.asarray(x, float)

    def logpdf(self, x: Any) -> Array:
        """The log density of each row's value."""
        if self._columns.count == 1:
            return self.line("logpdf").logpdf(self._scalars(x))
        gaps = self._columns.points(x)[..., None, :] - self.means
        m, joints = self._columns.count, np.empty(gaps.shape[:-1])
        for k, roots in enumerate(self.roots.swapaxes(0, 1)):
            stretch, dof = self._stretch[:, k], None if self.dof is None else self.dof[:, k]
            whiteners = np.linalg.inv(roots)[self._patterns]
            white = np.einsum("nij,...nj->...ni", whiteners, gaps[..., k, :])
            size = elliptical.half_log_determinants(roots)[self._patterns] + m * np.log(stretch)
            joints[..., k] = elliptical.log_density((white**2).sum(-1) / stretch**2, m, dof) - size
        return logsumexp(joints, axis=-1, b=self.weights)

    def cov(self) -> Array:
        """Each row's covariance, of shape (n, m, m)."""
        scales = (self.roots @ self.roots.mT)[self._patterns] * self._stretch[..., None, None] ** 2
        return elliptical.mixed_covariance(self.weights, self.means, scales, self.dof)

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        """One draw for each row, or `size` of them along leading axes."""
        rng, rows = np.random.default_rng(random_state), np.arange(len(self))
        shape = (*np.broadcast_shapes(() if size is None else size), len(self))
        chosen = (rng.random((*shape, 1)) >= self.weights.cumsum(axis=1)[:, :-1]).sum(axis=-1)
        dof = None if self.dof is None else self.dof[rows, chosen]
        noise = elliptical.noise(rng, (*shape, self._columns.count), dof)
        noise = np.einsum("...ij,...j->...i", self.roots[self._patterns, chosen], noise)
        return self._squeezed(self.means[rows, chosen] + noise * self._stretch[rows, chosen, None])

    def marginal(self, columns: Any) -> "Conditional":
        """The same rows, over only these columns."""
        kept = self._columns.marginal(columns)
        part = self.roots[:, :, kept]
        roots, means = np.linalg.cholesky(part @ part.mT), self.means[..., kept]
        return replace(self, means=means, roots=roots, _columns=self._columns.only(kept))


def condition(mixture: "Mixture", given: list[int], values: Array) -> Conditional:
    """The other columns, given `values` of shape (n, len(given)). NaN is not given.

    For Student's t, see Ding (2016), "On the conditional distribution of the multivariate t".
    """
    (k, d), n, dof = mixture.means.shape, len(values), mixture.dof
    rest = [j for j in range(d) if j not in given]
    known = ~np.isnan(values)
    if known.all():
        patterns, which = np.ones((1, len(given)), bool), np.zeros(n, np.intp)
    else:
        patterns, which = np.unique(known, axis=0, return_inverse=True)
    groups = np.split(np.argsort(which, kind="stable"), np.bincount(which).cumsum()[:-1])
    joints, distances = np.zeros((2, n, k))
    means, roots = np.empty((n, k, len(rest))), np.empty((len(patterns), k, len(rest), len(rest)))
    for pattern, rows, left in zip(patterns, groups, roots, strict=True):
        seen, cells = np.array(given, np.intp)[pattern], values[rows][:, pattern]
        # With the given columns first, one Cholesky factor holds the slopes and what is left.
        order, g = [*seen, *rest], len(seen)
        whole = np.linalg.cholesky(mixture.covariances[:, order][:, :, order])
        left[:] = whole[:, g:, g:]
        for c, (root, mean) in enumerate(zip(whole, mixture.means, strict=True)):
            white = solve_triangular(root[:g, :g], (cells - mean[seen]).T, lower=True)
            means[rows, c] = mean[rest] + (root[g:, :g] @ white).T
            distances[rows, c] = (white**2).sum(axis=0)
        if g:
            sizes = elliptical.half_log_determinants(whole[:, :g, :g])
            joints[rows] = elliptical.log_density(distances[rows], g, dof) - sizes
    with np.errstate(divide="ignore"):
        weights = softmax(joints + np.log(mixture.weights), axis=1)
    widened, stretch = None, np.ones((n, k))
    if dof is not None:
        widened = dof + known.sum(axis=1, keepdims=True)
        stretch = np.sqrt((dof + distances) / widened)
    columns = ColumnNames(mixture.dim, mixture.columns).only(rest)
    return Conditional(weights, means, widened, roots, which, stretch, columns, type(mixture))

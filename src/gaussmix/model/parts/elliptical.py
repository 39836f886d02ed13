"""What the families with a mean and a covariance matrix share. One kernel runs them all."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from scipy.special import betaln, gammaln

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.kernels.em_pass import DISTANCES, FIRST, JOINTS, MASS
from gaussmix.model import passes
from gaussmix.model.part import P, Part, PartParams
from gaussmix.model.parts.conditional import conditional
from gaussmix.model.parts.moments import Moments, given_sums, moments, partition_moments, squared
from gaussmix.model.parts.structures import Structure, structure, variances
from gaussmix.model.state import State
from gaussmix.model.stats import Components

NONE = np.empty(0)


class Ellipsoids(NamedTuple):
    means: Array  # (K, d)
    covariances: Array  # (K, d) or (K, d, d); for Student's t, the scale matrices
    dof: Array = NONE  # (K,) for Student's t


class EllipticalParams(PartParams, Protocol):
    @property
    def covariances(self) -> Array: ...

    def _replace(self, *, means: Array = ..., covariances: Array = ...) -> Self: ...


E = TypeVar("E", bound=EllipticalParams)


def as_components(shapes: Ellipsoids, log_weights: Array | float) -> Components:
    """Raises `LinAlgError` if the parameters are not valid."""
    mix, dof = passes.gaussians(shapes.means, shapes.covariances, log_weights), shapes.dof
    if not len(dof):
        return mix
    if not (dof > 0).all():
        raise np.linalg.LinAlgError("Degrees of freedom must be positive.")
    half, d = dof / 2, mix.means.shape[1]
    # The beta function keeps the digits that a difference of log gammas loses at a large dof.
    bias = mix.bias + gammaln(d / 2) - betaln(half, d / 2) - d / 2 * np.log(half)
    return Components(mix.means, mix.factors, bias, np.array(dof, float))


@dataclass(frozen=True, kw_only=True)
class Continuous(Part[P]):
    """A family for measurements. Its settings are needed only to fit it."""

    floor: Array = field(default_factory=lambda: NONE)  # (2, d), from `model.floor`
    fixed_means: Mapping[int, Array] = field(default_factory=dict)

    @property
    def pinned(self) -> Collection[int]:
        return self.fixed_means

    def misfit(self, block: Block, resp: Array) -> Array:
        _, means, spreads = partition_moments(block, resp, diagonal=True)
        usual = np.maximum(spreads, self.floor[1] + 1e-300).mean(axis=0)
        misfit = np.zeros((len(means), len(means)))
        for c, mean in self.fixed_means.items():
            misfit[:, c] = ((means - mean) ** 2 / usual).sum(axis=1)
        return misfit

    def tie_penalty(self, block: Block, resp: Array) -> float:
        # Each group is judged alone, since a shared covariance can hide one that is on ties.
        shape = structure("diag" if structure(self.code).diagonal else "full")
        counts, _, scatter = partition_moments(block, resp, shape.diagonal)
        return shape.tie_penalty(scatter, counts, self.floor) if self.floored else 0.0

    def _moments(self, origins: Array, sums: Array, diagonal: bool) -> Moments:
        """As `moments`, with the scatter taken around any fixed mean."""
        counts, means, scatter = found = moments(origins, sums, diagonal)
        for c, mean in self.fixed_means.items():
            scatter[c] += squared((means[c] - mean) * np.sqrt(sums[c, MASS] / counts[c]), diagonal)
            means[c] = mean
        return found


@dataclass(frozen=True)
class Elliptical(Continuous[E]):
    covariance_type: str = "full"
    _: KW_ONLY
    ridge: float = math.nan  # a number replaces the floor and shrinkage
    fixed_covariances: Mapping[int, Array] = field(default_factory=dict)

    @cached_property
    def structure(self) -> Structure:
        return structure(self.covariance_type)

    @property
    def floored(self) -> bool:
        return math.isnan(self.ridge)

    def ellipsoids(self, params: E) -> Ellipsoids:
        """The components' densities."""
        return Ellipsoids(params.means, params.covariances)

    def components(self, params: E, log_weights: Array) -> Components | None:
        return self._components(params, log_weights)

    def _components(self, params: E, log_weights: Array | float = 0.0) -> Components:
        return as_components(self.ellipsoids(params), log_weights)

    def log_density(self, params: E, block: Block) -> Array:
        return passes.evaluate(self._components(params), replace(block, offsets=None), JOINTS)

    def stats(self, params: E, block: Block, resp: Array) -> Array:
        return given_sums(self._components(params), block, resp)

    def n_stats(self, params: E) -> int:
        return FIRST + params.means.shape[1] + params.covariances[0].size

    def units(self, params: E) -> E:
        widths = np.sqrt(np.abs(variances(params.covariances))) + 1e-150
        areas = squared(widths, self.structure.diagonal)
        return params._replace(means=widths, covariances=areas)

    def cost(self, k: int, d: int) -> float:
        return passes.row_cost(k, d, self.structure.diagonal)

    def n_parameters(self, k: int, d: int) -> int:
        covariances = self.structure.n_parameters(k - len(self.fixed_covariances), d)
        return (k - len(self.fixed_means)) * d + covariances

    def distances(self, params: E, block: Block) -> Array:
        mix = passes.gaussians(params.means, params.covariances)
        return passes.evaluate(mix, replace(block, offsets=None), DISTANCES)

    def complete(self, params: E, c: int, rows: Array, rng: np.random.Generator | None) -> Array:
        return conditional(self._components(params), c, rows, rng)

    def draw(self, params: E, c: int, n: int, rng: np.random.Generator) -> Array:
        means, scales, dof = self.ellipsoids(params)
        rows, scale = rng.standard_normal((n, means.shape[1])), scales[c]
        rows = rows * np.sqrt(scale) if scale.ndim == 1 else rows @ np.linalg.cholesky(scale).T
        if len(dof):
            rows *= np.sqrt(dof[c] / rng.chisquare(dof[c], (n, 1)))
        return rows + means[c]

    def to_state(self, params: E) -> dict[str, Any]:
        own = {"means": params.means, "covariances": params.covariances}
        return {"covariance_type": self.covariance_type} | own

    def widened(self, widen: Callable[[Array, Array], tuple[Array, Array]]) -> Self:
        """The part on more columns. `widen` does that to means and covariances."""
        return self

    @property
    def code(self) -> str:
        return self.structure.code

    @property
    def unit_free(self) -> bool:
        return self.structure.unit_free

    @property
    def pinned(self) -> Collection[int]:
        return {*self.fixed_means, *self.fixed_covariances}

    def misfit(self, block: Block, resp: Array) -> Array:
        misfit = super().misfit(block, resp)
        spreads = np.maximum(partition_moments(block, resp, True).scatter, self.floor[1] + 1e-300)
        for c, covariance in self.fixed_covariances.items():
            misfit[:, c] += (np.log(spreads / variances(covariance[None])) ** 2).sum(axis=1)
        return misfit

    def with_shared_covariance(self) -> Self | None:
        shared = self.code.replace("V", "E")
        return None if shared == self.code else replace(self, covariance_type=shared)

    def nests(self, other: Self) -> bool:
        return self.structure.nests(other.structure)

    def least_rows(self, k: int, d: int) -> int:
        if self.structure.diagonal:
            return super().least_rows(k, d)
        return max(k * (d + 1 if self.structure.free_orientation else 2), k + d)

    def floor_cost(self, k: int, d: int) -> float:
        return 60 * k * d**3 * self.structure.free_orientation  # for each one's eigenvalues


def read_ellipsoids(state: State) -> tuple[str, Array, Array]:
    """The covariance type, the means and the covariances that `Elliptical.to_state` wrote."""
    name, means = state.get("covariance_type", str), state.array("means", None, None)
    if not means.size:
        raise ValueError("means is empty")
    shape = means.shape if structure(name).diagonal else (*means.shape, means.shape[1])
    return name, means, state.covariances("covariances", *shape)

"""The Student-t family (Peel and McLachlan 2000). Its covariances are scale matrices."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import digamma, zeta

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.kernels.em_pass import COUNT, LOG_MASS, MASS
from gaussmix.model import passes
from gaussmix.model.part import Part
from gaussmix.model.parts.elliptical import Ellipsoids, read_ellipsoids
from gaussmix.model.parts.gaussian import Gaussian
from gaussmix.model.state import State
from gaussmix.model.summary import Summary

DOF_RANGE = 0.5, 200.0  # of an estimate; past 200, a t is a Gaussian to any sample
_FIRST_DOF = 6.0
_DESCRIPTION = "A mixture of Student-t distributions: bell curves that allow for far-off rows"


def _solve(gap: Array) -> Array:
    """The dof for which log(dof / 2) - digamma(dof / 2) = gap, by Minka's (2002) iteration."""
    gap = np.maximum(gap, 0.5 / DOF_RANGE[1])
    half = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    for _ in range(2):
        excess = np.log(half) - digamma(half) - gap
        half = 1 / (1 / half + excess / (half - half**2 * zeta(2, half)))
    return np.minimum(np.maximum(2 * half, DOF_RANGE[0]), DOF_RANGE[1])  # np.clip is slow


def _log_bias(params: Ellipsoids) -> Array:
    """How far the log of a row's expected factor u lies above the expected log."""
    half = (params.dof + params.means.shape[1]) / 2
    return np.log(half) - digamma(half)


def check_dof(dof: Array) -> Array:
    if dof.min() <= 0:
        raise ValueError("dof must be positive.")
    return dof


@dataclass(frozen=True)
class Student(Gaussian):
    heavy_tailed = True

    dof: Array | None = None  # estimated, or fixed with shape () for all or (K,) for each
    shared: bool = False  # whether one estimate serves all components

    def ellipsoids(self, params: Ellipsoids) -> Ellipsoids:
        return params

    def stats(self, params: Ellipsoids, block: Block, resp: Array) -> Array:
        # The kernel weighs rows by their distances only in its own E-step, so each runs alone.
        sums = []
        for c, weights in enumerate(resp.T * block.counts):
            alone = self._components(Ellipsoids(*(field[[c]] for field in params)))
            own = replace(block, weights=weights, offsets=None)
            sums.append(passes.accumulate(alone, own).sums)
        return np.vstack(sums)

    def first_dof(self, k: int) -> Array:
        return np.full(k, _FIRST_DOF if self.dof is None else self.dof)

    def start(self, block: Block, resp: Array) -> tuple[Ellipsoids, Array]:
        params, sizes = super().start(block, resp)
        return params._replace(dof=self.first_dof(len(sizes))), sizes

    def next_dof(self, gaps: Array, counts: Array) -> Array:
        """Each row's precision is scaled by a factor u. `gaps` are the sums of u - 1 - log u."""
        if self.dof is not None:
            return self.first_dof(len(counts))
        pooled = np.full(len(counts), gaps.sum() / (counts.sum() + 1e-300))
        return _solve(pooled if self.shared else gaps / (counts + 1e-300))

    def gaps(self, params: Ellipsoids, sums: Array) -> Array:
        return sums[:, COUNT] * (_log_bias(params) - 1) - sums[:, LOG_MASS] + sums[:, MASS]

    def maximize(self, params: Ellipsoids, sums: Array) -> Ellipsoids:
        dof = self.next_dof(self.gaps(params, sums), sums[:, COUNT])
        return super().maximize(params, sums)._replace(dof=dof)

    def recentred(self, sums: Array, before: Ellipsoids, after: Ellipsoids) -> Array:
        sums = super().recentred(sums, before, after)
        sums[:, LOG_MASS] += sums[:, COUNT] * (_log_bias(after) - _log_bias(before))
        return sums

    def typical_stats(self, params: Ellipsoids) -> Array:
        sums, half = super().typical_stats(params), params.dof / 2
        sums[:, LOG_MASS] = digamma(half) - np.log(half) + _log_bias(params)
        return sums

    def n_dof(self, k: int) -> int:
        """How many degrees of freedom are estimated."""
        return 0 if self.dof is not None else 1 if self.shared else k

    def n_parameters(self, k: int, d: int) -> int:
        return super().n_parameters(k, d) + self.n_dof(k)

    def summary(self, params: Ellipsoids) -> Summary:
        fields = *params[:2], self.covariance_type, params.dof
        return Summary("Student-t mixture", _DESCRIPTION, *fields, tails=params.dof)

    def to_state(self, params: Ellipsoids) -> dict[str, Any]:
        return super().to_state(params) | {"dof": params.dof}

    @classmethod
    def from_state(cls, state: State) -> tuple[Part[Ellipsoids], Ellipsoids]:
        name, means, scales = read_ellipsoids(state)
        return cls(name), Ellipsoids(means, scales, check_dof(state.array("dof", len(means))))

    @property
    def pinned(self) -> Collection[int]:
        return range(len(self.dof)) if self.dof is not None and self.dof.ndim else super().pinned

"""Variational Bayes for Gaussian components (Bishop 2006, 10.2), under a `Dirichlet` gate."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import stats
from scipy.special import digamma, gammaln

from gaussmix.checks import Array, check_positive_definite
from gaussmix.data.block import Block
from gaussmix.kernels.em_pass import COUNT, FIRST
from gaussmix.model import passes
from gaussmix.model.floor import find_floor, tie_penalty
from gaussmix.model.gates import ACTIVE
from gaussmix.model.part import Part
from gaussmix.model.parts.elliptical import Ellipsoids, Elliptical, as_components, read_ellipsoids
from gaussmix.model.parts.gaussian import BELL_CURVES
from gaussmix.model.parts.moments import partition_sums
from gaussmix.model.parts.prior import Prior, overall
from gaussmix.model.parts.structures import structure, variances
from gaussmix.model.state import State
from gaussmix.model.stats import Components
from gaussmix.model.summary import Summary

_SCALE_ROWS = 3  # what the belief that a component is of the usual size is worth


class Posterior(NamedTuple):
    """The rest of the normal-Wishart posterior follows from the counts and the prior."""

    means: Array
    covariances: Array  # the inverses of the expected precisions
    counts: Array


@dataclass(frozen=True, kw_only=True)
class Variational(Elliptical[Posterior]):
    """Its `log_density` is the expected one under the posterior, as the E-step needs."""

    has_prior = True

    prior: Prior
    # Whether each component has the prior at a scale of its own, which is fitted with the rest.
    rescaled: bool = False
    largest_scale: float = np.inf
    capacity: int = 0  # the components of a frozen model, where the spare ones are at the prior

    @classmethod
    def suited_to(cls, block: Block) -> Self:
        floor = find_floor(block).variances
        mean, scatter = overall(block, floor, diagonal=False)
        return cls("full", floor=floor, prior=Prior(mean, 1.0, scatter, len(mean)))

    @property
    def tied(self) -> bool:
        return self.code[0] == "E"

    def dof(self, counts: Array) -> Array:
        if self.tied:
            shared = counts.sum() - counts[list(self.fixed_covariances)].sum()
            counts = np.full_like(counts, shared)
        return self.prior.scatter_rows + counts

    def _shapes(self, dof: Array, d: int) -> tuple[Array, Array, float]:
        """A precision's determinant is a product of gamma variables. These are their shapes
        (K, m), their rate in units of the expected precision, and the power of each."""
        if self.structure.spherical:
            return dof[:, None] * d / 2, dof * d / 2, d
        if self.structure.diagonal:
            return np.repeat(dof[:, None] / 2, d, axis=1), dof / 2, 1
        return (dof[:, None] - np.arange(d)) / 2, dof / 2, 1

    def _components(self, params: Posterior, log_weights: Array | float = 0.0) -> Components:
        mix, d = super()._components(params, log_weights), params.means.shape[1]
        shapes, rate, power = self._shapes(self.dof(params.counts), d)
        log_det = power * digamma(shapes).sum(axis=1) - d * np.log(rate)
        mean_spread = d / (self.prior.mean_rows + params.counts)
        if self.pinned:
            log_det[list(self.fixed_covariances)] = mean_spread[list(self.fixed_means)] = 0.0
        return Components(mix.means, mix.factors, mix.bias + (log_det - mean_spread) / 2)

    def start(self, block: Block, resp: Array) -> tuple[Posterior, Array]:
        origins, sums = partition_sums(block, resp, self.structure.diagonal)
        params = self._estimate(origins, sums, np.ones(len(sums)))
        return params, params.counts

    def maximize(self, params: Posterior, sums: Array) -> Posterior:
        scales = self._scales(params, *self._terms(params)[1:]) if self.rescaled else 1.0
        return self._estimate(params.means, sums, scales * np.ones(len(sums)))

    def _estimate(self, origins: Array, sums: Array, scales: Array) -> Posterior:
        prior, counts, (k, d) = self.prior, sums[:, COUNT].copy(), origins.shape
        shape, fixed = self.structure, self.fixed_covariances
        sums = prior.added_to(sums, origins, scales)
        rows, means, scatter = self._moments(origins, sums, shape.diagonal)
        if self.tied:
            rows[list(fixed)] = 0.0
            pooled = np.tensordot(rows, scatter, 1) - (k - len(fixed) - 1) * prior.scatter
            scatter[:] = pooled / self.dof(counts)[0]
        # The prior does the shrinking, so the structure is told that rows are plentiful.
        shape.maximize_free(scatter, np.full(k, 1e6 * d), None, self.floor, self.ridge, fixed)
        return Posterior(means, scatter, counts)

    def _terms(self, params: Posterior) -> tuple[Array, Array, Array]:
        return self.prior.terms(passes.gaussians(*params[:2]))

    def _scales(self, params: Posterior, traces: Array, distances: Array) -> Array:
        """The factor on each component's prior scatter and mean precision that raises the bound
        most. Its own prior is a gamma with its mode at 1, so a few rows cannot shrink it."""
        prior, d = self.prior, params.means.shape[1]
        pull = traces + prior.mean_rows * (distances + d / (prior.mean_rows + params.counts))
        scales = d * (prior.scatter_rows + 1 + _SCALE_ROWS) / (pull + d * _SCALE_ROWS)
        for c in self.pinned:
            scales[c] = 1.0
        return np.minimum(scales, self.largest_scale)

    def with_fitted_prior(self, params: Posterior) -> Self:
        """The part whose prior scatter and mean precision raise this posterior's bound most."""
        prior, (k, d) = self.prior, params.means.shape
        _, traces, distances = self._terms(params)
        scales, own = self._scales(params, traces, distances), params.covariances
        invert = np.reciprocal if own.ndim == 2 else np.linalg.inv
        scatter = prior.scatter_rows * invert(np.tensordot(scales / k, invert(own), 1))
        mean_rows = k * d / (scales @ (distances + d / (prior.mean_rows + params.counts)))
        prior = replace(prior, mean_rows=min(mean_rows, 1.0), scatter=(scatter + scatter.T) / 2)
        return replace(self, prior=prior)

    def penalty(self, params: Posterior, sums: Array) -> float:
        """For ties: many rows that are far narrower than the prior lets their component be."""
        covariances = params.covariances
        counts, d = sums[:, COUNT] + 1e-300, covariances.shape[1]
        first, second = np.split(sums[:, FIRST:] / counts[:, None], [d], axis=1)
        seen, used = variances(second.reshape(covariances.shape)) - first**2, variances(covariances)
        many, usual = counts > 2 * d + 10, counts @ used / counts.sum()
        tied = self.floor[0] > 1e-10 * self.floor[1]
        # The prior widens any tight cluster a little, so rows count as tied only where their
        # own variance is under a tenth of the model's.
        return tie_penalty(counts[many], 10 * seen[many][:, tied], used[many][:, tied], usual[tied])

    def log_prior(self, params: Posterior) -> float:
        """Minus the posterior's divergence from the prior, so the objective bounds the evidence."""
        prior, counts, (k, d) = self.prior, params.counts, params.means.shape
        log_det, traces, distances = self._terms(params)
        scales = self._scales(params, traces, distances) if self.rescaled else np.ones(k)
        ratio = scales * prior.mean_rows / (prior.mean_rows + counts)
        for c in self.fixed_means:
            ratio[c] = 1.0
        means = (d * (ratio - 1 - np.log(ratio)) + scales * prior.mean_rows * distances) / 2

        dof, first = self.dof(counts), prior.scatter_rows
        after, before = self._shapes(dof, d)[0], self._shapes(np.full(k, first), d)[0]
        precisions = (
            ((after - before) * digamma(after) - gammaln(after) + gammaln(before)).sum(axis=1)
            + first / 2 * (d * np.log(dof / scales) - log_det - prior.log_det)
            + (scales * traces - d * dof) / 2
        )
        if self.fixed_covariances:
            precisions = np.delete(precisions, list(self.fixed_covariances))
        rescaling = d * _SCALE_ROWS / 2 * (scales - 1 - np.log(scales))
        return -means.sum() - precisions[: 1 if self.tied else k].sum() - rescaling.sum()

    def units(self, params: Posterior) -> Posterior:
        # The gate has the same counts, and they must not weigh twice in the acceleration.
        return super().units(params)._replace(counts=np.full(len(params.counts), np.inf))

    def frozen(self, params: Posterior, counts: Array | None) -> tuple[Part[Posterior], Posterior]:
        prior, spare = self.prior, max(self.capacity - len(params.counts), 0)
        last = params.covariances[0] if self.tied else prior.scatter / prior.scatter_rows
        return Predictive(self.covariance_type, prior=prior), Posterior(
            np.concatenate([params.means, np.tile(prior.mean, (spare, 1))]),
            np.concatenate([params.covariances, np.broadcast_to(last, (spare, *last.shape))]),
            np.pad(params.counts if counts is None else counts, (0, spare)),
        )

    def widened(self, widen: Callable[[Array, Array], tuple[Array, Array]]) -> Self:
        prior = self.prior
        (mean,), (scatter,) = widen(prior.mean[None], prior.scatter[None])
        rows = prior.scatter_rows + (len(mean) - len(prior.mean)) * (not self.structure.diagonal)
        return replace(self, prior=Prior(mean, prior.mean_rows, scatter, rows))

    def summary(self, params: Posterior) -> Summary:
        _, scales, tails = self.ellipsoids(params)
        used = np.flatnonzero(params.counts >= min(ACTIVE, params.counts.max()))
        return Summary(
            "Bayesian Gaussian mixture", BELL_CURVES, *params[:2], self.covariance_type,
            active=used, scales=scales, tails=tails,
        )  # fmt: skip

    def to_state(self, params: Posterior) -> dict[str, Any]:
        priors = {
            "mean_precision": self.prior.mean_rows,
            "degrees_of_freedom": self.prior.scatter_rows,
            "mean": self.prior.mean,
            "covariance": self.prior.scatter,
        }
        return super().to_state(params) | {"counts": params.counts, "priors": priors}

    @classmethod
    def from_state(cls, state: State) -> tuple[Part[Posterior], Posterior]:
        (name, means, covariances), saved = read_ellipsoids(state), state.group("priors")
        (k, d), scatter = means.shape, saved.array("covariance", *covariances[0].shape)
        prior = Prior(
            saved.array("mean", d),
            saved.number("mean_precision"),
            check_positive_definite("covariance", scatter[None])[0],
            saved.number("degrees_of_freedom"),
        )
        counts, least = state.array("counts", k), 0 if structure(name).diagonal else d - 1
        if prior.mean_rows <= 0 or prior.scatter_rows <= least or counts.min() < -1e-9:
            raise ValueError("a prior or a count is out of range")
        return Predictive(name, prior=prior), Posterior(means, covariances, counts)


@dataclass(frozen=True, kw_only=True)
class Predictive(Variational):
    """The posterior predictive distribution, which is a Student-t for each component."""

    @property
    def _by_columns(self) -> bool:
        """Whether each column has a precision of its own, and so a t distribution of its own."""
        return self.structure.diagonal and not self.structure.spherical

    def ellipsoids(self, params: Posterior) -> Ellipsoids:
        rows, d = self.dof(params.counts), params.means.shape[1]
        widening = 1 + 1 / (self.prior.mean_rows + params.counts)
        if self.structure.diagonal:
            tails = rows * (d if self.structure.spherical else 1)
        else:
            tails, widening = rows - d + 1, widening * rows / (rows - d + 1)
        return Ellipsoids(params.means, (params.covariances.T * widening).T, tails)

    def _components(self, params: Posterior, log_weights: Array | float = 0.0) -> Components:
        return as_components(self.ellipsoids(params), log_weights)

    def components(self, params: Posterior, log_weights: Array) -> Components | None:
        return None if self._by_columns else self._components(params, log_weights)

    def log_density(self, params: Posterior, block: Block) -> Array:
        if not self._by_columns:
            return super().log_density(params, block)
        means, scales, tails = self.ellipsoids(params)
        each = zip(tails, means, np.sqrt(scales), strict=True)
        return np.column_stack([np.nansum(stats.t.logpdf(block.rows, *t), axis=1) for t in each])

    def cost(self, k: int, d: int) -> float:
        return super().cost(k, d) * (10 if self._by_columns else 1)

    def complete(
        self, params: Posterior, c: int, rows: Array, rng: np.random.Generator | None
    ) -> Array:
        if self._by_columns and rng:
            return self.draw(params, c, len(rows), rng)
        return super().complete(params, c, rows, rng)

    def draw(self, params: Posterior, c: int, n: int, rng: np.random.Generator) -> Array:
        if not self._by_columns:
            return super().draw(params, c, n, rng)
        means, scales, tails = self.ellipsoids(params)
        return means[c] + rng.standard_t(tails[c], (n, means.shape[1])) * np.sqrt(scales[c])

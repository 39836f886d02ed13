"""A mixture of factor analysers (Ghahramani and Hinton 1996).

A component's rows are `mean + loadings @ f + noise`, with f standard normal. `Factor` does its
pass as a few thin matrix products, in time and memory linear in d. On few columns the fused
kernel's d x d pass is the quicker, and `NarrowFactor` takes that.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.kernels.em_pass import COUNT, FIRST
from gaussmix.model import passes
from gaussmix.model.floor import find_floor, tie_penalty
from gaussmix.model.part import Part
from gaussmix.model.parts.conditional import solved
from gaussmix.model.parts.elliptical import Continuous
from gaussmix.model.parts.factor_scores import Factors, centred, infer, posterior
from gaussmix.model.parts.gaussian import BELL_CURVES
from gaussmix.model.parts.moments import given_sums, partition_sums, revived
from gaussmix.model.parts.structures import as_matrices, variances
from gaussmix.model.state import State
from gaussmix.model.stats import Components
from gaussmix.model.summary import Summary

NARROW = 96  # columns
_CYCLES = 3  # of the factors' own EM on each narrow pass's scatter, which cost less than the pass
_LEAST_UNIQUENESS = 1e-6  # noise as a share of a column's variance, so that distances keep digits


def _check_noise(params: Factors) -> None:
    if not params.noise.min() > 0:
        raise np.linalg.LinAlgError("A variance is not positive.")


@dataclass(frozen=True)
class Factor(Continuous[Factors]):
    q: int = 1
    isotropic: bool = False
    gaps: bool = False  # whether any block has them, which gives each column sums of its own

    @classmethod
    def suited_to(cls, block: Block) -> Self:
        return cls(floor=find_floor(block).variances, gaps=block.gaps)

    def log_density(self, params: Factors, block: Block) -> Array:
        _check_noise(params)
        each = range(len(params.means))
        return np.column_stack([infer(params, c, block).log_densities for c in each])

    def stats(self, params: Factors, block: Block, resp: Array) -> Array:
        """After the count: the sums of [f, 1][f, 1]', of (x - mean)[f, 1]' and of (x - mean)^2,
        and with gaps, of the first again over the rows that miss each column."""
        sums = []
        for c, mean in enumerate(params.means):
            own = resp[:, c] > 1e-30  # far rows would add nothing
            some = block[own]
            weights, rows = resp[own, c] * some.counts, centred(some, mean)
            scores, spread = posterior(params, c, some, rows)[:2]
            terms = np.column_stack([scores, np.ones(len(some))])
            weighted = terms * weights[:, None]
            lacking = np.zeros((len(mean) * self.gaps, (self.q + 1) ** 2))
            if block.gaps:
                each = weighted[:, :, None] * terms[:, None]
                each[:, :-1, :-1] += weights[:, None, None] * spread
                gram = each.sum(axis=0)
                lacking = np.isnan(some.rows).T @ each.reshape(len(some), gram.size)
            else:
                gram = weighted.T @ terms
                gram[:-1, :-1] += weights.sum() * spread[0]
            cross, squares = rows.T @ weighted, weights @ np.square(rows, out=rows)
            sums.append(np.concatenate([gram[-1, -1:], gram, cross, squares, lacking], axis=None))
        return np.array(sums)

    def n_stats(self, params: Factors) -> int:
        d, m = params.means.shape[1], self.q + 1
        return 1 + m * m + d * m + d + self.gaps * d * m * m

    def sizes(self, sums: Array) -> Array:
        return sums[:, COUNT] + 1e-9

    def maximize(self, params: Factors, sums: Array) -> Factors:
        return self._estimate(params, sums, penalised=False)[0]

    def penalty(self, params: Factors, sums: Array) -> float:
        return self._estimate(params, sums, penalised=True)[1]

    def _estimate(self, params: Factors, sums: Array, penalised: bool) -> tuple[Factors, float]:
        (k, d), m = params.means.shape, self.q + 1
        means, loadings = np.empty((k, d)), np.empty((k, d, self.q))
        counts, left, seen = np.empty(k), np.empty((k, d)), np.empty((k, d))
        for c, row in enumerate(sums[:, 1:]):
            gram, cross, squares, lacking = np.split(row, np.cumsum([m * m, d * m, d]))
            gram, cross = gram.reshape(m, m) + 1e-9 * np.eye(m), cross.reshape(d, m).copy()
            if c in self.fixed_means:  # a regression with no intercept leaves the mean in place
                gram[-1, :-1] = gram[:-1, -1] = cross[:, -1] = 0.0
                lacking = (lacking.reshape(-1, m, m) * (gram != 0)).ravel()
            own = gram - lacking.reshape(d, m, m) if self.gaps else gram[None]
            slopes = solved(own, cross)
            counts[c], seen[c] = gram[-1, -1], own[:, -1, -1]
            left[c] = np.maximum(squares - np.einsum("dm,dm->d", slopes, cross), 0.0)
            # Folding the factors' own mean and spread back in (Liu, Rubin and Wu 1998) speeds EM.
            centre = gram[-1, :-1] / counts[c]
            root = np.linalg.cholesky(gram[:-1, :-1] / counts[c] - np.outer(centre, centre))
            mean = params.means[c] + slopes[:, -1] + slopes[:, :-1] @ centre
            means[c] = self.fixed_means.get(c, mean)
            loadings[c] = slopes[:, :-1] @ root
        return self._regularised(counts, means, loadings, left, seen, penalised)

    def _regularised(
        self,
        counts: Array,
        means: Array,
        loadings: Array,
        left: Array,
        seen: Array,
        penalised: bool,
    ) -> tuple[Factors, float]:
        """Parameters from the squares `left` unexplained by `seen` cells, both (K, d).

        Their penalty is worked out only if `penalised`.
        """
        (k, d), common = means.shape, np.einsum("kdq,kdq->kd", loadings, loadings)
        pooled = np.maximum((left + seen * common).sum(axis=0) / seen.sum(axis=0), self.floor[1])
        enough = 2 * self.q + 6
        added = np.maximum(enough - seen, 0.0) ** 2 / enough
        left, rows = left + added * pooled, seen + added
        if self.isotropic:
            noise = np.repeat((left.sum(axis=1) / rows.sum(axis=1))[:, None], d, axis=1)
            # A few columns in large units must not set the noise of all the others.
            usual = np.median(common, axis=1) + _LEAST_UNIQUENESS * common.mean(axis=1)
            least = np.maximum(self.floor[0].mean(), _LEAST_UNIQUENESS * usual)[:, None]
        else:
            noise, least = left / rows, np.maximum(self.floor[0], _LEAST_UNIQUENESS * common)
        found = Factors(means, loadings, np.maximum(noise, least))
        if not penalised:
            return found, 0.0
        # The small-sample correction of AIC, for a regression of each column on the factors.
        spare = np.maximum(rows - self.q - 3, 1.0)
        penalty = ((self.q + 2) * (self.q + 3) / spare).sum() / 2
        penalty += 10.0 * d * (counts < min(self.q + 2, 0.5 * counts.sum() / k)).sum()
        if not self.isotropic:
            penalty += tie_penalty(counts, noise + common, self.floor[0], pooled)
        return found, penalty

    def start(self, block: Block, resp: Array) -> tuple[Factors, Array]:
        """Each group's leading principal axes, by a few rounds of subspace iteration."""
        counts, means, spreads = self._moments(*partition_sums(block, resp, True), diagonal=True)
        units = np.sqrt(np.maximum(counts @ spreads / counts.sum(), self.floor[1]))
        units = np.full_like(units, math.sqrt(np.mean(units**2))) if self.isotropic else units
        loadings = np.empty((*means.shape, self.q))
        for c, share in enumerate(resp.T * block.counts):
            own = share > 1e-6
            rows = centred(block[own], means[c]) * np.sqrt(share[own] / counts[c])[:, None] / units
            axes = np.random.default_rng(0).normal(size=loadings[c].shape)
            for _ in range(3):
                axes = np.linalg.qr(rows.T @ (rows @ axes) + 1e-9 * axes)[0]
            sizes = np.linalg.norm(rows @ axes, axis=0) + 1e-3
            loadings[c] = 0.9 * units[:, None] * axes * sizes
        left = np.maximum(spreads - (loadings**2).sum(axis=2), 0.1 * np.abs(spreads))
        seen = np.repeat(counts[:, None], len(units), axis=1)
        return self._regularised(counts, means, loadings, left * seen, seen, False)[0], counts

    def units(self, params: Factors) -> Factors:
        squares = params.noise + (params.loadings**2).sum(axis=2)
        widths = np.sqrt(squares)
        return Factors(widths, np.repeat(widths[:, :, None], self.q, axis=2), squares)

    def cost(self, k: int, d: int) -> float:
        return k * d * (100 + 3 * self.q)

    def n_parameters(self, k: int, d: int) -> int:
        q, noise = self.q, 1 if self.isotropic else d
        spread = min(d * q - q * (q - 1) // 2 + noise, d * (d + 1) // 2)
        return (k - len(self.fixed_means)) * d + k * spread

    def distances(self, params: Factors, block: Block) -> Array:
        each = range(len(params.means))
        return np.column_stack([infer(params, c, block.on_host()).distances for c in each])

    def complete(
        self, params: Factors, c: int, rows: Array, rng: np.random.Generator | None
    ) -> Array:
        found = infer(params, c, Block(rows, gaps=True))
        scores, noise = found.scores, 0.0
        if rng:
            draws = rng.standard_normal((*scores.shape, 1))
            scores = scores + (np.linalg.cholesky(found.spread) @ draws)[:, :, 0]
            noise = rng.standard_normal(rows.shape) * np.sqrt(params.noise[c])
        return params.means[c] + scores @ params.loadings[c].T + noise

    def frozen(self, params: Factors, counts: Array | None) -> tuple[Part[Factors], Factors]:
        # Any rotation of the factors fits as well; this one is the same in all units.
        white = params.loadings / np.sqrt(params.noise)[:, :, None]
        turns = np.linalg.eigh(white.mT @ white)[1][:, :, ::-1]
        signs = np.where(((white @ turns) ** 3).sum(axis=1) < 0, -1, 1)[:, None]
        loadings = params.loadings @ turns * signs
        return Factor(self.q, self.isotropic), params._replace(loadings=loadings)

    def summary(self, params: Factors) -> Summary:
        means, loadings, noise = params
        title, total = "Mixture of factor analysers", noise + (loadings**2).sum(axis=2)
        return Summary(title, BELL_CURVES, means, total, scales=noise, loadings=loadings)

    def to_state(self, params: Factors) -> dict[str, Any]:
        return {"means": params.means, "loadings": params.loadings, "noise_variances": params.noise}

    @classmethod
    def from_state(cls, state: State) -> tuple[Part[Factors], Factors]:
        loadings = state.array("loadings", None, None, None)
        k, d, q = loadings.shape
        means, noise = state.array("means", k, d), state.array("noise_variances", k, d)
        if not loadings.size or noise.min() <= 0:
            raise ValueError("loadings is empty, or a noise variance is not positive")
        isotropic = d > 1 and bool((noise == noise[:, :1]).all())
        return cls(q, isotropic), Factors(means, loadings, noise)

    @property
    def code(self) -> str:
        return "VII" if self.isotropic else "VVI"  # the structure of the noise

    @property
    def unit_free(self) -> bool:
        return not self.isotropic

    def nests(self, other: Self) -> bool:
        return self.q >= other.q and (other.isotropic or not self.isotropic)


@dataclass(frozen=True)
class NarrowFactor(Factor):
    def components(self, params: Factors, log_weights: Array) -> Components:
        _check_noise(params)
        means, loadings, noise = params
        return passes.gaussians(means, loadings @ loadings.mT + as_matrices(noise), log_weights)

    def stats(self, params: Factors, block: Block, resp: Array) -> Array:
        return given_sums(self.components(params, np.zeros(1)), block, resp)

    def n_stats(self, params: Factors) -> int:
        d = params.means.shape[1]
        return FIRST + d + d * d

    def sizes(self, sums: Array) -> Array:
        return revived(sums[:, COUNT])

    def _estimate(self, params: Factors, sums: Array, penalised: bool) -> tuple[Factors, float]:
        """EM for factor analysis of each component's scatter (Rubin and Thayer 1982)."""
        counts, means, scatter = self._moments(params.means, sums, diagonal=False)
        seen, identity = np.repeat(counts[:, None], means.shape[1], axis=1), np.eye(self.q)
        for _ in range(_CYCLES):
            scaled = params.loadings / params.noise[:, :, None]
            spread = np.linalg.inv(scaled.mT @ params.loadings + identity)
            scoring = scaled @ spread
            cross = scatter @ scoring
            # The root folds the factors' own spread back in, as `Factor` does.
            root = np.linalg.cholesky(spread + scoring.mT @ cross)
            loadings = cross @ np.linalg.inv(root).mT
            left = np.maximum(variances(scatter) - (loadings**2).sum(axis=2), 0.0) * seen
            params, penalty = self._regularised(counts, means, loadings, left, seen, penalised)
        return params, penalty

"""The gate whose weights are a multinomial logit on covariates (Dayton and Macready 1988)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.model.gates import LIVE_NOISE, Gate

TERMS = "terms"  # the block's extra that holds them: 1, and then the covariates from -1 to 1
_RIDGE = 1e-10


@dataclass(frozen=True, kw_only=True, eq=False)
class Logit(Gate):
    """A component's parameters are its mean weight, and then a coefficient for each term.

    A row that lacks a covariate gets the mean weights. Any noise has the same weight in all rows.
    """

    by_row = True

    n_terms: int
    errors: Callable[[], Array] | None = None  # gives those of the log odds against component 0

    def weights(self, params: Array) -> Array:
        return params[:, 0]

    def log_weights(self, params: Array) -> Array:
        if self.noise and not 0 < params[:, 0].sum() <= 1 + 1e-9:
            raise np.linalg.LinAlgError("The weights leave nothing, or less, for the noise.")
        return np.full(len(params), np.log(params[:, 0].sum()) if self.noise else 0.0)

    def offsets(self, params: Array, block: Block) -> Array:
        logits = params[:, 1:] @ block.extras[TERMS].T
        logits -= logits.max(axis=0)
        logits -= np.log(np.exp(logits).sum(axis=0))
        logits[:, np.isnan(logits[0])] = np.log(params[:, :1].clip(1e-300) / params[:, 0].sum())
        return logits.T

    def stats(self, params: Array, block: Block, resp: Array) -> Array:
        """Each component's part of the slope of the expected log-likelihood, and of its
        curvature. Both add up over blocks."""
        terms, chances = np.nan_to_num(block.extras[TERMS]), np.exp(self.offsets(params, block))
        (k, q), inside = (len(params), self.n_terms), resp.sum(axis=1)
        counts = block.counts * inside
        spread = (chances[:, :, None] * terms[:, None]).reshape(len(block), k * q)
        curvature = -((spread.T * counts) @ spread).reshape(k, q, k, q)
        diagonal = (terms.T * counts @ spread).reshape(q, k, q).swapaxes(0, 1)
        curvature[range(k), :, range(k)] += diagonal
        slope = (resp - chances * inside[:, None]).T * block.counts @ terms
        return np.hstack([slope, curvature.reshape(k, -1)])

    def n_stats(self, k: int) -> int:
        return self.n_terms * (1 + k * self.n_terms)

    def _shares(self, sizes: Array, stray: float) -> Array:
        sizes = sizes.clip(1e-12)
        return sizes / (sizes.sum() + max(stray, LIVE_NOISE) * bool(self.noise))

    def maximize(self, sizes: Array, stray: float) -> Array:
        """With no covariate's effect."""
        shares = self._shares(sizes, stray)
        return np.c_[shares, np.log(shares), np.zeros((len(sizes), self.n_terms - 1))]

    def step(self, params: Array, sizes: Array, stray: float, sums: Array) -> Array:
        """One Newton step. Along it the curvature grows at most e-fold for each unit by which two
        logits part, so the length log(1 + reach) / reach is sure to gain."""
        slope, curvature = sums[:, : self.n_terms], sums[:, self.n_terms :]
        curvature = curvature.reshape(slope.size, -1) + _RIDGE * sizes.sum() * np.eye(slope.size)
        move = np.linalg.solve(curvature, slope.ravel()).reshape(slope.shape)
        reach = np.abs(move[:, None] - move).sum(axis=2).max() + 1e-300
        return np.c_[self._shares(sizes, stray), params[:, 1:] + move * np.log1p(reach) / reach]

    def units(self, params: Array) -> Array:
        units = np.ones(params.shape)
        units[:, 0] = 0.1 if self.noise else np.inf
        return units

    def order(self, params: Array, means: Array) -> Array:
        """The largest is first, and is the reference."""
        return np.argsort(-params[:, 0], kind="stable")

    def n_parameters(self, k: int) -> int:
        return (k - 1) * self.n_terms + bool(self.noise)

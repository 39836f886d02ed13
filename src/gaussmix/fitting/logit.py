"""EM for a mixture whose weights are a multinomial logit (Dayton and Macready 1988).

The logit reaches the model as offsets on the block, and each M-step takes one Newton step on it.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax

from gaussmix.data.block import Block
from gaussmix.kernels.compile import Array
from gaussmix.model.model import Model, Params
from gaussmix.model.stats import Stats

DESIGN = "design"  # the block's extra that holds each row's terms, standardised
_RIDGE = 1e-8


class Gated(NamedTuple):
    coefficients: Array  # (K, terms); only their differences matter
    params: Params[Any]  # whose weights are all 1

    @property
    def means(self) -> Array:
        return self.params.means


class _Expected(NamedTuple):
    stats: Stats
    design: Array
    counts: Array
    resp: Array


@dataclass(frozen=True)
class LogitModel:
    """A `Climbable` for one block."""

    model: Model[Any]

    def start(self, params: Params[Any], n_terms: int) -> Gated:
        coefficients = np.outer(np.log(params.gate.clip(1e-6)), np.eye(n_terms)[0])
        return Gated(coefficients, params._replace(gate=np.ones(len(coefficients))))

    def prepare(self, params: Gated) -> Gated:
        return params

    def expect(self, prepared: Gated, block: Block) -> _Expected:
        design = block.extras[DESIGN]
        block = replace(block, offsets=log_softmax(design @ prepared.coefficients.T, axis=1))
        stats = self.model.expect(self.model.prepare(prepared.params), block)
        return _Expected(
            stats, design, block.counts, self.model.responsibilities(prepared.params, block)
        )

    def maximize(self, params: Gated, stats: _Expected) -> Gated:
        own = self.model.maximize(params.params, stats.stats)._replace(gate=params.params.gate)
        return Gated(_newton(params.coefficients, *stats[1:]), own)

    def objective(self, params: Gated, stats: _Expected) -> float:
        return self.model.objective(params.params, stats.stats)

    def penalty(self, params: Gated, stats: _Expected) -> float:
        return 0.0

    def units(self, params: Gated) -> Gated:
        return Gated(np.ones(params.coefficients.shape), self.model.units(params.params))

    def cost(self, params: Gated) -> float:
        return self.model.cost(params.params) + params.coefficients.size**2


def _newton(coefficients: Array, design: Array, counts: Array, resp: Array) -> Array:
    """One step, halved until it gains."""

    def gain(own: Array) -> float:
        return float(counts @ (resp * log_softmax(design @ own.T, axis=1)).sum(axis=1))

    chances, (k, q) = np.exp(log_softmax(design @ coefficients.T, axis=1)), coefficients.shape
    spread = (chances[:, :, None] * design[:, None]).reshape(len(design), -1)
    curvature = -(spread.T * counts) @ spread + _RIDGE * counts.sum() * np.eye(k * q)
    for c in range(k):
        own = slice(c * q, (c + 1) * q)
        curvature[own, own] += (spread[:, own].T * counts) @ design
    slope = ((resp - chances).T * counts) @ design
    step, before = np.linalg.solve(curvature, slope.ravel()).reshape(k, q), gain(coefficients)
    trials = (coefficients + step / 2**halving for halving in range(20))
    return next((trial for trial in trials if gain(trial) >= before), coefficients)

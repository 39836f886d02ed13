"""A codebook: Gaussian components that all of a photograph's segments draw on.

A segment's own mixture is its weights on them (a tied mixture), so refitting it is only a sum.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import rel_entr

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.fitting.em import Stop, climb
from gaussmix.fitting.view import View, one_hot
from gaussmix.kernels.em_pass import POSTERIORS
from gaussmix.limits import CODEBOOK_COMPONENTS
from gaussmix.model import passes
from gaussmix.model.model import Model
from gaussmix.model.parts.gaussian import Gaussian
from gaussmix.model.state import State
from gaussmix.model.stats import Components

_ROWS, _STEPS = 4000, 5


@dataclass(frozen=True)
class Codebook:
    weights: Array
    means: Array
    variances: Array

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def _components(self) -> Components:
        return passes.gaussians(self.means, self.variances, np.log(self.weights + 1e-300))

    def posteriors(self, rows: Array) -> Array:
        return passes.evaluate(self._components, Block(rows), POSTERIORS)

    @staticmethod
    def restore(state: State, d: int) -> "Codebook":
        means = state.array("means", None, d)
        variances = state.array("variances", *means.shape)
        if not 0 < len(means) <= CODEBOOK_COMPONENTS or variances.min() <= 0:
            raise ValueError("a codebook is not valid")
        return Codebook(state.proportions("weights", len(means)), means, variances)


def fit_codebook(
    rows: Array, weights: Array, size: int, least: Array, rng: np.random.Generator
) -> tuple[Codebook, Array]:
    """A codebook with deviations of at least `least`, and its log-likelihood a row at each step."""
    marks = (np.arange(_ROWS) + rng.random(_ROWS)) * (weights.sum() / _ROWS)
    drawn, counts = np.unique(weights.cumsum()[:-1].searchsorted(marks), return_counts=True)
    block = Block(np.asfortranarray(rows[drawn], float), counts.astype(float))
    view, size = View((block.rows / least).round(2), block.counts), min(size, len(block))
    model = Model(size, (Gaussian("VVI", floor=np.array([least, least]) ** 2),))
    start = model.start(block, one_hot(view.kmeans(size, rng, 10), size))
    fit = climb(model, block, start, Stop(_STEPS, 0.0, plain=True))
    (own,) = fit.params.parts
    return Codebook(fit.params.gate, own.means, own.covariances), fit.trace / _ROWS


def log_weights(counts: Array) -> Array:
    """Each mixture's log weights, from its counts (K, size). No colour is quite ruled out."""
    return np.log(counts / (counts.sum(axis=1, keepdims=True) + 1e-9) + 1e-3)


def information(joint: Array) -> float:
    """The mutual information, in nats, of a table of shares."""
    return float(rel_entr(joint, np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum())

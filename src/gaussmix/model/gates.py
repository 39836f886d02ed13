"""Gates: each row's prior over the components.

A gate's parameters are one array. What is known of each row, such as its label or a pixel's
neighbours, reaches the kernel as log offsets on the block.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
from scipy.special import digamma, gammaln

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.model.noise import Noise

ACTIVE = 0.5  # rows that a component needs, to count as in use
_LEAST_NOISE = 0.01  # the share that noise starts with, so that it can grow
# The rows that noise always keeps. Its weight is what the others leave of 1, so with none it would
# be rounding error, and that would decide whether it grows back once far rows call for it.
LIVE_NOISE = 1e-3


def with_known_labels(width: int, block: Block) -> Block:
    """Turn the block's labels into offsets that bar each labelled row from other components."""
    block = block.on_host()
    extras = dict(block.extras)
    labels = extras.pop("labels")[:, None]
    barred = (labels >= 0) & (labels != np.arange(width))
    return replace(block, offsets=np.where(barred, -np.inf, 0.0), extras=extras)


@dataclass(frozen=True, kw_only=True)
class Gate(ABC):
    fixed: Mapping[int, float] = field(default_factory=dict)  # weights to keep, by component
    noise: Noise | None = None
    labelled: bool = False  # whether the blocks' offsets are known labels
    by_row: ClassVar[bool] = False  # whether it has `offsets` and `stats` of its own
    sparse: ClassVar[bool] = False  # whether it empties the components that the rows do not need

    @abstractmethod
    def log_weights(self, params: Array) -> Array:
        """One for each component. Raises `LinAlgError` if the parameters are not valid."""

    @abstractmethod
    def maximize(self, sizes: Array, stray: float) -> Array:
        """The M-step, from the rows in each component and those in the noise."""

    @abstractmethod
    def units(self, params: Array) -> Array:
        """As `Part.units`."""

    def frozen(self, params: Array) -> tuple["Gate", Array]:
        """The gate that predicts new rows."""
        return self, params

    def weights(self, params: Array) -> Array:
        """Each component's share of the rows."""
        return params

    def offsets(self, params: Array, block: Block) -> Array | float:
        """What each row adds to `log_weights`."""
        return 0.0

    def stats(self, params: Array, block: Block, resp: Array) -> Array:
        """What `step` needs beyond the components' sizes, with a row for each."""
        return np.empty((resp.shape[1], 0))

    def n_stats(self, k: int) -> int:
        return 0

    def step(self, params: Array, sizes: Array, stray: float, sums: Array) -> Array:
        """The M-step, for a gate that only improves on its last parameters."""
        return self.maximize(sizes, stray)

    def order(self, params: Array, means: Array) -> Array:
        """How a fit's components are numbered: by their means, and then any that are not in use."""
        return np.lexsort((*means.T[::-1], ~self.active(params)))

    def start(self, sizes: Array, total: float) -> Array:
        """Parameters from a partition, which may leave some of the `total` rows out."""
        stray = max(total - sizes.sum(), _LEAST_NOISE * total) if self.noise else 0.0
        return self.maximize(sizes, stray)

    def adjust(self, block: Block, width: int, bounded: bool = False) -> Block:
        """The block, with the offsets for a pass over `width` components, the noise included."""
        return self.noise.adjust(block, width, bounded) if self.noise else block

    def log_prior(self, params: Array) -> float:
        return 0.0

    def active(self, params: Array) -> Array:
        """Whether each component is in use."""
        return np.ones(len(params), bool)

    def n_parameters(self, k: int) -> int:
        return max(k - len(self.fixed) - 1 + bool(self.noise), 0)


@dataclass(frozen=True, kw_only=True)
class Weights(Gate):
    """The same weights for every row. What they leave of 1 belongs to the noise."""

    equal: bool = False

    def log_weights(self, params: Array) -> Array:
        if not params.min() >= 0 or (self.noise and params.sum() > 1 + 1e-9):
            raise np.linalg.LinAlgError("A weight is negative, or they sum to more than 1.")
        return np.log(np.maximum(params, 1e-300))

    def maximize(self, sizes: Array, stray: float) -> Array:
        k = len(sizes)
        if self.noise:
            # Shrinkage widens a small component, which must not then lose its rows to the noise.
            sizes = np.maximum(sizes, min(len(self.noise.widths) + 2, (sizes.sum() + stray) / k))
            stray = max(stray, LIVE_NOISE)
        weights = np.full(k, sizes.mean()) if self.equal else sizes
        if not self.fixed:
            return weights / max(weights.sum() + stray, 1e-300)
        weights, held, values = weights.copy(), list(self.fixed), list(self.fixed.values())
        weights[held] = 0.0
        weights = weights / max(weights.sum() + stray, 1e-300) * (1 - sum(values))
        weights[held] = values
        return weights

    def units(self, params: Array) -> Array:
        return params + 0.01

    def n_parameters(self, k: int) -> int:
        return super().n_parameters(min(k, len(self.fixed) + 1) if self.equal else k)


def _divergence(posterior: Array, prior: Array) -> float:
    """The Kullback-Leibler divergence of Dirichlet distributions, laid along the first axis."""
    expected = digamma(posterior) - digamma(posterior.sum(axis=0))
    norms = [gammaln(a.sum(axis=0)).sum() - gammaln(a).sum() for a in (posterior, prior)]
    return float(norms[0] - norms[1] + ((posterior - prior) * expected).sum())


@dataclass(frozen=True, kw_only=True)
class Dirichlet(Gate):
    """The variational posterior of the weights (Bishop 2006, 10.2; Blei and Jordan 2006).

    Its parameters are the components' counts. They may leave out components that have no rows.
    """

    sparse = True

    concentration: float
    process: bool  # a Dirichlet process, or else a finite Dirichlet distribution
    capacity: int  # the most components

    def concentrations(self, counts: Array, size: int) -> Array:
        """(2, K) for the sticks' beta distributions, or (size,) for the Dirichlet."""
        if not self.process:
            return self.concentration + np.pad(counts, (0, size - len(counts)))
        sticks = np.full((2, len(counts)), self.concentration, float)
        sticks[0] = 1 + counts
        sticks[1, :-1] += counts[:0:-1].cumsum()[::-1]  # the rows of later components
        return sticks

    def _free(self, order: Array) -> Array:
        """Those of some components whose weights are not fixed."""
        return order[~np.isin(order, list(self.fixed))] if self.fixed else order

    def _sticks(self, counts: Array) -> tuple[Array, Array]:
        """The free components, and their concentrations. Sticks cost least largest first."""
        order = self._free((-counts).argsort(kind="stable"))
        return order, self.concentrations(counts[order], self.capacity - len(self.fixed))

    def _with_fixed(self, k: int, order: Array, shares: Array) -> Array:
        """Log weights, from the free components' log shares of what the fixed ones leave."""
        logs = np.empty(k)
        logs[order] = shares[: len(order)] + np.log(max(1 - sum(self.fixed.values()), 1e-300))
        for c, weight in self.fixed.items():
            logs[c] = np.log(weight)
        return logs

    def log_weights(self, params: Array) -> Array:
        if params.min() < -1e-9:
            raise np.linalg.LinAlgError("A count is negative.")
        order, a = self._sticks(params)
        logs = digamma(a) - digamma(a.sum(axis=0))
        shares = logs[0] + np.cumsum(logs[1]) - logs[1] if self.process else logs
        return self._with_fixed(len(params), order, shares)

    def maximize(self, sizes: Array, stray: float) -> Array:
        return sizes.copy()

    def log_prior(self, params: Array) -> float:
        order, after = self._sticks(params)
        prior = np.array([[1.0], [self.concentration]]) if self.process else self.concentration
        return -_divergence(after, np.full(after.shape, prior, float)) if len(order) else 0.0

    def units(self, params: Array) -> Array:
        return params + 0.01 * params.sum()

    def active(self, params: Array) -> Array:
        return params >= min(ACTIVE, params.max())

    def frozen(self, params: Array) -> tuple[Weights, Array]:
        # The sticks are now in the components' own order, as scikit-learn's are.
        order = self._free(np.arange(self.capacity))
        a = self.concentrations(np.pad(params, (0, self.capacity))[order], len(order))
        weights = a / a.sum(axis=0)
        if self.process:
            weights = weights[0] * np.append(1.0, np.cumprod(weights[1][:-1]))[: len(order)]
        logs = np.log(np.maximum(weights / (weights.sum() or 1), 1e-300))
        return Weights(), np.exp(self._with_fixed(self.capacity, order, logs))

"""Gaussian components for rows in which some cells are known only to be below or above a limit."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.kernels.censoring import Lanes, condition
from gaussmix.kernels.em_pass import FIRST
from gaussmix.model.parts.elliptical import Ellipsoids
from gaussmix.model.parts.gaussian import Gaussian
from gaussmix.model.parts.structures import as_matrices
from gaussmix.model.passes import gaussians
from gaussmix.model.stats import Components

SIDES = "sides"  # the block's extra array: -1 for a cell below its value, 1 above, and else 0
_NO_SHARES = np.empty((0, 0))
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


def _censored(block: Block) -> Array | None:
    """Which rows have a censored cell, if any does."""
    marked = np.asarray(block.extras[SIDES].any(axis=1)) if SIDES in block.extras else None
    return marked if marked is not None and marked.any() else None


def _mostly(marked: Array) -> bool:
    """Whether so few rows are plain that a pass of their own would cost more than it saves."""
    return bool(np.count_nonzero(marked) > len(marked) / 2)


def _conditioned(mix: Components, block: Block, shape: tuple[int, int], shares: Array) -> Array:
    """What `condition` gives, in this shape for each component."""
    (k, d), factors = mix.means.shape, as_matrices(mix.factors)
    precisions, out = np.zeros((k, d + 1, d + 1)), np.zeros((k, *shape))
    precisions[:, :d, :d] = factors.mT @ factors
    rows, means = (np.array(own, float, order="C") for own in (block.rows, mix.means))
    sides = np.array(block.extras[SIDES], np.int8, order="C")
    condition(rows, sides, means, precisions, np.array(shares, float, order="C"), out, Lanes.of(d))
    return out


@dataclass(frozen=True)
class Censored(Gaussian):
    """A censored cell counts by the probability of its interval. Other rows take the usual pass."""

    def components(self, params: Ellipsoids, log_weights: Array) -> None:
        return None

    def log_density(self, params: Ellipsoids, block: Block) -> Array:
        if (marked := _censored(block)) is None:
            return super().log_density(params, block)
        mix, some = self._components(params), block if _mostly(marked) else block[marked]
        found = _conditioned(mix, some, (1, len(some)), _NO_SHARES)[:, 0]
        found = np.add(found.T, mix.bias + mix.means.shape[1] * _LOG_ROOT_TWO_PI, order="C")
        if some is block:
            return found
        logs = super().log_density(params, block)
        logs[marked] = found
        return logs

    def stats(self, params: Ellipsoids, block: Block, resp: Array) -> Array:
        if (marked := _censored(block)) is None:
            return super().stats(params, block, resp)
        if _mostly(marked):
            sums, some = np.zeros((resp.shape[1], self.n_stats(params))), block
        else:
            sums = super().stats(params, replace(block, weights=block.counts * ~marked), resp)
            some, resp = block[marked], resp[marked]
        shares, d = resp.T * some.counts, block.rows.shape[1]
        lower = _conditioned(self._components(params), some, (d + 1, d + 1), shares)
        second = lower[:, :d, :d] + np.tril(lower[:, :d, :d], -1).mT
        second = second.diagonal(0, 1, 2) if self.structure.diagonal else second.reshape(-1, d * d)
        sums[:, :2] += shares.sum(axis=1, keepdims=True)
        sums[:, FIRST:] += np.hstack([lower[:, d, :d], second])
        return sums

    def at_a_point(self, block: Block) -> Array:
        seen = ~np.isnan(block.rows) & (block.extras.get(SIDES, 0) == 0)
        return np.asarray(seen.any(axis=1))

    def known_cells(self, params: Ellipsoids, c: int, block: Block) -> Array:
        if _censored(block) is None:
            return block.rows
        mix, (n, d) = gaussians(params.means[[c]], params.covariances[[c]]), block.rows.shape
        shifts = _conditioned(mix, block, (d + 1, n), _NO_SHARES)[0, 1:].T
        return np.where(block.extras[SIDES], params.means[c] + shifts, block.rows)

    def distances(self, params: Ellipsoids, block: Block) -> Array:
        distances = super().distances(params, block)
        if (marked := _censored(block)) is not None:
            for c in range(len(params.means)):
                rows = Block(self.known_cells(params, c, block[marked]), gaps=block.gaps)
                distances[marked, c] = super().distances(params, rows)[:, c]
        return distances

"""Fits one member of an ensemble: a quick mixture, whose covariances are then widened."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gaussmix.anomalies.counting import quantiles
from gaussmix.anomalies.ensemble import Member
from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.fitting.em import Stop, climb
from gaussmix.fitting.view import View, one_hot
from gaussmix.model.model import Model
from gaussmix.model.parts.gaussian import Gaussian, gaussian_mixture
from gaussmix.model.parts.structures import as_matrices, structure, variances

MOST_CELLS = 1_000_000  # in one member's covariances
_ROWS_EACH = 20  # the fewest rows for each component
_RIDGE, _SHARP_RIDGE = 0.003, 1e-5  # in the columns' units
_SHARP_FARTHEST = 1e3  # so small a ridge keeps covariances factorisable only for cells this near
_POOLING = 0.3  # so that a tight clump of anomalies cannot have a high density
_SMALLEST_GROUP = 0.018  # as a share of the rows; a smaller one is a clump of anomalies


class _Fit(NamedTuple):
    weights: Array
    means: Array
    covariances: Array  # (K, d) or (K, d, d)

    @property
    def pooled(self) -> Array:
        """The mean covariance, in which a very wide component counts for less."""
        sizes = variances(self.covariances).mean(axis=1)
        usual = quantiles(sizes, 1000 * self.weights, 0.5)
        weights = self.weights * np.minimum(4 * usual / sizes, 1.0)
        return np.tensordot(weights / weights.sum(), self.covariances, 1)

    def borrowing(self, rows: float, least: float) -> Array:
        """The covariances after each takes d rows, or a `least` share, from the pooled one."""
        d = self.means.shape[1]
        shares = np.maximum(d / (d + rows * self.weights), least)
        return self.covariances + (shares * (self.pooled - self.covariances).T).T

    def blurred(self, rows: float, floor: Array) -> Array:
        """The covariances after borrowing, with variances of at least `floor`."""
        covariances = self.borrowing(rows, _POOLING)
        own = variances(covariances)
        if covariances.ndim == 2:
            return np.maximum(own, floor)
        # A table with few rows for its columns shows correlations that are not there.
        trust = rows / (rows + len(floor))
        return trust * covariances + as_matrices(np.maximum(own, floor) - trust * own)

    def member(self, covariances: Array) -> Member:
        return Member(gaussian_mixture(self.weights, self.means, covariances))


def _fit(
    block: Block, name: str, k: int, ridge: float, rng: np.random.Generator, view: Array
) -> _Fit:
    """A few EM steps from a k-means partition of `view`, which has a line for each row.

    There are fewer than k components if the rows are few, or the covariances would be too large.
    """
    n, d = block.counts.sum(), block.rows.shape[1]
    shape, k = structure(name if d * d <= MOST_CELLS else "diag"), min(k, round(n) // _ROWS_EACH)
    k = k if shape.diagonal else min(k, MOST_CELLS // (d * d))
    resp = np.ones((len(block), 1))
    if k > 1:
        # Rounding keeps a change of units from breaking ties between distances differently.
        labels = View(np.nan_to_num(view).round(6), block.counts).kmeans(k, rng, 10)
        distinct, labels = np.unique(labels, return_inverse=True)
        resp = one_hot(labels, len(distinct))
    model = Model(resp.shape[1], (Gaussian(shape.code, floor=np.zeros((2, d)), ridge=ridge),))
    params = model.start(block, resp)
    if resp.shape[1] > 1 or block.gaps:
        params = climb(model, block, params, Stop(10, 1e-3 * n, plain=True)).params
    return _Fit(params.gate, params.means, params.parts[0].covariances)


def blurred_member(
    block: Block, name: str, k: int, floor: Array, rng: np.random.Generator, ridge: float = _RIDGE
) -> Member:
    """A mixture of up to k components, with the covariance type of this name."""
    fit = _fit(block, name, k, ridge, rng, block.rows)
    return fit.member(fit.blurred(block.counts.sum(), floor))


def sharp_member(block: Block, k: int, floor: Array, rng: np.random.Generator) -> Member:
    """A mixture that is widened as little as possible, so that it keeps thin directions."""
    block = replace(block, rows=block.rows.clip(-_SHARP_FARTHEST, _SHARP_FARTHEST))
    fit = _fit(block, "full", k, _SHARP_RIDGE, rng, block.rows)
    return fit.member(fit.borrowing(block.counts.sum(), 0.0) + np.diag(floor))


def group_member(
    block: Block, name: str, k: int, floor: Array, sparse: Array, rng: np.random.Generator
) -> Member:
    """A blurred mixture of every group of rows. `sparse` marks the columns that are mostly zero."""
    n = block.counts.sum()
    # Far cells are drawn in for the partition, or stray rows would take all the components.
    fit = _fit(block, name, k, _RIDGE, rng, np.arcsinh(block.rows / 1.5))
    fit = _in_groups(fit, floor)
    covariances = fit.blurred(n, np.where(sparse, 0.0, floor))
    return fit.member(covariances + _sparse_scatter(fit.pooled, sparse, n))


def _in_groups(fit: _Fit, floor: Array) -> _Fit:
    """The components that, together with those they overlap, have the rows to be a group."""
    own = variances(fit.covariances) + floor + 0.1
    distances = ((fit.means[:, None] - fit.means) ** 2 / own).sum(axis=2)
    overlap = np.maximum(distances, distances.T) < 25 + len(floor) / 2
    kept = overlap @ fit.weights >= _SMALLEST_GROUP
    return _Fit(fit.weights[kept] / fit.weights[kept].sum(), fit.means[kept], fit.covariances[kept])


def _sparse_scatter(pooled: Array, sparse: Array, rows: float) -> Array:
    """The covariance that lets each sparse column vary by one unit in every component.

    A column that clearly depends on a sparse one moves with it, so that a total stays exact.
    """
    if pooled.ndim == 1:
        return sparse.astype(float)
    across, own = pooled[:, sparse], pooled.diagonal()
    clear = across**2 / np.outer(own, own[sparse]) > min(16 / rows, 0.99)
    slopes = clear * across / own[sparse]
    return slopes @ slopes.T

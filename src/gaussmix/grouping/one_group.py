"""The best case for there being one group: a Gaussian copula on columns with one hump each.

A hump is a two-piece exponential power density (Fernandez, Osiewalski and Steel 1995), which can
be flat, peaked or lopsided. A mixture that beats only a plain Gaussian has shown no groups.
"""

import math
from itertools import islice
from typing import Any

import numpy as np
from scipy.special import gammaln, ndtri

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.fitting.dataset import Dataset
from gaussmix.fitting.options import Options
from gaussmix.model.model import Model
from gaussmix.model.parts.gaussian import Gaussian

_POWERS = np.array([0.7, 1.0, 1.4, 2.0, 3.0, 6.0, 40.0])[:, None, None]
_MODES = np.linspace(0, 1, 17)  # as quantiles


def _hump_gain(values: Array, weights: Array) -> float:
    """The log-likelihood by which the best hump beats a Gaussian, less BIC's charge for it."""
    n = weights.sum()
    if len(np.unique(values)) < 10:
        return 0.0
    values = values - weights @ values / n
    values = values / np.sqrt(weights @ values**2 / n)
    shifts = values - np.quantile(values, _MODES)[:, None]
    sizes, powers = np.abs(shifts) ** _POWERS * weights / n, _POWERS[:, :, 0]
    # Given the mode and the power, the two sides' widths have a closed form.
    left, right = (
        (sizes * side).sum(axis=2) ** (1 / (powers + 1)) for side in (shifts < 0, shifts > 0)
    )
    widths = (left + right) ** (1 + 1 / powers) * powers ** (1 / powers)
    best = (-np.log(widths) - gammaln(1 + 1 / powers) - 1 / powers).max()
    return max(n * (best + math.log(2 * math.pi * math.e) / 2) - math.log(n), 0.0)


def _normal_scores(values: Array, weights: Array) -> Array:
    seen, scores = ~np.isnan(values), np.zeros(len(values))
    places = np.unique(values[seen], return_inverse=True)[1]
    shares = np.bincount(places, weights[seen]) / weights[seen].sum()
    scores[seen] = ndtri(shares.cumsum() - shares / 2)[places]
    return scores


def _dependence(columns: Array, weights: Array) -> float:
    """What the columns' correlations gain, less BIC's charge."""
    n, d = weights.sum(), columns.shape[1]
    if d < 2 or n <= 2 * d:
        return 0.0
    covariance = np.cov(columns.T, aweights=weights) + 1e-9 * np.eye(d)
    gain = n * (np.log(covariance.diagonal()).sum() - np.linalg.slogdet(covariance)[1]) / 2
    return max(float(gain) - d * (d - 1) / 4 * math.log(n), 0.0)


def _one_gaussian(scores: Array, weights: Array, seed: int) -> bool:
    """Whether BIC prefers one Gaussian to a few."""
    block, bics = Block(scores, weights), []
    data = Dataset(block, scores.shape[1], block.total, 3, seed)
    for k, code in [(1, "VVV"), (2, "EEE"), (2, "VVV"), (3, "VVV")]:
        model = Model(k, (Gaussian(code, floor=data.floor.variances),))
        search = Options[Any](max_iter=30).search(model, data)
        search.attempt(islice(search.fresh(), 4 if k > 1 else 1))
        fit = search.finished[0].score if search.finished else -math.inf
        bics.append(model.n_parameters(k, scores.shape[1]) * math.log(block.total) - 2 * fit)
    return min(bics) == bics[0]


def is_one_hump(columns: Array, m: int, weights: Array, mixture_gain: float, seed: int) -> bool:
    """For columns of ordered values, of which the first m are continuous.

    `mixture_gain` is half the BIC by which the best mixture beats independent columns. The copula
    must beat that, and must also fit: the columns' normal scores must be one Gaussian.
    """
    seen = ~np.isnan(continuous := columns[:, :m].T)
    humps = sum(_hump_gain(own[at], weights[at]) for own, at in zip(continuous, seen, strict=True))
    scores = np.column_stack([_normal_scores(column, weights) for column in columns.T])
    copula = humps + _dependence(scores, weights)
    if 1 < m == columns.shape[1] and seen.all():  # the humps may lie along other axes
        centred = continuous.T - weights @ continuous.T / weights.sum()
        centred /= centred.std(axis=0) + 1e-300
        turned = centred @ np.linalg.eigh((centred.T * weights) @ centred)[1]
        along_axes = sum(_hump_gain(column, weights) for column in turned.T)
        if (along_axes := along_axes + _dependence(centred, weights)) > copula:
            copula = along_axes
            scores = np.column_stack([_normal_scores(c, weights) for c in turned.T])
    tied = m < columns.shape[1] or not seen.all()  # then the scores are on a lattice
    return copula > mixture_gain and (tied or _one_gaussian(scores, weights, seed))

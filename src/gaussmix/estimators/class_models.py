"""A mixture for each class, made fit to be compared with the others.

On its own, a class with few rows or a constant column would be sure that no row can differ
from those it saw.
"""

from typing import Any, NamedTuple

import numpy as np

from gaussmix.checks import check_number
from gaussmix.data.block import Block
from gaussmix.estimators.gaussian import GaussianMixture
from gaussmix.kernels.compile import Array
from gaussmix.model.fitted import Fitted
from gaussmix.model.floor import find_floor
from gaussmix.model.parts.elliptical import Ellipsoids
from gaussmix.model.parts.gaussian import gaussian_mixture
from gaussmix.model.parts.structures import as_matrices, structure, variances
from gaussmix.model.transforms.set_aside import varying

_MOST_COMPONENTS, _ROWS_EACH = 5, 10
_AMPLE = 3  # rows for each column, from which a component borrows nothing


class Vote(NamedTuple):
    """A model of each class, and its share in the mean of log densities."""

    share: float
    models: list[Fitted[Ellipsoids]]


class Overall(NamedTuple):
    """The columns, over all classes."""

    means: Array
    variances: Array
    floor: Array  # (2, d), from `model.floor`

    @property
    def rank(self) -> int:
        """How many columns vary."""
        return max(int(np.count_nonzero(self.variances)), 1)

    @staticmethod
    def of(block: Block) -> "Overall":
        cells = np.ma.masked_invalid(block.rows)
        means = np.asarray(np.ma.average(cells, axis=0, weights=block.counts))
        squares = np.ma.average((cells - means) ** 2, axis=0, weights=block.counts).data
        return Overall(
            means, np.where(_varies(block.rows), squares, 0.0), find_floor(block).variances
        )


def _varies(rows: Array) -> Array:
    return varying(np.fmin.reduce(rows), np.fmax.reduce(rows))


def fit_class(
    block: Block, overall: Overall, k: Any, covariance_type: Any, options: dict[str, Any]
) -> Fitted[Ellipsoids]:
    """A constant column gets no variance here, and one without values gets the overall ones."""
    rows, automatic = np.asarray(block.rows, float), covariance_type == "auto"
    fitted, absent = np.flatnonzero(_varies(rows)), np.isnan(rows).all(axis=0)
    name = "VVI" if automatic else covariance_type
    if (counts := check_number("n_components", k, 1, whole=True, auto=True)) is None:
        each = _ROWS_EACH if structure(name).diagonal else max(_ROWS_EACH, len(fitted) + 1)
        counts = range(1, int(np.clip(block.counts.sum() // each, 1, _MOST_COMPONENTS)) + 1)
    weights, own = np.ones(1), GaussianMixture(counts, covariance_type=covariance_type, **options)
    if len(fitted):
        own.fit(rows[:, fitted], sample_weight=block.weights)
        weights, name = own.weights_, own.covariance_type_
    means = np.tile(np.where(absent, overall.means, np.fmax.reduce(rows)), (len(weights), 1))
    covariances = as_matrices(np.tile(overall.variances * absent, (len(weights), 1)))
    if len(fitted):
        means[:, fitted] = own.means_
        covariances[:, fitted[:, None], fitted] = own.covariance_matrices_
    held = variances(covariances).copy() if structure(name).diagonal else covariances
    return gaussian_mixture(weights, means, held, name)


def _with_covariances(model: Fitted[Ellipsoids], covariances: Array) -> Fitted[Ellipsoids]:
    return gaussian_mixture(model.weights, model.means, covariances, model.summary.covariance_type)


def _pooled(models: list[Fitted[Ellipsoids]], sizes: Array) -> Array:
    within = (np.tensordot(m.weights, as_matrices(m.summary.covariances), 1) for m in models)
    return sum(size * own for size, own in zip(sizes, within, strict=True)) / sizes.sum()


def smoothed(
    models: list[Fitted[Ellipsoids]], sizes: Array, overall: Overall, always: bool = False
) -> list[Fitted[Ellipsoids]]:
    """Covariances moved toward the shape that all classes share (Friedman 1989).

    A component borrows up to d + 2 rows: if it has too few of its own, or `always`.
    """
    pooled = _at_least(_pooled(models, sizes)[None], overall.floor[1])[0]
    each = zip(models, sizes, strict=True)
    return [_toward(model, size, pooled, overall, always) for model, size in each]


def blended(
    chosen: list[Fitted[Ellipsoids]], singles: list[Fitted[Ellipsoids]], sizes: Array, d: int
) -> list[Vote]:
    """The chosen mixtures, with quadratic and linear discriminants to steady them.

    BIC's choice is noisy when there are few rows for each parameter. The two simple models have
    up to two thirds of the vote, which fades as the rows grow.
    """
    shapes = [(structure(m.summary.covariance_type), len(m.weights)) for m in chosen]
    parameters = sum(shape.n_parameters(k, d) + k * (d + 1) - 1 for shape, k in shapes)
    share = parameters / (parameters + sizes.sum() / 4) * 2 / 3
    shared = _pooled(singles, sizes)[None]
    linear = [_with_covariances(single, shared) for single in singles]
    return [Vote(1 - share, chosen), Vote(0.75 * share, singles), Vote(0.25 * share, linear)]


def _toward(
    model: Fitted[Ellipsoids], size: float, pooled: Array, overall: Overall, always: bool
) -> Fitted[Ellipsoids]:
    k, d, shape = len(model.weights), overall.rank, structure(model.summary.covariance_type)
    ratios = variances(model.summary.covariances) / pooled.diagonal()
    constant = (ratios == 0).all(axis=0)
    # A component that is tight in every column keeps its size, once it has the rows to show it.
    volumes = np.ones(k) if constant.all() else np.median(ratios[:, ~constant], axis=1)
    target = pooled.diagonal() if shape.diagonal else pooled
    if shape.spherical:
        target = np.full_like(target, target.mean())
    target = np.multiply.outer(volumes ** (size / (size + 4)), target)
    borrowed = (d + 2) * (1.0 if always else max(1 - size / k / (_AMPLE * (d + 1)), 0.0))
    share = borrowed / (borrowed + size / k)
    floor = np.maximum(overall.floor[0], constant * variances(target) / (size + 1))
    covariances = _at_least((1 - share) * model.summary.covariances + share * target, floor)
    # A column that never varies must say the same, and so nothing, for every class.
    for j in np.flatnonzero(overall.variances == 0):
        index = (slice(None), j) if shape.diagonal else (slice(None), j, j)
        covariances[index] = max(overall.means[j] ** 2, 1.0)
    return _with_covariances(model, covariances)


def _at_least(covariances: Array, floor: Array) -> Array:
    lift = np.maximum(floor - variances(covariances), 0.0)
    return covariances + (lift if covariances.ndim == 2 else as_matrices(lift))

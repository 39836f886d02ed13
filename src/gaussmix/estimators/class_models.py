"""A mixture for each class, made fit to be compared with the others.

On its own, a class with few rows or a constant column would be sure that no row can differ
from those it saw. A column that is mostly one value does harm too: a mixture spends components on
its spike, and the height that chance gives the spike in each class outvotes the other columns.
"""

from typing import Any, NamedTuple

import numpy as np

from gaussmix.checks import Array, check_number
from gaussmix.data.block import Block
from gaussmix.data.sample import merge_duplicates
from gaussmix.estimators.gaussian import GaussianMixture
from gaussmix.fitting.view import one_hot
from gaussmix.model.fitted import Fitted
from gaussmix.model.floor import find_floor
from gaussmix.model.parts.elliptical import Ellipsoids
from gaussmix.model.parts.gaussian import gaussian_mixture
from gaussmix.model.parts.structures import as_matrices, structure, variances
from gaussmix.model.transforms.set_aside import varying

_MOST_COMPONENTS, _ROWS_EACH = 5, 10
_AMPLE = 3  # a component with this many rows for each column borrows nothing
_CLEAR = 5.0  # standard errors: more than chance gives among many pairs of columns


class Vote(NamedTuple):
    """A model of each class, and its share in the mean of log densities."""

    share: float
    models: list[Fitted[Ellipsoids]]


def log_densities(votes: list[Vote], block: Block) -> Array:
    """Each row's mean log density in each class, of shape (n, n_classes)."""
    total = np.zeros((len(votes[0].models), len(block)))
    for share, models in votes:
        for own, model in zip(total, models, strict=True):
            own += share * model.log_density(block)
    return total.T


class Overall(NamedTuple):
    """The columns, over all classes."""

    means: Array
    variances: Array
    floor: Array  # (2, d), from `model.floor`
    usual: Array  # the commonest values

    @property
    def rank(self) -> int:
        """How many columns vary."""
        return max(int(np.count_nonzero(self.variances)), 1)

    @staticmethod
    def of(block: Block) -> "Overall":
        block = merge_duplicates(block)
        cells, floor = np.ma.masked_invalid(block.rows), find_floor(block)
        means = np.asarray(np.ma.average(cells, axis=0, weights=block.counts))
        squares = np.ma.average((cells - means) ** 2, axis=0, weights=block.counts).data
        return Overall(means, squares * _varies(block.rows), floor.variances, floor.origins)


def _varies(rows: Array) -> Array:
    return varying(np.fmin.reduce(rows), np.fmax.reduce(rows))


def fit_class(
    block: Block, overall: Overall, k: Any, covariance_type: Any, options: dict[str, Any]
) -> Fitted[Ellipsoids]:
    """The mixture of one class's rows.

    A constant column gets no variance here. One without values gets its overall mean and variance.
    """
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

    A component borrows up to d + 2 rows if it has too few of its own, and all of them if `always`.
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


def sparse_columns(block: Block, codes: Array, overall: Overall) -> tuple[Array, Array]:
    """Marks the columns that are mostly one value, and those of them that a line clearly suits.

    A line may not suit a column if some class seldom has the usual value, or if the column's link
    to another one differs between classes.
    """
    rows, counts, seen = np.asarray(block.rows, float), block.counts, ~np.isnan(block.rows)
    unusual = np.where(seen, rows != overall.usual, np.nan)
    sparse = (overall.variances > 0) & (2 * counts @ (unusual == 1) < counts @ seen - 1e-9)
    # Links are measured on whether a value is unusual, since its size may have a long tail.
    rates, shifts = _within_classes(np.where(sparse, unusual, rows), counts, codes)
    spreads = np.sqrt(counts @ shifts**2 / counts.sum())
    shifts /= np.where(spreads > 0, spreads, 1.0)
    links = (counts * shifts[:, sparse].T) @ shifts / counts.sum()
    differs = np.zeros(links.shape, bool)
    for c in range(len(rates)):
        own, weights = shifts[codes == c], counts[codes == c]
        excess = (weights * own[:, sparse].T) @ own - weights.sum() * links
        noise = np.maximum((weights * own[:, sparse].T ** 2) @ own**2, weights.sum())
        differs |= excess**2 > _CLEAR**2 * noise
    plain = sparse & (rates < 0.75).all(axis=0)
    plain[sparse] &= ~(differs & ~np.eye(len(sparse), dtype=bool)[sparse]).any(axis=1)
    return sparse, plain


def _within_classes(rows: Array, counts: Array, codes: Array) -> tuple[Array, Array]:
    """Each class's means, and each row less those of its class. A missing cell gives zero."""
    seen, members = ~np.isnan(rows), one_hot(codes, codes.max() + 1).T * counts
    sums, sizes = members @ np.where(seen, rows, 0.0), members @ seen
    everyone = np.tile(sums.sum(axis=0) / sizes.sum(axis=0), (len(sums), 1))
    means = np.divide(sums, sizes, out=everyone, where=sizes > 0)
    return means, np.where(seen, rows - means[codes], 0.0)


def with_linear_columns(
    votes: list[Vote], block: Block, codes: Array, overall: Overall, linear: Array
) -> list[Vote]:
    """The votes, with each `linear` column replaced by its regression on the other columns.

    All classes share the slopes and the errors, as they do in linear discriminant analysis.
    """
    n, given = block.counts.sum(), ~linear & (overall.variances > 0)
    means, shifts = _within_classes(np.asarray(block.rows, float), block.counts, codes)
    scatter = (block.counts * shifts.T) @ shifts
    # A table with few rows for its columns shows correlations that are not there.
    pooled = scatter / (n + overall.rank)
    np.fill_diagonal(pooled, np.maximum(scatter.diagonal() / n, overall.floor[1]))
    across = pooled[given] * linear
    slopes = np.diag(1.0 - linear)
    slopes[given] += np.linalg.solve(pooled[np.ix_(given, given)], across)
    errors = (pooled - across.T @ slopes[given]) * np.outer(linear, linear)

    def extended(model: Fitted[Ellipsoids], centre: Array) -> Fitted[Ellipsoids]:
        covariances = slopes.T @ as_matrices(model.summary.covariances) @ slopes + errors
        centres = centre + (model.means - centre) @ slopes
        return gaussian_mixture(model.weights, centres, covariances, model.summary.covariance_type)

    return [Vote(share, list(map(extended, models, means))) for share, models in votes]

"""Fits the members of an `Ensemble`, each to the rows that are left after trimming."""

import numpy as np

from gaussmix.anomalies.ensemble import FARTHEST, Ensemble, Member, Relations, Units, strain
from gaussmix.data.block import Block
from gaussmix.fitting.em import Stop, climb
from gaussmix.fitting.starts import View, one_hot
from gaussmix.kernels.compile import Array
from gaussmix.model.model import Model
from gaussmix.model.parts.gaussian import Gaussian, gaussian_mixture
from gaussmix.model.parts.structures import Structure, as_matrices, structure, variances

# The share of rows to trim, and the covariance types and sizes that are fitted to the rest.
_PLAN = (
    (0.25, (("full", 1), ("diag", 1), ("diag", 2), ("diag", 4))),
    (0.10, (("diag", 2), ("diag", 4), ("diag", 8), ("tied", 2), ("tied", 4), ("tied", 8))),
    (0.03, (("full", 4), ("full", 8), ("full", 16))),
)
_RIDGE, _TRIMMING_RIDGE = 0.003, 0.1  # in units of a column's variance
_POOLING = 0.3  # so that a tight clump of anomalies cannot buy itself a high density
_ROWS_EACH = 20  # the fewest rows for each component
_MOST_CELLS = 1_000_000  # in one member's covariances
_SHARP_SIZES, _SHARP_RIDGE = (1, 4, 16), 1e-5
_SHARP_FARTHEST = 1e3  # nearer than `FARTHEST`, for so small a ridge to keep them factorising
_SHARP_ROWS = 10  # for each column and component; fewer show relations that are not there
_STRAINED = 0.05  # the share of training rows that may break a relation


def _fit(block: Block, shape: Structure, resp: Array, ridge: float) -> tuple[Array, ...]:
    """Weights, means and covariances, after a few steps from a partition."""
    model = Model(
        resp.shape[1],
        (Gaussian(shape.code, floor=np.zeros((2, block.rows.shape[1])), ridge=ridge),),
    )
    params = model.start(block, resp)
    if resp.shape[1] > 1 or block.gaps:
        params = climb(model, block, params, Stop(10, 1e-3 * len(block), plain=True)).params
    return params.gate, params.means, params.parts[0].covariances


def _blurred(block: Block, shape: Structure, resp: Array, floor: Array, ridge: float) -> Member:
    (n, d), (weights, means, fitted) = block.rows.shape, _fit(block, shape, resp, ridge)
    pooled = np.tensordot(weights, fitted, 1)
    covariances = (1 - _POOLING) * fitted + _POOLING * pooled
    own = variances(covariances)
    if shape.diagonal:
        return Member(gaussian_mixture(weights, means, np.maximum(own, floor)))
    # Few rows for the columns show correlations that are not there.
    trust = n / (n + d)
    diagonal = np.maximum(own, floor) - trust * own
    return Member(gaussian_mixture(weights, means, trust * covariances + as_matrices(diagonal)))


def _likeliest(block: Block, scores: Array, trim: float) -> Block:
    # The margin keeps rounding error from deciding between rows whose scores tie.
    rows = block.rows[scores >= np.quantile(scores, trim, method="lower") - 1e-9]
    rows[:, np.isnan(rows).all(axis=0)] = 0.0
    return Block(np.asfortranarray(rows), gaps=block.gaps)


def _trimmed(block: Block, trim: float, floor: Array) -> Block:
    """The rows nearest the centre, by concentration steps (Rousseeuw and Van Driessen 1999)."""
    kept = _likeliest(block, -np.nansum(block.rows**2, axis=1), trim)
    for _ in range(2):
        shapes = {_affordable(name, 1, kept)[0] for name in ("full", "diag")}
        one = np.ones((len(kept), 1))
        fits = [_blurred(kept, shape, one, floor, _TRIMMING_RIDGE) for shape in shapes]
        kept = _likeliest(block, np.sum([fit.densities(block) for fit in fits], axis=0), trim)
    return kept


def _affordable(name: str, k: int, block: Block) -> tuple[Structure, int]:
    """The nearest member that these rows support, and whose covariances are not too large."""
    n, d = block.rows.shape
    k = max(min(k, n // _ROWS_EACH), 1)
    if name == "diag" or d * d > _MOST_CELLS:
        return structure("diag"), k
    return structure(name), min(k, _MOST_CELLS // (d * d))


def _partition(block: Block, k: int, rng: np.random.Generator) -> Array:
    # Rounding keeps a change of units from breaking ties between distances differently.
    labels = View(np.nan_to_num(block.rows).round(6), block.counts).kmeans(k, rng, 10)
    distinct, labels = np.unique(labels, return_inverse=True)
    return one_hot(labels, len(distinct))


def _sharp(block: Block, k: int, floor: Array, rng: np.random.Generator) -> Member:
    """Each component borrows d rows from the pooled covariance, and is blurred no further."""
    n, d = block.rows.shape
    block = Block(block.rows.clip(-_SHARP_FARTHEST, _SHARP_FARTHEST), gaps=block.gaps)
    weights, means, fitted = _fit(block, structure("full"), _partition(block, k, rng), _SHARP_RIDGE)
    share = (d / (d + n * weights))[:, None, None]
    pooled = np.tensordot(weights, fitted, 1)
    covariances = (1 - share) * fitted + share * pooled
    return Member(gaussian_mixture(weights, means, covariances + np.diag(floor)))


def _relations(
    block: Block, kept: Block, n: int, floor: Array, rng: np.random.Generator
) -> Relations | None:
    """The rows that strain a sharp member are trimmed, so that they cannot widen it."""
    d = block.rows.shape[1]
    most = min(n // (_SHARP_ROWS * d), _MOST_CELLS // (d * d))
    if d == 1 or not most:
        return None
    members = []
    for k in sorted({min(size, most) for size in _SHARP_SIZES}):
        member = _sharp(kept, k, floor, rng)
        for _ in range(2):
            member = _sharp(_likeliest(block, -strain([member], block), _STRAINED), k, floor, rng)
        members.append(member)
    median, limit = np.quantile(strain(members, block), [0.5, 1 - _STRAINED])
    return Relations(members, limit, max(limit - median, 0.5))


def fit_ensemble(units: Units, block: Block, n: int, rng: np.random.Generator) -> Ensemble:
    """`block` may be a fold of `n` rows. It gets their sharp members, so that scores compare."""
    block = Block(units.apply(block).rows.clip(-FARTHEST, FARTHEST), gaps=block.gaps)
    members = []
    for trim, wanted in _PLAN:
        kept = _trimmed(block, trim, units.floor)
        for name, most in wanted:
            shape, k = _affordable(name, most, kept)
            member = _blurred(kept, shape, _partition(kept, k, rng), units.floor, _RIDGE)
            members.append(member.standardised(block))
    return Ensemble(units, members, _relations(block, kept, n, units.floor, rng))

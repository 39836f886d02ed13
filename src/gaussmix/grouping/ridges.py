"""The dips in the rows' density, which is estimated by mixtures of many small components."""

import numpy as np

from gaussmix.checks import Array
from gaussmix.columns.points import principal
from gaussmix.data.block import Block
from gaussmix.fitting.dataset import by_columns
from gaussmix.fitting.em import Stop, climb
from gaussmix.fitting.view import View, one_hot
from gaussmix.grouping.dips import Dips, pieces
from gaussmix.grouping.neighbours import nearest
from gaussmix.kernels import threads
from gaussmix.model.floor import find_floor
from gaussmix.model.model import Model
from gaussmix.model.parts.gaussian import Gaussian, gaussian_mixture

CLEAR_DIP, FAINT_DIP = 2.0, 0.6
_SHARE_OF_DEEPEST = 0.35
_MAPPED_DIP = 2.2  # its depth, times its mode's size over the mean size
_NEIGHBOURS = 10
_OFF_A_LINE, _KEPT = 0.03, 6  # a share of the variance; the mixtures that are averaged on a line
_ROWS_EACH = 0.5, 1.2  # the range of a component's rows, in roots of all the rows
_MIXTURES = 16, 6  # that are averaged in up to three columns, and in more, which cost more
_STEPS = Stop(6, 0.0, plain=True)
# Components are widened, and made a little rounder, so that a row of them has no ripple.
_WIDER, _ROUNDER = 1.3, 0.025


def neighbour_graph(points: Array) -> Array:
    """The ends (2, edges) of a connected graph: near neighbours, and the shortest bridges."""
    n, count = len(points), min(_NEIGHBOURS, len(points) - 1)
    near = nearest(points, points, count + 1)[1]
    ends = np.array([np.arange(n).repeat(count + 1), near.ravel()])
    while (piece := pieces(ends, n)).any():
        for c in np.argsort(np.bincount(piece))[:-1]:
            own, others = np.flatnonzero(piece == c), np.flatnonzero(piece != c)
            lengths, near = nearest(points[others], points[own], 1)
            ends = np.c_[ends, [own[lengths.argmin()], others[near[lengths.argmin(), 0]]]]
    pairs = np.unique(ends.min(axis=0) * n + ends.max(axis=0))
    return np.array(np.divmod(pairs[pairs // n != pairs % n], n))


def _log_density(block: Block, floor: Array, labels: Array, at: Array) -> tuple[float, Array]:
    """Half a mixture's AIC, and its log density `at` some places."""
    (k, d) = labels.max() + 1, block.rows.shape[1]
    model = Model(k, (Gaussian("VVV", floor=floor),))
    end = climb(model, block, model.start(block, one_hot(labels, k)), _STEPS)
    (weights, (own,)), cost = end.params, model.n_parameters(k, d) - end.score
    sizes = own.covariances.diagonal(0, 1, 2).mean(axis=1)[:, None, None]
    covariances = _WIDER * own.covariances + _ROUNDER * sizes * np.eye(d)
    return cost, gaussian_mixture(weights, own.means, covariances).log_density(Block(at))


def find_dips(points: Array, seed: int, mapped: bool) -> tuple[Dips, int]:
    """For complete rows in comparable units. Also returns how many modes the clear dips part."""
    # On a line, any chance gap breaks the ridge. So larger components are tried too, and only the
    # best mixtures by AIC are kept. Further axes would only add to their parameters.
    variances = np.linalg.eigvalsh(np.atleast_2d(np.cov(points.T)))
    line = bool(variances[:-1].sum() <= _OFF_A_LINE * variances.sum())
    points = principal(points, 2) if line else points
    (n, d), ends, weights = points.shape, neighbour_graph(points), np.ones(len(points))
    block, view = by_columns(Block(points)), View(points, weights)
    at, floor = np.vstack([points, points[ends].mean(axis=0)]), find_floor(block).variances
    most, fewest = n ** np.array([1 / 2, 1 / 3 if line else 1 / 2]) / _ROWS_EACH
    counts = np.geomspace(most, fewest, _MIXTURES[d > 3])

    def estimate(turn: int) -> tuple[float, Array]:
        k = int(np.clip(counts[turn], 1, min(n, 160)))
        labels = view.kmeans(k, np.random.default_rng([seed, turn]), 5, trials=2)
        return _log_density(block, floor, np.unique(labels, return_inverse=True)[1], at)

    found = threads.run(estimate, range(len(counts)))
    found = sorted(found, key=lambda own: own[0])[:_KEPT] if line else found
    logs = np.logaddexp.reduce([own for _, own in found])
    # An edge is as high as its ends and its middle.
    dips = Dips.of(logs[:n], weights, ends, np.minimum(logs[ends].min(axis=0), logs[n:]))
    return _by_size(dips) if mapped else _by_width(dips, points)


def _by_width(dips: Dips, points: Array) -> tuple[Dips, int]:
    """Clear dips come first. Among them and among the rest, a wide gap by a large mode leads."""
    # Chance makes deeper dips in more columns. A thin curve has small breaks, which do not count
    # beside far deeper dips.
    least = CLEAR_DIP * (1 + 0.1 * np.clip(points.shape[1] - 3, 0, 7))
    clear = dips.depths > max(least, _SHARE_OF_DEEPEST * dips.depths[0])
    widths = np.linalg.norm(np.subtract(*points[dips.ends]), axis=1)
    merits = dips.depths * np.sqrt(widths * np.sqrt(dips.sizes))
    order = np.lexsort((-merits, dips.depths < FAINT_DIP, ~clear))
    return dips.reordered(order), 1 + int(clear.sum())


def _by_size(dips: Dips) -> tuple[Dips, int]:
    """A map's gaps have no true width, and it sets small variants of a group apart."""
    dips = dips.reordered(np.lexsort((-dips.depths * dips.sizes, dips.depths < CLEAR_DIP)))
    counts = np.arange(2, len(dips.heights) + 1)
    large = dips.depths * dips.sizes * counts / counts[-1] > _MAPPED_DIP
    return dips, int(counts[large & (dips.depths > CLEAR_DIP)].max(initial=1))

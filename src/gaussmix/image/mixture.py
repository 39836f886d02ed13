"""Mixtures on pixels: the part that weighs position against colour, and their search."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.fitting.em import Climb
from gaussmix.fitting.result import SingularFit
from gaussmix.fitting.search import Search
from gaussmix.fitting.starts import Starts
from gaussmix.fitting.view import View, one_hot
from gaussmix.model import passes
from gaussmix.model.floor import find_floor
from gaussmix.model.model import Model, Params
from gaussmix.model.parts.elliptical import Ellipsoids
from gaussmix.model.parts.gaussian import Gaussian
from gaussmix.model.parts.structures import as_matrices
from gaussmix.model.stats import Components

PixelModel = Model[Ellipsoids]
PixelParams = Params[Ellipsoids]
PixelClimb = Climb[PixelParams]


@dataclass(frozen=True)
class Placed(Gaussian):
    """Gaussians with the density p(colour | place) p(place) ** position.

    The place is the last `axes` columns. Rescaling them would change nothing, since a covariance
    absorbs any scale; a power does what a weight should, and leaves the M-step as it is.
    """

    axes: int = 2
    position: float = 1.0

    def components(self, params: Ellipsoids, log_weights: Array) -> Components:
        if self.position in (0.0, 1.0):
            return passes.gaussians(params.means, params.covariances, log_weights)
        covariances, place = as_matrices(params.covariances), slice(-self.axes, None)
        cross, own = covariances[:, :, place], covariances[:, place, place]
        narrowed = covariances + (1 / self.position - 1) * cross @ np.linalg.solve(own, cross.mT)
        if params.covariances.ndim == 2:
            narrowed = narrowed.diagonal(0, 1, 2)
        mix = passes.gaussians(params.means, narrowed, log_weights)
        return replace(mix, bias=mix.bias - (self.position - 1) / 2 * np.linalg.slogdet(own)[1])


def spread(block: Block) -> Array:
    """Each column's variance."""
    share = block.counts / block.counts.sum()
    return share @ np.square(block.rows - share @ block.rows)


def colour_floor(block: Block) -> Array:
    """The least variances, such that a saturated or blank area is not worth a spike."""
    return np.maximum(find_floor(block).variances, 1e-5 * spread(block))


def spherical(block: Block, k: int, code: str, least: float = 1e-6) -> PixelModel:
    """A model of round components, whose variances are at least this share of the rows'."""
    least = max(least * spread(block).mean(), 1e-300)
    return Model(k, (Gaussian(code, floor=np.full((2, block.rows.shape[1]), least)),))


def partitions(
    block: Block, k: int, count: int, rng: np.random.Generator, scale: Array | float = 1.0
) -> Iterator[Array]:
    """k-means partitions. Every other one ignores the weights, and so finds small objects."""
    rows = (block.rows - block.rows.mean(axis=0)) * scale
    # Rounding keeps a change of units from breaking ties between distances differently.
    rows = np.round(rows / max(np.abs(rows).max(), 1e-300), 9)
    views = View(rows, block.counts), View(rows, np.ones(len(block)))
    return (one_hot(views[turn % 2].kmeans(k, rng, 10), k) for turn in range(count))


def _winner(search: Search[Ellipsoids]) -> PixelClimb:
    if not search.finished:
        raise SingularFit
    return search.finished[0]


def best_fit(
    model: PixelModel, block: Block, starts: Iterable[Array], rng: np.random.Generator, steps: int
) -> PixelClimb:
    """The winner of one race. Grey levels and flat colours have few optima."""
    search = Search(model, Starts(block), rng, steps)
    search.attempt(starts)
    return _winner(search)


def likeliest_fit(
    model: PixelModel, block: Block, starts: Iterator[Array], rng: np.random.Generator
) -> PixelClimb:
    """The winner of the whole search, by likelihood alone. A photograph has many optima.

    The penalty would distrust a component on the floor, but an even sky belongs there.
    """
    search = Search(model, Starts(block), rng, max_steps=100, given=starts)
    search.race.penalised = False
    search.explore(settle=False)
    return _winner(search)

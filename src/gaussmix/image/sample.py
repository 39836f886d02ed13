"""The pixels that a fit sees, and what their neighbours say they would be without noise."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.image.features import Features, pixels
from gaussmix.image.picture import Picture, Spots

_WINDOW, _CORE = 25, 7  # the least pixels in a neighbourhood, and in its middle
_SLIGHT = 0.02  # a neighbourhood's squared slope, against its own and the image's contrast


def draw(picture: Picture, size: int, rng: np.random.Generator) -> "PixelSample":
    """About `size` valid pixels, whose weights average 1.

    Half of the draws favour unusual colours, so that small objects are seen: the lightweight
    coreset of Bachem, Lucic and Krause (2018), drawn systematically.
    """
    valid = picture.mask
    cells = np.flatnonzero(valid)
    if len(cells) <= size:
        return PixelSample(picture, np.unravel_index(cells, picture.shape), np.ones(len(cells)))
    oddness = np.zeros(len(cells))
    for channel in np.moveaxis(picture.values, -1, 0):
        values = channel[valid].astype(np.float64)
        oddness += np.square(values - values.mean(), out=values)
    chances = (oddness / max(oddness.sum(), 1e-300) + 1 / len(cells)).cumsum()
    marks = (np.arange(size) + rng.random(size)) * (chances[-1] / size)
    drawn, repeats = np.unique(chances[:-1].searchsorted(marks), return_counts=True)
    weights = repeats / (chances[drawn] - np.where(drawn > 0, chances[drawn - 1], 0.0))
    spots = np.unravel_index(cells[drawn], picture.shape)
    return PixelSample(picture, spots, weights / weights.mean())


def _window(picture: Picture) -> tuple[Array, int]:
    """Offsets to the nearest pixels, nearest first, and how many of them make the middle."""
    offsets = np.array(list(product(*(range(-2, 3) if n > 1 else [0] for n in picture.shape))))
    distances = np.linalg.norm(offsets * picture.spacing, axis=1)
    order = distances.argsort(kind="stable")
    reach = distances[order][np.minimum([_WINDOW, _CORE], len(order)) - 1] * 1.001
    return offsets[order[distances[order] <= reach[0]]], int((distances <= reach[1]).sum())


def neighbours(picture: Picture, spots: Spots, offsets: Array) -> tuple[Spots, Array]:
    """Spots of shape (offsets, n), and which exist. One that does not is the pixel itself."""
    moved = [index + step[:, None] for index, step in zip(spots, offsets.T, strict=True)]
    inside = [(index >= 0) & (index < n) for index, n in zip(moved, picture.shape, strict=True)]
    real = np.logical_and.reduce(inside)
    if picture.valid is not None:
        real &= picture.valid[tuple(index * real for index in moved)]
    return tuple(np.where(real, *pair) for pair in zip(moved, spots, strict=True)), real


@dataclass
class PixelSample:
    picture: Picture
    spots: Spots
    weights: Array

    @cached_property
    def values(self) -> Array:
        return pixels(self.picture, self.spots)

    @property
    def grey(self) -> bool:
        return bool((self.values == self.values[:, :1]).all())

    def block(self, features: Features, values: Array | None = None) -> Block:
        """The pixels as rows, with their own values or these in their place."""
        values = self.values if values is None else values
        return Block(features.join(values, self.picture.places_of(self.spots)), self.weights)

    @cached_property
    def soft(self) -> Array:
        """Each pixel as the mean of the nearest few, which evens out fine texture."""
        offsets, core = _window(self.picture)
        spots, _ = neighbours(self.picture, self.spots, offsets[:core])
        return pixels(self.picture, spots).mean(axis=0, dtype=np.float64)

    @cached_property
    def _windows(self) -> tuple[Array, Array, Array, int]:
        """The values around each pixel, which of them exist, and `_window`."""
        offsets, core = _window(self.picture)
        spots, real = neighbours(self.picture, self.spots, offsets)
        return pixels(self.picture, spots).astype(np.float64), real, offsets, core

    def _variance(self, squares: Array) -> Array:
        """A channel's variance, robustly, from squares of shape (m, ..., channels)."""
        # The median of a chi-squared over its mean, by Wilson and Hilferty's approximation.
        return np.median(squares.mean(axis=-1), axis=0) / (1 - 2 / (9 * squares.shape[-1])) ** 3

    @cached_property
    def noise(self) -> float:
        """A channel's variance."""
        around, real, *_ = self._windows
        steps = (around[1:3] - around[0])[real[1:3]]
        return float(self._variance(np.square(steps))) / 2 if len(steps) else 0.0

    @cached_property
    def calm(self) -> Array:
        """Each pixel as the mean of its like neighbours (a sigma filter), which keeps edges."""
        around, real, offsets, core = self._windows
        centre = np.median(around[:core], axis=0)
        reach = 9 * self._variance(np.square(around[:core] - centre)).clip(self.noise)

        def near(colours: Array) -> tuple[Array, Array]:
            gaps = around - colours
            return real & (np.einsum("wnc,wnc->wn", gaps, gaps) <= reach * gaps.shape[-1]), gaps

        # The median erases a thin line along with hot pixels, but only the line has company.
        alike = near(around[0])[0]
        company = (alike[:core].sum(axis=0) > 2) & (alike.sum(axis=0) > 2 * offsets.max())
        line = company & (np.square(around[0] - centre).mean(axis=-1) > 2 * reach)
        centre[line] = around[0][line]
        for _ in range(2):
            alike, gaps = near(centre)
            centre = centre + np.einsum("wn,wnc->nc", alike, gaps) / alike.sum(0).clip(1)[:, None]
        return centre

    @property
    def calm_noise(self) -> float:
        """The variance that noise leaves in `calm`, summed over the channels."""
        return self.noise * self.picture.channels / len(self._windows[0])

    @cached_property
    def level(self) -> Array:
        """Which pixels lie on no edge: the slope around them is slight, or owed to noise."""
        around, real, offsets, _ = self._windows
        ramps = offsets[:, offsets.any(axis=0)]
        ramps = ramps / np.linalg.norm(ramps, axis=0)
        gaps = np.where(real[..., None], around - self.calm, 0.0)
        slopes = np.square(np.einsum("wa,wnc->nac", ramps, gaps)).sum(axis=(1, 2))
        terms = ramps.shape[1] * around.shape[-1]
        by_chance = self.noise * (terms + 2 * np.sqrt(2 * terms))
        contrast = np.square(self.calm - np.median(self.calm, axis=0)).sum(axis=1)
        return slopes <= by_chance + _SLIGHT * (self.calm.var(axis=0).sum() + 2 * contrast)

    @property
    def level_share(self) -> float:
        return float(np.average(self.level, weights=self.weights))

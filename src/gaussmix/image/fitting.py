"""Fitting a mixture to a picture: a search on a sample, then EM under the spatial prior."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
from scipy import ndimage

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.data.sample import merge_duplicates
from gaussmix.fitting.em import Stop, climb
from gaussmix.image import mixture
from gaussmix.image.count import SEARCH_PIXELS, Colours
from gaussmix.image.features import Features
from gaussmix.image.labelling import Labeller, PixelEvidence, codes, couplings, levels
from gaussmix.image.mixture import PixelClimb, PixelModel, PixelParams, Placed, partitions, spread
from gaussmix.image.picture import Picture
from gaussmix.image.sample import PixelSample, draw, neighbours
from gaussmix.image.scribbles import Pins
from gaussmix.model.model import Model
from gaussmix.model.parts.gaussian import Gaussian
from gaussmix.model.parts.structures import Structure, structure

_SCENE_PIXELS, _FIT_PIXELS = 16_000, 60_000
_STARTS, _ROUNDS = 8, 5
# No segment is narrower than this: shade changes a surface's lightness more than its hue.
_LEAST_LAB = np.array([5.0, 1.0, 1.0])
_LEAST_EXTENT = 0.02  # of the image's side
_LEVEL = 0.7  # the share of pixels on no edge, past which spreads are not owed to blends
_FREER = 1.0  # the nats a pixel by which free variances must beat a shared one
_LOST = 0.05  # and the share of the objects that the shared one must lose
_INLAND = 3  # a pixel counts toward a mean by this power of its neighbours' agreement
_REACH = 2.0  # for k-means, the image's side counts as this many deviations of its colours


def histogram(picture: Picture) -> Block:
    """The distinct values of a coded picture, with their counts."""
    values = levels(picture.values.dtype)
    counts = np.zeros(len(values))
    for region in picture.chunks():
        part = picture.part(region)
        own = codes(part).ravel() if part.valid is None else codes(part)[part.valid]
        counts += np.bincount(own, minlength=len(values))
    return Block(values[counts > 0, None].astype(np.float64), counts[counts > 0])


def _tamed(block: Block, calm: Block) -> Block:
    """Rows held near the denoised colours' range: a few hot pixels would swamp a variance."""
    low, high = calm.rows.min(axis=0), calm.rows.max(axis=0)
    reach = 2 * (high - low)
    return Block(block.rows.clip(low - reach, high + reach), block.weights)


@dataclass
class Fitter:
    """One fit. `picture` may be a thinned copy of the caller's."""

    picture: Picture
    features: Features
    structure: Structure
    k: int
    rng: np.random.Generator
    pins: Pins | None = None
    drawing: bool = False  # whether there are just k colours, and so no noise
    may_free: bool = False  # whether grey segments may each get a variance, in place of one
    ordered: bool = False  # whether they did
    _least: float = 0.0  # and then a floor, which puts the border halfway to the dimmest object

    @cached_property
    def _many(self) -> PixelSample:
        size = max(_FIT_PIXELS // max(self.picture.channels // 8, 1), SEARCH_PIXELS)
        return draw(self.picture, size, self.rng)

    def _pinned(self, block: Block) -> Block:
        return block if self.pins is None else self.pins.added_to(block)

    def _model(self, block: Block) -> PixelModel:
        width = self.features.colour_columns(self.picture.channels)
        colours = block.with_columns(np.arange(width))
        floor = np.full((2, block.rows.shape[1]), _LEAST_EXTENT**2)
        if self.features.space == "lab":
            floor[:, :width] = _LEAST_LAB**2
        elif self.drawing:
            floor[:, :width] = 1e-10 * spread(colours).max() + 1e-300
        else:
            floor[:, :width] = mixture.colour_floor(colours)
            floor = floor.clip(self._least)
        if self.features.position in (0.0, 1.0):
            return Model(self.k, (Gaussian(self.structure.code, floor=floor),))
        axes, position = len(self.picture.shape), self.features.position
        part = Placed(self.structure.code, floor=floor, axes=axes, position=position)
        return Model(self.k, (part,))

    def _scale(self, block: Block) -> Array:
        """Units in which position is as far-reaching as its weight says."""
        scale, width = np.ones(block.rows.shape[1]), len(self.picture.shape)
        if self.features.position:
            sides = self.picture.spacing * self.picture.shape
            variance = spread(block)[:-width].sum() * self.features.position
            scale[-width:] = _REACH * np.sqrt(variance) * sides / np.median(sides)
        return scale

    def search(self, block: Block) -> tuple[PixelModel, PixelClimb]:
        model, block = self._model(block), self._pinned(block)
        starts = partitions(block, self.k, _STARTS, self.rng, self._scale(block))
        if self.ordered:  # a narrow segment beside a wide one stands out on a log scale
            logs = np.arcsinh(100 * (block.rows - np.median(block.rows)) / np.ptp(block.rows))
            more = partitions(Block(logs, block.weights), self.k, _STARTS, self.rng)
            starts = chain(starts, more)
        if self.pins is not None:
            starts = map(self.pins.agreeing, starts)
            if len(np.unique(self.pins.labels)) == self.k:
                unknown = np.zeros((len(block) - len(self.pins.rows), self.k))
                starts = chain([np.vstack([unknown, self.pins.shares])], starts)
        elif self.features.space == "lab":
            return model, mixture.likeliest_fit(model, block, starts, self.rng)
        return model, mixture.best_fit(model, block, starts, self.rng, 100)

    def plain(self, few: Block, every: Block | None = None) -> PixelClimb:
        """The mixture of greatest likelihood: searched for on `few` rows, finished on `every`."""
        model, fit = self.search(few)
        block = self._pinned(self._many.block(self.features) if every is None else every)
        tolerance = 1e-3 + 1e-8 * block.counts.sum() if len(block) <= SEARCH_PIXELS else 0.2
        finished = climb(model, block, fit.params, Stop(500, tolerance))
        early, trace = fit.trace / self._pinned(few).total, finished.trace / block.total
        trace = np.r_[early[:-1] + trace[0] - early[-1], trace]  # the search's steps come first
        return replace(finished, trace=trace)

    def spatial(self, colours: Colours, smoothing: float, workers: int) -> PixelClimb:
        """The mixture under the Potts prior, by mean-field EM (Celeux, Forbes and Peyrard 2003)."""
        few, many = colours.sample.block(self.features), self._many.block(self.features)
        # Noise hides the peaks that denoised colours show, unless those are single pixels.
        calm = colours.sample.block(self.features, colours.sample.calm)
        blank = spread(colours.block).sum() < 1.5 * colours.sample.calm_noise
        if blank or self.drawing or len(merge_duplicates(calm)) < self.k:
            calm = few
        few, many = _tamed(few, calm), _tamed(many, calm)
        (denoised, fit), searched = self.search(calm), calm
        if self.may_free and self.k > 1 and colours.sample.level_share > _LEVEL:
            inland = calm[colours.sample.level]
            free = replace(self, structure=structure("full"), ordered=True)
            freer, other = free.search(inland)
            gain = (other.objective - self.search(inland)[1].objective) / inland.total
            if gain > _FREER and (dimmest := self._dimmest_lost(other.params, fit.params)):
                self.structure, self.ordered, self._least = free.structure, True, (dimmest / 7) ** 2
                denoised, fit, searched = freer, other, inland
        model, shares = self._model(few), denoised.responsibilities(fit.params, self._pinned(calm))
        params = model.start(self._pinned(few), shares)
        for _ in range(_ROUNDS):
            evidence = PixelEvidence(self.picture, self.features, params, smoothing, self.ordered)
            labeller = Labeller(self.picture, evidence, smoothing, workers)
            _, shares = labeller.in_slabs(labelled=False)
            params = self._improve(model, self._pinned(many), params, shares)
        return replace(fit, params=params, trace=fit.trace / self._pinned(searched).total)

    def _dimmest_lost(self, free: PixelParams, shared: PixelParams) -> float:
        """How far the dimmest objects stand from the background, if a shared variance loses them.

        Each pixel goes by the peak near it, so that a bright object's blurred skirt is no loss.
        """
        ground = free.gate.argmax()
        grey = self.features.rows(self.picture).reshape(self.picture.shape)
        level, noise = free.means[ground, 0], np.sqrt(free.parts[0].covariances[ground].item())
        heights = np.abs(np.nan_to_num(ndimage.median_filter(grey, 3) - level))
        heights *= self.picture.mask
        peaks = ndimage.maximum_filter(heights, 15)[heights > 5 * noise]
        border = np.sort(np.abs(shared.means[:, 0] - level))[1] / 2
        dimmest = np.quantile(peaks, _LOST) if len(peaks) else border
        return float(dimmest * (dimmest < border))

    def scenic(self, sample: PixelSample) -> PixelClimb:
        """The mixture of local mean colours, which keeps a textured object in one segment."""
        many = draw(self.picture, _SCENE_PIXELS, self.rng)
        few, every = (own.block(self.features, own.soft) for own in (sample, many))
        return self.plain(few, every)

    @cached_property
    def _sides(self) -> tuple[Array, Array]:
        """The cells next to each sampled pixel, and each one's share of the pull on it."""
        steps = np.eye(len(self.picture.shape), dtype=int)
        spots, _ = neighbours(self.picture, self._many.spots, np.vstack([steps, -steps]))
        pulls = np.tile(couplings(self.picture, 1 / 6), 2)
        return np.ravel_multi_index(spots, self.picture.shape), pulls

    def _improve(
        self, model: PixelModel, block: Block, params: PixelParams, posteriors: Array
    ) -> PixelParams:
        """An M-step whose means come from segments' interiors.

        A pixel on a border blends two colours, and would draw their means together.
        """
        cells, pulls = self._sides
        shares = np.moveaxis(posteriors, 0, -1)[self._many.spots].astype(np.float64)
        around = np.einsum("ksn,s->nk", posteriors.reshape(self.k, -1).take(cells, axis=1), pulls)
        inner = shares * (around**_INLAND + 1e-3)
        if self.pins is not None:
            shares, inner = (np.vstack([own, self.pins.shares]) for own in (shares, inner))
        if (block.counts @ shares).min() < 1e-3:  # a segment has gone; keep its colour
            return params
        weighted = inner.T * block.counts
        means = weighted @ block.rows / weighted.sum(axis=1, keepdims=True)
        gate, (own,) = model.start(block, shares)
        return PixelParams(gate, (own._replace(means=means),))

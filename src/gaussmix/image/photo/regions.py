"""`Regions`: what a photograph's segments look like, where they lie, and each pixel's evidence."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax

from gaussmix.checks import Array
from gaussmix.image.marks import Marks
from gaussmix.image.photo import cutting
from gaussmix.image.photo.codebook import Codebook, fit_codebook, information, log_weights
from gaussmix.image.photo.joining import joins
from gaussmix.image.photo.miniature import Miniature, blurred, lab_planes
from gaussmix.image.photo.superpixels import Superpixels
from gaussmix.image.picture import Picture, Region
from gaussmix.model.state import State

_COLOURS, _TEXTURES = 24, 8  # components in the codebooks
# Their least deviations. Broad components make regions depend less on the seed; a cut needs fine.
_LEAST_LAB, _LEAST_TEXTURE = np.array([6.0, 3.0, 3.0]), np.full(4, 0.3)
_TEXTURE_SAY = 0.5  # against colour
_TO_JOIN, _TO_CUT = 400, 2500  # superpixels
_PLACES = 16  # a segment's place is its share of each square in a grid with this many a side
_DEAR = 0.02  # with no count given, joining stops before it costs this much
_FINER = 3  # a model labels this many regions for each of its segments
_SURENESS = 4.0  # a region's cells are not independent; together they count as this many
# At a pixel, the powers of its colour's density and of the regions about it, and their reach.
_COLOUR_SAY, _REGION_SAY, _REACH = 0.5, 2.0, 1.5


def _squares(small: Miniature) -> Array:
    """Each cell's square in the grid of places."""
    rows, columns = (own * _PLACES // n for own, n in zip(small.centres, small.whole, strict=True))
    return (rows[:, None] * _PLACES + columns).ravel()


@dataclass(frozen=True)
class Codebooks:
    colours: Codebook
    textures: Codebook

    @staticmethod
    def fit(
        small: Miniature, marks: Marks | None, rng: np.random.Generator
    ) -> tuple["Codebooks", Array]:
        """The codebooks, and the colours' log-likelihood at each step."""
        weights = small.areas.ravel() / small.areas.sum()
        strokes = [] if marks is None else [small.shares(own) for own in marks.strokes()]
        for own in strokes:  # even a small object needs components of its own
            weights = weights + own.ravel() / (len(strokes) * own.sum() + 1e-9)
        least = _LEAST_LAB if marks is None else _LEAST_LAB / 2
        colours, trace = fit_codebook(small.colours, weights, _COLOURS, least, rng)
        textures, _ = fit_codebook(small.textures, weights, _TEXTURES, _LEAST_TEXTURE, rng)
        return Codebooks(colours, textures), trace


@dataclass(frozen=True)
class Photograph:
    """A miniature, as a pair of codebooks sees it."""

    small: Miniature
    codebooks: Codebooks

    @cached_property
    def colours(self) -> Array:
        """Each cell's posteriors."""
        return self.codebooks.colours.posteriors(self.small.colours)

    @cached_property
    def textures(self) -> Array:
        return self.codebooks.textures.posteriors(self.small.textures)

    @cached_property
    def _tree(self) -> tuple[Superpixels, list[tuple[Array, float]]]:
        pieces = Superpixels(self.small, _TO_JOIN)
        counts = np.hstack(
            [pieces.totals(self.colours), _TEXTURE_SAY * pieces.totals(self.textures)]
        )
        return pieces, list(joins(pieces, counts, self.colours))[::-1]

    def joined(self, k: int) -> Array:
        """Each cell's region, of k or else as many as there are superpixels."""
        pieces, levels = self._tree
        return np.unique(levels[min(k, len(levels)) - 1][0], return_inverse=True)[1][pieces.labels]

    def count(self, most: int) -> int:
        """How many regions are left when the next join would be a dear one."""
        dear = [k for k, (_, cost) in enumerate(self._tree[1][: most - 1], 2) if cost > _DEAR]
        return max(dear, default=2)

    def cut(self, marks: Marks, k: int) -> Array:
        """Each cell's label."""
        pieces = Superpixels(self.small, _TO_CUT)
        graph, pins = cutting.Graph(pieces), np.zeros((pieces.count, k))
        for label, own in enumerate(marks.strokes()):
            pins[:, label] = np.bincount(pieces.labels.ravel(), self.small.shares(own).ravel())
        counts = pieces.totals(self.colours)
        if marks.box is None:
            nearness = cutting.near_strokes(graph, pins)
            return cutting.cut_out(graph, counts, pins, nearness)[pieces.labels]
        outside = pieces.means(self.small.shares(marks.outside).reshape(-1, 1))[:, 0] > 0.5
        pins[outside, 0] += 1
        nearness = cutting.within_box(graph, marks.box, outside)
        if pins[:, 1].any():
            nearness += cutting.near_strokes(graph, pins) / 2
        return cutting.cut_box(graph, counts, pins, nearness, outside)[pieces.labels]

    def layout(self) -> float:
        """The mutual information, in nats, between a colour and its ninth of the picture."""
        rows, columns = (np.arange(side) * 3 // side for side in self.small.shape)
        joint = self.totals(3 * rows[:, None] + columns, 9, self.colours) + 1e-9
        return information(joint / joint.sum())

    def totals(self, labels: Array, k: int, rows: Array) -> Array:
        """Each label's sum over its valid area, from a row for each cell."""
        return ((labels.ravel() == np.arange(k)[:, None]) * self.small.areas.ravel()) @ rows

    def places(self, labels: Array, k: int) -> Array:
        """Each label's area in each square of the grid."""
        bins = labels.ravel() * _PLACES**2 + _squares(self.small)
        return np.bincount(bins, self.small.areas.ravel(), k * _PLACES**2).reshape(k, -1)


@dataclass(frozen=True)
class Regions:
    """A row for each segment: its counts of each colour and texture, and its area in each place."""

    codebooks: Codebooks
    colours: Array
    textures: Array
    places: Array

    @staticmethod
    def of(photo: Photograph, labels: Array, k: int) -> "Regions":
        counts = (photo.totals(labels, k, own) for own in (photo.colours, photo.textures))
        return Regions(photo.codebooks, next(counts), next(counts), photo.places(labels, k))

    def posteriors(self, photo: Photograph) -> Array:
        """(K, rows, columns): the chance that each cell's region belongs to each segment."""
        regions = photo.joined(_FINER * len(self.colours))
        own = Regions.of(photo, regions, regions.max() + 1)
        present = self.places / (self.places.sum(axis=0) + 1e-9)
        scores = own.colours @ log_weights(self.colours).T
        scores += _TEXTURE_SAY * own.textures @ log_weights(self.textures).T
        scores += own.places @ np.log(present + 0.1).T
        scores /= own.colours.sum(axis=1, keepdims=True) + 1e-9
        return softmax(_SURENESS * scores, axis=1).T[:, regions]

    def to_state(self) -> dict[str, Any]:
        return {
            "colour_codebook": asdict(self.codebooks.colours),
            "texture_codebook": asdict(self.codebooks.textures),
            "colours": self.colours,
            "textures": self.textures,
            "places": self.places,
        }

    @staticmethod
    def restore(state: State, k: int) -> "Regions":
        colours = Codebook.restore(state.group("colour_codebook"), len(_LEAST_LAB))
        textures = Codebook.restore(state.group("texture_codebook"), len(_LEAST_TEXTURE))
        widths = {"colours": len(colours), "textures": len(textures), "places": _PLACES**2}
        counts = [state.array(name, k, width) for name, width in widths.items()]
        if min(own.min() for own in counts) < 0 or max(own.max() for own in counts) > 1e12:
            raise ValueError("a region's counts are out of range")
        return Regions(Codebooks(colours, textures), *counts)


class RegionEvidence:
    """A pixel belongs to a region near it, and within reach of a border its colour says which."""

    def __init__(self, model: Regions, posteriors: Array, small: Miniature, white: float) -> None:
        self.k, self._small, self._white = len(posteriors), small, white
        self._codebook = model.codebooks.colours
        self._ratios = np.exp(log_weights(model.colours)) / (self._codebook.weights + 1e-3)
        self._near = blurred(posteriors.astype(np.float32), _REACH)

    def __call__(self, part: Picture, region: Region) -> Array:
        odds = _REGION_SAY * np.log(self._small.enlarged(self._near, region) + np.float32(0.02))
        colours = self._codebook.posteriors(lab_planes(part, self._white).reshape(3, -1).T)
        return odds + _COLOUR_SAY * np.log(self._ratios @ colours.T).reshape(odds.shape)

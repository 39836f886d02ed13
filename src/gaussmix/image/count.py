"""How many segments a person would see.

BIC cannot say: with a pixel for a row, it pays for a component on every slight skew. This counts
the peaks of the denoised colours, and goes on past them while a segment adds a visible share.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.image.mixture import best_fit, partitions, spherical, spread
from gaussmix.image.picture import Picture
from gaussmix.image.sample import PixelSample, draw

MOST, SEARCH_PIXELS = 8, 4000
_WORTHWHILE = 0.08  # the share of the colours' variance that one more segment must explain
_FLAT = 0.01  # and the share that flat colours may leave, away from edges
_VALLEY = 0.5  # a valley's height, at most, against the lower of its peaks
_LEAST_ROWS, _LEAST_SHARE = 12, 5e-4  # in a peak


def _valley_between(block: Block, a: Array, b: Array) -> bool:
    """Whether rows thin out on the line from one centre to another."""
    along = (block.rows - a) @ (b - a) / max((b - a) @ (b - a), 1e-300)
    near = np.abs(along - np.array([0, 1, 0.3, 0.4, 0.5, 0.6, 0.7])[:, None]) < 0.125
    heights = near @ block.counts
    enough = near[:2].sum(axis=1).min() >= _LEAST_ROWS
    return bool(enough and heights[2:].min() < _VALLEY * heights[:2].min())


@dataclass
class Colours:
    """The clusters among a picture's denoised colours. Nothing is done until it is needed."""

    picture: Picture
    seed: int

    @cached_property
    def sample(self) -> PixelSample:
        return draw(self.picture, SEARCH_PIXELS, np.random.default_rng(self.seed))

    @cached_property
    def block(self) -> Block:
        return Block(np.asfortranarray(self.sample.calm), self.sample.weights)

    @cached_property
    def _inland(self) -> Block:
        """Without the pixels on edges, whose blends of two colours form peaks of their own."""
        level = self.sample.level
        return self.block[level] if level.mean() > 0.1 else self.block

    def distinct(self, k: int) -> bool:
        """Whether there are k colours with a valley between every two."""
        block, rng = self._inland, np.random.default_rng([self.seed, k])
        if len(block) < k * _LEAST_ROWS:
            return False
        model = spherical(block, k, "EII")
        fit = best_fit(model, block, partitions(block, k, 6, rng), rng, 40)
        labels = model.responsibilities(fit.params, block).argmax(axis=1)
        if np.bincount(labels, block.counts, k).min() < _LEAST_SHARE * block.counts.sum():
            return False
        centres = [np.median(block.rows[labels == c], axis=0) for c in range(k)]
        return all(
            _valley_between(block[(labels == a) | (labels == b)], centres[a], centres[b])
            for a, b in combinations(range(k), 2)
        )

    def _unexplained(self, block: Block, k: int) -> float:
        """The least variance that k-means leaves."""
        left = []
        for shares in partitions(block, k, 4, np.random.default_rng([self.seed, k])):
            groups = [block[own > 0] for own in shares.T if own.any()]
            left.append(sum(spread(group).sum() * group.counts.sum() for group in groups))
        return float(min(left) / block.counts.sum())

    def flat(self, k: int) -> bool:
        """Whether the image is areas of k distinct colours, with little else but noise."""
        allowed = _FLAT * spread(self.block).sum() + 3 * self.sample.calm_noise
        return self._unexplained(self._inland, k) < allowed and self.distinct(k)

    def count(self, most: int = MOST) -> int:
        levels = len(np.unique(self.sample.values, axis=0))
        if levels <= MOST and len(self.block) > 2 * levels:  # a drawing, with no noise
            return max(levels, 2)
        most = min(most, len(np.unique(self.block.rows, axis=0)))
        k = next((k for k in range(most, 2, -1) if self.distinct(k)), 2)
        total, left = spread(self.block).sum(), self._unexplained(self.block, k)
        while k < most and left > 2 * self.sample.calm_noise:
            after = self._unexplained(self.block, k + 1)
            if left - after < _WORTHWHILE * total:
                break
            k, left = k + 1, after
        return k

"""How scribbles steer a mixture of pixels."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.fitting.view import one_hot
from gaussmix.image.features import Features
from gaussmix.image.labelling import RULED_OUT
from gaussmix.image.picture import Picture

_ROWS = 300  # from each segment's scribbles
_SAY = 0.25  # all scribbles together, against the rest of the image: a few strokes must count


@dataclass(frozen=True)
class Pins:
    """Rows from the scribbles, which join every block that a fit sees."""

    rows: Array
    labels: Array
    k: int

    @staticmethod
    def of(scribbles: Array, picture: Picture, features: Features, k: int) -> "Pins":
        owned = (np.flatnonzero(scribbles == c) for c in range(k))
        cells = np.concatenate([own[:: len(own) // _ROWS + 1] for own in owned])
        spots = np.unravel_index(cells, picture.shape)
        return Pins(features.rows(picture, spots), scribbles[spots].astype(np.intp), k)

    @property
    def shares(self) -> Array:
        return one_hot(self.labels, self.k)

    def added_to(self, block: Block) -> Block:
        weights = 1 / np.bincount(self.labels)[self.labels]
        weights *= _SAY * block.counts.sum() / weights.sum()
        pinned = Block(self.rows, weights, RULED_OUT * (1 - self.shares))
        return Block.concat([replace(block, offsets=np.zeros((len(block), self.k))), pinned])

    def agreeing(self, shares: Array) -> Array:
        """A partition of a block with the pins added, renumbered to suit them."""
        free, pinned = np.split(shares, [len(shares) - len(self.rows)])
        order = linear_sum_assignment(self.shares.T @ pinned, maximize=True)[1]
        return np.vstack([free[:, order], self.shares])

"""Superpixels: small patches that end at edges, and the borders between them."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from skimage.segmentation import slic

from gaussmix.checks import Array
from gaussmix.image.photo.miniature import EDGE_UNITS, Miniature, blurred

_COMPACTNESS = 15.0  # the difference in Lab that counts as much as a superpixel's width


def _sides(plane: Array) -> tuple[Array, Array]:
    """The two cells of each pair of neighbours."""
    return (
        np.concatenate([plane[1:], plane[:, 1:]], axis=None),
        np.concatenate([plane[:-1], plane[:, :-1]], axis=None),
    )


class Superpixels:
    """SLIC superpixels (Achanta and others 2012) of a miniature.

    Border `b` lies between superpixels `first[b]` and `second[b]`, and is `lengths[b]` cells long.
    """

    def __init__(self, small: Miniature, count: int) -> None:
        """There are about `count` of them."""
        # Rounding keeps a change of bit depth from breaking ties differently.
        colours = np.moveaxis(blurred(small.lab * EDGE_UNITS, 0.6), 0, -1).round(1)
        self.small = small
        self.labels = slic(
            colours,
            min(count, small.areas.size),
            compactness=_COMPACTNESS / max(np.ptp(colours), 1e-3),  # it rescales colours to 0..1
            max_num_iter=3,
            convert2lab=False,
            min_size_factor=0.25,
            start_label=0,
        )
        self.count = int(self.labels.max()) + 1
        a, b = _sides(self.labels)
        self._crossing = a != b
        pairs = (np.minimum(a, b) * self.count + np.maximum(a, b))[self._crossing]
        pairs, self._borders, self.lengths = np.unique(
            pairs, return_inverse=True, return_counts=True
        )
        self.first, self.second = np.divmod(pairs, self.count)

    @cached_property
    def _members(self) -> csr_array:
        cells = self.labels.ravel(), np.arange(self.labels.size)
        return csr_array((self.small.areas.ravel(), cells))

    @cached_property
    def areas(self) -> Array:
        return self._members.sum(axis=1)

    def totals(self, rows: Array) -> Array:
        """Each superpixel's sum over its valid area, from a row for each cell."""
        return self._members @ rows

    def means(self, rows: Array) -> Array:
        return self.totals(rows) / (self.areas[:, None] + 1e-9)

    def along_borders(self, plane: Array) -> Array:
        """Each border's sum of a plane, from whichever side has more."""
        return np.bincount(
            self._borders, np.maximum(*_sides(plane))[self._crossing], len(self.first)
        )

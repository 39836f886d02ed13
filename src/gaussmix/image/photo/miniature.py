"""A photograph at the small size at which its regions are found."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from gaussmix.checks import Array
from gaussmix.image.features import to_lab
from gaussmix.image.picture import Picture, Region

_CELLS = 40_000  # about so many, whatever the size of the photograph
_BAND = 1 << 19  # pixels converted at once
# Shade changes a surface's lightness more than its hue, so hue counts for more at an edge.
EDGE_UNITS = np.array([1.0, 1.5, 1.5], np.float32)[:, None, None]


def lab_planes(picture: Picture, white: float) -> Array:
    """(3, height, width), for a colour or a grey picture. Invalid pixels are merely finite."""
    values = picture.values
    if picture.valid is not None:
        values = np.where(picture.valid[..., None], values, 0)
    rgb = np.broadcast_to(values, (*picture.shape, 3)).reshape(-1, 3)
    return to_lab(rgb, white).reshape(3, *picture.shape)


def blurred(planes: Array, width: float) -> Array:
    return ndimage.gaussian_filter(planes, width, axes=(-2, -1), truncate=3, mode="nearest")


def steepness(planes: Array) -> Array:
    """The length of the gradient of several planes together."""
    padded = np.pad(planes, [(0, 0), (1, 1), (1, 1)], "edge")
    down = padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1]
    across = padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]
    return (
        np.sqrt(np.einsum("cij,cij->ij", down, down) + np.einsum("cij,cij->ij", across, across)) / 2
    )


def _block_sums(planes: Array, size: int) -> Array:
    for axis in (-2, -1) if size > 1 else ():
        planes = np.add.reduceat(planes, np.arange(0, planes.shape[axis], size), axis, np.float64)
    return planes


@dataclass(frozen=True)
class Miniature:
    """Square cells of pixels, over a `window` of the photograph."""

    whole: tuple[int, ...]  # the photograph's shape
    window: Region
    size: int  # pixels along a cell's side
    lab: Array  # (3, rows, columns); a cell without valid pixels has its nearest neighbour's
    grain: Array  # the deviation of lightness within each cell
    areas: Array  # the share of each cell that is valid pixels

    @staticmethod
    def of(picture: Picture, white: float, window: Region) -> "Miniature":
        whole, picture = picture.shape, picture.part(window)
        height, width = picture.shape
        size = max(round(math.sqrt(height * width / _CELLS)), max(height, width) // _CELLS + 1)
        step, bands = size * max(_BAND // (size * width), 1), []
        for top in range(0, height, step):
            band = picture.part((slice(top, top + step), slice(None)))
            lab = lab_planes(band, white).clip(-1e3, 1e3)
            valid = band.mask
            bands.append(_block_sums(np.array([valid, *(lab * valid), lab[0] ** 2 * valid]), size))
        sums = np.concatenate(bands, axis=1)
        means = sums[1:] / np.maximum(sums[0], 1)
        if not sums[0].all():
            nearest = ndimage.distance_transform_edt(
                sums[0] == 0, return_distances=False, return_indices=True
            )
            means = means[:, *nearest]
        grain = np.sqrt((means[3] - means[0] ** 2).clip(0))
        return Miniature(
            whole, window, size, means[:3].astype(np.float32), grain, sums[0] / size**2
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.areas.shape

    @property
    def centres(self) -> list[Array]:
        """Along each axis, the pixel in the middle of each cell."""
        return [
            np.minimum(np.arange(side.start, side.stop, self.size) + self.size // 2, side.stop - 1)
            for side in self.window
        ]

    @property
    def colours(self) -> Array:
        """A row for each cell."""
        return self.lab.reshape(3, -1).T

    @cached_property
    def textures(self) -> Array:
        """A row for each cell: the log contrast about it, at three scales and in two directions."""
        lightness = self.lab[0]
        slopes = [ndimage.correlate1d(lightness, [-0.5, 0, 0.5], axis) for axis in (0, 1)]
        blobs = blurred(lightness, 1.0) - blurred(lightness, 3.0)
        contrasts = blurred(np.abs(np.array([self.grain, *slopes, blobs], np.float32)), 1.5)
        return np.log(contrasts + 0.5).reshape(len(contrasts), -1).T

    def shares(self, marked: Array) -> Array:
        """The share of each cell that a mask of the whole photograph marks."""
        return _block_sums(marked[self.window], self.size) / self.size**2

    def enlarged(self, planes: Array, region: Region) -> Array:
        """Planes of cells at the pixels of a region, by linear interpolation."""
        for axis, (side, own) in enumerate(zip(region, self.window, strict=True), 1):
            places = (np.arange(side.start, side.stop) - own.start + 0.5) / self.size - 0.5
            below = np.floor(places).astype(np.intp)
            low, high = (planes.take(below + i, axis, mode="clip") for i in (0, 1))
            fractions = (places - below).astype(np.float32)
            planes = low + (high - low) * (fractions[:, None] if axis == 1 else fractions)
        return planes

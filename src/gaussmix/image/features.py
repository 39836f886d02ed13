"""What the mixture sees of a pixel: its intensity, channels or Lab colour, and its position."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import legendre

from gaussmix.checks import Array
from gaussmix.image.picture import Picture, Spots

SPACES = ("intensity", "rgb", "lab", "channels")
# Linear sRGB to XYZ, over the D65 white.
_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_XYZ /= _XYZ.sum(axis=1, keepdims=True)
_WHITES = (1.0, 255.0, 4095.0, 65535.0)


def _linear(encoded: Array) -> Array:
    curved = ((np.maximum(encoded, 0.04045) + 0.055) / 1.055) ** 2.4
    return np.where(encoded > 0.04045, curved, encoded / 12.92)


@cache
def _linear_table(white: float, levels: int) -> Array:
    return _linear(np.arange(levels) / white).astype(np.float32)


def to_lab(values: Array, white: float) -> Array:
    """CIE Lab, of shape (3, n), from sRGB of shape (n, 3). Values out of range are not clipped."""
    if values.dtype in (np.uint8, np.uint16):
        linear = _linear_table(white, 256**values.itemsize).take(values.T)
    else:
        linear = _linear(values.T / np.float64(white)).clip(-1e30, 1e30).astype(np.float32)
    xyz = np.einsum("ij,jn->in", _XYZ.astype(np.float32), linear)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116)
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def white_level(values: Array) -> float:
    """The value of full white: that of a usual range if these values suit one."""
    if values.dtype == np.uint8 and values.max() > 1:
        return 255.0
    top = float(np.quantile(values, 0.999))  # noise may pass white
    usual = [white for white in _WHITES if 0.04 * white < top < 1.5 * white]
    return usual[0] if usual else top if top > 0 else 1.0


def intensity(values: Array) -> Array:
    """One brightness for each pixel: Rec. 709 luma of three channels, or else their mean."""
    if values.shape[-1] != 3:
        return values.mean(axis=-1, dtype=np.float64)
    red, green, blue = np.moveaxis(values, -1, 0).astype(np.float64)
    return green + 0.2126 * (red - green) + 0.0722 * (blue - green)  # exact for grey


def gain(shading: Array, places: list[Array]) -> Array:
    """The bias field at some places: the exponential of a Legendre series."""
    series = shading.reshape(*shading.shape, *[1] * places[0].ndim)
    for along in places:
        series = legendre.legval(2 * along - 1, series, tensor=False)
    return np.exp(series.clip(-5, 5))


def pixels(picture: Picture, spots: Spots | None = None) -> Array:
    """The values at some spots, or everywhere, with any bias field divided out."""
    values = picture.values if spots is None else picture.values[spots]
    if picture.shading is None:
        return values
    return values / gain(picture.shading, picture.places_of(spots or picture.everywhere))[..., None]


@dataclass(frozen=True)
class Features:
    space: str
    position: float = 0.0  # its weight against colour; 0 leaves it out
    white: float = 1.0  # for Lab

    def colours(self, values: Array) -> Array:
        """Rows of shape (n, colour columns), from values of shape (n, channels)."""
        if self.space == "lab":
            return to_lab(values, self.white).T
        return intensity(values)[:, None] if self.space == "intensity" else values

    def colour_columns(self, channels: int) -> int:
        return 1 if self.space == "intensity" else channels

    def brightness(self, colours: Array) -> Array:
        return colours[:, 0] if self.space == "lab" else intensity(colours)

    def rows(self, picture: Picture, spots: Spots | None = None) -> Array:
        """A row for each spot, or for every pixel. Those of invalid pixels are merely finite."""
        values = pixels(picture, spots)
        if spots is None and picture.valid is not None and values.dtype.kind == "f":
            values = np.where(picture.valid[..., None], values, 0)
        return self.join(values, picture.places_of(spots or picture.everywhere))

    def join(self, values: Array, places: list[Array]) -> Array:
        """Rows from values of shape (..., channels) and their places."""
        width, places = self.colour_columns(values.shape[-1]), places if self.position else []
        columns = np.empty((width + len(places), *values.shape[:-1]))
        flat = columns.reshape(len(columns), -1)
        flat[:width] = self.colours(values.reshape(-1, values.shape[-1])).T
        for column, along in zip(columns[width:], places, strict=True):
            column[...] = along
        return flat.T

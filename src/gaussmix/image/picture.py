"""A caller's image or volume in one form: checked, with its channels last."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from gaussmix.checks import Array, check_shape
from gaussmix.limits import IMAGE_CHANNELS, IMAGE_PIXELS, IMAGE_VALUES

Region = tuple[slice, ...]
Spots = tuple[Array, ...]  # indices on each axis, which broadcast together
_NO_DATA = 1e38  # rasters mark a gap with the largest float, as well as with NaN
_CHUNK = 1 << 18  # values handled at once


@dataclass(frozen=True)
class Picture:
    """An image, or some of its rows, columns and slices."""

    values: Array  # (*shape, channels)
    valid: Array | None  # (*shape,); None if every pixel counts
    spacing: Array  # (ndim,)
    places: tuple[Array, ...]  # along each axis, from 0 to 1 across the whole image
    shading: Array | None = None  # coefficients of a bias field, which `features` divides out
    thickness: Array | None = None  # of each slice, over their mean, if they are uneven

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[:-1]

    @property
    def channels(self) -> int:
        return self.values.shape[-1]

    @property
    def everywhere(self) -> Spots:
        return np.ix_(*map(np.arange, self.shape))

    @property
    def mask(self) -> Array:
        """`valid`, as an array even if every pixel counts."""
        return np.ones(self.shape, bool) if self.valid is None else self.valid

    @property
    def coded(self) -> bool:
        """Whether a pixel is one small integer, so that a table can stand for the image."""
        kind = self.values.dtype
        return self.channels == 1 and kind.kind in "iu" and kind.itemsize <= 2

    def places_of(self, spots: Spots) -> list[Array]:
        return [along[index] for along, index in zip(self.places, spots, strict=True)]

    def part(self, region: Any) -> "Picture":
        """A `Region`, or the lattice of an `np.ix_`."""
        valid = None if self.valid is None else self.valid[region]
        places = tuple(along[i].ravel() for along, i in zip(self.places, region, strict=True))
        return replace(self, values=self.values[region], valid=valid, places=places)

    def bounds(self) -> Region:
        """The smallest box that holds every valid pixel."""
        if self.valid is None:
            return tuple(slice(0, n) for n in self.shape)
        axes = range(len(self.shape))
        used = [np.flatnonzero(self.valid.any(axis=tuple(set(axes) - {a}))) for a in axes]
        return tuple(slice(index[0], index[-1] + 1) for index in used)

    def chunks(self, width: int = 1) -> Iterator[Region]:
        """Boxes that tile the picture, for work that holds `width` numbers a pixel."""
        return chunks(self.shape, max(width, self.channels))

    def thinned(self, most: int, rng: np.random.Generator) -> "Picture":
        """About `most` pixels, on a lattice that is jittered so as to miss no regular pattern."""
        whole = self.part(self.bounds())
        kept, counts = whole.two_unlike(), np.array(whole.shape)
        if counts.prod() <= most:
            return whole
        while counts.prod() > most:
            finest = np.argmax(np.where(counts > 8, counts / whole.shape / self.spacing, 0))
            counts[finest] *= 0.9
        lattice = []
        for n, count, own in zip(whole.shape, counts, zip(*kept, strict=True), strict=True):
            edges = np.linspace(0, n, count + 1).astype(int)
            lattice.append(np.union1d(rng.integers(edges[:-1], edges[1:]), own))
        spacing = self.spacing * whole.shape / counts
        return replace(whole.part(np.ix_(*lattice)), spacing=spacing)

    def two_unlike(self) -> list[tuple[Any, ...]]:
        """Two valid pixels that differ, or one if the picture has one colour."""
        first = np.unravel_index(0 if self.valid is None else self.valid.argmax(), self.shape)
        for region in self.chunks():
            unlike = (self.values[region] != self.values[first]).any(axis=-1)
            if self.valid is not None:
                unlike &= self.valid[region]
            if unlike.any():
                found = np.unravel_index(unlike.argmax(), unlike.shape)
                return [first, tuple(i + box.start for i, box in zip(found, region, strict=True))]
        return [first]


def chunks(shape: Sequence[int], width: int = 1) -> Iterator[Region]:
    """Boxes that tile a shape, each small enough to stay in cache with `width` values a cell."""
    step = max(_CHUNK // (width * math.prod(shape[1:])), 1)
    whole = len(shape) == 1 or step > 1
    rests = [tuple(slice(0, n) for n in shape[1:])] if whole else list(chunks(shape[1:], width))
    for start in range(0, shape[0], step):
        yield from ((slice(start, min(start + step, shape[0])), *rest) for rest in rests)


def size_text(shape: Sequence[int]) -> str:
    return " x ".join(map(str, shape))


def check_size(
    shape: Sequence[int], channels: int, name: str = "The image", most: int = IMAGE_PIXELS
) -> None:
    """Refuse an image past the limits. A reader calls this before it decodes."""
    pixels = math.prod(map(int, shape))
    for count, limit, what in [
        (pixels, most, "pixels"),
        (channels, IMAGE_CHANNELS, "channels"),
        (pixels * channels, IMAGE_VALUES, "values"),
    ]:
        if count > limit:
            raise ValueError(f"{name} has {count:,} {what}, and the limit is {limit:,}.")


def check_layer(name: str, layer: Any, shape: tuple[int, ...]) -> Array:
    """A mask or label image, which must have one number for each pixel."""
    array = np.asarray(layer)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"The {name} must be an array of numbers.")
    if array.shape != shape:
        raise ValueError(
            f"The {name} is {size_text(array.shape) or 'one number'}, but the image is "
            f"{size_text(shape)}."
        )
    return array


def _channels_last(array: Array, channel_axis: Any) -> Array:
    if isinstance(channel_axis, str) and channel_axis == "auto":
        coloured = array.ndim == 4 or (array.ndim == 3 and array.shape[-1] in (3, 4))
        channel_axis = -1 if coloured else None
    if channel_axis is None:
        return array[..., None]
    if not isinstance(channel_axis, Integral) or not -array.ndim <= int(channel_axis) < array.ndim:
        raise ValueError(f'channel_axis must be an axis, None or "auto"; got {channel_axis!r}.')
    return np.moveaxis(array, int(channel_axis), -1)


def _numbers(image: Any) -> Array:
    if getattr(image, "mode", None) in ("P", "PA", "CMYK", "YCbCr", "HSV", "LAB"):
        raise ValueError(f"Convert this Pillow image from mode {image.mode} to RGB first.")
    array = np.asarray(image)
    if array.dtype.kind not in "biuf":
        raise ValueError(
            "The image must be an array of real numbers; gaussmix.io.images.read_image reads files."
        )
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    return array.view(np.uint8) if array.dtype == bool else array


def _exclusions(image: Any, values: Array, channel_axis: Any) -> Iterator[Any]:
    if np.ma.is_masked(image):
        yield _channels_last(np.ma.getmaskarray(image), channel_axis).any(axis=-1)
    if values.dtype.kind == "f" and not (
        float(values.min()) > -_NO_DATA and float(values.max()) < _NO_DATA
    ):
        yield ~(np.abs(values) < np.float64(_NO_DATA)).all(axis=-1)


def check_picture(
    image: Any,
    mask: Any = None,
    channel_axis: Any = "auto",
    alpha: bool | None = None,
    spacing: Any = None,
) -> Picture:
    """The caller's arguments as a picture, without a copy of the pixels."""
    array = _numbers(image)
    if getattr(image, "mode", None) in ("RGBA", "RGBa", "LA", "La"):  # a Pillow image
        alpha, channel_axis = alpha is not False, -1
    values = _channels_last(array, channel_axis)
    shape = values.shape[:-1]
    if len(shape) not in (2, 3) or not values.size:
        raise ValueError(
            f"An image has 2 or 3 axes, and may have one more for channels; got {array.shape}."
        )
    check_size(shape, values.shape[-1])
    excluded = list(_exclusions(image, values, channel_axis))
    if alpha:
        if values.shape[-1] < 2:
            raise ValueError("alpha=True needs a channel for alpha; give channel_axis.")
        excluded.append(values[..., -1] == 0)
        values = values[..., :-1]
    if mask is not None:
        mask = check_layer("mask", mask, shape)
        excluded.append((mask == 0) | (mask != mask))
    valid = ~np.logical_or.reduce(excluded) if excluded else None
    if valid is not None and not valid.any():
        raise ValueError("No pixel is left to segment: all are masked out, transparent or NaN.")
    steps, thickness = np.ones(len(shape)), None
    if isinstance(spacing, tuple | list) and spacing and np.ndim(spacing[0]):
        thickness = check_shape("spacing", spacing[0], shape[:1])
        spacing, thickness = [thickness.mean(), *spacing[1:]], thickness / thickness.mean()
    if spacing is not None and (steps := check_shape("spacing", spacing, steps.shape)).min() <= 0:
        raise ValueError(f"spacing must be positive; got {spacing!r}.")
    places = tuple((np.arange(n) + 0.5) / n for n in shape)
    valid = None if valid is None or valid.all() else valid
    return Picture(values, valid, steps, places, thickness=thickness)

"""TIFF files: their axes, colours and spacing come from their tags."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from gaussmix.checks import Array
from gaussmix.io import imagej, tiff_scales
from gaussmix.io.image_file import (
    ImageFile,
    Refused,
    check_size,
    decoding,
    inverted,
    positive_steps,
)
from gaussmix.io.profiles import in_srgb
from gaussmix.limits import IMAGE_SLICES

_JPEG = (tifffile.COMPRESSION.OJPEG, tifffile.COMPRESSION.JPEG)
_OPACITY = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


def upright(pixels: Array, orientation: int) -> Array:
    """Undo an EXIF or TIFF orientation, on pixels of shape (..., rows, columns, channels)."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(-3, -2)
    flips = {2: [-2], 3: [-3, -2], 4: [-3], 6: [-2], 7: [-3, -2], 8: [-3]}
    return np.flip(pixels, tuple(flips.get(orientation, [])))


def _check_whole(path: Path, file: tifffile.TiffFile, planes: int) -> None:
    """Refuse a stack that names more planes than it has."""
    file.filehandle.seek(file.pages.next_page_offset or 0)
    chained = any(file.filehandle.read(file.tiff.offsetsize))  # the last page names one more
    if chained or (file.imagej_metadata or {}).get("images", 1) > planes:
        raise Refused(f"{path} is damaged or cut short: some of its pages are missing.")


def _stack(path: Path, file: tifffile.TiffFile, most: int) -> tuple[Array, str]:
    """The pixels as (slices, rows, columns, channels), and the letter of the slices' axis."""
    if len(file.pages) > IMAGE_SLICES:
        raise Refused(f"{path} has more than the limit of {IMAGE_SLICES:,} pages.")
    # Pages that were appended one by one are a series each. Smaller ones are previews.
    first = file.series[0]
    parts = [each for each in file.series if (each.shape, each.axes) == (first.shape, first.axes)]
    others = [each for each in file.series if each not in parts and not each.keyframe.is_reduced]
    if any(4 * each.size > first.size for each in others):
        raise Refused(f"{path} holds images of different sizes; save each as a file of its own.")
    axes, shape = "I" + first.axes, (len(parts), *first.shape)
    channels = [a for a, name in enumerate(axes) if name in "CS"]
    slices = [a for a, name in enumerate(axes) if name not in "CSYX"]
    long = [axes[a] for a in slices if shape[a] > 1]
    if len(long) > 1:
        raise Refused(
            f"{path} has the axes {''.join(long)}YX, and an image has at most three besides its "
            "channels; save each time point or position as a file of its own."
        )
    plane = [axes.index("Y"), axes.index("X")]
    depth, width = (math.prod(shape[a] for a in group) for group in (slices, channels))
    check_size(path, [depth, *(shape[a] for a in plane)], width, most)
    # An OME file lists its planes, and a missing one is None.
    whole = all(page is not None for page in first)
    _check_whole(path, file, math.prod(shape) // first.keyframe.size if whole else 0)
    pixels = first.asarray()[None] if len(parts) == 1 else np.array([p.asarray() for p in parts])
    pixels = pixels.reshape(shape).transpose(*slices, *plane, *channels)
    return pixels.reshape(depth, *(shape[a] for a in plane), width), "".join(long)


def _colours(
    path: Path, pixels: Array, page: Any, alpha: bool, profile: bytes | None
) -> tuple[Array, bool]:
    """The pixels with more for brighter, and whether they are red, green and blue."""
    own, rest = np.split(pixels, [pixels.shape[-1] - alpha], axis=-1)
    rgb = page.photometric == PHOTOMETRIC.RGB or (
        page.photometric == PHOTOMETRIC.YCBCR and page.compression in _JPEG
    )
    cmyk = page.photometric == PHOTOMETRIC.SEPARATED and own.shape[-1] == 4
    if (rgb or cmyk) and (shown := in_srgb(own, profile)) is not None:
        own = shown
    elif page.photometric == PHOTOMETRIC.PALETTE and own.shape[-1] == 1:
        palette = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        own = palette.astype(np.uint8)[own[..., 0].astype(np.uint16)]
        rest = (rest > 0).astype(np.uint8)
    elif page.photometric == PHOTOMETRIC.MINISWHITE:
        return np.concatenate([inverted(own, page.bitspersample), rest], axis=-1), False
    elif cmyk:
        white = 2**page.bitspersample - 1 if own.dtype.kind == "u" else 1
        light = (white - own[..., :3]) * (1 - own[..., 3:] / np.float32(white))
        own = (np.rint(light) if white > 1 else light).astype(own.dtype)
    elif rgb:
        return pixels, own.shape[-1] == 3
    elif page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED):
        return pixels, False
    else:
        name = getattr(page.photometric, "name", page.photometric)
        raise Refused(f"{path} holds its colours as {name}; save it as grey, RGB or CMYK.")
    return np.concatenate([own, rest], axis=-1), True


def _holds_measurements(file: tifffile.TiffFile, page: Any) -> bool:
    """Whether the stored values are what the writer meant, whatever shades its tags give them.

    ImageJ writes a palette, or white for zero, only to tint a measurement. tifffile marks every
    boolean array as white for zero, yet stores True as 1.
    """
    if file.is_imagej:
        return page.photometric in (PHOTOMETRIC.PALETTE, PHOTOMETRIC.MINISWHITE)
    from_array = file.is_shaped or file.is_ome or file.pages.first.software.startswith("tifffile")
    return from_array and page.bitspersample == 1 and page.photometric == PHOTOMETRIC.MINISWHITE


def _shown(path: Path, file: tifffile.TiffFile, pixels: Array, page: Any, srgb: bool) -> ImageFile:
    """Stored pixels of shape (..., rows, columns, channels), as a page's tags say to see them."""
    pixels, rgb = upright(pixels, page.tags.valueof("Orientation", 1)), False
    alpha = bool(page.extrasamples) and page.extrasamples[-1] in _OPACITY
    indices = pixels[..., 0] if page.photometric == PHOTOMETRIC.PALETTE else None
    if not _holds_measurements(file, page):
        pixels, rgb = _colours(path, pixels, page, alpha, page.iccprofile if srgb else None)
    return ImageFile(pixels, rgb, alpha, indices=indices, lossy=page.compression in _JPEG)


def read_tiff(path: Path, srgb: bool, calibrate: bool, most: int) -> ImageFile:
    """The whole file as one image or volume, of at most `most` pixels."""
    with decoding(path, "TIFF"), tifffile.TiffFile(path) as file:
        pixels, stacked = _stack(path, file, most)
        page, (steps, unit) = file.series[0].keyframe, tiff_scales.spacing(file)
        image = _shown(path, file, pixels if stacked else pixels[0], page, srgb)
        pixels = image.pixels
        if calibrate and not image.rgb:
            zero_is_white = page.photometric == PHOTOMETRIC.MINISWHITE
            pixels = imagej.measurements(pixels, file.imagej_metadata or {}, zero_is_white)
        if page.tags.valueof("Orientation", 1) in (5, 6, 7, 8):
            steps = [steps[0], steps[2], steps[1]]
        spacing = None if stacked == "T" else positive_steps(steps[0 if stacked else 1 :])
    return replace(image, pixels=pixels, spacing=spacing, unit=unit if spacing else None)


def read_rate(path: Path) -> float | None:
    """A stack's frames a second, if it says."""
    with decoding(path, "TIFF"), tifffile.TiffFile(path) as file:
        return tiff_scales.frame_rate(file)


def _planes(path: Path, file: tifffile.TiffFile, most: int) -> Iterator[tuple[Array, Any]]:
    """Each plane of a stack, with the page that describes it."""
    # Only these name their axes. Asking any other file would read all of its pages' tags at once.
    series = file.series[0] if file.is_imagej or file.is_ome or file.is_shaped else None
    if series is not None:
        sizes = zip(series.axes, series.shape, strict=True)
        long = "".join(axis for axis, size in sizes if axis not in "YXS" and size > 1)
        if len(long) > 1 or long == "C":
            raise Refused(
                f"{path} has the axes {long}YX, and a video has one page for each frame; save one "
                "channel or slice of it, or convert it to RGB."
            )
    for page in file.pages:
        if (key := page.keyframe) is None or key.is_reduced:
            continue
        check_size(path, (key.imagelength, key.imagewidth), key.samplesperpixel, most)
        yield page.asarray(), key
    if series is not None and series.is_truncated:  # past 4 GB, ImageJ writes only the first page
        key = series.keyframe
        for number in range(1, series.size // key.size):
            file.filehandle.seek(key.dataoffsets[0] + number * key.nbytes)
            kind = file.byteorder + series.dtype.char
            yield file.filehandle.read_array(kind, key.size).reshape(key.shape), key


def read_pages(path: Path, most: int) -> Iterator[ImageFile]:
    """A stack's pages, one at a time, of at most `most` pixels each."""
    with decoding(path, "TIFF"), tifffile.TiffFile(path) as file:
        count = 0
        for plane, page in _planes(path, file, most):
            pixels = np.moveaxis(plane, 0, -1) if page.axes[0] == "S" else np.atleast_3d(plane)
            yield _shown(path, file, pixels, page, srgb=False)
            count += 1
        _check_whole(path, file, count)


def write_tiff(path: Path, labels: Array, source: ImageFile) -> None:
    """A stack of signed 16-bit pages, with its spacing where ImageJ looks for it."""
    notes: dict[str, Any] = {"axes": "ZYX"}
    resolution = None
    if source.spacing:
        notes |= {"spacing": source.spacing[0], "unit": source.unit or "pixel"}
        resolution = 1 / source.spacing[2], 1 / source.spacing[1]
    tifffile.imwrite(
        path,
        labels.astype(np.int16),
        imagej=True,
        photometric="minisblack",
        compression="zlib",
        resolution=resolution,
        metadata=notes,
    )

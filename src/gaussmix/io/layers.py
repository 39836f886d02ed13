"""Masks, truth images and scribbles, read from files and laid over an image."""

from pathlib import Path

import numpy as np

from gaussmix.checks import Array
from gaussmix.image.features import intensity
from gaussmix.image.picture import size_text
from gaussmix.io.image_file import ImageFile
from gaussmix.io.images import NO_LABEL, read_image
from gaussmix.io.nifti import reoriented
from gaussmix.limits import IMAGE_SEGMENTS


def _over(name: str, layer: Array, file: ImageFile, image: ImageFile) -> Array:
    """A layer in the image's order of axes."""
    if file.affine is not None and image.affine is not None and layer.ndim == 3:
        layer = reoriented(layer, file.affine, image.affine)
    if layer.shape != image.shape:
        own, wanted = (size_text(s[::-1] if len(s) == 2 else s) for s in (layer.shape, image.shape))
        raise ValueError(f"The {name} is {own} pixels, but the image is {wanted}.")
    return layer


def painted(file: ImageFile) -> Array:
    """True where the file is neither black nor transparent."""
    level = np.abs(np.nan_to_num(file.colours).astype(np.float32)).max(axis=-1)
    kept = level > (level.max() / 2 if file.lossy else 0)  # JPEG leaves ripples in the black
    if not file.alpha:
        return kept
    opaque = file.pixels[..., -1] > 0
    kept &= opaque
    return kept if kept.any() or opaque.all() else opaque  # black paint on a clear layer


def read_mask(path: Path, image: ImageFile) -> Array:
    file = read_image(path, srgb=False)
    return _over("mask", painted(file), file, image)


def stripped_mask(image: ImageFile) -> Array | None:
    """What is left of a NIfTI scan whose surroundings were set to zero; None for other images.

    Those zeros would take a segment, and hide the tissues' peaks. Zeros that are scattered through
    noise, or that are one of a few labels, are values like any other.
    """
    if image.header is None:
        return None
    inside = np.asarray(image.pixels.any(axis=-1))
    zeros = inside.size - np.count_nonzero(inside)
    if zeros <= inside.size / 4 or np.count_nonzero(np.diff(inside)) > zeros / 5:
        return None
    values = image.pixels[inside]
    return inside if len(np.unique(values[:: len(values) // 10_000 + 1])) > IMAGE_SEGMENTS else None


def _by_colour(colours: Array, known: Array) -> Array:
    """A class for each colour, from dark to bright."""
    if colours.dtype not in (np.uint8, np.uint16) or colours.shape[-1] != 3:
        raise ValueError("A label image must be grey, indexed, or 8-bit or 16-bit RGB.")
    cube = (256**colours.itemsize,) * 3
    keys = np.ravel_multi_index(tuple(np.moveaxis(colours, -1, 0)), cube)
    used = np.unique(keys[known])
    ranks = (
        intensity(np.column_stack(np.unravel_index(used, cube))).argsort(kind="stable").argsort()
    )
    return np.append(ranks, -1)[used.searchsorted(keys)]


def read_labels(name: str, path: Path, image: ImageFile, white_is_unknown: bool = False) -> Array:
    """Palette indices, grey values or numbered colours, with -1 where the file knows nothing."""
    file = read_image(path, srgb=False)
    if file.lossy:
        raise ValueError(
            f"{path} is lossy, as a JPEG is, which blurs labels; save the {name} as PNG or TIFF."
        )
    known = file.pixels[..., -1] > 0 if file.alpha else np.ones(file.shape, bool)
    if file.indices is not None:
        labels = file.indices
        known &= labels != NO_LABEL
    elif (file.colours == file.colours[..., :1]).all() or file.colours.shape[-1] == 1:
        labels = file.colours[..., 0]
        known &= labels == labels
        if white_is_unknown:
            known &= labels != NO_LABEL
    else:
        labels = _by_colour(file.colours, known)
    signed = labels.astype(np.promote_types(labels.dtype, np.int8))
    return _over(name, np.where(known, signed, -1), file, image)

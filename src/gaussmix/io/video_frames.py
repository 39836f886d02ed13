"""A video's frames from images: a folder of them, or the pages of a TIFF stack."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gaussmix.checks import Array
from gaussmix.io.image_file import ImageFile
from gaussmix.io.images import read_image
from gaussmix.io.ordering import natural
from gaussmix.io.tiff import read_pages
from gaussmix.limits import VIDEO_FRAME_PIXELS

_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".avif", ".bmp", ".pgm", ".ppm", ".tif", ".tiff")
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def image_files(folder: Path) -> list[Path]:
    """A folder's images in natural order: frame2 before frame10."""
    files = [p for p in folder.iterdir() if p.suffix.lower() in _SUFFIXES and p.name[0] != "."]
    if not files:
        raise ValueError(f"{folder} has no images in it ({', '.join(_SUFFIXES)}).")
    return sorted(files, key=natural)


def read_still(path: Path) -> ImageFile:
    """One image of a sequence. Its own trouble must not pass for a failure to write results."""
    try:
        image = read_image(path, srgb=False, calibrate=False, max_pixels=VIDEO_FRAME_PIXELS)
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}.") from None
    if len(image.shape) != 2:
        raise ValueError(f"{path} is a stack, where one image is needed.")
    return image


def as_frame(image: ImageFile, path: Path) -> Array:
    """uint8 or uint16, of shape (height, width) or (height, width, 3)."""
    values = image.colours
    if values.shape[-1] not in (1, 3):
        raise ValueError(f"{path} has {values.shape[-1]} channels, and a frame is grey or RGB.")
    if values.dtype == bool:
        values = values * np.uint8(255)
    elif values.dtype not in (np.uint8, np.uint16):
        if values.dtype.kind == "f" or values.min() < 0 or values.max() > 65535:
            raise ValueError(f"{path} is not an 8-bit or 16-bit image.")
        values = values.astype(np.uint16)
    return np.ascontiguousarray(values if values.shape[-1] == 3 else values[..., 0])


def from_folder(files: list[Path]) -> Iterator[Array]:
    """Frames with the first one's channels: an optimiser may save some in another mode."""
    axes = None
    for file in files:
        pixels = as_frame(read_still(file), file)
        axes = axes or pixels.ndim
        if pixels.ndim > axes:
            pixels = np.rint(pixels @ _LUMA).astype(pixels.dtype)
        yield pixels if pixels.ndim == axes else np.dstack([pixels] * 3)


def from_stack(path: Path) -> Iterator[Array]:
    return (as_frame(page, path) for page in read_pages(path, VIDEO_FRAME_PIXELS))

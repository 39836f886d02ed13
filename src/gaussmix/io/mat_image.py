"""An image or a volume in a MAT file."""

from pathlib import Path

import numpy as np

from gaussmix.io.image_file import ImageFile, Refused, check_size
from gaussmix.io.tables.mat import read_variables

_LEAST_SIDE = 4  # which passes over a colour map


def read_mat_image(path: Path, variable: str | None, most: int) -> ImageFile:
    """As in MATLAB, a third axis of 3 is colour, and any other holds slices, which go first."""
    variables = read_variables(path, str(path))
    arrays = {name: own.squeeze() for name, own in variables.items() if isinstance(own, np.ndarray)}
    images = {
        name: own
        for name, own in arrays.items()
        if own.dtype.kind in "biuf" and own.ndim in (2, 3) and min(own.shape[:2]) >= _LEAST_SIDE
    }
    if variable not in images and (variable or len(images) != 1):
        known = f"it has {', '.join(images) or 'none':.200}"
        wanted = f"no image called {variable}" if variable else "no one image"
        advice = " Save one alone, or name the one to segment with --variable." * bool(images)
        raise Refused(f"{path} holds {wanted}; {known}.{advice}")
    pixels = images[variable or next(iter(images))]
    if not (rgb := pixels.shape[2:] == (3,)):
        pixels = (np.moveaxis(pixels, 2, 0) if pixels.ndim == 3 else pixels)[..., None]
    check_size(path, pixels.shape[:-1], pixels.shape[-1], most)
    return ImageFile(np.ascontiguousarray(pixels), rgb)

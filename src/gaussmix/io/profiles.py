"""Colour profiles: phones save Display P3 and editors Adobe RGB or ProPhoto, but Lab needs sRGB."""

import numpy as np
from imagecodecs import CmsError, cms_profile, cms_transform

from gaussmix.checks import Array

_SPACES = {(3, b"RGB "): "rgb", (4, b"CMYK"): "cmyk"}
_RELATIVE_COLORIMETRIC = 1  # keeps every colour that sRGB can show
_EXACT = 0x100  # without it, 16-bit colours go through a coarse table
_PROBE = np.moveaxis(np.mgrid[:256:17, :256:17, :256:17], 0, -1).reshape(1, -1, 3).astype(np.uint8)


def in_srgb(colours: Array, profile: bytes | None) -> Array | None:
    """RGB or CMYK of shape (..., channels) as sRGB, or None where the profile has nothing to add.

    As in a viewer, a profile that is damaged, or is for other channels, is passed over.
    """
    if not profile or colours.dtype not in (np.uint8, np.uint16):
        return None
    if (space := _SPACES.get((colours.shape[-1], profile[16:20]))) is None:
        return None

    def convert(values: Array) -> Array:
        shown = cms_transform(
            np.ascontiguousarray(values).reshape(-1, *values.shape[-2:]),
            profile,
            cms_profile("srgb"),
            colorspace=space,
            outcolorspace="rgb",
            intent=_RELATIVE_COLORIMETRIC,
            flags=_EXACT if values.itemsize == 2 else 0,
        )
        return shown.reshape(*values.shape[:-1], 3)

    try:
        # Each maker's sRGB rounds in its own way, which is no reason to touch the pixels.
        if space == "rgb" and np.abs(convert(_PROBE) - _PROBE.astype(int)).max() <= 2:
            return None
        return convert(colours)
    except CmsError:
        return None

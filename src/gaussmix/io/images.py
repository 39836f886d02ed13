"""Reading images of every kind, and writing labels in the form that suits each."""

import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from os import SEEK_CUR, PathLike
from pathlib import Path

import numpy as np
from imagecodecs import png_decode, png_encode
from PIL import Image, ImageOps

from gaussmix.checks import Array
from gaussmix.image.features import white_level
from gaussmix.io import dicom, netpbm, nifti, tiff
from gaussmix.io.dicom_series import is_dicom
from gaussmix.io.image_file import ImageFile, Refused, check_size, decoding
from gaussmix.io.profiles import in_srgb
from gaussmix.limits import IMAGE_PIXELS
from gaussmix.storage.matlab import is_mat_file

NO_LABEL = 255  # the palette index of label -1
_SIGNATURES = {
    "PNG": rb"\x89PNG",
    "JPEG": rb"\xff\xd8\xff",
    "WebP": rb"RIFF....WEBP",
    "AVIF": rb"....ftypavi[fs]",
    "GIF": rb"GIF8",
    "BMP": rb"BM",
    "PPM": rb"P[1-6][\s#]",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
}
_HEIC = rb"....ftyp(hei|hev|mif1)"
_ORIENTATION = 0x0112
_DECODING = threading.Lock()  # what `_our_rules` changes is shared by all threads


@contextmanager
def _our_rules() -> Iterator[None]:
    """Pillow would refuse fewer pixels than we do, and warn of metadata that we do not use."""
    with _DECODING, warnings.catch_warnings(action="ignore"):
        theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = theirs


def _decode(path: Path, image: Image.Image, head: bytes, profile: bytes | None) -> Array:
    """Upright grey or RGB, then any alpha."""
    if image.format == "PNG" and head[24] == 16:  # Pillow keeps only the high byte of colour
        pixels = np.atleast_3d(png_decode(path.read_bytes()))
        return tiff.upright(pixels, image.getexif().get(_ORIENTATION, 1))
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):
        return np.atleast_3d(np.asarray(image, np.uint16))
    if image.mode == "CMYK" and (shown := in_srgb(np.asarray(image), profile)) is not None:
        return shown
    mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + "A" * image.has_transparency_data
    return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))


def _is_lossless_webp(path: Path) -> bool:
    """Whether the pixels are in a VP8L chunk, which a profile or other chunks may precede."""
    with path.open("rb") as file:
        file.seek(12)
        while (chunk := file.read(8)) and not chunk.startswith(b"VP8L"):
            size = int.from_bytes(chunk[4:], "little")
            file.seek(size + size % 2, SEEK_CUR)
    return bool(chunk)


def _read_picture(path: Path, kind: str, head: bytes, srgb: bool, most: int) -> ImageFile:
    with decoding(path, kind), Image.open(path, formats=[kind.upper()]) as image:
        check_size(path, image.size, len(image.getbands()), most)
        if kind != "JPEG" and getattr(image, "is_animated", False):  # a JPEG's are previews
            raise Refused(f"{path} is an animation; save one frame of it as an image.")
        profile = image.info.get("icc_profile") if srgb else None
        pixels = _decode(path, image, head, profile)
        indices = np.asarray(image) if image.mode == "P" else None
    rgb, alpha = pixels.shape[-1] > 2, pixels.shape[-1] in (2, 4)
    if (shown := in_srgb(pixels[..., :3], profile)) is not None:
        pixels = np.dstack([shown, pixels[..., 3]]) if alpha else shown
    lossy = kind in ("JPEG", "AVIF") or (kind == "WebP" and not _is_lossless_webp(path))
    return ImageFile(
        pixels, rgb, alpha, indices=indices, lossy=lossy, white=np.iinfo(pixels.dtype).max
    )


def read_image(
    path: str | PathLike[str],
    *,
    series: int | str | None = None,
    variable: str | None = None,
    srgb: bool = True,
    calibrate: bool = True,
    max_pixels: int = IMAGE_PIXELS,
) -> ImageFile:
    """Read a picture, a TIFF stack, a MAT, NIfTI or DICOM file, or the folder of a DICOM series.

    Where a folder holds several series, `series` is the number, description or UID of one.
    Where a MAT file holds several images, `variable` names one.

    A picture comes as a viewer shows it: upright, and turned from its colour profile into sRGB
    unless `srgb` is False. A TIFF from ImageJ has its calibrated values, unless `calibrate` is
    False. One of over `max_pixels` is refused before it is decoded. Raises `ValueError` for any
    other file.
    """
    path = Path(path)
    if series is not None or path.is_dir() or is_dicom(path):
        return dicom.read_dicom(path, series)
    if path.name.lower().endswith((".nii", ".nii.gz")):
        return nifti.read_nifti(path)
    if is_mat_file(path):
        from gaussmix.io.mat_image import read_mat_image  # which imports the readers of tables

        return read_mat_image(path, variable, max_pixels)
    with path.open("rb") as file:
        head = file.read(32)
    kind = next((kind for kind, start in _SIGNATURES.items() if re.match(start, head, re.S)), None)
    if kind is None and re.match(_HEIC, head, re.S):
        raise Refused(f"{path} is HEIC, which cannot be decoded here; export it as JPEG or PNG.")
    if kind is None:
        raise Refused(f"{path} is not a {', '.join(_SIGNATURES)}, MAT, NIfTI or DICOM image.")
    if re.match(netpbm.SIGNATURE, head):
        return netpbm.read_netpbm(path, max_pixels)
    with _our_rules():
        if kind == "TIFF":
            return tiff.read_tiff(path, srgb, calibrate, max_pixels)
        return _read_picture(path, kind, head, srgb, max_pixels)


def write_indexed(path: Path, indices: Array, palette: Array, blank: bool) -> None:
    """A PNG of palette indices. With `blank`, the last index is transparent."""
    image = Image.fromarray(np.ascontiguousarray(indices, np.uint8))
    image.putpalette(palette.astype(np.uint8).tobytes())
    image.save(path, "PNG", compress_level=3, transparency=NO_LABEL if blank else None)


def write_png(path: Path, pixels: Array) -> None:
    """Grey or RGB, with or without opacity, in 8 or 16 bits."""
    path.write_bytes(png_encode(np.ascontiguousarray(pixels), level=3))


def displayable(file: ImageFile, dtype: type | None = None) -> Array:
    """A picture's pixels from black to white in an unsigned type: by default 8 bits or 16."""
    pixels, colours = file.pixels, file.colours
    if pixels.dtype == np.uint8 or (dtype is None and pixels.dtype == np.uint16):
        return pixels
    kind, shown = dtype or np.uint16, np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
    width, top = colours.shape[-1], np.iinfo(kind).max
    shown[..., :width] -= min(shown[..., :width].min(), 0)
    shown[..., :width] /= file.white or white_level(shown[..., :width])
    if file.alpha:
        shown[..., -1] /= np.iinfo(pixels.dtype).max if pixels.dtype.kind in "iu" else 1
    return np.rint(top * shown.clip(0, 1)).astype(kind)


def labels_name(source: ImageFile) -> str:
    volume = len(source.shape) == 3
    if source.header is not None or (volume and source.affine is not None):
        return "labels.nii.gz"
    return "labels.tif" if volume else "labels.png"


def write_labels(folder: Path, labels: Array, source: ImageFile, palette: Array) -> None:
    """Write labels with their source's geometry and nothing else of it."""
    name = labels_name(source)
    if name.endswith(".nii.gz"):
        nifti.write_nifti(folder / name, labels, source)
    elif name.endswith(".tif"):
        tiff.write_tiff(folder / name, labels, source)
    else:
        indices = labels.astype(np.uint8)  # -1 wraps round to NO_LABEL
        write_indexed(folder / name, indices, palette, bool(labels.min() < 0))

"""What a frame may be, and how its values map to the model's scale of 0 to 255."""

from collections.abc import Iterable, Iterator
from os import PathLike
from typing import Any

import numpy as np

from gaussmix.checks import Array
from gaussmix.limits import VIDEO_FRAME_PIXELS


def check_size(height: int, width: int) -> None:
    if not 0 < height * width <= VIDEO_FRAME_PIXELS:
        raise ValueError(
            f"A frame must have from 1 to {VIDEO_FRAME_PIXELS:,} pixels; got {width}x{height}."
        )


def check_frame(frame: Any) -> Array:
    """A contiguous (height, width, 1 or 3) array of native uint8 or uint16, without alpha."""
    if frame is None:
        raise ValueError("The frame is None; has the video ended?")
    if getattr(frame, "mode", None) in ("P", "PA", "CMYK", "YCbCr"):  # a Pillow image
        frame = frame.convert("RGB")
    frame = np.asarray(frame)
    if frame.dtype.kind != "u" or frame.dtype.itemsize > 2:
        raise ValueError(f"A frame must be uint8 or uint16; got {frame.dtype}.")
    if frame.ndim == 2:
        frame = frame[..., None]
    if frame.ndim != 3 or not 1 <= frame.shape[2] <= 4:
        raise ValueError(
            f"A frame's shape must be (height, width) or (height, width, 3); got {frame.shape}."
        )
    check_size(*frame.shape[:2])
    colours = frame[..., : 3 if frame.shape[2] > 2 else 1]
    view = np.ascontiguousarray(colours, frame.dtype.newbyteorder("=")).view()
    view.flags.writeable = False  # Numba would compile apart for writable and read-only frames
    return view


def _describe(shape: tuple[int, ...], dtype: np.dtype) -> str:
    return f"{shape[1]}x{shape[0]} {8 * dtype.itemsize}-bit {'colour' if shape[2] == 3 else 'grey'}"


def check_alike(frame: Array, index: int, shape: tuple[int, ...], dtype: np.dtype) -> None:
    if (frame.shape, frame.dtype) != (shape, dtype):
        raise ValueError(
            f"Frame {index} is {_describe(frame.shape, frame.dtype)}, but earlier frames are "
            f"{_describe(shape, dtype)}."
        )


def check_clip(frames: Any) -> Iterator[Array]:
    """Each frame in turn, checked, and of the same kind as the first."""
    if isinstance(frames, str | bytes | PathLike) or not isinstance(frames, Iterable):
        raise ValueError("frames must be a list, array or generator of frames, and not a path.")
    if isinstance(frames, np.ndarray) and frames.ndim == 3 and frames.shape[2] in (3, 4):
        raise ValueError(f"An array of shape {frames.shape} is one colour frame, and not a clip.")
    for index, frame in enumerate(map(check_frame, frames)):
        if not index:
            kind = frame.shape, frame.dtype
        check_alike(frame, index, *kind)
        yield frame


def check_range(value: Any) -> tuple[float, float]:
    try:
        black, white = map(float, value)
    except (TypeError, ValueError, OverflowError):
        black = white = np.nan
    if not -1e6 <= black <= white - 1 <= 1e6:
        raise ValueError(
            f"value_range must be (black, white), at least 1 apart; got {value!r:.60}."
        )
    return black, white


def find_range(frame: Array) -> tuple[float, float]:
    """The values that stand for black and white.

    A 16-bit frame may use 10 or 12 of its bits, or, from a thermal camera, a narrow band far
    above zero. A few dead or hot pixels do not count.
    """
    if frame.dtype == np.uint8:
        return 0.0, 255.0
    low, high = np.percentile(frame, [0.1, 99.9]).tolist()
    if low > 0.75 * high:
        room = max(high - low, 128.0)
        return low - room / 2, low + 1.5 * room
    return 0.0, 2.0 ** max(int(high).bit_length(), 8) - 1


def outgrown(frame: Array, black: float, white: float) -> bool:
    """Whether most of a frame is above a white that `find_range` took from a darker start."""
    if black or white >= np.iinfo(frame.dtype).max:
        return False
    sample = frame[:: len(frame) // 16 + 1, :: frame.shape[1] // 16 + 1]
    return bool((sample > white).mean() > 0.5)


def to_frame(colour: Array, black: float, white: float, channels: int, dtype: np.dtype) -> Array:
    """An RGB or grey image from the model's (luma, blue, red) planes."""
    luma, blue, red = colour
    if channels == 3:
        red, blue = red / 0.713, blue / 0.564
        green = -(0.299 * red + 0.114 * blue) / 0.587
        luma = luma[..., None] + np.stack([red, green, blue], axis=-1)
    values = np.rint(black + luma * ((white - black) / 255))
    return np.clip(values, 0, np.iinfo(dtype).max).astype(dtype)

"""The files that background subtraction writes as it goes: masks, an overlay and the objects."""

import csv
import re
from collections.abc import Sequence
from contextlib import ExitStack, closing
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image

from gaussmix.checks import Array
from gaussmix.io.video import USUAL_RATE, Frame, Video
from gaussmix.video.kernels.types import OBJECT, SHADOW
from gaussmix.video.objects import MovingObject

_FILES = ("masks.mkv", "overlay.mp4", "background.png", "objects.csv")
COLUMNS = ("frame", "time", "track", "left", "top", "width", "height", "area", "x", "y")
_TINTS = {OBJECT: (230, 159, 0), SHADOW: (0, 114, 178)}  # colour-blind-safe orange and blue
_MILLISECOND = Fraction(1, 1000)
_BT601 = 6  # the matrix that FFmpeg converts with; untagged, a browser would guess from the size


def result_names(folder: Path, png: bool) -> list[str]:
    """What counts as an earlier result in a folder. A `masks` folder may be the user's own."""
    masks = folder / "masks"
    entries = masks.iterdir() if masks.is_dir() else [masks] * masks.exists()
    if all(re.fullmatch(r"\d{6,}\.png|\.DS_Store", entry.name) for entry in entries):
        return [*_FILES, "masks"]
    if png:
        raise ValueError(f"{masks} holds files that are not results; choose another place with -o.")
    return list(_FILES)


class VideoWriter:
    """Encodes arrays at their own times, to the millisecond."""

    def __init__(self, path: Path, rate: float, codec: str, pixels: str, **options: str) -> None:
        self._path, self._last = path, -1
        # A browser can start to play when the index comes first.
        flags = {"movflags": "+faststart"} if path.suffix == ".mp4" else {}
        self._file = av.open(f"file:{path}", "w", container_options=flags)
        fraction = Fraction(min(max(rate, 0.01), 1000)).limit_denominator(1001)
        self._stream: Any = self._file.add_stream(codec, fraction, options)
        codec_context: Any = self._stream.codec_context
        codec_context.pix_fmt, codec_context.time_base = pixels, _MILLISECOND
        self.codec = codec_context
        self._converter = av.video.reformatter.VideoReformatter()

    def write(self, pixels: Array, time: float) -> None:
        if self._last < 0:
            self.codec.height, self.codec.width = pixels.shape[:2]
        frame = av.VideoFrame.from_ndarray(pixels, "rgb24" if pixels.ndim == 3 else "gray")
        frame = self._converter.reformat(frame, format=self.codec.pix_fmt)
        frame.pts = self._last = max(round(1000 * time), self._last + 1)
        frame.time_base = _MILLISECOND
        self._encode(frame)

    def close(self) -> None:
        with self._file:
            if self._last >= 0:
                self._encode(None)

    def _encode(self, frame: Any) -> None:
        try:
            self._file.mux(self._stream.encode(frame))
        except av.FFmpegError as error:
            raise OSError(error.errno, error.strerror, str(self._path)) from None


def to_bytes(pixels: Array, value_range: tuple[float, float]) -> Array:
    if pixels.dtype == np.uint8:
        return pixels
    black, white = value_range
    scaled = (pixels - np.float32(black)) * np.float32(255 / (white - black))
    return np.clip(scaled + 0.5, 0, 255).astype(np.uint8)


def overlay(pixels: Array, mask: Array, objects: Sequence[MovingObject]) -> Array:
    """An 8-bit frame in RGB, with objects tinted orange and boxed, and shadows tinted blue."""
    picture = pixels.copy() if pixels.ndim == 3 else np.repeat(pixels[..., None], 3, axis=2)
    flat, line = picture.reshape(-1, 3), max(1, min(mask.shape) // 400)
    for value, tint in _TINTS.items():
        chosen = np.flatnonzero(mask == value)
        flat[chosen] = flat[chosen] // 2 + np.array(tint, np.uint8) // 2
    for (left, top, width, height), _, _ in objects:
        box = picture[top : top + height, left : left + width]
        box[:line] = box[-line:] = box[:, :line] = box[:, -line:] = _TINTS[OBJECT]
    return picture


class ResultWriter(ExitStack):
    """Writes each frame's results into a folder. Leaving it completes the files."""

    def __init__(self, folder: Path, video: Video, png: bool) -> None:
        super().__init__()
        self._folder, self._masks = folder, None
        if png:
            (folder / "masks").mkdir()
        else:
            self._masks = VideoWriter(folder / "masks.mkv", video.rate, "ffv1", "gray")
            self.enter_context(closing(self._masks))
        settings = {"preset": "veryfast", "crf": "23", "bf": "0"}
        self._speed = USUAL_RATE / video.rate if video.rate < 1 else 1.0  # a time-lapse plays fast
        self._overlay = VideoWriter(
            folder / "overlay.mp4", video.rate * self._speed, "libx264", "yuv420p", **settings
        )
        self.enter_context(closing(self._overlay))
        self._overlay.codec.colorspace = _BT601
        table = self.enter_context((folder / "objects.csv").open("w", encoding="utf-8", newline=""))
        self._table = csv.writer(table, lineterminator="\n")
        self._table.writerow(COLUMNS)

    def write(
        self,
        index: int,
        frame: Frame,
        mask: Array,
        objects: Sequence[MovingObject],
        tracks: Sequence[int],
    ) -> None:
        """`frame` is in 8 bits."""
        if self._masks:
            self._masks.write(mask, frame.time)
        else:
            Image.fromarray(mask).save(self._folder / "masks" / f"{index:06}.png", compress_level=1)
        picture, (height, width) = overlay(frame.pixels, mask, objects), mask.shape
        if height % 2 or width % 2:  # browsers play only 4:2:0, which needs even sizes
            picture = np.pad(picture, [(0, height % 2), (0, width % 2), (0, 0)], "edge")
        if frame.aspect and not index:
            self._overlay.codec.sample_aspect_ratio = frame.aspect
        self._overlay.write(picture, frame.time / self._speed)
        self._table.writerows(
            [index, round(frame.time, 6), track, *box, area, f"{x:.2f}", f"{y:.2f}"]
            for track, (box, area, (x, y)) in sorted(zip(tracks, objects, strict=True))
        )

    def write_background(self, pixels: Array) -> None:
        Image.fromarray(pixels).save(self._folder / "background.png")

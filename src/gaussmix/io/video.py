"""Frames from a video file, a folder of images or a TIFF stack, upright and one at a time."""

import warnings
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from gaussmix.checks import Array
from gaussmix.io.tiff import read_rate
from gaussmix.io.video_clock import Clock
from gaussmix.io.video_frames import from_folder, from_stack, image_files
from gaussmix.limits import VIDEO_FRAME_PIXELS
from gaussmix.video.frames import check_size

USUAL_RATE = 25.0  # frames a second, where the input does not say
# Only formats that hold their own frames, and no protocol: playlists cannot open anything.
_LOCAL_ONLY = {
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,flv,ogg,asf,gif,apng,h264,hevc,mjpeg,m4v,"
    "mpegvideo,yuv4mpegpipe,ivf,obu,nut,mxf,dv,dhav,rm,ser,cine,wtv,jpeg_pipe",
    "protocol_whitelist": "none",
}


class Frame(NamedTuple):
    pixels: Array
    time: float  # seconds from the first frame
    aspect: av.AVRational | None = None  # a pixel's width over its height


@dataclass
class Video:
    """Iterating `frames` raises ValueError where the input turns out to be cut short."""

    frames: Generator[Frame, None, None]
    count: int | None
    rate: float
    files: list[Path] = field(default_factory=list)  # of a folder


@contextmanager
def open_video(path: Path, rate: float | None = None) -> Iterator[Video]:
    """Open a video. A `rate` in frames a second overrides its own times."""
    if path.is_dir() or path.suffix.lower() in (".tif", ".tiff"):
        path.stat()  # or a missing file would be called damaged
        files = image_files(path) if path.is_dir() else []
        even = rate or (None if files else read_rate(path)) or USUAL_RATE
        images = from_folder(files) if files else from_stack(path)
        frames = (Frame(pixels, index / even) for index, pixels in enumerate(images))
        with closing(frames):
            yield Video(frames, len(files) or None, even, files)
        return
    with path.open("rb") as file, _container(file, path) as container:
        stream = container.streams.best("video")
        if stream is None or stream.disposition & av.stream.Disposition.attached_pic:
            raise ValueError(f"{path} has no video in it.")
        if (codec := stream.codec_context) is None:
            raise ValueError(f"{path} uses a codec that cannot be decoded.")
        check_size(codec.height or 1, codec.width or 1)
        codec.options = {"max_pixels": str(VIDEO_FRAME_PIXELS)}
        own = float(stream.average_rate or stream.guessed_rate or USUAL_RATE)
        count = stream.frames or round((container.duration or 0) / av.time_base * own) or None
        decoded = _decode(container, stream, path, own)
        frames = _frames(decoded, rate, stream.sample_aspect_ratio)
        with closing(frames):
            yield Video(frames, count, rate or own)


def _container(file: Any, path: Path) -> Any:
    try:
        return av.open(file, "r", container_options=dict(_LOCAL_ONLY))
    except (av.FFmpegError, OSError):
        raise ValueError(
            f"{path} is not a video that can be read: it is another kind of file, a playlist, or "
            "a recording cut short before its index was written."
        ) from None


def _decode(container: Any, stream: Any, path: Path, rate: float) -> Iterator[tuple[Any, float]]:
    """Every frame that decodes, and its time. Damage in the middle is passed over."""
    clock = Clock(stream, rate)
    packets, damaged, ends_badly, reached = 0, 0, False, 0.0
    try:
        for packet in container.demux():
            ours, stamp = packet.stream.index == stream.index, packet.pts or packet.dts
            if stamp is not None and (ours or not stream.frames):  # a duration covers sound too
                reached = max(reached, float((stamp + (packet.duration or 0)) * packet.time_base))
            if not ours or not packet.size:
                continue
            packets, ends_badly = packets + 1, packet.is_corrupt
            clock.note(packet)
            try:
                yield from ((frame, clock.time(frame)) for frame in packet.decode())
            except av.FFmpegError:
                damaged, ends_badly = damaged + 1, True
        yield from ((frame, clock.time(frame)) for frame in stream.decode(None))
    except av.FFmpegError:
        ends_badly = True
    # The header's promise, in frames if it counts them, and otherwise in seconds.
    promised = stream.frames / rate if stream.frames else (container.duration or 0) / av.time_base
    if ends_badly or (not 0 < stream.frames <= packets and reached < promised - 2 / rate - 0.1):
        raise ValueError(f"{path} is cut short or damaged.")
    if damaged:
        warnings.warn(f"{path} has {damaged} damaged frames, which were left out.", stacklevel=1)


def _frames(
    decoded: Iterator[tuple[Any, float]], rate: float | None, aspect: av.AVRational | None
) -> Generator[Frame, None, None]:
    """Upright pixels, at their own times or else evenly at `rate`."""
    converter = av.video.reformatter.VideoReformatter()
    for index, (frame, time) in enumerate(decoded):
        if not index:
            kind, matrix = _pixel_format(frame.format), frame.side_data.get("DISPLAYMATRIX")
            turn = None if matrix is None else np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]]
            if aspect and turn is not None and abs(turn[1]) > abs(turn[0]):
                aspect = av.AVRational(aspect.den, aspect.num)
        pixels = converter.reformat(frame, format=kind).to_ndarray()
        pixels = pixels if turn is None else _upright(pixels, *turn)
        yield Frame(np.ascontiguousarray(pixels), index / rate if rate else time, aspect)


def _pixel_format(source: Any) -> str:
    bits = source.components[0].bits
    if source.name.startswith(("gray", "ya", "mono")):
        return "gray16le" if bits > 8 else "gray"
    # A phone's 10-bit YUV runs from black to white. A sensor's may use only a part of its range.
    raw = source.is_rgb or source.is_bayer or bits > 12
    return "rgb48le" if bits > 8 and raw else "rgb24"


def _upright(pixels: Array, a: int, b: int, c: int, d: int) -> Array:
    """Apply a display matrix, x' = ax + cy and y' = bx + dy, to the nearest quarter turn."""
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


def read_ahead(frames: Iterator[Frame], depth: int = 3) -> Generator[Frame, None, None]:
    """The same frames, decoded on another thread while the caller works."""
    with ThreadPoolExecutor(1, "gaussmix-decode") as pool:
        coming = deque(pool.submit(next, frames, None) for _ in range(depth))
        while (frame := coming.popleft().result()) is not None:
            coming.append(pool.submit(next, frames, None))
            yield frame

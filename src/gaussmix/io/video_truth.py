"""True masks for a video, and the score of ours against them, as CDnet counts it."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from gaussmix.checks import Array
from gaussmix.io.video import Video, open_video
from gaussmix.io.video_frames import as_frame, image_files, read_still
from gaussmix.storage.archives import UNREADABLE, open_arrays

# Gives the true mask of each frame in turn, or None where a frame is not scored.
Truth = Callable[[int], Array | None]


class Score:
    """Pixel counts, summed over the frames that have a true mask."""

    def __init__(self, truth: Truth) -> None:
        self._truth = truth
        self.frames = self.hits = self.false_alarms = self.misses = 0

    def add(self, index: int, mask: Array) -> None:
        if (truth := self._truth(index)) is None:
            return
        if truth.ndim == 3:
            truth = truth.max(axis=2)
        if truth.shape != mask.shape:
            sizes = [f"{width}x{height}" for height, width in (truth.shape, mask.shape)]
            raise ValueError(f"The true mask of frame {index} is {sizes[0]}, not {sizes[1]}.")
        counted = (truth != 85) & (truth != 170)
        wanted = counted & (truth == 1 if truth.max() <= 1 else truth > 127)
        found = counted & (mask == 255)
        hits = int(np.count_nonzero(found & wanted))
        self.frames, self.hits = self.frames + 1, self.hits + hits
        self.false_alarms += int(np.count_nonzero(found)) - hits
        self.misses += int(np.count_nonzero(wanted)) - hits

    def summary(self) -> dict[str, float]:
        """A ratio of no pixels is NaN."""
        hits, wrong = self.hits, self.false_alarms + self.misses
        return {
            "scored_frames": self.frames,
            "precision": hits / (hits + self.false_alarms or np.nan),
            "recall": hits / (hits + self.misses or np.nan),
            "f_measure": 2 * hits / (2 * hits + wrong or np.nan),
        }


@contextmanager
def open_truth(path: Path, video: Video, first: int | None) -> Iterator[Truth]:
    """True masks from an .npz file, a folder of images, or a video."""
    if path.is_dir():
        files = _match(path, video, first)
        yield lambda index: _from_image(files[index]) if index in files else None
    elif path.suffix.lower() == ".npz":
        arrays = _from_arrays(path)
        yield lambda index: _objects(arrays[index]) if index in arrays else None
    else:
        with open_video(path) as masks:
            yield lambda index: next((frame.pixels for frame in masks.frames), None)


def _objects(numbers: Array) -> Array:
    """255 on each object of a mask that numbers them. CDnet's lowest level, of shadows, is 50."""
    return (numbers >= 1) * np.uint8(255) if numbers.max() < 50 else numbers


def _from_image(path: Path) -> Array:
    image = read_still(path)
    levels = as_frame(image, path)
    return levels if image.lossy else _objects(levels)


def _from_arrays(path: Path) -> dict[int, Array]:
    with path.open("rb") as file:
        try:
            archive = open_arrays(file, path)
            masks = np.asarray(archive.get("masks"))
            frames = np.asarray(archive.get("frames", range(len(masks) if masks.ndim else 0)))
        except UNREADABLE:
            raise ValueError(f"{path} is cut short, or not an .npz file.") from None
    numeric = masks.dtype.kind in "buif" and frames.dtype.kind in "ui"
    if not numeric or masks.ndim != 3 or frames.shape != masks.shape[:1]:
        raise ValueError(f"{path} must hold `masks` (n, height, width), and n indices in `frames`.")
    return dict(zip(frames.tolist(), masks, strict=True))


def _number(path: Path) -> int | None:
    digits = re.findall(r"\d+", path.stem)
    return int(digits[-1]) if digits else None


def _match(folder: Path, video: Video, first: int | None) -> dict[int, Path]:
    """Each mask's frame: by order if there is one for each, or else by the numbers in names."""
    files = image_files(folder)
    if first is None and len(files) == video.count:
        return dict(enumerate(files))
    numbered = {number: file for file in files if (number := _number(file)) is not None}
    if len(numbered) != len(files):
        raise ValueError(f"Each mask in {folder} needs a frame number of its own in its name.")
    if first is None and video.files:
        numbers = enumerate(map(_number, video.files))
        return {index: numbered[number] for index, number in numbers if number in numbered}
    if first is None and min(numbered) > 0 and len(files) != max(numbered):
        raise ValueError(
            f"The masks in {folder} could be numbered from 0 or from 1; set --truth-from."
        )
    first = min(numbered) if first is None else first
    return {number - first: file for number, file in numbered.items()}

"""What the caller marks on an image: scribbles, and a box around an object."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from gaussmix.checks import Array
from gaussmix.image.picture import Picture, Region, check_layer

_SURROUND = 0.3  # of a box's sides: so much beyond each shows what the background is like


@dataclass(frozen=True)
class Marks:
    """At least one of the two."""

    shape: tuple[int, ...]
    scribbles: Array | None  # labels, with -1 for unknown and at invalid pixels
    box: Region | None  # label 1 lies within it

    @cached_property
    def count(self) -> int:
        """How many labels they speak of."""
        return 2 if self.scribbles is None else max(int(self.scribbles.max()) + 1, 2)

    def strokes(self) -> list[Array]:
        """A mask for each label up to the highest that is scribbled."""
        return [] if self.scribbles is None else [self.scribbles == c for c in range(self.count)]

    def name_all(self, k: int) -> bool:
        """Whether they show where each of k segments is."""
        return self.count == k and (self.box is not None or all(map(np.any, self.strokes())))

    @property
    def outside(self) -> Array:
        outside = np.full(self.shape, self.box is not None)
        outside[self.box or ()] = False
        return outside

    @cached_property
    def known(self) -> Array:
        """Each pixel's label, or -1."""
        known = self.outside.astype(np.int8) - 1
        return known if self.scribbles is None else np.maximum(known, self.scribbles)

    @property
    def window(self) -> Region:
        """The part of the image that the marks leave open, with its surroundings."""
        box = self.box or tuple(slice(0, n) for n in self.shape)
        margins = [round(_SURROUND * (side.stop - side.start)) + 2 for side in box]
        return tuple(
            slice(max(side.start - margin, 0), min(side.stop + margin, n))
            for side, margin, n in zip(box, margins, self.shape, strict=True)
        )


def _check_scribbles(scribbles: Any, picture: Picture, most: int) -> Array | None:
    known = check_layer("scribble image", scribbles, picture.shape)
    if not (known.min() >= -1 and known.max() < most) or (
        known.dtype.kind == "f" and (known != np.rint(known)).any()
    ):
        raise ValueError(
            f"Scribbles must be whole numbers from 0 to {most - 1}, or -1 for unknown."
        )
    known = known.astype(np.int8)
    if picture.valid is not None:
        known[~picture.valid] = -1
    return known if known.max() >= 0 else None


def _check_box(box: Any, picture: Picture) -> Region:
    numbers = list(box) if np.iterable(box) else []
    whole = all(
        isinstance(n, Integral) or (isinstance(n, float | np.floating) and np.isfinite(n))
        for n in numbers
    )
    if len(numbers) != 4 or not whole or min(numbers[2:]) < 1:
        raise ValueError(f"box must be (left, top, width, height), in pixels; got {box!r:.60}.")
    if len(picture.shape) != 2 or picture.channels not in (1, 3):
        raise ValueError("A box needs a 2-D image, in colour or grey.")
    (left, top, across, down), (height, width) = (round(n) for n in numbers), picture.shape
    region = (
        slice(max(top, 0), min(top + down, height)),
        slice(max(left, 0), min(left + across, width)),
    )
    if any(side.start >= side.stop for side in region):
        raise ValueError(
            f"The box lies outside the image, which is {width} wide and {height} high."
        )
    if picture.valid is not None and not picture.valid[region].any():
        raise ValueError("Every pixel in the box is masked out, transparent or NaN.")
    return region


def check_marks(scribbles: Any, box: Any, picture: Picture, most: int) -> Marks | None:
    """The marks, for at most so many segments. None if nothing is marked."""
    region = None if box is None else _check_box(box, picture)
    if scribbles is not None:
        scribbles = _check_scribbles(scribbles, picture, most if box is None else 2)
    if scribbles is not None and region and (scribbles == 1).sum() > (scribbles[region] == 1).sum():
        raise ValueError("A scribble on the object lies outside the box; widen the box.")
    return None if scribbles is None and region is None else Marks(picture.shape, scribbles, region)

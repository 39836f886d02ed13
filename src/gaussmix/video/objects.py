"""The objects in a mask, and their tracks from frame to frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from gaussmix.checks import Array


class MovingObject(NamedTuple):
    """A connected region of foreground.

    Attributes
    ----------
    box : tuple of int
        Left, top, width and height, in pixels.
    area : int
        The number of its pixels.
    centroid : tuple of float
        The mean x and y of its pixels.
    """

    box: tuple[int, int, int, int]
    area: int
    centroid: tuple[float, float]


def measure(runs: Array) -> list[MovingObject]:
    """The regions of connected runs (y, start, stop, region), largest first."""
    if not len(runs):
        return []
    y, start, stop, region = runs[np.argsort(runs[:, 3], kind="stable")].T.astype(np.int64)
    firsts, length = np.flatnonzero(np.diff(region, prepend=-1)), stop - start
    area = np.add.reduceat(length, firsts)
    left, top = np.minimum.reduceat(start, firsts), y[firsts]
    right, bottom = np.maximum.reduceat(stop, firsts), np.maximum.reduceat(y, firsts) + 1
    boxes = np.column_stack([left, top, right - left, bottom - top]).tolist()
    moments = np.add.reduceat(length * np.array([(start + stop - 1) / 2, y]), firsts, axis=1)
    centroids = (moments / area).T.tolist()
    return [
        MovingObject(tuple(boxes[i]), int(area[i]), tuple(centroids[i]))
        for i in np.argsort(-area, kind="stable")
    ]


@dataclass
class _Track:
    number: int
    last: MovingObject
    velocity: Array
    unseen: int = 0

    def expected(self) -> Array:
        return self.last.centroid + self.velocity * (self.unseen + 1)


class Tracker:
    """Gives an object the same number in each frame, from 1, by where it is expected next."""

    PATIENCE = 10  # frames that a track waits for an object that is hidden

    def __init__(self) -> None:
        self.count = 0
        self._tracks: list[_Track] = []

    def update(self, objects: Sequence[MovingObject]) -> list[int]:
        """The track number of each of a frame's objects."""
        paired = self._pair(objects)
        taken = {track.number for track in paired.values()}
        waiting = [t for t in self._tracks if t.number not in taken and t.unseen < self.PATIENCE]
        for track in waiting:
            track.unseen += 1
        for i, found in enumerate(objects):
            if i in paired:
                track = paired[i]
                moved = np.subtract(found.centroid, track.last.centroid) / (track.unseen + 1)
                paired[i] = _Track(track.number, found, (track.velocity + moved) / 2)
            else:
                self.count += 1
                paired[i] = _Track(self.count, found, np.zeros(2))
        self._tracks = [*paired.values(), *waiting]
        return [paired[i].number for i in range(len(objects))]

    def _pair(self, objects: Sequence[MovingObject]) -> dict[int, _Track]:
        """Pair objects with nearby tracks, the closest in place and size first."""
        if not (objects and self._tracks):
            return {}
        tree = KDTree([track.expected() for track in self._tracks])
        ranks = range(1, min(4, len(self._tracks)) + 1)
        distances, nearest = tree.query([found.centroid for found in objects], k=list(ranks))
        offers = []
        for i, found in enumerate(objects):
            for distance, j in zip(distances[i], nearest[i], strict=True):
                last = self._tracks[j].last
                size = max(*found.box[2:], *last.box[2:], 8)
                if distance <= 1.5 * size:
                    offers.append((distance / size + abs(np.log(found.area / last.area)) / 2, i, j))
        paired, taken = {}, set()
        for _, i, j in sorted(offers):
            if i not in paired and j not in taken:
                paired[i] = self._tracks[j]
                taken.add(j)
        return paired

"""The arrays of a background model, in the layout that the kernels stream through."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from gaussmix.checks import Array
from gaussmix.kernels.threads import run
from gaussmix.video.kernels import types as at
from gaussmix.video.kernels.pixels import TILE
from gaussmix.video.kernels.regions import SUMS, find_runs
from gaussmix.video.kernels.update import LINES

# The planes that outlive a frame, by their names in a saved state.
_BYTE_PLANES = {
    "owner": at.OWNER,
    "evidence": at.EVIDENCE,
    "probability": at.SMOOTH,
    "verdict": at.VERDICT,
    "mask": at.MASK,
    "streak": at.STREAK,
}
_FLOAT_PLANES = {
    "last_luma": at.SEEN,
    "last_blue": at.SEEN_BLUE,
    "last_red": at.SEEN_RED,
    "flicker": at.FLICKER,
}
# Waking a thread pays only if it gets this many pixels: of the mixtures, and of a light pass.
HEAVY, LIGHT = 100_000, 200_000


def _aligned(shape: tuple[int, ...], dtype: type) -> Array:
    """Zeros that start on a cache line."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def band_count(height: int, width: int, share: int, threads: int) -> int:
    return max(1, min(threads, height * width // share, height))


class Band:
    """Some rows of the frame, and the scratch that one thread needs for them."""

    def __init__(self, rows: tuple[int, int], padded: int, dtype: np.dtype) -> None:
        self.rows = rows
        self.lines = _aligned((LINES, padded + 2 * TILE), np.float32)
        self.tail = np.zeros(3 * TILE, dtype)
        self.sums = _aligned((padded + 3 * TILE,), np.float32)


class PixelMixtures:
    """Each pixel's mixture, and the planes that a frame passes through."""

    def __init__(self, height: int, width: int, count: int, dtype: np.dtype, threads: int) -> None:
        tiles = -(-width // TILE)
        self.height, self.width, self.count, self.padded = height, width, count, tiles * TILE
        self.weights = _aligned((height, tiles, count, TILE), np.float32)
        self.components = _aligned((count, height, tiles, at.FIELDS, TILE), np.float32)
        # A spare row above and below lets a vector overhang.
        self.planes = _aligned((at.PLANES, height + 2, self.padded + at.MARGIN), np.uint8)
        self.floats = _aligned((at.FLOATS, *self.planes.shape[1:]), np.float32)
        most = height * (width // 2 + 1)  # memory that is never touched costs nothing
        self._runs, self._sums = np.empty((most, 4), np.int32), np.empty((most, SUMS))
        self._bands = {}
        for share in (HEAVY, LIGHT):
            workers = band_count(height, width, share, threads)
            # Several bands a thread, so that a slow core or a busy part of the frame delays less.
            bands = 1 if workers == 1 else min(4 * workers, height)
            edges = [height * i // bands for i in range(bands + 1)]
            self._bands[share] = (
                [Band(rows, self.padded, dtype) for rows in pairwise(edges)],
                workers,
            )

    def each_band(self, work: Callable[[Band], object], share: int) -> None:
        run(work, *self._bands[share])

    def plane(self, index: int) -> Array:
        return self.planes[index, 1:-1, : self.width]

    def runs(self, plane: Array, wanted: bool) -> tuple[Array, Array]:
        """The connected runs of 255, or of other values, and room for their regions' sums."""
        count = find_runs(plane, self.width, wanted, self._runs)
        return self._runs[:count], self._sums[:count]

    def forget(self) -> None:
        self.weights[:] = self.floats[:] = self.planes[at.ROI + 1 :] = 0

    def means(self) -> Array:
        """(3, height, width): the colour of each pixel's heaviest component."""
        colour = self.components[0, :, :, :3].transpose(2, 0, 1, 3)
        return colour.reshape(3, self.height, -1)[..., : self.width]

    def arrays(self) -> dict[str, Array]:
        """What outlives a frame, free of padding. Every array ends in (height, width)."""
        shape, width = (self.height, self.padded), self.width
        weights = self.weights.transpose(2, 0, 1, 3).reshape(-1, *shape)[..., :width]
        fields = self.components.transpose(0, 3, 1, 2, 4).reshape(self.count, -1, *shape)
        used = weights[:, None] > 0
        used[0] = True  # even while unused, the first component is what a frame is compared with
        return {
            "weights": weights,
            "components": np.where(used, fields[..., :width], 0),
            **{name: self.plane(index) for name, index in _BYTE_PLANES.items()},
            **{name: self.floats[index, 1:-1, :width] for name, index in _FLOAT_PLANES.items()},
        }

    def fill(self, get: Callable[[str, tuple[int, ...], type], Array]) -> None:
        """Take back what `arrays` gave, from `get(name, shape, dtype)`."""
        size = self.height, self.width
        weights = get("weights", (self.count, *size), np.float32)
        components = get("components", (self.count, at.FIELDS, *size), np.float32)
        for tile, start in enumerate(range(0, self.width, TILE)):
            columns, lanes = slice(start, start + TILE), min(TILE, self.width - start)
            self.weights[:, tile, :, :lanes] = weights[..., columns].swapaxes(0, 1)
            self.components[:, :, tile, :, :lanes] = components[..., columns].swapaxes(1, 2)
        for name, index in _BYTE_PLANES.items():
            self.plane(index)[:] = get(name, size, np.uint8)
        for name, index in _FLOAT_PLANES.items():
            self.floats[index, 1:-1, : self.width] = get(name, size, np.float32)

    def move(self, dy: int, dx: int) -> None:
        """Follow a camera that has settled elsewhere. What comes into view is learned anew."""
        # The new strip has no weight yet, but zeros in its means would be an edge in the scene.
        arrays = {
            name: shifted(array, dy, dx, edge=name == "components")
            for name, array in self.arrays().items()
        }
        self.fill(lambda name, *_: arrays[name])


def shifted(array: Array, dy: int, dx: int, edge: bool = False) -> Array:
    """A copy moved down and to the right on its last two axes, with zeros or its `edge` behind."""
    if not (dy or dx):
        return array.copy(order="K")
    height, width = array.shape[-2:]
    kept = array[..., max(-dy, 0) : height - max(dy, 0), max(-dx, 0) : width - max(dx, 0)]
    behind = [(0, 0)] * (array.ndim - 2) + [(max(dy, 0), max(-dy, 0)), (max(dx, 0), max(-dx, 0))]
    return np.pad(kept, behind, "edge" if edge else "constant")

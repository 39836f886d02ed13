"""What happens to the scene as a whole: the camera shakes, and the light changes."""

import numpy as np

from gaussmix.checks import Array
from gaussmix.video.cover import background_points, is_object
from gaussmix.video.kernels.light import (
    BINS,
    SAMPLE_FIELDS,
    SEEN_LUMA,
    TRUST,
    measure_light,
    sample_light,
)
from gaussmix.video.kernels.shake import PATCH, Patches, find_shift
from gaussmix.video.kernels.types import GAIN, SEEN, UNREST, Step
from gaussmix.video.model import PixelMixtures

CELL_ROWS, CELL_COLUMNS, CELL_POINTS = 8, 10, 6
# The light is a median, so it needs no help until this share of the frame has changed.
UPHEAVAL = 0.25
_LEAST_SIDE = 15  # of a frame that has room for patches
COVERED_TRUST = 0.01  # what is left of the trust in a point that an object covers


def _grid(rows: Array, columns: Array) -> Array:
    return np.stack(np.broadcast_arrays(rows, columns), axis=-1).reshape(-1, 2).astype(np.intp)


def _spaced(cells: int, length: int) -> Array:
    """Even places along a side of the frame, of shape (cells, CELL_POINTS)."""
    count = cells * CELL_POINTS
    return ((np.arange(count) + 0.5) * length / count).reshape(cells, -1)


class Camera:
    """The shift from the model to the frame, up to a tenth of the frame's shorter side."""

    def __init__(self, height: int, width: int) -> None:
        self.shift = 0, 0
        self.rest = 0.0, 0.0  # a running mean of the shift
        self.usual = 0.0  # and of the alignment's score
        self.reach, pitch = min(height, width) // 10, max(1, min(height, width) // 80)
        margin = min(height, width) // 15
        room = margin + (PATCH - 1) * pitch + 1
        rows = np.linspace(margin, height - room, 6)[:, None]
        corners = _grid(rows, np.linspace(margin, width - room, 8))
        self._patches = Patches(corners, pitch, self.reach, np.zeros((len(corners), PATCH**2)))

    def find(self, frame: Array, model: PixelMixtures, step: Step) -> tuple[float, int, int]:
        """The score of the best alignment, and its shift."""
        if min(frame.shape[:2]) < _LEAST_SIDE:
            return 0.0, 0, 0
        return find_shift(frame, model.components, self._patches, step, self.usual or np.inf)

    def follow(self, frame: Array, model: PixelMixtures, step: Step) -> None:
        score, dy, dx = self.find(frame, model, step)
        self.usual = self.usual + 0.1 * (score - self.usual) if self.usual else score
        y, x = 0.98 * self.rest[0] + 0.02 * dy, 0.98 * self.rest[1] + 0.02 * dx
        self.shift, self.rest = (dy, dx), (y, x)
        away = max(abs(y), abs(x))
        if away > 2 and max(abs(dy - y), abs(dx - x)) < 0.3 * away:  # it has settled elsewhere
            model.move(dy, dx)
            self.shift, self.rest = (0, 0), (0.0, 0.0)


class Light:
    """The change of light since the last frame, on a coarse grid, and the frame's noise."""

    def __init__(self, height: int, width: int, padded: int) -> None:
        self.unrest = np.zeros(CELL_ROWS * CELL_COLUMNS)  # the size of each cell's recent changes
        self.noise = 0.0, 0.0  # of luma and of hue
        self.baffled = False  # no change of light explains the last frame
        self.still = False  # nearly all of the last frame was like the one before it
        self.covered = 0.0  # the share of the last frame that a large object hid
        self.field = np.zeros((CELL_ROWS, 4, padded), np.float32)
        rows, columns = _spaced(CELL_ROWS, height), _spaced(CELL_COLUMNS, width)
        self._points = _grid(rows[:, None, :, None], columns[:, None])
        # The points are listed cell by cell. This finds each one by its row and column.
        order = np.arange(len(self._points)).reshape(CELL_ROWS, CELL_COLUMNS, CELL_POINTS, -1)
        self._in_rows = order.swapaxes(1, 2).reshape(rows.size, columns.size)
        self._cells = np.zeros((len(self.unrest), 4))
        self._samples, self._counts = np.zeros((SAMPLE_FIELDS, len(self._points))), np.zeros(BINS)
        places = np.clip(
            (np.arange(padded) + 0.5) / width * CELL_COLUMNS - 0.5, 0, CELL_COLUMNS - 1
        )
        self._left = np.minimum(places.astype(np.intp), CELL_COLUMNS - 2)
        self._across = (places - self._left).astype(np.float32)

    def _is_still(self, model: PixelMixtures) -> bool:
        last = model.floats[SEEN, 1:][*self._points.T]
        change = np.abs(self._samples[SEEN_LUMA] - last)
        return bool(np.mean(change < 3 + 3 * max(self.noise[0], 1.0)) > 0.9)

    def follow(self, frame: Array, model: PixelMixtures, step: Step, young: bool) -> bool:
        """Measure the light. If it is changing, fill `field` and return True.

        A `young` model has one frame, and knows no noise yet.
        """
        cells = self._cells
        arrays = model.weights, model.components, model.planes
        changed = sample_light(frame, *arrays, step, self._points, self._samples)
        self.covered, self.still = 0.0, changed > UPHEAVAL and self._is_still(model)
        if changed > UPHEAVAL and not young:
            samples = self._samples.astype(np.float32).take(self._in_rows, axis=1)
            shown = background_points(samples, self.noise[0] + 2)
            if shown is None:  # the model stays as it is, in case the scene comes back
                self.baffled = True
                return False
            self.covered = 1 - shown.mean() if is_object(samples, shown) else 0.0
            self._samples[TRUST, self._in_rows[~shown]] *= COVERED_TRUST
        luma, hue = measure_light(self._samples, self._counts, cells)
        self.baffled = not young and luma > 3 * self.noise[0] + 8
        if not young:  # a new scene looks like a burst of noise, which must not blind the model
            luma, hue = min(luma, 1.1 * self.noise[0] + 0.3), min(hue, 1.1 * self.noise[1] + 0.3)
        self.noise = luma, hue
        if not (cells[:, :UNREST].any() or self.unrest.any()):
            return False
        gains = cells[:, GAIN]
        # No gain fits every surface of a cell, so thresholds widen while the light moves.
        stirred = np.minimum(0.5 * (np.abs(gains) + abs(gains.mean())), 0.1)
        self.unrest = np.maximum(np.where(self.unrest > 0.003, 0.7 * self.unrest, 0), stirred)
        cells[:, GAIN], cells[:, UNREST] = np.exp(gains), self.unrest
        grid = cells.reshape(CELL_ROWS, CELL_COLUMNS, 4).swapaxes(1, 2).astype(np.float32)
        np.multiply(np.diff(grid).take(self._left, axis=2), self._across, out=self.field)
        self.field += grid.take(self._left, axis=2)
        return True

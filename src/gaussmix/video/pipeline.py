"""The stages that a frame passes through, and what they remember between frames."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gaussmix.checks import Array
from gaussmix.video.clip import Moment, empty_scene, enlarged
from gaussmix.video.frames import check_frame, find_range, outgrown
from gaussmix.video.kernels import types as at
from gaussmix.video.kernels.masks import DEEPEST, box, discount_light
from gaussmix.video.kernels.regions import fill_holes, judge, reclaim_plain
from gaussmix.video.kernels.update import bare_update, update
from gaussmix.video.model import HEAVY, LIGHT, PixelMixtures, shifted
from gaussmix.video.scene import UPHEAVAL, Camera, Light

MIN_WEIGHT = 0.12  # a colour seen in this share of the frames is background
# With this share of the frame changed, and not by an object, the scene may be a new one. The model
# starts again after this many such frames, or after far fewer that hold still.
FLOOD, FLOOD_FRAMES, SETTLED_FRAMES = 0.6, 100, 10
# Frames of a clip's sample are far apart, so a ghost must be seen this many times as often.
CLIP_PATIENCE = 3.0
_PASSING = 0.04  # the rate of false alarms that a small object leaves on its path in such a sample


@dataclass(frozen=True)
class SubtractorOptions:
    """`BackgroundSubtractor`'s options, checked."""

    history: int
    threshold: float
    hold: int
    shadows: bool
    stabilize: bool
    min_area: int | None
    max_components: int
    bgr: bool
    value_range: tuple[float, float] | None
    refine: bool


class Pipeline:
    """The model and the stages for frames of one shape and type."""

    def __init__(
        self,
        options: SubtractorOptions,
        shape: tuple[int, ...],
        dtype: np.dtype,
        roi: Array | None,
        threads: int,
    ) -> None:
        self.options, self.shape, self.dtype, self.roi = options, shape, dtype, roi
        self.value_range = 0.0, 255.0
        height, width, _ = shape
        self.model = PixelMixtures(height, width, options.max_components, dtype, threads)
        self.model.plane(at.ROI)[:] = True if roi is None else roi
        self._begin_scene()
        self._patience = 1.0
        self.rate = 0.0  # at which the last frame is to be learned
        # Larger frames show larger objects, but noise of the same grain: filters grow between.
        zoom = max(1.0, math.sqrt(height * width / (320 * 240)))
        self._reach = min(round(2 * math.sqrt(zoom)), 8)
        self._grain = min(round(2 * zoom), at.MARGIN)  # the step over which texture is compared
        self._min_area = round(12 * zoom) if options.min_area is None else options.min_area
        self._small_hole = round(30 * zoom**2)

    def _begin_scene(self) -> None:
        height, width, _ = self.shape
        self.camera, self.light = Camera(height, width), Light(height, width, self.model.padded)
        self.age = 0  # frames learned since the scene was new
        self.flooded = 0  # frames in a row that were mostly change
        self.settled = 0  # and that also held still

    def apply(self, frame: Array, rate: float | None) -> None:
        too_bright = not self.options.value_range and outgrown(frame, *self.value_range)
        new_scene = self.flooded >= FLOOD_FRAMES or self.settled >= SETTLED_FRAMES
        if rate == 1 or (rate != 0 and (new_scene or too_bright)):
            self.model.forget()
            self._begin_scene()
        first = not self.age
        if first:
            self.value_range = self.options.value_range or find_range(frame)
        self.age += first or rate != 0
        if rate is None:
            rate = 1 / min(self.age, self.options.history)
        if not self.options.refine:
            self.rate = rate
            self._update_bare(frame)
        elif first:  # the second pass learns what the first one saw
            self._update(frame, self._step())
            self._update(frame, self._step())
        else:
            self._refined(frame, learning=rate > 0)
        self.rate = 0.0 if first else rate

    def learn_clip(self, moments: Sequence[Moment]) -> None:
        """Start from the clip's empty scene, and adapt to its sample, forward and then back.

        That drops what stood still for long and then left, learns how each pixel varies, and ends
        in the light in which the clip begins.
        """
        self.apply(moments[0].frame, None)  # for the range of values
        shifts = np.zeros((len(moments), 2), int)
        for _ in range(3):  # a shaking camera blurs the first scene, but each one aligns the next
            scene = empty_scene(moments, shifts, self._step().scale)
            self.apply(check_frame(scene.picture), 1)
            if not (self.options.stabilize and self.options.refine):
                break
            step, before = self._step(), shifts
            shifts = np.array([self.camera.find(m.frame, self.model, step)[1:] for m in moments])
            shifts -= np.median(shifts, axis=0).round().astype(int)
            if np.array_equal(shifts, before):
                break
        self._patience = CLIP_PATIENCE
        self.apply(scene.emptiest, None)  # this one tells the noise
        self.age, verdicts = max(self.age, len(moments)), self.model.plane(at.VERDICT)
        for i in [*range(len(moments)), *reversed(range(len(moments)))]:
            # A pixel outside the last mask may take its own change for light. That mask is of a
            # distant frame, so all are marked as hidden.
            self.model.plane(at.MASK)[:] = at.OBJECT
            self.apply(moments[i].frame, None)
            astir = enlarged(scene.astir[i], *verdicts.shape)
            verdicts[astir & (verdicts == at.OBJECT)] = at.NOTHING  # so that it is learned
        flicker = self.model.floats[at.FLICKER]
        flicker[flicker < _PASSING] = 0.0
        self._patience = 1.0

    def in_frame(self, plane: int) -> Array:
        """A copy of a byte plane, as it lies over the last frame."""
        result = shifted(self.model.plane(plane), *self.camera.shift)
        if self.roi is not None:
            result *= self.roi
        return result

    def _step(self, relit: bool = False) -> at.Step:
        options, rate, (black, white) = self.options, self.rate, self.value_range
        slowing = min(1.0, MIN_WEIGHT * options.history / max(options.hold, 1))
        # While the rate is high, one sighting must not be enough to make a colour background.
        min_weight = max(MIN_WEIGHT, min(2.5 * rate, 0.5))
        return at.Step(
            rate=rate,
            held_rate=rate * slowing,
            patience=self._patience,
            motion=2 + 2 * self.light.noise[0],
            min_weight=min_weight,
            threshold=options.threshold**2,
            luma_noise=self.light.noise[0] ** 2,
            hue_noise=self.light.noise[1] ** 2,
            scale=255 / (white - black),
            offset=-black * 255 / (white - black),
            red_first=float(not options.bgr),
            shift_y=float(self.camera.shift[0]),
            shift_x=float(self.camera.shift[1]),
            relit=float(relit),
        )

    def _update_bare(self, frame: Array) -> None:
        model = self.model
        shared = frame, model.weights, model.components, model.planes, self._step()
        model.each_band(lambda band: bare_update(*shared, band.lines, band.tail, *band.rows), HEAVY)

    def _update(self, frame: Array, step: at.Step) -> None:
        model = self.model
        arrays = frame, model.weights, model.components, model.planes, model.floats
        shared = *arrays, self.light.field, step
        model.each_band(lambda band: update(*shared, band.lines, band.tail, *band.rows), HEAVY)

    def _refined(self, frame: Array, learning: bool) -> None:
        model = self.model
        if self.options.stabilize:
            self.camera.follow(frame, model, self._step())
        step = self._step(learning and self.light.follow(frame, model, self._step(), self.age <= 2))
        self._update(frame, step)
        self._discount_light()
        self._box(at.EVIDENCE, at.SOLID, 127.0, self._reach // 2, means=at.SMOOTH)
        self._box(at.SOLID, at.GROWN, 0.0, self._reach)  # with the next, this closes cracks
        self._box(at.GROWN, at.SOLID, 254.9, self._reach)
        solid = model.planes[at.SOLID, 1:-1]
        fill_holes(model.planes, model.width, *model.runs(solid, False), self._small_hole)
        model.planes[at.VERDICT] = at.NOTHING
        arrays = frame, model.components, model.planes, model.floats
        area, covered = model.height * model.width, self.light.covered
        # A region that makes up much of a large object is a part of that object.
        hidden = 1.0 if self.light.baffled else covered
        sure_area = hidden * area / 3 if hidden > UPHEAVAL else math.inf
        regions = model.runs(solid, True)
        changed = judge(*arrays, step, *regions, self._reach, self._min_area, sure_area)
        flood = changed / area - covered > FLOOD or self.light.baffled
        self.flooded = self.flooded + 1 if flood and learning else 0
        self.settled = self.settled + 1 if self.flooded and self.light.still else 0

    def _discount_light(self) -> None:
        model = self.model
        # Without hue to tell them apart, a dark patch is more often an object than a shadow.
        hueless = self.light.noise[1] < 0.1 and not model.components[0, ::16, :, at.BLUE, 0].any()
        depth = 0.0 if not self.options.shadows else 0.35 if hueless else DEEPEST
        noise = 14 + 4.5 * self.light.noise[0]  # in the sum of four differences
        shared = model.planes, model.floats, model.width, self._grain, noise, depth
        model.each_band(lambda band: discount_light(*shared, *band.rows), LIGHT)
        if depth:
            darker = model.runs(model.planes[at.DARKER, 1:-1], True)
            reclaim_plain(model.planes, model.floats, *darker, self._grain, self._min_area)

    def _box(self, source: int, above: int, level: float, radius: int, means: int = -1) -> None:
        shared = self.model.planes, source, means, above, level, radius, self.model.width
        self.model.each_band(lambda band: box(*shared, band.sums, *band.rows), LIGHT)

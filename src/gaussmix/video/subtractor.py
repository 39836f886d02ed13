"""`BackgroundSubtractor`: an adaptive mixture for each pixel of a video."""

from collections.abc import Iterable
from dataclasses import asdict, fields
from numbers import Real
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gaussmix.checks import Array, check_choice, check_number
from gaussmix.kernels.threads import thread_count
from gaussmix.limits import PIXEL_COMPONENTS
from gaussmix.model.state import State
from gaussmix.storage import archives
from gaussmix.video.clip import sample_clip
from gaussmix.video.frames import check_alike, check_clip, check_frame, check_range, to_frame
from gaussmix.video.kernels.types import MASK, SMOOTH
from gaussmix.video.objects import MovingObject, measure
from gaussmix.video.pipeline import Pipeline, SubtractorOptions
from gaussmix.video.state import frame_kind, restore_scene, scene_of


class BackgroundSubtractor:
    """Separates moving objects from the background of a video, one frame at a time.

    Each pixel has an adaptive Gaussian mixture (Stauffer and Grimson 1999; Zivkovic 2004). The
    defaults also cope with shadows, water and leaves, stopped objects and the ghosts that they
    leave, changes of light, and a shaking camera.

    Parameters
    ----------
    history : int, default=500
        About how many frames the background remembers.
    threshold : float, default=3.5
        Standard deviations from the background at which a pixel has changed.
    hold : int, default=1500
        About how many frames a stopped object stays foreground.
    shadows : bool, default=True
        Tell shadows and patches of light from objects. Turn it off for thermal or depth video.
    stabilize : bool, default=True
        Follow a shaking camera.
    min_area : int or "auto", default="auto"
        The fewest pixels in an object: 12 at 320x240, and 62 at 1080p.
    roi : array of shape (height, width), optional
        The region of interest. Where it is zero, the mask is too.
    bgr : bool, default=False
        Colour frames are in OpenCV's order.
    value_range : (float, float), optional
        The values of black and white. For 16-bit frames they are found from the frames.
    max_components : int, default=5
        The most components that a pixel may have, from 2 to 8.
    refine : bool, default=True
        False leaves the bare mixtures: faster, with none of the remedies above.
    n_jobs : int, optional
        Threads. By default, all usable cores. Masks do not depend on it.

    Attributes
    ----------
    n_frames_ : int
        How many frames `apply` has taken.

    Examples
    --------
    >>> scene = np.full((60, 80), 90, dtype=np.uint8)
    >>> subtractor = BackgroundSubtractor()
    >>> for _ in range(20):
    ...     mask = subtractor.apply(scene)
    >>> scene[20:40, 30:40] = 200
    >>> mask = subtractor.apply(scene)
    >>> subtractor.objects()[0].box
    (30, 20, 10, 20)
    """

    def __init__(
        self,
        *,
        history: int = 500,
        threshold: float = 3.5,
        hold: int = 1500,
        shadows: bool = True,
        stabilize: bool = True,
        min_area: int | str = "auto",
        roi: ArrayLike | None = None,
        bgr: bool = False,
        value_range: tuple[float, float] | None = None,
        max_components: int = 5,
        refine: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        switches = {"shadows": shadows, "stabilize": stabilize, "bgr": bgr, "refine": refine}
        for name, value in switches.items():
            check_choice(name, value, (True, False))
        self.options = SubtractorOptions(
            history=_check_between("history", history, 1),
            threshold=_check_between("threshold", threshold, 0.1, whole=False),
            hold=_check_between("hold", hold, 0),
            min_area=_check_between("min_area", min_area, 0, auto=True),
            value_range=None if value_range is None else check_range(value_range),
            max_components=_check_between("max_components", max_components, 2, PIXEL_COMPONENTS),
            **{name: bool(value) for name, value in switches.items()},
        )
        self.roi = None if roi is None else _check_roi(roi)
        self.n_frames_ = 0
        self._threads = thread_count(n_jobs)
        self._pipeline: Pipeline | None = None

    def fit(self, frames: Iterable[ArrayLike]) -> Self:
        """Learn the empty scene from a whole clip, in place of anything learned before.

        `apply` then adapts from there, and is best begun at the clip's first frame. Objects are
        found even if they are there from the start, or if the scene is never empty.

        Parameters
        ----------
        frames : iterable of frames
            They are read once, and at most 64 are kept, so a generator may run for hours.
        """
        if not (moments := sample_clip(check_clip(frames))):
            raise ValueError("fit needs at least one frame.")
        self._start(moments[0].frame.shape, moments[0].frame.dtype).learn_clip(moments)
        self.n_frames_ = 0
        return self

    def apply(self, frame: ArrayLike, learning_rate: float | None = None) -> Array:
        """Find the foreground of the next frame, and learn from it.

        Parameters
        ----------
        frame : uint8 or uint16 array of shape (height, width) or (height, width, 3)
            An alpha channel is ignored.
        learning_rate : float, optional
            From 0, which learns nothing, to 1, which starts again from this frame. None or a
            negative number gives 1 / `history`, and more while the model is young.

        Returns
        -------
        mask : uint8 array of shape (height, width)
            255 for foreground, 127 for shadow and 0 for background.
        """
        rate, pixels = _check_rate(learning_rate), check_frame(frame)
        pipeline = self._pipeline or self._start(pixels.shape, pixels.dtype)
        check_alike(pixels, self.n_frames_, pipeline.shape, pipeline.dtype)
        pipeline.apply(pixels, rate)
        self.n_frames_ += 1
        return pipeline.in_frame(MASK)

    @property
    def value_range_(self) -> tuple[float, float]:
        """The values taken as black and white."""
        return self._started().value_range

    def background(self) -> Array:
        """The scene without its moving objects, with the frames' type and channels."""
        pipeline = self._started()
        channels = pipeline.shape[2]
        image = to_frame(pipeline.model.means(), *pipeline.value_range, channels, pipeline.dtype)
        return image[..., ::-1].copy() if channels == 3 and self.options.bgr else image

    def foreground_probability(self) -> Array:
        """For each pixel of the last frame, a float32 from 0 (background) to 1 (foreground).

        It is one half at `threshold`, discounts shadows, and is smoothed. It is a score of the
        pixel's own surroundings, taken before ghosts are dropped and holes filled.
        """
        return self._started().in_frame(SMOOTH) / np.float32(255)

    def objects(self) -> list[MovingObject]:
        """The last mask's connected regions, largest first: each has `box`, `area`, `centroid`."""
        pipeline = self._started()
        return measure(pipeline.model.runs(pipeline.in_frame(MASK), True)[0])

    def save(self, path: str | PathLike[str]) -> None:
        """Write the whole state as a .npz file, from which `load` resumes exactly."""
        header: dict[str, Any] = {"options": asdict(self.options), "frames": self.n_frames_}
        arrays = {} if self.roi is None else {"roi": self.roi}
        if self._pipeline is not None:
            header["scene"] = scene_of(self._pipeline)
            arrays |= self._pipeline.model.arrays()
        archives.write(path, header, arrays)

    @classmethod
    def load(cls, path: str | PathLike[str], n_jobs: int | None = None) -> "BackgroundSubtractor":
        """Read what `save` wrote. Raises `ValueError` for any other file."""
        with archives.reading(path) as (saved, arrays):
            header = State(saved)
            options = header.get("options", dict)
            if set(options) != {field.name for field in fields(SubtractorOptions)}:
                raise ValueError("its options are not valid")
            if options["min_area"] is None:
                options["min_area"] = "auto"
            subtractor = cls(**options, roi=arrays.get("roi"), n_jobs=n_jobs)
            subtractor.n_frames_ = header.count("frames")
            if header.has("scene"):
                scene = header.group("scene")
                restore_scene(subtractor._start(*frame_kind(scene)), scene, arrays)
        return subtractor

    def __repr__(self) -> str:
        return f"<BackgroundSubtractor after {self.n_frames_} frames>"

    def _start(self, shape: tuple[int, ...], dtype: np.dtype) -> Pipeline:
        if self.roi is not None and self.roi.shape != shape[:2]:
            raise ValueError(
                f"The region of interest is {self.roi.shape[1]}x{self.roi.shape[0]}, but the "
                f"frames are {shape[1]}x{shape[0]}."
            )
        self._pipeline = Pipeline(self.options, shape, dtype, self.roi, self._threads)
        return self._pipeline

    def _started(self) -> Pipeline:
        if self._pipeline is None:
            raise ValueError("The subtractor has seen no frame yet; call fit or apply first.")
        return self._pipeline


def _check_between(
    name: str, value: Any, least: float, most: int = 10**12, whole: bool = True, auto: bool = False
) -> Any:
    if isinstance(value, int | float | np.number) and value > most:
        raise ValueError(f"{name} must be at most {most:,}.")
    return check_number(name, value, least, whole, auto)


def _check_roi(roi: ArrayLike) -> Array:
    mask = np.asarray(roi)
    if mask.ndim != 2 or mask.dtype.kind not in "buif":
        raise ValueError("roi must be an array of shape (height, width), non-zero where wanted.")
    if not mask.any():
        raise ValueError("The region of interest is empty.")
    return mask != 0


def _check_rate(rate: Any) -> float | None:
    if rate is None:
        return None
    if not isinstance(rate, Real) or not float(rate) <= 1:
        raise ValueError(f"learning_rate must be from 0 to 1, or None; got {rate!r}.")
    return None if float(rate) < 0 else float(rate)

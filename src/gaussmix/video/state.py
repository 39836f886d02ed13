"""What a pipeline remembers, as the fields and arrays of a saved state, and back again."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gaussmix.checks import Array
from gaussmix.model.state import State
from gaussmix.video.frames import check_range, check_size
from gaussmix.video.pipeline import Pipeline

_DTYPES: dict[int, np.dtype] = {8: np.dtype(np.uint8), 16: np.dtype(np.uint16)}


def scene_of(pipeline: Pipeline) -> dict[str, Any]:
    camera, light = pipeline.camera, pipeline.light
    return {
        **dict(zip(("height", "width", "channels"), pipeline.shape, strict=True)),
        "bits": 8 * pipeline.dtype.itemsize,
        "value_range": pipeline.value_range,
        "age": pipeline.age,
        "flooded": pipeline.flooded,
        "settled": pipeline.settled,
        "rate": pipeline.rate,
        "shift": camera.shift,
        "rest": camera.rest,
        "alignment": camera.usual,
        "noise": light.noise,
        "unrest": light.unrest.tolist(),
    }


def frame_kind(scene: State) -> tuple[tuple[int, int, int], np.dtype]:
    """The shape and type of a saved scene's frames."""
    shape = scene.count("height"), scene.count("width"), scene.count("channels")
    check_size(*shape[:2])
    if shape[2] not in (1, 3) or scene.count("bits") not in _DTYPES:
        raise ValueError("its type of frame is not valid")
    return shape, _DTYPES[scene.count("bits")]


def _bounded(scene: State, name: str, low: float, high: float, *shape: int) -> Any:
    values = scene.array(name, *shape)
    if values.min() < low or values.max() > high:
        raise ValueError(f"{name} is out of range")
    return values.tolist()


def restore_scene(pipeline: Pipeline, scene: State, arrays: Mapping[str, Any]) -> None:
    camera, light = pipeline.camera, pipeline.light
    pipeline.value_range = check_range(scene.array("value_range", 2))
    pipeline.age, pipeline.flooded = scene.count("age"), scene.count("flooded")
    pipeline.settled = scene.count("settled") if scene.has("settled") else 0  # from version 2
    pipeline.rate = _bounded(scene, "rate", 0, 1)
    dy, dx = _bounded(scene, "shift", -camera.reach, camera.reach, 2)
    camera.shift, camera.usual = (int(dy), int(dx)), scene.number("alignment")
    camera.rest = tuple(_bounded(scene, "rest", -camera.reach, camera.reach, 2))
    light.noise = tuple(_bounded(scene, "noise", -1, 255, 2))
    light.unrest[:] = _bounded(scene, "unrest", 0, 1, len(light.unrest))
    pipeline.model.fill(lambda *wanted: _array(arrays, *wanted))


def _array(arrays: Mapping[str, Any], name: str, shape: tuple[int, ...], dtype: type) -> Array:
    array = arrays.get(name)
    if not isinstance(array, np.ndarray) or array.shape != shape or array.dtype.type != dtype:
        raise ValueError(f"{name} is missing, or has the wrong shape or type")
    low, high = (0, 1.01) if name in ("weights", "flicker") else (-1e8, 1e8)
    if not low <= float(array.min()) <= float(array.max()) <= high:  # NaN fails too
        raise ValueError(f"{name} is out of range")
    return array

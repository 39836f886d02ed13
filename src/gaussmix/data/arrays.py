"""Moving arrays between NumPy and libraries that follow the array API."""

from typing import Any

import numpy as np

from gaussmix.checks import Array


def is_foreign(array: Any) -> bool:
    """Whether this is a tensor of PyTorch, CuPy or the like."""
    tensor = hasattr(array, "__dlpack__") and hasattr(array, "device")
    return tensor and not isinstance(array, np.ndarray)


def to_host(array: Any) -> Array:
    if isinstance(array, np.ndarray):
        return array
    if hasattr(array, "cpu"):  # PyTorch, whose tensors take no device in DLPack before 2.9
        return array.detach().cpu().numpy()
    return np.from_dlpack(array, device="cpu")


def like(other: Any, array: Array) -> Any:
    """A NumPy array as the same kind as `other`, on its device."""
    if isinstance(other, np.ndarray):
        return array
    from array_api_compat import array_namespace

    return array_namespace(other).asarray(array, device=other.device)


def unmasked(array: Any) -> Any:
    """A masked array with NaN for its masked cells, and anything else as it is."""
    return np.ma.filled(array.astype(float), np.nan) if np.ma.isMaskedArray(array) else array


def compact(rows: Array) -> Array:
    """The rows in float32, unless that would blur a column whose offset dwarfs its range."""
    low, high = np.fmin.reduce(rows).astype(float), np.fmax.reduce(rows).astype(float)
    size = np.fmax(np.abs(low), np.abs(high))
    blurred = (size > 1e3 * (high - low)) & (high > low)
    blurred |= (size > 1e15) | ((size > 0) & (size < 1e-15))  # their squares would not fit
    return np.asarray(rows, float if blurred.any() else np.float32)


def local_spread(rows: Array) -> Array:
    """About a column's spread within a group, however far apart the groups are."""
    ordered, reach = np.sort(rows, axis=0), max(len(rows) // 20, 1)
    spans = np.ma.masked_invalid(ordered[reach:] - ordered[:-reach])
    return 10 * np.ma.filled(np.ma.median(spans, axis=0), 0.0)

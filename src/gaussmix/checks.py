"""Checks on options and parameters. Each names the value that it refuses."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

LARGEST_VALUE = 1e150  # squares must not overflow


def column_name(names: Any, index: int | np.integer) -> str:
    return f"column {index}" if names is None else f"column {str(names[index])!r}"


def check_number(
    name: str, value: Any, least: float, whole: bool = False, auto: bool = False
) -> Any:
    """The value of a numeric option, or None for "auto" where that is allowed."""
    if auto and isinstance(value, str) and value == "auto":
        return None
    if isinstance(value, Integral if whole else Real) and least <= value < 1e308:  # type: ignore[operator]
        return int(value) if whole else float(value)  # type: ignore[call-overload]
    kind = "an integer" if whole else "a number"
    also = ', or "auto"' if auto else ""
    raise ValueError(f"{name} must be {kind} of at least {least:g}{also}; got {value!r}.")


def check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if not isinstance(value, str | bool | np.bool_) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_shape(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    """A finite float64 copy of a parameter that must have this shape."""
    try:
        array = np.array(value, np.float64, order="C")
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{name} must be an array of numbers, of shape {shape}.") from None
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, but has {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite.")
    return array


def check_proportions(name: str, value: Any, k: int) -> Array:
    weights = check_shape(name, value, (k,))
    if weights.min() < 0 or abs(weights.sum() - 1) > 1e-6:
        raise ValueError(f"{name} must be non-negative and sum to 1; the sum is {weights.sum():g}.")
    return weights


def check_labels(name: str, value: Any, n: int, k: int) -> Array:
    """Component numbers for each row, with -1 for none."""
    labels = check_shape(name, value, (n,))
    if (labels != np.rint(labels).clip(-1, k - 1)).any():
        raise ValueError(f"{name} must be whole numbers from 0 to {k - 1}, or -1 for unknown.")
    return labels.astype(np.intp)


def check_positive_definite(label: str, held: Array) -> Array:
    """Check that covariances or precisions are symmetric and positive definite."""
    diagonals = held if held.ndim == 2 else held.diagonal(0, 1, 2)
    if not (diagonals > 0).all():
        raise ValueError(f"{label} must be positive definite.")
    if held.ndim == 3:
        widths = np.sqrt(diagonals)
        scaled = held / widths[:, :, None] / widths[:, None]
        if not np.allclose(scaled, scaled.mT, rtol=0, atol=1e-5):
            raise ValueError(f"{label} must be symmetric.")
        try:
            np.linalg.cholesky(scaled)
        except np.linalg.LinAlgError:
            raise ValueError(f"{label} must be positive definite.") from None
    return held

"""The shapes in which callers give and get covariances.

A part holds one for each component: (K, d) if diagonal, and otherwise (K, d, d).
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from gaussmix.checks import Array, check_positive_definite, check_shape
from gaussmix.model import passes
from gaussmix.model.parts.structures import as_matrices, structure, variances

# scikit-learn's shapes. An mclust code always has one full matrix for each component.
_AXES = {"tied": "ij", "diag": "ki", "spherical": "k", "tied_diag": "i", "tied_spherical": ""}


def public(name: str, held: Array) -> Array:
    """Covariances, precisions or their factors in the shape for this covariance type."""
    axes = _AXES.get(name, "kij")
    if "j" in axes:
        held = as_matrices(held)
    elif "i" not in axes:
        held = held[:, 0]
    return np.array(held if "k" in axes else held[0])


def spread_out(name: str, label: str, given: Any, k: int, d: int) -> Array:
    """The reverse of `public`, for a caller's array called `label`."""
    axes = _AXES.get(name, "kij")
    array = check_shape(label, given, tuple(k if axis == "k" else d for axis in axes))
    if "j" not in axes:
        return np.broadcast_to(array if "i" in axes else array[..., None], (k, d)).copy()
    array = np.broadcast_to(array, (k, d, d))
    return (variances(array) if structure(name).diagonal else array).copy()


def inverse(held: Array) -> Array:
    if held.ndim == 2:
        return 1 / held
    inverted = np.linalg.inv(held)
    return (inverted + inverted.mT) / 2


def attribute(which: str, name: str, held: Array) -> Array:
    """`covariances_`, `precisions_` or `precisions_cholesky_`, from the covariances."""
    if which == "covariances_":
        return public(name, held)
    factors = passes.gaussians(np.zeros(held.shape[:2]), held).factors
    upper = factors if factors.ndim == 2 else factors.mT
    return public(name, _squared(upper) if which == "precisions_" else upper)


def covariances(given: Mapping[str, Any], name: str, k: int, d: int) -> Array:
    """The reverse of `attribute`, from the first of several attributes.

    Covariances that agree with it are taken as they are, since an inverse loses digits.
    """
    (which, value), *_ = given.items()
    held = spread_out(name, which, value, k, d)
    if which == "covariances_":
        return check_positive_definite(which, held)
    if "covariances_" in given and which == "precisions_cholesky_":
        with suppress(ValueError):
            own = covariances({"covariances_": given["covariances_"]}, name, k, d)
            if np.allclose(attribute(which, name, own), value, rtol=1e-7, atol=0):
                return own
    precisions = held if which == "precisions_" else _squared(held)
    return inverse(check_positive_definite(which, precisions))


def _squared(upper: Array) -> Array:
    return upper**2 if upper.ndim == 2 else upper @ upper.mT


def type_of(shape: tuple[int, ...], k: int, d: int) -> str:
    """Which of scikit-learn's covariance types has this shape."""
    shapes = {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}
    matches = [name for name, expected in shapes.items() if shape == expected]
    if len(matches) > 1 and d > 1:
        raise ValueError(
            f"covariances of shape {shape} could be tied or diag; give covariance_type."
        )
    if not matches:
        expected = ", ".join(f"{size} for {name}" for name, size in shapes.items())
        raise ValueError(f"covariances must have shape {expected}; got {shape}.")
    return matches[0]

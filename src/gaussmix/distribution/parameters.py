"""The checks on a frozen mixture's parameters."""

from typing import Any

import numpy as np

from gaussmix.checks import Array


def _numbers(name: str, value: Any) -> Array:
    try:
        array = np.array(value, float, order="C", ndmin=1)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be an array of numbers.") from None
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite.")
    return array


def _matrices(covariances: Array) -> Array:
    variances = covariances.diagonal(0, 1, 2)
    widths = np.sqrt(np.abs(variances))
    if (np.abs(covariances - covariances.mT) > 1e-5 * widths[:, :, None] * widths[:, None]).any():
        raise ValueError("covariances must be symmetric.")
    covariances = (covariances + covariances.mT) / 2
    try:
        np.linalg.cholesky(covariances)
    except np.linalg.LinAlgError:
        raise ValueError("covariances must be positive definite.") from None
    return covariances


def _degrees(dof: Any, k: int) -> Array | None:
    if dof is None or np.all(np.asarray(dof) == np.inf):
        return None
    degrees = _numbers("dof", dof)
    if degrees.shape not in ((1,), (k,)) or degrees.min() <= 0:
        raise ValueError(f"dof must be one positive number, or {k}.")
    return np.broadcast_to(degrees, k).copy()


def checked(weights: Any, means: Any, covariances: Any, dof: Any, columns: Any) -> dict[str, Any]:
    """The fields of a `Mixture`, as read-only copies."""
    weights, means = _numbers("weights", weights), _numbers("means", means)
    covariances, k = _numbers("covariances", covariances), len(weights)
    if weights.ndim != 1 or not weights.any() or weights.min() < 0:
        raise ValueError("weights must be a flat array, none negative and not all zero.")
    if means.shape == (k,):
        means = means[:, None]
    if means.ndim != 2 or len(means) != k or not means.size:
        raise ValueError(f"means must have shape ({k}, d), but has {means.shape}.")
    d = means.shape[1]
    if d == 1 and covariances.shape in ((k,), (k, 1)):
        covariances = covariances.reshape(k, 1, 1)
    if covariances.shape != (k, d, d):
        raise ValueError(f"covariances must have shape {(k, d, d)}, but has {covariances.shape}.")
    if columns is not None:
        columns = (columns,) if isinstance(columns, str) else tuple(map(str, columns))
        if not len(columns) == len(set(columns)) == d:
            raise ValueError(f"columns must hold {d} different names.")
    fields = {"weights": weights / weights.sum(), "means": means, "dof": _degrees(dof, k)}
    fields["covariances"] = _matrices(covariances)
    for array in fields.values():
        if array is not None:
            array.flags.writeable = False
    return {**fields, "columns": columns}

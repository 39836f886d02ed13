"""The options that state what the caller already knows, checked and put in a model's terms."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gaussmix.checks import Array, check_choice, check_number, check_positive_definite, check_shape
from gaussmix.fitting.dataset import Dataset
from gaussmix.model.parts.prior import Prior, overall
from gaussmix.model.parts.structures import Structure
from gaussmix.model.parts.student import check_dof


def _by_component(estimator: Any, name: str, k: int) -> dict[int, Any]:
    if (given := vars(estimator).get(name)) is None:
        return {}
    # A model file's keys are text.
    numbers = {str(c): c for c in range(k)}
    if not isinstance(given, Mapping) or any(str(key) not in numbers for key in given):
        raise ValueError(f"{name} must be a dict whose keys are components, from 0 to {k - 1}.")
    return {numbers[str(key)]: value for key, value in given.items()}


def one_covariance(name: str, value: Any, d: int, diagonal: bool) -> Array:
    """One covariance, given as a variance, a diagonal or a matrix."""
    rank = min(np.ndim(value), 2)
    array = check_shape(name, value, (d,) * rank)
    if rank < 2:
        held = np.full(d, array) if diagonal else array * np.eye(d)
    elif diagonal and np.count_nonzero(array - np.diag(array.diagonal())):
        raise ValueError(f"{name} must be diagonal, as the covariance type is.")
    else:
        held = array.diagonal().copy() if diagonal else array
    return check_positive_definite(name, held[None])[0]


def fixed_weights(estimator: Any, k: int) -> dict[int, float]:
    given = _by_component(estimator, "fixed_weights", k)
    weights = {c: check_number(f"fixed_weights[{c}]", w, 1e-12) for c, w in given.items()}
    total, whole = sum(weights.values()), len(weights) == k and not estimator.noise
    if abs(total - 1) > 1e-6 if whole else total >= 1:
        raise ValueError(f"fixed_weights sum to {total:g}; right is {'1' if whole else 'below 1'}.")
    return weights


def fixed_means(estimator: Any, k: int, d: int) -> dict[int, Array]:
    given = _by_component(estimator, "fixed_means", k).items()
    return {c: check_shape(f"fixed_means[{c}]", np.atleast_1d(mean), (d,)) for c, mean in given}


def fixed_covariances(estimator: Any, structure: Structure, k: int, d: int) -> dict[int, Array]:
    given, diagonal = _by_component(estimator, "fixed_covariances", k).items(), structure.diagonal
    return {c: one_covariance(f"fixed_covariances[{c}]", own, d, diagonal) for c, own in given}


def conjugate_prior(given: Any, data: Dataset, structure: Structure, k: int) -> Prior | None:
    """True is the prior of Fraley and Raftery (2007): weak, and scaled to the data.

    A number is how many rows that prior's covariance is worth. A dict sets any of the
    normal-inverse-Wishart's `mean`, `shrinkage`, `dof` and `scale`.
    """
    if given is None or given is False:
        return None
    mean, covariance = overall(data.block, data.floor.variances, structure.diagonal)
    d = len(mean)
    scale, extra = covariance / k ** (2 / d), 3 if structure.diagonal else d + 2
    if not isinstance(given, bool | Mapping):
        rows = check_number("prior", given, 1e-9)
        return Prior(mean, 0.01, scale * rows, rows)
    parts = given if isinstance(given, Mapping) else {}
    if unknown := set(parts) - {"mean", "shrinkage", "dof", "scale"}:
        raise ValueError(f"prior takes mean, shrinkage, dof and scale, but not {unknown.pop()!r}.")
    return Prior(
        check_shape("prior['mean']", parts.get("mean", mean), (d,)),
        check_number("prior['shrinkage']", parts.get("shrinkage", 0.01), 0),
        one_covariance("prior['scale']", parts.get("scale", scale), d, structure.diagonal),
        check_number("prior['dof']", parts.get("dof", d + 2), 0) + extra,
    )


def tails(dof: Any, k: int) -> dict[str, Any]:
    """The fields of a part with Student-t tails."""
    if isinstance(dof, str):
        check_choice("dof", dof, ("auto", "shared"))
        return {"shared": dof == "shared"}
    return {"dof": check_dof(check_shape("dof", dof, (k,) if np.ndim(dof) else ()))}

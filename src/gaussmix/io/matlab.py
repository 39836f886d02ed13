"""A mixture as a MAT file, in the shapes that MATLAB's `gmdistribution` takes."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gaussmix.core.structures import CODES, NAMES, as_matrices, structure
from gaussmix.estimators import layout
from gaussmix.estimators.gaussian import GaussianMixture
from gaussmix.io.tables.mat import read_variables
from gaussmix.kernels.compile import Array
from gaussmix.storage.atomic import replacing


def check_writable(model: Any) -> None:
    """Refuse a model, fitted or not, whose density is not that of a plain Gaussian mixture."""
    plain = {"GaussianMixture", "FactorMixture", "BayesianGaussianMixture"}
    if not plain & {kind.__name__ for kind in type(model).__mro__}:
        problem = f"a {type(model).__name__}"
    elif getattr(model, "noise", False):
        problem = "a noise component"
    elif (logs := getattr(model, "log_columns", None)) is not None and np.size(logs):
        problem = "columns fitted as logs"
    else:
        return
    raise ValueError(f"MATLAB's gmdistribution cannot hold {problem}; save the model as JSON.")


def _sigma(matrices: Array, name: str) -> Array:
    """d x d x K; 1 x d for each if they are diagonal, and without K if they are shared."""
    shape = structure(name)
    stack = matrices.diagonal(0, 1, 2)[:, None, :] if shape.diagonal else matrices
    stack = (stack + stack.mT) / 2 if not shape.diagonal else stack  # MATLAB insists on symmetry
    return stack[0] if "V" not in shape.code or len(stack) == 1 else stack.transpose(1, 2, 0)


def save_model(
    model: Any, path: str | PathLike[str], extra: Mapping[str, Array] | None = None
) -> None:
    """Write `mu`, `Sigma` and `ComponentProportion`, and any `extra` variables."""
    from scipy.io import savemat

    check_writable(model)
    check_is_fitted(model)
    name = "full"
    if isinstance(model, GaussianMixture):  # one with assigned parameters has only the option
        name = getattr(model, "covariance_type_", model.covariance_type)
    variables = {
        "mu": np.asarray(model.means_, float),
        "Sigma": _sigma(np.asarray(model.covariance_matrices_, float), name),
        "ComponentProportion": np.asarray(model.weights_, float)[None, :],
        "Structure": name,
        **(extra or {}),
    }
    if (names := getattr(model, "feature_names_in_", None)) is not None:
        variables["VariableNames"] = np.array(names, object)[None, :]
    with replacing(path) as draft, draft.open("wb") as file:
        savemat(file, variables, oned_as="column")


def _sigma_is_flat(path: Path, group: str | None) -> bool:
    """Whether `Sigma` has one row. When K = d, only that tells 1 x d x K from d x d."""
    from scipy.io import loadmat

    try:
        found = loadmat(path, variable_names=[group or "Sigma"])
        return len(found[group]["Sigma"].flat[0] if group else found["Sigma"]) == 1
    except NotImplementedError:  # version 7.3, whose axes are in the other order
        import h5py

        with h5py.File(path) as tree:
            return tree[f"{group or ''}/Sigma"].shape[-1] == 1


def _model(fields: Mapping[str, Any], flat: bool) -> GaussianMixture:
    weights = np.ravel(np.array(fields["ComponentProportion"], float))
    means, sigma, k = np.array(fields["mu"], float), np.array(fields["Sigma"], float), len(weights)
    if not k * means.size or means.size % k or (means.ndim == 2 and len(means) != k):
        raise ValueError(f"mu must have a row for each of the {k} in ComponentProportion")
    d = means.size // k
    rows = 1 if flat else d
    if sigma.shape not in [tuple(n for n in (rows, d, each) if n != 1) for each in (1, k)]:
        raise ValueError(f"Sigma has a shape that does not suit mu, which is {k} x {d}")
    stack, diagonal = sigma.reshape(rows, d, -1).transpose(2, 0, 1), flat and d > 1
    name = [["full", "tied"], ["diag", "tied_diag"]][diagonal][len(stack) < k]
    matrices = np.broadcast_to(stack * np.eye(d) if diagonal else stack, (k, d, d))
    # gmdistribution rescales proportions that do not sum to 1.
    weights = (
        weights / weights.sum() if abs(weights.sum() - 1) > 1e-9 and weights.any() else weights
    )
    saved = fields.get("Structure")
    if isinstance(saved, str) and saved in (*NAMES, *CODES):
        held = matrices.diagonal(0, 1, 2) if structure(saved).diagonal else matrices
        back = layout.spread_out(saved, "Sigma", layout.public(saved, held), k, d)
        name = saved if np.array_equal(as_matrices(back), matrices) else name  # unless edited since
    held = matrices.diagonal(0, 1, 2) if structure(name).diagonal else matrices
    model = GaussianMixture.from_parameters(
        weights, means.reshape(k, d), layout.public(name, held), name
    )
    names = fields.get("VariableNames", [])
    names = [names] if isinstance(names, str) else list(names)
    if len(names) == d and all(isinstance(each, str) for each in names):
        model.feature_names_in_ = np.array(names, object)
    return model


def load_model(path: str | PathLike[str]) -> GaussianMixture:
    """Read `mu`, `Sigma` and `ComponentProportion`: variables, or the fields of a struct."""
    variables = read_variables(Path(path), str(path))
    groups = {None: variables} | {n: v for n, v in variables.items() if isinstance(v, Mapping)}
    for group, fields in groups.items():
        if {"mu", "Sigma", "ComponentProportion"} <= set(fields):
            try:
                return _model(fields, _sigma_is_flat(Path(path), group))
            except (ValueError, TypeError, OverflowError) as error:
                raise ValueError(f"{path} is damaged: {str(error).rstrip('.')}.") from None
    raise ValueError(
        f"{path} does not hold mu, Sigma and ComponentProportion; a gmdistribution object "
        "cannot be read, so save those three as variables."
    )

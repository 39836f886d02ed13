"""A mixture from a MAT file, in the shapes that MATLAB's `gmdistribution` takes."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from gaussmix.estimators.gaussian import GaussianMixture
from gaussmix.io.tables.mat import read_variables
from gaussmix.model import layout
from gaussmix.model.parts.structures import CODES, NAMES, as_matrices, structure


def _model(fields: Mapping[str, Any]) -> GaussianMixture:
    weights = np.ravel(np.array(fields["ComponentProportion"], float))
    means, k = np.array(fields["mu"], float).squeeze(), len(weights)
    sigma = np.array(fields["Sigma"], float, ndmin=1)
    if not k * means.size or means.size % k or (means.ndim == 2 and len(means) != k):
        raise ValueError(f"mu must have a row for each of the {k} in ComponentProportion")
    d, flat = means.size // k, len(sigma) == 1  # when K = d, only that tells 1 x d x K from d x d
    rows = 1 if flat else d
    if sigma.squeeze().shape not in [
        tuple(n for n in (rows, d, each) if n != 1) for each in (1, k)
    ]:
        raise ValueError(f"Sigma has a shape that does not suit mu, which is {k} x {d}")
    stack, diagonal = sigma.reshape(rows, d, -1).transpose(2, 0, 1), flat and d > 1
    name = [["full", "tied"], ["diag", "tied_diag"]][diagonal][len(stack) < k]
    matrices = np.broadcast_to(stack * np.eye(d) if diagonal else stack, (k, d, d))
    if abs(weights.sum() - 1) > 1e-9 and weights.any():
        weights /= weights.sum()  # as gmdistribution does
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
    structs = [own for own in variables.values() if isinstance(own, Mapping)]
    for fields in [variables, *structs]:
        if {"mu", "Sigma", "ComponentProportion"} <= set(fields):
            try:
                return _model(fields)
            except (ValueError, TypeError, OverflowError) as error:
                raise ValueError(f"{path} is damaged: {str(error).rstrip('.')}.") from None
    raise ValueError(
        f"{path} does not hold mu, Sigma and ComponentProportion; a gmdistribution object "
        "cannot be read, so save those three as variables."
    )

"""A mixture as a MAT file, in the shapes that MATLAB's `gmdistribution` takes."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from gaussmix.checks import Array
from gaussmix.model.parts.structures import structure
from gaussmix.storage.atomic import replacing


def is_mat_file(path: str | PathLike[str]) -> bool:
    return Path(path).suffix.lower() == ".mat"


def refuse(what: str) -> None:
    raise ValueError(f"MATLAB's gmdistribution cannot hold {what}; save the model as JSON.")


def variables(
    weights: Array, means: Array, matrices: Array, covariance_type: str, columns: Any
) -> dict[str, Any]:
    """`Sigma` is d x d x K: with 1 x d for each if they are diagonal, and no K if shared."""
    shape = structure(covariance_type)
    # MATLAB insists on exact symmetry.
    stack = matrices.diagonal(0, 1, 2)[:, None] if shape.diagonal else (matrices + matrices.mT) / 2
    sigma = stack[0] if "V" not in shape.code or len(stack) == 1 else stack.transpose(1, 2, 0)
    named = {} if columns is None else {"VariableNames": np.array(columns, object)[None]}
    own = {"mu": means, "Sigma": sigma, "ComponentProportion": weights[None]}
    return own | {"Structure": covariance_type} | named


def write(path: str | PathLike[str], variables: Mapping[str, Any]) -> None:
    from scipy.io import savemat

    with replacing(path) as draft, draft.open("wb") as file:
        savemat(file, variables, oned_as="column")

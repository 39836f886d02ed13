"""The values of the options that say which model to fit, from the text that the user gave."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import gaussmix
from gaussmix.checks import Array
from gaussmix.estimators.options import METHODS
from gaussmix.limits import TABLE_COMPONENTS
from gaussmix.model import layout
from gaussmix.model.parts.structures import CODES, NAMES, structure, variances


def counts(text: str | None) -> list[int] | None:
    if text is None or text == "auto":
        return None
    found: set[int] = set()
    for part in text.split(","):
        ends = re.fullmatch(r"\s*(\d{1,9})(?:\s*(?:-|:|\.\.)\s*(\d{1,9}))?\s*", part)
        if not ends or not 1 <= int(ends[1]) <= int(ends[2] or ends[1]) <= TABLE_COMPONENTS:
            raise ValueError(
                f"-k takes a number from 1 to {TABLE_COMPONENTS:,}, a range such as 2-8, or a "
                f"list such as 2,4,6; got {text!r:.40}."
            )
        found |= {*range(int(ends[1]), int(ends[2] or ends[1]) + 1)}
    return sorted(found)


def types(text: str | None) -> str | list[str]:
    if text is None or text in ("auto", "all"):
        return text or "auto"
    known = {name.lower(): name for name in (*NAMES, *CODES)} | {"diagonal": "diag"}
    words = text.lower().replace("-", "_").replace(" ", "").split(",")
    if not {*words} <= {*known}:
        choices = ", ".join([*NAMES, *CODES])
        raise ValueError(f"--covariance takes {choices}, auto or all; got {text!r:.40}.")
    return [known[word] for word in words]


def _fixed(given: Mapping[str, Any], flag: str, sizes: list[int]) -> dict[int, Array]:
    found = {}
    for text in given.get(flag, ()):
        component, _, numbers = text.partition("=")
        try:
            found[int(component)] = values = np.array(numbers.split(","), float)
        except ValueError:
            raise ValueError(
                f"{flag} takes a component and numbers, as 0=1.5; got {text!r}."
            ) from None
        if len(values) not in sizes:
            need = " or ".join(map(str, sorted({*sizes})))
            raise ValueError(f"{flag} {text:.40} gives {len(values)} numbers; it needs {need}.")
    return found


def fixed(given: Mapping[str, Any], d: int) -> dict[str, Any]:
    """The estimator's options for the values that are held."""
    spreads = _fixed(given, "--fix-covariance", [1, d, d * d]).items()
    found = {
        "fixed_means": _fixed(given, "--fix-mean", [d]),
        "fixed_covariances": {
            c: own.reshape(d, d) if len(own) == d * d else own * np.eye(d) for c, own in spreads
        },
        "fixed_weights": {c: own.item() for c, own in _fixed(given, "--fix-weight", [1]).items()},
    }
    return {name: own for name, own in found.items() if own}


def dof(text: str) -> str | float:
    try:
        return text if text in ("auto", "shared") else float(text)
    except ValueError:
        raise ValueError(f"--dof takes a number, auto or shared; got {text!r:.40}.") from None


def start(path: Path, k: list[int] | None, asked: str | list[str]) -> dict[str, Any]:
    """The options that start EM from a saved model, by default with its structure."""
    if not path.exists():
        raise ValueError(f"--init takes {', '.join(METHODS)} or a model's file; got '{path}'.")
    model = gaussmix.load(path)
    plain = isinstance(model, gaussmix.TableMixture) and model.scale_names_ == model.schema_.names
    if not (plain or isinstance(model, gaussmix.GaussianMixture)):
        raise ValueError(f"--init needs a mixture of plain numbers; refit {path} with --numbers.")
    if k not in (None, [model.n_components_]) or (asked != "auto" and len(asked) > 1):
        raise ValueError(f"--init: {path} needs -k {model.n_components_} and one --covariance.")
    name = model.covariance_type_ if asked == "auto" else asked[0]
    matrices = model.covariance_matrices_
    held = variances(matrices) if structure(name).diagonal else matrices
    precisions = layout.attribute("precisions_", name, held)
    own = {"weights_init": model.weights_ / model.weights_.sum(), "means_init": model.means_}
    return own | {"precisions_init": precisions, "covariance_type": name}


def names(given: tuple[str, ...], k: list[int] | None) -> list[str]:
    """One argument is parted at its commas, and several are taken as they are."""
    parts = re.split("[,\N{FULLWIDTH COMMA}]", given[0]) if len(given) == 1 else given
    found = [name.strip() for name in parts]
    if found and k and len(found) not in k:
        raise ValueError(f"--names needs a name for each cluster, and gives {len(found)}.")
    return found

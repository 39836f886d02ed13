"""A hidden Markov model's parameters, between hmmlearn's attributes and the model's arrays."""

from typing import Any

import numpy as np

from gaussmix.checks import Array, check_positive_definite, check_proportions, check_shape
from gaussmix.model import layout
from gaussmix.sequences.model import ChainParams, Shape

# The attribute for each field of `ChainParams`. hmmlearn's letter for it is the attribute's first.
_NAMES = "startprob_", "transmat_", "weights_", "means_", "covars_"
ATTRIBUTES = dict(zip(ChainParams._fields, _NAMES, strict=True))


def check_letters(name: str, letters: Any) -> frozenset[str]:
    """The fields that some of hmmlearn's letters stand for."""
    if not isinstance(letters, str) or set(letters) - set("stmcw"):
        raise ValueError(f"{name} must be a string of letters from 'stmcw'; got {letters!r}.")
    return frozenset(field for field, attribute in ATTRIBUTES.items() if attribute[0] in letters)


def check_lengths(lengths: Any, n: int) -> Array:
    sizes = check_shape("lengths", [n] if lengths is None else lengths, (int(np.size(lengths)),))
    if not len(sizes) or sizes.min() < 1 or (sizes != np.rint(sizes)).any():
        raise ValueError("lengths must be whole numbers of at least 1, one for each sequence.")
    if sizes.sum() != n:
        raise ValueError(f"lengths add up to {sizes.sum():.0f}, but X has {n} rows.")
    return sizes.astype(np.intp)


def check_range(value: Any, d: int) -> Array | None:
    bounds = None if value is None else check_shape("usual_range_", value, (2, d))
    if bounds is not None and not (bounds[0] < bounds[1]).all():
        raise ValueError("Each low in usual_range_ must be below its high.")
    return bounds


def to_field(name: str, value: Any, shape: Shape) -> Array:
    """Check the attribute of this name, and lay it out as the model does."""
    s, m, d, kind, _ = shape
    if name == "startprob_":
        return check_proportions(name, value, s)
    if name == "means_":
        return check_shape(name, value, (s, m, d)).reshape(s * m, d)
    if name == "covars_":
        own = {"diag": (m, d), "full": (m, d, d), "tied": (d, d), "spherical": (m,)}[kind]
        states = check_shape(name, value, (s, *own))
        each = [layout.spread_out(kind, name, state, m, d) for state in states]
        return check_positive_definite(name, np.concatenate(each))
    table = check_shape(name, value, (s, s if name == "transmat_" else m))
    for i in np.flatnonzero((table.min(axis=1) < 0) | (np.abs(table.sum(axis=1) - 1) > 1e-6)):
        check_proportions(f"Row {i} of {name}", table[i], table.shape[1])
    return table


def to_attributes(params: ChainParams, kind: str) -> dict[str, Array]:
    """The five attributes, by name, for a covariance type."""
    kind = kind if kind != "auto" else "full" if params.covariances.ndim == 3 else "diag"
    states = np.split(params.covariances, len(params.weights))
    covariances = np.array([layout.public(kind, state) for state in states])
    means = params.means.reshape(*params.weights.shape, -1)
    return dict(zip(_NAMES, (*params[:3], means, covariances), strict=True))

"""A hidden Markov model's parameters, between hmmlearn's attributes and the model's arrays."""

from typing import Any, NamedTuple

import numpy as np

from gaussmix.checks import (
    check_choice,
    check_number,
    check_positive_definite,
    check_proportions,
    check_shape,
)
from gaussmix.estimators import layout
from gaussmix.kernels.compile import Array
from gaussmix.model.parts.structures import structure
from gaussmix.sequences.model import ChainParams
from gaussmix.sequences.starts import allowed_moves

ATTRIBUTES = {"s": "startprob_", "t": "transmat_", "w": "weights_", "m": "means_", "c": "covars_"}


class Shape(NamedTuple):
    """A model's checked sizes and structure."""

    states: int
    n_mix: int
    columns: int
    covariance_type: str
    left_to_right: bool

    @staticmethod
    def of(hmm: Any, columns: int, covariances: Any) -> "Shape":
        """Under "auto", the covariance type is that of `covariances`, which may be None."""
        name = hmm.covariance_type
        check_choice("covariance_type", name, ("auto", "diag", "full", "tied", "spherical"))
        check_choice("topology", hmm.topology, ("ergodic", "left-to-right"))
        if name == "auto":
            name = "full" if np.ndim(covariances) == 4 else "diag"
        states = check_number("n_components", hmm.n_components, 1, whole=True)
        n_mix = check_number("n_mix", hmm.n_mix, 1, whole=True)
        return Shape(states, n_mix, columns, name, hmm.topology == "left-to-right")


def check_letters(name: str, letters: Any) -> str:
    if not isinstance(letters, str) or set(letters) - set(ATTRIBUTES):
        raise ValueError(f"{name} must be a string of letters from 'stmcw'; got {letters!r}.")
    return letters


def check_lengths(lengths: Any, n: int) -> Array:
    if lengths is None:
        return np.array([n], np.intp)
    sizes = check_shape("lengths", lengths, (int(np.size(lengths)),))
    if not len(sizes) or sizes.min() < 1 or (sizes != np.rint(sizes)).any():
        raise ValueError("lengths must be whole numbers of at least 1, one for each sequence.")
    if sizes.sum() != n:
        raise ValueError(f"lengths add up to {sizes.sum():.0f}, but X has {n} rows.")
    return sizes.astype(np.intp)


def _probabilities(name: str, value: Any, rows: int, k: int) -> Array:
    table = check_shape(name, value, (rows, k))
    for i in np.flatnonzero((table.min(axis=1) < 0) | (np.abs(table.sum(axis=1) - 1) > 1e-6)):
        check_proportions(f"Row {i} of {name}", table[i], k)
    return table


def _covariances(name: str, value: Any, s: int, m: int, d: int) -> Array:
    own = {"diag": (m, d), "full": (m, d, d), "tied": (d, d), "spherical": (m,)}[name]
    given = check_shape("covars_", value, (s, *own))
    each = [layout.spread_out(name, "covars_", state, m, d) for state in given]
    return check_positive_definite("covars_", np.concatenate(each))


def to_params(values: dict[str, Any], shape: Shape) -> ChainParams:
    """Check all five attributes, given by their letters."""
    s, m, d, covariance_type, _ = shape
    first = check_proportions("startprob_", values["s"], s)
    return ChainParams(
        np.vstack([_probabilities("transmat_", values["t"], s, s), first]),
        _probabilities("weights_", values["w"], s, m),
        check_shape("means_", values["m"], (s, m, d)).reshape(s * m, d),
        _covariances(covariance_type, values["c"], s, m, d),
    )


def from_params(params: ChainParams, covariance_type: str) -> dict[str, Array]:
    states = np.split(params.covariances, len(params.weights))
    return {
        "s": params.chain[-1].copy(),
        "t": params.chain[:-1].copy(),
        "w": params.weights,
        "m": params.means.reshape(*params.weights.shape, -1),
        "c": np.array([layout.public(covariance_type, state) for state in states]),
    }


def in_order(values: dict[str, Array]) -> dict[str, Array]:
    """The same model, with its states sorted by their means."""
    order = np.lexsort(np.einsum("sm,smd->ds", values["w"], values["m"])[::-1])
    return {letter: value[order] for letter, value in values.items()} | {
        "t": values["t"][np.ix_(order, order)]
    }


def count_free(letters: str, shape: Shape) -> int:
    """The free parameters among these letters."""
    s, m, d, covariance_type, left_to_right = shape
    choices = (allowed_moves(s, left_to_right).sum(axis=1) - 1).astype(int)
    covariances = s * structure(covariance_type).n_parameters(m, d)
    counts = {"s": choices[-1], "t": choices[:-1].sum(), "w": s * (m - 1), "m": s * m * d}
    return int(sum((counts | {"c": covariances})[letter] for letter in set(letters)))

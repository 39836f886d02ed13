"""The 14 covariance structures: their names, parameter counts and M-step."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from gaussmix.checks import Array
from gaussmix.kernels import covariance
from gaussmix.kernels.regularise import OWN, regularise
from gaussmix.limits import COVARIANCE_CELLS

CODES = (
    *("EII", "VII", "EEI", "VEI", "EVI", "VVI"),
    *("EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV"),
)
UNIT_FREE = ("EEI", "VEI", "EVI", "VVI", "EEE", "VEE", "EVV", "VVV")
NAMES = {
    "full": "VVV",
    "tied": "EEE",
    "diag": "VVI",
    "spherical": "VII",
    "tied_diag": "EEI",
    "tied_spherical": "EII",
}


@dataclass(frozen=True)
class Structure:
    """Whether volume, shape and orientation are Equal, Variable or the Identity."""

    code: str

    @cached_property
    def diagonal(self) -> bool:
        return self.code[2] == "I"

    @property
    def spherical(self) -> bool:
        return self.code[1] == "I"

    @property
    def free_orientation(self) -> bool:
        return self.code[2] == "V"

    @property
    def unit_free(self) -> bool:
        """Whether rescaling a column keeps a mixture within this structure."""
        return self.code in UNIT_FREE

    def count(self, letter: str, d: int) -> int:
        """The free numbers in the aspects of one covariance that have this letter."""
        sizes = 1, d - 1, d * (d - 1) // 2
        return sum(size for size, own in zip(sizes, self.code, strict=True) if own == letter)

    def n_parameters(self, k: int, d: int) -> int:
        """Free numbers in the covariances of k components."""
        return self.count("E", d) + k * self.count("V", d) if k else 0

    def nests(self, other: "Structure") -> bool:
        """Whether every mixture of the other structure is one of this."""
        return all(
            "IEV".index(ours) >= "IEV".index(theirs)
            for ours, theirs in zip(self.code, other.code, strict=True)
        )

    @cache  # noqa: B019 (the 14 structures live for good)
    def rule(self, d: int) -> Array:
        """This structure as `kernels.regularise` reads it."""
        reach = d if self.free_orientation else int("V" in self.code)
        letters = ["IEV".index(letter) for letter in self.code]
        return np.array([*letters, d, reach, d + self.count("V", d)], np.intp)

    @cached_property
    def solver(self) -> Any:
        """The kernel that couples the components, if `regularise` alone does not."""
        if self.code in ("VEI", "EVI", "VEE", "EVV"):
            return covariance.solve_aligned
        return covariance.solve_rotated if self.code in ("EVE", "VVE", "EEV", "VEV") else None

    def maximize(
        self, scatter: Array, counts: Array, previous: Array | None, floor: Array, ridge: float
    ) -> float:
        """Turn scatter into covariances, in place, and return their penalty."""
        flat, d, total = scatter.reshape(len(counts), -1), floor.shape[1], counts.sum()
        rule, scratch = self.rule(d), covariance.workspace(len(counts), d, flat.shape[1])
        penalty = regularise(flat, counts / total, total, rule, floor, ridge, *scratch)
        if solver := self.solver:
            start = np.array(flat if previous is None else previous).reshape(flat.shape)
            solver(flat, counts / total, start, rule, 30 if previous is None else 2, *scratch)
        return penalty

    def maximize_free(
        self,
        scatter: Array,
        counts: Array,
        previous: Array | None,
        floor: Array,
        ridge: float,
        fixed: Mapping[int, Array],
    ) -> float:
        """The same, where fixed covariances take no part in what the others share."""
        if not fixed:
            return self.maximize(scatter, counts, previous, floor, ridge)
        free = [c for c in range(len(counts)) if c not in fixed]
        own, before = scatter[free], None if previous is None else previous[free]
        penalty = self.maximize(own, counts[free], before, floor, ridge) if free else 0.0
        scatter[free], scatter[list(fixed)] = own, list(fixed.values())
        return penalty

    def tie_penalty(self, scatter: Array, counts: Array, floor: Array) -> float:
        """The part of that penalty which is owed to tied values."""
        flat, d, total = scatter.reshape(len(counts), -1).copy(), floor.shape[1], counts.sum()
        rule, scratch = self.rule(d).copy(), covariance.workspace(len(counts), d, flat.shape[1])
        rule[OWN] = 0
        return regularise(flat, counts / total, total, rule, floor, np.nan, *scratch)


_STRUCTURES = {code: Structure(code) for code in CODES}


def structure(name: str) -> Structure:
    """Look a structure up by its name or its mclust code."""
    if not isinstance(name, str) or NAMES.get(name, name) not in CODES:
        raise ValueError(
            f"covariance_type must be one of {', '.join([*NAMES, *CODES])}; got {name!r}."
        )
    return _STRUCTURES[NAMES.get(name, name)]


def from_lower(lower: Array, d: int) -> Array:
    """Symmetric matrices, from the entries of their lower triangles along the last axis."""
    matrices, (rows, columns) = np.empty((*lower.shape[:-1], d, d)), np.tril_indices(d)
    matrices[..., rows, columns] = matrices[..., columns, rows] = lower
    return matrices


def as_matrices(covariances: Array) -> Array:
    """(K, d, d) from either that or diagonals of shape (K, d)."""
    if covariances.ndim == 3:
        return covariances
    return covariances[:, :, None] * np.eye(covariances.shape[1])


def variances(covariances: Array) -> Array:
    """(K, d) from either that or matrices of shape (K, d, d)."""
    return covariances if covariances.ndim == 2 else covariances.diagonal(0, 1, 2)


def check_size(k: int, d: int, diagonal: bool) -> None:
    if k * d * (1 if diagonal else d) > COVARIANCE_CELLS:
        raise ValueError(
            f"{k} covariances on {d:,} columns are past the limit of {COVARIANCE_CELLS:,} "
            'numbers; use covariance_type="diag" or FactorMixture.'
        )

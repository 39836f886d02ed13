"""What a fitted part says of itself, for the diagnosis, the pictures and the report."""

from dataclasses import dataclass

import numpy as np

from gaussmix.checks import Array


@dataclass(frozen=True)
class Summary:
    title: str  # the family's name, as a heading
    description: str  # the same for a reader who knows no statistics, as a sentence's start
    means: Array  # (K, d)
    covariances: Array  # (K, d, d), or (K, d) if only their diagonals are at hand
    covariance_type: str = ""  # if the covariances have one of the 14 structures
    dof: Array | None = None  # (K,), if the tails were chosen or fitted
    active: Array | None = None  # the components that have rows, if the family empties others
    continuous: bool = True  # if not, the moments are those of numbered levels

    # The density's scale matrices are `scales` plus `loadings @ loadings.T`.
    scales: Array | None = None  # (K, d) or (K, d, d); by default, the covariances
    loadings: Array | None = None  # (K, d, q)
    tails: Array | None = None  # (K,): the density's degrees of freedom, unless it is Gaussian

    @property
    def spreads(self) -> Array:
        """The square roots of the covariances' diagonals."""
        own = self.covariances
        return np.sqrt(own if own.ndim == 2 else own.diagonal(0, 1, 2))

    @property
    def n_factors(self) -> int | None:
        return None if self.loadings is None else self.loadings.shape[2]

    def along(self, basis: Array | None) -> Array:
        """The density's scale matrices: whole, or along the columns of a `basis` (d, m)."""
        scales, loadings = self.covariances if self.scales is None else self.scales, self.loadings
        if basis is None:
            own = scales if scales.ndim == 3 else scales[:, None] * np.eye(scales.shape[1])
        else:
            own = (basis.T * scales[:, None] if scales.ndim == 2 else basis.T @ scales) @ basis
            loadings = None if loadings is None else basis.T @ loadings
        return own if loadings is None else own + loadings @ loadings.mT

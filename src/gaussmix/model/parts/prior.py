"""The conjugate normal-inverse-Wishart prior, as imaginary rows added to each component."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.kernels.em_pass import COUNT, FIRST, MASS
from gaussmix.model.parts.moments import partition_moments, squared
from gaussmix.model.stats import Components


@dataclass(frozen=True)
class Prior:
    mean: Array  # (d,)
    mean_rows: float  # how many rows the mean is worth
    scatter: Array  # (d,) or (d, d): a sum of squares
    scatter_rows: float

    @cached_property
    def log_det(self) -> float:
        """Of the scatter."""
        own = self.scatter
        return np.log(own).sum() if own.ndim == 1 else np.linalg.slogdet(own)[1]

    def added_to(self, sums: Array, origins: Array, scales: Array | float = 1.0) -> Array:
        """`scales` multiply each component's `scatter` and `mean_rows`."""
        sums, shifts, scales = sums.copy(), self.mean - origins, np.reshape(scales, (-1, 1))
        squares = self.scatter + self.mean_rows * squared(shifts, self.scatter.ndim == 1)
        sums[:, COUNT] += self.scatter_rows
        sums[:, MASS] += scales[:, 0] * self.mean_rows
        sums[:, FIRST:] += scales * np.concatenate(
            [self.mean_rows * shifts, squares.reshape(len(sums), -1)], axis=1
        )
        return sums

    def terms(self, mix: Components) -> tuple[Array, Array, Array]:
        """For each precision P: log det P, tr(P scatter), and the mean's squared distance."""
        factors, shifts = mix.factors, mix.means - self.mean
        if factors.ndim == 2:
            white, own, traces = factors * shifts, factors, factors**2 @ self.scatter
        else:
            white, own = (factors @ shifts[:, :, None])[:, :, 0], factors.diagonal(0, 1, 2)
            traces = (factors @ self.scatter * factors).sum(axis=(1, 2))
        return 2 * np.log(own).sum(axis=1), traces, (white**2).sum(axis=1)

    def log_density(self, mix: Components) -> float:
        """Up to a constant."""
        log_det, traces, distances = self.terms(mix)
        return float((self.scatter_rows * log_det - traces - self.mean_rows * distances).sum() / 2)


def overall(block: Block, floor: Array, diagonal: bool) -> tuple[Array, Array]:
    """The mean and the unbiased covariance of all rows, kept positive definite."""
    (rows,), (mean,), (scatter,) = partition_moments(block, np.ones((len(block), 1)), diagonal)
    scatter = scatter * rows / max(rows - 1, 1.0)
    if diagonal:
        return mean, np.maximum(scatter, floor[1])
    least = np.diag(np.maximum(1e-10 * scatter.diagonal(), floor[0]))
    try:
        np.linalg.cholesky(scatter - least)
    except np.linalg.LinAlgError:
        scatter = scatter + least
    return mean, scatter

"""Cells given the other cells of their row, under one component."""

from collections.abc import Iterator

import numpy as np

from gaussmix.checks import Array
from gaussmix.model.stats import Components

_MOST_CELLS = 1 << 20


def _batches(holes: Array, precision: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Rows with as many holes, to be solved together; their holes' columns; and the precision
    among those. If all have the same holes, those two are given once."""
    counts = holes.sum(axis=1)
    for m in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == m)
        same = (holes[alike] == holes[alike[0]]).all()
        step = max(_MOST_CELLS // (1 if same else m) // len(precision), 1)
        for rows in np.split(alike, range(step, len(alike), step)):
            columns = np.nonzero(holes[rows[:1] if same else rows])[1].reshape(-1, m)
            yield rows, columns, precision[columns[:, :, None], columns[:, None]]


def solved(matrices: Array, vectors: Array) -> Array:
    """Each vector solved against its own matrix, or all against the only one, factorised once."""
    if len(matrices) == 1:
        return np.linalg.solve(matrices[0], vectors.T).T
    return np.linalg.solve(matrices, vectors[:, :, None])[:, :, 0]


def left_out(shifts: Array, precision: Array) -> Array:
    """Each cell's z-score given the other cells that its row has, for rows less their mean.

    That is (P r)_j / sqrt(P_jj), where P is the precision of those cells.
    """
    holes = np.isnan(shifts)
    pulls = np.where(holes, 0.0, shifts) @ precision
    sharpness = np.tile(precision.diagonal(), (len(shifts), 1))
    for rows, columns, among in _batches(holes, precision):
        across = precision[columns]  # the Schur complement takes these columns out
        slopes = np.linalg.solve(among, across)
        pulls[rows] -= np.einsum("...m,...md->...d", pulls[rows[:, None], columns], slopes)
        sharpness[rows] -= np.einsum("nmd,nmd->nd", across, slopes)
    return pulls / np.sqrt(np.where(holes, np.nan, sharpness))


def conditional(mix: Components, c: int, rows: Array, rng: np.random.Generator | None) -> Array:
    """Complete rows: with conditional means, or with draws if there is an `rng`."""
    holes, factor, d = np.isnan(rows), mix.factors[c], rows.shape[1]
    shifts, noise = np.where(holes, 0.0, rows - mix.means[c]), np.zeros(rows.shape)
    if factor.ndim == 1:
        noise = holes * rng.standard_normal(rows.shape) / factor if rng else noise
    else:
        precision = factor.T @ factor
        for some, columns, among in _batches(holes, precision):
            at = some[:, None], columns
            pulls = np.take_along_axis(shifts[some] @ precision, columns, axis=1)
            shifts[at] = -solved(among, pulls)
            if rng:
                noise[at] = solved(np.linalg.cholesky(among).mT, rng.standard_normal(pulls.shape))
    if rng and mix.dof is not None:
        white = shifts * factor if factor.ndim == 1 else shifts @ factor.T
        dof = mix.dof[c] + d - holes.sum(axis=1)
        noise *= np.sqrt((mix.dof[c] + (white**2).sum(axis=1)) / rng.chisquare(dof))[:, None]
    return mix.means[c] + shifts + noise

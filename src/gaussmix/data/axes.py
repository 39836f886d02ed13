"""The leading principal axes of some rows."""

import numpy as np
from scipy.linalg import lu

from gaussmix.checks import Array

_EXACT = 300  # rows or columns, up to which all the axes are quick to find
_SPARE, _ROUNDS = 16, 4


def leading_axes(rows: Array, most: int) -> tuple[Array, Array]:
    """The first singular values, and their right vectors as columns.

    Those of a large table are found by subspace iteration (Halko, Martinsson and Tropp 2011).
    scikit-learn has that too, but `fitting` may not import it.
    """
    if min(rows.shape) > max(_EXACT, 3 * most):
        rough = rows.astype(np.float32)  # the iteration's own error is far above this rounding
        sketch = np.random.default_rng(0).standard_normal((rows.shape[1], most + _SPARE), "f")
        for _ in range(_ROUNDS):
            sketch = (lu(rough @ sketch, permute_l=True)[0].T @ rough).T
        rows = np.linalg.qr(rows @ sketch)[0].T @ rows
    if len(rows) >= rows.shape[1]:
        squares, axes = np.linalg.eigh(rows.T @ rows)
        return np.sqrt(np.abs(squares[: -most - 1 : -1])), axes[:, : -most - 1 : -1]
    spreads, sides = leading_axes(rows.T, most)
    return spreads, np.linalg.qr(rows.T @ sides)[0]

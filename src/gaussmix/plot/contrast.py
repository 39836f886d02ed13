"""Which columns set the clusters apart."""

import numpy as np

from gaussmix.checks import Array


def _moments(values: Array, weights: Array) -> tuple[Array, Array]:
    """Each column's mean and variance over the cells it has; NaN where it has none."""
    seen = ~np.isnan(values)
    totals = weights @ seen
    totals[totals == 0] = np.nan
    means = weights @ np.where(seen, values, 0) / totals
    return means, weights @ np.where(seen, values - means, 0) ** 2 / totals


class Contrast:
    """Compares each cluster with the others, a column at a time.

    Two clusters differ by one minus their Bhattacharyya coefficient, taken as normals. Unlike a
    difference from the overall mean, that also sees a cluster that lies between two others, and
    one that differs only in spread.

    Attributes
    ----------
    centre, scale : (d,)
        The mean and standard deviation of the rows that are in a cluster.
    means, variances : (C, d)
        For each cluster that has rows, in those units.
    strength : (C, d)
        From 0, like the other clusters, to 1, wholly apart from them.
    ranked : list of int
        The columns that vary, the most telling first.
    """

    def __init__(
        self, values: Array, labels: Array, weights: Array, clusters: list[int], d: int
    ) -> None:
        """Any columns after the first d are marks of 0 and 1, and are compared as shares."""
        self._marks = slice(d, None)
        inside = labels >= 0 if clusters else slice(None)
        centre, variance = _moments(values[inside], weights[inside])
        varies = np.fmin.reduce(values) < np.fmax.reduce(values)
        self.centre = np.nan_to_num(centre)
        self.scale = np.sqrt(np.where(varies & (variance > 0), variance, 1))
        shape = (len(clusters), values.shape[1])
        self.means, self.variances = np.zeros(shape), np.zeros(shape)
        self._sizes = np.zeros(len(clusters))
        for i, cluster in enumerate(clusters):
            own = labels == cluster
            standard = (values[own] - self.centre) / self.scale
            self.means[i], self.variances[i] = _moments(standard, weights[own])
            self._sizes[i] = weights[own].sum()
        self.strength = np.zeros(shape)
        for i in range(len(clusters) if len(clusters) > 1 else 0):
            self._compare(i)
        self.importance = np.sqrt(self._sizes) @ self.strength / max(np.sqrt(self._sizes).sum(), 1)
        order = np.argsort(-self.importance, kind="stable")
        self.ranked: list[int] = order[varies[order]].tolist() or [0]

    def _compare(self, i: int) -> None:
        # The floor keeps a cluster with one value from seeming infinitely narrow.
        typical = self._sizes @ np.nan_to_num(self.variances) / self._sizes.sum()
        variances = self.variances + 0.05 * typical + 1e-12
        gaps, both = self.means[i] - self.means, variances[i] + variances
        shift = np.nan_to_num(gaps**2 / (4 * both))
        spread = np.nan_to_num(np.log(both / (2 * np.sqrt(variances[i] * variances))) / 2)
        marks = self._marks
        shares = (self.means[:, marks] * self.scale[marks] + self.centre[marks]).clip(0, 1)
        overlap = np.sqrt(shares[i] * shares) + np.sqrt((1 - shares[i]) * (1 - shares))
        shift[:, marks], spread[:, marks] = np.nan_to_num(-np.log(overlap.clip(1e-9, 1))), 0.0
        others = np.where(np.arange(len(gaps)) == i, 0, self._sizes)
        others /= others.sum()
        self.strength[i] = others @ -np.expm1(-shift - spread)

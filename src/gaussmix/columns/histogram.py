"""A column's distinct numbers with their weights, gathered a chunk at a time in bounded memory."""

from dataclasses import dataclass

import numpy as np

from gaussmix.checks import Array

_MOST_VALUES, _EXACT = 4096, 16


@dataclass(frozen=True)
class Histogram:
    """Of very many values, neighbours are pooled, though never at the ends or around zero."""

    values: Array  # rising
    sizes: Array

    @staticmethod
    def of(values: Array, weights: Array | None = None) -> "Histogram":
        seen = ~np.isnan(values) if weights is None else ~np.isnan(values) & (weights > 0)
        if weights is None:
            values, sizes = np.unique(values[seen], return_counts=True)
        else:
            values, places = np.unique(values[seen], return_inverse=True)
            sizes = np.bincount(places, weights[seen])
        if (n := len(values)) <= _MOST_VALUES:
            return Histogram(values, sizes.astype(float))
        near = np.array([[0], [np.searchsorted(values, 0.0)], [n]]) + np.arange(-_EXACT, _EXACT)
        firsts = np.union1d(np.arange(0, n, -(-2 * n // _MOST_VALUES)), near.clip(0, n - 1))
        return Histogram(values[firsts], np.add.reduceat(sizes, firsts).astype(float))

    def __add__(self, other: "Histogram") -> "Histogram":
        return Histogram.of(np.r_[self.values, other.values], np.r_[self.sizes, other.sizes])

    def __getitem__(self, index: slice | Array) -> "Histogram":
        return Histogram(self.values[index], self.sizes[index])

    def __len__(self) -> int:
        return len(self.values)

    @property
    def total(self) -> float:
        return float(self.sizes.sum())

    def at(self, value: float) -> float:
        return float(self.sizes[self.values == value].sum())

    def quantile(self, share: float) -> float:
        return float(self.values[np.searchsorted(self.sizes.cumsum()[:-1], share * self.total)])

    @property
    def skewness(self) -> float:
        shifts = self.values - np.average(self.values, weights=self.sizes)
        shifts /= np.abs(shifts).max() or 1.0
        second, third = (np.average(shifts**power, weights=self.sizes) for power in (2, 3))
        return float(third / (second**1.5 or 1.0))

    @property
    def step(self) -> float:
        """The step to which nearly all the values are recorded, or 0."""
        for places in range(10):
            whole = self.values * 10**places
            if np.abs(whole).max() > 1e13:
                break
            # The allowance is float32's, in which rounded values are often stored.
            exact = np.abs(whole - np.rint(whole)) <= np.minimum(2e-7 * np.abs(whole), 2e-3)
            if self.sizes @ exact >= 0.98 * self.total and exact.mean() > 0.6:
                common = np.gcd.reduce(np.rint(whole[exact]).astype(np.int64))
                return (int(common) if len(self) >= 8 else 1) / 10**places
        return 0.0


def deepest(counts: Array, widths: tuple[int, ...]) -> Array:
    """Each histogram's deepest valley: a window's count against the fullest ones on both sides.

    It is roughly a z-score, at the best of these widths in bins.
    """
    below, found = np.zeros((len(counts), counts.shape[1] + 1)), np.zeros(len(counts))
    below[:, 1:] = counts.cumsum(axis=1)
    for width in widths:
        roots = np.sqrt(below[:, width:] - below[:, :-width] + 0.375)
        left, right = (np.maximum.accumulate(own, axis=1) for own in (roots, roots[:, ::-1]))
        valleys = (np.minimum(left, right[:, ::-1]) - roots).max(axis=1) * np.sqrt(2)
        # Narrow windows are many, so chance finds a deeper valley among them.
        found = np.maximum(found, valleys - 0.3 * np.log(widths[-1] / width))
    return found

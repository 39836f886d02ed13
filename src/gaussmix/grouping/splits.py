"""The panel's best way to split a group in two, and the tests of whether that split is real."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gaussmix.checks import Array
from gaussmix.fitting.view import View
from gaussmix.grouping.dips import along_line
from gaussmix.grouping.evidence import Evidence

_FEWEST_ROWS = 2.5
_FEWEST_CLEAR = 8  # rows, and one for each continuous column, on each side of a clear split
_LINE_DIP, _RISE = 1.5, 0.3
_CHOSEN = 3.0  # a split that was chosen among many columns and few rows has a deeper dip by chance


def _halves(
    profiles: Array, weights: Array, rng: np.random.Generator, fewest: float = _FEWEST_ROWS
) -> tuple[Array, float]:
    """The best of a few 2-means splits, and the sum of squares that it explains."""
    profiles = profiles[:, profiles.max(axis=0) > 0.01 * bool(fewest)].astype(float)
    view, best = View(profiles, weights), (np.zeros(len(weights), bool), 0.0)
    for _ in range(5 if profiles.size else 0):
        second = view.kmeans(2, rng, 15) > 0
        a, b = weights * ~second, weights * second
        if min(a.sum(), b.sum()) > min(fewest, weights.sum() / 4):
            shift = (a / a.sum() - b / b.sum()) @ profiles
            gain = float(shift @ shift * a.sum() * b.sum() / weights.sum())
            best = max(best, (second, gain), key=lambda each: each[1])
    return best


@dataclass(frozen=True, eq=False)
class Proposal:
    evidence: Evidence
    rows: Array  # the positions of the group's rows
    second: Array  # marks those that would leave it
    gain: float

    @staticmethod
    def of(evidence: Evidence, rows: Array, rng: np.random.Generator) -> "Proposal":
        second, gain = _halves(
            evidence.panel.profiles[rows], weights := evidence.weights[rows], rng
        )
        if gain < 1e-3 and len(rows) > 1:  # the panel sees no split, but a count may call for one
            points = evidence.points[rows]
            second, gain = _halves(points - points.min(axis=0), weights, rng, fewest=0.0)
            gain = 1e-3 * gain / (1 + gain)
        return Proposal(evidence, rows, second, gain)

    @cached_property
    def _weights(self) -> Array:
        return self.evidence.weights[self.rows]

    def _shifts(self, points: Array) -> tuple[Array, Array]:
        """The difference between the sides' means, and each row less its side's mean."""
        sides = ~self.second, self.second
        first, second = (np.average(points[own], 0, self._weights[own]) for own in sides)
        return second - first, points - np.where(self.second[:, None], second, first)

    def _dip(self, points: Array) -> float:
        """Along Fisher's line. Each half of the rows is placed by the other's, since with many
        columns some line parts any two sets."""
        shift, within = self._shifts(points)
        spreads = np.sqrt(self._weights @ within**2 / self._weights.sum() + 0.02 * shift**2 + 1e-12)
        points, within, d = points / spreads, within / spreads, points.shape[1]
        places = np.empty(len(points))
        folds = np.argsort(np.argsort(self.second, kind="stable")) % 4
        for fold in range(4):
            weights = self._weights * (folds != fold)
            a, b = weights * ~self.second, weights * self.second
            if not (a.any() and b.any()):
                return 0.0
            start, end = a @ points / a.sum(), b @ points / b.sum()
            ridge = 1e-3 + d / weights.sum()
            scatter = (within.T * weights) @ within / weights.sum() + ridge * np.eye(d)
            line = np.linalg.solve(scatter, end - start)
            places[folds == fold] = (
                (points[folds == fold] - start) @ line / ((end - start) @ line + 1e-300)
            )
        return along_line(places, self._weights, self.second)

    @cached_property
    def dip(self) -> float:
        """How far the density falls between the sides. Any one discrete column has gaps between
        its levels, so the split must also show without the one that tells most."""
        if not self.gain:
            return 0.0
        evidence, m = self.evidence, self.evidence.n_continuous
        points = evidence.points[self.rows]
        if m == points.shape[1]:
            return self._dip(points)
        shift, within = self._shifts(points[:, m:])
        telling = shift**2 / (self._weights @ within**2 + 1e-9)
        kept = evidence.columns != evidence.columns[m + telling.argmax()]
        return self._dip(points[:, kept]) if kept.any() else 0.0

    @cached_property
    def clear(self) -> bool:
        """Whether there is a dip along the line, and no ridge runs level across the split.

        The two halves of a ring have a dip along a line, though nothing parts them.
        """
        evidence, weights = self.evidence, self._weights
        fewer = min(weights @ self.second, weights @ ~self.second)
        m = min(evidence.n_continuous, 10)
        if fewer < _FEWEST_CLEAR + m or self.dip < _LINE_DIP + _CHOSEN * m / fewer:
            return False
        if evidence.dips is None or evidence.n_discrete:
            return True
        sides = (evidence.nodes[self.rows[own]] for own in (~self.second, self.second))
        return evidence.dips.rise_between(*sides) > _RISE

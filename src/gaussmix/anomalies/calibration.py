"""From anomaly scores to p-values and thresholds."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gaussmix.kernels.compile import Array

_MOST_SCORES = 100_000


@dataclass(frozen=True)
class Calibration:
    """p-values from ranks among held-out scores, with a Pareto tail past the lowest score."""

    scores: Array  # sorted; of rows that are exchangeable with those to be judged

    @staticmethod
    def of(scores: Array) -> "Calibration":
        count = min(len(scores), _MOST_SCORES)
        return Calibration(np.sort(scores)[np.linspace(0, len(scores) - 1, count).astype(int)])

    @cached_property
    def _ranks(self) -> tuple[Array, Array]:
        """The distinct scores, and how many are at or below each."""
        distinct, counts = np.unique(self.scores, return_counts=True)
        return distinct, counts.cumsum()

    @cached_property
    def _tail(self) -> tuple[float, float, float]:
        """The origin of depths, the greatest depth, and the tail's index by Hill (1975)."""
        origin = float(np.median(self.scores)) + 1
        depths = origin - self.scores[: math.isqrt(len(self.scores)) + 1]
        logs = np.log(np.maximum(depths, 1.0))
        index = (logs[:-1] - logs[-1]).sum() / max(len(logs) - 1, 1)
        return origin, float(depths[0]), max(float(index), 0.1)

    def p_values(self, scores: Array, new: bool) -> Array:
        """`new` rows count themselves among the scores. The others are already there."""
        origin, deepest, index = self._tail
        # Between two scores the rank is interpolated, so that the rate is met and not undershot.
        ranks = np.interp(scores, *self._ranks, left=1)
        beyond = np.maximum((origin - scores) / deepest, 1.0) ** (-1 / index)
        return ranks / (len(self.scores) + new) * beyond

    def threshold(self, rate: float) -> float:
        """The score below which a new row's p-value is below `rate`."""
        rank = rate * (len(self.scores) + 1)
        if rank >= 1:
            return float(np.interp(rank, *self._ranks[::-1]))
        origin, deepest, index = self._tail
        return origin - deepest * math.exp(min(-index * math.log(rank), 400.0))

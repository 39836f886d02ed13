"""From anomaly scores to p-values and thresholds."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gaussmix.anomalies.counting import quantiles
from gaussmix.checks import Array

_MOST_SCORES = 100_000


@dataclass(frozen=True)
class Calibration:
    """p-values from ranks among held-out scores, with a Pareto tail past the lowest score."""

    scores: Array  # sorted; they come from rows like those that are to be judged
    counts: Array  # how many rows each score stands for

    @staticmethod
    def of(scores: Array, counts: Array) -> "Calibration":
        """Of very many scores, evenly spaced ones are kept, and each counts for those below it."""
        order = np.argsort(scores, kind="stable")
        kept = np.linspace(0, len(scores) - 1, min(len(scores), _MOST_SCORES)).astype(int)
        totals = np.add.reduceat(counts[order], np.r_[0, kept[:-1] + 1])
        return Calibration(scores[order[kept]], totals)

    @cached_property
    def _ranks(self) -> tuple[Array, Array]:
        """The distinct scores, and how many rows are at or below each."""
        distinct, firsts = np.unique(self.scores, return_index=True)
        return distinct, np.add.reduceat(self.counts, firsts).cumsum()

    @cached_property
    def _tail(self) -> tuple[float, float, float]:
        """The origin of depths, the greatest depth, and the tail's index by Hill (1975)."""
        origin = float(quantiles(self.scores, self.counts, 0.5)) + 1
        total = self.counts.sum()
        lowest = np.arange(math.isqrt(int(min(total, _MOST_SCORES))) + 1)
        ranked = np.searchsorted(self.counts.cumsum()[:-1], lowest, side="right")
        logs = np.log(np.maximum(origin - self.scores[ranked], 1.0))
        index = (logs[:-1] - logs[-1]).sum() / max(len(logs) - 1, 1)
        return origin, origin - float(self.scores[0]), max(float(index), 0.1)

    @property
    def _lowest_rank(self) -> float:
        """The rank at which the tail starts."""
        return min(float(self._ranks[1][0]), 1.0)

    def p_values(self, scores: Array, new: bool) -> Array:
        """`new` rows count themselves among the scores. The others are already there."""
        origin, deepest, index = self._tail
        # Between two scores the rank is interpolated, so that the rate is met and not undershot.
        ranks = np.interp(scores, *self._ranks, left=self._lowest_rank)
        beyond = np.maximum((origin - scores) / deepest, 1.0) ** (-1 / index)
        return ranks / (self._ranks[1][-1] + new) * beyond

    def threshold(self, rate: float) -> float:
        """The score below which a new row's p-value is below `rate`."""
        rank = rate * (self._ranks[1][-1] + 1)
        if rank >= self._lowest_rank:
            return float(np.interp(rank, *self._ranks[::-1]))
        origin, deepest, index = self._tail
        return origin - deepest * math.exp(min(-index * math.log(rank / self._lowest_rank), 400.0))

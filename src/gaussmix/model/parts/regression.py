"""A linear regression in each component: the density of one column, given the others.

It is not among `PARTS`, since it gives the other columns no distribution.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.model.floor import find_floor, tie_penalty
from gaussmix.model.part import Part
from gaussmix.model.state import State
from gaussmix.model.summary import Summary

_LINES = "A mixture of regressions: each cluster has its own straight line"
_RIDGE = 1e-10  # of a column's variance, for a component in which it is constant


class Lines(NamedTuple):
    means: Array  # (K, d): the middle of each component's rows, through which its line passes
    slopes: Array  # (K, d), with 0 for the response
    variances: Array  # (K,): of the residuals
    scatters: Array  # (K, d, d): the rows' covariances, which only describe them


@dataclass(frozen=True, eq=False)
class Regression(Part[Lines]):
    response: int
    spreads: Array  # (d,): each column's over all rows
    floor: Array  # the response's, as in `Floor.variances`

    @classmethod
    def suited_to(cls, block: Block, response: int = -1) -> Self:
        response %= block.rows.shape[1]
        spreads = np.asarray(block.rows, float).std(axis=0)
        floor = find_floor(block.with_columns(np.array([response]))).variances[:, 0]
        return cls(response, np.where(spreads > 0, spreads, 1.0), floor)

    def lines(self, params: Lines, rows: Array) -> Array:
        """Each component's expected response, of shape (n, K)."""
        centre, j = params.means.mean(axis=0), self.response
        given = np.where(np.arange(len(centre)) == j, 0.0, rows - centre)
        heights = params.means[:, j] - ((params.means - centre) * params.slopes).sum(axis=1)
        return given @ params.slopes.T + heights

    def distances(self, params: Lines, block: Block) -> Array:
        if not params.variances.min() > 0:
            raise np.linalg.LinAlgError("A variance is not positive.")
        residuals = block.rows[:, [self.response]] - self.lines(params, block.rows)
        return residuals**2 / params.variances

    def log_density(self, params: Lines, block: Block) -> Array:
        """A row with a missing cell says nothing."""
        logs = -(self.distances(params, block) + np.log(2 * np.pi * params.variances)) / 2
        return np.where(np.isnan(logs), 0.0, logs) if block.gaps else logs

    def _moments(self, means: Array, block: Block, resp: Array) -> Array:
        known = ~np.isnan(block.rows).any(axis=1) if block.gaps else slice(None)
        rows, shares, found = block.rows[known], (resp.T * block.counts)[:, known], []
        for mean, share in zip(means, shares, strict=True):
            own = np.column_stack([np.ones(len(rows)), (rows - mean) / self.spreads])
            found.append(((own.T * share) @ own).ravel())
        return np.array(found)

    def stats(self, params: Lines, block: Block, resp: Array) -> Array:
        return self._moments(params.means, block, resp)

    def n_stats(self, params: Lines) -> int:
        return (len(self.spreads) + 1) ** 2

    def _least_squares(self, means: Array, sums: Array) -> Lines:
        (k, d), j = means.shape, self.response
        sums, others = sums.reshape(k, d + 1, d + 1), np.arange(d) != j
        sums = sums / sums[:, :1, :1].clip(1e-12)
        shifts, slopes = sums[:, 0, 1:], np.zeros((k, d))
        scatters = sums[:, 1:, 1:] - shifts[:, :, None] * shifts[:, None]
        gram = scatters[:, others][:, :, others] + _RIDGE * np.eye(d - 1)
        slopes[:, others] = np.linalg.solve(gram, scatters[:, others, j, None])[:, :, 0]
        left = (scatters[:, j, j] - (slopes * scatters[:, j]).sum(axis=1)) * self.spreads[j] ** 2
        scatters = (scatters + _RIDGE * np.eye(d)) * np.outer(self.spreads, self.spreads)
        return Lines(
            means + shifts * self.spreads, slopes * self.spreads[j] / self.spreads, left, scatters
        )

    def _floored(self, lines: Lines) -> Lines:
        least = max(self.floor[0], 1e-14 * self.spreads[self.response] ** 2)
        return lines._replace(variances=lines.variances.clip(least))

    def maximize(self, params: Lines, sums: Array) -> Lines:
        return self._floored(self._least_squares(params.means, sums))

    def start(self, block: Block, resp: Array) -> tuple[Lines, Array]:
        means = np.tile(np.nanmean(block.rows, axis=0, dtype=float), (resp.shape[1], 1))
        sums = self._moments(means, block, resp + 1e-6)
        return self._floored(self._least_squares(means, sums)), sums[:, 0]

    def penalty(self, params: Lines, sums: Array) -> float:
        """The small-sample term of Hurvich and Tsai (1989), and the charge for ties."""
        counts, q = sums[:, 0], len(self.spreads) + 1
        seen = self._least_squares(params.means, sums).variances[:, None]
        ties = tie_penalty(counts, seen, params.variances[:, None], self.floor[1:])
        # A line through as many rows as it has coefficients gains without bound.
        narrow = np.log(self.spreads[self.response] ** 2 / params.variances).clip(0) / 2
        exact = (narrow * counts * (counts < q + 1)).sum()
        return float((q * (q + 1) / (counts - q - 1).clip(0.5)).sum() + exact + ties)

    def units(self, params: Lines) -> Lines:
        k, spreads, noise = len(params.means), self.spreads, np.sqrt(params.variances)[:, None]
        scatters = np.tile(np.outer(spreads, spreads), (k, 1, 1))
        return Lines(np.tile(spreads, (k, 1)), noise / spreads, params.variances, scatters)

    def cost(self, k: int, d: int) -> float:
        return 10.0 * k * (d + 2) ** 2

    def n_parameters(self, k: int, d: int) -> int:
        return k * (d + 1)

    def least_rows(self, k: int, d: int) -> int:
        return k * (d + 2)

    def complete(
        self, params: Lines, c: int, rows: Array, rng: np.random.Generator | None
    ) -> Array:
        """Only the response can be filled."""
        rows, guesses = np.array(rows), self.lines(params, rows)[:, c]
        if rng:
            guesses += rng.normal(0, np.sqrt(params.variances[c]), len(rows))
        np.copyto(rows[:, self.response], guesses, where=np.isnan(rows[:, self.response]))
        return rows

    def summary(self, params: Lines) -> Summary:
        return Summary("Mixture of regressions", _LINES, params.means, params.scatters)

    def to_state(self, params: Lines) -> dict[str, Any]:
        return params._asdict() | {"response": self.response}

    @classmethod
    def from_state(cls, state: State) -> tuple[Part[Lines], Lines]:
        k, d = (means := state.array("means", None, None)).shape
        own = state.array("slopes", k, d), state.array("variances", k)
        if state.count("response") >= d or own[1].min() <= 0:
            raise ValueError("the regressions are not valid")
        part = cls(state.count("response"), np.ones(d), np.zeros(2))
        return part, Lines(means, *own, state.array("scatters", k, d, d))

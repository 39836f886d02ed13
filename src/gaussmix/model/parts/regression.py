"""A linear regression in each component: the density of one column, given the others.

It is not among `PARTS`, since it gives the other columns no distribution.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import betaln, digamma

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.model.floor import find_floor, tie_penalty
from gaussmix.model.part import Part
from gaussmix.model.parts.elliptical import NONE
from gaussmix.model.parts.student import Student, check_dof
from gaussmix.model.state import State
from gaussmix.model.summary import Summary

_LINES = "A mixture of regressions: each cluster has its own straight line"
_RIDGE = 1e-10  # of a column's variance, for a component in which it is constant


class Lines(NamedTuple):
    means: Array  # (K, d): the middle of each component's rows, through which its line passes
    slopes: Array  # (K, d), with 0 for the response
    variances: Array  # (K,): of the residuals
    scatters: Array  # (K, d, d): the rows' covariances, which only describe them
    dof: Array = NONE  # (K,), if the residuals are Student's t


@dataclass(frozen=True, eq=False)
class Regression(Part[Lines]):
    response: int
    spreads: Array  # (d,): each column's over all rows
    floor: Array  # the response's, as in `Floor.variances`
    tied: bool = False  # whether one variance serves all components
    tails: Student | None = None  # what settles the degrees of freedom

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
        if not np.r_[params.variances, params.dof].min() > 0:
            raise np.linalg.LinAlgError("A variance, or a dof, is not positive.")
        residuals = block.rows[:, [self.response]] - self.lines(params, block.rows)
        return residuals**2 / params.variances

    def log_density(self, params: Lines, block: Block) -> Array:
        """A row with a missing cell says nothing."""
        squares, dof = self.distances(params, block), params.dof
        if len(dof):
            logs = -(dof + 1) / 2 * np.log1p(squares / dof) - betaln(dof / 2, 0.5)
            logs -= np.log(dof * params.variances) / 2
        else:
            logs = -(squares + np.log(2 * np.pi * params.variances)) / 2
        return np.where(np.isnan(logs), 0.0, logs) if block.gaps else logs

    def _sums(self, means: Array, block: Block, resp: Array, params: Lines | None) -> Array:
        """The rows, their sum of u - 1 - log u, and their moments weighted by u.

        Under Student's t, u is the factor on a row's precision. Otherwise it is 1.
        """
        if block.gaps:
            known = np.flatnonzero(~np.isnan(block.rows).any(axis=1))
            block, resp = block[known], resp[known]
        shares = resp.T * block.counts
        counts, gaps, found = shares.sum(axis=1), np.zeros(len(means)), []
        if params and len(params.dof):
            half = (params.dof + 1) / 2
            u = (params.dof + 1) / (params.dof + self.distances(params, block))
            gaps = (shares * (u - 1 - np.log(u / half) - digamma(half)).T).sum(axis=1)
            shares = shares * u.T
        for mean, share in zip(means, shares, strict=True):
            own = np.column_stack([np.ones(len(block)), (block.rows - mean) / self.spreads])
            found.append(((own.T * share) @ own).ravel())
        return np.c_[counts, gaps, found]

    def stats(self, params: Lines, block: Block, resp: Array) -> Array:
        return self._sums(params.means, block, resp, params)

    def n_stats(self, params: Lines) -> int:
        return 2 + (len(self.spreads) + 1) ** 2

    def _least_squares(self, means: Array, sums: Array) -> Lines:
        (k, d), j = means.shape, self.response
        counts, masses = sums[:, 0].clip(1e-12), sums[:, 2]
        sums, others = sums[:, 2:].reshape(k, d + 1, d + 1), np.arange(d) != j
        sums = sums / sums[:, :1, :1].clip(1e-12)
        shifts, slopes = sums[:, 0, 1:], np.zeros((k, d))
        scatters = sums[:, 1:, 1:] - shifts[:, :, None] * shifts[:, None]
        gram = scatters[:, others][:, :, others] + _RIDGE * np.eye(d - 1)
        slopes[:, others] = np.linalg.solve(gram, scatters[:, others, j, None])[:, :, 0]
        left = (scatters[:, j, j] - (slopes * scatters[:, j]).sum(axis=1)) * self.spreads[j] ** 2
        left *= masses / counts
        left = np.full(k, left @ counts / counts.sum()) if self.tied else left
        scatters = (scatters + _RIDGE * np.eye(d)) * np.outer(self.spreads, self.spreads)
        slopes = slopes * self.spreads[j] / self.spreads
        return Lines(means + shifts * self.spreads, slopes, left, scatters)

    def _estimate(self, means: Array, sums: Array, dof: Array) -> Lines:
        lines = self._least_squares(means, sums)
        least = max(self.floor[0], 1e-14 * self.spreads[self.response] ** 2)
        return lines._replace(variances=lines.variances.clip(least), dof=dof)

    def maximize(self, params: Lines, sums: Array) -> Lines:
        dof = self.tails.next_dof(sums[:, 1], sums[:, 0]) if self.tails else NONE
        return self._estimate(params.means, sums, dof)

    def start(self, block: Block, resp: Array) -> tuple[Lines, Array]:
        means = np.tile(np.nanmean(block.rows, axis=0, dtype=float), (resp.shape[1], 1))
        sums = self._sums(means, block, resp + 1e-6, None)
        dof = self.tails.first_dof(len(means)) if self.tails else NONE
        return self._estimate(means, sums, dof), sums[:, 0]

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
        own = np.tile(spreads, (k, 1)), noise / spreads, params.variances
        return Lines(*own, scatters, params.dof)

    def cost(self, k: int, d: int) -> float:
        return 10.0 * k * (d + 2) ** 2

    def n_parameters(self, k: int, d: int) -> int:
        return k * d + (1 if self.tied else k) + (self.tails.n_dof(k) if self.tails else 0)

    @property
    def code(self) -> str:
        return "EEE" * self.tied

    @property
    def heavy_tailed(self) -> bool:
        return bool(self.tails)

    def least_rows(self, k: int, d: int) -> int:
        return k * (d + 2)

    def complete(
        self, params: Lines, c: int, rows: Array, rng: np.random.Generator | None
    ) -> Array:
        """Only the response can be filled."""
        rows, guesses = np.array(rows), self.lines(params, rows)[:, c]
        if rng:
            n = len(rows)
            draws = rng.standard_t(params.dof[c], n) if self.tails else rng.normal(size=n)
            guesses += np.sqrt(params.variances[c]) * draws
        np.copyto(rows[:, self.response], guesses, where=np.isnan(rows[:, self.response]))
        return rows

    def summary(self, params: Lines) -> Summary:
        title, dof = "Mixture of regressions", params.dof if self.tails else None
        return Summary(title, _LINES, params.means, params.scatters, self.code, dof)

    def to_state(self, params: Lines) -> dict[str, Any]:
        dof = params.dof if self.tails else None
        return params._asdict() | {"response": self.response, "tied": self.tied, "dof": dof}

    @classmethod
    def from_state(cls, state: State) -> tuple[Part[Lines], Lines]:
        k, d = (means := state.array("means", None, None)).shape
        own = state.array("slopes", k, d), state.array("variances", k)
        if state.count("response") >= d or own[1].min() <= 0:
            raise ValueError("the regressions are not valid")
        tied = state.has("tied") and state.get("tied", bool)
        dof = check_dof(state.array("dof", k)) if state.has("dof") else NONE
        tails = Student() if len(dof) else None
        part = cls(state.count("response"), np.ones(d), np.zeros(2), tied, tails)
        return part, Lines(means, *own, state.array("scatters", k, d, d), dof)

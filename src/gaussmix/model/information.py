"""`Information`: the observed information of a fit's score, from which every standard error comes.

The score is the log-likelihood plus any smoothing prior. Its curvature is the change in its slope,
at one pass for each parameter. Under a survey's weights, the covariance is a sandwich around it.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.data.sample import by_pattern, merge_duplicates
from gaussmix.kernels.em_pass import DENSITIES
from gaussmix.limits import INFORMATION_PARAMETERS
from gaussmix.model.charts import FIXED, SHARED, NoErrors, chart, whitener
from gaussmix.model.logit import TERMS
from gaussmix.model.model import Model, Params
from gaussmix.model.parts.discrete import Discrete

_STEP = 1e-6
_FLAT = 1e-4  # a curvature, where each coordinate's own is 1
_AT_A_BOUND = -0.1  # below this, the score would rise but for a floor, which holds the parameter
_NEGLIGIBLE = 0.02  # a share of a variance
_ROWS, _ROWS_A_PARAMETER = 20_000, 20  # past which the curvature is taken from a sample


class _Solved(NamedTuple):
    which: Array  # of the free parameters
    inverse: Array  # of their information
    covariance: Array
    flat: Array  # the directions that the rows cannot identify


@dataclass(frozen=True, eq=False)
class Information:
    model: Model[Any]
    params: Params[Any]
    block: Block  # the rows that were fitted, after the transforms
    survey: bool  # whether their weights are a survey's, and not counts

    @cached_property
    def _resp(self) -> Array:
        return self.model.responsibilities(self.params, self.block)

    @cached_property
    def _charts(self) -> list[Any]:
        if self.model.hard:
            raise NoErrors("Classification EM has no standard errors; use gaussmix.bootstrap.")
        parts = zip(self.model.parts, self.params.parts, strict=True)
        each, sizes = [(self.model.gate, self.params.gate), *parts], self.block.counts @ self._resp
        return [chart(owner, values, sizes, self.block) for owner, values in each]

    @cached_property
    def _places(self) -> Array:
        """(K, q): the free parameter that each coordinate is, from 1; 0 if it is fixed."""
        roles = np.hstack([own.roles for own in self._charts])
        keys = 1 + np.arange(roles.size).reshape(roles.shape)
        keys = np.where(roles == FIXED, 0, np.where(roles == SHARED, keys[0], keys))
        return np.unique(np.append(keys, 0), return_inverse=True)[1][:-1].reshape(roles.shape)

    def _moved(self, steps: Array) -> Params[Any]:
        moves, found = np.append(0.0, steps)[self._places], []
        for own, value in zip(self._charts, (self.params.gate, *self.params.parts), strict=True):
            mine, moves = np.split(moves, [own.roles.shape[1]], axis=1)
            found.append(own.at(mine) if mine.any() else value)
        return Params(found[0], tuple(found[1:]))

    def _neighbours(self, which: Array) -> Iterator[Params[Any]]:
        """A short step along each of these free parameters."""
        if len(which) > INFORMATION_PARAMETERS:
            raise NoErrors(f"Standard errors need {INFORMATION_PARAMETERS:,} parameters or fewer.")
        return (self._moved(_STEP * (np.arange(self._places.max()) == i)) for i in which)

    def _slope(self, params: Params[Any], block: Block) -> Array:
        stats = self.model.expect(self.model.prepare(params), block)
        each = zip(self._charts[1:], self.model.by_part(params, stats), strict=True)
        slopes = [own.slope(values, sums) for own, (_, values, sums) in each]
        slopes.insert(0, self._charts[0].slope(params.gate, stats.sums))
        return np.bincount(self._places.ravel(), np.hstack(slopes).ravel())[1:]

    def _densities(self, params: Params[Any], block: Block) -> Array:
        return self.model.evaluate(self.model.prepare(params), DENSITIES, block)

    def _thinned(self) -> tuple[Block, Array]:
        """Rows that stand for all, and the sum of the squared weights that each stands for.

        A small component gets as many as a large one. A row is the likelier the more it weighs, and
        the more leverage it has, as one at a covariate's rare level does.
        """
        block, labels = self.block, self._resp.argmax(axis=1)
        if len(block) <= (most := max(_ROWS, _ROWS_A_PARAMETER * self._places.max())):
            return block[block.counts > 0], block.counts[block.counts > 0] ** 2
        cells = np.c_[block.rows, block.extras.get(TERMS, np.empty((len(block), 0)))]
        cells = np.nan_to_num((cells - np.nanmean(cells, 0)) / (np.nanstd(cells, 0) + 1e-300))
        leverage = np.abs(cells @ whitener(cells.T @ cells / len(cells))).max(axis=1) ** 2 / 8
        chances = most / len(self.params.gate) / np.bincount(labels)[labels]
        chances *= np.maximum(block.counts / block.counts.mean(), 1) * np.maximum(leverage, 1)
        chances = chances.clip(0, 1)
        kept = np.flatnonzero(np.random.default_rng(0).random(len(block)) < chances)
        block, chances = block[kept], chances[kept]
        return replace(block, weights=block.counts / chances), block.counts**2 / chances

    def _curvature(self, rows: Block) -> tuple[Array, Array]:
        """The free parameters that matter, and the information about them.

        Where the rows' components are all but certain, the covariances move no other error.
        """
        here, sizes = self._slope(self.params, rows), self.block.counts @ self._resp

        def columns(which: Array) -> Array:
            each = [here - self._slope(own, rows) for own in self._neighbours(which)]
            return np.reshape(each, (len(which), len(here))) / _STEP

        marks = [np.isin(q := np.arange(own.roles.shape[1]), q[own.aside]) for own in self._charts]
        alone = np.bincount(self._places.ravel(), np.outer(sizes / 2, np.hstack(marks)).ravel())[1:]
        first, rest = np.flatnonzero(alone == 0), np.flatnonzero(alone)
        inverse = np.linalg.pinv((found := columns(first))[:, first], hermitian=True)
        added = (inverse @ found[:, rest]) ** 2 @ (1 / alone[rest])  # to each variance, roughly
        if (added <= _NEGLIGIBLE * np.abs(inverse.diagonal())).all():
            return first, found[:, first]
        self._neighbours(both := np.r_[first, rest])  # which may be too many
        return both, np.vstack([found, columns(rest)])[:, both]

    @cached_property
    def _solved(self) -> _Solved:
        block, squares = self._thinned()
        rows = by_pattern(block if self.survey else merge_duplicates(block))
        which, matrix = self._curvature(rows)
        scales = np.sqrt(np.abs(matrix.diagonal()).clip(1e-6))
        values, axes = np.linalg.eigh((matrix + matrix.T) / 2 / np.outer(scales, scales))
        axes, firm = axes / scales[:, None], values > _FLAT
        inverse = covariance = axes[:, firm] / values[firm] @ axes[:, firm].T
        if self.survey:
            each = [self._densities(own, block) for own in self._neighbours(which)]
            scores = np.reshape(each, (-1, len(block))) - self._densities(self.params, block)
            influences = inverse @ scores * np.sqrt(squares) / _STEP
            covariance = influences @ influences.T * len(block) / max(len(block) - 1, 1)
        return _Solved(which, inverse, covariance, axes[:, ~firm & (values > _AT_A_BOUND)])

    @property
    def _outnumbers_cells(self) -> bool:
        """Whether a table of levels has too few cells for the parameters, which smoothing hides."""
        (part, *others), k = self.model.parts, len(self.params.gate)
        if others or not isinstance(part, Discrete) or self.model.gate.by_row or self.model.pinned:
            return False
        levels = [own.shape[1] for own in part.tables(self.params.parts[0])]
        return k > 1 and self.model.n_parameters(k, len(levels)) >= math.prod(levels)

    def _errors(self, slopes: Array) -> Array:
        """Of functions with these slopes, or NaN for those that the rows cannot identify."""
        _, _, covariance, flat = self._solved
        errors = np.sqrt(((slopes @ covariance) * slopes).sum(axis=1).clip(0))
        least = np.linalg.norm(slopes @ flat, axis=1) / np.sqrt(_FLAT)  # along the flat directions
        unidentified = least > errors + 1e-3 * np.linalg.norm(slopes, axis=1)
        return np.where(unidentified | self._outnumbers_cells, np.nan, errors)

    def errors(self, estimates: Callable[[Params[Any]], Array]) -> Array:
        """Of any function of the parameters. One that the rows cannot identify has NaN."""
        here, which = estimates(self.params), self._solved.which
        each = [estimates(own) - here for own in self._neighbours(which)]
        return self._errors(np.reshape(each, (len(which), len(here))).T / _STEP)

    def influences(self, factors: Iterator[Array]) -> Iterator[Array]:
        """For each (n, K) array of factors, the total of those times the responsibilities depends
        on the fit. This is how far a unit of each row's weight moves that total through the fit."""
        block, width = self.block, len(self.params.gate) + bool(self.model.gate.noise)
        here, densities = self._slope(self.params, block), self._densities(self.params, block)
        for own in factors:
            size = np.abs(own).max() / _STEP or 1.0
            offsets = np.pad(own / size, [(0, 0), (0, width - own.shape[1])])
            slope = size * (self._slope(self.params, replace(block, offsets=offsets)) - here)
            direction, which = np.zeros(len(here)), self._solved.which
            direction[which] = self._solved.inverse @ slope[which]
            length = np.abs(direction).max(initial=0) / _STEP or 1.0
            moved = self._densities(self._moved(direction / length), block) - densities
            yield moved * (np.nan if np.isnan(self._errors(slope[None, which])[0]) else length)

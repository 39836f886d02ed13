"""Fitting the members of a `Dependence`, and their shares in its guesses."""

from dataclasses import replace
from itertools import chain, product
from typing import NamedTuple

import numpy as np
import scipy

from gaussmix import progress
from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.data.sample import by_pattern
from gaussmix.data.schema import Design, Schema
from gaussmix.imputing.dependence import Dependence, Member
from gaussmix.imputing.terms import Terms, design_of, without_wild
from gaussmix.kernels.threads import run
from gaussmix.model.model import Model, Params
from gaussmix.model.parts.elliptical import Ellipsoids
from gaussmix.model.parts.gaussian import Gaussian, gaussian_mixture
from gaussmix.model.parts.prior import Prior


class _Recipe(NamedTuple):
    """A mixture, whose covariances are shrunk toward that of the whole table."""

    k: int
    rows: float = 1.0  # that the prior is worth, for each term
    size: float = 0.3  # the prior's variances, over the table's
    correlated: float = 1.0  # and its correlations


_RECIPES = (  # in order of worth
    _Recipe(1),
    _Recipe(4),
    _Recipe(2, 20, 1, 0.5),  # for faint relations
    _Recipe(12),
    _Recipe(32, 1, 0.03, 0.5),  # for sharp curves
    _Recipe(20, 3, 0.4, 0),  # like nearest neighbours
)
_RIDGE = 0.2  # uncorrelated rows for each term, in the Gaussian of the whole table
_MEAN_ROWS = 10.0  # at the table's mean, in a component of its size
_ROWS_A_COMPONENT, _STEPS, _EXACT_STEPS = 20, 6, 2
_WORK = 1e9  # multiply-adds in one step of all the members
_FOLDS, _MOST_ASIDE, _TURNS = 4, 400, 5  # a row that is set aside is hidden in so many turns
_KEPT = 2  # of the folds, whose members are used
_EVEN = 20.0  # the rows that equal shares are worth
_MOST_TERMS = 400  # in one mixture
_MOST_NUMBERS = 200_000  # in the covariances that a clustering saves


def _part(covariance: Array, rows: float, mean_rows: float) -> Gaussian:
    d = len(covariance)
    prior = Prior(np.zeros(d), mean_rows, rows * d * covariance, rows * d)
    return Gaussian("full", ridge=0.0, floor=np.zeros((2, d)), prior=prior)


def _climbed(
    part: Gaussian, block: Block, params: Params[Ellipsoids], steps: int
) -> Params[Ellipsoids]:
    """Bare EM steps. `em.climb` would take one more pass, for a score that is of no use here."""
    model = Model(len(params.gate), (part,))
    for _ in range(steps):
        params = model.maximize(params, model.expect(model.prepare(params), block))
    return params


def _start(means: Array, variances: Array) -> Params[Ellipsoids]:
    k = len(means)
    return Params(np.full(k, 1 / k), (Ellipsoids(means, np.tile(np.diag(variances), (k, 1, 1))),))


class _Scaled:
    """Rows on one scale, with the Gaussian of them all."""

    def __init__(self, terms: Terms, cells: Block) -> None:
        rows, d = terms.forward(cells.rows), len(terms.knots)
        self.terms, self.rows = terms, replace(cells, rows=rows, gaps=bool(np.isnan(rows).any()))
        self.sorted, self.independent = by_pattern(self.rows), _start(np.zeros((1, d)), np.ones(d))
        self.whole = _climbed(_part(np.eye(d), _RIDGE, 1e-3), self.sorted, self.independent, _STEPS)
        self.covariance = self.whole.parts[0].covariances[0]
        filled = self.member(self.whole).mixture.complete(rows, None)
        self.filled = replace(cells, rows=filled, gaps=False)

    def part(self, recipe: _Recipe) -> Gaussian:
        kept = np.maximum(np.eye(len(self.covariance)), recipe.correlated)
        return _part(recipe.size * kept * self.covariance, recipe.rows, _MEAN_ROWS * recipe.size)

    def member(self, params: Params[Ellipsoids]) -> Member:
        return Member(self.terms, gaussian_mixture(params.gate, *params.parts[0][:2]))

    def rough(self, recipe: _Recipe, seed: int) -> Params[Ellipsoids]:
        """From random rows. Gaps make a step several times as dear, so they have their guesses."""
        if recipe.k < 2:
            return self.whole
        rng, filled = np.random.default_rng(seed), self.filled
        means = rng.choice(filled.rows, recipe.k, replace=False, p=filled.counts / filled.total)
        start = _start(means, self.covariance.diagonal())
        return _climbed(self.part(recipe), filled, start, _STEPS)

    def finished(self, recipe: _Recipe, rough: Params[Ellipsoids]) -> Member:
        if recipe.k < 2:
            return self.member(self.whole)
        return self.member(_climbed(self.part(recipe), self.sorted, rough, _EXACT_STEPS))


def _errors(member: Member, cells: Array, seed: int) -> Array:
    """Of each term's guess when its cell is hidden, with few of the row's others; or else NaN."""
    count, design = min(_TURNS, cells.shape[1]), member.terms.design
    turns = np.random.default_rng(seed).random(cells.shape).argsort(axis=1) % count
    hidden = np.vstack([np.where(turns == turn, np.nan, cells) for turn in range(count)])
    rows, truth = member.terms.forward(hidden), np.tile(design.rows(cells), (count, 1))
    return np.where(np.isnan(rows), member.expected(rows) - truth, np.nan)


def _stacked(design: Design, errors: Array) -> Array:
    """The shares, for each member and term, with the least squared error (Breiman 1996).

    `errors` are by member, row and term. A ridge draws the shares toward equal ones.
    """
    m, weights = len(errors), np.empty(errors.shape[::2])
    for j in design.indicators:
        own = errors[:, :, design.sources == j]
        own = own[:, seen := ~np.isnan(own[0, :, 0])].reshape(m, -1)
        unit = np.sqrt((own**2).sum(axis=1).min() * _EVEN / max(seen.sum(), 1)) or 1.0
        # The last line asks for a total of 1. It is met only in proportion, which is enough.
        lines = np.vstack([own.T / unit, np.eye(m), np.ones(m)])
        found = scipy.optimize.nnls(lines, np.r_[np.zeros(len(lines) - 1), 1])[0]
        weights[:, design.sources == j] = found[:, None] / found.sum()
    return weights


def averaged(design: Design, cells: Block, seed: int) -> Dependence:
    """The columns' means, and as many recipes on each scale as the work allows.

    Each is tried on rows that were set aside, and then takes its last steps on all.
    """
    cells, n, d = without_wild(design.schema, cells), len(cells), len(design.sources)
    most = max(min(int(cells.total) // _ROWS_A_COMPONENT, n // 2), 1)
    recipes = [recipe._replace(k=min(recipe.k, most)) for recipe in _RECIPES]
    work = 2 * np.cumsum([recipe.k for recipe in recipes]) * n * d**2
    recipes, size = recipes[: max((work < _WORK).sum(), 1)], min(n // _FOLDS, _MOST_ASIDE)
    count = max(min(_FOLDS, int(_WORK // work[-1]), _MOST_ASIDE // max(size, 1)), 1)
    folds = np.random.default_rng(seed).permutation(n) // max(size, 1) if size else np.full(n, -1)
    terms = [Terms.of(design, cells, normal) for normal in (False, True)]
    sets = [*product(terms, [*(cells[folds != fold] for fold in range(count)), cells])]
    scaled = np.reshape(run(lambda pair: _Scaled(*pair), sets), (2, -1))
    plans = [*enumerate(product(recipes, scaled, range(count)))]
    with progress.track("Fitting", len(plans)) as advance:

        def tried(plan: tuple[int, tuple[_Recipe, Array, int]]) -> tuple[list[Member], Array]:
            place, (recipe, scale, fold) = plan
            rough, every = scale[fold].rough(recipe, seed + place), scale[-1]
            errors = _errors(every.member(rough), cells.rows[folds == fold], seed)
            advance(1)
            return [every.finished(recipe, rough)] if fold < _KEPT else [], errors

        members, errors = zip(*run(tried, plans), strict=True)
    means, kept = scaled[0, 0].member(scaled[0, 0].independent), min(count, _KEPT)
    errors += tuple(_errors(means, cells.rows[folds == fold], seed) for fold in range(count))
    weights = _stacked(design, np.reshape(errors, (len(errors) // count, -1, d)))
    return Dependence([*chain(*members), *[means] * kept], weights.repeat(kept, axis=0) / kept)


def designs(schema: Schema) -> list[Design]:
    """All the columns, in runs of neighbours if they have too many terms for one mixture."""
    ends = np.bincount(design_of(schema, range(len(schema.columns))).sources).cumsum()
    runs = (ends - 1) * -(-ends[-1] // _MOST_TERMS) // ends[-1]
    return [design_of(schema, np.flatnonzero(runs == own).tolist()) for own in np.unique(runs)]


def within(schema: Schema, cells: Block, resp: Array) -> Dependence | None:
    """One member with a component for each of these, unless that would be too large to save."""
    design = design_of(schema, range(len(schema.columns)))
    if (k := resp.shape[1]) * (d := len(design.sources)) ** 2 > _MOST_NUMBERS:
        return None
    cells = without_wild(schema, cells)
    scaled = _Scaled(Terms.of(design, cells, True), cells)
    params = (part := scaled.part(_Recipe(k))).start(scaled.filled, resp + 1e-9)[0]
    for _ in range(_EXACT_STEPS * scaled.rows.gaps):
        params = part.maximize(params, part.stats(params, scaled.rows, resp))
    sizes = cells.counts @ resp + 1e-9
    return Dependence([scaled.member(Params(sizes / sizes.sum(), (params,)))], np.ones((1, d)))

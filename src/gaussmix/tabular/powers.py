"""Chooses the scale of each amount and share: the one on which it is most Gaussian within groups.

That is the profile likelihood of Box and Cox (1964), over a short ladder of powers, with the
groups taken from quick pilot fits. Negative powers are left out, since they give endless tails.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from scipy.linalg import pinv
from scipy.special import log_ndtr

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.data.schema import Column, Schema
from gaussmix.fitting.dataset import Dataset
from gaussmix.fitting.options import Options
from gaussmix.model.model import Model
from gaussmix.model.transforms.by_kind import ByKind, scaled

_LADDERS = {"measurement": (1.0,), "share": (0.0, 1.0), "amount": (0.0, 0.25, 0.5, 1.0)}
_PLAINER = 2.0  # the log-likelihood by which a root must beat the logarithm and the plain scale
_PILOT_ROWS, _PILOT_STARTS = 1500, 4
_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_TOBIT_STEPS, _SETTLED = 200, 0.005  # of EM for a censored column; a step's change in a lead
_BORROWED = 5.0  # rows that each group's variance takes from the pooled one


def ladder(column: Column, logged: Collection[str]) -> tuple[float, ...]:
    return (0.0,) if column.name in logged else _LADDERS[column.kind]


def _centred(values: Array, shares: Array) -> Array:
    """Each value less its row's blend of the groups' means; 0 where it is missing."""
    seen = ~np.isnan(values)
    means = shares.T @ np.where(seen, values, 0.0) / (shares.T @ seen + 1e-300)
    blends = shares @ means / (shares.sum(axis=1, keepdims=True) + 1e-300)
    return np.where(seen, values - blends, 0.0)


def _regression(others: Array, shares: Array) -> Callable[[Array], Array]:
    """What gives columns' residuals from the groups' means and from the `others`."""
    if not 0 < others.shape[1] < len(others) / 5:
        return partial(_centred, shares=shares)
    others, roots = _centred(others, shares), np.sqrt(shares.sum(axis=1))
    others /= np.abs(others).max(axis=0) + 1e-300
    solve = pinv(others * roots[:, None]) * roots
    return lambda columns: (own := _centred(columns, shares)) - others @ (solve @ own)


def _likelihoods(candidates: Array, sides: Array, others: Array, shares: Array) -> Array:
    """Of each candidate column, given the groups and a regression on the `others`.

    A censored cell counts by the chance of lying beyond its limit, as in Tobit regression.
    """
    residuals_of, sizes, weights = _regression(others, shares), shares.sum(0), shares.sum(1)
    least = 1e-12 * candidates.var(axis=0) + 1e-300
    hidden, filled, doubts = np.flatnonzero(sides), candidates.copy(), np.zeros_like(candidates)
    side, limits = sides[hidden, None], candidates[hidden]
    found = np.zeros(candidates.shape[1])
    for _ in range(_TOBIT_STEPS):
        residuals = residuals_of(filled)
        squares = shares.T @ (residuals**2 + doubts)
        pooled = squares.sum(axis=0) / sizes.sum() + least
        variances = (squares + _BORROWED * pooled) / (sizes[:, None] + _BORROWED)
        if not len(hidden):
            return -sizes @ np.log(variances) / 2
        spreads = np.sqrt(shares @ variances / (weights[:, None] + 1e-300) + least)
        fitted, spread = (filled - residuals)[hidden], spreads[hidden]
        z = (side * (fitted - limits) / spread).clip(-1e3, 1e3)
        chances = log_ndtr(z)
        mills = np.exp(-(z**2) / 2 - chances) / _ROOT_TWO_PI
        filled[hidden] = fitted + side * spread * mills
        doubts[hidden] = spread**2 * (1 - mills * (mills + z)).clip(0, 1)
        logs = -((residuals / spreads) ** 2) / 2 - np.log(spreads * _ROOT_TWO_PI)
        logs[hidden] = chances
        before, found = found, weights @ logs
        if np.ptp(found - before) < _SETTLED:
            break
    return found


def best_powers(
    scale: ByKind, logged: Collection[str], block: Block, resp: Array
) -> tuple[float, ...]:
    """Each column's power in turn, for a block of cells with these responsibilities."""
    schema, powers = scale.schema, list(scale.powers)
    rows, sides = scale.forward(block).rows[:, : len(powers)], block.rows[:, len(schema.columns) :]
    for i, j in enumerate(schema.continuous):
        column, seen = schema.columns[j], ~np.isnan(rows[:, i])
        side = sides[seen, i] if sides.size else np.zeros(seen.sum())
        if len(rungs := ladder(column, logged)) == 1 or (side == 0).sum() < 5:
            continue
        values, slopes = np.stack([scaled(column, p, block.rows[seen, j]) for p in rungs], axis=2)
        shares = resp[seen] * block.counts[seen, None]
        merits = _likelihoods(values, side, np.delete(rows[seen], i, axis=1), shares)
        merits += (shares.sum(axis=1) * (side == 0)) @ slopes - _PLAINER * (np.array(rungs) % 1 > 0)
        powers[i], rows[seen, i] = rungs[merits.argmax()], values[:, merits.argmax()]
    return tuple(powers)


def choose_powers(
    schema: Schema,
    logged: Collection[str],
    data: Dataset,
    counts: Sequence[int],
    model_for: Callable[[Dataset, ByKind, int], Model],
) -> ByKind:
    """Pilots start from the logarithms and from the plain scales, and the best by BIC decides."""
    ladders = [ladder(schema.columns[j], logged) for j in schema.continuous]
    ends = [tuple(rungs[end] for rungs in ladders) for end in (0, -1)]
    if ends[0] == ends[1]:
        return ByKind(schema, ends[0], True)
    block = data.sample.block
    block = block[np.random.default_rng(data.seed).permutation(len(block))[:_PILOT_ROWS]]
    # Heavy weights would make every difference seem certain.
    block = replace(block, weights=block.counts * min(1, 10 * _PILOT_ROWS / block.total))
    pilot = Dataset(block, data.n_columns, block.total, data.most_components, data.seed)
    scales: dict[tuple[float, ...], ByKind] = {}
    tried: dict[tuple[int, tuple[float, ...]], tuple[float, tuple[float, ...]]] = {}

    def attempt(k: int, powers: tuple[float, ...]) -> tuple[float, ...]:
        if (k, powers) not in tried:
            scale = scales.setdefault(powers, ByKind(schema, powers, True))
            model = model_for(pilot, scale, k)
            seen = pilot.through(model.transforms)
            search = Options[Any](max_iter=24).search(model, seen)
            search.attempt(islice(search.fresh(), _PILOT_STARTS if k > 1 else 1), settle=True)
            tried[k, powers] = math.inf, powers
            for best in search.finished[:1]:
                fit = best.score + block.counts @ scale.log_jacobian(block)
                bic = model.n_parameters(k, seen.n_columns) * math.log(block.total) - 2 * fit
                resp = model.responsibilities(best.params, model.forward(block))
                tried[k, powers] = bic, best_powers(scale, logged, block, resp)
        return tried[k, powers][1]

    usable = sorted({min(k, len(block)) for k in counts})
    for k in sorted({usable[min(place, len(usable) - 1)] for place in (0, 2, 5)}):
        for powers in ends:
            attempt(k, powers)
    for k, powers in sorted(tried, key=lambda key: tried[key][0])[:2]:
        attempt(k, attempt(k, powers))
    return ByKind(schema, min(tried.values())[1], True)

"""From a partition to a mixture, in which each group has the components that its shape needs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri

from gaussmix.checks import Array
from gaussmix.data.block import Block, Data
from gaussmix.data.sample import by_pattern
from gaussmix.fitting.agreement import rand_index
from gaussmix.fitting.dataset import arranged, by_columns
from gaussmix.fitting.em import Climb, Stop, climb, converge, resume
from gaussmix.fitting.quick import Quick, quick_fit
from gaussmix.fitting.starts import Starts
from gaussmix.fitting.view import one_hot
from gaussmix.kernels import threads
from gaussmix.model.gates import Weights
from gaussmix.model.model import Model, Params
from gaussmix.model.parts.censored import SIDES

_SIZES = (1, 2, 3, 5, 8, 12, 18, 27)  # of a group's mixture
_ROWS_EACH = 12
_STEPS, _PASSES, _TO_THE_END = Stop(12, 0.5, plain=True), Stop(2, 0.0, plain=True), Stop(200, 1e-3)
_NEARLY = Stop(25, 0.1)  # enough to compare fits by
_SAME_GROUPS, _FAITHFUL = 0.8, 0.96  # adjusted Rand indices
_RULED_OUT, _LOST = 0.02, 0.01  # a row's posterior of its own group; the share of rows below it
_LOWER_CHARGES = (1.0, 0.25)  # for a parameter, in log-likelihood

Pieces = list[Array]
Models = Callable[[int, str], Model[Any]]  # from K and a covariance type


class Grouped(NamedTuple):
    model: Model[Any]
    end: Climb[Params[Any]]
    owners: Array  # each component's group
    plain: bool = False  # whether it is a plain EM fit, with one component to a group


def _pieces(models: Models, code: str, block: Block, charge: float, seed: int) -> Array:
    """One group's responsibilities under its best mixture, at this charge for a parameter."""
    best, lowest, misses = np.ones((len(block), 1)), math.inf, 0
    rows, scale = by_columns(models(1, code).forward(block)), models(1, code).transforms
    view = Starts(rows, scale[0].coordinates if scale and scale[0].rearranges else None).standard
    for k in _SIZES:
        if misses == 2 or k > len(block) / _ROWS_EACH:
            break
        start = one_hot(view.thorough(k, np.random.default_rng(seed), 1, 10).labels, k)
        fit, misses = quick_fit(models(k, code), rows, [start], _STEPS), misses + 1
        if fit and (cost := charge * fit.n_parameters - fit.end.score) < lowest:
            best, lowest, misses = fit.model.responsibilities(fit.end.params, rows), cost, 0
    return best[:, (sizes := best.sum(axis=0)) >= min(1.0, sizes.max())]


def _barred(groups: Array, owners: Array, block: Block) -> Block:
    """The block, with each row kept to the components of its own group."""
    return replace(block, offsets=np.where(groups[:, None] == owners, 0.0, -np.inf))


def _within(model: Model[Any], block: Block, groups: Array, owners: Array, resp: Array) -> Grouped:
    rows, barred = model.forward(block), replace(model, gate=Weights(labelled=True))
    end = climb(barred, _barred(groups, owners, rows), model.start(rows, resp), _STEPS)
    return Grouped(model, end, owners)


def _all_pieces(
    models: Models, code: str, block: Block, groups: Array, charge: float, seed: int
) -> Pieces:
    """For each group, all the rows' responsibilities under its pieces."""

    def of_group(group: int) -> Array:
        pieces = _pieces(models, code, block[own := groups == group], charge, seed)
        shares = np.zeros((len(block), pieces.shape[1]))
        shares[own] = pieces
        return shares

    return [*map(of_group, range(groups.max() + 1))]


def _in_pieces(
    models: Models, codes: Sequence[str], block: Block, groups: Array, shares: Pieces, charge: float
) -> tuple[Quick, Grouped]:
    """The best mixture whose rows stay in their groups, and how it fits once they are let go."""
    owners, found = np.arange(len(shares)).repeat([each.shape[1] for each in shares]), []
    for model in (models(len(owners), code) for code in codes):
        fit, rows = _within(model, block, groups, owners, np.hstack(shares)), model.forward(block)
        free = climb(model, by_columns(rows), fit.end.params, Stop(1, 0.0, plain=True))
        size = model.n_parameters(len(owners), rows.rows.shape[1])
        found.append((Quick(model, free, size, block.total), fit))
    return min(found, key=lambda each: charge * each[0].n_parameters - each[0].end.score)


def predicted(fit: Grouped, rows: Block) -> Array:
    shares = fit.model.responsibilities(fit.end.params, rows)
    return (shares @ one_hot(fit.owners, fit.owners.max() + 1)).argmax(axis=1)


def fit_components(
    models: Models, codes: Sequence[str], block: Block, groups: Array, seed: int
) -> Grouped:
    """The simplest mixture of these covariance types that reproduces the groups.

    It is the plain EM fit if BIC takes each group for one component, and AIC then picks the type,
    since the aim is accurate posteriors. Otherwise groups get the components that BIC asks for,
    or more if those draw other boundaries.
    """
    k = groups.max() + 1
    # The groups were found with guesses for blank and censored cells, which the model does better.
    seen = models(k, codes[0]).forward(block)
    whole = ~np.isnan(seen.rows).any(axis=1) & ~np.any(seen.extras.get(SIDES, [[0]]), axis=1)

    def faithful(fit: Grouped, counted: Array | bool = True) -> float:
        labels = predicted(fit, fit.model.forward(block))
        agreement = rand_index(np.where(counted, labels, groups), groups, block.counts)
        return agreement * (len(np.unique(labels)) == k)

    def one_each(model: Model[Any]) -> Quick | None:
        return quick_fit(model, by_columns(model.forward(block)), [one_hot(groups, k)], _NEARLY)

    def finished(free: Quick) -> Grouped | None:
        """Rows may change sides where groups overlap, but not where the fit is sure of them."""
        model, rows = free.model, by_columns(free.model.forward(block))
        if not math.isfinite((end := resume(model, rows, free.end, _TO_THE_END)).score):
            return None
        fit = Grouped(model, end, np.arange(k), True)
        resp = model.responsibilities(end.params, rows)
        lost = (whole & (resp[np.arange(len(groups)), groups] < _RULED_OUT)).mean()
        return fit if lost < _LOST and faithful(fit) >= _SAME_GROUPS else None

    cut = partial(_all_pieces, models, codes[-1], block, groups, seed=seed)
    jobs = [partial(one_each, models(k, code)) for code in codes]
    as_bic = math.log(len(block)) / 2
    shares, *plain = filter(None, threads.together(partial(cut, as_bic), *jobs))
    plain.sort(key=lambda free: free.n_parameters - free.end.score)
    # If no group has pieces, holding the rows in their groups can only fit worse.
    if plain and all(own.shape[1] == 1 for own in shares) and (found := finished(plain.pop(0))):
        return found
    by_bic, fit = _in_pieces(models, codes, block, groups, shares, as_bic)
    while any(free.bic < by_bic.bic + 1 for free in plain):
        if found := finished(plain.pop(0)):
            return found
    for charge in _LOWER_CHARGES:
        if faithful(fit, whole) < _FAITHFUL:
            finer = _in_pieces(models, codes[-1:], block, groups, cut(charge), charge)[1]
            fit = max(fit, finer, key=faithful)
    return fit


def subdivided(models: Models, fit: Grouped, block: Block, leaves: Array, groups: Array) -> Grouped:
    """The mixture with its components cut between `leaves`, whose groups are `groups`."""
    resp = fit.model.responsibilities(fit.end.params, fit.model.forward(block)) + 1e-9
    resp *= groups[leaves, None] == fit.owners
    sizes = one_hot(leaves, len(groups)).T @ (resp / resp.sum(axis=1, keepdims=True))
    owners, sources = np.nonzero(sizes >= np.minimum(sizes.max(axis=1, keepdims=True), _ROWS_EACH))
    resp = resp[:, sources] * (leaves[:, None] == owners)
    model = models(len(owners), fit.model.parts[0].code or "VVI")
    return _within(model, block, leaves, owners, resp / resp.sum(axis=1, keepdims=True))


def _as_predicted(fit: Grouped, unit: float, block: Block) -> Block:
    model, params, block = fit.model, fit.end.params, by_pattern(fit.model.forward(block.on_host()))
    # A row that is far from every component would stretch the nearest.
    nearest = model.parts[0].distances(params.parts[0], model.split(block)[0]).min(axis=1)
    usual = nearest < 2 * chdtri(block.rows.shape[1], 1e-9)
    block = replace(block, weights=block.counts * usual / unit)
    return block if fit.plain else _barred(predicted(fit, block), fit.owners, block)


def refined(fit: Grouped, rows: Data, unit: float, total: float) -> Grouped:
    """The fit, carried on with all the rows. `unit` is the weight of one, and `total` of all."""
    seen = arranged(rows, partial(_as_predicted, fit, unit), copy=fit.plain)
    model = fit.model if fit.plain else replace(fit.model, gate=Weights(labelled=True))
    stop = Stop(50, 1e-3 + 1e-6 * total / unit) if fit.plain else _PASSES
    end = converge(model, seen, fit.end.params, stop)
    return fit._replace(end=end) if math.isfinite(end.score) else fit

"""From a partition to a mixture: each leaf of the tree gets the components that its shape needs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.block import Block, Data
from gaussmix.fitting.dataset import arranged, by_columns
from gaussmix.fitting.em import Climb, Stop, climb, converge
from gaussmix.fitting.view import View, one_hot
from gaussmix.model.gates import Weights
from gaussmix.model.model import Model, Params

_SIZES = (1, 2, 3, 5, 8, 12, 18, 27)  # of a leaf's mixture
_ROWS_EACH = 12
_STEPS, _PASSES = Stop(12, 0.5, plain=True), Stop(2, 0.0, plain=True)

Models = Callable[[int, str], Model[Any]]  # from K and a covariance type


def _bic(model: Model[Any], block: Block, end: Climb[Any], rows: float) -> float:
    return (
        model.n_parameters(model.n_components, block.rows.shape[1]) * math.log(rows) - 2 * end.score
    )


def _pieces(
    models: Models, code: str, block: Block, points: Array, rng: np.random.Generator
) -> Array:
    """One leaf's responsibilities under its best mixture by BIC."""
    view, best, lowest, misses = View(points, block.counts), np.ones((len(block), 1)), math.inf, 0
    for k in _SIZES:
        if misses == 2 or k > min(block.total / _ROWS_EACH, len(block)):
            break
        model, labels = models(k, code), view.kmeans(k, rng, 10)
        rows = by_columns(model.forward(block))
        end = climb(model, rows, model.start(rows, one_hot(labels, k)), _STEPS)
        misses += 1
        if (bic := _bic(model, rows, end, block.total)) < lowest:
            best, lowest, misses = model.responsibilities(end.params, rows), bic, 0
    return best[:, (sizes := block.counts @ best) >= min(1.0, sizes.max())]


def _barred(groups: Array, owners: Array, block: Block) -> Block:
    """The block, with each row kept to the components of its own group."""
    return replace(block, offsets=np.where(groups[:, None] == owners, 0.0, -np.inf))


def fit_components(
    models: Models,
    codes: Sequence[str],
    block: Block,
    points: Array,
    leaves: Array,
    groups: Array,
    seed: int,
) -> tuple[Model[Any], Climb[Params[Any]], Array]:
    """The best mixture of these covariance types, and each component's leaf.

    `groups` gives each leaf's group. Within one, the components may trade rows, so that they
    are not cut off at a boundary that parts no real groups.
    """
    rng, shares = np.random.default_rng(seed), []
    for own in (leaves == leaf for leaf in range(len(groups))):
        pieces = _pieces(models, codes[-1], block[own], points[own], rng)
        shares.append(np.zeros((len(block), pieces.shape[1])))
        shares[-1][own] = pieces
    resp, found = np.hstack(shares), []
    owners = np.repeat(np.arange(len(groups)), [each.shape[1] for each in shares])
    for code in codes:
        free = models(len(owners), code)
        rows, model = free.forward(block), replace(free, gate=Weights(labelled=True))
        end = climb(
            model, _barred(groups[leaves], groups[owners], rows), free.start(rows, resp), _STEPS
        )
        if math.isfinite(end.score):
            found.append((_bic(free, rows, end, block.total), free, end))
    _, model, end = min(found, key=lambda each: each[0])
    return model, end, owners


def _as_predicted(
    model: Model[Any], params: Params[Any], owners: Array, unit: float, block: Block
) -> Block:
    block = model.forward(block.on_host())
    groups = (model.responsibilities(params, block) @ one_hot(owners, owners.max() + 1)).argmax(
        axis=1
    )
    # A row that is far from every component would stretch the nearest.
    nearest = model.parts[0].distances(params.parts[0], model.split(block)[0]).min(axis=1)
    usual = nearest < 100 + 10 * block.rows.shape[1]
    return _barred(groups, owners, replace(block, weights=block.counts * usual / unit))


def refined(
    model: Model[Any], params: Params[Any], owners: Array, rows: Data, unit: float
) -> Climb[Params[Any]]:
    """The fit after a few steps on all the rows, each in the group that the sample's fit gives it.

    `owners` are the components' groups, and `unit` the weight of one row.
    """
    barred = arranged(rows, partial(_as_predicted, model, params, owners, unit), copy=False)
    return converge(replace(model, gate=Weights(labelled=True)), barred, params, _PASSES)

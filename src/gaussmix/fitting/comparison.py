"""Fit a grid of models, and rank them by a criterion."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice, pairwise
from typing import Generic

import numpy as np

from gaussmix import progress
from gaussmix.fitting import brisk_sweep
from gaussmix.fitting.dataset import Dataset
from gaussmix.fitting.em import Climb, Stop, climb, expect
from gaussmix.fitting.fit import conclude
from gaussmix.fitting.options import Options
from gaussmix.fitting.race import distinct
from gaussmix.fitting.result import Result, SingularFit
from gaussmix.fitting.search import Search
from gaussmix.fitting.sweep import Cell, Sweep
from gaussmix.model.model import Model, Params
from gaussmix.model.part import P

CRITERIA = ("bic", "aic", "icl", "cv")
_FOLDS = 5
_RIVAL_STEPS = 12


@dataclass(frozen=True)
class Candidate(Generic[P]):
    cell: Cell
    result: Result[P]
    criteria: dict[str, float]


def unsupported(model: Model[P], data: Dataset) -> str | None:
    """Why the rows cannot support a model, if they cannot."""
    k, d = model.n_components, data.through(model.transforms).n_columns
    if k > (distinct := data.distinct_rows(k)):
        return f"there are only {distinct} distinct rows"
    each = zip(model.parts, model.widths(d), strict=True)
    if data.total < (needed := max(part.least_rows(k, width) for part, width in each)):
        return f"it needs at least {needed} rows, and there are {data.total:g}"
    return None


def _held_out(search: Search[P], data: Dataset, steps: int) -> float:
    """-2 x the log-likelihood of each row under the model refitted without its fold."""
    block, model = search.block, search.model
    # Each repeat of a row goes to a fold of its own, or a tied value would be held out whole.
    rng, (fraction, whole) = np.random.default_rng(data.seed), np.modf(block.counts)
    fraction, whole = fraction + np.minimum(whole, 1), np.maximum(whole - 1, 0)
    folds = rng.multinomial(whole.astype(int), np.full(_FOLDS, 1 / _FOLDS)).astype(float)
    folds[np.arange(len(block)), rng.permutation(len(block)) % _FOLDS] += fraction
    resp, total = model.responsibilities(search.finished[0].params, block), 0.0
    for held in folds.T:
        # A start from the partition alone carries less of the held-out rows than parameters do.
        train, test = (replace(block, weights=w) for w in (block.counts - held, held.copy()))
        if not train.counts.any():
            return math.inf
        params = climb(model, train, model.start(train, resp), Stop(steps, 1e-2)).params
        try:
            total += expect(model, test, params).log_likelihood
        except np.linalg.LinAlgError:
            return math.inf
    return -2 * total * data.total / block.counts.sum()


def _added_by_transforms(search: Search[P], data: Dataset, result: Result[P]) -> float:
    """What the transforms add to the log-likelihood, which is the same for every fit."""
    if not search.model.transforms:
        return 0.0
    params = search.model.reduced(result.fitted.params)
    seen = data.through(search.model.transforms)
    return result.log_likelihood - expect(search.model, seen.whole, params).log_likelihood


def _tie_penalty(search: Search[P]) -> float:
    model, block = search.model, search.block
    resp = model.responsibilities(search.finished[0].params, block)
    each = zip(model.parts, model.split(block), strict=True)
    return sum(part.tie_penalty(cells, resp) for part, cells in each)


def _rivals(searches: dict[Cell, Search[P]], sizes: dict[Cell, int], scale: float) -> set[Cell]:
    """The cells that a sample, `scale` times smaller than the data, cannot rule out."""
    # A sample flatters a model by about half its parameter count, give or take.
    seen = {cell: each.finished[0].objective for cell, each in searches.items() if each.finished}
    least = max((seen[cell] - sizes[cell] * (1 + 10 / scale) for cell in seen), default=0.0) - 25
    return {cell for cell in seen if seen[cell] >= least}


def compare(
    models: Mapping[Cell, Model[P]],
    data: Dataset,
    options: Options[P],
    criterion: str,
    earlier: int = 0,
) -> tuple[list[Candidate[P]], dict[Cell, str]]:
    """The fitted models, best first, and the reason for each one that is left out.

    The grid may extend one of `earlier` cells.
    """
    skipped = {cell: why for cell, model in models.items() if (why := unsupported(model, data))}
    seen = {cell: data.through(models[cell].transforms) for cell in models if cell not in skipped}
    searches = {cell: options.search(models[cell], rows) for cell, rows in seen.items()}
    stops = {cell: options.stop(models[cell], rows) for cell, rows in seen.items()}
    sizes = {cell: models[cell].n_parameters(cell.k, rows.n_columns) for cell, rows in seen.items()}
    sample, rows = data.sample, float(data.sample.block.counts.sum())
    for search in searches.values():
        search.attempt(islice(search.fresh(), options.n_init or 0))
    price = 2.0 if criterion in ("aic", "cv") else math.log(max(rows, 2.0))

    @cache
    def as_fit_finds(cell: Cell) -> list[Climb[Params[P]]]:
        alone = options.search(models[cell], seen[cell])
        alone.explore(data.effort, data.scale)
        return alone.finished

    def search_alone(cell: Cell) -> None:
        """Add the optima that `fit` finds, so that the comparison can only improve on it."""
        searches[cell].race.finished = distinct(as_fit_finds(cell) + searches[cell].finished)

    charges = {cell: price * size for cell, size in sizes.items()}
    # On a sample, the last digits are left to the passes over all rows.
    own_stops = (
        stops
        if sample.whole
        else {
            cell: Stop(200, 1e-2, fine_steps=20, enough=stop.enough / 4)
            for cell, stop in stops.items()
        }
    )
    kind = brisk_sweep.BriskSweep if brisk_sweep.is_needed(searches, earlier) else Sweep
    sweep = kind(searches, charges, own_stops, search_alone, data.threads)
    sweep.run()
    rivals = _rivals(searches, sizes, data.total / rows)

    def finished(cell: Cell, thorough: bool) -> Candidate[P]:
        search, stop = searches[cell], stops[cell]
        if sample.whole and not thorough:
            stop = sweep.stop(cell)
        elif not thorough:
            # Passes over all rows are dear: a few for a rival, and one to score an outsider.
            steps = min(stop.steps, _RIVAL_STEPS if cell in rivals else 0)
            stop = Stop(steps, max(1e-5 * data.total, 1.0))
        result = conclude(search, data, stop, thorough)
        likeliest = result.fitted.posteriors(sample.block).max(axis=1)
        certainty = float(sample.block.counts @ np.log(likeliest)) * data.total / rows
        criteria = result.fitted.criteria(data.total, result.log_likelihood, certainty)
        if criterion == "cv":
            added = _added_by_transforms(search, data, result)
            criteria["cv"] = _held_out(search, data, stop.steps) - 2 * added
        return Candidate(cell, result, criteria)

    found: dict[Cell, Candidate[P]] = {}

    def score(cells: Collection[Cell]) -> None:
        with progress.track("Finishing", len(cells)) as advance:
            for cell in cells:
                try:
                    found[cell] = finished(cell, thorough=False)
                except SingularFit:
                    found.pop(cell, None)
                    skipped[cell] = "a covariance became singular"
                advance(1)

    def order() -> list[Cell]:
        # Rounding lets the simplest of several equal models win, as happens when K = 1.
        return sorted(found, key=lambda cell: round(found[cell].criteria[criterion], 5))

    def owed_to_ties(cell: Cell) -> float:
        return _tie_penalty(searches[cell]) * data.total / rows

    def leader() -> Cell:
        """A model that leads only by narrowing onto tied values has found no clusters."""
        best, lowest = order()[0], math.inf
        for cell in order():
            if (value := found[cell].criteria[criterion]) < lowest - 1e-5:
                value += 2 * owed_to_ties(cell)
                best, lowest = (cell, value) if value < lowest else (best, lowest)
        return best

    def beats_more_components(cell: Cell) -> bool:
        """Whether ties alone lift its likelihood above that of its variant with a larger K."""
        larger = (found[c] for c in found if c.variant == cell.variant and c.k > cell.k)
        least = min((other.result.log_likelihood for other in larger), default=math.inf)
        return 1 < found[cell].result.log_likelihood - least < owed_to_ties(cell)

    score(searches)
    confirmed = set()
    while found and (winner := leader()) not in confirmed:
        confirmed.add(winner)
        score([cell for cell in sweep.confirm(winner) if cell in found])
    if not found:
        return [], skipped
    ahead = order()[: order().index(winner)]
    for cell in ahead + [c for c in order()[len(ahead) + 1 :] if beats_more_components(c)]:
        skipped[cell] = "it scores well only by narrowing onto tied values"
        del found[cell]
    found[winner] = finished(winner, thorough=True)
    ranked = [found[cell] for cell in order()]
    for better, worse in pairwise(ranked):  # equal models can differ by rounding error
        worse.criteria[criterion] = max(worse.criteria[criterion], better.criteria[criterion])
    return ranked, skipped

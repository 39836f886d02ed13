"""Fit every combination of structure and K, and rank them by a criterion."""

import copy
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np

from gaussmix import progress
from gaussmix.core.em import Fit, Stop, climb
from gaussmix.core.gaussian import partition_moments
from gaussmix.core.problem import Problem
from gaussmix.core.search import Search
from gaussmix.core.structures import CODES, UNIT_FREE, structure
from gaussmix.core.sweep import Cell, Sweep
from gaussmix.core.types import Block
from gaussmix.estimators.training import SINGULAR, Attempt, Trained
from gaussmix.estimators.validation import check_choice, check_number
from gaussmix.kernels.em_pass import POSTERIORS

DEFAULT_COUNTS = range(1, 10)
CRITERIA = ("bic", "aic", "icl", "cv")
STARTS = ("weights_init", "means_init", "precisions_init", "labels_init")
_FOLDS = 5
_RIVAL_STEPS = 12


@dataclass(frozen=True)
class Candidate:
    covariance_type: str
    model: Any
    criteria: dict[str, float]


@dataclass(frozen=True)
class Ranking:
    candidates: list[Candidate]  # best first
    skipped: list[tuple[str, int, str]]  # structure, K and reason


def check_counts(counts: Any) -> list[int]:
    if isinstance(counts, str) and counts == "auto":
        return list(DEFAULT_COUNTS)
    each = counts if isinstance(counts, Iterable) and not isinstance(counts, str) else [counts]
    checked = sorted({check_number("n_components", k, 1, whole=True) for k in each})
    if not checked:
        raise ValueError("n_components holds no number to try.")
    return checked


def check_types(names: Any, d: int) -> list[str]:
    """The covariance types to try, one name for each structure."""
    if isinstance(names, str) and names in ("auto", "all"):
        # In one dimension the only choice is between equal and varying variances.
        return ["EEE", "VVV"] if d == 1 else list(UNIT_FREE if names == "auto" else CODES)
    each: list[Any] = [names] if isinstance(names, str | Integral) or names is None else list(names)
    if not each:
        raise ValueError("covariance_types holds nothing to try.")
    return list({structure(name): name for name in each}.values())


def _unsupported(problem: Problem, cell: Cell, d: int) -> str | None:
    """Why the data cannot support a model, if it cannot."""
    shape, k = cell
    if k > (distinct := problem.distinct_rows(k)):
        return f"there are only {distinct} distinct rows"
    each = d + 1 if shape.code[2] == "V" else 2
    needed = max(k * each, 0 if shape.diagonal else k + d)
    if problem.total < needed and (k > 1 or not shape.diagonal):
        return f"it needs at least {needed} rows, and there are {problem.total:g}"
    return None


def _held_out(attempt: Attempt, fit: Fit) -> float:
    """-2 x the log-likelihood of each row under the model refitted without its fold."""
    block, model, problem = attempt.table.block, attempt.model, attempt.table.problem
    # Each repeat of a row goes to a fold of its own, or a tied value would be held out whole.
    rng, (fraction, whole) = np.random.default_rng(problem.seed), np.modf(block.counts)
    fraction, whole = fraction + np.minimum(whole, 1), np.maximum(whole - 1, 0)
    folds = rng.multinomial(whole.astype(int), np.full(_FOLDS, 1 / _FOLDS)).astype(float)
    folds[np.arange(len(block)), rng.permutation(len(block)) % _FOLDS] += fraction
    shares, total = model.shares(fit.params, block), 0.0
    for held in folds.T:
        # A start from the partition alone carries less of the held-out rows than parameters do.
        train, test = (replace(block, weights=w) for w in (block.counts - held, held.copy()))
        if not train.counts.any():
            return math.inf
        params = climb(
            model, train, model.start(train, shares), Stop(attempt.stop.steps, 1e-2)
        ).params
        try:
            total += model.expect(model.prepare(params), test).log_likelihood
        except np.linalg.LinAlgError:
            return math.inf
    return -2 * total * problem.total / block.counts.sum()


def _tie_credit(attempt: Attempt, ridge: float) -> float:
    if not math.isnan(ridge) or attempt.search is None:
        return 0.0
    # Each component is judged alone, since a shared covariance can hide one that is on ties.
    block, shape = attempt.table.block, structure("VVI" if attempt.structure.diagonal else "VVV")
    shares = attempt.model.shares(attempt.search.finished[0].params, block)
    counts, _, scatter = partition_moments(block, shares, shape.diagonal)
    return shape.tie_credit(scatter, counts, attempt.table.floor.variances)


def _certainty(model: Trained, block: Block) -> float:
    """The log probability of the likeliest labels."""
    return float(block.counts @ np.log(model._task(POSTERIORS)[0](block).max(axis=1)))


def _rivals(searches: dict[Cell, Search], sizes: dict[Cell, float], scale: float) -> set[Cell]:
    """The cells that a sample, `scale` times smaller than the data, cannot rule out."""
    # A sample flatters a model by about half its parameter count, give or take.
    seen = {cell: each.finished[0].objective for cell, each in searches.items() if each.finished}
    least = max((seen[cell] - sizes[cell] * (1 + 10 / scale) for cell in seen), default=0.0) - 25
    return {cell for cell in seen if seen[cell] >= least}


def rank(
    template: Trained, problem: Problem, counts: Sequence[int], names: Sequence[str], criterion: str
) -> Ranking:
    """Fitted copies of `template`, which has already checked the problem's rows."""
    check_choice("criterion", criterion, CRITERIA)
    for name in STARTS:
        if getattr(template, name, None) is not None:
            raise ValueError(f"{name} needs one n_components and one covariance_type.")
    restarts = check_number("n_init", template.n_init, 1, whole=True, auto=True) or 0
    attempts: dict[Cell, Attempt] = {}
    called, skipped = {structure(name): name for name in names}, []
    for k in counts:
        for shape, name in called.items():
            d = len(template._table(problem, shape).columns.kept)
            if reason := _unsupported(problem, (shape, k), d):
                skipped.append((name, k, reason))
            else:
                attempts[shape, k] = template._attempt(problem, shape, k)
    searches = {cell: template._searcher(attempt) for cell, attempt in attempts.items()}
    for search in searches.values():
        search.race(islice(search.fresh(0), restarts))
    rows = float(problem.sample.block.counts.sum())
    price = 2.0 if criterion in ("aic", "cv") else math.log(max(rows, 2.0))
    charges = {
        cell: price * template._count_parameters(*cell, len(attempt.table.columns.kept))
        for cell, attempt in attempts.items()
    }

    def fitted(cell: Cell, thorough: bool) -> Candidate:
        attempt, model = attempts[cell], copy.copy(template)
        model._become(called[cell[0]], cell[1])
        fit = next(iter(searches[cell].finished), None)
        if fit is None:
            raise ValueError(SINGULAR)
        if not (thorough or problem.sample.whole):
            # Passes over all rows are dear: a few for a rival, and one to score an outsider.
            steps = min(attempt.stop.steps, _RIVAL_STEPS if cell in rivals else 0)
            attempt = replace(attempt, stop=Stop(steps, max(1e-5 * problem.total, 1.0)))
        model._finish(attempt, thorough)
        certainty = _certainty(model, problem.sample.block) * problem.total / rows
        criteria = model._criteria(problem.total, model.log_likelihood_, certainty)
        if criterion == "cv":
            # Set-aside columns add the same to every row, held out or not.
            criteria["cv"] = _held_out(attempt, fit) - 2 * model._unfitted_likelihood
        return Candidate(called[cell[0]], model, criteria)

    # On a sample, the last digits are left to the passes over all rows.
    rough = None if problem.sample.whole else Stop(200, 1e-2)
    stops = {cell: rough or attempt.stop for cell, attempt in attempts.items()}
    Sweep(searches, lambda cell, fit: charges[cell] - 2 * fit.objective).run(stops)
    rivals = _rivals(
        searches, {cell: charge / price for cell, charge in charges.items()}, problem.total / rows
    )
    candidates = {}
    with progress.track("Finishing", len(attempts)) as advance:
        for cell in attempts:
            try:
                candidates[cell] = fitted(cell, thorough=False)
            except ValueError as error:
                if str(error) != SINGULAR:
                    raise
                skipped.append((called[cell[0]], cell[1], "a covariance became singular"))
            advance(1)
    if not candidates:
        name, k, reason = skipped[0]
        raise ValueError(f"No model can be fitted; for {name} with K = {k}, {reason}.")

    def order() -> list[Cell]:
        # Rounding lets the simplest of several equal models win, as happens when K = 1.
        return sorted(candidates, key=lambda cell: round(candidates[cell].criteria[criterion], 5))

    # A model that leads only by narrowing onto tied values has found no clusters.
    winner, lowest = order()[0], math.inf
    for cell in order():
        if (value := candidates[cell].criteria[criterion]) < lowest - 1e-5:
            value += 2 * _tie_credit(attempts[cell], template._ridge()) * problem.total / rows
            winner, lowest = (cell, value) if value < lowest else (winner, lowest)
    for cell in order()[: order().index(winner)]:
        skipped.append(
            (called[cell[0]], cell[1], "it scores well only by narrowing onto tied values")
        )
        del candidates[cell]
    candidates[winner] = fitted(winner, thorough=True)
    return Ranking([candidates[cell] for cell in order()], skipped)


def become_best(
    model: Trained, problem: Problem, counts: Sequence[int], names: Sequence[str]
) -> None:
    """Give `model` the fit with the best BIC, and leave its options as they are."""
    best = rank(model, problem, counts, names, "bic").candidates[0].model
    model.__dict__.update(vars(best) | model.get_params(deep=False))

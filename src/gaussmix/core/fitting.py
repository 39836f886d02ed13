"""A whole fit: find a good optimum on the search's rows, and finish it on all of them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from gaussmix import progress
from gaussmix.core.agreement import rand_index
from gaussmix.core.em import Fit, Stop, climb, resume, step
from gaussmix.core.problem import Problem, Table
from gaussmix.core.rescue import births
from gaussmix.core.search import Search, distinct
from gaussmix.core.types import Data, Family, Model, Params
from gaussmix.kernels.compile import Array

MOST_STEPS = 5000
_AUDITION = 2  # steps on all rows that decide between the sample's finalists
_CLOSE = 30.0  # in log-likelihood on the sample
_DIFFERENT = 0.9  # the adjusted Rand index below which two optima tell different stories


@dataclass(frozen=True)
class Limits:
    """The caller's `max_iter` and `tol`, or None for automatic."""

    steps: int | None = None
    tolerance: float | None = None

    def stop(self, problem: Problem, hard: bool = False) -> Stop:
        steps = MOST_STEPS if self.steps is None else self.steps
        if self.tolerance is not None:
            return Stop(steps, self.tolerance * problem.total, plain=True)
        if hard:  # until no row moves
            return Stop(steps, 1e-12 * problem.total, plain=True)
        # Far below what chance moves the likelihood by, and above its rounding error.
        a_row = 1e-6 if problem.single else min(1e-12 * problem.total, 5e-7)
        tolerance = 1e-5 + a_row * problem.total
        return Stop(steps, tolerance, leap_below=1e-3 * problem.total)


def converge(
    model: Model, data: Data, params: Params, stop: Stop, before: float = -math.inf
) -> Fit:
    """`climb`, with a progress bar."""
    with progress.track("Fitting") as advance:
        return climb(model, data, params, stop, advance, before)


def best_of(model: Model, data: Data, starts: Iterable[Params], stop: Stop) -> Fit:
    """Restarts as scikit-learn has them: climb from each, and keep the highest."""
    fits = (converge(model, data, start, stop) for start in starts)
    return max(fits, key=lambda fit: np.nan_to_num(fit.objective, nan=-np.inf))


def _semifinal(table: Table, search: Search) -> list[Fit]:
    """The sample's close rivals and a few new starts, raced again on ten times the rows.

    A small sample cannot tell two overlapping groups from one group and a chance bump.
    """
    close = [fit for fit in search.finished if fit.score > search.finished[0].score - _CLOSE]
    if len(close) == 1 or search.max_steps < 50:
        return close
    partitions = list(islice(search.fresh(4), 3))
    if (moves := search.moves()).k > 1:
        partitions += islice(moves.proposals(fresh=True), 4)
    starts = [fit.params for fit in close[:5]]
    starts += [search.model.start(search.block, shares) for shares in partitions]
    block = table.larger_block
    cost = search.pass_cost * len(block) / len(search.block)
    again = replace(search, block=block, pass_cost=cost, finished=[], max_steps=60, rough=0.2)
    again.race_from(starts)
    return [fit for fit in again.finished if fit.score > again.finished[0].score - 10] or close


def finish(table: Table, search: Search, stop: Stop, thorough: bool = True) -> Fit:
    """Converge, on all rows, from the best of the optima that a search has found."""
    model, found = search.model, search.finished
    if table.problem.sample.whole:
        return _to_the_end(model, table, found[0], stop)
    if not thorough:
        return converge(model, table.data, found[0].params, stop)
    audition = stop._replace(steps=min(_AUDITION, stop.steps))
    rng = np.random.default_rng(table.problem.seed)

    def audit(starts: Iterable[Params]) -> list[Fit]:
        return distinct(converge(model, table.data, start, audition) for start in starts)

    if not (finalists := audit(fit.params for fit in _semifinal(table, search)[:3])):
        return converge(model, table.data, found[0].params, stop)
    best = finalists[0]
    for _ in range(8):
        born = audit(births(model, table, best.params, rng))
        if not born or born[0].score <= best.score:
            break
        best = born[0]
    return best if best.converged else _to_the_end(model, table, best, stop)


def _to_the_end(model: Model, table: Table, fit: Fit, stop: Stop) -> Fit:
    """Converge a winner, unless the last stretch slides onto tied values and loses its lead."""
    with progress.track("Fitting") as advance:
        end = resume(model, table.data, replace(fit, converged=False), stop, advance)
    if not 1 < end.objective - fit.objective < end.params.doubt[0]:
        return end
    objective, after = step(model, table.data, fit.params)  # its doubt, before any judge's term
    slid = end.score < objective - after.doubt[0] - _CLOSE
    return replace(fit, converged=end.converged) if slid else end


def other_stories(
    model: Family, table: Table, best: Fit, found: list[Fit], stop: Stop
) -> list[Fit]:
    """Up to three good optima, on the search's rows, that cluster the rows differently."""
    block = table.block
    stories: list[Fit] = []

    def labels(fit: Fit) -> Array:
        return model.shares(fit.params, block).argmax(axis=1)

    least = found[0].score - 10 - min(0.1 * block.counts.sum(), 100)
    rivals = [fit for fit in found if fit.score >= least]
    told = [labels(best)] if len(rivals) > 1 else []
    for fit in rivals if told else []:
        story = labels(fit)
        if all(rand_index(story, other, block.counts) < _DIFFERENT for other in told):
            told.append(story)
            stories.append(resume(model, block, fit, stop._replace(tolerance=1e-4, plain=False)))
        if len(stories) == 3:
            break
    return [fit for fit in stories if fit.score > -math.inf]

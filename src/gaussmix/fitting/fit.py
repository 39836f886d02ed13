"""`fit`: the one way from a model and rows to a result."""

from dataclasses import replace
from itertools import islice

import numpy as np

from gaussmix.fitting import point_masses
from gaussmix.fitting.dataset import Dataset
from gaussmix.fitting.em import Climb, Stop, converge, expect
from gaussmix.fitting.finish import alternatives, finish
from gaussmix.fitting.result import Options, Result, SingularFit
from gaussmix.fitting.search import Search
from gaussmix.model.model import Model
from gaussmix.model.part import P


def fit(model: Model[P], data: Dataset, options: Options[P]) -> Result[P]:
    """Fit from the given starts, from `n_init` plain restarts, or else by the default search."""
    seen = data.through(model.transforms)
    stop = options.stop(model, seen)
    if not options.starts and options.n_init is None:
        search = options.search(model, seen)
        _explore(search, seen)
        return conclude(search, data, options, stop)
    if options.starts:
        starts, rows = iter(options.starts), seen.rows
    else:
        partitions = islice(options.partitions(model, seen), options.n_init)
        starts, rows = (model.start(seen.block, resp) for resp in partitions), seen.whole
    ends = (converge(model, rows, start, stop, options.before) for start in starts)
    best = max(ends, key=lambda end: np.nan_to_num(end.objective, nan=-np.inf))
    return Result.of(model, data, best, renumber=not options.starts)


def _explore(search: Search[P], seen: Dataset) -> None:
    rows = search.block.counts.sum()
    search.race.judge = lambda c: (
        c
        if c.score == -np.inf
        else replace(c, penalty=c.penalty + search.model.separation(c.params, rows))
    )
    # Past a sample, finer differences are left to the larger one.
    search.explore(1.0 if seen.sample.whole else 0.6)


def conclude(
    search: Search[P], data: Dataset, options: Options[P], stop: Stop, thorough: bool = True
) -> Result[P]:
    """Converge on the best optimum that a search has found."""
    model, seen = search.model, data.through(search.model.transforms)
    if not (found := search.finished):
        raise SingularFit
    best = finish(seen, search, stop, thorough)
    others = alternatives(search, best, stop) if thorough else []
    rivals = tuple(Result.of(model, data, other, True, sampled=True) for other in others)
    result = replace(Result.of(model, data, best, True), alternatives=rivals)
    if model.n_components == 1 or not stop.steps or not model.parts[0].floored:
        return result
    if not (copied := point_masses.copied_rows(seen.block)).any():
        return result
    thinned = replace(seen)
    thinned.block, thinned.sample = point_masses.counted_once(seen.block, copied), seen.sample
    _explore(second := options.search(model, thinned), seen)
    for one in second.finished[:1]:
        params = point_masses.reweighted(model, seen.whole, one.params)
        if point_masses.groups_better(model, seen.block, copied, params, best.params):
            objective = model.objective(params, expect(model, seen.whole, params))
            found.insert(0, replace(one, params=params))
            return Result.of(model, data, Climb(params, np.full(2, objective), one.converged), True)
    return result

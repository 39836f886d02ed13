"""`fit`: the one way from a model and rows to a result."""

from dataclasses import replace
from functools import partial
from itertools import islice

from gaussmix.data.block import Data
from gaussmix.data.memory import Memory
from gaussmix.fitting.dataset import Dataset
from gaussmix.fitting.em import Climb, Stop, converge
from gaussmix.fitting.finish import alternatives, finish, larger_start
from gaussmix.fitting.options import Options
from gaussmix.fitting.point_masses import or_counted_once
from gaussmix.fitting.result import Result, SingularFit
from gaussmix.fitting.search import Search
from gaussmix.kernels import threads
from gaussmix.model.model import Model, Params
from gaussmix.model.part import P


def fit(model: Model[P], data: Dataset, options: Options[P]) -> Result[P]:
    """Fit by the default search, or else from the given starts or `n_init` plain restarts.

    On each route the highest score wins. Nothing that is passed in is changed.
    """
    seen = data.through(model.transforms)
    stop = options.stop(model, seen)
    if not options.starts and options.n_init is None:
        search = options.search(model, seen)
        explore = partial(search.explore, seen.effort, seen.scale)
        if not isinstance(data.rows, Memory) or data.place:  # files and GPUs stay with this thread
            explore()
            return conclude(search, data, stop)
        _, fresh = threads.together(explore, partial(larger_start, seen, search))
        return conclude(search, data, stop, fresh=fresh)
    if options.starts:
        starts, rows = list(options.starts), seen.rows
    else:
        partitions = islice(options.partitions(model, seen), options.n_init)
        starts, rows = [model.start(seen.block, resp) for resp in partitions], seen.whole_for(model)

    def best_on(rows: Data) -> list[Climb[Params[P]]]:
        ends = (converge(model, rows, start, stop, options.before) for start in starts)
        return [max(ends, key=lambda end: end.score)]

    (best,) = best_on(rows)
    if not (options.starts and stop.plain):  # those are scikit-learn's steps, exactly
        best = or_counted_once(model, seen, best, stop, best_on)
    return Result.of(model, data, best, renumber=not options.starts)


def conclude(
    search: Search[P],
    data: Dataset,
    stop: Stop,
    thorough: bool = True,
    fresh: list[Params[P]] | None = None,
) -> Result[P]:
    """Converge on the best optimum that a search has found."""
    if not search.finished:
        raise SingularFit
    model, seen = search.model, data.through(search.model.transforms)
    plain = finish(seen, search, stop, thorough, fresh)
    best = or_counted_once(model, seen, plain, stop, partial(search.again_on, seen.effort))
    others = alternatives(search, best, stop) if thorough and best is plain else []
    if best is not plain:
        search.finished.insert(0, best)
    rivals = tuple(Result.of(model, data, other, renumber=True, sampled=True) for other in others)
    return replace(Result.of(model, data, best, renumber=True), alternatives=rivals)

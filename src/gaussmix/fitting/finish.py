"""From the optima of a search to a winner that has converged on all the rows, and its rivals."""

import math
from dataclasses import replace
from itertools import islice

import numpy as np

from gaussmix import progress
from gaussmix.checks import Array
from gaussmix.fitting import local_moves
from gaussmix.fitting.agreement import rand_index
from gaussmix.fitting.dataset import Dataset
from gaussmix.fitting.effort import FREE
from gaussmix.fitting.em import Climb, Stop, converge, resume
from gaussmix.fitting.race import SAME, distinct
from gaussmix.fitting.rescue import with_births
from gaussmix.fitting.search import Search
from gaussmix.model.model import Model, Params
from gaussmix.model.part import P

_TRIAL_STEPS = 2  # on all rows, which decide between the sample's finalists
_PASSES = 20
_CLOSE = 30.0  # in score on the sample
_DIFFERENT = 0.9  # the adjusted Rand index below which two optima group the rows differently


def _final_work(data: Dataset, search: Search[P]) -> float:
    """What the race on the larger sample may cost at least: a few passes over all the rows."""
    return FREE + _PASSES * data.scale * search.costs.a_pass


def _again(data: Dataset, search: Search[P]) -> Search[P]:
    """A search of the larger sample. Its draws do not depend on how far the first has got."""
    rng = np.random.default_rng([data.seed, search.model.n_components])
    return Search(search.model, data.larger_starts, rng, 60, data.threads)


def larger_start(data: Dataset, search: Search[P]) -> list[Params[P]]:
    """A start from the larger sample, if K is so large that the search's may miss a component."""
    if data.sample.whole or search.cut_short or not local_moves.suit(search.model, search.block):
        return []
    again = _again(data, search)
    return [search.model.start(again.block, again.likeliest_start(_final_work(data, search) / 3))]


def _finalists(data: Dataset, search: Search[P], fresh: list[Params[P]]) -> list[Climb[Params[P]]]:
    """The sample's close rivals and a few new starts, raced again on ten times the rows.

    A small sample cannot tell two overlapping groups from one group and a chance bump.
    """
    best, costs = search.finished[0], search.costs
    close = [one for one in search.finished if one.score > best.score - _CLOSE]
    # What the search gained over its first start may be chance, which more rows expose.
    plain = [one for one in search.plainest if _CLOSE <= best.score - one.score < 3 * costs.chance]
    close = close[:1] + plain + close[1:]
    if search.cut_short or len(close) + len(fresh) == 1:
        return close
    work = max(search.spent, _final_work(data, search))
    room = int(work / (min(data.scale, 10) * 20 * costs.a_step))
    partitions = list(islice(search.fresh(4), min(room // 4, 3)))
    if (moves := search.moves()).k > 1:
        partitions += islice(moves.proposals(fresh=True), min(room // 3, 4))
    starts = [one.params for one in close[: min(max(room - len(partitions), 2), 5)]]
    starts += [search.model.start(search.block, resp) for resp in partitions]
    again = _again(data, search)
    again.race.tolerance = 0.2
    if search.race.brisk:
        again.hurry(4 * work)
    again.race.run(starts + fresh)
    again.mend(4 * work)
    close = [one for one in again.finished if one.score > again.finished[0].score - 10] or close
    return close[:1] if data.larger_sample.whole else close  # all the rows have ranked them


def finish(
    data: Dataset, search: Search[P], stop: Stop, thorough: bool, fresh: list[Params[P]] | None
) -> Climb[Params[P]]:
    """Converge, on all rows, from the best of the optima that a search has found.

    `fresh` is the `larger_start`, if that is known already.
    """
    model, found = search.model, search.finished
    if data.sample.whole:
        margin = search.costs.chance / 2 if search.race.brisk else SAME
        return _to_the_end(model, data, found, stop, margin)
    if not thorough:
        return converge(model, data.rows, found[0].params, stop)
    starts = _finalists(data, search, larger_start(data, search) if fresh is None else fresh)[:3]
    trial = stop._replace(steps=min(_TRIAL_STEPS, stop.steps))
    ends = (converge(model, data.rows, s.params, trial if starts[1:] else stop) for s in starts)
    if not (finalists := distinct(ends)):
        return converge(model, data.rows, found[0].params, stop)
    best = with_births(model, data, finalists[0], trial)
    return best if best.converged else _to_the_end(model, data, [best, *finalists[1:]], stop)


def _to_the_end(
    model: Model[P],
    data: Dataset,
    runners: list[Climb[Params[P]]],
    stop: Stop,
    margin: float = SAME,
) -> Climb[Params[P]]:
    """The best of some runners, which come best first. One can lose its lead as it converges.

    The next gets its turn if it then leads by `margin`.
    """
    ends: list[Climb[Params[P]]] = []
    rows = data.whole_for(model)
    with progress.track("Fitting") as advance:
        for runner in runners:
            if ends and runner.score <= max(end.score for end in ends) + margin:
                break
            ends.append(resume(model, rows, replace(runner, converged=False), stop, advance))
    return max(ends, key=lambda end: end.score)


def alternatives(search: Search[P], best: Climb[Params[P]], stop: Stop) -> list[Climb[Params[P]]]:
    """Up to three good optima, on the search's rows, that group the rows differently."""
    model, block, others = search.model, search.block, []

    def labels(one: Climb[Params[P]]) -> Array:
        return model.responsibilities(one.params, block).argmax(axis=1)

    least = search.finished[0].score - 10 - min(0.1 * block.counts.sum(), 100)
    rivals = [one for one in search.finished if one.score >= least]
    rough = stop._replace(tolerance=1e-4, plain=False, fine_steps=stop.fine_steps / 6)
    groupings = [labels(best)] if len(rivals) > 1 else []
    for rival in rivals if groupings else []:
        own = labels(rival)
        if all(rand_index(own, other, block.counts) < _DIFFERENT for other in groupings):
            groupings.append(own)
            others.append(rival if search.race.brisk else resume(model, block, rival, rough))
        if len(others) == 3:
            break
    return [one for one in others if one.score > -math.inf]

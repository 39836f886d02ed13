"""A race: many starts climb in heats, and the laggards drop out after each."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any, Generic, TypeVar

import numpy as np

from gaussmix.data.block import Data
from gaussmix.fitting.em import Climb, Climbable, Stop, T, climb, resume
from gaussmix.kernels import threads

# Each heat: the steps that a runner has taken by its end, and the share that goes on.
HEATS = ((8, 0.4), (24, 0.5), (70, 0.5))
SAME = 0.05  # optima whose scores are closer than this may be one

Item = TypeVar("Item")


def _same(a: Climb[T], b: Climb[T]) -> bool:
    """Whether two climbs are at one optimum. Symmetric data has several of equal score."""
    if abs(a.score - b.score) > SAME or a.sorted_means.shape != b.sorted_means.shape:
        return False
    first, second = a.sorted_means, b.sorted_means
    apart = np.abs(first - second) > 0.2 * (first[-1] - first[0])
    return len(first) == 1 or np.count_nonzero(apart) <= 0.3 * apart.size


def distinct(climbs: Iterable[Climb[T]]) -> list[Climb[T]]:
    """The valid climbs, best first, one for each optimum."""
    kept: list[Climb[T]] = []
    for one in sorted(climbs, key=lambda one: -one.score):
        if one.score > -np.inf and not any(_same(one, other) for other in kept[-4:]):
            kept.append(one)
    return kept


@dataclass
class Race(Generic[T]):
    """`finished` keeps the best optima of all the runs so far, best first."""

    model: Climbable[T]
    data: Data
    max_steps: int = 1000
    tolerance: float = 0.01  # the log-likelihood to which runners converge
    threads: int = 1
    penalised: bool = True  # if not, runners are ranked by their objective alone
    finished: list[Climb[T]] = field(default_factory=list)

    def stop(self, steps: int) -> Stop:
        return Stop(min(steps, self.max_steps), self.tolerance)

    def run(self, entries: Iterable[Item], start: Callable[[Item], T] | None = None) -> bool:
        """Race from each entry: parameters, or what `start` makes them of.

        Returns whether the best improved.
        """

        def first_heat(entry: Any) -> Climb[T]:
            params = start(entry) if start else entry
            return self._scored(climb(self.model, self.data, params, self.stop(HEATS[0][0])))

        runners, waiting = [], iter(entries)
        while batch := list(islice(waiting, 8 * self.threads)):  # entries can be large
            runners += threads.run(first_heat, batch, self.threads)
        before = self.finished[0].score if self.finished else -np.inf
        room, later = float(len(runners)), [steps for steps, _ in HEATS[1:]]
        runners = distinct(runners)
        for (_, share), steps in zip(HEATS, [*later, self.max_steps], strict=True):
            # Runners that have reached a known optimum give their places to others.
            runners = [one for one in runners if not any(_same(one, old) for old in self.finished)]
            self.finished = distinct(self.finished + [one for one in runners if one.converged])
            room *= share
            going_on = [one for one in runners if not one.converged][: round(room) or 1]
            runners = distinct(threads.run(partial(self._carry_on, steps), going_on, self.threads))
        self.finished = distinct(self.finished + runners)[:12]
        return bool(self.finished) and self.finished[0].score > before + SAME

    def _carry_on(self, steps: int, runner: Climb[T]) -> Climb[T]:
        return self._scored(resume(self.model, self.data, runner, self.stop(steps)))

    def _scored(self, runner: Climb[T]) -> Climb[T]:
        return runner if self.penalised else replace(runner, penalty=0.0)

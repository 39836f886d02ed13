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


def _same(a: Climb[T], b: Climb[T], within: float) -> bool:
    """Whether two climbs are at one optimum. Symmetric data has several of equal score."""
    if abs(a.score - b.score) > within or a.sorted_means.shape != b.sorted_means.shape:
        return False
    first, second = a.sorted_means, b.sorted_means
    apart = np.abs(first - second) > 0.2 * (first[-1] - first[0])
    return len(first) == 1 or np.count_nonzero(apart) <= 0.3 * apart.size


def distinct(climbs: Iterable[Climb[T]], within: float = SAME) -> list[Climb[T]]:
    """The valid climbs, best first, one for each optimum."""
    kept: list[Climb[T]] = []
    for one in sorted(climbs, key=lambda one: -one.score):
        if one.score > -np.inf and not any(_same(one, other, within) for other in kept[-4:]):
            kept.append(one)
    return kept


def _length(runners: Iterable[Climb[T]]) -> int:
    return sum(len(one.trace) for one in runners)


def _may_pass(runner: Climb[T], leader: Climb[T], steps: int) -> bool:
    """Whether it would take the lead by the end of a heat, at its recent pace."""
    recent = runner.trace[-3:]
    pace = (recent[-1] - recent[0]) / max(len(recent) - 1, 1)
    return bool(runner.score + abs(pace) * (steps - len(runner.trace) + 1) > leader.score)


@dataclass
class Race(Generic[T]):
    """`finished` keeps the best optima of all the runs so far, best first."""

    model: Climbable[T]
    data: Data
    max_steps: int = 1000
    tolerance: float = 0.01  # the log-likelihood to which runners converge
    threads: int = 1
    penalised: bool = True  # if not, runners are ranked by their objective alone
    brisk: bool = False  # whether heats are half as long, where steps are dear
    steps: int = 0  # that all the runners have taken
    entered: int = 0
    finished: list[Climb[T]] = field(default_factory=list)

    @property
    def same(self) -> float:
        """Scores that are closer than this may be those of one optimum."""
        return max(SAME, self.tolerance)

    def stop(self, steps: int) -> Stop:
        return Stop(min(steps, self.max_steps), self.tolerance)

    def run(self, entries: Iterable[Item], start: Callable[[Item], T] | None = None) -> bool:
        """Race from each entry: parameters, or what `start` makes them of.

        Returns whether the best improved.
        """

        first, *later = (steps // (1 + self.brisk) for steps, _ in HEATS)

        def first_heat(entry: Any) -> Climb[T]:
            params = start(entry) if start else entry
            return self._scored(climb(self.model, self.data, params, self.stop(first)))

        runners, waiting, same = [], iter(entries), self.same
        while batch := list(
            islice(waiting, (1 if self.brisk else 8) * self.threads)
        ):  # each is large
            runners += threads.run(first_heat, batch, self.threads)
        self.steps, self.entered = self.steps + _length(runners), self.entered + len(runners)
        before = self.finished[0].score if self.finished else -np.inf
        room, runners = float(len(runners)), distinct(runners, same)
        for (_, share), steps in zip(HEATS, [*later, self.max_steps], strict=True):
            # Runners that have reached a known optimum give their places to others.
            runners = [r for r in runners if not any(_same(r, old, same) for old in self.finished)]
            self.finished = distinct(self.finished + [r for r in runners if r.converged], same)
            room *= share
            going_on = [one for one in runners if not one.converged][: round(room) or 1]
            if self.brisk and self.finished:
                going_on = [
                    one
                    for one in going_on
                    if _may_pass(one, self.finished[0], min(steps, self.max_steps))
                ]
            runners = threads.run(partial(self._carry_on, steps), going_on, self.threads)
            self.steps += _length(runners) - _length(going_on) + len(runners)
            runners = distinct(runners, same)
        self.finished = distinct(self.finished + runners, same)[:12]
        return bool(self.finished) and self.finished[0].score > before + same

    def _carry_on(self, steps: int, runner: Climb[T]) -> Climb[T]:
        return self._scored(resume(self.model, self.data, runner, self.stop(steps)))

    def _scored(self, runner: Climb[T]) -> Climb[T]:
        return runner if self.penalised else replace(runner, penalty=0.0)

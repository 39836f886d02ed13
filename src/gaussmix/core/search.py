"""The default search: race many starts, then move components until nothing improves."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from gaussmix import progress
from gaussmix.core.em import Fit, Stop, climb, resume
from gaussmix.core.gaussian import Gaussian
from gaussmix.core.moves import Moves
from gaussmix.core.starts import Starts
from gaussmix.core.structures import Structure
from gaussmix.core.types import Block, Family, Params
from gaussmix.kernels import threads
from gaussmix.kernels.compile import Array

# Each heat: the steps that a runner has taken by its end, and the share that goes on.
_HEATS = ((8, 0.4), (24, 0.5), (70, 0.5))
_STARTS, _MOVES, _PATIENCE, _ROUNDS = 24, 16, 4, 20
_FULL_EFFORT = 2e7  # multiply-adds in a pass, above which the search thins out
_THREADED = 4e5  # and above which threads pay
_THREADED_IN_PYTHON = 3e6  # or this, for a family whose steps hold the interpreter's lock
_SAME = 0.05  # optima closer than this count as one


def _same(a: Fit, b: Fit) -> bool:
    """Whether two fits are at one optimum. Symmetric data has several of equal score."""
    if abs(a.score - b.score) > _SAME or a.params.means.shape != b.params.means.shape:
        return False
    first, second = np.sort(a.params.means, axis=0), np.sort(b.params.means, axis=0)
    apart = np.abs(first - second) > 0.2 * (first[-1] - first[0])
    return len(first) == 1 or np.count_nonzero(apart) <= 0.3 * apart.size


def distinct(fits: Iterable[Fit]) -> list[Fit]:
    """Valid fits, best first, one for each optimum."""
    kept: list[Fit] = []
    for fit in sorted(fits, key=lambda fit: -fit.score):
        if fit.score > -np.inf and not any(_same(fit, other) for other in kept[-4:]):
            kept.append(fit)
    return kept


@dataclass
class Search:
    """One family's search on one block."""

    model: Family
    block: Block
    starts: Starts
    rng: np.random.Generator
    pass_cost: float
    threads: int = 1
    max_steps: int = 1000
    warm_up: Gaussian | None = None  # a stiffer model, which settles half of the starts
    # New partitions without end, skipping so many.
    fresh: Callable[[int], Iterator[Array]] = lambda skip: iter(())
    judge: Callable[[Fit], Fit] = lambda fit: fit  # may revise a runner's doubt
    rough: float = 0.01  # the log-likelihood to which runners converge
    finished: list[Fit] = field(default_factory=list)

    def _each(self, function: Callable, items: list) -> list:
        least = _THREADED if type(self.model) is Gaussian else _THREADED_IN_PYTHON
        return threads.run(function, items, self.threads if self.pass_cost > least else 1)

    def _stop(self, steps: int) -> Stop:
        return Stop(min(steps, self.max_steps), self.rough)

    def _enter(self, entry: tuple[Array, bool]) -> Fit:
        shares, warm = entry
        if warm and self.warm_up is not None:
            start = self.warm_up.start(self.block, shares)
            settled = climb(self.warm_up, self.block, start, self._stop(10))
            if settled.score > -np.inf:
                shares = self.warm_up.shares(settled.params, self.block)
        return self._first_heat(self.model.start(self.block, shares))

    def _first_heat(self, start: Params) -> Fit:
        return self.judge(climb(self.model, self.block, start, self._stop(_HEATS[0][0])))

    def _carry_on(self, fits: list[Fit], steps: int) -> list[Fit]:
        def run(fit: Fit) -> Fit:
            further = resume(self.model, self.block, fit, self._stop(steps))
            return fit if further is fit else self.judge(further)

        return distinct(self._each(run, fits))

    def race(self, partitions: Iterable[Array], warm: bool = False) -> bool:
        """Climb from each partition, dropping the laggards. Returns whether the best improved."""
        entries = ((shares, warm and turn % 8 >= 4) for turn, shares in enumerate(partitions))
        fits: list[Fit] = []
        while batch := list(islice(entries, 8 * self.threads)):
            fits += self._each(self._enter, batch)
        return self._later_heats(fits)

    def race_from(self, starts: list[Params]) -> bool:
        """The same from parameters."""
        return self._later_heats(self._each(self._first_heat, starts))

    def _later_heats(self, fits: list[Fit]) -> bool:
        before = self.finished[0].score if self.finished else -np.inf
        room, later = float(len(fits)), [steps for steps, _ in _HEATS[1:]]
        fits = distinct(fits)
        for (_, share), steps in zip(_HEATS, [*later, self.max_steps], strict=True):
            # Runners that have reached a known optimum give their places to others.
            fits = [fit for fit in fits if not any(_same(fit, old) for old in self.finished)]
            self.finished = distinct(self.finished + [fit for fit in fits if fit.converged])
            room *= share
            fits = self._carry_on(
                [fit for fit in fits if not fit.converged][: round(room) or 1], steps
            )
        self.finished = distinct(self.finished + fits)[:12]
        return bool(self.finished) and self.finished[0].score > before + _SAME

    def moves(self, rank: int = 0) -> Moves:
        fit = self.finished[min(rank, len(self.finished) - 1)]
        return Moves(self.model.shares(fit.params, self.block), self.starts, self.rng)

    def run(self, partitions: Iterator[Array], k: int, effort: float = 1.0) -> list[Fit]:
        """The optima found, best first."""
        thinning = min(1.0, _FULL_EFFORT / self.pass_cost) ** 0.5
        effort, rounds = effort * thinning, round(_ROUNDS * thinning)
        with progress.track("Searching") as advance:
            self.race(islice(partitions, 1 if k == 1 else max(6, round(_STARTS * effort))), True)
            idle = 0
            for _ in range(max(rounds, k) if k > 1 else 0):
                advance(1)
                if not self.finished or idle >= max(1, _PATIENCE * effort):
                    break
                if not self.finished[0].converged and self.max_steps < _HEATS[-1][0]:
                    break
                # Alternate between the best and its runners-up; try more where optima abound.
                proposals = self.moves(idle % 2 * (idle + 1) // 2).proposals(fresh=idle != 2)
                count = _MOVES * effort * (2 if len(self.finished) > 5 else 1)
                improved = self.race(islice(proposals, max(6, round(count))))
                idle = 0 if improved else idle + 1
        return self.finished


def stiffer(model: Gaussian) -> Gaussian | None:
    """The model with one covariance for all components, if it has more."""
    code = model.structure.code.replace("V", "E")
    shared = replace(model, structure=Structure(code), hard=False)
    return None if code == model.structure.code else shared

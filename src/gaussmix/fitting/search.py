"""The default search: race many partitions, then move components until nothing improves."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Generic

import numpy as np

from gaussmix import progress
from gaussmix.checks import Array
from gaussmix.data.arrays import to_host
from gaussmix.data.block import Block
from gaussmix.data.memory import Memory
from gaussmix.fitting import local_moves
from gaussmix.fitting.effort import FREE, Costs, negligible
from gaussmix.fitting.em import Climb, climb
from gaussmix.fitting.moves import Moves
from gaussmix.fitting.race import HEATS, Race
from gaussmix.fitting.starts import Starts
from gaussmix.fitting.view import one_hot
from gaussmix.model.model import Model, Params, in_use
from gaussmix.model.part import P

_STARTS, _MOVES, _PATIENCE, _ROUNDS = 24, 16, 4, 20
_RUNNER_STEPS, _BRISK_STEPS = 40, 10  # about what a runner takes, on average
_LEAST_STEPS, _PASSES = 20, 3  # an allowance is at least this many, and so many over all the rows
_REWARD, _MOST = 4.0, 150  # a real gain multiplies the work done so far, up to so many allowances
_REWARD_IF_MENDED = 1.5  # local moves leave little for further races to find
_WIDE = 8  # with more columns than rows, EM hardly moves a row, and only more starts can help
_THREADED = 4e5  # multiply-adds in a step above which threads pay
_THREADED_IN_PYTHON = 5e6  # or this, for a model whose steps hold the interpreter's lock
_WORTH_A_GPU = 1e8  # multiply-adds in a pass


def _suit_float32(rows: Array) -> bool:
    """Whether it resolves the densest hundredth of each column in some thousand steps."""
    some = np.sort(rows[:: 1 + len(rows) // 2000], axis=0)
    span, largest = 1 + len(some) // 100, np.maximum(rows.max(axis=0), -rows.min(axis=0))
    narrowest = (some[span:] - some[:-span]).min(axis=0, initial=np.inf)
    return bool(((largest > 1e-8) & (largest < np.minimum(1e4 * narrowest, 1e8))).all())


class Search(Generic[P]):
    """One model's search on the block of `starts`. A partition is responsibilities, (n, K)."""

    def __init__(
        self,
        model: Model[P],
        starts: Starts,
        rng: np.random.Generator,
        max_steps: int,
        threads: int = 1,
        given: Iterator[Array] | None = None,
        costs: Costs | None = None,
    ) -> None:
        """`given` partitions, if there are any, take the place of the usual mix of starts."""
        self.model, self.starts, self.rng = model, starts, rng
        self.block: Block = starts.block
        self.costs = costs or Costs.of(model, self.block)
        self._given, self.shared = given, model.with_shared_covariance()
        threaded = self.costs.a_step > (_THREADED if model.compiles else _THREADED_IN_PYTHON)
        placed = self.costs.a_pass > _WORTH_A_GPU and model.runs_on_device
        self._raced = starts.placed if placed else self.block
        self.race = Race(model, self._raced, max_steps, threads=threads if threaded else 1)
        if self._raced is self.block:
            self.race.data = self.costs.shared(self.block, threads)
        self._max_steps = max_steps
        self.cut_short = max_steps < HEATS[-1][0]  # whether the caller wants only a few steps
        self.plainest: list[Climb[Params[P]]] = []  # the optimum of the first start, once found
        self._on_moves = 0.0  # the work outside the race

    @property
    def spent(self) -> float:
        """The work so far. An accelerated step takes about a pass and a half."""
        race, costs = self.race, self.costs
        return 1.4 * race.steps * costs.a_step + race.entered * costs.a_start + self._on_moves

    @property
    def a_runner(self) -> float:
        steps = _BRISK_STEPS if self.race.brisk else _RUNNER_STEPS
        return self.costs.a_start + 1.4 * steps * self.costs.a_step

    def hurry(self, work: float) -> None:
        """Shorten the heats, and let runners stop when the gain that is left is negligible."""
        race, enough = self.race, negligible(self.model, self.block.rows.shape[1], self.block.total)
        race.brisk, race.tolerance = True, max(race.tolerance, enough)
        race.max_steps = min(
            race.max_steps, max(int(work / 4 / self.costs.a_step), HEATS[1][0] // 2)
        )
        plain = self.model.compiles and not (self.block.gaps or self.starts.coordinates)
        if isinstance(race.data, Memory) and plain and _suit_float32(self.block.rows):
            rows = self.block.rows.astype(np.float32)  # which takes half the time
            race.data = replace(race.data, block=replace(self.block, rows=rows))

    @property
    def finished(self) -> list[Climb[Params[P]]]:
        """The optima found so far, best first."""
        return self.race.finished

    def fresh(self, skip: int = 0) -> Iterator[Array]:
        """New partitions without end, after the first `skip` kinds."""
        k, unit_free = min(self.model.n_components, len(self.block)), self.model.unit_free
        if self._given is not None:
            return self._given
        if self.model.expects_outliers:
            return self.starts.trimmed(k, self.rng, unit_free)
        return self.starts.varied(k, self.rng, unit_free, skip)

    def moves(self, rank: int = 0) -> Moves:
        """Proposals around one of the optima."""
        params = self.finished[min(rank, len(self.finished) - 1)].params
        of_rows = partial(self.model.responsibilities, params)
        if isinstance(data := self.race.data, Memory):
            resp = replace(data, block=self.block).collect(of_rows, self.model.cost(params))
        else:
            resp = to_host(of_rows(self._raced))
        resp = in_use(self.block, resp) if self.model.gate.sparse else resp
        return Moves(resp, self.starts, self.rng)

    def _start(self, entry: tuple[Array, bool]) -> Params[P]:
        (resp, settle), rows = entry, self._raced
        if settle and (shared := self.shared):
            settled = climb(shared, rows, shared.start(rows, resp), self.race.stop(10))
            if settled.score > -np.inf:
                resp = shared.responsibilities(settled.params, rows)
        return self.model.start(rows, resp)

    def attempt(self, partitions: Iterable[Array], settle: bool = False) -> bool:
        """Race from each partition, and return whether the best improved.

        With `settle`, half of them first take some steps under one shared covariance.
        """
        entries = ((resp, settle and turn % 8 >= 4) for turn, resp in enumerate(partitions))
        return self.race.run(entries, self._start)

    def explore(self, effort: float = 1.0, scale: float = 1.0, settle: bool = True) -> None:
        """The whole search. A pass over all the rows costs `scale` times one over the block.

        It has an allowance of work, which only a gain beyond chance extends. So where the first
        start, from k-means, is as good as any, a large fit stops soon.
        """
        k, costs, (n, d) = self.model.n_components, self.costs, self.block.rows.shape
        free = effort * FREE * (_WIDE if n < d else 1)
        base = max(free, _LEAST_STEPS * costs.a_step) + _PASSES * (scale - 1) * costs.a_pass
        if base < _STARTS * effort * self.a_runner:
            self.hurry(base)
        if self.model.gate.sparse:
            return self._prune()
        allowance, mark, idle, fresh = self.spent + base, -math.inf, 0, self.fresh()

        def affordable(wanted: float, share: float) -> int:
            return max(round(min(wanted, share * (allowance - self.spent) / self.a_runner)), 1)

        def attempt(partitions: Iterable[Array], settle: bool = False) -> bool:
            nonlocal allowance, mark
            if improved := self.attempt(partitions, settle):
                self.mend(base)
            if self._score > mark + costs.chance:
                reward = _REWARD_IF_MENDED if self.moves_locally else _REWARD
                allowance, mark = min(reward * (self.spent + base), _MOST * base), self._score
            return improved

        with progress.track("Searching") as advance:
            self.attempt(islice(self.fresh(), 1) if k == 1 else [self.likeliest_start(base / 4)])
            self.plainest, mark = self.finished[:1], self._score
            self.mend(base)
            starts = max(6, round(_STARTS * effort))
            for turn in range(max(_ROUNDS, k) if k > 1 else 0):
                advance(1)
                if starts and turn % 2 == 0:
                    count = affordable(starts, 0.25 if turn else 0.4)
                    attempt(islice(fresh, count), settle)
                    starts -= count
                if not self.finished or idle >= max(1, _PATIENCE * effort):
                    break
                if self.spent + self.a_runner / 2 > allowance:
                    break
                if self.cut_short and not self.finished[0].converged:
                    break
                # Try more where optima abound.
                wanted = max(6, _MOVES * effort * (2 if len(self.finished) > 5 else 1))
                idle = 0 if attempt(self._proposals(idle, affordable(wanted, 0.5))) else idle + 1

    @property
    def _score(self) -> float:
        return self.finished[0].score if self.finished else -math.inf

    def likeliest_start(self, work: float) -> Array:
        """The likeliest partition to be right: a thorough k-means of the standardised rows."""
        if self._given is not None or self.model.expects_outliers:
            return next(self.fresh())
        view = self.starts.standard if self.model.unit_free else self.starts.raw
        k = min(self.model.n_components, len(self.block))
        a_breath = 3e7 + 20 * len(view.rows) * (k + 8) * (2 * view.rows.shape[1] + 6)
        breaths = min(int(work / a_breath) + 1, k // 2, 8)
        return one_hot(view.thorough(k, self.rng, breaths, rounds=12).labels, k)

    @property
    def moves_locally(self) -> bool:
        """Whether K is large and steps are dear."""
        return self.race.brisk and local_moves.suit(self.model, self.block)

    def mend(self, work: float) -> None:
        """Rounds of local moves while they pay, each for up to a quarter of `work`."""
        k, before = self.model.n_components, -math.inf
        a_trial = 2e7 + 6 * local_moves.STEPS * self.costs.a_step / k**2
        trials = max(min(k, int(work / 4 / a_trial)), 4)
        while self.moves_locally and self._score > before + self.costs.chance:
            before, self._on_moves = self._score, self._on_moves + trials * a_trial
            self.attempt(local_moves.rearranged(self.model, self.moves(), trials, self.race.same))

    def _proposals(self, idle: int, count: int) -> Iterator[Array]:
        """So many moves, around the best optimum or, after idle rounds, a runner-up."""
        self._on_moves += 2 * self.costs.a_start
        return islice(self.moves(idle % 2 * (idle + 1) // 2).proposals(fresh=idle != 2), count)

    def again_on(self, effort: float, block: Block) -> list[Climb[Params[P]]]:
        """The optima that a search like this one finds on other rows."""
        race, starts = self.race, Starts(block, self.starts.coordinates)
        again = Search(
            self.model, starts, self.rng, self._max_steps, race.threads, costs=self.costs
        )
        again.explore(effort)
        return again.finished

    def _prune(self) -> None:
        """Under a gate that empties components: merge, delete and split while the score rises."""
        most, unit_free = min(self.model.n_components, len(self.block)), self.model.unit_free
        fewer = sorted({math.ceil(most * share) for share in (0.1, 0.2, 0.35, 0.5)} - {most})
        others = (islice(self.starts.varied(k, self.rng, unit_free, 3), 2) for k in fewer)
        self.attempt(chain(islice(self.fresh(), 3), *others), settle=True)
        for _ in range(4 * most):
            if not self.finished:
                return
            moves = self.moves()
            spare = 0 if self.model.pinned else min(2, moves.k - 1)
            smallest = np.argsort(self.finished[0].params.gate)[:spare]
            merges = (moves.merged(rank) for rank in range(min(2, len(moves.pairs))))
            if self.attempt(chain(merges, map(self._without, smallest))):
                continue
            wider = chain(
                (moves.merged(rank) for rank in range(2, min(6, len(moves.pairs)))),
                (moves.split(rank) for rank in range(min(moves.k + 2, 6) * (moves.k < most))),
                islice(moves.proposals(fresh=True), 8 * (moves.k > 1)),
                islice(self.starts.varied(min(moves.k + 1, most), self.rng, unit_free), 2),
                islice(self.starts.varied(min(moves.k + 2, most), self.rng, unit_free), 2),
            )
            if not self.attempt(wider):
                return

    def _without(self, c: int) -> Array:
        """The best fit's responsibilities with one component deleted."""
        params = self.finished[0].params
        rest = params.take(np.delete(np.arange(len(params.gate)), c))
        return self.model.responsibilities(rest, self.block)

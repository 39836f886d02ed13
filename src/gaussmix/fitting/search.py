"""The default search: race many partitions, then move components until nothing improves."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Generic

import numpy as np

from gaussmix import progress
from gaussmix.data.block import Block
from gaussmix.fitting.em import Climb, climb
from gaussmix.fitting.moves import Moves
from gaussmix.fitting.race import HEATS, Race
from gaussmix.fitting.starts import Starts
from gaussmix.kernels.compile import Array
from gaussmix.model.model import Model, Params, in_use
from gaussmix.model.part import P

_STARTS, _MOVES, _PATIENCE, _ROUNDS = 24, 16, 4, 20
_FULL_EFFORT = 2e7  # multiply-adds in a pass, above which the search thins out
_THREADED = 4e5  # and above which threads pay
_THREADED_IN_PYTHON = 3e6  # or this, for a model whose steps hold the interpreter's lock


class Search(Generic[P]):
    """One model's search on the block of `starts`. A partition is responsibilities, (n, K)."""

    def __init__(
        self,
        model: Model[P],
        starts: Starts,
        rng: np.random.Generator,
        pass_cost: float,
        max_steps: int,
        threads: int = 1,
        given: Iterator[Array] | None = None,
    ) -> None:
        """`given` partitions, if there are any, take the place of the usual mix of starts."""
        self.model, self.starts, self.rng, self.pass_cost = model, starts, rng, pass_cost
        self.block: Block = starts.block
        self._given, self.shared = given, model.with_shared_covariance()
        least = _THREADED if model.compiles else _THREADED_IN_PYTHON
        self.race = Race(model, self.block, max_steps, threads=threads if pass_cost > least else 1)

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
        resp = self.model.responsibilities(params, self.block)
        resp = in_use(self.block, resp) if self.model.gate.sparse else resp
        return Moves(resp, self.starts, self.rng)

    def _start(self, entry: tuple[Array, bool]) -> Params[P]:
        resp, settle = entry
        if settle and (shared := self.shared):
            settled = climb(shared, self.block, shared.start(self.block, resp), self.race.stop(10))
            if settled.score > -np.inf:
                resp = shared.responsibilities(settled.params, self.block)
        return self.model.start(self.block, resp)

    def attempt(self, partitions: Iterable[Array], settle: bool = False) -> bool:
        """Race from each partition, and return whether the best improved.

        With `settle`, half of them first take some steps under one shared covariance.
        """
        entries = ((resp, settle and turn % 8 >= 4) for turn, resp in enumerate(partitions))
        return self.race.run(entries, self._start)

    def explore(self, effort: float = 1.0, settle: bool = True) -> None:
        """The whole search."""
        if self.model.gate.sparse:
            return self._prune()
        k, thinning = self.model.n_components, min(1.0, _FULL_EFFORT / self.pass_cost) ** 0.5
        effort, rounds, idle = effort * thinning, round(_ROUNDS * thinning), 0
        with progress.track("Searching") as advance:
            count = 1 if k == 1 else max(6, round(_STARTS * effort))
            self.attempt(islice(self.fresh(), count), settle)
            for _ in range(max(rounds, k) if k > 1 else 0):
                advance(1)
                if not self.finished or idle >= max(1, _PATIENCE * effort):
                    break
                if not self.finished[0].converged and self.race.max_steps < HEATS[-1][0]:
                    break
                # Alternate between the best and its runners-up; try more where optima abound.
                proposals = self.moves(idle % 2 * (idle + 1) // 2).proposals(fresh=idle != 2)
                count = max(6, round(_MOVES * effort * (2 if len(self.finished) > 5 else 1)))
                idle = 0 if self.attempt(islice(proposals, count)) else idle + 1

    def again_on(self, effort: float, block: Block) -> list[Climb[Params[P]]]:
        """The optima that a search like this one finds on other rows."""
        race, starts = self.race, Starts(block, self.starts.coordinates)
        again = Search(self.model, starts, self.rng, self.pass_cost, race.max_steps, race.threads)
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

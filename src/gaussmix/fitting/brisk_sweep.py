"""A sweep for rows on which steps are dear. Each model is fitted as closely as its rank needs."""

from collections.abc import Callable, Iterable, Mapping
from itertools import islice

from gaussmix.checks import Array
from gaussmix.fitting.effort import FREE
from gaussmix.fitting.em import Stop
from gaussmix.fitting.search import Search
from gaussmix.fitting.sweep import Cell, Sweep
from gaussmix.kernels import threads
from gaussmix.model.part import P

_FULL_SWEEP = 15 * FREE  # the most work that the thorough sweep is given
_RUNNERS = 5  # about so many run in each of its cells
_FIRST_STEPS, _LEADERS = 3, 6
_PRECISION = 0.03  # a model's log-likelihood may fall short by this share of its gap to the best


def is_needed(searches: Mapping[Cell, Search[P]], earlier: int) -> bool:
    """These cells share the allowance with so many `earlier` ones."""
    work = _RUNNERS * sum(search.a_runner for search in searches.values())
    return work * (len(searches) + earlier) > _FULL_SWEEP * len(searches)


class BriskSweep(Sweep[P]):
    def _attempt(self, cells: list[Cell], starts: Callable[[Cell], Iterable[Array]]) -> None:
        """The cells run side by side, so their starts are all chosen first."""
        jobs = [(self.searches[cell], list(starts(cell))) for cell in cells]
        threads.run(lambda job: job[0].attempt(job[1]), jobs, self.workers)

    def _scouting_starts(self, cell: Cell) -> Iterable[Array]:
        search = self.searches[cell]
        smaller = self._fitted([Cell(cell.k - 1, cell.variant)])
        if cell == self._peers[cell.k][0] or not smaller:
            yield search.likeliest_start(FREE / 20)
        yield from (self.searches[own].moves().split(0) for own in smaller)

    def _survey(self, advance: Callable[[int], None]) -> None:
        """At each K, the simplest and the richest variant scout, and the rest follow the better."""
        limits = {}
        for cell, search in self.searches.items():
            search.hurry(FREE)
            limits[cell] = search.race.max_steps
            search.race.max_steps = min(_FIRST_STEPS, limits[cell])
        for peers in self._peers.values():
            self._attempt(sorted({peers[0], peers[-1]}), self._scouting_starts)
            self._attempt(peers[1:-1], lambda cell: self._borrowed(cell, 1))
            failed = [cell for cell in peers if not self.searches[cell].finished]
            self._attempt(failed, lambda cell: islice(self.searches[cell].fresh(), 2))
            advance(2 * len(peers))
        for cell, search in self.searches.items():
            search.race.max_steps = limits[cell]
        leaders = self._ranked()[:_LEADERS]
        for cell in leaders:
            self.searches[cell].finished[0] = self._converged(cell)
        self._attempt([cell for cell in self._fitted(leaders) if cell.k > 1], self._later_starts)

    def _share(self, k: int) -> None:
        cells = [cell for cell in self._ranked()[:_LEADERS] if cell.k == k]
        self._attempt(cells, lambda cell: self._borrowed(cell, 2))

    def _shortfall(self, cell: Cell) -> float:
        """How far below its optimum a cell may stop."""
        gap = (self._value(cell) - min(map(self._value, self._fitted(self.cells)))) / 2
        return _PRECISION * gap

    def stop(self, cell: Cell) -> Stop:
        stop = self.stops[cell]
        if stop.plain or not self.searches[cell].finished or not (short := self._shortfall(cell)):
            return stop
        trace = self._best(cell).trace
        if len(trace) > 1 and 5 * abs(trace[-1] - trace[-2]) < short:
            return stop._replace(steps=0)
        return stop._replace(fine_steps=0, enough=max(stop.enough, short))

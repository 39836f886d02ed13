"""Fit a grid of variants and component counts, each cell starting from its neighbours."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, islice
from typing import Generic, NamedTuple

import numpy as np

from gaussmix import progress
from gaussmix.checks import Array
from gaussmix.fitting.em import Climb, Stop, climb, resume
from gaussmix.fitting.race import SAME
from gaussmix.fitting.search import Search
from gaussmix.model.model import Params
from gaussmix.model.part import P


class Cell(NamedTuple):
    """A place in a grid of models. Cells sort by K, and then from the simplest variant."""

    k: int
    variant: int  # such as a covariance structure


_CONTENDERS = 4  # cells that get a search of their own
_AS_GOOD = 10.0  # in score
_IN_REACH = 25.0  # if their criterion is this close to the best


def _improves(new: Climb[Params[P]], old: Climb[Params[P]]) -> bool:
    """Where scores are about as good, the likelihood decides, so that nested models keep order."""
    return new.score > old.score - _AS_GOOD * (new.objective > old.objective)


class Sweep(Generic[P]):
    """`searches` end with each cell's optima. `charges` are the criterion's for the parameters."""

    def __init__(
        self,
        searches: dict[Cell, Search[P]],
        charges: dict[Cell, float],
        stops: dict[Cell, Stop],
        search_alone: Callable[[Cell], None],
        workers: int,
    ) -> None:
        self.cells, self.stops, self.workers = sorted(searches), stops, workers
        self.searches, self.charges, self.search_alone = searches, charges, search_alone
        self._peers = {k: list(cells) for k, cells in groupby(self.cells, lambda cell: cell.k)}
        self._offered: set[tuple[Cell, int]] = set()

    def _fitted(self, cells: Sequence[Cell]) -> list[Cell]:
        return [cell for cell in cells if cell in self.searches and self.searches[cell].finished]

    def _best(self, cell: Cell) -> Climb[Params[P]]:
        return self.searches[cell].finished[0]

    def _criterion(self, cell: Cell) -> float:
        return self.charges[cell] - 2 * self._best(cell).objective

    def _value(self, cell: Cell) -> float:
        return self._criterion(cell) + 2 * max(self._best(cell).penalty, 0.0)

    def _partition(self, cell: Cell) -> Array:
        search = self.searches[cell]
        return search.model.responsibilities(self._best(cell).params, search.block)

    def _borrowed(self, cell: Cell, count: int) -> Iterator[Array]:
        """Partitions from the best other variants with the same K, each offered once."""
        peers = self._fitted(self._peers[cell.k])
        for other in sorted((other for other in peers if other != cell), key=self._value)[:count]:
            offer = cell, hash((other, self._best(other).objective))
            if offer not in self._offered:
                self._offered.add(offer)
                yield self._partition(other)

    def _first_starts(self, cell: Cell) -> Iterator[Array]:
        (k, variant), search = cell, self.searches[cell]
        yield from self._borrowed(cell, 2 if k > 1 else 0)
        smaller = self._fitted([Cell(k - 1, variant)])
        if smaller:
            moves = self.searches[smaller[0]].moves()
            yield from (moves.split(rank) for rank in range(2))
        fresh = search.fresh(variant)
        yield from islice(fresh, 1 if smaller or k == 1 else 4)

    def _later_starts(self, cell: Cell) -> Iterator[Array]:
        yield from self._borrowed(cell, 2)
        for larger in self._fitted([Cell(cell.k + 1, cell.variant)]):
            yield self.searches[larger].moves().merged(0)

    def _settle(self, cell: Cell) -> None:
        """Converge a cell, and restart it from any model nested in it that scores higher."""
        (k, variant), search, stop = cell, self.searches[cell], self.stop(cell)
        search.finished[0] = self._converged(cell)
        simpler = [
            c for c in self._peers[k] if c != cell and search.model.nests(self.searches[c].model)
        ]
        smaller = [Cell(fewer, variant) for fewer in self._peers if fewer < k]
        inside = [
            c for c in self._fitted(simpler + smaller) if self.searches[c].block is search.block
        ]
        best = self._best(cell)
        inside = [other for other in inside if self._best(other).score > best.score - _AS_GOOD]
        rival = max(inside, key=lambda other: self._best(other).objective, default=cell)
        if not _improves(self._best(rival), best):
            return
        resp = self._partition(rival)
        while resp.shape[1] < k:  # halving a component leaves the density as it is
            heaviest = resp.sum(axis=0).argmax()
            resp = np.column_stack([resp, resp[:, heaviest] / 2])
            resp[:, heaviest] /= 2
        start = search.model.start(search.block, resp)
        fit = climb(search.model, search.block, start, search.race.stop(stop.steps))
        if _improves(fit, best):
            fit = resume(search.model, search.block, fit, stop)
        if _improves(fit, best):
            search.race.finished = [fit, *(one for one in search.finished if one.score < fit.score)]

    def _survey(self, advance: Callable[[int], None]) -> None:
        """Give every cell some optima: upward from fewer components, then downward from more."""
        for cell in self.cells:
            self.searches[cell].attempt(self._first_starts(cell))
            advance(1)
        for cell in reversed(self.cells):
            if cell.k > 1:
                self.searches[cell].attempt(self._later_starts(cell))
            advance(1)

    def _converged(self, cell: Cell) -> Climb[Params[P]]:
        search = self.searches[cell]
        return resume(search.model, search.block, self._best(cell), self.stop(cell))

    def stop(self, cell: Cell) -> Stop:
        """How closely a cell is to be fitted."""
        return self.stops[cell]

    def run(self) -> None:
        with progress.track("Comparing models", 2 * len(self.cells) + _CONTENDERS) as advance:
            self._survey(advance)
            searched = sorted(self._fitted(self.cells), key=self._criterion)[:1]
            for leader in searched:
                self._deepen(leader, self.search_alone)
                advance(1)
            while len(searched) < _CONTENDERS and (ranked := self._ranked()):
                waiting = [cell for cell in ranked if cell not in searched and cell.k > 1]
                if not waiting or self._value(waiting[0]) > self._value(ranked[0]) + _IN_REACH:
                    break
                searched.append(waiting[0])
                self._deepen(waiting[0], lambda cell: self.searches[cell].explore(0.3))
                advance(1)
            for cell in self._fitted(self.cells):
                self._settle(cell)

    def confirm(self, winner: Cell) -> list[Cell]:
        """Give a winner its search alone. Returns the cells whose fits that may have changed."""
        before = self._best(winner).score
        self._deepen(winner, self.search_alone)
        if self._best(winner).score <= before + SAME:
            return []
        changed = self._fitted([cell for cell in self.cells if cell.k >= winner.k])
        for cell in changed:
            self._settle(cell)
        return changed

    def _ranked(self) -> list[Cell]:
        return sorted(self._fitted(self.cells), key=self._value)

    def _deepen(self, cell: Cell, search: Callable[[Cell], None]) -> None:
        """Search a cell further, and offer anything better to the others with its K."""
        before = self._best(cell).score
        search(cell)
        if self._best(cell).score > before + 1:
            self._share(cell.k)

    def _share(self, k: int) -> None:
        for cell in self._peers[k]:
            self.searches[cell].attempt(self._borrowed(cell, 2))

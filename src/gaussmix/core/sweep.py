"""Fit a grid of structures and component counts, each cell starting from its neighbours."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, islice

import numpy as np

from gaussmix import progress
from gaussmix.core.em import Fit, Stop, climb, resume
from gaussmix.core.search import Search
from gaussmix.core.structures import CODES, Structure
from gaussmix.kernels.compile import Array

Cell = tuple[Structure, int]

_CONTENDERS = 4  # cells that get the full search
_IN_REACH = 25.0  # if their criterion is this close to the best
_MORE_DOUBT = 50.0


class Sweep:
    """`searches` ends with each cell's optima. `criterion` judges a fit, lower being better."""

    def __init__(
        self, searches: dict[Cell, Search], criterion: Callable[[Cell, Fit], float]
    ) -> None:
        self.cells = sorted(searches, key=lambda cell: (cell[1], CODES.index(cell[0].code)))
        self.searches, self.criterion = searches, criterion
        self._peers = {k: list(cells) for k, cells in groupby(self.cells, lambda cell: cell[1])}
        self._offered: set[tuple[Cell, int]] = set()

    def _fitted(self, cells: Sequence[Cell]) -> list[Cell]:
        return [cell for cell in cells if cell in self.searches and self.searches[cell].finished]

    def _best(self, cell: Cell) -> Fit:
        return self.searches[cell].finished[0]

    def _value(self, cell: Cell) -> float:
        return self.criterion(cell, self._best(cell)) + 2 * self._best(cell).params.doubt[0]

    def _partition(self, cell: Cell) -> Array:
        search = self.searches[cell]
        return search.model.shares(self._best(cell).params, search.block)

    def _borrowed(self, cell: Cell, count: int) -> Iterator[Array]:
        """Partitions from the best other structures with the same K, each offered once."""
        peers = self._fitted(self._peers[cell[1]])
        for other in sorted((other for other in peers if other != cell), key=self._value)[:count]:
            offer = cell, hash((other, self._best(other).objective))
            if offer not in self._offered:
                self._offered.add(offer)
                yield self._partition(other)

    def _first_starts(self, cell: Cell) -> Iterator[Array]:
        (structure, k), search = cell, self.searches[cell]
        yield from self._borrowed(cell, 2 if k > 1 else 0)
        smaller = self._fitted([(structure, k - 1)])
        if smaller:
            moves = self.searches[smaller[0]].moves()
            yield from (moves.split(rank) for rank in range(2))
        fresh = search.fresh(CODES.index(structure.code))
        yield from islice(fresh, 1 if smaller or k == 1 else 4)

    def _later_starts(self, cell: Cell) -> Iterator[Array]:
        yield from self._borrowed(cell, 2)
        for larger in self._fitted([(cell[0], cell[1] + 1)]):
            yield self.searches[larger].moves().merged(0)

    def _settle(self, cell: Cell, stop: Stop) -> None:
        """Converge a cell, and restart it from any model nested in it that scores higher."""
        (structure, k), search = cell, self.searches[cell]
        search.finished[0] = resume(search.model, search.block, self._best(cell), stop)
        simpler = [c for c in self._peers[k] if c != cell and structure.nests(c[0])]
        smaller = [(structure, fewer) for fewer in self._peers if fewer < k]
        inside = [
            c for c in self._fitted(simpler + smaller) if self.searches[c].block is search.block
        ]
        # Order yields to regularisation: a spike on ties is not handed on.
        most = self._best(cell).params.doubt[0] + _MORE_DOUBT
        inside = [other for other in inside if self._best(other).params.doubt[0] < most]
        if not inside:
            return
        rival = max(inside, key=lambda other: self._best(other).objective)
        if self._best(rival).objective <= self._best(cell).objective:
            return
        shares = self._partition(rival)
        while shares.shape[1] < k:  # halving a component leaves the density as it is
            heaviest = shares.sum(axis=0).argmax()
            shares = np.column_stack([shares, shares[:, heaviest] / 2])
            shares[:, heaviest] /= 2
        start = search.model.start(search.block, shares)
        fit = climb(search.model, search.block, start, stop)
        if fit.objective > self._best(cell).objective:
            search.finished.insert(0, fit)

    def run(self, stops: dict[Cell, Stop]) -> None:
        with progress.track("Comparing models", 2 * len(self.cells) + _CONTENDERS) as advance:
            for cell in self.cells:
                self.searches[cell].race(self._first_starts(cell))
                advance(1)
            for cell in reversed(self.cells):
                if cell[1] > 1:
                    self.searches[cell].race(self._later_starts(cell))
                advance(1)
            searched: list[Cell] = []
            while len(searched) < _CONTENDERS and (ranked := self._ranked()):
                waiting = [cell for cell in ranked if cell not in searched and cell[1] > 1]
                if not waiting or self._value(waiting[0]) > self._value(ranked[0]) + _IN_REACH:
                    break
                searched.append(waiting[0])
                self._search_fully(waiting[0], first=len(searched) == 1)
                advance(1)
            for cell in self._fitted(self.cells):
                self._settle(cell, stops[cell])

    def _ranked(self) -> list[Cell]:
        return sorted(self._fitted(self.cells), key=self._value)

    def _search_fully(self, cell: Cell, first: bool) -> None:
        k, search = cell[1], self.searches[cell]
        before = self._best(cell).score
        search.run(search.fresh(0), k, 0.6 if first else 0.3)
        if self._best(cell).score > before + 1:
            for other in self._peers[k]:
                self.searches[other].race(self._borrowed(other, 2))
